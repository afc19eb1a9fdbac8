"""Mathematical functions that vectorise, each within 3 ulp with or without fused multiply-add.

The float32 coefficients are minimax fits, weighted by their effect on the result's relative error. The
float64 ones interpolate at Chebyshev's points.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from tvmscript_tx.backend.formulas.formula import Formula, Value, define_formula


class _Format(NamedTuple):
    """What the functions need to know of `float` or `double`."""

    integer: str  # Of the same size.
    mantissa: int
    bias: int
    exp_range: tuple[int, int]  # Outside it, exp is zero or infinite.
    root_half: int  # The bits of sqrt(1/2).
    ln2: tuple[
        float, float
    ]  # In two parts. The first ends in zeros, so its product with an exponent is exact.

    @property
    def rounder(self) -> float:
        """Adding this rounds a small number to an integer, which is then in the low bits."""
        return 1.5 * 2.0**self.mantissa


_SINGLE = _Format("i32", 23, 127, (-104, 89), 0x3F3504F3, (0.693145751953125, 1.4286068203094173e-06))
_DOUBLE = _Format(
    "i64", 52, 1023, (-746, 710), 0x3FE6A09E667F3BCD, (0.6931471803691238, 1.9082149292705877e-10)
)
_FORMATS = {"float": _SINGLE, "double": _DOUBLE}

_PI = 3.141592651605606, 1.984187159361081e-09  # In two parts, as `ln2` is.
_LARGEST_REDUCED_ANGLE = 2.0**24

_EXP = (1.0, 0.9999997, 0.49999148, 0.16667654, 0.04189819, 0.008289137)
_EXP_FINER = (1.0, 1.0, 0.49999994, 0.16666521, 0.041668266, 0.008368681, 0.0013820857)
_EXP2 = (1.0, 0.6931472, 0.24022648, 0.0555036, 0.009618507, 0.0013390809, 0.00015326026)
_LOG = (-0.4999999, 0.33333948, -0.25001788, 0.1996216, -0.16569926, 0.14916606, -0.14310732, 0.08742213)
_SINH = (0.16666663, 0.008333437, 0.00019834324, 2.772701e-06, 2.3359084e-08, 2.276198e-10)
_ERF = (
    *(9.083165e-09, 0.30328673, 0.07130463, 0.011210774, 0.0012260538),
    *(0.00012753184, 6.2110526e-06, 1.7074025e-06, -1.11523725e-07, 1.1694408e-08),
)
_SIN = (-0.1666666, 0.0083330665, -0.00019809601, 2.6057744e-06)
_EXPM1_DOUBLE = (
    *(0.5000000000000001, 0.16666666666666669, 0.041666666666624136, 0.008333333333330063),
    *(0.001388888891720967, 0.00019841269863050506, 2.4801521302241082e-05, 2.7557268464831627e-06),
    *(2.7620085455018414e-07, 2.510038319586702e-08),
)
_ATANH_DOUBLE = (
    *(0.666666666666667, 0.3999999999989945, 0.28571428626001427, 0.22222211130560726),
    *(0.18182889433757515, 0.15331711346672997, 0.14616576421644387),
)


def _polynomial(f: Formula, x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule, with the constant term listed first."""
    accumulator = f.value(coefficients[-1], x.element)
    for coefficient in reversed(coefficients[:-1]):
        accumulator = f.intrinsic("fmuladd", accumulator, x, coefficient)
    return accumulator


def _clamp_below(f: Formula, x: Value, low: float) -> Value:
    """Keeps NaN, and is a single instruction on x86."""
    return f.select(f.op("fcmp ogt", low, x), low, x)


def _clamp(f: Formula, x: Value, low: float, high: float) -> Value:
    x = _clamp_below(f, x, low)
    return f.select(f.op("fcmp olt", high, x), high, x)


def _reduce(f: Formula, x: Value, offset: int) -> tuple[Value, Value]:
    """Split x into n ln 2 + r. Gives a number whose low bits hold `offset + n`, and r."""
    form = _FORMATS[x.element]
    rounded = f.intrinsic("fmuladd", x, 1 / math.log(2), form.rounder + offset)
    return rounded, _subtract_multiple(f, x, f.op("fsub", rounded, form.rounder + offset), form.ln2)


def _subtract_multiple(f: Formula, x: Value, n: Value, parts: tuple[float, float]) -> Value:
    return f.intrinsic("fmuladd", n, -parts[1], f.intrinsic("fmuladd", n, -parts[0], x))


def _bits(f: Formula, x: Value) -> Value:
    return f.cast("bitcast", x, _FORMATS[x.element].integer)


def _exponent_bits(f: Formula, rounded: Value) -> Value:
    return f.op("shl", _bits(f, rounded), _FORMATS[rounded.element].mantissa)


def _scale(f: Formula, fraction: Value, rounded: Value, x: Value) -> Value:
    """`fraction` times 2**n, where `rounded` holds twice the bias plus n, and n has the sign of `x`.

    It takes two factors to reach subnormal numbers and infinity; the second is 2**-64 or 2**64.
    """
    second = f.select(f.op("icmp slt", _bits(f, x), 0), f.value(2.0**-64, x.element), 2.0**64)
    first = f.op("sub", _exponent_bits(f, rounded), _bits(f, second))
    return f.op("fmul", f.op("fmul", fraction, f.cast("bitcast", first, x.element)), second)


def _exp(f: Formula, x: Value) -> Value:
    form = _FORMATS[x.element]
    x = _clamp(f, x, *form.exp_range)
    rounded, r = _reduce(f, x, 2 * form.bias)
    fraction = _polynomial(f, r, _EXP) if form is _SINGLE else f.op("fadd", _expm1_near_zero(f, r), 1)
    return _scale(f, fraction, rounded, x)


def _exp_nonpositive(f: Formula, x: Value) -> Value:
    """The bits of `_exp`. Its second factor is always 2**-64 here, so the coefficients take it."""
    rounded, r = _reduce(f, _clamp_below(f, x, _SINGLE.exp_range[0]), _SINGLE.bias + 64)
    fraction = _polynomial(f, r, [each * 2.0**-64 for each in _EXP])
    return f.op("fmul", fraction, f.cast("bitcast", _exponent_bits(f, rounded), "float"))


def _expm1_near_zero(f: Formula, r: Value) -> Value:
    return f.intrinsic("fmuladd", f.op("fmul", r, r), _polynomial(f, r, _EXPM1_DOUBLE), r)


def _exp2(f: Formula, x: Value) -> Value:
    x, rounder = _clamp(f, x, -151, 129), _SINGLE.rounder + 2 * _SINGLE.bias
    rounded = f.op("fadd", x, rounder)
    r = f.op("fsub", x, f.op("fsub", rounded, rounder))
    return _scale(f, _polynomial(f, r, _EXP2), rounded, x)


def _minus_magnitude(f: Formula, x: Value) -> Value:
    return f.intrinsic("copysign", x, -1.0)


def _sigmoid_from(f: Formula, x: Value, small: Value) -> Value:
    """The logistic function from `small = exp(-|x|)`, which cannot overflow."""
    return f.op("fdiv", f.select(f.op("fcmp ogt", x, 0), 1, small), f.op("fadd", small, 1))


def _sigmoid(f: Formula, x: Value) -> Value:
    rounded, r = _reduce(f, _clamp_below(f, _minus_magnitude(f, x), -104), _SINGLE.bias + 64)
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


def _tanh_double(f: Formula, x: Value) -> Value:
    """t / (t + 2), where t = exp(2 |x|) - 1 is computed without losing digits near zero."""
    magnitude = f.intrinsic("fabs", _clamp(f, x, -20, 20))
    rounded, r = _reduce(f, f.op("fmul", magnitude, 2), _DOUBLE.bias)
    power = f.cast("bitcast", _exponent_bits(f, rounded), "double")
    t = f.intrinsic("fmuladd", power, _expm1_near_zero(f, r), f.op("fsub", power, 1))
    return f.intrinsic("copysign", f.op("fdiv", t, f.op("fadd", t, 2)), x)


def _erf(f: Formula, x: Value) -> Value:
    x = _clamp(f, x, -5, 5)
    return _saturate(f, f.intrinsic("fmuladd", x, _polynomial(f, f.op("fmul", x, x), _ERF), x), math.pi / 4)


def _log(f: Formula, x: Value) -> Value:
    """From x = 2**n (1 + r), with 1 + r between sqrt(1/2) and sqrt(2)."""
    form = _FORMATS[x.element]
    subnormal = f.op("fcmp olt", x, 2.0 ** (1 - form.bias))
    normal = f.op("fmul", x, f.select(subnormal, f.value(2.0**form.mantissa, x.element), 1))
    shifted = f.op("sub", _bits(f, normal), form.root_half)
    exponent = f.op("ashr", shifted, form.mantissa)
    if form is _DOUBLE:  # Before AVX-512, only 32-bit integers convert as vectors.
        exponent = f.cast("trunc", exponent, "i32")
    n = f.cast(
        "sitofp", f.op("sub", exponent, f.select(subnormal, f.value(form.mantissa, "i32"), 0)), x.element
    )
    fraction = f.op("add", f.op("and", shifted, (1 << form.mantissa) - 1), form.root_half)
    r = f.op("fsub", f.cast("bitcast", fraction, x.element), 1)
    if form is _SINGLE:
        near_one = f.intrinsic("fmuladd", f.op("fmul", r, r), _polynomial(f, r, _LOG), r)
        result = f.intrinsic("fmuladd", n, math.log(2), near_one)
    else:
        result = f.intrinsic(
            "fmuladd", n, form.ln2[0], f.intrinsic("fmuladd", n, form.ln2[1], _log1p_near_zero(f, r))
        )
    result = f.select(f.op("fcmp oeq", x, math.inf), x, result)
    result = f.select(f.op("fcmp oeq", x, 0), -math.inf, result)
    return f.select(f.op("fcmp ult", x, 0), math.nan, result)


def _log1p_near_zero(f: Formula, r: Value) -> Value:
    """2 atanh(s) for s = r / (2 + r). Its leading term is written r - s r, so that r enters unrounded."""
    s = f.op("fdiv", r, f.op("fadd", r, 2))
    square = f.op("fmul", s, s)
    return f.intrinsic(
        "fmuladd", s, f.op("fsub", f.op("fmul", square, _polynomial(f, square, _ATANH_DOUBLE)), r), r
    )


def _log1p(f: Formula, x: Value) -> Value:
    """The logarithm of the rounded 1 + x, corrected by what that rounding lost."""
    whole = f.op("fadd", x, 1)
    lost = f.op("fdiv", f.op("fsub", x, f.op("fsub", whole, 1)), whole)
    lost = f.select(f.op("fcmp ord", lost, lost), lost, 0)  # It is NaN where the result is infinite.
    return f.select(f.op("fcmp oeq", whole, 1), x, f.op("fadd", _log(f, whole), lost))


def _sine(name: str, f: Formula, x: Value) -> Value:
    """`sin` or `cos`, from the sine of the distance to the nearest zero, which is found in float64.

    The C library takes the angles that are too large for that.
    """
    magnitude, phase = f.intrinsic("fabs", x), 0.5 if name == "cos" else 0
    wide = f.cast("fpext", magnitude, "double")
    rounded = f.op("fadd", f.intrinsic("fmuladd", wide, 1 / math.pi, phase), _DOUBLE.rounder)
    half_turns = f.op("fsub", f.op("fsub", rounded, _DOUBLE.rounder), phase)
    r = f.cast("fptrunc", _subtract_multiple(f, wide, half_turns, _PI), "float")
    square = f.op("fmul", r, r)
    sine = f.intrinsic("fmuladd", f.op("fmul", r, square), _polynomial(f, square, _SIN), r)
    sign = f.op("shl", f.cast("trunc", _bits(f, rounded), "i32"), 31)
    if name == "sin":
        sign = f.op("xor", sign, f.op("and", _bits(f, x), -(1 << 31)))
    result = f.cast("bitcast", f.op("xor", _bits(f, _clamp(f, sine, -1, 1)), sign), "float")
    library = define_formula(
        f.module, f"large_{name}", ["float"], f.lanes, lambda f, x: f.intrinsic(name, x), cold=True
    )
    return f.except_rarely(result, f.op("fcmp ogt", magnitude, _LARGEST_REDUCED_ANGLE), library, x)


APPROXIMATIONS: dict[str, dict[str, Callable[..., Value]]] = {
    "float": {
        "exp": _exp,
        "tx.exp_nonpositive": _exp_nonpositive,
        "exp2": _exp2,
        "log": _log,
        "log1p": _log1p,
        "tanh": _tanh,
        "sigmoid": _sigmoid,
        "erf": _erf,
        "sin": partial(_sine, "sin"),
        "cos": partial(_sine, "cos"),
    },
    "double": {
        "exp": _exp,
        "tx.exp_nonpositive": _exp,
        "log": _log,
        "log1p": _log1p,
        "tanh": _tanh_double,
        "sigmoid": lambda f, x: _sigmoid_from(f, x, _exp(f, _minus_magnitude(f, x))),
    },
}
"""For each type of lane, how to write each function."""
