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
from tvmscript_tx.tir.autoschedule.authored import is_pragma
from tvmscript_tx.tir.autoschedule.extract.delinearization import split_fused_loops
from tvmscript_tx.tir.autoschedule.extract.if_conversion import convert_branch, merge_resets
from tvmscript_tx.tir.autoschedule.extract.stores import ExtractionError, StoreReader
from tvmscript_tx.tir.autoschedule.extract.untiling import untile_block
from tvmscript_tx.tir.autoschedule.loops import cycles
from tvmscript_tx.tir.autoschedule.memory import Memory
from tvmscript_tx.tir.autoschedule.stage import (
    LARGEST_EXPRESSION,
    Axis,
    Stage,
    axes_used_by,
    estimate,
    is_countable,
    points,
    tree_size,
)
from tvmscript_tx.tir.autoschedule.summation import reassociate_sum

_DEEPEST_NEST = 40
_LONGEST_BODY = 64
_LARGEST_EXPANSION = 1 << 24  # Elements.


class Extraction(NamedTuple):
    stages: list[Stage]
    buffers: list[Buffer]
    """The temporaries that the stages need in place of those inside the nest."""


class _Position(NamedTuple):
    facts: Facts
    name: str
    axes: tuple[Axis, ...] = ()
    depth: int = 0


def extract(nest: s.Stmt, facts: Facts, memory: Memory) -> Extraction:
    """Raises `ExtractionError`."""
    try:
        return _extract_stages(nest, facts, memory)
    except ExtractionError:
        split = split_fused_loops(nest, facts)
        if split is nest:
            raise
        return _extract_stages(split, facts, memory)


def _extract_stages(nest: s.Stmt, facts: Facts, memory: Memory) -> Extraction:
    reader = _Extractor(memory, facts, nest)
    reader.read(nest, _Position(facts, ""))
    # The stages of one loop share its axis, so moving an expression between them would capture it.
    stages = [*reader.stages[:1], *(each.copy_with_new_axes() for each in reader.stages[1:])]
    return Extraction(stages, reader.buffers)


class _Extractor:
    def __init__(self, memory: Memory, outside: Facts, nest: s.Stmt) -> None:
        self.memory, self.outside = memory, outside
        self.stores = StoreReader(memory, outside)
        self.stages: list[Stage] = []
        self.buffers: list[Buffer] = []
        self.shapes = [
            Counter(map(outside.polynomial, each.shape)) for each in dict.fromkeys(find(nest, Buffer))
        ]

    def read(self, stmt: s.Stmt, position: _Position) -> None:
        position = position._replace(depth=position.depth + 1)
        if position.depth > _DEEPEST_NEST:
            raise ExtractionError("it is nested too deeply")
        if isinstance(stmt, s.For):
            self.read(stmt.body, self._enter_loop(stmt, position))
        elif isinstance(stmt, s.Block):
            self._read_block(stmt, position)
        elif isinstance(stmt, s.AttrStmt) and is_pragma(stmt):
            self.read(stmt.body, position)
        elif isinstance(stmt, s.Seq):
            self._read_sequence(stmt, position)
        elif isinstance(stmt, s.IfThenElse):
            self.read(convert_branch(stmt, position.axes, position.facts), position)
        elif isinstance(stmt, s.BufferStore):
            self.stages.append(self.stores.stage(stmt, position.axes, position.facts, position.name))
        else:
            raise ExtractionError("it has control flow or calls")

    def _enter_loop(self, loop: s.For, position: _Position) -> _Position:
        facts = position.facts
        step = 1 if loop.step is None else build.constant(loop.step)
        if not is_index(loop.var) or step is None or step < 1:
            raise ExtractionError("a loop does not count up by a constant")
        start = facts.polynomial(loop.start)
        length = facts.polynomial(loop.stop) - start
        if not (start.is_transparent and length.is_transparent) or any(
            a.var in length.variables for a in position.axes
        ):
            raise ExtractionError("a loop's length depends on data or on an outer loop")
        if position.axes and (may_fail(loop.start) or may_fail(loop.stop)):
            raise ExtractionError("a loop's length may divide by zero")
        if step > MOST_ELEMENTS or not is_countable(length, facts):
            raise ExtractionError("a loop's length is not bounded by the size of any buffer")
        axis = Axis.new(loop.var.name, build.ceildiv(length.to_expr(INT64), step))
        if axis.size == 1:
            return position._replace(facts=facts.with_value(loop.var, start.to_expr(INT64)))
        facts = facts.with_range(axis.var, 0, axis.extent)
        index_value = build.add(start.to_expr(INT64), build.mul(axis.var, step))
        return position._replace(facts=facts.with_value(loop.var, index_value), axes=(*position.axes, axis))

    def _read_block(self, block: s.Block, position: _Position) -> None:
        if block.match_buffers or not block.realized:
            raise ExtractionError("a block matches a buffer")
        written = position.axes
        block, axes, facts = untile_block(block, written, position.facts)
        for axis in block.axes:
            assert axis.value is not None
            facts = facts.with_value(axis.var, axis.value)
        position = position._replace(facts=facts, name=block.name, axes=axes)
        first = len(self.stages)
        self.read(s.sequence(*map(s.AllocBuffer, block.alloc_buffers), block.body), position)
        reducing = [axis for axis in block.axes if axis.kind is s.AxisKind.REDUCE]
        if reducing or block.init is not None:
            self.stages[first:] = self._apply_reduce_axes(self.stages[first:], block.init, reducing, position)
        untiled = set(axes) - set(written)
        for reduction in (stage.reduction for stage in self.stages[first:]):
            if reduction and reduction.ordered and not untiled.isdisjoint(reduction.axes):
                raise ExtractionError("its author has tiled terms whose order matters")

    def _apply_reduce_axes(
        self, stages: list[Stage], init: s.Stmt | None, reducing: list[s.BlockAxis], position: _Position
    ) -> list[Stage]:
        """The stages of a reduction block, given their first values and their freedom of order."""
        facts = position.facts
        loops = {facts.polynomial(axis.var) - facts.polynomial(axis.domain.start) for axis in reducing}
        declared = [axis for axis in position.axes if facts.polynomial(axis.var) in loops]
        if len(declared) != sum(loop != 0 for loop in loops):
            raise ExtractionError("a reduce axis is not one whole loop")
        firsts = [self.stores.stage(each, (), facts, position.name) for each in _stores(init)]
        written = {self.memory.storage(each.target.buffer) for each in stages}
        if firsts and not len(firsts) == len(stages) == len(written):
            raise ExtractionError("its `init` does not match its updates")
        result = []
        for stage in stages:
            reduction = stage.reduction or self.stores.reduction(stage, (), facts)
            if set(reduction.axes) != set(declared):
                raise ExtractionError("it reduces over other loops than its reduce axes")
            reduction = reduction._replace(ordered=reduction.combine is None)
            if firsts:
                first = next((each for each in firsts if structural_equal(each.target, stage.target)), None)
                if (
                    first is None
                    or reduction.init is not stage.target
                    or axes_used_by(declared, first.value)
                    or any(
                        written & self.memory.accessed_storage(each) for each in (first.value, reduction.term)
                    )
                ):
                    raise ExtractionError("its `init` does not match its updates")
                reduction = reduction._replace(init=first.value, skips_empty=True)
            result.append(reassociate_sum(stage._replace(value=reduction.accumulator, reduction=reduction)))
        return result

    def _read_sequence(self, body: s.Seq, position: _Position) -> None:
        if len(body.stmts) > _LONGEST_BODY:
            raise ExtractionError("its body is long")
        kept: list[s.Stmt] = []
        rest = list(body.stmts)
        while rest:
            stmt = rest.pop(0)
            if isinstance(stmt, s.AllocBuffer):
                rest = self._expand_buffer(stmt.buffer, rest, position)
            elif not isinstance(stmt, s.Bind):
                kept.append(stmt)
            elif self._can_inline(stmt, rest, position):
                rest = [substitute(each, {stmt.var: stmt.value}) for each in rest]
            else:
                scalar = build.new_buffer(stmt.var.name, (), stmt.var.dtype)
                rest = [substitute(each, {stmt.var: build.load(scalar)}) for each in rest]
                rest[:0] = s.AllocBuffer(scalar), s.BufferStore(scalar, (), stmt.value, span=stmt.span)
        kept = merge_resets(kept, position.facts)
        users = Counter(storage for each in kept for storage in self.memory.accessed_storage(each))
        unshared = {storage for storage, count in users.items() if count == 1}
        variables = [axis.var for axis in position.axes]
        if find_dependence_across(variables, s.sequence(*kept), position.facts, self.memory.owners, unshared):
            raise ExtractionError("one iteration depends on another")
        for stmt in kept:
            self.read(stmt, position)

    def _can_inline(self, binding: s.Bind, later: list[s.Stmt], position: _Position) -> bool:
        """Whether a named value may as well be computed wherever `later` uses it."""
        value = binding.value
        if has_effect(value) or tree_size(value) > LARGEST_EXPRESSION:
            return False
        loads = loads_and_stores(value, position.facts)
        if may_fail(value) or not all(is_in_bounds(each.element, each.path.facts) for each in loads):
            # Its error must still be raised, so the next store must be sure to compute it.
            stores = (each for each in later if isinstance(each, s.BufferStore))
            if not any(binding.var in always_evaluated(each.value) for each in stores):
                return False
        uses = [at for at, each in enumerate(later, 1) if binding.var in walk(each)]
        later = later[: max(uses, default=0)]
        if later and isinstance(later[-1], s.BufferStore):
            later = later[:-1]  # It stores only once it has read.
        reads, is_costly = self.memory.accessed_storage(value), cycles(value) > 2 and not is_index(value)
        return not any(
            reads & self.memory.written_storage(each) or (is_costly and isinstance(each, s.For))
            for each in later
        )

    def _expand_buffer(self, buffer: Buffer, later: list[s.Stmt], position: _Position) -> list[s.Stmt]:
        """`later` with one buffer for all iterations in place of one for each."""
        if not is_compact(buffer) or any(
            isinstance(each, BufferData) for stmt in later for each in walk(stmt)
        ):
            raise ExtractionError("it takes views of a buffer")
        shape = [self.stores.widen_index(size, position.facts) for size in buffer.shape]
        wide = build.new_buffer(buffer.name, [*(axis.extent for axis in position.axes), *shape], buffer.dtype)
        size = points(position.axes) * estimate(build.product(shape))
        if all(build.constant(each) is not None for each in wide.shape):
            is_small = size <= _LARGEST_EXPANSION
        else:  # It must be no larger than an array that the nest already has.
            sizes = Counter(size for size in map(position.facts.polynomial, wide.shape) if size != 1)
            is_small = any(sizes <= shape for shape in self.shapes)
        if axes_used_by(position.axes, *shape) or not is_small:
            raise ExtractionError("splitting it would need a large temporary")
        if not any(isinstance(each, s.For) for stmt in later for each in walk(stmt)):
            raise ExtractionError("its statements share scalars")
        if not all(self.outside.proves(build.ge(each, 0)) for each in wide.shape):
            raise ExtractionError("a loop's length may be negative")
        uses = (
            each for each in loads_and_stores(s.sequence(*later), position.facts) if each.buffer is buffer
        )
        if not all(is_in_bounds(each.element, each.path.ranges) for each in uses):
            raise ExtractionError(f"an index of `{buffer.name}` may be out of bounds")
        self.buffers.append(wide)
        prefix = tuple(axis.var for axis in position.axes)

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
        raise ExtractionError("its `init` is more than stores")
    return stores
