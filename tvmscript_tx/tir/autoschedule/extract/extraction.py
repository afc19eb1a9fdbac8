"""Reads a loop nest as stages, or says why it cannot be.

A loop over several statements is distributed over them, and what it allocates gains the loop's axis.
Fusion later undoes whatever of that does not pay.
"""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from tvmscript_tx.analysis.accesses import is_in_bounds, loads_and_stores
from tvmscript_tx.analysis.arithmetic import Facts, has_effect, is_index
from tvmscript_tx.analysis.dependence import find_dependence_across
from tvmscript_tx.analysis.layouts import is_compact
from tvmscript_tx.analysis.queries import always_evaluated, may_fail
from tvmscript_tx.analysis.sizes import MOST_ELEMENTS
from tvmscript_tx.ir import build
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.buffer import Buffer, BufferData, BufferLoad
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.traversal import find, rewrite, substitute, walk
from tvmscript_tx.tir.autoschedule.extract.branches import with_resets_merged, without_branch
from tvmscript_tx.tir.autoschedule.extract.stores import NotStages, StoreReader
from tvmscript_tx.tir.autoschedule.extract.unfusing import with_fused_loops_split
from tvmscript_tx.tir.autoschedule.loops import cycles
from tvmscript_tx.tir.autoschedule.memory import Memory
from tvmscript_tx.tir.autoschedule.stage import (
    LARGEST_EXPRESSION,
    Axis,
    Stage,
    estimate,
    is_countable,
    points,
    tree_size,
    used,
)
from tvmscript_tx.tir.autoschedule.sums import with_free_order

_DEEPEST_NEST = 40
_LONGEST_BODY = 64
_LARGEST_EXPANSION = 1 << 24  # Elements.


class Extracted(NamedTuple):
    stages: list[Stage]
    buffers: list[Buffer]
    """The temporaries that the stages need in place of those inside the nest."""


class _Scope(NamedTuple):
    facts: Facts
    name: str
    axes: tuple[Axis, ...] = ()
    depth: int = 0


def extract(nest: s.Stmt, facts: Facts, memory: Memory) -> Extracted:
    """Raises `NotStages`."""
    try:
        return _extracted(nest, facts, memory)
    except NotStages:
        split = with_fused_loops_split(nest, facts)
        if split is nest:
            raise
        return _extracted(split, facts, memory)


def _extracted(nest: s.Stmt, facts: Facts, memory: Memory) -> Extracted:
    reader = _Reader(memory, facts, nest)
    reader.read(nest, _Scope(facts, ""))
    return Extracted(reader.stages, reader.buffers)


class _Reader:
    def __init__(self, memory: Memory, outside: Facts, nest: s.Stmt) -> None:
        self.memory, self.outside = memory, outside
        self.stores = StoreReader(memory, outside)
        self.stages: list[Stage] = []
        self.buffers: list[Buffer] = []
        self.shapes = [
            Counter(map(outside.polynomial, each.shape)) for each in dict.fromkeys(find(nest, Buffer))
        ]

    def read(self, stmt: s.Stmt, scope: _Scope) -> None:
        scope = scope._replace(depth=scope.depth + 1)
        if scope.depth > _DEEPEST_NEST:
            raise NotStages("it is nested too deeply")
        if isinstance(stmt, s.For):
            self.read(stmt.body, self._entering_loop(stmt, scope))
        elif isinstance(stmt, s.Block):
            self._read_block(stmt, scope)
        elif isinstance(stmt, s.Seq):
            self._read_sequence(stmt, scope)
        elif isinstance(stmt, s.IfThenElse):
            self.read(without_branch(stmt, scope.axes, scope.facts), scope)
        elif isinstance(stmt, s.BufferStore):
            self.stages.append(self.stores.stage(stmt, scope.axes, scope.facts, scope.name))
        else:
            raise NotStages("it has control flow or calls")

    def _entering_loop(self, loop: s.For, scope: _Scope) -> _Scope:
        facts = scope.facts
        step = 1 if loop.step is None else build.constant(loop.step)
        if not is_index(loop.var) or step is None or step < 1:
            raise NotStages("a loop does not count up by a constant")
        start = facts.polynomial(loop.start)
        length = facts.polynomial(loop.stop) - start
        if not (start.is_transparent and length.is_transparent) or any(
            a.var in length.variables for a in scope.axes
        ):
            raise NotStages("a loop's length depends on data or on an outer loop")
        if scope.axes and (may_fail(loop.start) or may_fail(loop.stop)):
            raise NotStages("a loop's length may divide by zero")
        if step > MOST_ELEMENTS or not is_countable(length, facts):
            raise NotStages("a loop's length is not bounded by the size of any buffer")
        axis = Axis.new(loop.var.name, build.ceildiv(length.to_expr(INT64), step))
        if axis.size == 1:
            return scope._replace(facts=facts.with_value(loop.var, start.to_expr(INT64)))
        facts = facts.with_range(axis.var, 0, axis.extent)
        position = build.add(start.to_expr(INT64), build.mul(axis.var, step))
        return scope._replace(facts=facts.with_value(loop.var, position), axes=(*scope.axes, axis))

    def _read_block(self, block: s.Block, scope: _Scope) -> None:
        if block.predicate is not None or block.match_buffers or not block.realized:
            raise NotStages("a block has a predicate or matches a buffer")
        facts = scope.facts
        for axis in block.axes:
            if (
                axis.value is None
                or not is_index(axis.var)
                or not facts.polynomial(axis.value).is_transparent
            ):
                raise NotStages("a block's axis depends on data")
            if sum(each.var in facts.polynomial(axis.value).variables for each in scope.axes) > 1:
                raise NotStages("its author has tiled it")
            facts = facts.with_value(axis.var, axis.value)
        scope = scope._replace(facts=facts, name=block.name)
        first = len(self.stages)
        self.read(s.sequence(*map(s.AllocBuffer, block.alloc_buffers), block.body), scope)
        reducing = [axis for axis in block.axes if axis.kind is s.AxisKind.REDUCE]
        if reducing or block.init is not None:
            self.stages[first:] = self._as_declared(self.stages[first:], block.init, reducing, scope)

    def _as_declared(
        self, stages: list[Stage], init: s.Stmt | None, reducing: list[s.BlockAxis], scope: _Scope
    ) -> list[Stage]:
        """The stages of a reduction block, given their first values and their freedom of order."""
        facts = scope.facts
        loops = {facts.polynomial(axis.var) - facts.polynomial(axis.domain.start) for axis in reducing}
        declared = [axis for axis in scope.axes if facts.polynomial(axis.var) in loops]
        if len(declared) != sum(loop != 0 for loop in loops):
            raise NotStages("a reduce axis is not one whole loop")
        firsts = [self.stores.stage(each, (), facts, scope.name) for each in _stores(init)]
        written = {self.memory.storage(each.target.buffer) for each in stages}
        if firsts and not len(firsts) == len(stages) == len(written):
            raise NotStages("its `init` does not match its updates")
        result = []
        for stage in stages:
            reduction = stage.reduction or self.stores.reduction(stage, (), facts)
            if set(reduction.axes) != set(declared):
                raise NotStages("it reduces over other loops than its reduce axes")
            reduction = reduction._replace(ordered=reduction.combine is None)
            if firsts:
                first = next((each for each in firsts if structural_equal(each.target, stage.target)), None)
                if (
                    first is None
                    or reduction.init is not stage.target
                    or used(declared, first.value)
                    or any(written & self.memory.mentioned(each) for each in (first.value, reduction.term))
                ):
                    raise NotStages("its `init` does not match its updates")
                reduction = reduction._replace(init=first.value, skips_empty=True)
            result.append(with_free_order(stage._replace(value=reduction.total, reduction=reduction)))
        return result

    def _read_sequence(self, body: s.Seq, scope: _Scope) -> None:
        if len(body.stmts) > _LONGEST_BODY:
            raise NotStages("its body is long")
        kept: list[s.Stmt] = []
        rest = list(body.stmts)
        while rest:
            stmt = rest.pop(0)
            if isinstance(stmt, s.AllocBuffer):
                rest = self._without_allocation(stmt.buffer, rest, scope)
            elif not isinstance(stmt, s.Bind):
                kept.append(stmt)
            elif self._keeps_its_value(stmt, rest, scope):
                rest = [substitute(each, {stmt.var: stmt.value}) for each in rest]
            else:
                scalar = build.new_buffer(stmt.var.name, (), stmt.var.dtype)
                rest = [substitute(each, {stmt.var: build.load(scalar)}) for each in rest]
                rest[:0] = s.AllocBuffer(scalar), s.BufferStore(scalar, (), stmt.value, span=stmt.span)
        kept = with_resets_merged(kept, scope.facts)
        users = Counter(storage for each in kept for storage in self.memory.mentioned(each))
        unshared = {storage for storage, count in users.items() if count == 1}
        variables = [axis.var for axis in scope.axes]
        if find_dependence_across(variables, s.sequence(*kept), scope.facts, self.memory.owners, unshared):
            raise NotStages("one iteration depends on another")
        for stmt in kept:
            self.read(stmt, scope)

    def _keeps_its_value(self, binding: s.Bind, later: list[s.Stmt], scope: _Scope) -> bool:
        """Whether a named value may as well be computed wherever `later` uses it."""
        value = binding.value
        if has_effect(value) or tree_size(value) > LARGEST_EXPRESSION:
            return False
        loads = loads_and_stores(value, scope.facts)
        if may_fail(value) or not all(is_in_bounds(each.element, each.path.facts) for each in loads):
            # Its error must still be raised, so the next store must be sure to compute it.
            stores = (each for each in later if isinstance(each, s.BufferStore))
            if not any(binding.var in always_evaluated(each.value) for each in stores):
                return False
        uses = [at for at, each in enumerate(later, 1) if binding.var in walk(each)]
        later = later[: max(uses, default=0)]
        if later and isinstance(later[-1], s.BufferStore):
            later = later[:-1]  # It stores only once it has read.
        reads, is_costly = self.memory.mentioned(value), cycles(value) > 2 and not is_index(value)
        return not any(
            reads & self.memory.written(each) or (is_costly and isinstance(each, s.For)) for each in later
        )

    def _without_allocation(self, buffer: Buffer, later: list[s.Stmt], scope: _Scope) -> list[s.Stmt]:
        """`later` with one buffer for all iterations in place of one for each."""
        if not is_compact(buffer) or any(
            isinstance(each, BufferData) for stmt in later for each in walk(stmt)
        ):
            raise NotStages("it takes views of a buffer")
        shape = [self.stores.widened(size, scope.facts) for size in buffer.shape]
        wide = build.new_buffer(buffer.name, [*(axis.extent for axis in scope.axes), *shape], buffer.dtype)
        size = points(scope.axes) * estimate(build.product(shape))
        if all(build.constant(each) is not None for each in wide.shape):
            is_small = size <= _LARGEST_EXPANSION
        else:  # It must be no larger than an array that the nest already has.
            sizes = Counter(size for size in map(scope.facts.polynomial, wide.shape) if size != 1)
            is_small = any(sizes <= shape for shape in self.shapes)
        if used(scope.axes, *shape) or not is_small:
            raise NotStages("splitting it would need a large temporary")
        if not any(isinstance(each, s.For) for stmt in later for each in walk(stmt)):
            raise NotStages("its statements share scalars")
        if not all(self.outside.proves(build.ge(each, 0)) for each in wide.shape):
            raise NotStages("a loop's length may be negative")
        uses = (each for each in loads_and_stores(s.sequence(*later), scope.facts) if each.buffer is buffer)
        if not all(is_in_bounds(each.element, each.path.ranges) for each in uses):
            raise NotStages(f"an index of `{buffer.name}` may be out of bounds")
        self.buffers.append(wide)
        prefix = tuple(axis.var for axis in scope.axes)

        def widen(access: BufferLoad | s.BufferStore) -> Node:
            return (
                access.replace(buffer=wide, indices=prefix + access.indices)
                if access.buffer is buffer
                else access
            )

        return [rewrite(each, {BufferLoad: widen, s.BufferStore: widen}) for each in later]


def _stores(init: s.Stmt | None) -> list[s.BufferStore]:
    stores = [each for each in s.statements(init) if isinstance(each, s.BufferStore)]
    if len(stores) < len(s.statements(init)):
        raise NotStages("its `init` is more than stores")
    return stores
