"""Mathematical functions. Those of floats take an integer as a float32."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce

from tvmscript_tx.builder.base import current_span
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.tir.generations import ACTIVE
from tvmscript_tx.dialects.tir.names import register_name, set_title
from tvmscript_tx.dialects.tir.signatures import intrinsic
from tvmscript_tx.dialects.tir.values import Value, as_dtype, as_expr, operand
from tvmscript_tx.ir import build, operations, promotion
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir import intrinsics as native
from tvmscript_tx.ir.dtype import BOOL, FLOAT32, FLOAT_FORMATS, INT32, INT64, DType
from tvmscript_tx.ir.expr import Call, Expr
from tvmscript_tx.ir.operators import Op


def _call(op: Op, *args: Expr) -> Value:
    return Value(build.call(op, *args).replace(span=current_span()))


def _floats(*values: object) -> list[Expr]:
    """The values in their common float dtype."""
    given = [operand(value) for value in values]
    common = reduce(promotion.common_dtype, map(promotion.dtype_of, given), BOOL)
    return [
        promotion.convert(each, common if common.is_float else FLOAT32.shaped_like(common)) for each in given
    ]


def _offer(op: Op, arity: int, build_call: Callable[..., Value], *aliases: str) -> None:
    """Older scripts state the result's dtype on every call, and the newest may. It changes nothing."""

    def of_one(x: object, *, dtype: object = None, ty: object = None) -> Value:
        return build_call(op, x)

    def of_two(x: object, y: object, *, dtype: object = None, ty: object = None) -> Value:
        return build_call(op, x, y)

    def of_three(x: object, y: object, z: object, *, dtype: object = None, ty: object = None) -> Value:
        return build_call(op, x, y, z)

    name = op.definition.spelling
    by_arity: dict[int, Callable[..., Value]] = {1: of_one, 2: of_two, 3: of_three}
    register_name(name, *aliases)(set_title(by_arity[arity], name, op.definition.doc))


def _of_floats(op: Op, *args: object) -> Value:
    return _call(op, *_floats(*args))


def _power(op: Op, *args: object) -> Value:
    if not any(promotion.dtype_of(operand(each)).is_float for each in args):
        advice = "convert one with `T.Cast(dtype, value)`; for an exact result, multiply or shift"
        raise Mistake("type-mismatch", "`T.pow` takes floats, not two integers", advice)
    return _of_floats(op, *args)


def _of_integer(op: Op, x: object) -> Value:
    return _call(op, as_expr(x))


def _define_rounding(op: Op, x: object) -> Value:
    expr = as_expr(x)
    if expr.dtype.is_integer or expr.dtype.is_bool:
        return Value(expr)
    if op is native.ROUND and ACTIVE.get().rounds_ties_away:
        op = native.NEARBYINT if isinstance(expr, e.FloatImm) else native.ROUND_AWAY
    return _call(op, expr)


def _magnitude(op: Op, x: object) -> Value:
    expr = as_expr(x)
    if expr.dtype.kind == "int":
        return Value(operations.arithmetic(e.Max, expr, operations.negate(expr)))
    return Value(expr) if expr.dtype.kind in ("uint", "bool") else _call(op, expr)


for _op in (
    *(native.EXP, native.EXP2, native.EXP10, native.LOG, native.LOG2, native.LOG10, native.LOG1P),
    *(native.SQRT, native.RSQRT, native.SIGMOID, native.ERF, native.ISNAN),
    *(native.SIN, native.COS, native.TAN, native.ASIN, native.ACOS, native.ATAN),
    *(native.SINH, native.COSH, native.TANH, native.ASINH, native.ACOSH, native.ATANH),
):
    _offer(_op, 1, _of_floats)
for _op in native.ATAN2, native.HYPOT, native.FMOD, native.COPYSIGN, native.NEXTAFTER:
    _offer(_op, 2, _of_floats)
for _op in native.FLOOR, native.CEIL, native.TRUNC, native.ROUND, native.NEARBYINT, native.ROUND_AWAY:
    _offer(_op, 1, _define_rounding)
for _op in native.POPCOUNT, native.CLZ, native.LIKELY:
    _offer(_op, 1, _of_integer)
_offer(native.POW, 2, _power, "power")
_offer(native.FMA, 3, _of_floats)
_offer(native.FABS, 1, _magnitude, "abs")


def _against_infinity(kind: type[e.Binary], x: object) -> Value:
    [expr] = _floats(x)
    if expr.dtype.bits < 16:  # Most of these have no infinity.
        expr = promotion.cast(expr, FLOAT32.shaped_like(expr.dtype))
    return Value(kind(_call(native.FABS, expr).node, build.const(math.inf, expr.dtype)))


@register_name("isinf")
def isinf(x: object, *, dtype: object = None) -> Value:
    """Whether x is an infinity."""
    return _against_infinity(e.EQ, x)


@register_name("isfinite")
def isfinite(x: object, *, dtype: object = None) -> Value:
    """Whether x is neither an infinity nor NaN."""
    return _against_infinity(e.LT, x)


@register_name("ldexp")
def ldexp(x: object, exponent: object, *, dtype: object = None) -> Value:
    """x times 2 to the power of `exponent`."""
    [value] = _floats(x)
    wide = DType("float64").shaped_like(value.dtype)
    # The power alone may overflow where the product does not, so it is applied in three parts.
    power = build.maximum(build.minimum(promotion.cast(operand(exponent), wide), 2200), -2200)
    third = _call(native.TRUNC, build.div(power, 3))
    part, rest = _call(native.EXP2, third.node), _call(native.EXP2, (Value(power) - third * 2).node)
    return (Value(value) * rest * part * part).astype(value.dtype)


@register_name("logaddexp")
def logaddexp(a: object, b: object, *, dtype: object = None) -> Value:
    """log(exp(a) + exp(b)), without overflow on the way."""
    x, y = _floats(a, b)
    gap = e.Select(e.EQ(x, y), build.const(0, x.dtype), e.Sub(e.Min(x, y), e.Max(x, y)))
    return Value(e.Max(x, y)) + _call(native.LOG1P, _call(native.EXP, gap).node)


def _limit(name: str, doc: str, number: Callable[[DType], float]) -> None:
    def limit(dtype: object = None, *, ty: object = None) -> Value:
        kind = as_dtype(ty if dtype is None else dtype)
        if kind.kind in ("handle", "void"):
            raise Mistake("type-mismatch", f"`T.{name}` takes a numeric dtype, not {kind}")
        return Value(build.const(number(kind), kind))

    register_name(name)(set_title(limit, name, doc))


def _infinity(dtype: DType) -> float:
    if not dtype.is_float or not FLOAT_FORMATS[dtype.element].has_infinity:
        raise Mistake("type-mismatch", f"{dtype} has no infinity", "write `T.max_value`")
    return math.inf


def _end(side: int) -> Callable[[DType], float]:
    return lambda dtype: (
        side * FLOAT_FORMATS[dtype.element].largest if dtype.is_float else dtype.limits[side > 0]
    )


_limit("min_value", "The lowest finite value of a dtype.", _end(-1))
_limit("max_value", "The highest finite value of a dtype.", _end(1))
_limit("infinity", "The positive infinity of a float dtype.", _infinity)


def _fixed_point_product(x: Expr, y: Expr, q: Expr, left: Expr, right: Expr) -> Expr:
    wide = INT64.shaped_like(x.dtype)
    x, y, q, left, right = (build.cast(each, wide) for each in (x, y, q, left, right))
    shift = build.add(right, q)
    half = e.ShiftLeft(build.const(1, wide), build.sub(shift, 1))
    return e.Cast(
        INT32.shaped_like(wide), e.ShiftRight(build.add(e.Mul(e.ShiftLeft(x, left), y), half), shift)
    )


def _lower_multiply_shift(call: Call) -> Expr:
    x, y, q, shift = call.args
    return _fixed_point_product(x, y, q, build.maximum(shift, 0), build.maximum(build.sub(0, shift), 0))


def _lower_multiply_shift_per_axis(call: Call) -> Expr:
    x, y, left, right, q, shifts_left, _ = call.args
    return _fixed_point_product(x, y, q, build.select(build.ne(shifts_left, 0), left, 0), right)


intrinsic(
    "q_multiply_shift(x:int, y:int, q:int, s:int) -> int32@x",
    "x * y * 2**s for numbers with q fractional bits, rounded to nearest.",
    pure=True,
    lower=_lower_multiply_shift,
)
intrinsic(
    "q_multiply_shift_per_axis(x:int, y:int, ls:int, rs:int, q:int, "
    "is_lshift_required:int, is_rshift_required:int) -> int32@x",
    "`T.q_multiply_shift`, with separate shifts to the left and to the right.",
    pure=True,
    lower=_lower_multiply_shift_per_axis,
)
