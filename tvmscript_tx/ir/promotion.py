"""How literals get a dtype, and how operands of different dtypes are brought to one."""

from __future__ import annotations

import math
from contextvars import ContextVar

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build
from tvmscript_tx.ir.build import Operand
from tvmscript_tx.ir.dtype import BOOL, FLOAT32, INT32, INT64, DType
from tvmscript_tx.ir.expr import Broadcast, Cast, Expr, FloatImm, IntImm

MAX_LANES = 4096
"""The widest vector. LLVM needs seconds for each operation on much wider ones."""

LITERALS_ADAPT: ContextVar[bool] = ContextVar("literals_adapt", default=True)
"""Whether a bare number keeps all its digits until it meets a dtype, and must then fit that dtype.

It is the one rule here that differs between generations. A function that is being built sets its own.
"""

UINT64 = DType("uint64")
CONVERT = "convert one with `T.Cast(dtype, value)`"
_NUMERIC = frozenset({"int", "uint", "bool", "float"})


def an(dtype: DType | None) -> str:
    """A dtype with its article, for a message."""
    return f"an {dtype}" if str(dtype)[0] == "i" else f"a {dtype}"


def check_lanes(lanes: int) -> int:
    if not 1 <= lanes <= MAX_LANES:
        message = f"a vector has from 1 to {MAX_LANES} lanes, not {lanes}"
        raise Mistake("vector-lanes", message, "use a loop over shorter vectors" if lanes > 0 else None)
    return lanes


def fits(number: float, dtype: DType) -> bool:
    """Whether `dtype` holds `number`: exactly if it is an integer type, and without overflow otherwise."""
    if dtype.is_float:
        if isinstance(number, int) and number.bit_length() > 1023:
            return False
        return not math.isfinite(number) or math.isfinite(dtype.round(float(number)))
    low, high = dtype.limits
    return low <= number <= high and number == int(number)


def literal_dtype(number: float) -> DType:
    """The dtype of a bare number."""
    if isinstance(number, float):
        return FLOAT32
    if isinstance(number, bool):
        return BOOL
    if -(2**31) <= number < 2**31:
        return INT32
    return UINT64 if number >= 2**63 else INT64


def constant(number: float, dtype: DType) -> Expr:
    """`number` in every lane of `dtype`, which must hold it."""
    if dtype.kind not in _NUMERIC:
        raise Mistake("type-mismatch", f"a number cannot be {an(dtype)}")
    if not fits(number, dtype):
        shown = "this number" if isinstance(number, int) and number.bit_length() > 128 else repr(number)
        wider = "float64" if dtype.is_float or isinstance(number, float) else "int64"
        advice = f"choose a dtype that holds it, as in `T.{wider}(...)`"
        raise Mistake("literal-range", f"{shown} does not fit in {dtype.element}", advice)
    return build.const(number, dtype)


def to_expr(value: Operand) -> Expr:
    """An operand as an expression; a bare number takes its own dtype."""
    if isinstance(value, Expr):
        return value
    if type(value) is int and -(2**31) <= value < 2**31:
        return IntImm(INT32, value)
    return constant(value, literal_dtype(value))


def dtype_of(value: Operand) -> DType:
    return value.dtype if isinstance(value, Expr) else literal_dtype(value)


def cast(value: Operand, dtype: DType) -> Expr:
    """A conversion that the script asks for. Constants are folded, and a scalar is broadcast."""
    source = dtype_of(value)
    if source is dtype and isinstance(value, Expr):
        return value
    check_cast(source, dtype.element if not source.is_vector else dtype)
    if not isinstance(value, Expr):
        if isinstance(value, float) and LITERALS_ADAPT.get():
            if dtype.is_float:
                return build.const(value, dtype)
            value = FloatImm(DType("float64"), value)
        else:
            value = to_expr(value)
    if dtype.is_vector and not source.is_vector:
        return Broadcast(cast(value, dtype.element), dtype.lanes, dtype.scalable)
    if value.dtype is dtype:
        return value
    if isinstance(value, IntImm | FloatImm) and _folds_exactly(value.value, dtype):
        return build.const(value.value, dtype)
    return Cast(dtype, value)


def _folds_exactly(number: float, dtype: DType) -> bool:
    if dtype.kind not in _NUMERIC:
        return False
    if isinstance(number, int):
        return not dtype.is_float or dtype.round(float(number)) == number or abs(number) < 2**53
    return dtype.is_float or dtype.is_bool or (math.isfinite(number) and fits(int(number), dtype))


def check_cast(source: DType, target: DType) -> None:
    if (source.lanes, source.scalable) != (target.lanes, target.scalable):
        raise Mistake("vector-lanes", f"{an(source)} cannot become {an(target)}: their lanes differ")
    if source.element is not target.element and not (source.kind in _NUMERIC and target.kind in _NUMERIC):
        advice = "`T.reinterpret` turns a pointer into a uint64 and back"
        raise Mistake("type-mismatch", f"{an(source)} cannot be converted to {target}", advice)


def convert(value: Operand, dtype: DType) -> Expr:
    """A conversion that the language makes by itself, which never changes what a bare number says."""
    if isinstance(value, Expr):
        return value if value.dtype is dtype else cast(value, dtype)
    if isinstance(value, float):
        if dtype.bits <= 32:
            to_expr(value)  # Refuses a number beyond float32's range.
    elif dtype.is_integer and LITERALS_ADAPT.get():
        return constant(value, dtype)
    return cast(value, dtype)


def common_dtype(a: DType, b: DType) -> DType:
    """The dtype in which arithmetic on these two happens."""
    for dtype in a, b:
        if dtype.kind not in _NUMERIC:
            what = "a call that gives no value" if dtype.kind == "void" else "a pointer or another object"
            raise Mistake("type-mismatch", f"{what} cannot be an operand of arithmetic")
    if a is b:
        return a
    if a.is_vector and b.is_vector and (a.lanes, a.scalable) != (b.lanes, b.scalable):
        message = f"the operands are {an(a)} and {an(b)}, whose lanes differ"
        raise Mistake("vector-lanes", message, "give both the same number of lanes")
    return max(a, b, key=_rank).shaped_like(a if a.is_vector else b)


def _rank(dtype: DType) -> tuple[bool, bool, int, bool]:
    return dtype.is_float, not dtype.is_bool, dtype.bits, dtype.kind == "uint" or dtype.element == "float16"


def promote(a: Operand, b: Operand) -> tuple[Expr, Expr]:
    """Both operands in their common dtype."""
    dtype = common_dtype(dtype_of(a), dtype_of(b))
    return convert(a, dtype), convert(b, dtype)


def adapt_literal(a: Operand, b: Operand) -> tuple[Operand, Operand]:
    """The operands, with a bare number given the dtype of the expression beside it."""
    if isinstance(a, Expr) and not isinstance(b, Expr):
        return a, constant(b, a.dtype.element)
    if isinstance(b, Expr) and not isinstance(a, Expr):
        return constant(a, b.dtype.element), b
    return a, b
