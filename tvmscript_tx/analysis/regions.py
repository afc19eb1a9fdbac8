"""The parts of buffers that a block reads and writes."""

from __future__ import annotations

from collections.abc import Iterable

from tvmscript_tx.analysis.arithmetic import SIZE_FACTS, Facts
from tvmscript_tx.ir import build
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.buffer import Buffer, BufferLoad, BufferRegion
from tvmscript_tx.ir.expr import Broadcast, Expr, IntImm, Let, Ramp, Range, Var
from tvmscript_tx.ir.intrinsics import ADDRESS_OF
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.traversal import children, defined_by, free_vars

Regions = tuple[BufferRegion, ...]
Box = tuple[Range, ...]


def accessed_regions(block: s.Block) -> tuple[Regions, Regions]:
    """Boxes that cover what `block` reads and what it writes, one for each buffer from outside it.

    A buffer whose address is taken is both read and written, as a whole. A block with an `init` does not
    count its accumulators as read. Nested blocks are taken at their word.
    """
    accesses = _Accesses(block)
    accesses.collect(s.sequence(block.init, block.body))
    reads, writes = accesses.reads, accesses.writes
    if block.init is not None:
        reads = {buffer: box for buffer, box in reads.items() if buffer not in writes}
    return tuple(map(BufferRegion, reads, reads.values())), tuple(map(BufferRegion, writes, writes.values()))


def whole(buffer: Buffer) -> Box:
    """Every element of `buffer`."""
    return tuple(map(_whole_axis, buffer.shape))


def _whole_axis(extent: Expr) -> Range:
    return Range(build.const(0, extent.dtype), extent)


class _Accesses:
    def __init__(self, block: s.Block) -> None:
        self.reads: dict[Buffer, Box] = {}
        self.writes: dict[Buffer, Box] = {}
        self.inner: set[Var] = set(block.alloc_buffers)
        """What is defined inside the block, and so cannot appear in its regions."""
        self.sources = {match.buffer: match.source for match in block.match_buffers}
        self.pending: list[tuple[s.Stmt, Facts]] = []

    def collect(self, body: s.Stmt) -> None:
        self.pending.append((body, SIZE_FACTS))
        while self.pending:
            self._statement(*self.pending.pop())

    def _statement(self, stmt: s.Stmt, facts: Facts) -> None:
        if isinstance(stmt, s.Block):
            self._nested_block(stmt, facts)
            return
        if isinstance(stmt, s.Seq):
            steps = []
            for each in stmt.stmts:
                steps.append((each, facts))
                if isinstance(each, s.Bind):
                    facts = facts.with_value(each.var, each.value)
            self.pending += reversed(steps)
            return
        if isinstance(stmt, s.BufferStore):
            self._expressions(
                [stmt.value, *stmt.indices, *([stmt.predicate] if stmt.predicate else [])], facts
            )
            self._record(self.writes, stmt.buffer, map(Range, stmt.indices), facts)
            return
        self.inner.update(defined_by(stmt))
        parts = children(stmt)
        self._expressions([part for part in parts if not isinstance(part, s.Stmt)], facts)
        if isinstance(stmt, s.For):
            facts = facts.with_loop(stmt)
        elif isinstance(stmt, s.LaunchThread):
            facts = facts.with_range(stmt.var, 0, stmt.extent)
        self.pending += [(part, facts) for part in reversed(parts) if isinstance(part, s.Stmt)]

    def _nested_block(self, block: s.Block, facts: Facts) -> None:
        for axis in block.axes:
            self.inner.add(axis.var)
            if axis.value is not None:
                self._expressions([axis.value], facts)
                facts = facts.with_value(axis.var, axis.value)
        if block.predicate is not None:
            self._expressions([block.predicate], facts)
        self.inner.update(block.alloc_buffers, [match.buffer for match in block.match_buffers])
        for boxes, regions in (self.reads, block.reads), (self.writes, block.writes):
            for region in regions:
                self._record(boxes, region.buffer, region.region, facts)

    def _expressions(self, roots: list[Node], facts: Facts) -> None:
        stack, seen = roots[::-1], set[Node]()
        while stack:
            part = stack.pop()
            if part in seen:
                continue
            seen.add(part)
            if isinstance(part, BufferLoad):
                self._record(self.reads, part.buffer, map(Range, part.indices), facts)
                stack += children(part)[:0:-1]
                continue
            if isinstance(part, Let):
                self.inner.add(part.var)
            below = children(part)
            if getattr(part, "op", None) is ADDRESS_OF:
                stack += [each.buffer for each in below if isinstance(each, BufferLoad)]
            if isinstance(part, Buffer):
                self._record(self.reads, part, whole(part), facts)
                self._record(self.writes, part, whole(part), facts)
            stack += below[::-1]

    def _record(
        self, boxes: dict[Buffer, Box], buffer: Buffer, ranges: Iterable[Range], facts: Facts
    ) -> None:
        while buffer in self.sources:
            buffer, ranges = self.sources[buffer].buffer, self.sources[buffer].region
        if buffer in self.inner:
            return
        box = tuple(
            self._relaxed(each, extent, facts) for each, extent in zip(ranges, buffer.shape, strict=True)
        )
        boxes[buffer] = tuple(map(_hull, boxes[buffer], box, buffer.shape)) if buffer in boxes else box

    def _relaxed(self, axis: Range, extent: Expr, facts: Facts) -> Range:
        """A range that covers `axis` whatever the inner variables and the lanes are."""
        start = axis.start
        if start.dtype.is_vector:
            scalar = _lane_range(start)
            return _whole_axis(extent) if scalar is None else self._relaxed(scalar, extent, facts)
        if not self.inner or self.inner.isdisjoint(free_vars(axis)):
            return axis
        first = facts.bounds(start, self.inner)
        last = first if axis.stop is None else facts.bounds(_last(axis), self.inner)
        return _whole_axis(extent) if first is None or last is None else _between(first[0], last[1])


def _lane_range(index: Expr) -> Range | None:
    if isinstance(index, Broadcast):
        return Range(index.value)
    if not isinstance(index, Ramp) or index.scalable or not isinstance(index.stride, IntImm):
        return None
    ends = index.base, build.add(index.base, index.stride.value * (index.lanes - 1))
    return _between(*(ends if index.stride.value >= 0 else ends[::-1]))


def _last(axis: Range) -> Expr:
    return axis.start if axis.stop is None else build.sub(axis.stop, 1)


def _between(first: Expr, last: Expr) -> Range:
    if SIZE_FACTS.equal(first, last):
        return Range(first)
    return Range(*build.matched(first, SIZE_FACTS.simplify(build.add(last, 1))))


def _hull(a: Range, b: Range, extent: Expr) -> Range:
    if a.start is b.start and a.stop is b.stop:
        return a
    before, after = SIZE_FACTS.difference(b.start, a.start), SIZE_FACTS.difference(_last(b), _last(a))
    if before is None or after is None:
        return _whole_axis(extent)
    if before >= 0 >= after:
        return a
    return _between((a if before >= 0 else b).start, _last(a if after <= 0 else b))
