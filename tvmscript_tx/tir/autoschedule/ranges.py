"""The values that integer data can take, from dtypes, masks and shifts alone."""

from __future__ import annotations

from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.dtype import INT32, DType
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.traversal import fold

Range = tuple[int, int]
"""The least value and the greatest."""
_NARROW = (DType("uint8"), DType("int8"), DType("int16"))


def value_range(value: Expr) -> Range:
    """Of an integer expression. A step that may wrap can give anything that its dtype holds."""

    def combine(part: Node, ranges: list[Range]) -> Range:
        assert isinstance(part, Expr)
        found = _unwrapped_range(part, ranges)
        return found if found and holds(part.dtype, found) else part.dtype.limits

    return fold(value, combine, _operands)


def narrowest_dtype(value: Expr) -> DType:
    """Its own, unless it is an int32 that is proved to fit 8 or 16 bits."""
    if value.dtype is not INT32:
        return value.dtype
    values = value_range(value)
    return next(each for each in (*_NARROW, INT32) if holds(each, values))


def holds(dtype: DType, values: Range) -> bool:
    least, greatest = dtype.limits
    return least <= values[0] and values[1] <= greatest


def product_range(a: Range, b: Range) -> Range:
    corners = [x * y for x in a for y in b]
    return min(corners), max(corners)


def _operands(part: Node) -> list[Node]:
    if isinstance(part, e.Binary) and part.a.dtype.is_integer:
        return [part.a, part.b]
    if isinstance(part, e.Cast) and part.value.dtype.is_integer:
        return [part.value]
    return [part.true_value, part.false_value] if isinstance(part, e.Choice) else []


def _unwrapped_range(part: Expr, ranges: list[Range]) -> Range | None:
    if (known := build.constant(part)) is not None:
        return known, known
    if len(ranges) < 2:
        return ranges[0] if ranges else None
    (a_low, a_high), (b_low, b_high) = a, b = ranges
    match part:
        case e.Add():
            return a_low + b_low, a_high + b_high
        case e.Sub():
            return a_low - b_high, a_high - b_low
        case e.Mul():
            return product_range(a, b)
        case e.Min():
            return min(a_low, b_low), min(a_high, b_high)
        case e.Max():
            return max(a_low, b_low), max(a_high, b_high)
        case e.Choice():
            return min(a_low, b_low), max(a_high, b_high)
        case e.BitAnd() if a_low >= 0 or b_low >= 0:
            return 0, min(high for low, high in ranges if low >= 0)
        case e.ShiftRight() if b_low == b_high >= 0:
            return a_low >> b_low, a_high >> b_low
    return None
