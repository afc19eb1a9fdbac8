"""Steps that give one block a cache whose indices are a map of the block's axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import conjuncts
from tvmscript_tx.analysis.index_maps import MappedShape, solve_indices
from tvmscript_tx.analysis.queries import defined_in, is_pure, variables_in
from tvmscript_tx.ir import build
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.index_map import IndexMap
from tvmscript_tx.ir.traversal import free_vars, with_fresh_definitions
from tvmscript_tx.tir.schedule.blocks import check_complete_or_reduction_block, footprint
from tvmscript_tx.tir.schedule.boxes import nest, predicate_of
from tvmscript_tx.tir.schedule.caches import check_storage_scope, copy_block
from tvmscript_tx.tir.schedule.cursor import BlockCursor, Edit
from tvmscript_tx.tir.schedule.errors import ScheduleError
from tvmscript_tx.tir.schedule.indexing import always_accesses, domain_extents, elements_of, point_of
from tvmscript_tx.tir.schedule.instruction import Arguments, instruction
from tvmscript_tx.tir.schedule.inverses import axis_loops
from tvmscript_tx.tir.schedule.operands import check_operands, read_index_map
from tvmscript_tx.tir.schedule.scopes import (
    BlockScope,
    check_independent,
    facts_with_terms,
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


def _with_map(normalize: Callable[[Arguments], Arguments]) -> Callable[[dict[str, Any]], Arguments]:
    def both(arguments: dict[str, Any]) -> Arguments:
        axes = tuple(axis.var for axis in arguments["block"].stmt.axes)
        return {**normalize(arguments), "index_map": read_index_map(arguments["index_map"], axes)}

    return both


@instruction("ReindexCacheRead", "block", normalize=_with_map(normalize_read_index))
def reindex_cache_read(
    block: BlockCursor, read_buffer_index: int, storage_scope: str, index_map: IndexMap
) -> Edit:
    """Have a block read the one element that it needs of a buffer from a cache, at `index_map(*axes)`."""
    scope, buffer = BlockScope(block), block.stmt.reads[read_buffer_index].buffer
    scope.check_plain_flow([buffer], ())
    writer, place = only_writer(scope, buffer), Place(scope.opening, [])
    if writer is not None and scope.precedes(writer, block):
        place = place_between(scope, writer, block)
    elif writer is not None and (writer.stmt is block.stmt or find_carried(buffer, block, writer)):
        raise ScheduleError(f"{writer} may write `{buffer.name}` between the copy and its use", writer.stmt)
    source, cached = _elements(scope, block, buffer, block.stmt.body, storage_scope, index_map)
    return _add_stage(
        scope, block, place, source, cached, copy_block(cached.buffer.name, source, cached, block.stmt)
    )


@instruction("ReindexCacheWrite", "block", normalize=_with_map(normalize_write_index))
def reindex_cache_write(
    block: BlockCursor, write_buffer_index: int, storage_scope: str, index_map: IndexMap
) -> Edit:
    """Have a block write its one element of a buffer to a cache, at `index_map(*axes)`, to be copied back."""
    stmt = block.stmt
    scope, buffer = BlockScope(block), stmt.writes[write_buffer_index].buffer
    scope.check_plain_flow((), [buffer])
    source, cached = _elements(scope, block, buffer, stmt.init or stmt.body, storage_scope, index_map)
    check_complete_or_reduction_block(block)
    check_independent(block)
    if stmt.init is not None and (buffer in footprint(stmt.init).reads or not reduces_whole_domain(block)):
        raise ScheduleError(f"{block} may use what `{buffer.name}` held before, which a cache lacks", stmt)
    readers = [each for each in scope.readers(buffer) if each.stmt is not stmt]
    place = place_of_write_back(scope, block, buffer, readers)
    return _add_stage(
        scope, block, place, source, cached, copy_block(cached.buffer.name, cached, source, stmt)
    )


def _elements(
    scope: BlockScope,
    block: BlockCursor,
    buffer: ir.Buffer,
    first: ir.Stmt,
    storage_scope: str,
    index_map: IndexMap,
) -> tuple[ir.BufferLoad, ir.BufferLoad]:
    """The element of `buffer` that an instance uses, as `first` surely does, and its place in a cache."""
    stmt = block.stmt
    check_storage_scope(storage_scope, stmt)
    check_operands(index_map, block, scope.root)
    elements = elements_of(stmt, buffer)
    if not always_accesses(first, buffer) or not all(
        structural_equal(each.indices, elements[0].indices) and all(map(is_pure, each.indices))
        for each in elements
    ):
        raise ScheduleError(f"{block} does not always use the same one element of `{buffer.name}`", stmt)
    if stmt.predicate is not None and buffer in variables_in(stmt.predicate):
        raise ScheduleError(f"the predicate of {block} reads `{buffer.name}`", stmt.predicate)
    try:
        shape = MappedShape(index_map, domain_extents(block), block.facts).shape
    except ValueError as error:
        raise ScheduleError(str(error), stmt) from None
    cache = ir.Buffer(
        f"{buffer.name}_{storage_scope}",
        ir.BufferType(shape, buffer.dtype, scope=storage_scope),
        span=buffer.span,
    )
    source = ir.BufferLoad(buffer, elements[0].indices)
    cached = ir.BufferLoad(cache, tuple(index_map.apply([axis.var for axis in stmt.axes])))
    for axis in stmt.axes:
        if (axis.var in variables_in(source)) != (axis.var in variables_in(cached)):
            raise ScheduleError(
                f"`{axis.var.name}` must index both `{buffer.name}` and its cache, or neither", elements[0]
            )
    used = [each for each in axis_loops(stmt) if each.var in variables_in(cached)]
    if solve_indices(used, cached.indices, cached.indices, block.facts) is None:
        raise ScheduleError(f"the map may give two elements of `{buffer.name}` one place in the cache", stmt)
    return source, cached


def _add_stage(
    scope: BlockScope,
    block: BlockCursor,
    place: Place,
    source: ir.BufferLoad,
    cached: ir.BufferLoad,
    copy: ir.Block,
) -> Edit:
    """`copy` gets those of the block's axes and loops that choose the element."""
    stmt = block.stmt
    axes = [each.replace(kind=ir.AxisKind.SPATIAL) for each in stmt.axes if each.var in variables_in(cached)]
    used = {var for each in axes for var in variables_in(each)}
    inner = [each.stmt for each in block.loops[len(place.loops) :]]
    kept, dropped = (
        [each for each in inner if each.var in used],
        [each for each in inner if each.var not in used],
    )
    predicate = _predicate_without(block, dropped)
    loops = [each.replace(kind=ir.ForKind.SERIAL, thread=None, annotations={}) for each in kept]
    stage = nest(loops, copy.replace(axes=axes, predicate=predicate))
    route = scope.route(block)
    is_conditional = not all(isinstance(each, ir.For | ir.Seq) for each in route[:-1])
    unknown = (defined_in(scope.body) & scope.hidden).difference(place.loops).intersection(free_vars(stage))
    is_loaded = not all(
        is_pure(each) for each in (*axes, *(loop.replace(body=ir.sequence()) for loop in inner))
    )
    if is_conditional or unknown or is_loaded or not is_pure(build.or_true(predicate)):
        raise ScheduleError(f"which instances of {block} run cannot be known where its cache is copied", stmt)
    stage = with_fresh_definitions(stage)

    def redirect(access: ir.BufferLoad | ir.BufferStore) -> ir.Node:
        is_source = access.buffer is source.buffer
        return access.replace(buffer=cached.buffer, indices=cached.indices) if is_source else access

    def redeclare(region: ir.BufferRegion) -> ir.Node:
        return point_of(cached.buffer, cached.indices) if region.buffer is source.buffer else region

    user = ir.rewrite(stmt, {ir.BufferLoad: redirect, ir.BufferStore: redirect, ir.BufferRegion: redeclare})
    return Edit(insert_stages(scope, cached.buffer, {stmt: user}, [(place, stage)]), block_in(stage))


def _predicate_without(block: BlockCursor, dropped: Sequence[ir.For]) -> ir.Expr | None:
    """The conditions on the other loops. The rest must let the first iteration of `dropped` through."""
    starts, parts = (
        {each.var: each.start for each in dropped},
        list(conjuncts(build.or_true(block.stmt.predicate))),
    )
    kept = [each for each in parts if variables_in(each).isdisjoint(starts)]
    needed = [
        *(each for each in parts if each not in kept),
        *(build.lt(each.start, each.stop) for each in dropped),
    ]
    if predicate_of((ir.substitute(each, starts) for each in needed), facts_with_terms(block)) is not None:
        raise ScheduleError(f"{block} may skip elements, which a copy of its cache would not", block.stmt)
    return predicate_of(kept, block.facts)
