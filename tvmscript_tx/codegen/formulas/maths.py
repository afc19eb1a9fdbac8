"""Mathematical functions of `float` and `double`, for any number of lanes.

The hot float32 functions are written here without branches, so that they vectorise, and are within 3 ulp.
Their coefficients are minimax fits, weighted by their effect on the result's relative error. Everything
else is an instruction or a call to the C library.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

from tvmscript_tx.codegen.formulas.formula import Formula, Value, define_formula
from tvmscript_tx.codegen.module import ModuleText

_INTRINSICS = {
    **dict.fromkeys(("fabs", "floor", "ceil", "trunc", "nearbyint", "sqrt"), 1),
    **dict.fromkeys(("exp", "exp2", "exp10", "log", "log2", "log10"), 1),
    **dict.fromkeys(("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"), 1),
    "pow": 2,
    "atan2": 2,
    "copysign": 2,
    "fma": 3,
}
_LIBRARY = {
    **dict.fromkeys(("erf", "log1p", "asinh", "acosh", "atanh"), 1),
    **dict.fromkeys(("hypot", "fmod", "nextafter"), 2),
}
ARITY = {**_INTRINSICS, **_LIBRARY, **dict.fromkeys(("sigmoid", "rsqrt", "round", "round_away"), 1)}
"""The number of operands of each function, by its name in a script."""


def function(module: ModuleText, name: str, element: str, lanes: int) -> str:
    """The symbol of the function `name` on `lanes` lanes of `element`, which is `float` or `double`."""
    write = (element == "float" and _FLOAT32.get(name)) or _COMPOSED.get(name) or partial(_standard, name)
    return define_formula(module, name, [element] * ARITY[name], lanes, write)


def _standard(name: str, f: Formula, *operands: Value) -> Value:
    if name in _INTRINSICS:
        return f.intrinsic(name, *operands)
    element = operands[0].element
    symbol = f"@{name}f" if element == "float" else f"@{name}"
    parameters = ", ".join(operand.element for operand in operands)
    f.module.declare(element, symbol, parameters, "nounwind willreturn memory(none)")
    return f.each_lane(symbol, *operands)


def _polynomial(f: Formula, x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule, with the constant term listed first."""
    total = f.value(coefficients[-1], x.element)
    for coefficient in reversed(coefficients[:-1]):
        total = f.intrinsic("fmuladd", total, x, coefficient)
    return total


def _at_least(f: Formula, x: Value, low: float) -> Value:
    """Keeps NaN, and is a single instruction on x86."""
    return f.select(f.op("fcmp ogt", low, x), low, x)


def _clamp(f: Formula, x: Value, low: float, high: float) -> Value:
    x = _at_least(f, x, low)
    return f.select(f.op("fcmp olt", high, x), high, x)


# Adding this rounds a small number to an integer, which is then in the low bits.
_ROUNDER = 1.5 * 2**23
# The high part ends in zeros, so its product with any exponent is exact.
_LN2_HIGH = 0.693145751953125
_LN2_LOW = math.log(2) - _LN2_HIGH

_EXP = (1.0, 0.9999997, 0.49999148, 0.16667654, 0.04189819, 0.008289137)
_EXP_FINER = (1.0, 1.0, 0.49999994, 0.16666521, 0.041668266, 0.008368681, 0.0013820857)
_EXP2 = (1.0, 0.6931472, 0.24022648, 0.0555036, 0.009618507, 0.0013390809, 0.00015326026)
_LOG = (-0.4999999, 0.33333948, -0.25001788, 0.1996216, -0.16569926, 0.14916606, -0.14310732, 0.08742213)
_SINH = (0.16666663, 0.008333437, 0.00019834324, 2.772701e-06, 2.3359084e-08, 2.276198e-10)
_ERF = (
    *(9.083165e-09, 0.30328673, 0.07130463, 0.011210774, 0.0012260538),
    *(0.00012753184, 6.2110526e-06, 1.7074025e-06, -1.11523725e-07, 1.1694408e-08),
)


def _reduce(f: Formula, x: Value, rounder: float) -> tuple[Value, Value]:
    """Split x into n ln 2 + r. Gives `rounder + n`, and r."""
    rounded = f.intrinsic("fmuladd", x, 1 / math.log(2), rounder)
    n = f.op("fsub", rounded, rounder)
    return rounded, f.intrinsic("fmuladd", n, -_LN2_LOW, f.intrinsic("fmuladd", n, -_LN2_HIGH, x))


def _exponent_bits(f: Formula, rounded: Value) -> Value:
    return f.op("shl", f.cast("bitcast", rounded, "i32"), 23)


def _scale(f: Formula, fraction: Value, rounded: Value, x: Value) -> Value:
    """`fraction` times 2**n, for `rounded = _ROUNDER + 254 + n` where n has the sign of `x`.

    It takes two factors to reach subnormal numbers and infinity; the second is 2**-64 or 2**64.
    """
    negative = f.op("icmp slt", f.cast("bitcast", x, "i32"), 0)
    second = f.select(negative, f.value(2.0**-64, "float"), 2.0**64)
    first = f.op("sub", _exponent_bits(f, rounded), f.cast("bitcast", second, "i32"))
    return f.op("fmul", f.op("fmul", fraction, f.cast("bitcast", first, "float")), second)


def _exp(f: Formula, x: Value) -> Value:
    x = _clamp(f, x, -104, 89)
    rounded, r = _reduce(f, x, _ROUNDER + 254)
    return _scale(f, _polynomial(f, r, _EXP), rounded, x)


def _exp2(f: Formula, x: Value) -> Value:
    x = _clamp(f, x, -151, 129)
    rounded = f.op("fadd", x, _ROUNDER + 254)
    r = f.op("fsub", x, f.op("fsub", rounded, _ROUNDER + 254))
    return _scale(f, _polynomial(f, r, _EXP2), rounded, x)


def _minus_magnitude(f: Formula, x: Value) -> Value:
    return f.intrinsic("copysign", x, -1.0)


def _sigmoid_from(f: Formula, x: Value, small: Value) -> Value:
    """The logistic function from `small = exp(-|x|)`, which cannot overflow."""
    return f.op("fdiv", f.select(f.op("fcmp ogt", x, 0), 1, small), f.op("fadd", small, 1))


def _sigmoid(f: Formula, x: Value) -> Value:
    rounded, r = _reduce(f, _at_least(f, _minus_magnitude(f, x), -104), _ROUNDER + 127 + 64)
    raised = f.cast("bitcast", _exponent_bits(f, rounded), "float")
    small = f.op("fmul", f.op("fmul", _polynomial(f, r, _EXP_FINER), raised), 2.0**-64)
    return _sigmoid_from(f, x, small)


def _saturate(f: Formula, y: Value, knee: float) -> Value:
    """y / sqrt(knee + y**2). It forgives errors in a large y, so one polynomial serves the whole line."""
    return f.op("fdiv", y, f.intrinsic("sqrt", f.intrinsic("fmuladd", y, y, knee)))


def _tanh(f: Formula, x: Value) -> Value:
    x = _clamp(f, x, -10, 10)
    square = f.op("fmul", x, x)
    excess = f.op("fmul", square, _polynomial(f, square, _SINH))
    return _saturate(f, f.intrinsic("fmuladd", x, excess, x), 1)


def _erf(f: Formula, x: Value) -> Value:
    x = _clamp(f, x, -5, 5)
    return _saturate(f, f.intrinsic("fmuladd", x, _polynomial(f, f.op("fmul", x, x), _ERF), x), math.pi / 4)


def _log(f: Formula, x: Value) -> Value:
    root_half = 0x3F3504F3  # The bits of sqrt(1/2): x is 2**n (1 + r), with 1 + r from there to sqrt(2).
    subnormal = f.op("fcmp olt", x, 2.0**-126)
    normal = f.op("fmul", x, f.select(subnormal, f.value(2.0**23, "float"), 1))
    shifted = f.op("sub", f.cast("bitcast", normal, "i32"), root_half)
    exponent = f.op("sub", f.op("ashr", shifted, 23), f.select(subnormal, f.value(23, "i32"), 0))
    n = f.cast("sitofp", exponent, "float")
    r = f.op("fsub", f.cast("bitcast", f.op("add", f.op("and", shifted, 0x7FFFFF), root_half), "float"), 1)
    near_one = f.intrinsic("fmuladd", f.op("fmul", r, r), _polynomial(f, r, _LOG), r)
    result = f.intrinsic("fmuladd", n, math.log(2), near_one)
    result = f.select(f.op("fcmp oeq", x, math.inf), x, result)
    result = f.select(f.op("fcmp oeq", x, 0), -math.inf, result)
    return f.select(f.op("fcmp ult", x, 0), math.nan, result)


_FLOAT32: dict[str, Callable[..., Value]] = {
    "exp": _exp,
    "exp2": _exp2,
    "log": _log,
    "tanh": _tanh,
    "sigmoid": _sigmoid,
    "erf": _erf,
}
_COMPOSED: dict[str, Callable[..., Value]] = {
    "sigmoid": lambda f, x: _sigmoid_from(f, x, f.intrinsic("exp", _minus_magnitude(f, x))),
    "round": lambda f, x: f.intrinsic("nearbyint", x),
    "round_away": lambda f, x: f.intrinsic("round", x),
    "rsqrt": lambda f, x: f.op("fdiv", 1, f.intrinsic("sqrt", x)),
}
