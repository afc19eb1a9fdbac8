"""Scalar expressions with Python's operators, in which type rules and lowerings are written."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import TypeVar

from tvmscript_tx.analysis.arithmetic import SIZE_FACTS
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.dtype import FLOAT32, FLOAT_FORMATS, INT64, DType
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.operators import Op

T = TypeVar("T")


def _binary(kind: type[e.Binary]) -> Callable[[Term, Like], Term]:
    return lambda a, b: Term(build.binary(kind, a.expr, raw(b)))


def _reflected(kind: type[e.Binary]) -> Callable[[Term, float], Term]:
    return lambda b, a: Term(build.binary(kind, a, b.expr))


class Term:
    """A size, an index or an element. A number beside it takes its dtype; `&` and `|` join conditions."""

    __slots__ = ("expr",)

    def __init__(self, expr: Expr) -> None:
        self.expr = expr

    __add__, __radd__ = _binary(e.Add), _reflected(e.Add)
    __sub__, __rsub__ = _binary(e.Sub), _reflected(e.Sub)
    __mul__, __rmul__ = _binary(e.Mul), _reflected(e.Mul)
    __truediv__, __rtruediv__ = _binary(e.Div), _reflected(e.Div)
    __floordiv__, __mod__ = _binary(e.FloorDiv), _binary(e.FloorMod)
    __lt__, __le__, __gt__, __ge__ = _binary(e.LT), _binary(e.LE), _binary(e.GT), _binary(e.GE)
    __and__, __or__ = _binary(e.And), _binary(e.Or)
    eq, ne, min, max = _binary(e.EQ), _binary(e.NE), _binary(e.Min), _binary(e.Max)

    def __neg__(self) -> Term:
        return self * -1 if self.dtype.is_float else 0 - self

    def __invert__(self) -> Term:
        return Term(build.negation(self.expr))

    def __abs__(self) -> Term:
        if self.dtype.is_float:
            return apply(intrinsics.FABS, self)
        return select(self < 0, -self, self) if self.dtype.kind == "int" else self

    def __bool__(self) -> bool:
        raise TypeError("a term has no truth value until it runs")

    def __str__(self) -> str:
        return repr(self.expr) if self.value is None else str(self.value)

    @property
    def dtype(self) -> DType:
        return self.expr.dtype

    @property
    def value(self) -> int | None:
        """The number, if this is an integer constant."""
        return build.constant(self.expr)

    def astype(self, dtype: DType) -> Term:
        if type(self.expr) is e.FloatImm and dtype.is_float:
            return constant(self.expr.value, dtype)
        return Term(build.cast(self.expr, dtype))

    def widen(self) -> Term:
        return self.astype(working_dtype(self.dtype))

    def clamp(self, least: Like, greatest: Like) -> Term:
        return self.min(greatest).max(least)

    def within(self, stop: Like) -> Term:
        """Whether this is an index of an axis of length `stop`."""
        return (self >= 0) & (self < stop)

    def ceildiv(self, divisor: Like) -> Term:
        return (self + (divisor - 1)) // divisor

    def simplify(self) -> Term:
        return self if isinstance(self.expr, e.IntImm | e.Var) else Term(SIZE_FACTS.simplify(self.expr))


Like = Term | int | float
Index = tuple[Term, ...]
Shape = tuple[Term, ...]


def raw(value: Like) -> build.Operand:
    return value.expr if isinstance(value, Term) else value


def constant(value: float, dtype: DType) -> Term:
    return Term(build.const(value, dtype))


def size(value: Like) -> Term:
    """`value` in int64, as every size and index is."""
    return Term(build.cast(raw(value), INT64))


def as_index(value: Term) -> Term:
    """An integer from data, in int64. One that is too large for that stays outside every axis."""
    return size(value.min(INT64.limits[1]) if value.dtype == "uint64" else value)


ZERO, ONE = size(0), size(1)


def select(condition: Term, true_value: Like, false_value: Like) -> Term:
    """One of two values that are both safe to evaluate."""
    return Term(build.select(condition.expr, raw(true_value), raw(false_value)))


def if_then_else(condition: Term, true_value: Like, false_value: Like) -> Term:
    """One of two values, of which only the chosen one is evaluated."""
    return Term(build.conditional(condition.expr, raw(true_value), raw(false_value)))


def apply(intrinsic: Op, *args: Term) -> Term:
    return Term(build.call(intrinsic, *(arg.expr for arg in args)))


def exp(x: Term) -> Term:
    return apply(intrinsics.EXP, x)


def floor(x: Term) -> Term:
    return apply(intrinsics.FLOOR, x)


def all_of(conditions: Iterable[Term]) -> Term:
    return Term(build.all_of(condition.expr for condition in conditions))


def product(sizes: Iterable[Like]) -> Term:
    return Term(build.product(map(raw, sizes)))


def product_of(factors: Iterable[Term]) -> Term:
    """The product of one or more terms, in their own dtype."""
    return reduce(Term.__mul__, factors)


def sum_of(terms: Iterable[Term]) -> Term:
    """The sum of one or more terms."""
    return reduce(Term.__add__, terms)


def is_equal(a: Like, b: Like) -> bool:
    """Whether two sizes are equal whatever their variables are."""
    return difference(a, b) == 0


def difference(a: Like, b: Like) -> int | None:
    """`a - b`, if that is the same whatever their variables are."""
    a, b = size(a), size(b)
    if a.value is not None and b.value is not None:
        return a.value - b.value
    return 0 if a.expr is b.expr else SIZE_FACTS.difference(a.expr, b.expr)


def working_dtype(dtype: DType) -> DType:
    """The dtype to compute in: float32 for the narrower floats, whose rounding would pile up."""
    return FLOAT32 if dtype.is_float and dtype.bits < 32 else dtype


def sum_dtype(dtype: DType) -> DType:
    """The dtype to add in before dividing by a count, since the sum may not fit where the mean does."""
    return working_dtype(dtype) if dtype.is_float or dtype.bits == 64 else INT64


def extreme(dtype: DType, *, greatest: bool) -> Term:
    """The value that no other of its dtype exceeds, upward or downward."""
    if not dtype.is_float:
        return constant(dtype.limits[greatest], dtype)
    layout = FLOAT_FORMATS[dtype.element]
    magnitude = math.inf if layout.has_infinity else layout.largest
    return constant(magnitude if greatest else -magnitude, dtype)


def flat_index(at: Sequence[Term], shape: Sequence[Term]) -> Term:
    """The row-major position of an element."""
    position = ZERO
    for axis, (index, extent) in enumerate(zip(at, shape, strict=True)):
        position = position * extent + index if axis else index
    return position


def replace_at(items: Sequence[T], axis: int, *new: T) -> tuple[T, ...]:
    """`items` with any number of others in place of the one at `axis`."""
    return (*items[:axis], *new, *items[axis + 1 :])


def insert_at(items: Sequence[T], axis: int, new: T) -> tuple[T, ...]:
    return (*items[:axis], new, *items[axis:])


def pick_axes(items: Sequence[T], axes: Iterable[int]) -> tuple[T, ...]:
    return tuple(items[axis] for axis in axes)


def without(items: Sequence[T], axes: Sequence[int]) -> tuple[T, ...]:
    return tuple(item for axis, item in enumerate(items) if axis not in axes)


def overlaid(items: Sequence[T], axes: Iterable[int], new: Iterable[T]) -> tuple[T, ...]:
    """`items` with those at `axes` replaced, one for one."""
    changes = dict(zip(axes, new, strict=True))
    return tuple(changes.get(axis, item) for axis, item in enumerate(items))


def merge_axes(kept: Sequence[T], axes: Sequence[int], removed: Sequence[T]) -> tuple[T, ...]:
    """Undo `without`: `removed` goes at `axes`, and `kept` fills the other places."""
    back, rest = dict(zip(axes, removed, strict=True)), iter(kept)
    return tuple(back[axis] if axis in back else next(rest) for axis in range(len(kept) + len(axes)))


def spell_shape(shape: Sequence[object]) -> str:
    return f"({', '.join(map(str, shape))}{',' * (len(shape) == 1)})"
