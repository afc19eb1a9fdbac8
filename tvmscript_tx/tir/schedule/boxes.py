"""Boxes of indices whose ends depend on outer loops, and the loop nests that run through them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import Facts
from tvmscript_tx.analysis.division import extremum
from tvmscript_tx.analysis.polynomial import Polynomial
from tvmscript_tx.ir import build


class Interval(NamedTuple):
    """The indices from `first` to `last` that are below none of `floors` and above none of `ceilings`."""

    first: Polynomial
    last: Polynomial
    floors: tuple[Polynomial, ...] = ()
    ceilings: tuple[Polynomial, ...] = ()

    @staticmethod
    def of(axis: ir.Range, facts: Facts) -> Interval:
        first = facts.polynomial(axis.start)
        return Interval(first, first if axis.stop is None else facts.polynomial(axis.stop) - 1)

    @property
    def extent(self) -> Polynomial:
        return self.last - self.first + 1

    def starts_from(self, bound: Polynomial, facts: Facts) -> bool:
        return any(facts.known.is_non_negative(each - bound) for each in (self.first, *self.floors))

    def ends_by(self, bound: Polynomial, facts: Facts) -> bool:
        return any(facts.known.is_non_negative(bound - each) for each in (self.last, *self.ceilings))

    def contains(self, other: Interval, facts: Facts) -> bool:
        return all(other.starts_from(each, facts) for each in (self.first, *self.floors)) and all(
            other.ends_by(each, facts) for each in (self.last, *self.ceilings)
        )

    def intersect(self, other: Interval, facts: Facts) -> Interval:
        """A tile keeps its extent where it may cross an edge, so that its loop stays rectangular."""
        if other.contains(self, facts):
            return self
        if self.contains(other, facts):
            return other
        first, last, floors, ceilings = self
        for bound in (each for each in (other.first, *other.floors) if not self.starts_from(each, facts)):
            first, floors = (first, (*floors, bound)) if (bound - first).terms else (bound, floors)
        for bound in (each for each in (other.last, *other.ceilings) if not self.ends_by(each, facts)):
            last, ceilings = (last, (*ceilings, bound)) if (bound - last).terms else (bound, ceilings)
        return Interval(first, last, floors, ceilings)

    def join(self, other: Interval, facts: Facts) -> Interval:
        """An interval that holds both."""
        return Interval(
            extremum(facts.known, ir.Min, self.first, other.first),
            extremum(facts.known, ir.Max, self.last, other.last),
            tuple(each for each in self.floors if other.starts_from(each, facts)),
            tuple(each for each in self.ceilings if other.ends_by(each, facts)),
        )


Box = list[Interval]


def shape_box(buffer: ir.Buffer, facts: Facts) -> Box:
    return [Interval(Polynomial(), facts.polynomial(size) - 1) for size in buffer.shape]


def domain_box(block: ir.Block, facts: Facts) -> Box:
    return [Interval.of(axis.domain, facts) for axis in block.axes]


def contains(outer: Box | None, inner: Box, facts: Facts) -> bool:
    return outer is not None and all(a.contains(b, facts) for a, b in zip(outer, inner, strict=True))


def intersect(a: Box, b: Box, facts: Facts) -> Box:
    return [mine.intersect(theirs, facts) for mine, theirs in zip(a, b, strict=True)]


def hull(boxes: Iterable[Box], facts: Facts) -> Box:
    return reduce(lambda a, b: [x.join(y, facts) for x, y in zip(a, b, strict=True)], boxes)


def enclose_in_loops(block: ir.Block, box: Box, facts: Facts, *, unit_loops: bool = True) -> ir.Stmt:
    """Loops `ax0, ax1, ...` that run `block` at each point of `box`, whatever its bindings were."""
    loops: list[ir.For] = []
    axes, conditions = [], []
    for axis, interval in zip(block.axes, box, strict=True):
        dtype, index = axis.var.dtype, interval.first
        value = _narrow_atoms(index, dtype).to_expr(dtype)
        if unit_loops or interval.extent != 1:
            var = build.variable(f"ax{len(loops)}", dtype)
            loops.append(build.loop(var, interval.extent.to_expr(dtype)))
            value, facts = build.add(value, var), facts.with_loop(loops[-1])
            index += 0 if interval.extent == 1 else Polynomial.atom(var)
        axes.append(axis.replace(value=value))
        varying = (index - index.constant).to_expr(dtype)
        conditions += [build.ge(varying, (each - index.constant).to_expr(dtype)) for each in interval.floors]
        conditions += [
            build.lt(varying, (each + 1 - index.constant).to_expr(dtype)) for each in interval.ceilings
        ]
    return nest(loops, block.replace(axes=axes, predicate=predicate_of(conditions, facts)))


def _narrow_atoms(index: Polynomial, dtype: ir.DType) -> Polynomial:
    """A digit of a wider variable is cast as a whole: the digit fits `dtype`, and the variable may not."""
    result = Polynomial(index.constant)
    for monomial, factor in index.terms.items():
        term = Polynomial(factor)
        for atom in map(Polynomial.atom, monomial):
            widest = max((leaf.dtype for leaf in atom.leaves()), key=lambda each: each.bits, default=dtype)
            term *= (
                Polynomial.atom(build.cast(atom.to_expr(widest), dtype)) if widest.bits > dtype.bits else atom
            )
        result += term
    return result


def predicate_of(conditions: Iterable[ir.Expr], facts: Facts) -> ir.Expr | None:
    """All of `conditions` that `facts` do not prove; None if they prove all."""
    needed = [each for each in conditions if not facts.proves(each)]
    return build.all_of(needed) if needed else None


def nest(loops: Sequence[ir.For], body: ir.Stmt) -> ir.Stmt:
    return reduce(lambda inner, loop: loop.replace(body=inner), reversed(loops), body)
