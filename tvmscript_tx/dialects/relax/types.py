"""Relax's types as scripts write them. Each constructor is also an annotation without its parentheses."""

from __future__ import annotations

from functools import lru_cache
from operator import index
from typing import cast

from tvmscript_tx import registry
from tvmscript_tx.builder.base import IRBuilder
from tvmscript_tx.builder.failures import restate_in_header
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.relax.places import to_mesh, to_vdevice
from tvmscript_tx.dialects.tir.values import DTypeName, Value, as_dtype, unwrap, wrap
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.relax import (
    ANY_TYPE,
    DTensorType,
    ShapeExpr,
    ShapeType,
    TensorType,
    ValuedPrimType,
)
from tvmscript_tx.ir.types import MISSING_TYPE, UNIT_TYPE, FuncType, PrimType, StringType, TupleType, Type
from tvmscript_tx.relax import convert
from tvmscript_tx.relax.convert import describe_value, to_dtype, to_expr, to_placement, to_shape

_CONSTRUCTORS: list[object] = []


class TypeValue:
    """The `.ty` of a script's value: a type whose sizes can be used in arithmetic."""

    __slots__ = ("ty",)

    def __init__(self, ty: Type) -> None:
        self.ty = ty

    def __getattr__(self, name: str) -> object:
        return _wrap_field(getattr(self.ty, name))

    def __repr__(self) -> str:
        return repr(self.ty)


def _wrap_field(part: object) -> object:
    if isinstance(part, tuple | ShapeExpr):
        return tuple(map(_wrap_field, part))
    return TypeValue(part) if isinstance(part, Type) else wrap(part)


def to_valued_type(annotation: object) -> Type:
    """The type that an annotation stands for, with the values that `R.Prim` gives its scalars."""
    if isinstance(annotation, Type):
        return annotation
    if isinstance(annotation, TypeValue):
        return annotation.ty
    if isinstance(annotation, Value) and isinstance(annotation.node, Var):
        return annotation.node.ty
    if is_constructor(annotation) and callable(annotation):
        return to_valued_type(annotation())
    if isinstance(annotation, DTypeName):
        return PrimType(as_dtype(annotation))
    return convert.to_type(unwrap(annotation))


def to_type(annotation: object) -> Type:
    """The type that an annotation stands for."""
    return convert.to_type(to_valued_type(annotation))


def is_constructor(value: object) -> bool:
    return any(value is each for each in _CONSTRUCTORS)


def _shape(given: object, ndim: int) -> Expr | None:
    if ndim < -1:
        raise Mistake("bad-annotation", f"a rank cannot be {ndim}", "leave `ndim` out if it is not known")
    if given is None:
        return None
    node = unwrap(given)
    if not isinstance(node, tuple | list | ShapeExpr) and not (
        isinstance(node, Var) and isinstance(node.ty, ShapeType)
    ):
        raise Mistake(
            "bad-annotation",
            f"a shape is a tuple of sizes or a variable of `R.Shape`, but found {describe_value(node)}",
            "a shape of one size needs its comma: `(n,)`",
        )
    shape = to_shape(node)
    known = shape.ty.ndim if isinstance(shape.ty, ShapeType) else -1
    if ndim != known and min(ndim, known) >= 0:
        raise Mistake(
            "bad-annotation", f"the shape has {known} sizes, but `ndim` is {ndim}", "leave `ndim` out"
        )
    return shape


def _element(dtype: object) -> DType | None:
    return to_dtype(dtype.named_dtype if isinstance(dtype, DTypeName) else unwrap(dtype))


@lru_cache(maxsize=1024)
def _static_tensor(shape: tuple[int, ...], dtype: str, ndim: int) -> Type:
    """A model repeats a few types thousands of times."""
    try:
        return TensorType(_shape(shape, ndim), _element(dtype), None, ndim)
    except Mistake as mistake:
        raise restate_in_header(mistake) from None


@registry.args_policy({"shape": "expr_str"}, scalar_strings=False, dtype="int64", as_type=True)
def Tensor(shape: object = None, dtype: object = None, vdevice: object = None, ndim: int = -1) -> Type:
    """An array, with as much as is known of its shape, its dtype and its device."""
    is_plain = type(shape) is tuple and type(dtype) is str and vdevice is None and type(ndim) is int
    if is_plain and all(type(size) is int for size in cast("tuple[object, ...]", shape)):
        return _static_tensor(shape, dtype, ndim)
    if isinstance(shape, str) and dtype is None:
        shape, dtype = None, shape
    if isinstance(vdevice, str) and IRBuilder.active() is None:
        return MISSING_TYPE  # Python is reading an annotation, and the module is not there yet.
    device = None if vdevice is None else to_vdevice(vdevice)
    try:
        return TensorType(_shape(shape, index(ndim)), _element(dtype), device, index(ndim))
    except Mistake as mistake:
        raise restate_in_header(mistake) from None


@registry.args_policy({"shape": "expr_str"}, scalar_strings=False, dtype="int64", as_type=True)
def DTensor(
    shape: object = None,
    dtype: object = None,
    device_mesh: object = None,
    placement: str = "",
    *,
    ndim: int = -1,
) -> Type:
    """A tensor that is spread over a mesh of devices."""
    if isinstance(device_mesh, str) and IRBuilder.active() is None:
        return MISSING_TYPE
    mesh = to_mesh(device_mesh)
    return DTensorType(
        mesh, to_placement(placement, mesh), TensorType(_shape(shape, ndim), _element(dtype), None, ndim)
    )


@registry.args_policy({"values": "expr_str"}, scalar_strings=False, dtype="int64", as_type=True)
def Shape(values: object = None, ndim: int = -1) -> Type:
    """A shape as a value, with its sizes or their number."""
    shape = _shape(values, ndim)
    return ShapeType(None, index(ndim)) if shape is None else shape.ty


@registry.args_policy({"value": "expr_str"}, dtype="int64", as_type=True)
def Prim(dtype: object = None, value: object = None) -> Type:
    """A scalar. On a parameter or in `match_cast`, `value` is checked, or is a new size that it defines."""
    if value is None and dtype is None:
        raise Mistake("bad-annotation", "`R.Prim` needs a dtype", 'write `R.Prim("int64")`')
    if value is None:
        return PrimType(as_dtype(dtype))
    scalar = to_expr(unwrap(value))
    return ValuedPrimType(scalar.dtype if dtype is None else as_dtype(dtype), scalar)


def Tuple(*fields: object) -> Type:
    """A tuple of values of these types."""
    listed = fields[0] if len(fields) == 1 and isinstance(fields[0], tuple | list) else fields
    return TupleType(tuple(map(to_valued_type, listed))) if listed else UNIT_TYPE


def Callable(
    params: object = None, ret: object = None, purity: bool | None = None, derive_func: str | None = None
) -> Type:
    """A function. Without `params` it takes any arguments, and is impure unless `purity` says otherwise."""
    if params is None:
        return FuncType(None, ANY_TYPE if ret is None else to_type(ret), bool(purity), derive_func)
    listed = params if isinstance(params, tuple | list) else [params]
    result = ANY_TYPE if ret is None else to_type(ret)
    return FuncType(tuple(map(to_valued_type, listed)), result, purity is None or bool(purity))


def String() -> Type:
    """A string, such as `R.str` makes."""
    return StringType()


def Any() -> Type:
    """A value of which nothing is known."""
    return ANY_TYPE


_CONSTRUCTORS += [Tensor, DTensor, Shape, Prim, Tuple, Callable, String, Any]
