"""The functions that make Relax's leaves."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from operator import index

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build
from tvmscript_tx.ir.dtype import VOID
from tvmscript_tx.ir.expr import Expr, StringImm
from tvmscript_tx.ir.relax import (
    EXTERN_FUNC_TYPE,
    Constant,
    DataTypeImm,
    ExternFunc,
    ShapeExpr,
    TensorType,
    Tuple,
    TupleGetItem,
)
from tvmscript_tx.ir.types import PrimType
from tvmscript_tx.relax import convert
from tvmscript_tx.relax.convert import describe_value, to_dtype, to_expr, to_shape, to_type
from tvmscript_tx.relax.inference import check_annotation, tuple_item
from tvmscript_tx.relax.op.language.table import composite, to_types
from tvmscript_tx.relax.op.registry import lookup
from tvmscript_tx.relax.types import one_or_tuple


@composite("const")
def const(value: object, dtype: object = None, *, shape: Sequence[int] | None = None) -> Constant:
    """A tensor from a number, nested lists or an array. `shape` rearranges its elements."""
    constant = convert.const(value, dtype.dtype if isinstance(dtype, TensorType) else dtype)
    if shape is None:
        return constant
    if prod(shape) != prod(constant.data.shape) or min(shape, default=0) < 0:
        raise Mistake(
            "shape-mismatch", f"the elements of {constant.ty!r} do not fill the shape {tuple(shape)}"
        )
    return constant.replace(ty=constant.tensor_ty.replace(shape=to_shape(shape)))


@composite("shape")
@composite("ShapeExpr")
def shape(value: object) -> Expr:
    """A shape from a list of sizes."""
    if not isinstance(value, tuple | list | ShapeExpr):
        raise Mistake(
            "type-mismatch", f"`R.shape` takes a list of sizes, but is given {describe_value(value)}"
        )
    return to_shape(value)


@composite("prim_value")
def prim_value(value: object, dtype: object = None) -> Expr:
    """A scalar. A Python number is int64 or float64, unless `dtype` says otherwise."""
    scalar, wanted = to_expr(value), to_dtype(dtype)
    if not isinstance(scalar.ty, PrimType):
        raise Mistake("type-mismatch", f"`R.prim_value` takes a scalar, but is given {describe_value(value)}")
    return scalar if wanted is None else build.cast(value if isinstance(value, float) else scalar, wanted)


@composite("tuple")
def tuple_of(*fields: object) -> Tuple:
    """A tuple of these values."""
    return Tuple(tuple(map(to_expr, fields)))


@composite("TupleGetItem")
def item(tuple_value: object, position: int) -> TupleGetItem:
    """`tuple_value[position]`."""
    return tuple_item(to_expr(tuple_value), index(position))


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise Mistake("type-mismatch", f"expected a string, but found {describe_value(value)}")
    return value


@composite("str")
def string(value: str) -> StringImm:
    """A string, for a packed function."""
    return StringImm(_text(value))


@composite("dtype")
def data_type(value: object) -> DataTypeImm:
    """A dtype as a value."""
    return DataTypeImm(to_dtype(value) or VOID)


@composite("ExternFunc")
def extern_func(global_symbol: str, ty: object = EXTERN_FUNC_TYPE) -> ExternFunc:
    """The packed function of this name, which is looked up when it is called."""
    return ExternFunc(_text(global_symbol), to_type(ty))


@composite("emit_with_ty")
@composite("emit_with_type")
@composite("emit_with_sinfo")
def call_by_name(op: str, args: Sequence[object], ty_args: object = None) -> Expr:
    """A call of the operator with this full name. `ty_args` is checked against the type that it infers."""
    spelling = _text(op).removeprefix("relax.")
    function = lookup(spelling)
    if function is None:
        raise Mistake(
            "unknown-name", f"there is no operator {op!r}", 'write its full name, as in "relax.add"'
        )
    call = function(*args)
    if stated := to_types(ty_args):
        check_annotation(one_or_tuple(stated), call.ty, f"the call of {op!r}")
    return call
