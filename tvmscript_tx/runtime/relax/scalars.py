"""Computes sizes, conditions and other scalars as native code would."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping

import numpy as np

from tvmscript_tx.analysis.sizes import steps_of
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.build import INTEGER_MEANINGS
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.operators import Op
from tvmscript_tx.ir.traversal import Steps, children, trampoline
from tvmscript_tx.runtime.relax.values import numpy_dtype

Number = int | float

# A count that is negative, or at least the width, shifts every bit out.
_INTEGER_MEANINGS = INTEGER_MEANINGS | {
    e.ShiftLeft: lambda a, b: a << (b if 0 <= b < 64 else 64),
    e.ShiftRight: lambda a, b: a >> (b if 0 <= b < 64 else 64),
}
_FLOAT_MEANINGS: dict[type[e.Binary], Callable[[float, float], float]] = {
    e.Add: np.add,
    e.Sub: np.subtract,
    e.Mul: np.multiply,
    e.Div: np.divide,
    e.Mod: np.fmod,
    e.FloorDiv: np.floor_divide,
    e.FloorMod: np.mod,
    e.Min: np.minimum,
    e.Max: np.maximum,
    e.EQ: operator.eq,
    e.NE: operator.ne,
    e.LT: operator.lt,
    e.LE: operator.le,
    e.GT: operator.gt,
    e.GE: operator.ge,
}
_RENAMED = {"round": "rint", "nearbyint": "rint", "likely": "absolute", "pow": "power"}


def _convert(value: Number, dtype: DType) -> Number:
    if dtype.is_bool:
        return bool(value)
    if dtype.is_float:
        return dtype.round(float(value))
    if isinstance(value, float):  # It saturates, and NaN becomes zero.
        least, greatest = dtype.limits
        return 0 if math.isnan(value) else int(min(max(value, least), greatest))
    return dtype.wrap(int(value))


def scalar(expr: e.Expr, values: Mapping[e.Var, object]) -> Number:
    """The value of `expr`, given those of its variables."""
    if type(expr) is e.IntImm and not expr.dtype.is_bool:
        return expr.value
    return trampoline(_compute(expr, values))


def size(expr: e.Expr, values: Mapping[e.Var, object]) -> int:
    """The value of an extent, which raises where a scalar would wrap."""
    for step in steps_of(expr):
        operands = [int(scalar(each, values)) for each in children(step) if isinstance(each, e.Expr)]
        exact = INTEGER_MEANINGS[type(step)](*operands) if isinstance(step, e.Binary) else operands[0]
        if step.dtype.wrap(exact) != exact:
            raise OverflowError(f"the size `{expr!r}` overflows {step.dtype}")
    return int(scalar(expr, values))


def _compute(expr: e.Expr, values: Mapping[e.Var, object]) -> Steps[Number]:
    value: object
    match expr:
        case e.Var():
            value = values.get(expr)
        case e.IntImm() | e.FloatImm():
            value = expr.value
        case e.Cast():
            value = yield _compute(expr.value, values)
        case e.Not():
            value = not (yield _compute(expr.a, values))
        case e.Choice():
            holds = yield _compute(expr.condition, values)
            value = yield _compute(expr.true_value if holds else expr.false_value, values)
        case e.And() | e.Or():
            first = yield _compute(expr.a, values)
            value = (yield _compute(expr.b, values)) if first == isinstance(expr, e.And) else first
        case e.Binary():
            value = _binary(expr, (yield _compute(expr.a, values)), (yield _compute(expr.b, values)))
        case e.Call(op=Op(definition=definition)):
            operands = []
            for arg in expr.args:
                operands.append((yield _compute(arg, values)))
            value = _intrinsic(definition.spelling, operands, [arg.dtype for arg in expr.args])
        case _:
            value = None
    if not isinstance(value, int | float):
        advice = "compute it in a TensorIR function, or on tensors"
        raise Mistake("cannot-compile", f"the scalar `{expr!r}` cannot be computed here", advice, expr.span)
    return _convert(value, expr.dtype)


def _binary(expr: e.Binary, a: Number, b: Number) -> Number | None:
    if not expr.a.dtype.is_float:
        return _INTEGER_MEANINGS[type(expr)](int(a), int(b))
    with np.errstate(all="ignore"):
        return float(_FLOAT_MEANINGS[type(expr)](a, b)) if type(expr) in _FLOAT_MEANINGS else None


def _intrinsic(name: str, operands: list[Number], dtypes: list[DType]) -> Number | None:
    if name == "popcount":
        return (int(operands[0]) % (1 << dtypes[0].bits)).bit_count()
    function = getattr(np, _RENAMED.get(name, name), None)
    if not isinstance(function, np.ufunc):
        return None
    with np.errstate(all="ignore"):
        result: Number = function(*map(np.array, operands, map(numpy_dtype, dtypes))).item()
    return result
