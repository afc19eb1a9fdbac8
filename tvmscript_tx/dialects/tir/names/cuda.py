"""CUDA's and NVSHMEM's intrinsics. They build and print, but only the atomics and `cta_sync` run on a CPU."""

from __future__ import annotations

from tvmscript_tx.dialects.tir.arguments import as_int
from tvmscript_tx.dialects.tir.names import register_name
from tvmscript_tx.dialects.tir.signatures import device_table, intrinsic, offer
from tvmscript_tx.dialects.tir.values import Value
from tvmscript_tx.ir import build
from tvmscript_tx.ir import intrinsics as native
from tvmscript_tx.ir.expr import StringImm

intrinsic(
    "cuda.cta_sync() -> void",
    "Waits for every thread of the cta.",
    lower=lambda call: build.call(native.STORAGE_SYNC, StringImm("shared")).replace(span=call.span),
)
for _scope in "warp", "cluster", "grid":
    intrinsic(f"cuda.{_scope}_sync() -> void", f"Waits for every thread of the {_scope}.")
for _operation in "sum", "max", "min":
    intrinsic(
        f"cuda.warp_{_operation}(value:number, width:int = 32) -> value", f"The {_operation} over a warp."
    )
    intrinsic(
        f"cuda.cta_{_operation}(value:number, num_warps:int, scratch:pointer) -> value",
        f"The {_operation} over a block.",
    )
for _direction in "", "_up", "_down", "_xor":
    intrinsic(
        f"cuda.__shfl{_direction}_sync(mask:int, var:any, lane:int, width:int) -> var",
        "The value that another thread of the warp holds.",
    )

offer("cuda.atomic_cas(ptr:pointer, old_val:number, new_val:number) -> old_val", native.ATOMIC_CAS)
intrinsic(
    "cuda.atomic_add(res_addr:pointer, value:number) -> value",
    native.ATOMIC_ADD.definition.doc,
    lower=lambda call: call.replace(op=native.ATOMIC_ADD),
)

_DESCRIPTOR = "encode_matrix_descriptor(desc:pointer, addr:address, ldo:int, sdo:int, swizzle:int) -> void"
_OPERAND_TYPES = "desc:pointer, d_dtype:str, a_dtype:str, b_dtype:str"
_PRODUCT = (
    "M:int, N:int, K:int, trans_a:int, trans_b:int, n_cta_groups:int = 1, "
    "neg_a:int = False, neg_b:int = False"
)
_PROFILER = "profiler_buffer:pointer, profiler_tag:pointer, profiler_write_offset:pointer"
_TIMER = f"{_PROFILER}, profiler_write_stride:int, leader_cond:int"
device_table(
    "cuda.",
    {
        "warp_reduce(value:number, op:str, width:int = 32) -> value": "A reduction over a warp.",
        "cta_reduce(value:number, op:str, num_warps:int, scratch:pointer) -> value": "One over a block.",
        "warpgroup_sync(bar_no:int) -> void": "Waits for every thread of the warp group.",
        "syncthreads_and(cond:int) -> int64": "Waits for the block; whether `cond` holds in all its threads.",
        "syncthreads_or(cond:int) -> int64": "Waits for the block; whether `cond` holds in any thread.",
        "thread_fence() -> void": "Orders the thread's writes for the whole device.",
        "thread_rank() -> int32": "The number of the thread in its block.",
        "elect_sync() -> uint32": "One in a single thread of the warp, and zero in the others.",
        "__activemask() -> uint32": "A bit for each running thread of the warp.",
        "any_sync(mask:int, pred:int) -> int32": "Whether `pred` holds in any thread of `mask`.",
        "ballot_sync(mask:int, pred:int) -> uint32": "A bit for each thread where `pred` holds.",
        "reduce_add_sync_u32(mask:int, value:int) -> uint32": "The sum over the threads of `mask`.",
        "reduce_min_sync_u32(mask:int, value:int) -> uint32": "The least value in the threads of `mask`.",
        "mbarrier_wait(bar:address, phase:int) -> void": "Waits for a phase of a barrier in memory.",
        "mbarrier_wait_acquire_cluster(bar:address, phase:int) -> void": "The same, across the cluster.",
        "ldg(addr:address, dtype:str) -> $dtype": "Loads through the read-only cache.",
        "nano_sleep(time:int) -> void": "Sleeps for some nanoseconds.",
        "clock64() -> uint64": "The cycle counter.",
        "printf(fmt:str, *args:any) -> void": "Prints from the device.",
        "trap_when_assert_failed(cond:int) -> void": "Stops the kernel unless `cond` holds.",
        "fdividef(x:number, y:number) -> float32": "A fast, approximate x / y.",
        "ffs_u32(value:int) -> int32": "The position, from one, of the lowest bit that is set.",
        "uint_as_float(bits:int) -> float32": "The float with these bits.",
        "float_as_uint(x:float) -> uint32": "The bits of a float.",
        "half2float(src:number) -> float32": "Widens a float16.",
        "bfloat162float(src:number) -> float32": "Widens a bfloat16.",
        "float22half2(dst:pointer, src:pointer) -> void": "Narrows two floats in memory.",
        "half8tofloat8(src_addr:pointer, dst_addr:pointer) -> void": "Widens eight float16s in memory.",
        "float8tohalf8(src_addr:pointer, dst_addr:pointer) -> void": "Narrows eight floats in memory.",
        "make_float2(x:number, y:number) -> uint64": "Packs two floats.",
        "float2_x(packed:int) -> float32": "The first of two packed floats.",
        "float2_y(packed:int) -> float32": "The second of two packed floats.",
        "fadd2_rn(a:int, b:int) -> uint64": "Adds pairs of packed floats.",
        "fmul2_rn(a:int, b:int) -> uint64": "Multiplies pairs of packed floats.",
        "hmin2(a:int, b:int) -> uint32": "The lesser of each pair of packed halves.",
        "hmax2(a:int, b:int) -> uint32": "The greater of each pair of packed halves.",
        "float22bfloat162_rn(v0:number, v1:number) -> uint32": "Packs two floats as bfloat16s.",
        "float22bfloat162_rn_from_float2(packed:int) -> uint32": "Narrows two packed floats to bfloat16s.",
        "bfloat1622float2(packed:int) -> uint64": "Widens two packed bfloat16s.",
        "fp8x4_e4m3_from_float4(x:float, y:float, z:float, w:float) -> uint32": "Packs four float8s.",
        "get_tmem_addr(addr:int, row_offset:int, col_offset:int) -> uint32": "An address in tensor memory.",
        "cvta_generic_to_shared(ptr:pointer) -> uint32": "A pointer's address in shared memory.",
        "smem_addr_from_uint64(cluster_addr:int) -> uint32": "Narrows an address in shared memory.",
        "sm100_2sm_leader_smem_addr(ptr:address) -> uint32": "The same address in the pair's first block.",
        "runtime_instr_desc(desc:pointer, sf_id:int) -> void": "Sets the scale factor of a descriptor.",
        f"wgmma.{_DESCRIPTOR}": "Describes a matrix in shared memory.",
        "wgmma.noop_barrier(reg:number) -> void": "Keeps the compiler from moving a register's uses.",
        f"tcgen05.{_DESCRIPTOR}": "Describes a matrix in shared memory.",
        f"tcgen05.encode_instr_descriptor({_OPERAND_TYPES}, {_PRODUCT}, sat_d:int = False, "
        "is_sparse:int = False) -> void": "Describes a matrix product.",
        f"tcgen05.encode_instr_descriptor_block_scaled({_OPERAND_TYPES}, sfa_dtype:str, sfb_dtype:str, "
        f"sfa_tmem_addr:int, sfb_tmem_addr:int, {_PRODUCT}, "
        "is_sparse:int = False) -> void": "Describes a matrix product with scale factors.",
        f"timer_init({_PROFILER}, num_groups:int, group_id:int) -> void": "Prepares a profiler's buffer.",
        f"timer_start(event_type:int, {_TIMER}) -> void": "Records the start of an event.",
        f"timer_end(event_type:int, {_TIMER}) -> void": "Records the end of an event.",
        f"timer_finalize({_TIMER}) -> void": "Closes a profiler's buffer.",
        "iket.mark(name:str, payload:number = ...) -> void": "Records an event in a trace.",
        "iket.range_start(name:str, payload:number = ...) -> uint32": "Starts a range of a trace.",
        "iket.range_end(token:int, payload:number = ...) -> void": "Ends a range of a trace.",
        "iket.range_push(name:str, payload:number = ...) -> void": "Opens a nested range of a trace.",
        "iket.range_pop() -> void": "Closes a nested range of a trace.",
        "iket.sentinel_token(name:str) -> uint32": "A token that stands for no range.",
    },
)
_call_source = intrinsic(
    "cuda.call_source(func_name:str, source_code:str, return_type:str, *args:any) -> $return_type",
    "`T.cuda.func_call`, with its arguments in a fixed order.",
)
_special_register = intrinsic(
    "cuda.special_register(dtype:str, name:str) -> $dtype", "Reads a special register."
)


@register_name("cuda.func_call")
def func_call(func_name: object, *args: object, source_code: object, return_type: object = "void") -> Value:
    """Calls a device function that `source_code` defines."""
    return _call_source(func_name, source_code, return_type, *args)


@register_name("cuda.mov_sreg")
def mov_sreg(bits: object, reg_name: object) -> Value:
    """Reads a special register of 32 or 64 bits."""
    return _special_register(f"int{as_int(bits, '`bits`')}", reg_name)


_TRANSFER = "dst:address, src:address, nelems:int"
_SIGNAL = "sig_addr:address, signal:int, sig_op:any, pe:int"
for _group in "", ".warp", ".block":
    device_table(
        "nvshmem.",
        {
            f"getmem_nbi{_group}({_TRANSFER}, pe:int) -> void": "Starts to copy from another device.",
            f"putmem_nbi{_group}({_TRANSFER}, pe:int) -> void": "Starts to copy to another device.",
            f"putmem_signal_nbi{_group}({_TRANSFER}, {_SIGNAL}) -> void": "The same, and then signals.",
        },
    )
device_table(
    "nvshmem.",
    {
        "my_pe() -> int32": "The number of this device.",
        "n_pes() -> int32": "How many devices there are.",
        f"signal_op({_SIGNAL}) -> void": "Updates a signal on another device.",
        "wait_until(ivar:address, cmp:any, cmp_value:int, type:str = ...) -> void": "Waits for a signal.",
        "quiet() -> void": "Waits for the copies that were started.",
        "fence() -> void": "Orders the copies to each device.",
        "barrier_all() -> void": "Waits for every device.",
    },
)

intrinsic(
    "mma_store(m:int, n:int, dst_ptr:pointer, src_ptr:pointer, src_offset:int, dst_stride:int) -> ?",
    "Stores a warp's accumulator.",
    "cuda.mma_store",
    "cuda.mma_store_legacy",
)
intrinsic(
    "mma_fill(local_size:int, local_ptr:pointer, offset:int) -> ?",
    "Clears a warp's accumulator.",
    "cuda.mma_fill",
    "cuda.mma_fill_legacy",
)
