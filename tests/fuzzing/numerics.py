"""What each operation gives, as the manual states it. It shares no code with the compiler.

Where the manual allows more than one result, the number is None, and nothing is asked of it.
"""

import math
import operator
from fractions import Fraction
from typing import NamedTuple

import ml_dtypes
import numpy as np

SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
INTEGERS = SIGNED + UNSIGNED
FLOATS = ("float32", "float64", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2")
DTYPES = ("bool", *INTEGERS, *FLOATS)

NUMPY = {name: np.dtype(getattr(ml_dtypes, name, name)) for name in DTYPES}
BITS = {name: dtype.itemsize * 8 for name, dtype in NUMPY.items()}
LIMITS = {name: (int(np.iinfo(name).min), int(np.iinfo(name).max)) for name in INTEGERS}
RANK = {
    name: (name in FLOATS, name != "bool", BITS[name], name in UNSIGNED or name == "float16")
    for name in DTYPES
}


class Value(NamedTuple):
    dtype: str
    number: int | float | None
    shaky: bool = False
    """Good to store, but not for every use: a rounded product may fuse with a sum, and a rounded bfloat16 may
    keep its other bits."""


def _to_odd(number, bits):
    """`number` cut to `bits` bits in a way that a later, coarser rounding cannot notice."""
    numerator, denominator = abs(number).as_integer_ratio()
    spare = max(numerator.bit_length() - bits, 0)
    kept = numerator >> spare | bool(numerator & (1 << spare) - 1)
    return math.copysign((kept << spare) / denominator, number)


def rounded(number, dtype):
    """The nearest float of `dtype`, rounded once."""
    if dtype == "float64" or not math.isfinite(number):
        return float(NUMPY[dtype].type(float(number)))
    # NumPy takes an integer through float64, and ml_dtypes takes everything through float32.
    if isinstance(number, int) or BITS[dtype] < 32:
        number = _to_odd(number, 30 if dtype == "float32" else 14)
    return float(NUMPY[dtype].type(number))


def _wrapped(number, dtype):
    low, high = LIMITS[dtype]
    return (number - low) % (high - low + 1) + low


def _usable(value):
    return None if value.shaky and value.dtype == "bfloat16" else value.number


def cast(value, dtype):
    if value.dtype == dtype:
        return value
    number = _usable(value)
    if number is None:
        return Value(dtype, None)
    if dtype == "bool":
        return Value(dtype, int(number != 0))
    if dtype in FLOATS:
        result = rounded(number, dtype)
        return Value(dtype, result, value.shaky or (dtype == "bfloat16" and result != number))
    if isinstance(number, float):
        low, high = LIMITS[dtype]
        return Value(dtype, 0 if math.isnan(number) else int(min(max(number, low), high)))
    return Value(dtype, _wrapped(number, dtype))


def _promoted(a, b):
    if a.dtype == b.dtype:
        return a, b
    dtype = max(a.dtype, b.dtype, key=RANK.get)
    return cast(a, dtype), cast(b, dtype)


def _truncdiv(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_SHARED = {"+": operator.add, "-": operator.sub, "*": operator.mul, "min": min, "max": max}
ON_INTEGERS = _SHARED | {
    "//": operator.floordiv,
    "%": operator.mod,
    "ceildiv": lambda a, b: -(-a // b),
    "truncdiv": _truncdiv,
    "truncmod": lambda a, b: a - b * _truncdiv(a, b),
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": lambda a, b: a << (b if 0 <= b < 64 else 64),
    ">>": lambda a, b: a >> (b if 0 <= b < 64 else 64),
}
_ON_FLOATS = _SHARED | {"/": np.divide, "fmod": np.fmod, "copysign": math.copysign}


def binary(symbol, a, b):
    a, b = _promoted(a, b)
    dtype, x, y, shaky = a.dtype, _usable(a), _usable(b), a.shaky or b.shaky
    if symbol in COMPARISONS:
        return Value("bool", None if x is None or y is None else int(COMPARISONS[symbol](x, y)))
    if x is None or y is None:
        return Value(dtype, None)
    if dtype in FLOATS:
        return _of_floats(symbol, x, y, dtype, shaky)
    exact = ON_INTEGERS[symbol](x, y)
    return Value(dtype, exact if dtype == "bool" else _wrapped(exact, dtype))


def _of_floats(symbol, x, y, dtype, shaky):
    if symbol in ("min", "max") and (x != x or y != y):
        return Value(dtype, math.nan)
    if (
        (symbol in ("+", "-") and shaky)
        or (symbol in ("min", "max") and x == y == 0 and repr(x) != repr(y))
        or (symbol == "copysign" and y != y)
    ):
        return Value(dtype, None)
    wide = float(_ON_FLOATS[symbol](x, y))
    number = rounded(wide, dtype)
    if dtype == "bfloat16":
        shaky = number != wide
    elif symbol in ("*", "/") and BITS[dtype] >= 32 and x and y and math.isfinite(x) and math.isfinite(y):
        # A quotient by a power of two is a product too.
        if dtype == "float32":
            shaky = shaky or (number != wide and (symbol == "*" or abs(math.frexp(y)[0]) == 0.5))
        elif symbol == "*" or abs(math.frexp(y)[0]) == 0.5:
            shaky = shaky or number != Fraction(x) * Fraction(y) ** (1 if symbol == "*" else -1)
    return Value(dtype, number, shaky)


def exact_product(a, b):
    """The product within `T.fma`. It is open unless rounding it first would change nothing."""
    product = binary("*", a, b)
    if product.number is None or not (math.isfinite(a.number) and math.isfinite(b.number)):
        return product
    is_exact = product.number == Fraction(a.number) * Fraction(b.number)
    return product if is_exact else Value(product.dtype, None)


def _round_away(x):
    return np.copysign(np.floor(abs(x)) + (abs(x) % 1 >= 0.5), x)


_FLOAT_TESTS = {"isnan": math.isnan, "isinf": math.isinf, "isfinite": math.isfinite}
_FLOAT_FUNCTIONS = {
    "abs": abs,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "nearbyint": np.rint,
    "round_away": _round_away,
    "sqrt": np.sqrt,
}


def unary(name, value):
    dtype, x = value.dtype, _usable(value)
    if name in _FLOAT_TESTS:
        return Value("bool", None if x is None else int(_FLOAT_TESTS[name](x)))
    if x is None:
        return Value(dtype, None)
    if dtype in FLOATS:
        wide = float(_FLOAT_FUNCTIONS[name](x))
        number = rounded(wide, dtype)
        return Value(dtype, number, number != wide if dtype == "bfloat16" else value.shaky)
    if dtype == "bool":
        return Value(dtype, 1 - x)
    bits = x % 2 ** BITS[dtype]
    exact = {"abs": abs(x), "~": ~x, "popcount": bits.bit_count()}[name]
    number = _wrapped(exact, dtype)
    return Value(dtype, number)


def reinterpret(value, dtype):
    x = _usable(value)
    if x is None or x != x:
        return Value(dtype, None)
    result = np.array(x, NUMPY[value.dtype]).view(NUMPY[dtype])
    number = float(result) if dtype in FLOATS else int(result)
    return Value(dtype, None if value.shaky else number)


class Sum:
    """Tells whether the terms of a float sum give the same total in every order."""

    def __init__(self, first):
        self._room = 2 ** (ml_dtypes.finfo(NUMPY[first.dtype]).nmant + 1)
        self._magnitude, self._grain = 0, 1
        self.stays_exact_with(first)

    def stays_exact_with(self, term):
        if term.number is None or not math.isfinite(term.number):
            return term.number is not None and self._magnitude * self._grain <= self._room
        self._magnitude += abs(term.number)
        self._grain = max(self._grain, min(term.number.as_integer_ratio()[1], 2**64))
        return self._magnitude * self._grain <= self._room and self._grain <= 64
