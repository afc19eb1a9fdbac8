"""A stage: what a loop nest computes, with nothing left of the order in which it was written."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from math import inf, prod
from typing import NamedTuple

from tvmscript_tx.analysis.accesses import Access, is_in_bounds, loads_and_stores
from tvmscript_tx.analysis.arithmetic import Facts
from tvmscript_tx.analysis.polynomial import Polynomial
from tvmscript_tx.diagnostics import Span
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.dtype import INT64, DType
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.stmt import BufferStore
from tvmscript_tx.ir.traversal import find, fold, free_vars, substitute

TYPICAL_SIZE = 512
"""What a symbolic size is taken to be when strategies are compared."""
_LONGEST_AXIS = 1 << 62
LARGEST_EXPRESSION = 600
"""In nodes, counting a shared one at each use. Past this, substitution could grow code exponentially."""


def estimate(size: Expr) -> int:
    """The value of an index expression with every unknown at its typical size."""

    def value(part: Node, operands: list[int]) -> int:
        if isinstance(part, e.Binary) and type(part) in build.INTEGER_MEANINGS:
            return build.INTEGER_MEANINGS[type(part)](
                operands[0], operands[1] or int(type(part) in build.DIVISIONS)
            )
        if isinstance(part, e.Cast):
            return operands[0]
        return part.value if isinstance(part, e.IntImm) else TYPICAL_SIZE

    return fold(size, value)


def tree_size(value: Expr) -> int:
    return fold(value, lambda _, sizes: 1 + sum(sizes))


class Axis(NamedTuple):
    """An int64 variable that counts from zero. Its extent may use the axes before it."""

    var: Var
    extent: Expr
    estimate: int

    @staticmethod
    def new(name: str, extent: Expr | int, typical: int | None = None) -> Axis:
        size = build.cast(extent, INT64)
        exact = build.constant(size)
        return Axis(build.variable(name), size, max(1, exact or typical or estimate(size)))

    @property
    def size(self) -> int | None:
        return build.constant(self.extent)


def points(axes: Iterable[Axis]) -> int:
    """About how many points the axes span."""
    return prod(axis.estimate for axis in axes)


def count(axes: Iterable[Axis]) -> Expr:
    return build.product(axis.extent for axis in axes)


def is_countable(length: Polynomial, facts: Facts) -> bool:
    """Whether a loop's length leaves int64 room to round it up to whole tiles and tasks."""
    return max(map(abs, facts.known.interval(length))) <= _LONGEST_AXIS


def row_major(axes: Sequence[Axis]) -> Expr:
    """The number of the current point, counting with the last axis fastest."""
    return build.total(build.mul(axis.var, count(axes[at + 1 :])) for at, axis in enumerate(axes))


def assume_ranges(facts: Facts, axes: Iterable[Axis]) -> Facts:
    for axis in axes:
        facts = facts.with_range(axis.var, 0, axis.extent)
    return facts


def axes_used_by(axes: Iterable[Axis], *values: Expr) -> tuple[Axis, ...]:
    """The axes that the values depend on."""
    variables = {var for value in values for var in free_vars(value)}
    return tuple(axis for axis in axes if axis.var in variables)


class Reduction(NamedTuple):
    """`accumulator` is `init` combined with `term` at each point of `axes`."""

    axes: tuple[Axis, ...]
    combine: type[e.Binary] | None
    """None for any other update: `term` is then the next accumulator, in terms of `accumulator`."""
    init: Expr
    term: Expr
    accumulator: Var
    ordered: bool
    """The terms must be combined one after another, as written."""
    skips_empty: bool = False
    """With no terms, nothing is stored: a block's `init` runs only with its first term."""

    def update(self, accumulator: Expr, term: Expr | None = None) -> Expr:
        """The accumulator after one more term, which is by default the reduction's own."""
        term = self.term if term is None else term
        is_dot = isinstance(term, e.Call) and term.op in intrinsics.DOT_PRODUCTS
        if (
            isinstance(term, e.Call)
            and is_dot
            and self.combine is e.Add
            and build.constant(term.args[0]) == 0
        ):
            return term.replace(args=(accumulator, *term.args[1:]))
        return (
            self.combine(accumulator, term)
            if self.combine
            else substitute(term, {self.accumulator: accumulator})
        )


def identity(combine: type[e.Binary], dtype: DType) -> Expr:
    """The accumulator that changes no term."""
    lowest, highest = (-inf, inf) if dtype.is_float else dtype.limits
    values: dict[type, float] = {e.Add: -0.0, e.Mul: 1, e.Max: lowest, e.Min: highest, e.BitAnd: -1}
    return build.const(values.get(combine, 0), dtype)


class Stage(NamedTuple):
    """Stores `value` in a different element, `target`, at each point of `axes`, in any order.

    It reads the target's storage at no other element.
    """

    name: str
    axes: tuple[Axis, ...]
    target: BufferLoad
    value: Expr
    reduction: Reduction | None = None
    span: Span | None = None
    streams: bool = False
    """Its stores should pass by the caches."""

    @property
    def all_axes(self) -> tuple[Axis, ...]:
        return self.axes + self.reduction.axes if self.reduction else self.axes

    @property
    def operands(self) -> tuple[Expr, ...]:
        """The expressions that it evaluates."""
        return (self.reduction.init, self.reduction.term, self.value) if self.reduction else (self.value,)

    def loads(self) -> list[BufferLoad]:
        return list({load: None for operand in self.operands for load in find(operand, BufferLoad)})

    def accesses(self) -> list[BufferLoad]:
        """The target, and then the loads."""
        return [self.target, *self.loads()]

    def store(self, accumulator: Expr | None = None) -> BufferStore:
        """The store at one point, given the reduction's accumulator."""
        value = self.value
        if self.reduction and accumulator is not None:
            value = substitute(value, {self.reduction.accumulator: accumulator})
        if self.streams:
            value = build.call(intrinsics.STREAMED, value)
        return BufferStore(self.target.buffer, self.target.indices, value, span=self.span)

    def map_operands(self, change: Callable[[Expr], Expr]) -> Stage:
        reduction = self.reduction
        if reduction:
            reduction = reduction._replace(init=change(reduction.init), term=change(reduction.term))
        return self._replace(value=change(self.value), reduction=reduction)

    def map_expressions(self, change: Callable[[Expr], Expr]) -> Stage:
        """Changes the operands and the target."""
        target = change(self.target)
        assert isinstance(target, BufferLoad)
        return self.map_operands(change)._replace(target=target)

    def substitute(self, values: Mapping[Var, Expr]) -> Stage:
        return self.map_expressions(lambda each: substitute(each, values))

    def map_axes(self, change: Callable[[tuple[Axis, ...]], Iterable[Axis]]) -> Stage:
        """Changes the spatial axes and the reduce axes, each as a group."""
        reduction = self.reduction and self.reduction._replace(axes=tuple(change(self.reduction.axes)))
        return self._replace(axes=tuple(change(self.axes)), reduction=reduction)

    def copy_with_new_axes(self) -> Stage:
        new: dict[Var, Var] = {axis.var: build.variable(axis.var.name) for axis in self.all_axes}
        return self.substitute(new).map_axes(
            lambda axes: (Axis(new[each.var], substitute(each.extent, new), each.estimate) for each in axes)
        )

    def replace_axis(self, old: Axis, new: Iterable[Axis], value: Expr) -> Stage:
        added = tuple(new)
        stage = self.map_axes(
            lambda axes: (each for axis in axes for each in (added if axis == old else (axis,)))
        )
        return stage.substitute({old.var: value})


def guarded_accesses(stage: Stage, facts: Facts) -> Iterator[Access]:
    """The target and each load, with the conditions around it."""
    inside = assume_ranges(facts, stage.all_axes)
    return (each for value in (stage.target, *stage.operands) for each in loads_and_stores(value, inside))


def unproved_accesses(stage: Stage, facts: Facts) -> set[Node]:
    """The accesses that may be out of bounds. They are kept as written, for checked mode to find."""
    accesses = guarded_accesses(stage, facts)
    return {each.node for each in accesses if not is_in_bounds(each.element, each.path.facts)}
