"""The intrinsics of matrix units and of devices other than CUDA's. They build, but run on no CPU."""

from __future__ import annotations

from tvmscript_tx.dialects.tir.signatures import device_table, intrinsic

_FRAGMENT = "fragment:pointer, m:int, n:int, k:int, index:int"
_MEMORY = "buffer_ptr:pointer, stride:int, layout:str"
_PRODUCT = "d:pointer, index_d:int, a:pointer, index_a:int, b:pointer, index_b:int, c:pointer, index_c:int"

device_table(
    "",
    {
        f"tvm_fill_fragment({_FRAGMENT}, value:number) -> void": "Fills a tensor core's fragment.",
        f"tvm_load_matrix_sync({_FRAGMENT}, {_MEMORY}) -> void": "Loads a tensor core's fragment.",
        f"tvm_store_matrix_sync({_FRAGMENT}, {_MEMORY}) -> void": "Stores a tensor core's fragment.",
        f"tvm_mma_sync({_PRODUCT}) -> void": "d = a @ b + c, on a tensor core.",
        f"tvm_bmma_sync({_PRODUCT}) -> void": "d = a @ b + c for single bits, on a tensor core.",
        "tvm_mfma(shape:str, *operands:any) -> ?": "A matrix product on an AMD matrix core.",
        "dma_copy(queue:int, dst:pointer, src:pointer, size:int, bypass_cache:int) -> int32": "Starts a DMA.",
        "dma_wait(queue:int, in_flight:int) -> int32": "Waits until few enough copies are under way.",
        "dma_start_group(queue:int) -> int32": "Starts a group of copies.",
        "dma_end_group(queue:int) -> int32": "Ends a group of copies.",
    },
)

_COOPERATIVE = (
    "d:pointer, index:int, ptr:pointer, stride:int, rows:int, cols:int, transpose_matrix:int = False, "
    "mma_M:int = 0, mma_N:int = 0, mma_K:int = 0, operand_role:int = 0"
)
device_table(
    "cooperative_tensor_",
    {
        "fill(d:pointer, index:int, value:number, rows:int, cols:int) -> void": "Fills a cooperative tensor.",
        f"load({_COOPERATIVE}) -> void": "Loads a cooperative tensor.",
        f"store({_COOPERATIVE}) -> void": "Stores a cooperative tensor.",
        f"multiply_accumulate({_PRODUCT}, M:int, N:int, K:int, transpose_a:int = False, "
        "transpose_b:int = False) -> void": "d = a @ b + c, on cooperative tensors.",
    },
)

_SIMD_TILE = "col:int = 8, row:int = 8"
_SIMD_MEMORY = f"d:pointer, index:int, ptr:pointer, stride:int, {_SIMD_TILE}, transpose_matrix:int = False"
for _text, _doc in {
    f"make_filled_simdgroup_matrix(d:pointer, index:int, value:number, {_SIMD_TILE})": "Fills a matrix.",
    f"simdgroup_load({_SIMD_MEMORY})": "Loads a SIMD group's matrix.",
    f"simdgroup_store({_SIMD_MEMORY})": "Stores a SIMD group's matrix.",
    f"simdgroup_multiply_accumulate({_PRODUCT})": "d = a @ b + c, in a SIMD group.",
}.items():
    intrinsic(f"{_text} -> void", _doc, "metal." + _text.partition("(")[0])

for _family in "metal.simd_shuffle", "webgpu.subgroup_shuffle":
    for _direction in "", "_up", "_down":
        intrinsic(f"{_family}{_direction}(var:any, lane:int) -> var", "The value that another thread holds.")

_SCALED = "bias:number = 0.0, scale:number = 1.0"
_CHAIN = (
    "result:element, data:number, operand0:number, operand1:number, opcode0:str, opcode1:str, "
    "reverse0:int = False, reverse1:int = False"
)
for _text, _doc in {
    "load(res:element, data:number)": "Loads from the device's main memory.",
    "store(res:element, data:number)": "Stores to the device's main memory.",
    "tensor_copy(res:element, data:number)": "Copies within the core.",
    "memset(result:element, value:number)": "Fills a tile.",
    "identity(result:element, size:int)": "Makes an identity matrix.",
    "reciprocal(result:element, data:number)": "1 / x.",
    "matmul(res:element, lhs:number, rhs:number, accum:int = True)": "A matrix product.",
    f"activation(result:element, data:number, opcode:str, {_SCALED})": "A function of x * scale + bias.",
    "activation_reduce(reduce_res:element, act_res:element, data:number, opcode:str, "
    f"reduce_opcode:str, {_SCALED})": "An activation, and a reduction of its result.",
    "tensorreduce(result:element, data:number, opcode:str, negate:int, *axes:int)": "A reduction.",
    "tensortensor(result:element, operand0:number, operand1:number, opcode:str)": "Combines two tiles.",
    "tensorscalar(result:element, operand0:number, operand1:number, opcode:str, "
    "reverse:int = False)": "An operation on a tile and a scalar.",
    "tensorscalar_reduce(reduce_res:element, tensorscalar_res:element, operand0:number, operand1:number, "
    "opcode:str, reduce_opcode:str, reverse:int = False)": "An operation with a scalar, and a reduction.",
    f"scalar_tensor_tensor({_CHAIN})": "An operation with a scalar, and then one with a tile.",
    f"scalar_tensor_scalar({_CHAIN})": "Two operations with scalars.",
    "affine_select(result:element, pred:bool, true_value:number, false_value:number)": "Chooses by position.",
}.items():
    intrinsic(f"nki.{_text} -> void", f"Trainium: {_doc}")
