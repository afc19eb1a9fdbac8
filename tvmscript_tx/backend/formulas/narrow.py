"""Conversions of the floats narrower than float32, which generated code keeps as integers.

LLVM has no float8, and for `half` and `bfloat` it calls routines that the JIT cannot find. Narrowing rounds
to the nearest value, ties to even; what is too large becomes infinity, or NaN in a format without one.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Literal, NamedTuple

from tvmscript_tx.backend.formulas.formula import Formula, Value, define_formula
from tvmscript_tx.backend.module import ModuleText


class Format(NamedTuple):
    """A sign, an exponent and a mantissa.

    `specials` is `ieee`; `fn` (no infinity, and NaN is all ones); or `fnuz` (NaN replaces negative zero).
    """

    width: int
    mantissa: int
    bias: int
    specials: Literal["ieee", "fn", "fnuz"]

    @property
    def sign(self) -> int:
        return 1 << self.width - 1

    @property
    def overflow(self) -> int:
        """The code after that of the largest finite number."""
        return self.sign - {"ieee": 1 << self.mantissa, "fn": 1, "fnuz": 0}[self.specials]

    @property
    def nan(self) -> int:
        return self.overflow | (1 << self.mantissa - 1 if self.specials == "ieee" else 0)


FORMATS = {
    "float16": Format(16, 10, 15, "ieee"),
    "bfloat16": Format(16, 7, 127, "ieee"),
    "float8_e3m4": Format(8, 4, 3, "ieee"),
    "float8_e4m3": Format(8, 3, 7, "ieee"),
    "float8_e4m3fn": Format(8, 3, 7, "fn"),
    "float8_e4m3fnuz": Format(8, 3, 8, "fnuz"),
    "float8_e4m3b11fnuz": Format(8, 3, 11, "fnuz"),
    "float8_e5m2": Format(8, 2, 15, "ieee"),
    "float8_e5m2fnuz": Format(8, 2, 16, "fnuz"),
}


def widen(module: ModuleText, dtype: str, lanes: int) -> str:
    """The symbol of the function from the bits of `dtype` to `float`."""
    element = f"i{FORMATS[dtype].width}"
    return define_formula(module, f"from_{dtype}", [element], lanes, partial(_widen, dtype))


def narrow(module: ModuleText, dtype: str, element: str, lanes: int) -> str:
    """The symbol of the function from `element`, `float` or `double`, to the bits of `dtype`."""
    return define_formula(module, f"to_{dtype}", [element], lanes, partial(_narrow, dtype))


def next_after(module: ModuleText, dtype: str, lanes: int) -> str:
    """The symbol of C's `nextafter` on the bits of `dtype`."""
    element = f"i{FORMATS[dtype].width}"
    return define_formula(module, f"nextafter_{dtype}", [element] * 2, lanes, partial(_next_after, dtype))


def bits(dtype: str, value: float) -> int:
    """The bits of the constant `value` in `dtype`."""
    form = FORMATS[dtype]
    if math.isnan(value):
        return form.nan
    code = form.overflow
    if math.isfinite(value):
        exponent = math.frexp(max(abs(value), 2.0 ** (1 - form.bias)))[1] - 1
        steps = round(math.ldexp(abs(value), form.mantissa - exponent))
        code = min(code, (exponent + form.bias - 1 << form.mantissa) + steps)
    signed = math.copysign(1, value) < 0 and (code > 0 or form.specials != "fnuz")
    return code | form.sign if signed else code


def _has_instruction(f: Formula, dtype: str) -> bool:
    return dtype == "float16" and (f.module.target.has("f16c") or f.module.target.architecture == "aarch64")


def _widen(dtype: str, f: Formula, stored: Value) -> Value:
    if _has_instruction(f, dtype):
        return f.cast("fpext", f.cast("bitcast", stored, "half"), "float")
    form, code = FORMATS[dtype], f.cast("zext", stored, "i32")
    if dtype == "bfloat16":
        return f.cast("bitcast", f.op("shl", code, 16), "float")
    magnitude = f.op("and", code, form.sign - 1)
    aligned = f.op("shl", magnitude, 23 - form.mantissa)
    subnormal = f.op("fmul", f.cast("sitofp", magnitude, "float"), 2.0 ** (1 - form.bias - form.mantissa))
    result = f.select(
        f.op("icmp slt", magnitude, 1 << form.mantissa),
        f.cast("bitcast", subnormal, "i32"),
        f.op("add", aligned, 127 - form.bias << 23),
    )
    if form.specials == "fnuz":
        special = f.op("icmp eq", code, form.nan)
        result = f.select(special, 0x7FC00000, result)
    else:
        special = f.op("icmp sge", magnitude, form.overflow)
        result = f.select(special, f.op("or", aligned, 0x7F800000), result)
    sign = f.op("shl", f.op("and", code, form.sign), 32 - form.width)
    return f.cast("bitcast", f.op("or", result, sign), "float")


def _next_after(dtype: str, f: Formula, start: Value, goal: Value) -> Value:
    form, x, y = FORMATS[dtype], _widen(dtype, f, start), _widen(dtype, f, goal)
    outward = f.op("icmp eq", f.op("fcmp ogt", y, x), f.op("fcmp ogt", x, 0))
    code = f.select(outward, f.op("add", start, 1), f.op("sub", start, 1))
    if form.specials == "fnuz":  # There is no negative zero.
        code = f.select(f.op("icmp eq", code, form.sign), 0, code)
    code = f.select(f.op("fcmp oeq", x, 0), f.op("or", f.op("and", goal, form.sign), 1), code)
    return f.select(f.op("fcmp uno", x, y), form.nan, f.select(f.op("fcmp oeq", x, y), goal, code))


def _round_to_odd(f: Formula, x: Value) -> Value:
    """A `double` as the `float` that rounds to any narrower format just as the `double` would."""
    nearest = f.cast("fptrunc", x, "float")
    back = f.cast("fpext", nearest, "double")
    grew = f.op("fcmp ogt", f.intrinsic("fabs", back), f.intrinsic("fabs", x))
    toward_zero = f.op("sub", f.cast("bitcast", nearest, "i32"), f.cast("zext", grew, "i32"))
    inexact = f.cast("zext", f.op("fcmp one", back, x), "i32")
    return f.cast("bitcast", f.op("or", toward_zero, inexact), "float")


def _shift_to_even(f: Formula, value: Value, places: int) -> Value:
    odd = f.op("and", f.op("lshr", value, places), 1)
    return f.op("lshr", f.op("add", f.op("add", value, (1 << places - 1) - 1), odd), places)


def _narrow(dtype: str, f: Formula, x: Value) -> Value:
    if x.element == "double":
        x = _round_to_odd(f, x)
    if _has_instruction(f, dtype):
        return f.cast("bitcast", f.cast("fptrunc", x, "half"), "i16")
    form, wide = FORMATS[dtype], f.cast("bitcast", x, "i32")
    code = _shift_to_even(f, wide, 16) if dtype == "bfloat16" else _encode(f, form, x, wide)
    return f.cast("trunc", f.select(f.op("fcmp uno", x, x), form.nan, code), f"i{form.width}")


def _encode(f: Formula, form: Format, x: Value, wide: Value) -> Value:
    magnitude = f.intrinsic("fabs", x)
    rounded = _shift_to_even(f, f.cast("bitcast", magnitude, "i32"), 23 - form.mantissa)
    normal = f.op("sub", rounded, 127 - form.bias << form.mantissa)
    # Adding this power of two rounds to a multiple of the least subnormal, and counts them in the low bits.
    power = 24 - form.bias - form.mantissa
    counted = f.cast("bitcast", f.op("fadd", magnitude, 2.0**power), "i32")
    subnormal = f.op("sub", counted, 127 + power << 23)
    code = f.select(f.op("fcmp olt", magnitude, 2.0 ** (1 - form.bias)), subnormal, normal)
    code = f.intrinsic("smin", code, form.overflow)
    signed = f.op("or", code, f.op("and", f.op("lshr", wide, 32 - form.width), form.sign))
    return f.select(f.op("icmp eq", code, 0), 0, signed) if form.specials == "fnuz" else signed
