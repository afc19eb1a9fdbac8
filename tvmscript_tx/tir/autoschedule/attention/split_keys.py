"""Attention for a few queries, as when one token is decoded: the keys are split among the threads.

Reading the cache is then all the work. Each task takes the softmax of its own span of keys, which it reads
in the order of memory, for all the heads that lie side by side. The spans are then scaled to a common peak.
"""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.stmt import AllocBuffer, Stmt, sequence
from tvmscript_tx.ir.traversal import find, substitute, with_fresh_definitions
from tvmscript_tx.tir.autoschedule.attention.matching import Attention
from tvmscript_tx.tir.autoschedule.attention.softmax import shift_of, spoil, weight
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.layout import simplify_stage, split_axis, stride
from tvmscript_tx.tir.autoschedule.loops import distribute, lanes_for, serial_loops
from tvmscript_tx.tir.autoschedule.stage import (
    Axis,
    Reduction,
    Stage,
    assume_ranges,
    axes_used_by,
    count,
    points,
    row_major,
)
from tvmscript_tx.tir.autoschedule.strategies.elementwise import schedule_elementwise
from tvmscript_tx.tir.autoschedule.strategies.reductions import prepare_reduction, schedule_reduction

_SPAN_BYTES = 512 << 10
_SHORTEST_SPAN, _LONGEST_SPAN = 32, 256  # Keys.
_KEYS_AT_ONCE = 8  # Rows of values that are read side by side.


def schedule_split_keys(attention: Attention, context: Context) -> tuple[Stmt, str]:
    """The loops of a flat attention, and what was done."""
    features, dtype = attention.features, attention.dtype
    batches = _outer_axes(attention, context)
    rows = tuple(axis for axis in attention.axes if axis not in batches)
    heads = points(axes_used_by(rows, attention.key, attention.value))
    key_bytes = heads * (attention.depth.estimate + points(features)) * dtype.bytes
    length = (
        min(max(_SPAN_BYTES // key_bytes, _SHORTEST_SPAN), _LONGEST_SPAN) // _KEYS_AT_ONCE * _KEYS_AT_ONCE
    )
    spans, keys, position = split_axis(attention.keys, length)
    tasks, everywhere = (*batches, spans), (*batches, *rows)

    def array(name: str, *axes: Axis) -> BufferLoad:
        return build.load(build.new_buffer(name, [count(axes)], dtype), row_major(axes))

    scores = array("scores", *rows, keys._replace(extent=build.as_expr(length)))
    peaks, totals = array("peaks", *tasks, *rows), array("totals", *tasks, *rows)
    sums = array("sums", *tasks, *rows, *features)
    peak, total = array("peak", *everywhere), array("total", *everywhere)
    accumulator, zero = attention.weighted, build.const(0, dtype)

    def over(axis: Axis, term: Expr, init: Expr = zero, combine: type[e.Binary] = e.Add) -> Reduction:
        return Reduction((axis,), combine, init, term, accumulator, ordered=False)

    def compute(
        where: Context,
        axes: Sequence[Axis],
        target: BufferLoad,
        value: Expr,
        reduction: Reduction | None = None,
    ) -> Stmt:
        stage = simplify_stage(Stage(target.buffer.name, tuple(axes), target, value, reduction), where.facts)
        if reduction is None:
            return with_fresh_definitions(schedule_elementwise(stage, where)[0])
        return with_fresh_definitions(schedule_reduction(prepare_reduction(stage, where), where)[0])

    inside = context.inside(tasks)
    key, value, score = (
        substitute(each, {attention.keys.var: position, attention.product: scores})
        for each in (attention.key, attention.value, attention.score)
    )
    groups, group, in_span = split_axis(keys, _KEYS_AT_ONCE)
    weighted = over(group, substitute(build.mul(scores, value), {keys.var: in_span}), sums)._replace(
        ordered=True
    )
    body = sequence(
        AllocBuffer(scores.buffer),
        compute(
            inside, (keys, *rows), scores, accumulator, over(attention.depth, build.mul(attention.query, key))
        ),
        compute(inside, (*rows, keys), scores, score),
        compute(inside, rows, peaks, accumulator, over(keys, scores, attention.first_peak, e.Max)),
        compute(inside, (*rows, keys), scores, weight(scores, shift_of(peaks))),
        compute(inside, rows, totals, accumulator, over(keys, scores)),
        compute(inside, (*rows, *features), sums, zero),
        serial_loops(
            [groups], compute(inside.inside([groups]), (*rows, *features), sums, accumulator, weighted)
        ),
    )
    terms = build.add(attention.depth.extent, count(features))
    work = build.floordiv(build.product([length, count(rows), terms]), lanes_for(context.target, accumulator))
    nest, parallel = distribute(tasks, work, body, context)

    finished = {attention.peak: peak, attention.total: spoil(total, peak, attention.keys)}
    result = substitute(attention.result, {**finished, accumulator: spoil(accumulator, peak, attention.keys)})
    join = (
        compute(context, everywhere, peak, accumulator, over(spans, peaks, attention.first_peak, e.Max)),
        compute(context, (*tasks, *rows), peaks, weight(peaks, shift_of(peak))),
        compute(context, everywhere, total, accumulator, over(spans, build.mul(peaks, totals))),
        compute(
            context, (*everywhere, *features), attention.target, result, over(spans, build.mul(peaks, sums))
        ),
    )
    buffers = (AllocBuffer(each.buffer) for each in (peaks, totals, sums, peak, total))
    return sequence(
        *buffers, nest, *join
    ), f"attention in spans of {length} keys" + ", in parallel" * parallel


def _outer_axes(attention: Attention, context: Context) -> tuple[Axis, ...]:
    """Those along which the keys lie further apart than one key does from the next."""
    facts = assume_ranges(context.facts, [*attention.axes, attention.keys, attention.depth])

    def distance(axis: Axis) -> int:
        return sum(abs(stride(load, axis, facts)) for load in find(attention.key, BufferLoad))

    return tuple(axis for axis in attention.axes if distance(axis) > distance(attention.keys))
