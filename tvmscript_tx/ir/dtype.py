"""Element types, such as `float32` and `int8x4`."""

from __future__ import annotations

import math
import re
import struct
from typing import ClassVar, Literal, NamedTuple

from tvmscript_tx.diagnostics import Mistake, nearest

Kind = Literal["int", "uint", "bool", "float", "handle", "void"]


class FloatFormat(NamedTuple):
    """How a binary floating-point type spends its bits."""

    bits: int
    mantissa_bits: int
    smallest_exponent: int  # Of a normal number.
    largest: float
    has_infinity: bool


FLOAT_FORMATS = {
    "float64": FloatFormat(64, 52, -1022, 1.7976931348623157e308, True),
    "float32": FloatFormat(32, 23, -126, 3.4028234663852886e38, True),
    "float16": FloatFormat(16, 10, -14, 65504.0, True),
    "bfloat16": FloatFormat(16, 7, -126, 3.3895313892515355e38, True),
    "float8_e3m4": FloatFormat(8, 4, -2, 15.5, True),
    "float8_e4m3": FloatFormat(8, 3, -6, 240.0, True),
    "float8_e4m3b11fnuz": FloatFormat(8, 3, -10, 30.0, False),
    "float8_e4m3fn": FloatFormat(8, 3, -6, 448.0, False),
    "float8_e4m3fnuz": FloatFormat(8, 3, -7, 240.0, False),
    "float8_e5m2": FloatFormat(8, 2, -14, 57344.0, True),
    "float8_e5m2fnuz": FloatFormat(8, 2, -15, 57344.0, False),
    "float8_e8m0fnu": FloatFormat(8, 0, -127, 2.0**127, False),
    "float6_e2m3fn": FloatFormat(6, 3, 0, 7.5, False),
    "float6_e3m2fn": FloatFormat(6, 2, -2, 28.0, False),
    "float4_e2m1fn": FloatFormat(4, 1, 0, 6.0, False),
}

_SCALARS: dict[str, tuple[Kind, int]] = {
    "bool": ("bool", 8),
    "handle": ("handle", 64),
    "void": ("void", 0),
    **{f"int{bits}": ("int", bits) for bits in (1, 2, 4, 8, 16, 32, 64)},
    **{f"uint{bits}": ("uint", bits) for bits in (2, 4, 8, 16, 32, 64)},
    **{name: ("float", layout.bits) for name, layout in FLOAT_FORMATS.items()},
}
_C_NAMES = {"double": "float64", "half": "float16", "long": "int64", "short": "int16", "char": "int8"}
_ALIASES = {
    "": "void",
    "uint1": "bool",
    "int": "int32",
    "uint": "uint32",
    "float": "float32",
    "e4m3_float8": "float8_e4m3fn",
    "e5m2_float8": "float8_e5m2",
    "e2m1_float4": "float4_e2m1fn",
}
_TYPE_CODES = {
    "int": 0, "uint": 1, "float": 2, "handle": 3, "void": 3, "bfloat16": 4, "bool": 6,
    "float8_e3m4": 7, "float8_e4m3": 8, "float8_e4m3b11fnuz": 9, "float8_e4m3fn": 10,
    "float8_e4m3fnuz": 11, "float8_e5m2": 12, "float8_e5m2fnuz": 13, "float8_e8m0fnu": 14,
    "float6_e2m3fn": 15, "float6_e3m2fn": 16, "float4_e2m1fn": 17,
}  # fmt: skip


class DType(str):
    """An element type. It equals its own name, and each name has one instance."""

    _known: ClassVar[dict[str, DType]] = {}

    kind: Kind
    bits: int  # Of one lane, as stored.
    lanes: int
    scalable: bool  # The lanes are a multiple of the machine's `vscale`.
    element: DType
    is_vector: bool
    is_float: bool
    is_integer: bool  # Signed or unsigned, but not bool.
    is_bool: bool
    limits: tuple[int, int]  # The least and the greatest value of an integer type or of bool.

    def __new__(cls, name: str) -> DType:
        if not isinstance(name, str):
            raise Mistake("unknown-dtype", f"{name!r} is not a dtype", 'write a name such as "float32"')
        return cls._known.get(name) or cls._parse(name)

    @classmethod
    def _parse(cls, name: str) -> DType:
        parts = re.fullmatch(r"(.*?)(?:x(vscalex)?([1-9][0-9]{0,4}))?", name, re.DOTALL)
        assert parts is not None
        scalar = _ALIASES.get(parts[1], parts[1])
        if scalar not in _SCALARS:
            guess = _C_NAMES.get(parts[1]) or nearest(parts[1], _SCALARS)
            advice = f'did you mean "{guess}"?' if guess else 'write a name such as "float32" or "int8x4"'
            raise Mistake("unknown-dtype", f"there is no dtype {name!r}", advice)
        scalable, lanes = bool(parts[2]), int(parts[3] or 1)
        spelling = _spell(scalar, lanes, scalable)
        self = str.__new__(cls, spelling)
        self.kind, self.bits = _SCALARS[scalar]
        self.lanes, self.scalable = lanes, scalable
        self.element = self if spelling == scalar else DType(scalar)
        self.is_float, self.is_bool = self.kind == "float", self.kind == "bool"
        self.is_vector = spelling != scalar
        self.is_integer = self.kind in ("int", "uint")
        low = -(1 << self.bits - 1) if self.kind == "int" else 0
        self.limits = low, 1 if self.is_bool else low + (1 << self.bits) - 1
        return cls._known.setdefault(name, cls._known.setdefault(spelling, self))

    def __reduce__(self) -> tuple[type[DType], tuple[str]]:
        return DType, (str(self),)

    @property
    def bytes(self) -> int:
        """The size of one value with all its lanes."""
        return (self.bits * self.lanes + 7) // 8

    itemsize = bytes

    @property
    def type_code(self) -> int:
        """DLPack's number for its kind."""
        return _TYPE_CODES.get(self.element, _TYPE_CODES[self.kind])

    @property
    def dtype(self) -> DType:
        """Itself. A `te` tensor's dtype is a scalar type in TVM, so programs write `A.dtype.dtype`."""
        return self

    def with_lanes(self, lanes: int, scalable: bool = False) -> DType:
        return DType(_spell(self.element, lanes, scalable))

    def shaped_like(self, other: DType) -> DType:
        """This element type with the lanes of `other`."""
        return self.with_lanes(other.lanes, other.scalable) if other.is_vector else self.element

    def wrap(self, value: int) -> int:
        """`value` cut to the bits of this integer type."""
        low, high = self.limits
        return value if low <= value <= high else (value - low) % (high - low + 1) + low

    def round(self, value: float) -> float:
        """The nearest value of this float type, ties to even; beyond its range, infinity or NaN."""
        layout = FLOAT_FORMATS[self.element]
        if layout.bits == 64 or value == 0 or not math.isfinite(value):
            return value
        if layout.bits == 32 and abs(value) <= layout.largest:
            return float(struct.unpack("f", struct.pack("f", value))[0])
        if abs(value) <= 2 * layout.largest:
            exponent = max(math.frexp(value)[1] - 1, layout.smallest_exponent)
            spacing = 2.0 ** (exponent - layout.mantissa_bits)
            rounded = math.copysign(round(value / spacing) * spacing, value)
            if abs(rounded) <= layout.largest:
                return rounded
        return math.copysign(math.inf, value) if layout.has_infinity else math.nan


def _spell(scalar: str, lanes: int, scalable: bool) -> str:
    if scalable:
        return f"{scalar}xvscalex{lanes}"
    return scalar if lanes == 1 else f"{scalar}x{lanes}"


BOOL = DType("bool")
INT32 = DType("int32")
INT64 = DType("int64")
FLOAT32 = DType("float32")
FLOAT64 = DType("float64")
HANDLE = DType("handle")
VOID = DType("void")
