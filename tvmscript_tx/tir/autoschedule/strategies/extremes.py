"""Finds the least and the greatest element of a tensor in one pass, as dynamic quantisation needs both."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.expr import Var
from tvmscript_tx.ir.stmt import AllocBuffer, Bind, ForKind, Stmt, sequence
from tvmscript_tx.ir.traversal import substitute, with_fresh_definitions
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.layout import stride
from tvmscript_tx.tir.autoschedule.loops import (
    TASK_CYCLES,
    Lanes,
    assign,
    lanes_for,
    local_array,
    serial_loops,
    strip_mine,
)
from tvmscript_tx.tir.autoschedule.report import Strategy
from tvmscript_tx.tir.autoschedule.stage import Axis, Reduction, Stage, assume_ranges, identity
from tvmscript_tx.tir.autoschedule.strategies.reductions import combine_lanes, load_vector, prepare_reduction

_PARTS = 32
_ACCUMULATORS = 4  # Vectors in flight, for each of the two.
_FEWEST_TERMS = 256


class _Extreme(NamedTuple):
    stage: Stage
    reduction: Reduction
    combine: type[e.Binary]
    axis: Axis
    term: BufferLoad


def schedule_extremes(stages: Sequence[Stage], context: Context) -> Stmt | None:
    """The loops of the first two flat stages, if each is an extreme of the same elements."""
    pair = [found for stage in stages[:2] if (found := _match_extreme(stage, context))]
    if len(pair) < 2:
        return None
    first, second = pair
    storage = context.memory.storage
    if (
        storage(first.stage.target.buffer) is storage(first.term.buffer)
        or not context.facts.equal(first.axis.extent, second.axis.extent)
        or not structural_equal(substitute(second.term, {second.axis.var: first.axis.var}), first.term)
    ):
        return None
    for each in pair:
        context.remark(each.stage, Strategy.REDUCTION, "one of two extremes that are found in one pass")
    return _emit_pass(pair, first.axis, first.term, context)


def _match_extreme(stage: Stage, context: Context) -> _Extreme | None:
    reduction = stage.reduction
    if not reduction or any(axis.size != 1 for axis in stage.axes) or reduction.ordered:
        return None
    if (combine := reduction.combine) is None or combine not in (e.Min, e.Max):
        return None
    stage = stage.substitute({axis.var: build.const(0, axis.var.dtype) for axis in stage.axes})
    stage = prepare_reduction(stage._replace(axes=()), context)
    assert stage.reduction is not None
    axes, term = stage.reduction.axes, stage.reduction.term
    if len(axes) != 1 or not isinstance(term, BufferLoad) or not context.memory.is_flat(term.buffer):
        return None
    is_run = stride(term, axes[0], assume_ranges(context.facts, axes)) == 1
    is_long = axes[0].estimate >= _FEWEST_TERMS
    return _Extreme(stage, stage.reduction, combine, axes[0], term) if is_run and is_long else None


def _emit_pass(pair: Sequence[_Extreme], axis: Axis, term: BufferLoad, context: Context) -> Stmt:
    """Threads take parts of a long run. The two results are then stored in the order of their stages."""
    lanes = lanes_for(context.target, term)
    width, least = _ACCUMULATORS * lanes, TASK_CYCLES * lanes // 8
    size = build.mul(build.ceildiv(build.maximum(build.ceildiv(axis.extent, _PARTS), least), width), width)
    share, length = build.variable("share"), build.variable("length")
    part, inner = Axis.new("part", build.ceildiv(axis.extent, share)), Axis.new(axis.var.name, length)
    start = build.mul(part.var, share)
    element = substitute(term, {axis.var: build.add(start, inner.var)})
    cells = [local_array("acc", [width], term) for _ in pair]
    partials = [
        build.load(build.new_buffer(f"{each.stage.name}_parts", [_PARTS], term.dtype), part.var)
        for each in pair
    ]

    def step(in_lanes: Lanes, lane: Var, _: int) -> Stmt:
        accumulators = (build.load(cell, lane) for cell in cells)
        pairs = zip(pair, accumulators, strict=True)
        return in_lanes(sequence(*(assign(own, each.combine(own, element)) for each, own in pairs)))

    starts: list[Stmt] = [Bind(build.minimum(share, build.sub(axis.extent, start)), length)]
    ends: list[Stmt] = []
    joins: list[Stmt] = []
    for each, cell, partial in zip(pair, cells, partials, strict=True):
        starts += [AllocBuffer(cell), assign(load_vector(cell), identity(each.combine, term.dtype))]
        halvings, value = combine_lanes(load_vector(cell), each.combine, {})
        ends += [*halvings, assign(partial, value)]
        total = build.load(local_array("acc", [], term))
        join = with_fresh_definitions(serial_loops([part], assign(total, each.combine(total, partial))))
        store: Stmt = each.stage.store(total)
        if each.reduction.skips_empty:
            store = build.when(build.gt(axis.extent, 0), store)
        joins += [
            AllocBuffer(total.buffer),
            assign(total, each.reduction.init),
            join,
            store,
        ]
    is_shared = context.may_fork and (axis.size is None or axis.size > least)
    body = sequence(*starts, strip_mine(inner, [width], step), *ends)
    nest = build.loop(part.var, part.extent, body, kind=ForKind.PARALLEL if is_shared else ForKind.SERIAL)
    return sequence(Bind(size, share), *(AllocBuffer(each.buffer) for each in partials), nest, *joins)
