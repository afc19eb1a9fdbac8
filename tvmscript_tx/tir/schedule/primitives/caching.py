"""Steps that put a cache, and a stage that copies to or from it, between blocks and a buffer."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import READ, WRITE
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.tir.schedule.blocks import is_reduction_block
from tvmscript_tx.tir.schedule.boxes import Box, Interval, contains, hull, intersect, shape_box
from tvmscript_tx.tir.schedule.caches import Cache
from tvmscript_tx.tir.schedule.cursor import BlockCursor, Edit
from tvmscript_tx.tir.schedule.errors import ScheduleError
from tvmscript_tx.tir.schedule.instruction import instruction
from tvmscript_tx.tir.schedule.scopes import (
    BlockScope,
    find_carried,
    reduces_whole_domain,
)
from tvmscript_tx.tir.schedule.staging import (
    Place,
    block_in,
    insert_stages,
    normalize_read_index,
    normalize_write_index,
    only_writer,
    place_between,
    place_of_write_back,
)
from tvmscript_tx.tir.schedule.sweeps import Sweep, accesses, sweeps


@instruction("CacheRead", "block", "*consumer_blocks", normalize=normalize_read_index)
def cache_read(
    block: BlockCursor,
    read_buffer_index: int,
    storage_scope: str,
    consumer_blocks: Sequence[BlockCursor] | None = None,
) -> Edit:
    """Copy a buffer that a block reads to a cache, for `consumer_blocks` or else for all its readers."""
    scope, buffer = BlockScope(block), block.stmt.reads[read_buffer_index].buffer
    scope.check_plain_flow([buffer], ())
    writer = only_writer(scope, buffer)
    readers = _readers_of_one_version(scope, block, buffer, writer, consumer_blocks)
    reads = sweeps(readers, buffer, READ)
    if writer is not None and scope.precedes(writer, readers[0]):
        place = place_between(scope, writer, readers[0])
        box = _box_to_fetch(scope, writer, buffer, reads, place)
    else:
        place = Place(scope.opening, [])
        box = _box_of_input(scope, block, buffer, reads)
    cache = Cache(scope, buffer, storage_scope, block.facts, None if place.loops else box, readers)
    stage = cache.fill(box)
    return Edit(insert_stages(scope, cache.buffer, cache.redirect_users(), [(place, stage)]), block_in(stage))


@instruction("CacheWrite", "block", "*consumer_blocks", normalize=normalize_write_index)
def cache_write(
    block: BlockCursor,
    write_buffer_index: int,
    storage_scope: str,
    consumer_blocks: Sequence[BlockCursor] | None = None,
) -> Edit:
    """Have a block write to a cache, which is then copied to its buffer. `consumer_blocks` read the cache.

    If the block reads old values, or may leave some as they are, the cache is filled first.
    """
    scope, buffer = BlockScope(block), block.stmt.writes[write_buffer_index].buffer
    scope.check_plain_flow((), [buffer])
    only_writer(scope, buffer)
    readers = [each for each in scope.readers(buffer) if each.stmt is not block.stmt]
    consumers = _chosen(scope, readers, consumer_blocks or ())
    place = place_of_write_back(scope, block, buffer, [each for each in readers if each not in consumers])
    if consumers and not scope.is_local(buffer) and not _reads_only_results(scope, block, consumers, buffer):
        raise ScheduleError(
            f"{block} may not write all of `{buffer.name}` that is read of the cache", block.stmt
        )

    facts, writes = block.facts, sweeps([block], buffer, WRITE)
    written = _outer_box(writes, buffer, place, block)
    used = _outer_box([*writes, *sweeps([block], buffer, READ)], buffer, place, block)
    held = hull([used, *(each.outer_box(()) for each in sweeps(consumers, buffer, READ))], facts)
    cache = Cache(scope, buffer, storage_scope, facts, None if place.loops else held, [block, *consumers])
    stages = [(place, cache.flush(written))]
    if not scope.is_local(buffer) and not _replaces_all(scope, block, buffer, written, place):
        route = scope.route(block)
        anchor = next(each for each in _siblings(place, route) if each in route)
        stages.append((Place(anchor, place.loops), cache.fill(used, name=f"{cache.buffer.name}_load")))
    return Edit(insert_stages(scope, cache.buffer, cache.redirect_users(), stages), block_in(stages[0][1]))


@instruction("CacheInplace", "block", gives_list=True, normalize=normalize_read_index)
def cache_inplace(block: BlockCursor, read_buffer_index: int, storage_scope: str) -> Edit:
    """Have each instance of a block update a cache, with a copy to it before and a copy from it after."""
    scope, buffer = BlockScope(block), block.stmt.reads[read_buffer_index].buffer
    scope.check_plain_flow([buffer], ())
    if not (writes := sweeps([block], buffer, WRITE)):
        raise ScheduleError(f"{block} does not write `{buffer.name}`; use `cache_read`", block.stmt)
    place = Place(block.stmt, [each.stmt.var for each in block.loops])
    written = _outer_box(writes, buffer, place, block)
    used = _outer_box([*writes, *sweeps([block], buffer, READ)], buffer, place, block)
    cache = Cache(scope, buffer, storage_scope, block.facts, None, [block])
    stages = [(place, cache.fill(used)), (place._replace(is_after=True), cache.flush(written))]
    return Edit(
        insert_stages(scope, cache.buffer, cache.redirect_users(), stages),
        [block_in(stage) for _, stage in stages],
    )


def _chosen(
    scope: BlockScope, readers: list[BlockCursor], wanted: Sequence[BlockCursor]
) -> list[BlockCursor]:
    for each in wanted:
        if not any(each.stmt is stage.stmt for stage in scope.stages):
            raise ScheduleError(f"{each} is not in the same block scope as the cache", each.stmt)
    return [each for each in readers if any(each.stmt is other.stmt for other in wanted)]


def _readers_of_one_version(
    scope: BlockScope,
    block: BlockCursor,
    buffer: ir.Buffer,
    writer: BlockCursor | None,
    wanted: Sequence[BlockCursor] | None,
) -> list[BlockCursor]:
    """The blocks that will read the cache. They all come before the writer, or all after it."""
    readers = _chosen(scope, scope.readers(buffer), wanted) if wanted else scope.readers(buffer)
    if not readers:
        raise ScheduleError(f"none of the `consumer_blocks` reads `{buffer.name}`", block.stmt)
    if writer is None:
        return readers
    first = readers[0] if wanted else block
    is_after, kept = scope.precedes(writer, first), []
    for reader in readers:
        is_other_version = reader.stmt is writer.stmt or scope.precedes(writer, reader) != is_after
        if not is_other_version and (is_after or not find_carried(buffer, reader, writer)):
            kept.append(reader)
        elif wanted or reader.stmt is block.stmt:
            raise ScheduleError(
                f"{writer} may write `{buffer.name}` between the copy and a read by {reader}", writer.stmt
            )
    return kept


def _siblings(place: Place, route: Sequence[ir.Stmt]) -> Sequence[ir.Stmt]:
    """The statements of the sequence, on `route`, that holds `place`."""
    return next(ir.statements(each) for each in route if place.anchor in ir.statements(each))


def _outer_box(uses: Sequence[Sweep], buffer: ir.Buffer, place: Place, block: BlockCursor) -> Box:
    boxes = [each.outer_box(place.loops) for each in uses]
    return hull(boxes or [shape_box(buffer, block.facts)], block.facts)


def _box_of_input(scope: BlockScope, block: BlockCursor, buffer: ir.Buffer, reads: list[Sweep]) -> Box:
    """All that the scope declares it reads, unless a predicate within the block says that less is."""
    facts, whole = block.facts, shape_box(buffer, block.facts)
    boxes = [each.outer_box(()) for each in reads]
    if boxes and any(each.predicate is not None for each in ir.find(block.stmt.body, ir.Block)):
        return hull(boxes, facts)
    declared = [each.region for each in scope.root.stmt.reads if each.buffer is buffer]
    stated = [[Interval.of(axis, facts) for axis in region] for region in declared]
    if not stated or not all(span.extent.is_transparent and span.first.is_transparent for span in stated[0]):
        return whole
    return intersect(hull([stated[0], *boxes], facts), whole, facts)


def _box_to_fetch(
    scope: BlockScope, writer: BlockCursor, buffer: ir.Buffer, reads: list[Sweep], place: Place
) -> Box:
    """What was just written, and whatever else the readers need."""
    writes, facts = sweeps([writer], buffer, WRITE), writer.facts
    if not place.loops:
        return _outer_box([*writes, *reads], buffer, place, writer)
    box = _outer_box(writes, buffer, place, writer)
    for read in () if scope.is_local(buffer) else reads:
        shared = [loop.var for loop in read.loops if loop.var in place.loops]
        needed = read.outer_box(shared)
        if not any(contains(each.inner_box(shared), needed, facts) for each in writes):
            raise ScheduleError(f"`{buffer.name}` may be read where {writer} has not written it", writer.stmt)
    return box


def _replaces_all(scope: BlockScope, block: BlockCursor, buffer: ir.Buffer, box: Box, place: Place) -> bool:
    """Whether the block writes each element of `box`, and reads none that it has not written."""
    writes = sweeps([block], buffer, WRITE)
    is_covered = any(contains(each.inner_box(place.loops), box, block.facts) for each in writes)
    return is_covered and _reads_only_results(scope, block, [], buffer)


def _reads_only_results(
    scope: BlockScope, block: BlockCursor, consumers: list[BlockCursor], buffer: ir.Buffer
) -> bool:
    """Whether each element that `block` or `consumers` read has been written by `block`."""
    if not all(scope.precedes(block, each) for each in consumers):
        return False
    writes: list[Sweep] = []
    own = accesses(block, buffer, _with_inits_first(block))
    for kind, use in (*own, *((READ, each) for each in sweeps(consumers, buffer, READ))):
        if kind is WRITE:
            writes.append(use)
        elif not any(_is_written_first(each, use) for each in writes):
            return False
    return True


def _with_inits_first(block: BlockCursor) -> ir.Stmt:
    """The block as if each `init` that is sure to come before its updates ran in every instance."""
    blocks = (each for each in (block, *block.descendants()) if isinstance(each, BlockCursor))
    sure = {each.stmt.identity for each in blocks if is_reduction_block(each) and reduces_whole_domain(each)}

    def unguard(stmt: ir.Block) -> ir.Block:
        return (
            stmt.replace(init=None, body=ir.sequence(stmt.init, stmt.body)) if stmt.identity in sure else stmt
        )

    return ir.rewrite(block.stmt, {ir.Block: unguard})


def _is_written_first(write: Sweep, read: Sweep) -> bool:
    """Whether `write`, which is earlier in the text, covers `read` in each iteration of common loops."""
    shared = {loop.var for loop in write.loops} & {loop.var for loop in read.loops}
    given = [each for each in read.guards if each is not None]
    guards = [each for each in write.guards if not any(structural_equal(each, other) for other in given)]
    is_shared = all(loop.var in shared for loop in write.loops)
    covered = (write._replace(guards=guards) if is_shared else write).inner_box(shared)
    return contains(covered, read.outer_box(shared), read.facts) or contains(
        covered, read.reach(shared), read.facts
    )
