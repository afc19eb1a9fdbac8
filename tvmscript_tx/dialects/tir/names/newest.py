"""What the tirx generation renamed or added, in terms of the other topics."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps

from tvmscript_tx.builder.base import Frame
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.tir import indexing
from tvmscript_tx.dialects.tir.annotations import as_type
from tvmscript_tx.dialects.tir.arguments import as_buffer, as_integers, as_items, as_test
from tvmscript_tx.dialects.tir.names import lookup, register_name
from tvmscript_tx.dialects.tir.names.objects import comm_reducer
from tvmscript_tx.dialects.tir.names.statements import attr
from tvmscript_tx.dialects.tir.names.threads import thread_allreduce
from tvmscript_tx.dialects.tir.signatures import intrinsic
from tvmscript_tx.dialects.tir.values import Value, as_dtype
from tvmscript_tx.ir import build
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.types import Type, type_of_dtype
from tvmscript_tx.printer.vocabulary import RENAMED_BY_TIRX

_RENAMED = {
    **{new: old for old, new in RENAMED_BY_TIRX.items()},
    "gpu_thread_filter": "filter",
    "gpu_active_thread_selector": "selector",
    "abi_field_get": "tvm_struct_get",
    "abi_field_set": "tvm_struct_set",
    "alloc_workspace": "TVMBackendAllocWorkspace",
    "free_workspace": "TVMBackendFreeWorkspace",
    "assume_always": "assume",
    "select": "Select",
    "logical_and": "all",
    "logical_or": "any",
    "logical_not": "Not",
    "emit": "evaluate",
}
for _new, _old in _RENAMED.items():
    register_name(_new)(lookup(_old))

intrinsic(
    "assume_aligned(tensor:pointer, alignment_bytes:int) -> int32",
    "Promises that a tensor's data is aligned. No code here relies on it.",
    lower=lambda call: build.const(0, call.dtype),
)


@register_name("Prim", "PrimType")
def scalar_type_of(dtype: object) -> Type:
    """The type of a scalar or a vector of `dtype`."""
    return type_of_dtype(as_dtype(dtype))


@register_name("tensor_indices")
def tensor_indices(tensor: object, index: object) -> tuple[Value, ...]:
    """An index for each axis of `tensor`: those given, or those of one row-major position."""
    buffer, given = as_buffer(tensor, "`T.tensor_indices`"), as_integers(index, "an index")
    if len(given) == len(buffer.shape):
        return tuple(map(Value, given))
    if len(given) != 1 or not buffer.shape:
        raise indexing.wrong_count(buffer, len(given))
    position, inner = given[0], list[Expr]()
    for extent in reversed(buffer.shape[1:]):
        inner.insert(0, build.floormod(position, extent))
        position = build.floordiv(position, extent)
    return tuple(map(Value, (position, *inner)))


@register_name("Lambda")
def typed_lambda(
    parameter_types: object, function: Callable[..., object], *, ret_type: object = None
) -> object:
    """`function`, which is then called only with values of `parameter_types`."""
    dtypes = [as_type(each).dtype for each in as_items(parameter_types)]

    @wraps(function)
    def checked(*args: Value) -> object:
        if [arg.dtype for arg in args] != dtypes:
            raise Mistake("type-mismatch", f"this lambda takes ({', '.join(map(str, dtypes))})")
        result = function(*args)
        if ret_type is not None and isinstance(result, Value) and result.dtype != as_type(ret_type).dtype:
            raise Mistake("type-mismatch", f"this lambda gives {result.dtype}, which is not its `ret_type`")
        return result

    return checked


@register_name("gpu_thread_allreduce")
def gpu_thread_allreduce(
    combine: object,
    identity: object,
    values: object,
    predicate: object,
    destinations: object,
    thread_axes: object,
) -> s.Stmt:
    """The statement that combines `values` across threads, and gives each thread the results."""
    reducer, inputs, outputs = comm_reducer(combine, identity), as_items(values), as_items(destinations)
    if not len(inputs) == len(outputs) == len(reducer.result):
        raise Mistake("wrong-count", "an all-reduce takes as many values and destinations as identities")
    count = build.const(len(inputs), as_dtype("uint32"))
    call = thread_allreduce(
        count, *inputs, as_test(predicate, "`predicate`"), *outputs, *as_items(thread_axes)
    )
    return s.AttrStmt(reducer, "reduce_scope", build.as_expr(0), s.Evaluate(call.node, span=call.node.span))


@register_name("device_context")
def device_context(device_type: object, device_id: object) -> Frame:
    """Records which device the frame's statements are meant for."""
    return attr({"device_type": device_type, "device_id": device_id})


@register_name("compute_scope")
def compute_scope(name: object) -> Frame:
    """Records a name for the frame's statements."""
    return attr({"compute_scope": name})
