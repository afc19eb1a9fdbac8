"""Recovers the plain loops of a block whose author has split and fused them.

Each step replaces some axes by others that reach the same instances, once each: a guard shortens an axis,
two axes that only occur as the digits of one number merge, or an axis that is divided splits.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, permutations
from typing import NamedTuple

from tvmscript_tx.analysis.arithmetic import Facts, conjuncts, is_index
from tvmscript_tx.analysis.polynomial import Compound, Polynomial
from tvmscript_tx.analysis.queries import may_fail
from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.traversal import free_vars, substitute
from tvmscript_tx.tir.autoschedule.extract.delinearization import exact_quotient
from tvmscript_tx.tir.autoschedule.extract.stores import ExtractionError
from tvmscript_tx.tir.autoschedule.stage import Axis, assume_ranges, is_countable

_MOST_STEPS = 64


class _Space(NamedTuple):
    """The points of `axes` at which no margin is negative, and what the block's variables are there."""

    axes: tuple[Axis, ...]
    values: Mapping[Var, Polynomial]
    margins: Sequence[Polynomial]
    facts: Facts

    def replace_axes(self, old: Mapping[Var, Expr], new: Sequence[Axis], facts: Facts) -> _Space:
        """`new` takes the place of the first of `old`, which gives their values where `facts` hold."""

        def change(value: Polynomial) -> Polynomial:
            if old.keys().isdisjoint(value.variables):
                return value
            return facts.polynomial(substitute(value.to_expr(INT64), old))

        first = next(at for at, axis in enumerate(self.axes) if axis.var in old)
        axes = (*self.axes[:first], *new, *(axis for axis in self.axes[first:] if axis.var not in old))
        margins = [each for each in map(change, self.margins) if not facts.known.is_non_negative(each)]
        return _Space(axes, {var: change(value) for var, value in self.values.items()}, margins, facts)

    def uses(self, axis: Axis) -> bool:
        return any(axis.var in each.variables for each in chain(self.values.values(), self.margins))

    def is_tiled(self) -> bool:
        counts = (sum(axis.var in each.variables for axis in self.axes) for each in self.values.values())
        return bool(self.margins) or max(counts, default=0) > 1


def untile_block(
    block: s.Block, axes: tuple[Axis, ...], facts: Facts
) -> tuple[s.Block, tuple[Axis, ...], Facts]:
    """The block with no predicate and one loop at most for each axis, its loops, and the facts in them.

    The new loops may visit the instances in another order. Raises `ExtractionError`.
    """
    bound = {}
    for axis in block.axes:
        if axis.value is None or not is_index(axis.var) or not facts.polynomial(axis.value).is_transparent:
            raise ExtractionError("a block's axis depends on data")
        bound[axis.var] = facts.polynomial(axis.value)
    space = _Space(axes, bound, _margins(block, facts), facts)
    if not space.is_tiled():
        return block, axes, facts
    inside = block.replace(predicate=None, axes=[axis.replace(value=None) for axis in block.axes])
    outer = {var: facts.polynomial(var) for var in free_vars(inside) if is_index(var)}
    moving = {var: value for var, value in outer.items() if any(a.var in value.variables for a in axes)}
    space = space._replace(values=bound | moving)
    for _ in range(_MOST_STEPS):
        if (simpler := next(chain(_shorten(space), _merge(space), _split(space)), None)) is None:
            break
        space = simpler
    if space._replace(values={var: space.values[var] for var in bound}).is_tiled():
        raise ExtractionError("its tiles are not whole loops put together")
    values = {var: build.cast(value.to_expr(INT64), var.dtype) for var, value in space.values.items()}
    inside = substitute(inside, {var: values[var] for var in moving})
    plain = inside.replace(axes=[axis.replace(value=values[axis.var]) for axis in inside.axes])
    return plain, space.axes, space.facts


def _margins(block: s.Block, facts: Facts) -> list[Polynomial]:
    margins = []
    for part in () if block.predicate is None else conjuncts(block.predicate):
        found = facts.inequalities(part)
        if found is None or may_fail(part) or not all(each.is_transparent for each in found):
            raise ExtractionError("a block's predicate is more than bounds on its loops")
        margins += [each for each in found if not facts.known.is_non_negative(each)]
    return margins


def _shorten(space: _Space) -> Iterator[_Space]:
    """Ends an axis where a guard starts to fail whatever the others are, if it holds before that."""
    variables, is_non_negative = {axis.var for axis in space.axes}, space.facts.known.is_non_negative
    for margin in space.margins:
        moving, room = margin.partition(
            lambda monomial, _: any(not variables.isdisjoint(Polynomial.atom(a).variables) for a in monomial)
        )
        if not all(len(term) == 1 and term[0] in variables and by < 0 for term, by in moving.terms.items()):
            continue
        for axis in space.axes:
            if not (step := -moving.terms.get((axis.var,), 0)):
                continue
            length = space.facts.polynomial(build.floordiv((room + step).to_expr(INT64), step))
            if is_non_negative(length) and is_non_negative(space.facts.polynomial(axis.extent) - length):
                new = Axis.new(axis.var.name, length.to_expr(INT64))
                shorter = _replace_axis(space, axis, [new], new.var)
                if len(shorter.margins) < len(space.margins):
                    yield shorter


def _merge(space: _Space) -> Iterator[_Space]:
    facts = space.facts
    for outer, inner in permutations(space.axes, 2):
        if not any({outer.var, inner.var} <= each.variables.keys() for each in space.values.values()):
            continue
        rows, columns = facts.polynomial(outer.extent), facts.polynomial(inner.extent)
        if not all(map(facts.known.is_non_negative, (rows, columns))) or not is_countable(
            rows * columns, facts
        ):
            continue
        whole = Axis.new(outer.var.name, (rows * columns).to_expr(INT64))
        rest = build.sub(whole.var, build.mul(outer.var, inner.extent))
        merged = space.replace_axes(
            {outer.var: outer.var, inner.var: rest}, [whole], assume_ranges(facts, [whole])
        )
        if not merged.uses(outer):
            yield merged


def _split(space: _Space) -> Iterator[_Space]:
    facts = space.facts
    for atom in (atom for value in space.values.values() for atom in _compounds(value)):
        axis = next((each for each in space.axes if atom.a.only_atom is each.var), None)
        if axis is None or atom.kind not in (e.FloorDiv, e.FloorMod):
            continue
        rows = exact_quotient(facts.polynomial(axis.extent), atom.b)
        if rows is None or any(each.var in atom.b.variables for each in space.axes):
            continue
        if all(map(facts.known.is_non_negative, (rows, atom.b))):
            outer, inner = (Axis.new(axis.var.name, size.to_expr(INT64)) for size in (rows, atom.b))
            whole = build.add(build.mul(outer.var, inner.extent), inner.var)
            yield _replace_axis(space, axis, [outer, inner], whole)


def _replace_axis(space: _Space, old: Axis, new: Sequence[Axis], value: Expr) -> _Space:
    """As with a loop, an axis of one point is left out."""
    value = substitute(value, {axis.var: build.const(0, INT64) for axis in new if axis.size == 1})
    kept = [axis for axis in new if axis.size != 1]
    return space.replace_axes({old.var: value}, kept, assume_ranges(space.facts, kept))


def _compounds(value: Polynomial) -> Iterator[Compound]:
    for atom in value.atoms():
        if isinstance(atom, Compound):
            yield atom
            yield from _compounds(atom.a)
