"""What each of Python's operators builds from scalars, in a script and on nodes alike.

Only exact folds are made: an operation on two constants, and an integer's identities (`i + 0`, `i * 1`).
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import Buffer, BufferLoad
from tvmscript_tx.ir.build import Operand
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.expr import Expr, FloatImm, IntImm
from tvmscript_tx.ir.operands import as_dtype, operand
from tvmscript_tx.ir.operators import operator_named
from tvmscript_tx.ir.overloading import MEANINGS
from tvmscript_tx.ir.promotion import (
    CONVERT,
    LITERALS_ADAPT,
    adapt_literal,
    an,
    cast,
    dtype_of,
    fits,
    promote,
    to_expr,
)

Operation = Callable[[type[e.Binary], Operand, Operand], Expr]

_FLOAT_MEANINGS: dict[type[e.Binary], Callable[[float, float], float]] = {
    e.Add: operator.add,
    e.Sub: operator.sub,
    e.Mul: operator.mul,
    e.Div: operator.truediv,
}


def arithmetic(kind: type[e.Binary], a: Operand, b: Operand) -> Expr:
    """`+`, `-`, `*`, `min` or `max`, in the operands' common dtype."""
    return _fold(kind, *promote(a, b))


def _fold(kind: type[e.Binary], a: Expr, b: Expr) -> Expr:
    if type(a) is IntImm or type(b) is IntImm:
        return build.binary(kind, a, b)
    if type(a) is FloatImm and type(b) is FloatImm and kind in _FLOAT_MEANINGS and b.value != 0:
        result = _FLOAT_MEANINGS[kind](a.value, b.value)
        if not math.isnan(result):
            return build.const(result, a.dtype)
    return kind(a, b)


def true_division(kind: type[e.Binary], a: Operand, b: Operand) -> Expr:
    a, b = promote(a, b)
    if not a.dtype.is_float:
        advice = "write `//` to round down, `T.truncdiv` to round toward zero, or convert one to a float"
        raise Mistake("type-mismatch", "`/` between two integers is ambiguous", advice)
    return _fold(kind, a, b)


def integer_division(kind: type[e.Binary], a: Operand, b: Operand) -> Expr:
    """A quotient or a remainder of integers."""
    a, b = promote(a, b)
    if a.dtype.is_float:
        name = "T.truncdiv" if kind is e.Div else kind.SYMBOL
        advice = "for floats, write `T.floor(a / b)` or `T.fmod(a, b)`"
        raise Mistake("type-mismatch", f"`{name}` takes integers, not {a.dtype}", advice)
    if build.constant(b) == 0:
        raise Mistake("division-by-zero", "this divides an integer by zero")
    return _fold(kind, a, b)


def bitwise(kind: type[e.Binary], a: Operand, b: Operand) -> Expr:
    """`&`, `|`, `^` or a shift. A bare number takes the other operand's dtype."""
    first, second = dtype_of(a), dtype_of(b)
    for dtype in first, second:
        _require_integer(kind.SYMBOL, dtype)
    if not first.is_bool and not second.is_bool:
        a, b = adapt_literal(a, b)
    a, b = promote(a, b)
    if kind is not e.ShiftLeft and kind is not e.ShiftRight:
        return _fold(kind, a, b)
    if a.dtype.is_bool:
        raise Mistake("type-mismatch", f"`{kind.SYMBOL}` cannot shift a bool by a bool", CONVERT)
    if type(b) is IntImm:
        if not 0 <= b.value < a.dtype.bits:
            message = f"{an(a.dtype)} can be shifted by 0 to {a.dtype.bits - 1} bits, not by {b.value}"
            raise Mistake("literal-range", message, "widen it first with `T.Cast(dtype, value)`")
        if type(a) is IntImm:
            return build.const(a.value << b.value if kind is e.ShiftLeft else a.value >> b.value, a.dtype)
    return kind(a, b)


def _require_integer(symbol: str, dtype: DType) -> None:
    if not dtype.is_integer and not dtype.is_bool:
        advice = "`T.reinterpret` gives a float's bits as an integer" if dtype.is_float else None
        raise Mistake("type-mismatch", f"`{symbol}` takes integers, not {dtype}", advice)


def comparison(kind: type[e.Binary], a: Operand, b: Operand) -> Expr:
    """Where literals adapt, a bare number that fits the other side's dtype takes it."""
    first, second = dtype_of(a), dtype_of(b)
    if first.kind == second.kind == "handle" and kind in (e.EQ, e.NE):
        return kind(to_expr(a), to_expr(b))
    number, dtype = (b, first) if isinstance(a, Expr) else (a, second)
    if first is not second and LITERALS_ADAPT.get() and not isinstance(number, Expr) and fits(number, dtype):
        a, b = adapt_literal(a, b)
    return _fold(kind, *promote(a, b))


def condition(value: Operand, what: str) -> Expr:
    """`value`, which `what` needs to be a bool or a vector of them."""
    expr = to_expr(value)
    if not expr.dtype.is_bool:
        raise Mistake("type-mismatch", f"{what} takes a bool, not {expr.dtype}", "compare it, as in `x != 0`")
    return expr


def logical(kind: type[e.Binary], a: Operand, b: Operand) -> Expr:
    what = f"`{kind.SYMBOL}`"
    return kind(*promote(condition(a, what), condition(b, what)))


def negate(value: Expr) -> Expr:
    dtype = value.dtype
    if dtype.kind in ("uint", "bool"):
        advice = "subtract it from zero to wrap around, or convert it to a signed dtype"
        raise Mistake("type-mismatch", f"{an(dtype)} has no negative", advice)
    return arithmetic(e.Mul, value, build.const(-1, dtype) if dtype.is_float or dtype.is_integer else -1)


def invert(value: Operand) -> Expr:
    expr = to_expr(value)
    _require_integer("~", expr.dtype)
    return build.call(intrinsics.BITWISE_NOT, expr)


def _is_failure(value: Operand) -> bool:
    return isinstance(value, e.Call) and value.op is operator_named("tirx.tx.fail")


def choice(kind: type[e.Choice], test: Operand, true_value: Operand, false_value: Operand) -> Expr:
    """One of two values, in their common dtype. It is folded only if `test` is a Python bool."""
    chosen = condition(test, "a conditional value")
    kinds = {dtype_of(true_value).kind, dtype_of(false_value).kind}
    # A checked call of a function without a result chooses between it and a failure.
    if kinds == {"handle"} or (kinds == {"void"} and kind is e.Conditional and _is_failure(false_value)):
        true_value, false_value = to_expr(true_value), to_expr(false_value)
    else:
        true_value, false_value = promote(true_value, false_value)
    if isinstance(test, bool):
        return true_value if test else false_value
    if chosen.dtype.is_vector:
        dtype = true_value.dtype.shaped_like(chosen.dtype)
        true_value, false_value = cast(true_value, dtype), cast(false_value, dtype)
    return kind(chosen, true_value, false_value)


def _refuse(symbol: str, advice: str, *operands: Operand) -> Expr:
    raise Mistake("not-constant", f"`{symbol}` does not work on a run-time value", advice)


def _refuse_power(base: Operand, exponent: Operand) -> Expr:
    if dtype_of(base).is_float or dtype_of(exponent).is_float:
        return _refuse("**", "write `T.pow(x, y)`, or multiply")
    return _refuse("**", "`T.pow` takes floats; for integers write `x * x`, or `1 << n` for a power of two")


def _load(buffer: Buffer, *indices: object) -> Expr:
    if len(indices) != len(buffer.shape):
        message = f"`{buffer.name}` has {len(buffer.shape)} axes, but is given {len(indices)} indices"
        raise Mistake("wrong-indices", message, "give one index for each axis")
    exprs = tuple(to_expr(operand(index)) for index in indices)
    for index in exprs:
        _require_integer("[]", index.dtype)
    return BufferLoad(buffer, exprs)


def _extent(start: Expr, stop: Expr) -> Expr:
    """`stop - start`, without the terms that both have."""
    if build.constant(start) == 0:
        return stop
    start, stop = build.match_dtypes(start, stop)
    terms: list[tuple[Expr, int]] = []
    offset, pending = 0, [(start, -1), (stop, 1)]
    while pending:
        match pending.pop():
            case IntImm(value=value), scale:
                offset += value * scale
            case e.Add(a=a, b=b) | e.Sub(a=a, b=b) as whole, scale:
                pending += (b, scale if type(whole) is e.Add else -scale), (a, scale)
            case e.Mul(a=a, b=IntImm(value=value)) | e.Mul(a=IntImm(value=value), b=a), scale:
                pending.append((a, scale * value))
            case term, scale:
                same = next(
                    (at for at, (known, _) in enumerate(terms) if structural_equal(known, term)), None
                )
                terms.append((term, scale if same is None else scale + terms.pop(same)[1]))
    extent = build.const(0, stop.dtype)
    for term, scale in terms:
        if scale:
            extent = (build.add if scale > 0 else build.sub)(extent, build.mul(term, abs(scale)))
    return (build.add if offset >= 0 else build.sub)(extent, abs(offset))


OPERATIONS: dict[str, Callable[..., Expr]] = {
    "add": partial(arithmetic, e.Add),
    "subtract": partial(arithmetic, e.Sub),
    "multiply": partial(arithmetic, e.Mul),
    "divide": partial(true_division, e.Div),
    "floor_divide": partial(integer_division, e.FloorDiv),
    "floor_mod": partial(integer_division, e.FloorMod),
    "bitwise_and": partial(bitwise, e.BitAnd),
    "bitwise_or": partial(bitwise, e.BitOr),
    "bitwise_xor": partial(bitwise, e.BitXor),
    "left_shift": partial(bitwise, e.ShiftLeft),
    "right_shift": partial(bitwise, e.ShiftRight),
    "less": partial(comparison, e.LT),
    "less_equal": partial(comparison, e.LE),
    "greater": partial(comparison, e.GT),
    "greater_equal": partial(comparison, e.GE),
    "equal": partial(comparison, e.EQ),
    "not_equal": partial(comparison, e.NE),
    "negative": negate,
    "bitwise_not": invert,
    "power": _refuse_power,
    "abs": partial(_refuse, "abs", "write `T.abs(x)`"),
    "matmul": partial(_refuse, "@", "write the loops of the product"),
    "astype": lambda value, dtype: cast(value, as_dtype(dtype)),
    "load": _load,
    "extent": _extent,
}
MEANINGS["scalar"] = lambda name, *operands: OPERATIONS[name](*operands)
