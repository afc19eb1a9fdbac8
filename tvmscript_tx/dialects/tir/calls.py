"""Calls between the functions of a module."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx.builder.base import current_span
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.tir.arguments import as_argument
from tvmscript_tx.dialects.tir.values import describe, operand, unwrap
from tvmscript_tx.ir import build, promotion
from tvmscript_tx.ir.buffer import Buffer, BufferRegion, BufferType
from tvmscript_tx.ir.expr import Call, Expr, GlobalVar
from tvmscript_tx.ir.intrinsics import REINTERPRET
from tvmscript_tx.ir.types import FuncType, PointerType, PrimType, Type


def call_function(callee: GlobalVar, args: Sequence[object]) -> Call:
    """A call whose scalars are converted to the parameters' dtypes, as a store would convert them."""
    ty = callee.ty
    if not isinstance(ty, FuncType) or ty.params is None:
        raise Mistake("wrong-arguments", f"`{callee.name}` is not a function that TensorIR can call")
    if len(args) != len(ty.params):
        raise Mistake(
            "wrong-arguments", f"`{callee.name}` takes {len(ty.params)} argument(s), not {len(args)}"
        )
    converted = [
        _argument(arg, param, f"argument {index} of `{callee.name}`")
        for index, (arg, param) in enumerate(zip(args, ty.params, strict=True))
    ]
    return Call(callee, tuple(converted), ty=ty.ret, span=current_span())


def _argument(value: object, param: Type, what: str) -> Expr:
    if isinstance(param, PrimType):
        return promotion.convert(operand(value), param.dtype)
    if value is None and isinstance(param, PointerType):
        return build.call(REINTERPRET, build.const(0, promotion.UINT64), ty=param)
    if isinstance(param, BufferType | PointerType) and isinstance(unwrap(value), BufferRegion):
        message = f"{what} must be a buffer or a pointer, not {describe(value)}"
        raise Mistake("type-mismatch", message, "`A.sub[i, 2:6]` is a buffer that names a part of `A`")
    expr = as_argument(value)
    if isinstance(expr, Buffer):
        if isinstance(param, BufferType):
            _check_buffer(expr, param, what)
    elif isinstance(param, BufferType | PointerType) and expr.dtype.kind != "handle":
        raise Mistake("type-mismatch", f"{what} must be a buffer or a pointer, not {describe(value)}")
    return expr


def _check_buffer(buffer: Buffer, param: BufferType, what: str) -> None:
    if buffer.dtype is not param.dtype:
        raise Mistake(
            "type-mismatch", f"{what} holds {param.dtype}, but `{buffer.name}` holds {buffer.dtype}"
        )
    if len(buffer.shape) != len(param.shape):
        raise Mistake(
            "shape-mismatch",
            f"{what} has {len(param.shape)} axes, but `{buffer.name}` has {len(buffer.shape)}",
        )
    for axis, extents in enumerate(zip(buffer.shape, param.shape, strict=True)):
        given, wanted = map(build.constant, extents)
        if given is not None and wanted is not None and given != wanted:
            raise Mistake(
                "shape-mismatch",
                f"axis {axis} of {what} has the extent {wanted}, but `{buffer.name}` has {given}",
            )
