"""Steps that give a block other axes, or a buffer that its axes index directly."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import is_in_bounds
from tvmscript_tx.analysis.index_maps import MappedShape, solve_indices
from tvmscript_tx.analysis.queries import defined_in, variables_in
from tvmscript_tx.ir import build
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.index_map import IndexMap
from tvmscript_tx.tir.schedule.accumulators import find_accumulators
from tvmscript_tx.tir.schedule.bindings import covers_domain_once
from tvmscript_tx.tir.schedule.blocks import axes_of, footprint
from tvmscript_tx.tir.schedule.boxes import nest
from tvmscript_tx.tir.schedule.cursor import BlockCursor, Edit
from tvmscript_tx.tir.schedule.errors import ScheduleError
from tvmscript_tx.tir.schedule.indexing import (
    Element,
    always_accesses,
    check_own_nest,
    domain_extents,
    elements_of,
    overwrites,
    place_element,
    point_of,
    simplify_accesses,
    simplify_index,
    spatial_axes,
    spatial_stage,
)
from tvmscript_tx.tir.schedule.instruction import Arguments, instruction
from tvmscript_tx.tir.schedule.inverses import axis_loops
from tvmscript_tx.tir.schedule.nests import check_plain_loop
from tvmscript_tx.tir.schedule.operands import Side, buffer_at, check_operands, normalize_side, read_index_map
from tvmscript_tx.tir.schedule.scopes import BlockScope, edit
from tvmscript_tx.tir.schedule.sweeps import one_instance


def _normalize(arguments: dict[str, Any]) -> Arguments:
    axes = tuple(axis.var for axis in arguments["block"].stmt.axes)
    return {"index_map": read_index_map(arguments["index_map"], axes)}


@instruction("TransformBlockLayout", "block", normalize=_normalize)
def transform_block_layout(block: BlockCursor, index_map: IndexMap) -> Edit:
    """Give a block the axes `index_map(*axes)`, and a new loop for each. The map must be a bijection."""
    stmt, top = block.stmt, block.loops[0] if block.loops else block
    check_own_nest(block, block.loops)
    check_operands(index_map, block, block.scope_root)
    for loop in block.loops:
        check_plain_loop(loop)
    if stmt.predicate is not None or {axis.value for axis in stmt.axes} != {
        each.stmt.var for each in block.loops
    }:
        raise ScheduleError(f"each axis of {block} must be bound to a loop of its own", stmt)
    if not covers_domain_once(block):
        raise ScheduleError(f"the loops of {block} do not go through its domain exactly once", stmt)
    try:
        mapped = MappedShape(index_map, domain_extents(block), top.facts)
    except ValueError as error:
        raise ScheduleError(f"{block} cannot take this layout: {error}", stmt) from None
    if mapped.has_padding() or (found := mapped.invert()) is None:
        raise ScheduleError(f"the map does not pair the instances of {block} with the points of a box", stmt)
    indices = index_map.apply([axis.var for axis in stmt.axes])
    loops = [build.loop(build.variable(f"ax{n}", size.dtype), size) for n, size in enumerate(mapped.shape)]
    axes = [
        axis.replace(kind=_kind_of(block, index, axis.domain))
        for axis, index in zip(spatial_axes(loops, "v"), indices, strict=True)
    ]
    _check_order(block, axes, indices)
    old_values = found[0].apply([axis.var for axis in axes])
    values = {
        axis.var: build.cast(value, axis.var.dtype) for axis, value in zip(stmt.axes, old_values, strict=True)
    }
    values |= {axis.value: values[axis.var] for axis in stmt.axes if isinstance(axis.value, ir.Var)}
    new = ir.substitute(stmt.replace(axes=()), values).replace(axes=axes)
    return Edit(top.replace(nest(loops, simplify_accesses(new, top.facts))))


def _kind_of(block: BlockCursor, index: ir.Expr, domain: ir.Range) -> ir.AxisKind:
    if build.constant(domain.stop) == 1:
        return ir.AxisKind.SPATIAL
    used = variables_in(simplify_index(index, one_instance(block)[1]))
    kind, *others = {axis.kind for axis in block.stmt.axes if axis.var in used}
    if others:
        raise ScheduleError(f"the new axis {index!r} of {block} mixes axes of different kinds", block.stmt)
    return kind


def _check_order(block: BlockCursor, axes: Sequence[ir.BlockAxis], indices: Sequence[ir.Expr]) -> None:
    """Instances may change places only if they are independent, or are terms of one sum."""
    stmt, facts = block.stmt, one_instance(block)[1]
    old = [(axis, axis.var) for loop in block.loops for axis in stmt.axes if axis.value is loop.stmt.var]

    def is_kept(*kinds: ir.AxisKind) -> bool:
        ranks = []
        for digits in old, zip(axes, indices, strict=True):
            rank = build.product(())
            for axis, index in (each for each in digits if each[0].kind in kinds):
                rank = build.add(build.mul(build.sub(rank, 1), axis.domain.extent), build.add(index, 1))
            ranks.append(simplify_index(rank, facts))
        return facts.equal(*ranks)

    if is_kept(*ir.AxisKind):
        return
    for axis in stmt.axes:
        if axis.kind not in (ir.AxisKind.SPATIAL, ir.AxisKind.REDUCE):
            raise ScheduleError(
                f"`{axis.var.name}` of {block} is a {axis.kind.value} axis, which keeps its order", stmt
            )
    BlockScope(block).check_movable(block)
    if not is_kept(ir.AxisKind.REDUCE):
        reduced = {axis.var for axis in axes_of(stmt, ir.AxisKind.REDUCE)}
        is_sum = footprint(stmt).writes.keys() <= find_accumulators(block.loops[0])
        if not is_sum or (stmt.init and reduced & variables_in(stmt.init)):
            raise ScheduleError(
                f"the map reorders the reduce axes of {block}, whose steps do not commute", stmt
            )


@instruction("ReIndex", "block", normalize=normalize_side)
def reindex(block: BlockCursor, buffer: Side) -> Edit:
    """Have a block use a copy of a buffer whose indices are the block's own axes, in their order."""
    stmt, scope, source = block.stmt, BlockScope(block), buffer_at(block, buffer)
    instance, facts = one_instance(block)
    elements, is_read = elements_of(stmt, source), buffer[0] == "read"
    if not elements or not all(structural_equal(each.indices, elements[0].indices) for each in elements):
        raise ScheduleError(f"{block} must access `{source.name}` at one and the same index throughout", stmt)
    element = build.load(source, *place_element(elements[0], source, elements[0].indices, facts).indices)
    used = variables_in(element)
    loops = [each for each in axis_loops(stmt) if each.var in used]
    for var in used & (scope.hidden | defined_in(stmt)) - {axis.var for axis in stmt.axes}:
        raise ScheduleError(
            f"the index of `{source.name}` uses `{var.name}`, which is not an axis of {block}", stmt
        )
    domain_extents(block)
    anchor = next(each for each in scope.route(block) if not isinstance(each, ir.Seq))
    _check_alone(block, anchor, element, is_read)
    is_total = covers_domain_once(block) and always_accesses(instance, source)
    if not is_total and not all(is_in_bounds(each, facts) for each in ir.find(element, ir.BufferLoad)):
        raise ScheduleError(
            f"{block} may skip indices that are outside `{source.name}`, and a copy would not", stmt
        )
    if not is_read and solve_indices(loops, element.indices, element.indices, block.facts) is None:
        raise ScheduleError(f"several instances of {block} may write one element of `{source.name}`", stmt)

    ty = ir.BufferType(tuple(each.stop for each in loops), source.dtype, scope=source.ty.scope)
    cache = ir.Buffer(f"{source.name}_reindex", ty, span=source.span)
    variables = [each.var for each in loops]

    def copy(is_inward: bool, name: str) -> ir.Stmt:
        def make_store(axes: list[ir.Var]) -> ir.Stmt:
            ends = ir.substitute(element, dict(zip(variables, axes, strict=True))), build.load(cache, *axes)
            origin, target = ends if is_inward else ends[::-1]
            return ir.BufferStore(target.buffer, target.indices, origin)

        return spatial_stage(name, cache.shape, make_store, stmt)

    def redirect(access: Element | ir.BufferRegion) -> ir.Node:
        if access.buffer is not source:
            return access
        if isinstance(access, ir.BufferRegion):
            return point_of(cache, variables)
        return access.replace(buffer=cache, indices=variables)

    new = ir.rewrite(stmt, dict.fromkeys((ir.BufferLoad, ir.BufferStore, ir.BufferRegion), redirect))
    stage, middle = copy(is_read, cache.name), edit(anchor, {stmt: new})
    fill = None if is_read or overwrites(block, source) else copy(True, f"{cache.name}_load")
    parts = ir.sequence(stage, middle) if is_read else ir.sequence(fill, middle, stage)
    return Edit(scope.rebuild(edit(scope.body, {anchor: parts}), [cache]), next(ir.find(stage, ir.Block)))


def _check_alone(block: BlockCursor, anchor: ir.Stmt, element: ir.BufferLoad, is_read: bool) -> None:
    """A copy that is made before or after `anchor` is as good as one that is made at each access."""
    source, inputs = element.buffer, [each.buffer for each in ir.find(element, ir.BufferLoad)]
    BlockScope(block).check_plain_flow(inputs, () if is_read else [source])
    for buffer in inputs[0 if is_read else 1 :]:
        if buffer in footprint(anchor).writes:
            raise ScheduleError(f"`{buffer.name}` is written within the loops of {block}", block.stmt)
    if not is_read and source in variables_in(edit(anchor, {block.stmt: ir.sequence()})):
        raise ScheduleError(f"other code within the loops of {block} uses `{source.name}`", block.stmt)
