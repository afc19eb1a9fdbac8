"""Replaces the stages of each attention in a run, and writes its loops."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tvmscript_tx.analysis.queries import variables_in
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import Buffer, BufferLoad
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.stmt import AllocBuffer, Bind, Stmt, sequence
from tvmscript_tx.ir.traversal import find, rewrite, substitute, with_fresh_definitions
from tvmscript_tx.tir.autoschedule.attention.masks import Mask, find_mask
from tvmscript_tx.tir.autoschedule.attention.matching import Attention, match_attention
from tvmscript_tx.tir.autoschedule.attention.split_keys import schedule_split_keys
from tvmscript_tx.tir.autoschedule.attention.tiled import Skipping, schedule_tiled
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.layout import address, simplify_indices, split_axis
from tvmscript_tx.tir.autoschedule.report import Strategy
from tvmscript_tx.tir.autoschedule.stage import (
    Axis,
    Reduction,
    Stage,
    assume_ranges,
    axes_used_by,
    count,
    points,
)
from tvmscript_tx.tir.autoschedule.strategies.selection import schedule_stage

_FEWEST_ROWS = 8
_FEWEST_KEYS = 16
_LONG_AXIS = 32  # Rows. They fill panels without the help of another axis.


def fuse_attention(
    stages: Sequence[Stage], private: set[Buffer], context: Context
) -> list[Stage | Attention]:
    """The run with one item for each attention. Nothing outside these stages touches `private`."""
    parts: dict[int, Stage | Attention] = dict(enumerate(stages))
    for first in range(len(stages)):
        found = (
            match_attention(stages, first, private, context) if parts.get(first) is stages[first] else None
        )
        if found is None or found.keys.estimate < _FEWEST_KEYS:
            continue
        chain = [index for index, stage in enumerate(stages) if any(stage is each for each in found.stages)]
        if all(parts.get(index) is stages[index] for index in chain):
            for index in chain[:-1]:
                del parts[index]
            parts[chain[-1]] = found
    if len(parts) < len(stages):
        _drop_unread_masks(parts, private, context)
    return list(parts.values())


def _choose_rows(attention: Attention) -> tuple[Axis, ...]:
    """The axes whose queries go through the same keys and values together."""
    own = axes_used_by(attention.axes, attention.key, attention.value)
    shared = tuple(axis for axis in attention.axes if axis not in own)
    longest = max(reversed(shared), key=lambda axis: axis.estimate, default=None)
    return (longest,) if longest and longest.estimate >= _LONG_AXIS else shared


def _drop_unread_masks(parts: dict[int, Stage | Attention], private: set[Buffer], context: Context) -> None:
    storage = context.memory.storage
    expanded = {
        storage(load.buffer)
        for part in parts.values()
        if isinstance(part, Attention)
        for stage in part.stages
        for load in stage.loads()
    }
    needed: set[Buffer] = set()
    for index, part in reversed(list(parts.items())):
        target, *loads = (storage(each.buffer) for each in part.accesses())
        if isinstance(part, Stage) and target in (expanded & private) - needed:
            context.remark(part, Strategy.INLINED, "computed inside an attention")
            expanded.update(loads)
            del parts[index]
        else:
            needed.update(loads)


def schedule_attention(attention: Attention, context: Context) -> Stmt:
    """Its loops. What was done is reported."""
    attention = _flatten(_split_groups(attention), context)
    rows = _choose_rows(attention)
    if all(axis.size is not None for axis in rows):
        is_few = points(rows) < _FEWEST_ROWS
        nest, *details = (
            schedule_split_keys(attention, context) if is_few else _emit_tiled(attention, rows, context)
        )
    elif context.facts.equal(count(rows), attention.keys.extent):  # A few queries then have few keys too.
        nest, *details = _emit_tiled(attention, rows, context)
    else:
        many, how = _emit_tiled(attention, rows, context)
        axes = tuple(axis._replace(estimate=1) if axis in rows else axis for axis in attention.axes)
        few, otherwise = schedule_split_keys(attention._replace(axes=axes), context)
        nest = build.when(build.lt(count(rows), _FEWEST_ROWS), with_fresh_definitions(few), many)
        details = [how, f"with under {_FEWEST_ROWS} queries, {otherwise}"]
    *inner, last = attention.stages
    for stage in inner:
        context.remark(stage, Strategy.INLINED, f"computed inside `{last.name}`")
    context.remark(last, Strategy.ATTENTION, *details)
    assert last.reduction is not None
    needed = [*attention.axes, *attention.features, *[attention.keys] * last.reduction.skips_empty]
    return build.when(build.all_of(build.gt(axis.extent, 0) for axis in needed), nest)


def _emit_tiled(attention: Attention, rows: Sequence[Axis], context: Context) -> tuple[Stmt, str]:
    ahead, skipping = sequence(), None
    if mask := find_mask(attention, assume_ranges(context.facts, [*attention.axes, attention.keys])):
        ahead, ceiling = _bound_hidden_scores(attention, mask, context)
        skipping = Skipping(mask, ceiling)
    nest, how = schedule_tiled(attention, rows, skipping, context)
    return sequence(ahead, nest), how


def _split_groups(attention: Attention) -> Attention:
    """With an axis for the heads of the keys, and one for the heads that share each."""
    for division in find(attention.key, e.FloorDiv):
        for at, axis in enumerate(attention.axes):
            size = build.constant(division.b)
            if (
                division.a is axis.var
                and size
                and axis.size
                and 1 < size < axis.size
                and axis.size % size == 0
            ):
                cut = split_axis(axis, size)
                axes = (*attention.axes[:at], cut.outer, cut.inner, *attention.axes[at + 1 :])
                split = attention._replace(axes=axes)
                return split.map_expressions(partial(substitute, values={axis.var: cut.value}))
    return attention


def _flatten(attention: Attention, context: Context) -> Attention:
    """With flat views for its accesses, which are all proved in bounds, and no negative lengths."""
    memory, facts = context.memory, context.facts

    def flatten(access: BufferLoad) -> Expr:
        if not (memory.is_plain(access.buffer) and memory.fits(access.buffer, facts)):
            return access
        return BufferLoad(
            memory.flat_view(access.buffer), (build.cast(address(access), INT64),), span=access.span
        )

    keys, depth = (
        axis._replace(extent=facts.simplify(build.maximum(axis.extent, 0)))
        for axis in (attention.keys, attention.depth)
    )
    inside = assume_ranges(facts, [*attention.axes, *attention.features, keys, depth])
    flat = attention.map_expressions(
        lambda each: simplify_indices(rewrite(each, {BufferLoad: flatten}), inside)
    )
    return flat._replace(keys=keys, depth=depth)


def _bound_hidden_scores(attention: Attention, mask: Mask, context: Context) -> tuple[Stmt, Expr]:
    """Code that finds how high a hidden score can be, and the variable that it leaves that in.

    Even a weight of zero turns an infinite or NaN value into NaN. The bound is then NaN: nothing is skipped.
    """
    code: list[Stmt] = []

    def largest(operand: Expr) -> Expr:
        axes = axes_used_by([*attention.axes, attention.keys, attention.depth, *attention.features], operand)
        magnitude = build.call(intrinsics.FABS, operand)
        if not axes:
            return magnitude
        result, accumulator = (
            build.load(build.new_buffer("largest", [], operand.dtype)),
            attention.weighted.replace(),
        )
        reduction = Reduction(
            axes, e.Max, build.const(0, operand.dtype), magnitude, accumulator, ordered=False
        )
        nest = schedule_stage(
            Stage("largest", (), result, accumulator, reduction), context._replace(report=[])
        )
        code.extend([AllocBuffer(result.buffer), with_fresh_definitions(nest)])
        return result

    bound = mask.hidden_score
    if attention.product in variables_in(bound):
        # Twice the exact bound leaves room for rounding.
        terms = build.cast(build.mul(attention.depth.extent, 2), attention.dtype)
        reach = build.mul(build.mul(largest(attention.query), largest(attention.key)), terms)
        bound = build.maximum(
            *(substitute(bound, {attention.product: each}) for each in (reach, build.mul(reach, -1)))
        )
    bound = build.add(bound, build.mul(largest(attention.value), 0))
    ceiling = build.variable("ceiling", attention.dtype)
    return sequence(*code, Bind(bound, ceiling)), ceiling
