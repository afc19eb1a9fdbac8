"""Unpacks numbers and pointers, and packs the result."""

from __future__ import annotations

from tvmscript_tx.diagnostics import Mistake, Span
from tvmscript_tx.ir import build as b
from tvmscript_tx.ir.dtype import FLOAT64, HANDLE, INT32, INT64, VOID, DType
from tvmscript_tx.ir.expr import Expr, StringImm, Var
from tvmscript_tx.ir.packed import FIELD_SET, Flag, TypeIndex
from tvmscript_tx.ir.stmt import Bind, Evaluate
from tvmscript_tx.ir.types import PointerType, PrimType, TupleType, Type, type_of_dtype
from tvmscript_tx.tir.transform.binder.checks import Checks, is_one_of

UINT64 = DType("uint64")


def bind_scalar(checks: Checks, position: int, param: Var) -> None:
    """Check the kind of the argument at `position`, and define `param` as its value."""
    _refuse_unpackable(param.ty, f"the parameter `{param.name}`", param.span)
    kind = checks.let(f"{param.name}_type_index", checks.argument(position, "type_index", INT32))
    dtype = param.dtype
    if dtype == HANDLE:
        checks.require_type(is_one_of(kind, TypeIndex.NONE, TypeIndex.POINTER), position, "pointer")
        value = checks.argument(position, "value", HANDLE).replace(ty=param.ty)
    elif dtype.is_float:
        value = _float(checks, position, kind)
    else:
        value = _integer(checks, position, kind, param)
    checks.add(Bind(b.cast(value, dtype), param))


def _float(checks: Checks, position: int, kind: Expr) -> Expr:
    checks.require_type(is_one_of(kind, TypeIndex.FLOAT, TypeIndex.INT, TypeIndex.BOOL), position, "float")
    unsigned, signed = (b.cast(checks.argument(position, "value", each), FLOAT64) for each in (UINT64, INT64))
    whole = b.select(checks.has_flag(position, Flag.UNSIGNED), unsigned, signed)
    return b.select(b.eq(kind, TypeIndex.FLOAT), checks.argument(position, "value", FLOAT64), whole)


def _integer(checks: Checks, position: int, kind: Expr, param: Var) -> Expr:
    dtype, huge = param.dtype, checks.has_flag(position, Flag.HUGE)
    whole = b.any_of([is_one_of(kind, TypeIndex.INT, TypeIndex.BOOL), huge])
    checks.require_type(whole, position, "boolean" if dtype.is_bool else "int")
    value = checks.let(f"{param.name}_value", checks.argument(position, "value"))
    if not dtype.is_bool:
        low, high = dtype.limits
        if dtype == UINT64:
            fits = b.all_of(
                [b.negation(huge), b.any_of([b.ge(value, 0), checks.has_flag(position, Flag.UNSIGNED)])]
            )
        else:
            within = [] if dtype == INT64 else [b.ge(value, low), b.le(value, high)]
            fits = b.all_of([checks.lacks_flag(position, Flag.HUGE | Flag.UNSIGNED), *within])
        checks.require(fits, f"Invalid {param.name}", position, f"to fit in {dtype}, from {low} to {high}")
    return value


def store_result(checks: Checks, result: Var, call: Expr, span: Span | None) -> None:
    """Make `call`, and pack its value, if it has one, at `result`."""
    if call.dtype == VOID or (isinstance(call.ty, TupleType) and not call.ty.fields):
        checks.add(Evaluate(call, span=span))
        return
    _refuse_unpackable(call.ty, "the result", span)
    dtype, value = call.dtype, checks.let("returned", call)
    if dtype == HANDLE:
        kind = TypeIndex.POINTER
    elif dtype.is_float:
        kind, value = TypeIndex.FLOAT, b.cast(value, FLOAT64)
    else:
        kind, value = TypeIndex.BOOL if dtype.is_bool else TypeIndex.INT, b.cast(value, INT64)
    flags = Flag.UNSIGNED if dtype == UINT64 else 0
    for name, content in ("type_index", b.as_expr(kind)), ("flags", b.as_expr(flags)), ("value", value):
        store = b.call(FIELD_SET, result, b.as_expr(0), StringImm(name), content, ty=type_of_dtype(VOID))
        checks.add(Evaluate(store))


def _refuse_unpackable(ty: Type, what: str, span: Span | None) -> None:
    if isinstance(ty, PointerType) or (isinstance(ty, PrimType) and not ty.dtype.is_vector):
        return
    raise Mistake(
        "cannot-compile",
        f"{what} is a {ty.dtype or type(ty).__name__}, which cannot pass between a caller and compiled code",
        "use a buffer or a scalar, or make the function private",
        span,
    )
