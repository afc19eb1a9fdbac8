"""What each operator of a script builds.

Only exact folds are made: an operation on two constants, and an integer's identities (`i + 0`, `i * 1`).
"""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable
from itertools import islice
from types import FrameType

from tvmscript_tx import builder
from tvmscript_tx.builder.positions import running_statements
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.tir.generations import ACTIVE
from tvmscript_tx.dialects.tir.promotion import (
    CONVERT,
    adapted,
    an,
    cast,
    dtype_of,
    fits,
    promoted,
    typed,
)
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.build import Operand
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.expr import Expr, FloatImm, IntImm
from tvmscript_tx.ir.operators import operator_named

_FLOAT_MEANINGS: dict[type[e.Binary], Callable[[float, float], float]] = {
    e.Add: operator.add,
    e.Sub: operator.sub,
    e.Mul: operator.mul,
    e.Div: operator.truediv,
}


def arithmetic(kind: type[e.Binary], a: Operand, b: Operand) -> Expr:
    """`+`, `-`, `*`, `min` or `max`, in the operands' common dtype."""
    return _folded(kind, *promoted(a, b))


def _folded(kind: type[e.Binary], a: Expr, b: Expr) -> Expr:
    if type(a) is IntImm or type(b) is IntImm:
        return build.binary(kind, a, b)
    if type(a) is FloatImm and type(b) is FloatImm and kind in _FLOAT_MEANINGS and b.value != 0:
        result = _FLOAT_MEANINGS[kind](a.value, b.value)
        if not math.isnan(result):
            return build.const(result, a.dtype)
    return kind(a, b)


def true_division(kind: type[e.Binary], a: Operand, b: Operand) -> Expr:
    a, b = promoted(a, b)
    if not a.dtype.is_float:
        advice = "write `//` to round down, `T.truncdiv` to round toward zero, or convert one to a float"
        raise Mistake("type-mismatch", "`/` between two integers is ambiguous", advice)
    return _folded(kind, a, b)


def integer_division(kind: type[e.Binary], a: Operand, b: Operand) -> Expr:
    """A quotient or a remainder of integers."""
    a, b = promoted(a, b)
    if a.dtype.is_float:
        name = "T.truncdiv" if kind is e.Div else kind.SYMBOL
        advice = "for floats, write `T.floor(a / b)` or `T.fmod(a, b)`"
        raise Mistake("type-mismatch", f"`{name}` takes integers, not {a.dtype}", advice)
    if build.constant(b) == 0:
        raise Mistake("division-by-zero", "this divides an integer by zero")
    return _folded(kind, a, b)


def bitwise(kind: type[e.Binary], a: Operand, b: Operand) -> Expr:
    """`&`, `|`, `^` or a shift. A bare number takes the other operand's dtype."""
    first, second = dtype_of(a), dtype_of(b)
    for dtype in first, second:
        _require_integer(kind.SYMBOL, dtype)
    if not first.is_bool and not second.is_bool:
        a, b = adapted(a, b)
    a, b = promoted(a, b)
    if kind is not e.ShiftLeft and kind is not e.ShiftRight:
        return _folded(kind, a, b)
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
    """Where the generation wants one dtype, a bare number takes the other side's, and must fit it."""
    first, second = dtype_of(a), dtype_of(b)
    if first.kind == second.kind == "handle" and kind in (e.EQ, e.NE):
        return kind(typed(a), typed(b))
    if first is not second and not ACTIVE.get().promotes_comparisons:
        number, dtype = (b, first) if isinstance(a, Expr) else (a, second)
        if not isinstance(number, Expr) and (fits(number, dtype) or _is_script_text()):
            a, b = adapted(a, b)
        elif first.element is not second.element and _is_script_text():
            raise Mistake("type-mismatch", f"`{kind.SYMBOL}` compares {first} with {second}", CONVERT)
    return _folded(kind, *promoted(a, b))


def _is_script_text() -> bool:
    """Whether a script applied the operator itself. Python functions that it calls always promote."""
    caller: FrameType | None = sys._getframe()
    while caller is not None and caller.f_globals.get("__package__") in (__package__, builder.__name__):
        caller = caller.f_back
    return any(frame is caller for frame, _ in islice(running_statements(caller), 1))


def condition(value: Operand, what: str) -> Expr:
    """`value`, which `what` needs to be a bool or a vector of them."""
    expr = typed(value)
    if not expr.dtype.is_bool:
        raise Mistake("type-mismatch", f"{what} takes a bool, not {expr.dtype}", "compare it, as in `x != 0`")
    return expr


def logical(kind: type[e.Binary], a: Operand, b: Operand) -> Expr:
    what = f"`{kind.SYMBOL}`"
    return kind(*promoted(condition(a, what), condition(b, what)))


def negative(value: Expr) -> Expr:
    dtype = value.dtype
    if dtype.kind in ("uint", "bool"):
        advice = "subtract it from zero to wrap around, or convert it to a signed dtype"
        raise Mistake("type-mismatch", f"{an(dtype)} has no negative", advice)
    return arithmetic(e.Mul, value, build.const(-1, dtype) if dtype.is_float or dtype.is_integer else -1)


def inverted(value: Operand) -> Expr:
    expr = typed(value)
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
        true_value, false_value = typed(true_value), typed(false_value)
    else:
        true_value, false_value = promoted(true_value, false_value)
    if isinstance(test, bool):
        return true_value if test else false_value
    if chosen.dtype.is_vector:
        dtype = true_value.dtype.shaped_like(chosen.dtype)
        true_value, false_value = cast(true_value, dtype), cast(false_value, dtype)
    return kind(chosen, true_value, false_value)
