"""Which names of `T` each generation has, and which of them are one thing under several names."""

from __future__ import annotations

from tvmscript_tx.printer.spellings import SPELLINGS

CLASSIC, CURRENT, TIRX = SPELLINGS

_ON_GPUS = """storage_sync thread_invariant warp_activemask warp_shuffle warp_shuffle_down warp_shuffle_up
    warp_shuffle_xor fill_fragment load_matrix_sync mma_sync store_matrix_sync"""
RENAMED_BY_TIRX = {
    "dp4a": "gpu_dp4a",
    "tvm_stack_make_array": "stack_make_dltensor",
    "thread_return": "gpu_thread_return",
    "tvm_kernel_replace_point": "kernel_replace_point",
    **{f"vector{part}": f"vector_{part}" for part in ("low", "high", "combine")},
    **{f"tvm_{name}": f"gpu_{name}" for name in _ON_GPUS.split()},
    **{f"tvm_{name}": name for name in ("stack_alloca", "stack_make_shape", "throw_last_error")},
}
_AFTER_CLASSIC = ("thread_return", "tvm_kernel_replace_point", "tvm_warp_shuffle_xor")

# Each row is one thing as classic, 0.27 and tirx name it; None where a generation lacks it.
_SYNONYMS: list[tuple[str | None, ...]] = [
    ("prim_func", "prim_func", "function"),
    ("block", "sblock", None),
    ("block_attr", "sblock_attr", None),
    *((None if old in _AFTER_CLASSIC else old, old, new) for old, new in RENAMED_BY_TIRX.items()),
]
# Names that a generation lacks, with the name there that does the same.
_STAND_INS = {
    CLASSIC: {
        "sblock_alloc_buffer": "alloc_buffer",
        "BitwiseAnd": "bitwise_and",
        "BitwiseOr": "bitwise_or",
        "BitwiseXor": "bitwise_xor",
        "BitwiseNot": "bitwise_not",
        "LShift": "shift_left",
        "RShift": "shift_right",
        "bf16": "bfloat16",
        **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
        **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
        **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    },
    CURRENT: {"SizeVar": "Var"},
    TIRX: {
        "SizeVar": "Var",
        **{
            f"tvm_call_{name}": f"call_{name}"
            for name in ("packed", "cpacked", "packed_lowered", "cpacked_lowered")
        },
    },
}
_OF_TIRX = {"select": "Select", "logical_and": "And", "logical_or": "Or", "logical_not": "Not"}

_ONLY_IN = {
    (CLASSIC,): """LetStmt ProducerLoad allocate allocate_const create_barriers make_filled_simdgroup_matrix
        mma_fill mma_store ptx_arrive_barrier ptx_arrive_barrier_expect_tx ptx_commit_group ptx_cp_async
        ptx_cp_async_barrier ptx_cp_async_bulk ptx_init_barrier_thread_count ptx_ldmatrix ptx_mma ptx_mma_sp
        ptx_wait_barrier ptx_wait_group realize ret simdgroup_load simdgroup_multiply_accumulate
        simdgroup_store""",
    (CURRENT,): """Break Continue Return SMEMPool TMEMPool alloc_cast_frag alloc_tcgen05_ldst_frag bind
        break_loop cluster cluster_id continue_loop cooperative_tensor_fill cooperative_tensor_load
        cooperative_tensor_multiply_accumulate cooperative_tensor_store cta cta_id cta_id_in_cluster
        cta_id_in_pair filter hint lane_id print_buffer sblock_alloc_buffer scope_id selector
        tensormap_encode_tiled thread thread_id thread_id_in_wg tvm_global_barrier_kinit warp warp_id
        warp_id_in_wg warpgroup warpgroup_id wg wg_reg_tile""",
    (TIRX,): """Lambda NoneType Tensor TensorLoad TensorRegion abi_field_get abi_field_set alloc_tensor
        alloc_workspace assume_aligned assume_always atomic_add compute_scope cpu_parallel_barrier
        decl_tensor device_context device_scope dynamic external_kernel free_workspace
        gpu_active_thread_selector gpu_thread_allreduce gpu_thread_filter opencl parallel_launch prefetch
        region static_handle tensor_data_ptr tensor_indices tensor_store trn""",
    (
        CLASSIC,
        CURRENT,
    ): """Assert Buffer BufferLoad CommReducer Else If IterVar Reduce TVMBackendAllocWorkspace
        TVMBackendFreeWorkspace Then While alloc_buffer anylist_getitem anylist_resetitem
        anylist_setitem_call_cpacked anylist_setitem_call_packed attr axis buffer_store buffer_var
        comm_reducer decl_buffer end_profile_intrinsic env_thread init iter_var lookup_param match_buffer
        q_multiply_shift q_multiply_shift_per_axis reads start_profile_intrinsic thread_binding
        tvm_access_ptr tvm_bmma_sync tvm_struct_get tvm_struct_set tvm_thread_allreduce tvm_tuple
        type_annotation var where writes""",
    (CURRENT, TIRX): """Bind ComposeLayout Iter Layout Optional R S TensorMap TileLayout Tuple alloc_local
        alloc_scalar alloc_shared call_ffi_kernel constexpr cuda decl_scalar device_entry fma inline jit
        local_scalar masked_load masked_store meta_class metal nki nvshmem ptr_byte_offset ptx ptx_legacy
        s_tir shared_scalar smem static_assert tile tmem webgpu""",
}
_HOMES = {name: homes for homes, names in _ONLY_IN.items() for name in names.split()}


def name_in(generation: str, name: str) -> str | None:
    """What `generation` calls `T.name`; None if it has no such thing. A plugin's name is left as it is."""
    for row in _SYNONYMS:
        if name in row:
            return row[(CLASSIC, CURRENT, TIRX).index(generation)]
    if name in _STAND_INS[generation]:
        return _STAND_INS[generation][name]
    if generation != TIRX and name in _OF_TIRX:
        return _OF_TIRX[name]
    return name if generation in _HOMES.get(name, (generation,)) else None
