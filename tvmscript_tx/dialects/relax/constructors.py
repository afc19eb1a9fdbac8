"""Relax as programs and passes build it by hand, with the classes and the signatures of `tvm.relax`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from tvmscript_tx import ir
from tvmscript_tx.diagnostics import Span
from tvmscript_tx.dialects.relax import types as script_types
from tvmscript_tx.dialects.relax.types import to_type
from tvmscript_tx.dialects.tir.constructors import constructs
from tvmscript_tx.dialects.tir.values import unwrap
from tvmscript_tx.ir import relax, types
from tvmscript_tx.ir.attrs import FrozenMap
from tvmscript_tx.relax import convert
from tvmscript_tx.relax.convert import to_dtype, to_expr, to_shape
from tvmscript_tx.relax.op.language.literals import prim_value


def _type(*spellings: object) -> ir.Type:
    """The type that one of several arguments gives; `struct_info` is classic TVM's word."""
    given = next((each for each in spellings if each is not None), None)
    return types.MISSING_TYPE if given is None else to_type(given)


def _with_shape(ty: ir.Type, shape: object) -> ir.Type:
    if shape is None:
        return ty
    if not isinstance(ty, relax.TensorType):
        raise TypeError(f"only a tensor has a shape, but the type is {ty!r}")
    return script_types.Tensor(shape, ty.dtype, ty.vdevice, ty.ndim)


def _variable_class(kind: type[ir.Var]) -> Any:
    def construct(
        name: str = "",
        ty: object = None,
        span: Span | ir.Type | None = None,
        *,
        name_hint: str = "",
        struct_info: object = None,
    ) -> ir.Var:
        if isinstance(span, ir.Type):  # The Relax of 2022 took a shape, and then a type without one.
            ty, span = _with_shape(span, ty), None
        stated = ir.PrimType(ir.DType(ty)) if isinstance(ty, str) else _type(ty, struct_info)
        return kind(getattr(name, "name", name) or name_hint, stated, span=span)

    return constructs(kind, kind.__name__)(construct)


Var, DataflowVar = _variable_class(ir.Var), _variable_class(relax.DataflowVar)


@constructs(ir.Call)
def Call(
    op: ir.Expr | str,
    args: Iterable[object],
    attrs: Mapping[str, object] | None = None,
    ty_args: Iterable[object] | None = None,
    span: Span | None = None,
    *,
    ret_ty: object = None,
    sinfo_args: Iterable[object] | None = None,
) -> ir.Call:
    callee = ir.Op.get(op) if isinstance(op, str) else to_expr(op)
    stated = tuple(map(to_type, ty_args or sinfo_args or ()))
    return ir.Call(callee, tuple(map(to_expr, args)), FrozenMap(attrs), stated, _type(ret_ty), span=span)


@constructs(relax.Constant)
def Constant(
    data: Any, ty: object = None, span: Span | None = None, *, struct_info: object = None
) -> ir.Expr:
    constant = convert.const(array := data.numpy() if hasattr(data, "numpy") else data, array.dtype)
    return constant.replace(ty=_type(ty, struct_info, constant.ty), span=span)


@constructs(relax.MatchCast)
def MatchCast(
    var: ir.Var, value: ir.Expr, ty: object = None, span: Span | None = None, *, struct_info: object = None
) -> relax.MatchCast:
    return relax.MatchCast(var, value, _type(ty, struct_info, var.ty), span=span)


@constructs(relax.Function)
def Function(
    params: Iterable[ir.Var],
    body: ir.Expr,
    ret_ty: object = None,
    is_pure: bool = True,
    attrs: Mapping[str, object] | None = None,
    span: Span | None = None,
    *,
    ret_struct_info: object = None,
) -> relax.Function:
    result = _type(ret_ty, ret_struct_info, body.ty)
    return relax.Function(tuple(params), body, result, is_pure, FrozenMap(attrs), span=span)


@constructs(relax.ExternFunc)
def ExternFunc(
    global_symbol: str, ty: object = None, span: Span | None = None, *, struct_info: object = None
) -> relax.ExternFunc:
    return relax.ExternFunc(global_symbol, _type(ty, struct_info, relax.EXTERN_FUNC_TYPE), span=span)


@constructs(relax.TensorType)
def TensorType(
    shape: object = None,
    dtype: object = "float32",
    vdevice: relax.VDevice | None = None,
    ndim: int = -1,
    span: Span | None = None,
) -> relax.TensorType:
    sizes = None if shape is None else to_shape(unwrap(shape))
    element = to_dtype(dtype.dtype if isinstance(dtype, ir.PrimType) else dtype or None)
    return relax.TensorType(sizes, element, vdevice, ndim, span=span)


@constructs(relax.TensorType, "DynTensorType")
def DynTensorType(ndim: int = -1, dtype: object = "float32", span: Span | None = None) -> ir.Type:
    tensor: ir.Type = TensorType(None, dtype, None, ndim, span)
    return tensor


def _opaque_function_type(
    *, ret: object = None, derive_func: str | None = None, purity: bool = False, span: Span | None = None
) -> ir.FuncType:
    return ir.FuncType(None, _type(ret, relax.ANY_TYPE), purity, derive_func, span=span)


@constructs(ir.FuncType, opaque_func=staticmethod(_opaque_function_type))
def FuncType(params: Iterable[object], ret: object, purity: bool = True, span: Span | None = None) -> ir.Type:
    return ir.FuncType(tuple(map(to_type, params)), to_type(ret), purity, span=span)


@constructs(ir.PrimType)
def PrimStructInfo(dtype: object = None, value: object = None, span: Span | None = None) -> ir.Type:
    if value is None:
        return ir.PrimType(ir.DType(str(dtype)), span=span)
    scalar = prim_value(unwrap(value), dtype)
    return relax.ValuedPrimType(scalar.dtype, scalar, span=span)


class _Scalars(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, ir.Expr) and isinstance(value.ty, ir.PrimType)

    def __call__(cls, value: object, span: Span | None = None) -> ir.Expr:
        return prim_value(unwrap(value))


class PrimValue(metaclass=_Scalars):
    """Classic TVM wrapped a scalar to make it a Relax value. Here every scalar is one."""


def get_shape_of(expr: ir.Expr) -> ir.Expr:
    """The shape that the type of a tensor states."""
    if not isinstance(expr.ty, relax.TensorType) or expr.ty.shape is None:
        raise ValueError(f"no shape is known for {convert.describe_value(expr)}")
    return expr.ty.shape
