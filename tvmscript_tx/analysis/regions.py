"""The parts of buffers that a block reads and writes."""

from __future__ import annotations

from tvmscript_tx.analysis.accesses import (
    ARGUMENT,
    READ,
    WRITE,
    Access,
    Box,
    collect_accesses,
    last_of,
    whole_axis,
)
from tvmscript_tx.analysis.arithmetic import SIZE_FACTS
from tvmscript_tx.analysis.paths import Path
from tvmscript_tx.analysis.queries import inner_statements
from tvmscript_tx.ir import build
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.buffer import Buffer, BufferLoad, BufferRegion
from tvmscript_tx.ir.expr import Expr, Range, Var
from tvmscript_tx.ir.traversal import defined_by, free_vars

Regions = tuple[BufferRegion, ...]


def infer_regions(block: s.Block) -> s.Block:
    reads, writes = accessed_regions(block)
    return block.replace(reads=reads, writes=writes)


def accessed_regions(block: s.Block) -> tuple[Regions, Regions]:
    """Boxes that cover what `block` reads and what it writes, one for each buffer from outside it.

    A buffer whose address is taken is both read and written, as a whole. A block with an `init` does not
    count its accumulators as read. Nested blocks are taken at their word.
    """
    body = s.sequence(block.init, block.body)
    inner: set[Var] = set(block.alloc_buffers)  # What is defined inside cannot appear in the regions.
    for stmt in inner_statements(body):
        inner.update(defined_by(stmt), (axis.var for axis in stmt.axes) if isinstance(stmt, s.Block) else ())
    sources = {match.buffer: match.source for match in block.match_buffers}
    reads: dict[Buffer, Box] = {}
    writes: dict[Buffer, Box] = {}
    for access in collect_accesses(body, SIZE_FACTS, enter_blocks=False, once=True):
        buffer, box = access.buffer, _normalise(access)
        while buffer in sources:
            buffer, box = sources[buffer].buffer, sources[buffer].region
        if buffer in inner:
            continue
        inner.update(step.var for step in access.path.steps() if isinstance(step, s.Bind))
        box = tuple(
            _relax(axis, size, inner, access.path) for axis, size in zip(box, buffer.shape, strict=True)
        )
        for boxes in {READ: [reads], ARGUMENT: [reads], WRITE: [writes]}.get(access.kind, [reads, writes]):
            boxes[buffer] = tuple(map(_hull, boxes[buffer], box, buffer.shape)) if buffer in boxes else box
    if block.init is not None:
        reads = {buffer: box for buffer, box in reads.items() if buffer not in writes}
    return tuple(map(BufferRegion, reads, reads.values())), tuple(map(BufferRegion, writes, writes.values()))


def _normalise(access: Access) -> Box:
    """Its box, with the ends of the lanes of a ramp in normal form."""
    box, node = access.box, access.node
    if (
        isinstance(node, BufferLoad | s.BufferStore)
        and box
        and box[-1].stop not in (None, access.buffer.shape[-1])
    ):
        return *box[:-1], _between(box[-1].start, last_of(box[-1]))
    return box


def _relax(axis: Range, extent: Expr, inner: set[Var], path: Path) -> Range:
    """A range that covers `axis` whatever the inner variables are."""
    if not inner or inner.isdisjoint(free_vars(axis)):
        return axis
    first = path.ranges.bounds(axis.start, inner)
    last = first if axis.stop is None else path.ranges.bounds(last_of(axis), inner)
    return whole_axis(extent) if first is None or last is None else _between(first[0], last[1])


def _between(first: Expr, last: Expr) -> Range:
    if SIZE_FACTS.equal(first, last):
        return Range(first)
    return Range(*build.match_dtypes(first, SIZE_FACTS.simplify(build.add(last, 1))))


def _hull(a: Range, b: Range, extent: Expr) -> Range:
    if a.start is b.start and a.stop is b.stop:
        return a
    before, after = SIZE_FACTS.difference(b.start, a.start), SIZE_FACTS.difference(last_of(b), last_of(a))
    if before is None or after is None:
        return whole_axis(extent)
    if before >= 0 >= after:
        return a
    return _between((a if before >= 0 else b).start, last_of(a if after <= 0 else b))
