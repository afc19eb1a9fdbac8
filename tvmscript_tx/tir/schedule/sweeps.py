"""Bounds inference: the part of a buffer, or of a block's domain, that loops go through."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import ESCAPE, READ, WRITE, Access, AccessKind, collect_accesses
from tvmscript_tx.analysis.arithmetic import Facts, conjuncts, is_index
from tvmscript_tx.analysis.iterators import IteratorMap
from tvmscript_tx.analysis.paths import Guard, Path, Step, block_paths, parts_of
from tvmscript_tx.analysis.polynomial import Polynomial
from tvmscript_tx.analysis.queries import is_pure, trip_count, variables_in
from tvmscript_tx.ir import build
from tvmscript_tx.tir.schedule.blocks import footprint
from tvmscript_tx.tir.schedule.boxes import Box, Interval, domain_box, intersect, shape_box
from tvmscript_tx.tir.schedule.cursor import BlockCursor


class Sweep(NamedTuple):
    """The values of `indices` while `loops` run and `guards` hold.

    Its boxes are for one iteration of the loops whose variables are `fixed`, and all of the others.
    """

    indices: list[ir.Expr]
    limits: Box
    """The shape or the domain, which stands in for an index of which nothing is known."""
    loops: list[ir.For]
    guards: list[ir.Expr | None]
    """None is a condition that cannot be stated."""
    facts: Facts

    def reach(self, fixed: Collection[ir.Var]) -> Box:
        """A box around the values, by the loops' bounds alone."""
        varying = {loop.var for loop in self.loops if loop.var not in fixed}
        box = []
        for index, limit in zip(self.indices, self.limits, strict=True):
            value = self.facts.polynomial(index)
            first, last = (self.facts.extreme(value, varying, side) for side in (-1, 1))
            is_known = is_index(index) and value.is_transparent
            box.append(Interval(first, last) if is_known and first and last else limit)
        return box

    def outer_box(self, fixed: Collection[ir.Var]) -> Box:
        """A box around the values, which the guards and the limits narrow."""
        box = self.reach(fixed)
        iterators = self._iterators(
            fixed, [each for each in self._other_guards(fixed) if each is not None], self.facts
        )
        for axis, value in enumerate(map(iterators.parse, self.indices)):
            if value and value.is_dense and iterators.is_rectangular:
                counted = Interval(value.base, value.base + value.span)
                is_plainer = counted.extent.value is not None and box[axis].extent.value is None
                if is_plainer or box[axis].contains(counted, self.facts):
                    box[axis] = counted
        return intersect(self._clip(box, fixed), self.limits, self.facts)

    def inner_box(self, fixed: Collection[ir.Var]) -> Box | None:
        """A box of which each point is sure to be taken. A symbolic size is taken not to be zero."""
        guards = self._other_guards(fixed)
        if None in guards:
            return None
        counters, facts = {loop.var for loop in self.loops}, self.facts
        for loop in self.loops:
            for size in variables_in(loop.stop) - counters:
                if is_index(size) and facts.interval(size) == (0, float("inf")):
                    facts = facts.assuming(build.gt(size, 0))
        iterators = self._iterators(fixed, [each for each in guards if each is not None], facts)
        # A division of a sum of fixed and other loops is only affine once it is simplified.
        covered = iterators.cover(self.indices) or iterators.cover(list(map(facts.simplify, self.indices)))
        if covered is None:
            return None
        return self._clip([Interval(first, first + extent - 1) for first, extent in covered], fixed)

    def _iterators(self, fixed: Collection[ir.Var], guards: list[ir.Expr], facts: Facts) -> IteratorMap:
        return IteratorMap(
            [loop for loop in self.loops if loop.var not in fixed], facts, build.all_of(guards)
        )

    def _clip(self, box: Box, fixed: Collection[ir.Var]) -> Box:
        """`box` within the guards that only bound an index."""
        for axis, side, bound in (each for guard in self.guards for each in self._bounds_in(guard, fixed)):
            first, last = box[axis][:2]
            box[axis] = box[axis].intersect(
                Interval(first, bound) if side > 0 else Interval(bound, last), self.facts
            )
        return box

    def _other_guards(self, fixed: Collection[ir.Var]) -> list[ir.Expr | None]:
        return [each for each in self.guards if not self._bounds_in(each, fixed)]

    def _bounds_in(
        self, guard: ir.Expr | None, fixed: Collection[ir.Var]
    ) -> list[tuple[int, int, Polynomial]]:
        margins = (guard is not None and self.facts.inequalities(guard)) or []
        found = [bound for each in margins if (bound := self._bound_of(each, fixed))]
        return found if len(found) == len(margins) else []

    def _bound_of(self, margin: Polynomial, fixed: Collection[ir.Var]) -> tuple[int, int, Polynomial] | None:
        """The axis, the side and the bound, if `margin >= 0` says no more than how far an index goes."""
        counters = {loop.var for loop in self.loops}
        for axis, index in enumerate(map(self.facts.polynomial, self.indices)):
            own = counters.intersection(index.variables)
            for side in (1, -1) if own else ():
                bound = index + margin * side
                used = counters.intersection(bound.variables)
                if bound.is_transparent and used.isdisjoint(own) and used.issubset(fixed):
                    return axis, side, bound
        return None


def instances(block: BlockCursor) -> Sweep:
    """The values of the block's axes."""
    steps = block_paths(block.stmt, _path_to(block))["body"].steps()
    axes = [ir.Range(axis.var) for axis in block.stmt.axes]
    return _sweep(steps, axes, domain_box(block.stmt, block.facts), block.facts)


def accesses(block: BlockCursor, buffer: ir.Buffer, stmt: ir.Stmt) -> Iterator[tuple[AccessKind, Sweep]]:
    """The reads and writes of `buffer`, in order, that `stmt` would make in the place of `block`."""
    around = _path_to(block).steps()
    return ((kind, _sweep_of(each, around, block.facts)) for kind, each in _uses(stmt, buffer))


def sweeps(blocks: Iterable[BlockCursor], buffer: ir.Buffer, *kinds: AccessKind) -> list[Sweep]:
    return [each for block in blocks for kind, each in accesses(block, buffer, block.stmt) if kind in kinds]


def instance_sweeps(block: BlockCursor, buffer: ir.Buffer, kind: AccessKind) -> list[Sweep]:
    """What one instance accesses, in terms of its axes."""
    instance, facts = one_instance(block)
    return [_sweep_of(each, [], facts) for own, each in _uses(instance, buffer) if own is kind]


def declared_sweeps(blocks: Iterable[BlockCursor], buffer: ir.Buffer, kind: AccessKind) -> list[Sweep]:
    return [
        _sweep_of(access, _path_to(block).steps(), block.facts)
        for block in blocks
        for access in _accesses_of(block.stmt, buffer, kind)
    ]


def one_instance(block: BlockCursor) -> tuple[ir.Block, Facts]:
    """The block with its axes left free, and what holds of those."""
    facts = block.facts
    for axis in block.stmt.axes:
        stop = build.stop_of(axis.domain)
        facts = facts.with_range(axis.var, axis.domain.start, stop)
    return block.stmt.replace(axes=(), predicate=None), facts


def _uses(stmt: ir.Stmt, buffer: ir.Buffer) -> Iterator[tuple[AccessKind, Access]]:
    """Code that is handed a pointer is taken to do what its block declares."""
    used = dict(zip((READ, WRITE), footprint(stmt), strict=True))
    for access in _accesses_of(stmt, buffer):
        for kind, is_possible in (READ, access.may_read), (WRITE, access.may_write):
            if is_possible and buffer in used[kind]:
                is_unbounded = access.kind is ESCAPE and access.buffer is buffer
                stated = _accesses_of(stmt, buffer, kind) if is_unbounded else []
                yield from ((kind, each) for each in stated or [access])


def _accesses_of(stmt: ir.Stmt, buffer: ir.Buffer, declared: AccessKind | None = None) -> list[Access]:
    found = collect_accesses(stmt, enter_blocks=declared is None)
    return [each for each in found if each.storage is buffer and declared in (None, each.kind)]


def _path_to(block: BlockCursor) -> Path:
    path = Path.start(block.facts)
    for parent, child in pairwise((*block.ancestors[len(block.scope_root.ancestors) + 1 :], block.stmt)):
        path = next(inner for part, inner in parts_of(parent, path) if part is child)
    return path


def _sweep_of(access: Access, around: list[Step], facts: Facts) -> Sweep:
    steps, node, region = [*around, *access.path.steps()], access.node, access.region
    if isinstance(node, ir.BufferLoad | ir.BufferStore):
        sparse = (each for each in node.indices if each.dtype.is_vector and not _is_contiguous(each))
        if node.predicate is not None or any(sparse) or access.kind not in (READ, WRITE):
            steps.append(Guard(None))
    return _sweep(steps, region.region, shape_box(region.buffer, facts), facts)


def _is_contiguous(index: ir.Expr) -> bool:
    return isinstance(index, ir.Ramp) and not index.scalable and build.constant(index.stride) == 1


def _sweep(steps: Sequence[Step], region: Sequence[ir.Range], limits: Box, facts: Facts) -> Sweep:
    values: dict[ir.Var, ir.Expr] = {}
    loops: list[ir.For] = []
    guards: list[ir.Expr | None] = []
    indices, slices = [], []
    for axis in region:
        indices.append(axis.start)
        if axis.stop is not None:
            offset = build.variable("offset", axis.start.dtype)
            slices.append(build.loop(offset, facts.simplify(build.sub(axis.stop, axis.start))))
            indices[-1] = build.add(axis.start, offset)
    for step in (*steps, *slices):
        if isinstance(step, ir.Bind):
            values[step.var] = build.cast(ir.substitute(step.value, values), step.var.dtype)
        elif isinstance(step, ir.For):
            loop = ir.substitute(step.replace(body=ir.sequence()), values)
            if trip_count(loop) == 1:
                values[loop.var] = loop.start
            else:
                loops.append(loop)
                facts = facts.with_loop(loop)
        elif isinstance(step, Guard) and step.condition is not None:
            parts = conjuncts(ir.substitute(step.condition, values))
            guards += [each if is_pure(each) else None for each in parts if not facts.proves(each)]
        else:
            guards.append(None)
    return Sweep([ir.substitute(index, values) for index in indices], limits, loops, guards, facts)
