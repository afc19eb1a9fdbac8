"""The step that rounds a block's domain up to whole tiles."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from math import isfinite
from operator import index
from typing import SupportsIndex

from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import is_in_bounds, whole_axis
from tvmscript_tx.analysis.arithmetic import has_effect
from tvmscript_tx.analysis.queries import may_fail
from tvmscript_tx.ir import build
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.tir.schedule.bindings import covers_domain_once
from tvmscript_tx.tir.schedule.blocks import footprint
from tvmscript_tx.tir.schedule.boxes import nest
from tvmscript_tx.tir.schedule.cursor import BlockCursor, Edit
from tvmscript_tx.tir.schedule.errors import ScheduleError
from tvmscript_tx.tir.schedule.indexing import (
    always_accesses,
    check_own_nest,
    domain_extents,
    elements_of,
    overwrites,
    spatial_stage,
)
from tvmscript_tx.tir.schedule.instruction import instruction
from tvmscript_tx.tir.schedule.scopes import BlockScope, edit
from tvmscript_tx.tir.schedule.sweeps import one_instance


@instruction("PadEinsum", "block")
def pad_einsum(block: BlockCursor, padding: Sequence[SupportsIndex]) -> Edit | None:
    """Round each axis of a block up to a multiple of its number in `padding`.

    The block then works on copies of its buffers that are filled up with zeros.
    """
    stmt, scope, facts = block.stmt, BlockScope(block), block.facts
    multiples = [index(each) for each in padding]
    if len(multiples) != len(stmt.axes) or not all(each > 0 for each in multiples):
        raise ScheduleError(f"give a positive number for each of the {len(stmt.axes)} axes of {block}", stmt)
    extents: dict[ir.Expr, ir.Expr] = dict(
        zip((axis.var for axis in stmt.axes), domain_extents(block), strict=True)
    )
    padded = {
        var: facts.simplify(build.mul(build.ceildiv(extent, multiple), multiple))
        for (var, extent), multiple in zip(extents.items(), multiples, strict=True)
        if not facts.proves(build.eq(build.floormod(extent, multiple), 0))
    }
    if not padded:
        return None
    reads, writes = footprint(stmt)
    subscripts = {each: _read_subscript(block, each) for each in reads | writes}
    _check_paddable(block, padded, subscripts)
    copies: dict[ir.Buffer, ir.Buffer] = {}
    before, after = [], []
    for buffer, subscript in subscripts.items():
        if not padded.keys().isdisjoint(subscript):
            used = [extents.get(each, size) for each, size in zip(subscript, buffer.shape, strict=True)]
            shape = [padded.get(each, size) for each, size in zip(subscript, used, strict=True)]
            copies[buffer] = copy = build.new_buffer(
                f"{buffer.name}_pad", shape, buffer.dtype, buffer.ty.scope
            )
            is_whole = len(set(subscript)) == len(subscript) and all(
                each in extents or build.constant(size) == 1
                for each, size in zip(subscript, used, strict=True)
            )
            if buffer not in writes or not (is_whole and overwrites(block, buffer)):
                before.append(
                    _copy_in(buffer, copy, used, f"{copy.name}{'_load' * (buffer in writes)}", stmt)
                )
            if buffer in writes:
                after.append(_copy_out(copy, buffer, used, stmt))
    axes = [axis.replace(domain=whole_axis(padded.get(axis.var, extents[axis.var]))) for axis in stmt.axes]
    stops = {axis.value: padded[axis.var] for axis in stmt.axes if axis.var in padded}
    loops = [
        each.stmt.replace(stop=build.cast(stops.get(each.stmt.var, each.stmt.stop), each.stmt.var.dtype))
        for each in block.loops
    ]
    middle = nest(loops, ir.substitute(stmt, copies).replace(axes=axes))
    body = edit(scope.body, {block.loops[0].stmt: ir.sequence(*before, middle, *after)})
    return Edit(scope.rebuild(body, list(copies.values())))


def _read_subscript(block: BlockCursor, buffer: ir.Buffer) -> tuple[ir.Expr, ...]:
    elements, axes = elements_of(block.stmt, buffer), {axis.var for axis in block.stmt.axes}
    if not elements or not all(
        structural_equal(each.indices, elements[0].indices)
        and all(at in axes or isinstance(at, ir.IntImm) for at in each.indices)
        for each in elements
    ):
        raise ScheduleError(
            f"{block} is not an einsum: it must index `{buffer.name}` by its axes alone, in one way",
            block.stmt,
        )
    instance, facts = one_instance(block)
    if not always_accesses(instance, buffer) and not is_in_bounds(elements[0], facts):
        raise ScheduleError(
            f"{block} may skip indices outside `{buffer.name}`, and a copy would not", block.stmt
        )
    return elements[0].indices


def _check_paddable(
    block: BlockCursor, padded: Collection[ir.Expr], subscripts: dict[ir.Buffer, tuple[ir.Expr, ...]]
) -> None:
    """The new instances add nothing to a result, and cannot fail."""
    stmt, store = block.stmt, block.stmt.body
    check_own_nest(block, block.loops)
    BlockScope(block).check_movable(block)
    counters = {each.stmt.var for each in block.loops if build.constant(each.stmt.start) == 0}
    if not covers_domain_once(block) or not all(
        axis.value in counters for axis in stmt.axes if axis.var in padded
    ):
        raise ScheduleError(
            f"each axis of {block} that is padded must have a loop of its own over its domain", stmt
        )
    if not isinstance(store, ir.BufferStore) or not isinstance(stmt.init or store, ir.BufferStore):
        raise ScheduleError(
            f"{block} is not an einsum: it must be one store, with at most one in its `T.init()`", stmt
        )
    if has_effect(stmt) or any(may_fail(each.value) for each in ir.find(stmt, ir.BufferStore)):
        raise ScheduleError(
            f"{block} has an effect or an integer division, which padding would repeat", store
        )
    for axis in (
        each for each in stmt.axes if each.var in padded and each.var not in subscripts[store.buffer]
    ):
        value, old = store.value, ir.BufferLoad(store.buffer, store.indices)
        orders = [(value.a, value.b), (value.b, value.a)] if isinstance(value, ir.Add) else []
        is_neutral = any(structural_equal(a, old) and _vanishes(b, axis.var) for a, b in orders)
        if axis.kind is not ir.AxisKind.REDUCE or not is_neutral:
            raise ScheduleError(
                f"zeros along `{axis.var.name}` could change the result of {block}: "
                "it must be a sum of products whose factors all have that axis",
                store,
            )


def _vanishes(term: ir.Expr, axis: ir.Var) -> bool:
    """Whether `term` is zero where all the loads along `axis` are. Zero times an infinity is not."""
    if isinstance(term, ir.BufferLoad):
        return axis in term.indices
    if isinstance(term, ir.Cast):
        return _vanishes(term.value, axis)
    if not isinstance(term, ir.Add | ir.Sub | ir.Mul):
        return False
    others = [each for each in (term.a, term.b) if not _vanishes(each, axis)]
    if isinstance(term, ir.Mul) and len(others) == 1:
        return not term.dtype.is_float or (isinstance(others[0], ir.FloatImm) and isfinite(others[0].value))
    return not others


def _copy_in(source: ir.Buffer, copy: ir.Buffer, used: Sequence[ir.Expr], name: str, at: ir.Node) -> ir.Stmt:
    def make_store(axes: list[ir.Var]) -> ir.Stmt:
        sizes = zip(axes, used, copy.shape, strict=True)
        is_inside = build.all_of(build.lt(var, size) for var, size, full in sizes if size is not full)
        value = build.conditional(is_inside, build.load(source, *axes), build.const(0, copy.dtype))
        return build.store(copy, axes, value)

    return spatial_stage(name, copy.shape, make_store, at, "i")


def _copy_out(copy: ir.Buffer, target: ir.Buffer, used: Sequence[ir.Expr], at: ir.Node) -> ir.Stmt:
    return spatial_stage(
        copy.name, used, lambda axes: build.store(target, axes, build.load(copy, *axes)), at, "i"
    )
