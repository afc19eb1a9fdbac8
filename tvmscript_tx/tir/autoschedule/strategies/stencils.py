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
from tvmscript_tx.ir.stmt import AllocBuffer, Bind, BufferStore, Stmt, sequence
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
    tile_loops,
    vectorized_loop,
)
from tvmscript_tx.tir.autoschedule.precomputation import lay_out_along
from tvmscript_tx.tir.autoschedule.stage import Axis, Stage, assume_ranges, axes_used_by, points, row_major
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
    width = min(_tile_widths(stencil, context.target), key=lambda each: _count_cycles(stencil, each))
    weight = stencil.weight
    if weight is not None:
        weight = lay_out_along(stencil.channel, weight, stencil.stage, context)
    fits = build.ge(stencil.x.extent, width)
    nest, parallel = _Emitter(
        stencil, weight, width, context._replace(facts=context.facts.assuming(fits))
    ).emit()
    if stencil.x.size is None:
        nest = build.when(fits, nest, with_fresh_definitions(_Emitter(stencil, weight, 1, context).emit()[0]))
    how = f"windows slid over {width} pixels by {stencil.lanes} channels in registers"
    return nest, how + ", in parallel" * parallel


class _Emitter:
    def __init__(self, stencil: Stencil, weight: Expr | None, width: int, context: Context) -> None:
        assert stencil.stage.reduction is not None
        self.stencil, self.reduction = stencil, stencil.stage.reduction
        self.weight, self.width, self.context = weight, width, context
        self.rows = [axis for axis in stencil.stage.axes if axis not in (stencil.x, stencil.channel)]
        self.pixel, self.lane = Axis.new("pixel", width), Axis.new("lane", stencil.lanes)
        self.first_pixel, self.first_channel = build.variable("first_pixel"), build.variable("first_channel")
        self.places = {
            stencil.x.var: build.add(self.first_pixel, self.pixel.var),
            stencil.channel.var: build.add(self.first_channel, self.lane.var),
        }
        slot, size = row_major([self.pixel, self.lane]), width * stencil.lanes
        self.accumulator, self.result = (
            build.load(local_array(name, [size], self.reduction.accumulator), slot)
            for name in ("acc", "results")
        )

    def emit(self) -> tuple[Stmt, bool]:
        stage, lanes = self.stencil.stage, self.stencil.lanes
        x, channel = self.stencil.x, self.stencil.channel
        tiles = Axis.new("tile", build.ceildiv(x.extent, self.width))
        vectors = Axis.new("vector", build.ceildiv(channel.extent, lanes))
        tile = sequence(
            Bind(_start(vectors, lanes, channel), self.first_channel),
            AllocBuffer(self.accumulator.buffer),
            self._assign(self.accumulator, self.reduction.init),
            serial_loops(
                [axis for axis in self.reduction.axes if axis != self.stencil.tap], self._take_row()
            ),
            self._finish(),
        )
        first = Bind(_start(tiles, self.width, x), self.first_pixel)
        body = sequence(first, serial_loops([vectors], tile))
        each_tile = self.width * (points(self.reduction.axes) + cycles(stage.value))
        return distribute([*self.rows, tiles], vectors.estimate * each_tile, body, self.context)

    def _each_pixel(self, store: BufferStore, is_unrolled: bool = True) -> Stmt:
        return tile_loops(self.pixel, self.lane, substitute(store, self.places), is_unrolled)

    def _assign(self, element: BufferLoad, value: Expr) -> Stmt:
        return self._each_pixel(build.store(element.buffer, element.indices, value))

    def _update(self, element: Expr, weight: Expr | None) -> Expr:
        operands = {self.stencil.image: element} | ({} if weight is None else {self.stencil.weight: weight})
        return self.reduction.update(self.accumulator, substitute(self.reduction.term, operands))

    def _take_row(self) -> Stmt:
        """The updates for one row of taps."""
        image, is_inside, outside = _split_padding(self.stencil)
        if outside is None:
            return self._slide(image)
        # Padding still counts: zero times an infinite weight is NaN.
        padding = self._assign(self.accumulator, self._update(outside, self.weight))
        return build.when(is_inside, self._slide(image), serial_loops([self.stencil.tap], padding))

    def _slide(self, image: Expr) -> Stmt:
        x, tap = self.stencil.x, self.stencil.tap
        facts = assume_ranges(self.context.facts, [*self.rows, *self.reduction.axes, self.lane])
        facts = facts.with_range(self.first_pixel, 0, build.sub(x.extent, self.width - 1))

        def place(value: Expr, pixel: int, at: int) -> Expr:
            fixed = {self.pixel.var: build.const(pixel, INT64), tap.var: build.const(at, INT64)}
            return substitute(substitute(value, self.places), fixed)

        steps: list[Stmt] = []
        weights: dict[int, Var] = {}
        if self.weight is not None:
            weights = {at: build.variable("weight", self.weight.dtype) for at in range(tap.estimate)}
            steps += (Bind(place(self.weight, 0, at), var) for at, var in weights.items())
        accumulators = [
            build.load(self.accumulator.buffer, build.add(self.lane.var, pixel * self.stencil.lanes))
            for pixel in range(self.width)
        ]
        # Each accumulator is stored once, which halves what there is to compile.
        sums: list[Expr] = list(accumulators)
        for uses in _group_uses(self.stencil, self.width):
            element = build.variable("element", image.dtype)
            steps.append(Bind(simplify_indices(place(image, *uses[0]), facts), element))
            for pixel, at in uses:
                update = substitute(self._update(element, weights.get(at)), {self.accumulator: sums[pixel]})
                sums[pixel] = total = build.variable("sum", update.dtype)
                steps.append(Bind(update, total))
        return with_fresh_definitions(vectorized_loop(self.lane, *steps, *map(assign, accumulators, sums)))

    def _finish(self) -> Stmt:
        stage = self.stencil.stage
        if cycles(stage.value) <= _SHORT_EPILOGUE:
            return self._each_pixel(stage.store(self.accumulator))
        # A loop cannot count through registers.
        copy = self._assign(self.result, self.accumulator)
        return sequence(
            AllocBuffer(self.result.buffer),
            copy,
            self._each_pixel(stage.store(self.result), is_unrolled=False),
        )


def _start(piece: Axis, size: int, whole: Axis) -> Expr:
    """Where a piece of `whole` starts. The last one ends where `whole` does."""
    start, is_even = build.mul(piece.var, size), size == 1 or (whole.size and whole.size % size == 0)
    return start if is_even else build.minimum(start, build.sub(whole.extent, size))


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
            uses[at * stencil.step + tap * stencil.spacing].append((at, tap))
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
