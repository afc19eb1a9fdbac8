"""Convolutions with the channels last and weights that are packed ahead, by the direct sum.

A register tile is a few pixels by a panel of filters. It reads the image in place, takes all its terms, and
goes straight through the epilogue to its target. A strip of pixels meets a block of panels, which stays in
the second cache while the next is fetched. A last strip or panel that would be short starts earlier instead.
"""

from __future__ import annotations

from typing import NamedTuple, TypeVar

from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.stmt import AllocBuffer, Bind, BufferStore, ForKind, Stmt, sequence
from tvmscript_tx.ir.traversal import substitute, with_fresh_definitions
from tvmscript_tx.target.record import Target
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.layout import (
    AxisSplit,
    fuse_axes,
    may_repeat_stores,
    merge_axes,
    reorder_reduce_axes,
    split_axis,
    split_divided_axes,
    stride,
)
from tvmscript_tx.tir.autoschedule.loops import (
    assign,
    cycles,
    distribute,
    lanes_for,
    local_array,
    serial_loops,
    tile_loops,
    unrolled_loop,
    vectorized_loop,
)
from tvmscript_tx.tir.autoschedule.precomputation import precompute
from tvmscript_tx.tir.autoschedule.stage import Axis, Stage, assume_ranges, axes_used_by, points, row_major
from tvmscript_tx.tir.autoschedule.strategies.contractions import CHAIN, FEW_TERMS, block_depth
from tvmscript_tx.tir.autoschedule.strategies.prefetching import prefetch
from tvmscript_tx.tir.autoschedule.strategies.tiling import register_tiles, streamed_step_cycles
from tvmscript_tx.tir.autoschedule.summation import is_free_sum, split_axes

T = TypeVar("T", Expr, BufferStore)
_FEWEST_PIXELS = 16  # Fewer wait for their weights, as a thin product does.
_CHUNK_PIXELS = 128
_BLOCKS_IN_CACHE = 8  # The pixels, the results and the next block need room too.
_PIXELS_FOR_A_CORE = 64  # With fewer, the cores share out the filters instead.
_SHORT_SUM = 128  # Terms. After so few, a trip through memory on the way to the epilogue would show.
_SHORT_EPILOGUE = 12  # Cycles. It is repeated for each accumulator of a tile.
_TILE_OVERHEAD = 20  # Cycles.
_ZERO = build.const(0, INT64)


class DirectConvolution(NamedTuple):
    """A flat stage that sums `image * weight`, and whose results lie together along `filters`."""

    stage: Stage
    image: BufferLoad
    start: Expr
    """The part of the image's index that depends on the pixel, and on no other axis."""
    step: Expr
    """The rest of it."""
    weight: Expr
    pixels: tuple[Axis, ...]
    filters: Axis
    groups: tuple[Axis, ...]
    """The other spatial axes."""
    lanes: int


def match_direct_convolution(stage: Stage, context: Context) -> DirectConvolution | None:
    reduction = stage.reduction
    if not context.weights.storages or reduction is None or not is_free_sum(reduction):
        return None
    if not all(axis.size for axis in reduction.axes) or points(reduction.axes) > FEW_TERMS:
        return None
    factors = _match_factors(stage, context)
    if (
        factors is None
        or not _is_convolution(stage, factors[1], context.target)
        or not may_repeat_stores(stage, context)
    ):
        return None
    stage = split_divided_axes(stage, context.facts)
    image, _ = _match_factors(stage, context) or factors
    stage = merge_axes(reorder_reduce_axes(stage, image, context.facts), context.facts)
    factors, filters = _match_factors(stage, context), stage.axes[-1]
    if factors is None:
        return None
    image, weight = factors
    lanes, facts = lanes_for(context.target, image), assume_ranges(context.facts, stage.all_axes)
    if axes_used_by([filters], image) or not axes_used_by([filters], weight):
        return None
    lanes //= 2 if (filters.size or 0) < lanes else 1  # Half a vector still beats a trip through memory.
    if (filters.size or 0) < max(2, lanes) or stride(stage.target, filters, facts) != 1:
        return None
    pixels = tuple(axis for axis in stage.axes if not axes_used_by([axis], weight))
    own = {axis.var for axis in pixels}
    parts = facts.residue(image.indices[0]).partition(lambda monomial, _: not own.isdisjoint(monomial))
    start, step = (part.to_expr(INT64) for part in parts)
    if axes_used_by(pixels, step) or not set(pixels).issuperset(axes_used_by(stage.all_axes, start)):
        return None
    groups = tuple(axis for axis in stage.axes[:-1] if axis not in pixels)
    return DirectConvolution(stage, image, start, step, weight, pixels, filters, groups, lanes)


def _is_convolution(stage: Stage, weight: Expr, target: Target) -> bool:
    """Whether it has a window or a plane of pixels.

    A plane of unknown size may be a batch of single tokens, which large weights must serve another way.
    """
    assert stage.reduction is not None
    pixels = [axis for axis in stage.axes if not axes_used_by([axis], weight)]
    if len(stage.reduction.axes) > 1:
        return points(pixels) >= _FEWEST_PIXELS
    is_small = points(axes_used_by(stage.all_axes, weight)) * weight.dtype.bytes <= target.l2 // 4
    plane = [axis for axis in pixels if axis.size or is_small]
    return len(plane) > 1 and points(plane) >= _FEWEST_PIXELS


def _match_factors(stage: Stage, context: Context) -> tuple[BufferLoad, Expr] | None:
    assert stage.reduction is not None
    term = stage.reduction.term
    if isinstance(term, e.Mul):
        for image, weight in (term.a, term.b), (term.b, term.a):
            if isinstance(image, BufferLoad) and context.weights.determine(weight, stage.all_axes):
                return image, weight
    return None


class _Plan(NamedTuple):
    height: int
    vectors: int
    strips: int
    """In a task's chunk of pixels."""
    panels: int
    """In a task's block."""


def schedule_direct_convolution(convolution: DirectConvolution, context: Context) -> tuple[Stmt, str]:
    """The loops, and what was done."""
    plan = _plan(convolution, context.target, context.target.cores if context.may_fork else 1)
    nest, parallel = _Emitter(convolution, plan, context).emit()
    tile = f"{plan.height}x{plan.vectors * convolution.lanes}"
    how = f"contraction in {tile} tiles that are stored directly, its weights packed ahead"
    return nest, how + ", in parallel" * parallel


def _plan(convolution: DirectConvolution, target: Target, cores: int) -> _Plan:
    assert convolution.stage.reduction is not None
    terms, filters = points(convolution.stage.reduction.axes), convolution.filters.estimate
    pixels, lanes = points(convolution.pixels), convolution.lanes

    def count_cycles(tile: tuple[int, int]) -> float:
        height, vectors = tile
        step = streamed_step_cycles(height, vectors, target) + 0.15 * vectors  # The panel is further away.
        return (
            -(-pixels // height)
            * -(-filters // (vectors * lanes))
            * (terms * step + height * vectors + _TILE_OVERHEAD)
        )

    tiles = register_tiles(target, spare=1 if target.fma else 2)
    height, vectors = min((tile for tile in tiles if tile[1] * lanes <= filters), key=count_cycles)
    strips, panels = -(-pixels // height), points(convolution.groups) * -(-filters // (vectors * lanes))
    room = max(1, target.l2 // _BLOCKS_IN_CACHE // (terms * vectors * lanes * convolution.image.dtype.bytes))
    shares_pixels = pixels >= cores * _PIXELS_FOR_A_CORE
    chunks = -(-pixels // (cores * _CHUNK_PIXELS)) * cores if shares_pixels else -(-pixels // _CHUNK_PIXELS)
    blocks = -(-panels // room) if panels > 2 * room else 1
    if not shares_pixels:
        blocks = min(panels, -(-blocks // cores) * cores)
    return _Plan(height, vectors, 1 if blocks == 1 else -(-strips // chunks), -(-panels // blocks))


class _Emitter:
    def __init__(self, convolution: DirectConvolution, plan: _Plan, context: Context) -> None:
        assert convolution.stage.reduction is not None
        self.convolution, self.reduction = convolution, convolution.stage.reduction
        self.plan, self.context = plan, context
        self.width = plan.vectors * convolution.lanes
        self.pixel, self.pixel_values = fuse_axes(convolution.pixels)
        self.strip = Axis.new("strip", build.ceildiv(self.pixel.extent, plan.height))
        self.in_group = Axis.new("panel", build.ceildiv(convolution.filters.extent, self.width))
        self.panel, self.panel_values = fuse_axes([*convolution.groups, self.in_group])
        self.first_pixel, self.first_filter = build.variable("first_pixel"), build.variable("first_filter")
        self.line = Axis.new("line", plan.height)
        # A line is one wide vector, which is less to compile, unless its size is odd: LLVM spills those.
        self.lane = Axis.new("lane", self.width if plan.vectors.bit_count() == 1 else convolution.lanes)
        self.vector = Axis.new("vector", self.width // self.lane.estimate)
        self.column = self.lane.var if self.vector.size == 1 else row_major([self.vector, self.lane])
        self.offset = build.load(local_array("offsets", [plan.height], _ZERO), self.line.var)
        slot = build.add(build.mul(self.line.var, self.width), self.column)
        self.accumulator, self.total = (
            build.load(local_array(name, [plan.height * self.width], self.reduction.accumulator), slot)
            for name in ("acc", "totals")
        )
        self.starts_early = points(axis for axis in convolution.pixels if axis.size) >= plan.height
        """Otherwise a call may have fewer pixels than a strip, and the last one is repeated."""

    def emit(self) -> tuple[Stmt, bool]:
        plan, stage = self.plan, self.convolution.stage
        chunk, block = split_axis(self.strip, plan.strips), split_axis(self.panel, plan.panels)
        first = build.mul(self.strip.var, plan.height)
        if self.starts_early:
            first = build.minimum(first, build.sub(self.pixel.extent, plan.height))
        weight = self._pack_weights()
        is_short = points(self.reduction.axes) <= _SHORT_SUM and cycles(stage.value) <= _SHORT_EPILOGUE
        tile = sequence(
            *(Bind(value, var) for var, value in {self.panel.var: block.value, **self.panel_values}.items()),
            Bind(self._first_filter(), self.first_filter),
            AllocBuffer(self.accumulator.buffer),
            AllocBuffer(self.total.buffer),
            self._sum(weight, self._prefetch_weights(weight, chunk.inner, block)),
            self._each_accumulator(self._place(stage.store(self.total)), is_unrolled=is_short),
        )
        offsets = unrolled_loop(self.line, assign(self.offset, self._place(self.convolution.start)))
        strips = serial_loops(
            [chunk.inner],
            Bind(chunk.value, self.strip.var),
            Bind(first, self.first_pixel),
            AllocBuffer(self.offset.buffer),
            offsets,
            serial_loops([block.inner], tile),
        )
        work = plan.strips * plan.panels * plan.height * plan.vectors * (points(self.reduction.axes) + 8) // 2
        nest, parallel = distribute([chunk.outer, block.outer], work, strips, self.context)
        return with_fresh_definitions(nest), parallel

    def _first_filter(self) -> Expr:
        start, filters = build.mul(self.in_group.var, self.width), self.convolution.filters.estimate
        return build.minimum(start, filters - self.width) if filters % self.width else start

    def _place(self, value: T) -> T:
        """`value` in terms of the position within the tile."""
        pixel = build.add(self.first_pixel, self.line.var)
        if not self.starts_early:
            pixel = build.minimum(pixel, build.sub(self.pixel.extent, 1))
        column = build.add(self.first_filter, self.column)
        value = substitute(value, self.pixel_values)
        return substitute(value, {self.pixel.var: pixel, self.convolution.filters.var: column})

    def _pack_weights(self) -> BufferLoad:
        convolution, column = self.convolution, Axis.new("column", self.width)
        place = {convolution.filters.var: build.add(self._first_filter(), column.var)}
        axes = [*convolution.groups, self.in_group, *self.reduction.axes, column]
        name, value = f"{convolution.stage.name}_panels", substitute(convolution.weight, place)
        return substitute(precompute(name, axes, value, self.context), {column.var: self.column})

    def _each_accumulator(self, store: BufferStore, is_unrolled: bool = True) -> Stmt:
        if self.vector.size == 1:
            return tile_loops(self.line, self.lane, store, is_unrolled)
        row = unrolled_loop(self.vector, vectorized_loop(self.lane, store))
        kind = ForKind.UNROLLED if is_unrolled else ForKind.SERIAL
        return with_fresh_definitions(serial_loops([self.line], row, kind=kind))

    def _sum(self, weight: BufferLoad, fetch: Stmt | None) -> Stmt:
        """Leaves the tile's sums in `total`."""
        accumulator, total, terms = self.accumulator, self.total, self.reduction.axes
        chains, init = split_axes(terms, block_depth(terms, CHAIN)), self._place(self.reduction.init)
        element = build.load(self.convolution.image.buffer, build.add(self.offset, self.convolution.step))
        update = self._assign(accumulator, build.add(accumulator, build.mul(element, weight)))
        chain = serial_loops(chains.inner, substitute(sequence(fetch, update), chains.places))
        if points(chains.outer) == 1:
            return serial_loops(
                chains.outer, self._assign(accumulator, init), chain, self._assign(total, accumulator)
            )
        start, end = self._assign(accumulator, -0.0), self._assign(total, build.add(total, accumulator))
        return sequence(
            self._assign(total, init, is_unrolled=False), serial_loops(chains.outer, start, chain, end)
        )

    def _assign(self, element: BufferLoad, value: build.Operand, is_unrolled: bool = True) -> Stmt:
        return self._each_accumulator(build.store(element.buffer, element.indices, value), is_unrolled)

    def _prefetch_weights(self, weight: BufferLoad, strip: Axis, block: AxisSplit) -> Stmt | None:
        """Between them, the tiles of a block go through the next one."""
        plan, terms = self.plan, self.reduction.axes
        if block.outer.size == 1:
            return None
        following = build.mul(build.add(block.outer.var, 1), plan.panels * points(terms) * self.width)
        tile = build.add(build.mul(strip.var, plan.panels), block.inner.var)
        steps = build.add(build.mul(tile, points(terms)), row_major(terms))
        return prefetch(weight.buffer, build.add(following, build.mul(steps, -(-self.width // plan.strips))))
