"""The loops of a convolution by Winograd's method.

A region of the image and a panel of filters are each copied, with the axis of their vectors last, and
transformed. A micro-kernel multiplies them at each of the 16 positions. The products are transformed back
and stored through the stage's epilogue. Every buffer has a constant size. An image whose channels are last
needs no copy, and weights that are the same on every call are transformed ahead.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import Buffer, BufferLoad
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.stmt import AllocBuffer, Bind, Stmt, sequence
from tvmscript_tx.ir.traversal import substitute, with_fresh_definitions
from tvmscript_tx.target.record import LINE_BYTES
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.layout import AxisSplit, fuse_axes, simplify_stage, split_axis, stride
from tvmscript_tx.tir.autoschedule.loops import (
    assign,
    distribute,
    local_array,
    serial_loops,
    vector_loop,
    vectorized_loop,
)
from tvmscript_tx.tir.autoschedule.stage import Axis, Stage, assume_ranges, estimate, points, row_major
from tvmscript_tx.tir.autoschedule.strategies.elementwise import schedule_elementwise
from tvmscript_tx.tir.autoschedule.strategies.prefetching import prefetch
from tvmscript_tx.tir.autoschedule.strategies.winograd import transforms
from tvmscript_tx.tir.autoschedule.strategies.winograd.matching import TAPS, Convolution
from tvmscript_tx.tir.autoschedule.strategies.winograd.planning import Plan, count_cycles
from tvmscript_tx.tir.autoschedule.strategies.winograd.transforms import (
    POSITIONS,
    SIDE,
    TILE,
    transform_square,
)
from tvmscript_tx.tir.autoschedule.summation import CHAIN, split_axes

_CHANNEL_BLOCK = 16  # The taps of so many channels stay in the first cache until they are transformed.


def schedule_winograd(convolution: Convolution, plan: Plan, context: Context) -> tuple[Stmt, str]:
    """The loops, and what was done."""
    nest, parallel = _Emitter(convolution, plan, context).emit()
    how = f"Winograd's F(2x2, 3x3) in {plan.height}x{plan.width} tiles, {prod(plan.region)} squares at a time"
    return nest, how + ", in parallel" * parallel


def _offset(*places: tuple[build.Operand, int]) -> Expr:
    """A row-major position, from an index and a size for each axis."""
    position = build.const(0, INT64)
    for index, size in places:
        position = build.add(build.mul(position, size), index)
    return position


def _is_not_finite(value: Expr) -> Expr:
    return e.NE(e.Sub(value, value), build.const(0, value.dtype))


class _Transform(NamedTuple):
    """What is done to one operand, for about `work` cycles at each point of `axes`."""

    axes: list[Axis]
    allocation: Stmt | None
    loops: Stmt | None
    work: int


class _Emitter:
    def __init__(self, convolution: Convolution, plan: Plan, context: Context) -> None:
        self.convolution, self.plan, self.outside = convolution, plan, context
        self.lengths: dict[Var, Stmt] = {}
        self.places: dict[Var, Expr] = {}
        """The stage's spatial axes, in terms of the position within a region and a panel."""
        self.batch = self._split(convolution.batches, plan.region.images)
        self.y = self._split([convolution.y], TILE * plan.region.down)
        self.x = self._split([convolution.x], TILE * plan.region.along)
        self.filter = self._split(convolution.filters, plan.width)
        self.cuts = (self.batch, self.y, self.x)
        # A shared image has a constant size, so a batch of unknown size goes image by image.
        self.rounds = [] if plan.shares_weights or self.batch.outer.size else [self.batch.outer]
        self.regions = [
            *convolution.groups,
            *(cut.outer for cut in self.cuts if cut.outer not in self.rounds),
        ]
        self.panels = [*convolution.groups, self.filter.outer]
        self.context = context.inside([*self.rounds, *self.regions, self.filter.outer])
        self.pixels = [cut.inner for cut in self.cuts]
        self.tiles = [
            self.batch.inner,
            *(Axis.new("square", build.ceildiv(cut.inner.extent, TILE)) for cut in (self.y, self.x)),
        ]
        self.depth = points(convolution.channels)
        # A line between positions spreads them over the sets of the cache.
        gap = LINE_BYTES // convolution.image.dtype.bytes
        rows = -(-prod(plan.region) // plan.height) * plan.height
        self.image_step = prod(plan.region) * self.depth + gap
        self.weight_step = self.depth * plan.width + (0 if convolution.has_fixed_weights else gap)
        self.product_step = rows * plan.width + gap
        self.image_slots = [] if plan.shares_weights else self.regions
        self.weight_slots = self.panels if plan.shares_weights or convolution.has_fixed_weights else []
        self.images = self._array("images", points(self.image_slots) * POSITIONS * self.image_step)
        self.weights = self._array("weights", points(self.weight_slots) * POSITIONS * self.weight_step)
        if convolution.has_fixed_weights:
            self.weights = build.new_buffer("transformed", self.weights.shape, self.weights.dtype)
        self.products = self._array("products", POSITIONS * self.product_step)
        self.results = self._array("results", points(self.pixels) * plan.width)

    def _split(self, axes: Sequence[Axis], size: int) -> AxisSplit:
        """Blocks whose length has a name, which keeps the indices short. None is over its estimate."""
        whole, values = fuse_axes(axes)
        cut = split_axis(whole, size) if size > 1 else AxisSplit(whole, Axis.new("once", 1), whole.var)
        if cut.inner.size is None:
            length = build.variable(f"{whole.var.name}_count")
            self.lengths[cut.outer.var] = Bind(cut.inner.extent, length)
            cut = cut._replace(inner=Axis(cut.inner.var, length, size))
        place = {whole.var: cut.value}
        self.places |= {axis.var: substitute(values.get(axis.var, axis.var), place) for axis in axes}
        return cut

    def _array(self, name: str, size: int) -> Buffer:
        return local_array(name, [size], self.convolution.image)

    def _name_lengths(self, axes: Sequence[Axis], *body: Stmt | None) -> Stmt:
        return sequence(*(self.lengths.get(axis.var) for axis in axes), *body)

    def emit(self) -> tuple[Stmt, bool]:
        cost = count_cycles(self.convolution, self.plan, self.context.target)
        image = _Transform(self.regions, AllocBuffer(self.images), self._transform_image(), cost.region)
        if self.convolution.has_fixed_weights:
            self.outside.weights.compute_ahead([self.weights], self._transform_fixed_weights())
            weights = _Transform(self.panels, None, None, 0)
        else:
            weights = _Transform(
                self.panels, AllocBuffer(self.weights), self._transform_weights(), cost.panel
            )
        shared, own = (weights, image) if self.plan.shares_weights else (image, weights)
        ahead = None
        if shared.loops is not None:
            named = self._name_lengths(shared.axes, shared.loops)
            ahead = with_fresh_definitions(distribute(shared.axes, shared.work, named, self.outside)[0])
        inner = shared.axes[len(self.convolution.groups) :]
        product = sequence(
            AllocBuffer(self.products), AllocBuffer(self.results), self._multiply(), self._finish()
        )
        products = serial_loops(inner, self._name_lengths(inner, product))
        task = self._name_lengths(own.axes, own.allocation, own.loops, products)
        nest, parallel = distribute(own.axes, own.work + points(inner) * cost.product, task, self.outside)
        both = self._name_lengths(self.rounds, ahead, nest)
        return sequence(shared.allocation, serial_loops(self.rounds, both)), parallel

    def _image(self, position: build.Operand, tile: Expr, channel: Expr) -> BufferLoad:
        start = _offset((row_major(self.image_slots), 1), (position, POSITIONS), (channel, self.image_step))
        return build.load(self.images, build.add(start, build.mul(tile, self.depth)))

    def _weight(self, position: build.Operand, channel: Expr, column: Expr) -> BufferLoad:
        start = _offset((row_major(self.weight_slots), 1), (position, POSITIONS), (column, self.weight_step))
        return build.load(self.weights, build.add(start, build.mul(channel, self.plan.width)))

    def _product(self, position: build.Operand, tile: Expr, column: Expr) -> BufferLoad:
        start = _offset((position, POSITIONS), (column, self.product_step))
        return build.load(self.products, build.add(start, build.mul(tile, self.plan.width)))

    def _result(self, pixel: Sequence[Expr], column: Expr) -> BufferLoad:
        sizes = (axis.estimate for axis in self.pixels)
        return build.load(self.results, _offset(*zip(pixel, sizes, strict=True), (column, self.plan.width)))

    def _pixel(self, box: Sequence[Axis], row: build.Operand, column: build.Operand) -> list[Expr]:
        """A place in the current tile. Past the edge of `box` it is the last one, of no use to any result."""
        pixel: list[Expr] = [self.batch.inner.var]
        whole = (self.convolution.y, self.convolution.x)
        for tile, offset, edge, axis in zip(self.tiles[1:], (row, column), box[1:], whole, strict=True):
            place = build.add(build.mul(tile.var, TILE), offset)
            is_ragged = axis.size is None or axis.size % TILE
            pixel.append(build.minimum(place, build.sub(edge.extent, 1)) if is_ragged else place)
        return pixel

    def _copy(self, axes: Sequence[Axis], target: BufferLoad, value: Expr, context: Context) -> Stmt:
        stage = self.convolution.stage
        copy = Stage(
            stage.name, tuple(axis for axis in axes if axis.size != 1), target, value, span=stage.span
        )
        copy = copy.substitute({axis.var: build.const(0, INT64) for axis in axes if axis.size == 1})
        copy = simplify_stage(copy, context.facts)
        return with_fresh_definitions(schedule_elementwise(copy, context)[0])

    def _transform_image(self) -> Stmt:
        convolution, (batch, *plane) = self.convolution, self.pixels
        box = [batch, *(Axis(a.var, build.add(a.extent, TAPS - 1), a.estimate + TAPS - 1) for a in plane)]
        corner = {tap.var: build.const(0, INT64) for tap in convolution.taps}
        image, (channel, values) = (
            substitute(convolution.image, self.places | corner),
            fuse_axes(convolution.channels),
        )
        source, fill = substitute(image, values), None
        if stride(source, channel, assume_ranges(self.context.facts, [*box, channel])) != 1:
            patch = self._array("patch", points(box) * self.depth)
            corner_offset = _offset(*((axis.var, axis.estimate) for axis in box), (0, self.depth))
            target = build.load(patch, build.add(corner_offset, row_major(convolution.channels)))
            fill = sequence(
                AllocBuffer(patch), self._copy([*box, *convolution.channels], target, image, self.context)
            )
            source = build.load(patch, build.add(corner_offset, channel.var))

        def element(row: build.Operand, column: build.Operand) -> BufferLoad:
            pixel = self._pixel(box, row, column)
            return substitute(source, {axis.var: place for axis, place in zip(box, pixel, strict=True)})

        square = transform_square(
            transforms.image_transform,
            SIDE,
            element,
            lambda row, column: self._image(_position(row, column), row_major(self.tiles), channel.var),
        )
        squares = serial_loops(self.tiles, vector_loop(channel, self.plan.lanes, square))
        return sequence(fill, with_fresh_definitions(squares))

    def _transform_fixed_weights(self) -> Stmt:
        """It runs once, so it is scalar. Columns past the last filter are zeros."""
        convolution, column = self.convolution, self.filter.inner
        channel, values = fuse_axes(convolution.channels)
        weight = substitute(convolution.weight, self.places | values)
        weight = build.conditional(build.lt(column.var, column.extent), weight, 0)
        down, along = (tap.var for tap in convolution.taps)
        square = transform_square(
            transforms.weight_transform,
            TAPS,
            lambda row, tap: substitute(
                weight, {down: build.cast(row, INT64), along: build.cast(tap, INT64)}
            ),
            lambda row, tap: self._weight(_position(row, tap), channel.var, column.var),
        )
        columns = Axis(column.var, build.const(self.plan.width, INT64), self.plan.width)
        return serial_loops(
            self.panels, self._name_lengths(self.panels, serial_loops([channel, columns], square))
        )

    def _transform_weights(self) -> Stmt:
        convolution, width = self.convolution, self.plan.width
        whole, values = fuse_axes(convolution.channels)
        block, channel, place = split_axis(whole, _CHANNEL_BLOCK)
        taps = self._array("taps", _CHANNEL_BLOCK * TAPS * TAPS * width)

        def element(row: build.Operand, column: build.Operand, lane: Expr) -> BufferLoad:
            return build.load(taps, _offset((channel.var, 1), (row, TAPS), (column, TAPS), (lane, width)))

        fill = self._copy(
            [channel, *convolution.taps, self.filter.inner],
            element(convolution.taps[0].var, convolution.taps[1].var, self.filter.inner.var),
            substitute(substitute(convolution.weight, self.places | values), {whole.var: place}),
            self.context.inside([block]),
        )
        lane, every = Axis.new("column", width), Axis.new("tap", taps.shape[0])
        square = transform_square(
            transforms.weight_transform,
            TAPS,
            lambda row, column: element(row, column, lane.var),
            lambda row, column: self._weight(_position(row, column), place, lane.var),
        )
        zeros = vector_loop(every, self.plan.lanes, assign(build.load(taps, every.var), 0))
        return sequence(
            AllocBuffer(taps),
            zeros if points(convolution.filters) % width else None,
            serial_loops([block], fill, serial_loops([channel], vector_loop(lane, self.plan.lanes, square))),
        )

    def _multiply(self) -> Stmt:
        """The micro-kernel for each position and each few tiles. Rows past the edge repeat the last one."""
        plan, tiles = self.plan, build.product(axis.extent for axis in self.tiles)
        position, strip = (
            Axis.new("position", POSITIONS),
            Axis.new("strip", build.ceildiv(tiles, plan.height)),
        )
        lane, channel = Axis.new("lane", plan.lanes), Axis.new("channel", self.depth)
        chains = split_axes((channel,), 2 * CHAIN)
        term, known = chains.places.get(channel.var, channel.var), build.constant(tiles)
        is_cut = points(chains.outer) > 1
        declared: list[Stmt] = []
        firsts, starts, updates, ends = [], [], [], []
        for line in range(plan.height):
            tile = row = build.add(build.mul(strip.var, plan.height), line)
            if known is None or 0 < known % plan.height <= line:
                declared.append(Bind(build.minimum(tile, build.sub(tiles, 1)), row := build.variable("row")))
            for vector in range(plan.vectors):
                column = build.add(lane.var, vector * plan.lanes)
                accumulator = build.load(self._array(f"acc{line}{vector}", plan.lanes), lane.var)
                product = self._product(position.var, tile, column)
                addend = build.mul(
                    self._image(position.var, row, term), self._weight(position.var, term, column)
                )
                declared.append(AllocBuffer(accumulator.buffer))
                firsts.append(assign(product, 0))
                starts.append(assign(accumulator, 0))
                updates.append(assign(accumulator, build.add(accumulator, addend)))
                ends.append(assign(product, build.add(product, accumulator) if is_cut else accumulator))
        first, start, update, end = (
            with_fresh_definitions(vectorized_loop(lane, *each)) for each in (firsts, starts, updates, ends)
        )
        fetches = self._prefetch(position.var, strip, term)
        chain = serial_loops(chains.outer, start, serial_loops(chains.inner, *fetches, update), end)
        return serial_loops([position, strip], *declared, *[first] * is_cut, chain)

    def _prefetch(self, position: Expr, strip: Axis, channel: Expr) -> Iterator[Stmt]:
        """Asks, a little with each term, for the next operands that a core's own caches do not hold."""
        if not self.convolution.has_fixed_weights:
            return
        plan, zero = self.plan, build.const(0, INT64)
        room = self.outside.target.l2 // 2 // self.weights.dtype.bytes
        if estimate(self.weights.shape[0]) > room:
            step = -(-plan.width // -(-prod(plan.region) // plan.height))
            start = self._weight(build.add(position, 1), zero, zero).indices[0]
            done = _offset((strip.var, 1), (channel, self.depth))
            yield prefetch(self.weights, build.add(start, build.mul(done, step)))
        if estimate(self.images.shape[0]) > room:
            start = self._image(position, build.mul(build.add(strip.var, 1), plan.height), zero).indices[0]
            yield prefetch(self.images, build.add(start, build.mul(channel, plan.height)))

    def _finish(self) -> Stmt:
        """Transforms the products back and stores them. Their total tells whether all are finite."""
        stage, plan = self.convolution.stage, self.plan
        assert stage.reduction is not None
        column, totals = Axis.new("column", plan.width), self._array("totals", plan.width)
        total = build.load(totals, column.var)

        def result(row: build.Operand, along: build.Operand) -> BufferLoad:
            return self._result(self._pixel(self.pixels, row, along), column.var)

        square = transform_square(
            transforms.result_transform,
            SIDE,
            lambda row, along: self._product(_position(row, along), row_major(self.tiles), column.var),
            result,
        )
        top, bottom = (build.add(result(row, 0), result(row, 1)) for row in range(TILE))
        tally = assign(total, build.add(total, build.add(top, bottom)))
        first, rest = build.load(totals, 0), Axis.new("column", plan.width - 1)
        axes = [*self.pixels, self.filter.inner]
        summed = self._result([axis.var for axis in self.pixels], self.filter.inner.var)
        value = substitute(stage.value, {stage.reduction.accumulator: e.Add(stage.reduction.init, summed)})
        target, facts = substitute(stage.target, self.places), assume_ranges(self.context.facts, axes)
        assert isinstance(target, BufferLoad)
        axes.sort(key=lambda axis: -abs(stride(target, axis, facts, plan.lanes)))
        return sequence(
            AllocBuffer(totals),
            vector_loop(column, plan.lanes, assign(total, 0)),
            with_fresh_definitions(
                serial_loops(self.tiles, vector_loop(column, plan.lanes, sequence(square, tally)))
            ),
            serial_loops([rest], assign(first, build.add(first, build.load(totals, build.add(rest.var, 1))))),
            build.when(_is_not_finite(first), with_fresh_definitions(self._sum_directly())),
            self._copy(axes, target, substitute(value, self.places), self.context),
        )

    def _sum_directly(self) -> Stmt:
        """Replaces each result that is not finite: a transform may overflow, or subtract two infinities."""
        convolution, column, lanes = self.convolution, self.filter.inner, self.plan.lanes
        whole = Axis(column.var, build.const(self.plan.width, INT64), self.plan.width)
        result = self._result([axis.var for axis in self.pixels], column.var)
        direct = result.replace(buffer=self.results.replace(name="direct"))
        weight = build.load(self._array("weight", self.plan.width), column.var)

        def each_result(target: BufferLoad, value: build.Operand) -> Stmt:
            return with_fresh_definitions(
                serial_loops(self.pixels, vector_loop(whole, lanes, assign(target, value)))
            )

        fetch = serial_loops([column], assign(weight, substitute(convolution.weight, self.places)))
        term = build.mul(substitute(convolution.image, self.places), weight)
        return sequence(
            AllocBuffer(direct.buffer),
            AllocBuffer(weight.buffer),
            vector_loop(whole, lanes, assign(weight, 0)),
            each_result(direct, 0),
            serial_loops(
                [*convolution.channels, *convolution.taps],
                fetch,
                each_result(direct, build.add(direct, term)),
            ),
            each_result(result, e.Select(_is_not_finite(result), direct, result)),
        )


def _position(row: build.Operand, column: build.Operand) -> Expr:
    return _offset((row, SIDE), (column, SIDE))
