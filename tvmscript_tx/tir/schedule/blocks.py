"""What a block is to the other blocks of its scope. Both what it declares and what it accesses count."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.ir.traversal import defined_by
from tvmscript_tx.tir.schedule.cursor import BlockCursor
from tvmscript_tx.tir.schedule.errors import ScheduleError


class Footprint(NamedTuple):
    """The buffers from outside a statement that it reads and writes, as ordered sets."""

    reads: dict[ir.Buffer, None]
    writes: dict[ir.Buffer, None]


def footprint(stmt: ir.Stmt) -> Footprint:
    """A pointer that is handed on may be written through, unless a block declares what it does there."""
    reads: list[ir.Buffer] = []
    writes: list[ir.Buffer] = []
    pointers: list[ir.Buffer] = []
    sources: dict[ir.Buffer, ir.Buffer] = {}
    own: set[ir.Var] = set()
    for each in ir.walk(stmt):
        own.update(defined_by(each))
        if isinstance(each, ir.Block):
            reads += (region.buffer for region in each.reads)
            writes += (region.buffer for region in each.writes)
        elif isinstance(each, ir.MatchBuffer):
            sources[each.buffer] = sources.get(each.source.buffer, each.source.buffer)
        elif isinstance(each, ir.BufferLoad | ir.BufferStore | ir.BufferData):
            {ir.BufferLoad: reads, ir.BufferStore: writes}.get(type(each), pointers).append(each.buffer)

    def outer(buffers: Iterable[ir.Buffer]) -> dict[ir.Buffer, None]:
        return {source: None for each in buffers if (source := sources.get(each, each)) not in own}

    read, written = outer(reads), outer(writes)
    undeclared = {each: None for each in outer(pointers) if each not in read and each not in written}
    return Footprint(read | undeclared, written | undeclared)


def siblings(block: BlockCursor) -> tuple[list[BlockCursor], list[BlockCursor]]:
    """The other blocks of its scope: those before it, and those after it."""
    blocks = block.scope_root.child_blocks
    position = [each.stmt.identity for each in blocks].index(block.stmt.identity)
    return blocks[:position], blocks[position + 1 :]


def producers(block: BlockCursor) -> list[BlockCursor]:
    """The earlier blocks of its scope that write what it reads or writes."""
    reads, writes = footprint(block.stmt)
    return [each for each in siblings(block)[0] if footprint(each.stmt).writes.keys() & (reads | writes)]


def consumers(block: BlockCursor) -> list[BlockCursor]:
    """The later blocks of its scope that read or write what it writes."""
    written = footprint(block.stmt).writes.keys()
    return [each for each in siblings(block)[1] if any(written & used for used in footprint(each.stmt))]


def is_output_block(block: BlockCursor) -> bool:
    """Whether it writes a buffer that outlives its scope."""
    return not footprint(block.stmt).writes.keys() <= set(block.scope_root.stmt.alloc_buffers)


def check_complete_block(block: BlockCursor) -> None:
    """Its axes are spatial, it alone writes its results in its scope, and it does not read them."""
    if reason := _why_not_complete(block):
        raise ScheduleError(f"{block} is not a complete block: {reason}", block.stmt)


def check_reduction_block(block: BlockCursor) -> None:
    """It has an `init`, it alone writes its results in its scope, and no reduce axis indexes them."""
    if reason := _why_not_reduction(block):
        raise ScheduleError(f"{block} is not a reduction block: {reason}", block.stmt)


def check_complete_or_reduction_block(block: BlockCursor) -> None:
    (check_complete_block if block.stmt.init is None else check_reduction_block)(block)


def is_complete_block(block: BlockCursor) -> bool:
    return _why_not_complete(block) is None


def is_reduction_block(block: BlockCursor) -> bool:
    return _why_not_reduction(block) is None


def axes_of(block: ir.Block, kind: ir.AxisKind) -> list[ir.BlockAxis]:
    return [axis for axis in block.axes if axis.kind is kind]


def _why_not_complete(block: BlockCursor) -> str | None:
    for axis in block.stmt.axes:
        if axis.kind is not ir.AxisKind.SPATIAL:
            return f"`{axis.var.name}` is a {axis.kind.value} axis"
    reads, writes = footprint(block.stmt)
    if updated := [each for each in writes if each in reads]:
        return f"it both reads and writes `{updated[0].name}`"
    return _other_writer(block)


def _why_not_reduction(block: BlockCursor) -> str | None:
    stmt = block.stmt
    if stmt.init is None:
        return "it has no `T.init()`"
    for axis in stmt.axes:
        if axis.kind not in (ir.AxisKind.SPATIAL, ir.AxisKind.REDUCE):
            return f"`{axis.var.name}` is a {axis.kind.value} axis"
    reduced = {axis.var for axis in axes_of(stmt, ir.AxisKind.REDUCE)}
    written = footprint(stmt).writes
    for store in ir.find(stmt, ir.BufferStore):
        used = (var for index in store.indices for var in ir.find(index, ir.Var) if var in reduced)
        if store.buffer in written and (var := next(used, None)) is not None:
            return f"its reduce axis `{var.name}` indexes `{store.buffer.name}`, which it writes"
    return _other_writer(block)


def _other_writer(block: BlockCursor) -> str | None:
    written = footprint(block.stmt).writes
    rest = ir.rewrite(block.scope_root.stmt.body, replacing={block.stmt: ir.sequence()})
    for buffer in footprint(rest).writes:
        if buffer in written:
            others = (each for side in siblings(block) for each in side)
            writer = next((each for each in others if buffer in footprint(each.stmt).writes), "other code")
            return f"{writer} also writes `{buffer.name}`"
    return None
