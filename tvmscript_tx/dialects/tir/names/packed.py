"""The intrinsics of TVM's own runtime. They build and print; only those that lower can run here."""

from __future__ import annotations

from typing import NoReturn

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.tir.names import register_name
from tvmscript_tx.dialects.tir.names.pointers import reinterpret
from tvmscript_tx.dialects.tir.signatures import define, intrinsic
from tvmscript_tx.dialects.tir.values import Value
from tvmscript_tx.ir import build
from tvmscript_tx.ir.expr import Call, Expr
from tvmscript_tx.ir.types import PointerType


def _first_argument(call: Call) -> Expr:
    return call.args[0]


def _nothing(call: Call) -> Expr:
    return build.const(0, call.dtype)


@register_name("call_kernel")
def call_kernel(kernel: object, launch_args: object, *args: object, **options: object) -> NoReturn:
    """Launches a CUDA or Triton kernel. Only TVM can build a function that does."""
    raise Mistake("needs-tvm", "`T.call_kernel` compiles a GPU kernel", "run this part with TVM itself")


for _name in "call_packed", "call_cpacked", "call_packed_lowered", "call_cpacked_lowered":
    intrinsic(f"{_name}(func:any, *args:any) -> int32", "Calls a function of TVM's runtime.", f"tvm_{_name}")
for _name in "anylist_setitem_call_packed", "anylist_setitem_call_cpacked":
    intrinsic(
        f"{_name}(list_handle:pointer, index:int, func_name:any, *args:any) -> int32",
        "Calls a function of TVM's runtime, and keeps its result in a list.",
    )

intrinsic("anylist_getitem(list_handle:pointer, index:int) -> handle", "An item of a list of TVM's runtime.")
intrinsic("anylist_resetitem(list_handle:pointer, index:int) -> int32", "Clears an item of such a list.")
intrinsic(
    "tvm_stack_alloca(dtype_str:str, num:int) -> handle", "Stack space for the arguments of a packed call."
)
intrinsic("tvm_stack_make_shape(*extents:int) -> handle", "A shape on the stack.")
intrinsic(
    "tvm_stack_make_array(data:pointer, shape:address, strides:address, ndim:int, "
    "arr_dtype:any, elem_offset:int) -> handle",
    "A DLTensor on the stack.",
)
_struct_get = define(
    "tvm_struct_get(arr:pointer, index:int, field:int, dtype:str) -> $dtype",
    "Reads a field of a runtime struct.",
)
intrinsic(
    "tvm_struct_set(arr:pointer, index:int, field:int, value:any) -> int32",
    "Writes a field of a runtime struct.",
)
intrinsic("tvm_tuple(*values:any) -> handle", "Several values as one, for an attribute.", pure=True)
intrinsic("tvm_throw_last_error() -> handle", "Raises the error that TVM's runtime last recorded.")
intrinsic("tvm_static_handle() -> handle", "A pointer that keeps its value between calls.", "static_handle")
intrinsic("tvm_context_id() -> int32", "The number of the current device.")
intrinsic("tvm_kernel_replace_point() -> void", "Marks where a kernel's body is to be put.")
intrinsic("lookup_param(param_name:str) -> handle", "A constant that was linked into the module.")
intrinsic(
    "TVMBackendAllocWorkspace(device_type:int, device_id:int, nbytes:int, "
    "dtype_code_hint:int, dtype_bits_hint:int) -> handle",
    "Memory from TVM's runtime.",
)
intrinsic(
    "TVMBackendFreeWorkspace(device_type:int, device_id:int, ptr:pointer) -> int32",
    "Gives memory back to TVM's runtime.",
)
intrinsic(
    "start_profile_intrinsic(id:int) -> int32", "Starts a profiler's timer; here, nothing.", lower=_nothing
)
intrinsic(
    "end_profile_intrinsic(id:int) -> int32", "Stops a profiler's timer; here, nothing.", lower=_nothing
)
intrinsic(
    "ignore_loop_partition(predicate:bool) -> predicate",
    "The condition itself, marked so that no loop is split at it.",
    pure=True,
    lower=_first_argument,
)
intrinsic(
    "tvm_thread_invariant(cond:number) -> cond",
    "The value itself, marked as the same in every thread.",
    pure=True,
    lower=_first_argument,
)


@register_name("tvm_struct_get")
def struct_get(
    arr: object, index: object, field: object, dtype: object = None, *, ty: object = None
) -> Value:
    """Reads a field of a runtime struct, as a dtype or as a pointer of some type."""
    stated = ty if dtype is None else dtype
    if isinstance(stated, PointerType):
        return reinterpret(stated, _struct_get(arr, index, field, "handle"))
    return _struct_get(arr, index, field, stated)
