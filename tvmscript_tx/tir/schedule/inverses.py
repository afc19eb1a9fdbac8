"""From the elements of a buffer back to the instances of a block that access them."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import Facts
from tvmscript_tx.analysis.division import floor_divide
from tvmscript_tx.analysis.index_maps import solve_indices
from tvmscript_tx.analysis.polynomial import Atom, Compound, Polynomial
from tvmscript_tx.ir import build
from tvmscript_tx.tir.schedule.boxes import Box, Interval
from tvmscript_tx.tir.schedule.cursor import BlockCursor


def invert(
    block: BlockCursor, indices: Sequence[ir.Expr], element: Sequence[ir.Expr]
) -> dict[ir.Var, ir.Expr] | None:
    """The axes of the instance whose `indices` are `element`. None unless each instance has its own."""
    return solve_indices(axis_loops(block.stmt), indices, element, block.facts)


def axis_loops(block: ir.Block) -> list[ir.For]:
    """Empty loops over the block's domain, whose variables are its axes."""
    return [
        build.loop(
            each.var,
            build.stop_of(each.domain),
            start=each.domain.start,
        )
        for each in block.axes
    ]


def preimage(block: BlockCursor, accessed: Box, wanted: Box, facts: Facts) -> dict[ir.Var, Interval]:
    """Ranges of axes outside which no instance's box, `accessed`, meets `wanted`. Free axes are left out."""
    solver = _Preimage({axis.var for axis in block.stmt.axes}, facts)
    for _ in range(2):  # A quotient may come before the remainder that narrows it.
        for own, target in zip(accessed, wanted, strict=True):
            if solver.axes.isdisjoint(own.extent.variables):
                solver.narrow(own.first, Interval(target.first - own.extent + 1, target.last))
    return {atom: found for atom, found in solver.found.items() if isinstance(atom, ir.Var)}


class _Preimage:
    """Carries an interval from an index down to the atoms that it is made of."""

    def __init__(self, axes: set[ir.Var], facts: Facts) -> None:
        self.axes, self.facts = axes, facts
        self.found: dict[Atom, Interval] = {}

    def narrow(self, index: Polynomial, target: Interval) -> None:
        varying, base = index.partition(
            lambda monomial, _: not self.axes.isdisjoint(Polynomial(0, {monomial: 1}).variables)
        )
        if any(len(monomial) > 1 for monomial in varying.terms):
            return
        terms = sorted(
            ((atom, factor) for (atom,), factor in varying.terms.items()), key=lambda t: -abs(t[1])
        )
        for atom, factor in terms:
            low, high = target.first - base, target.last - base
            for other, weight in (term for term in terms if term[0] != atom):
                if (span := self.found.get(other) or self._whole_range(other)) is None:
                    return
                least, most = (span.first, span.last) if weight > 0 else (span.last, span.first)
                low, high = low - most * weight, high - least * weight
            low, high = (low, high) if factor > 0 else (-high, -low)
            known, size = self.facts.known, Polynomial(abs(factor))
            span = Interval(floor_divide(known, low + size - 1, size), floor_divide(known, high, size))
            whole = self._whole_range(atom) if len(terms) > 1 else None
            if whole is None or whole.extent == 1 or not known.is_non_negative(span.extent - whole.extent):
                self._record(atom, span)

    def _record(self, atom: Atom, span: Interval) -> None:
        old = self.found.get(atom)
        if old is None or self.facts.known.is_non_negative(old.extent - span.extent - 1):
            self.found[atom] = span
        is_quotient = isinstance(atom, Compound) and atom.kind is ir.FloorDiv
        if isinstance(atom, Compound) and is_quotient and self.axes.isdisjoint(atom.b.variables):
            low = self.found.get(atom._replace(kind=ir.FloorMod)) or Interval(Polynomial(), atom.b - 1)
            if self.facts.known.sign(atom.b) == 1:
                self.narrow(atom.a, Interval(span.first * atom.b + low.first, span.last * atom.b + low.last))

    def _whole_range(self, atom: Atom) -> Interval | None:
        first, last = (self.facts.extreme(Polynomial.atom(atom), self.axes, side) for side in (-1, 1))
        return Interval(first, last) if first and last else None
