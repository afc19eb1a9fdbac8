"""Windows that slide over each channel alone, with the channels last: depthwise convolutions and pools.

A register tile is a few neighbouring pixels by one vector of channels. It loads each pixel under a row of its
windows once, for all the results that use it. Padding is never stored: it is tested once for a row, and then
only for the pixels that may lie outside. A last tile or vector that would be short starts earlier instead.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from typing import NamedTuple

from tvmscript_tx.analysis.arithmetic import Facts, conjuncts, is_index
from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.stmt import AllocBuffer, Bind, Stmt, sequence
from tvmscript_tx.ir.traversal import find, substitute, walk, with_fresh_definitions
from tvmscript_tx.target.record import Target
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.layout import may_repeat_stores, simplify_indices, stride
from tvmscript_tx.tir.autoschedule.loops import (
    assign,
    cycles,
    distribute,
    lanes_for,
    local_array,
    serial_loops,
    unrolled_loop,
    vectorized_loop,
)
from tvmscript_tx.tir.autoschedule.precomputation import precompute
from tvmscript_tx.tir.autoschedule.stage import Axis, Stage, assume_ranges, axes_used_by, points
from tvmscript_tx.tir.autoschedule.summation import CHAIN

_MOST_TAPS = 11  # In a row. Each takes a register.
_MOST_PIXELS = 8
_LATENCY = 4  # Cycles between two updates of one accumulator.
_SHORT_EPILOGUE = 12  # Cycles. It is repeated for each pixel of a tile.


class Stencil(NamedTuple):
    """A flat stage whose term is `image`, or `image` combined with `weight`."""

    stage: Stage
    image: Expr
    """It depends on `x` and `tap` only through `x * step + tap * spacing`."""
    weight: Expr | None
    channel: Axis
    x: Axis
    tap: Axis
    step: int
    spacing: int
    lanes: int


def match_stencil(stage: Stage, context: Context) -> Stencil | None:
    reduction = stage.reduction
    if (
        reduction is None
        or reduction.ordered
        or reduction.combine is None
        or not reduction.term.dtype.is_float
    ):
        return None
    taps, axes = ([axis for axis in each if axis.size != 1] for each in (reduction.axes, stage.axes))
    if not taps or len(axes) < 2 or not all(axis.size for axis in taps) or points(taps) > 2 * CHAIN:
        return None
    loads = list(find(reduction.term, BufferLoad))
    pixels = next((load for load in loads if set(axes_used_by(axes, load)) == set(axes)), None)
    if pixels is None:
        return None
    facts = assume_ranges(context.facts, stage.all_axes)
    steps = {axis: stride(pixels, axis, facts) for axis in (*axes, *taps)}
    (channel, x, *_), tap = sorted(axes, key=steps.__getitem__), min(taps, key=steps.__getitem__)
    lanes = lanes_for(context.target, reduction.accumulator, reduction.term)
    if steps[channel] != 1 or not lanes <= (channel.size or 0) <= steps[tap] or tap.estimate > _MOST_TAPS:
        return None
    image, weight = _split_term(reduction.term, x)
    if weight is None and steps[x] >= steps[tap] * tap.estimate:
        return None  # Nothing is used twice.
    if not _slides(image, {x.var: steps[tap], tap.var: -steps[x]}, facts) or not may_repeat_stores(
        stage, context
    ):
        return None
    return Stencil(stage, image, weight, channel, x, tap, steps[x], steps[tap], lanes)


def _split_term(term: Expr, x: Axis) -> tuple[Expr, Expr | None]:
    if isinstance(term, e.Binary):
        for image, weight in (term.a, term.b), (term.b, term.a):
            if not axes_used_by([x], weight) and any(find(weight, BufferLoad)):
                return image, weight
    return term, None


def _slides(value: Expr, move: dict[Var, int], facts: Facts) -> bool:
    """Whether `value` stays the same when these variables move by these amounts together."""

    def position_in(part: Node) -> Expr | None:
        if isinstance(part, e.Comparison) and is_index(part.a):
            return e.Sub(part.a, part.b)
        return part if isinstance(part, Expr) and is_index(part) else None

    for part in walk(value, lambda each: position_in(each) is None):
        if (position := position_in(part)) is not None:
            polynomial = facts.residue(position)
            slopes = [polynomial.coefficient(var) for var in move]
            known = [each.value for each in slopes if each is not None and each.value is not None]
            if len(known) < len(move) or sum(map(operator.mul, known, move.values())):
                return False
    return True


def schedule_stencil(stencil: Stencil, context: Context) -> tuple[Stmt, str]:
    """The loops, and what was done."""
    stage, channel, x, lanes = stencil.stage, stencil.channel, stencil.x, stencil.lanes
    reduction = stage.reduction
    assert reduction is not None
    width = min(_tile_widths(stencil, context.target), key=lambda each: _count_cycles(stencil, each))
    tiles, vectors = (
        Axis.new(a.var.name, build.ceildiv(a.extent, n)) for a, n in ((x, width), (channel, lanes))
    )
    lane, pixel = Axis.new("lane", lanes), Axis.new("pixel", width)
    first_pixel, first_channel = build.variable("first_pixel"), build.variable("first_channel")
    # With a width that is not known, there may be no earlier place to start: the last pixel is repeated.
    place = build.add(first_pixel, pixel.var)
    places = {
        x.var: place if x.size else build.minimum(place, build.sub(x.extent, 1)),
        channel.var: build.add(first_channel, lane.var),
    }
    accumulators = [
        build.load(local_array(f"acc{at}", [lanes], reduction.accumulator), lane.var) for at in range(width)
    ]
    result = build.load(
        local_array("results", [width * lanes], reduction.accumulator),
        build.add(build.mul(pixel.var, lanes), lane.var),
    )

    def each_lane(*body: Stmt) -> Stmt:
        return with_fresh_definitions(vectorized_loop(lane, *body))

    def at_pixel(value: Expr, at: int) -> Expr:
        return substitute(substitute(value, places), {pixel.var: build.const(at, INT64)})

    rows = [axis for axis in stage.axes if axis not in (x, channel)]
    start = build.minimum(build.mul(tiles.var, width), build.sub(x.extent, width)) if x.size else None
    facts = assume_ranges(context.facts, [*rows, *reduction.axes, lane])
    facts = facts.with_range(first_pixel, 0, build.sub(x.extent, width - 1) if x.size else x.extent)
    image, is_inside, outside = _split_padding(stencil)
    weight = _lay_out_weight(stencil, context)
    weights = (
        [build.variable("weight", weight.dtype) for _ in range(stencil.tap.estimate)]
        if weight is not None
        else []
    )

    def update(accumulator: BufferLoad, element: Expr, factor: Expr | None) -> Stmt:
        operands = {stencil.image: element} | ({} if factor is None else {stencil.weight: factor})
        return assign(accumulator, reduction.update(accumulator, substitute(reduction.term, operands)))

    updates: list[Stmt] = []
    for tap, var in enumerate(weights):
        assert weight is not None
        updates.append(Bind(substitute(at_pixel(weight, 0), {stencil.tap.var: build.const(tap, INT64)}), var))
    for uses in _group_uses(stencil, width):
        value = substitute(at_pixel(image, uses[0][0]), {stencil.tap.var: build.const(uses[0][1], INT64)})
        updates.append(
            Bind(simplify_indices(value, facts), element := build.variable("element", image.dtype))
        )
        updates += (update(accumulators[at], element, weights[tap] if weights else None) for at, tap in uses)
    row = each_lane(*updates)
    if outside is not None:  # It still counts: zero times an infinite weight is NaN.
        factor = None if weight is None else at_pixel(weight, 0)
        padding = each_lane(*(update(each, outside, factor) for each in accumulators))
        row = build.when(is_inside, row, serial_loops([stencil.tap], padding))
    store = each_lane(substitute(stage.store(result), places))
    tile = sequence(
        Bind(build.minimum(build.mul(vectors.var, lanes), build.sub(channel.extent, lanes)), first_channel),
        *(AllocBuffer(each.buffer) for each in (*accumulators, result)),
        each_lane(*(assign(each, at_pixel(reduction.init, at)) for at, each in enumerate(accumulators))),
        serial_loops([axis for axis in reduction.axes if axis != stencil.tap], row),
        each_lane(
            *(
                assign(substitute(result, {pixel.var: build.const(at, INT64)}), each)
                for at, each in enumerate(accumulators)
            )
        ),
        unrolled_loop(pixel, store)
        if cycles(stage.value) <= _SHORT_EPILOGUE
        else serial_loops([pixel], store),
    )
    body = serial_loops(
        [tiles],
        Bind(build.mul(tiles.var, width) if start is None else start, first_pixel),
        serial_loops([vectors], tile),
    )
    each_tile = width * (points(reduction.axes) + cycles(stage.value))
    nest, parallel = distribute(rows, build.product([tiles.extent, vectors.extent, each_tile]), body, context)
    return (
        nest,
        f"windows slid over {width} pixels by {lanes} channels in registers" + ", in parallel" * parallel,
    )


def _tile_widths(stencil: Stencil, target: Target) -> range:
    room = target.registers - 2 - (0 if stencil.weight is None else stencil.tap.estimate)
    return range(1, min(_MOST_PIXELS, room, stencil.x.estimate) + 1)


def _count_cycles(stencil: Stencil, width: int) -> float:
    """For one row of taps, along a row of pixels."""
    taps = stencil.tap.estimate
    loads = len(_group_uses(stencil, width)) + taps
    return -(-stencil.x.estimate // width) * (
        max(width * taps / 2, loads / 2, taps * _LATENCY) + _LATENCY + width / 8
    )


def _group_uses(stencil: Stencil, width: int) -> list[list[tuple[int, int]]]:
    """For each element of the image under a tile, from left to right: the pixels and taps that use it."""
    uses: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for at in range(width):
        for tap in range(stencil.tap.estimate):
            uses[at * stencil.step + tap * stencil.spacing if stencil.x.size else len(uses)].append((at, tap))
    return [uses[position] for position in sorted(uses)]


def _split_padding(stencil: Stencil) -> tuple[Expr, Expr, Expr | None]:
    """The image in a row that is not padding, the test for such a row, and the value in any other."""
    image = stencil.image
    if not isinstance(image, e.Conditional) or not isinstance(image.false_value, e.FloatImm):
        return image, build.TRUE, None
    along = [stencil.x, stencil.tap, stencil.channel]
    tests = list(conjuncts(image.condition))
    outer = [test for test in tests if not axes_used_by(along, test)]
    if not outer or any(find(image.condition, BufferLoad)):
        return image, build.TRUE, None
    inner = build.all_of(test for test in tests if axes_used_by(along, test))
    return (
        build.conditional(inner, image.true_value, image.false_value),
        build.all_of(outer),
        image.false_value,
    )


def _lay_out_weight(stencil: Stencil, context: Context) -> Expr | None:
    """The weight, from a copy with the channels last if that can be made ahead."""
    stage, weight, channel = stencil.stage, stencil.weight, stencil.channel
    if weight is None or not context.weights.determine(weight, stage.all_axes):
        return weight
    axes = [axis for axis in axes_used_by(stage.all_axes, weight) if axis != channel]
    return precompute(f"{stage.name}_taps", [*axes, *axes_used_by([channel], weight)], weight, context)
