"""Pools in one to three dimensions."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.relax_operator import OpPattern
from tvmscript_tx.relax.op.entry import Entry, Ints
from tvmscript_tx.relax.op.layouts import (
    Image,
    Layout,
    compute_image,
    reduce_image,
    spatial_letters,
)
from tvmscript_tx.relax.op.nn.windows import Windowed
from tvmscript_tx.relax.op.operands import Result, TensorInfo
from tvmscript_tx.relax.op.table import define
from tvmscript_tx.tir.te.emitter import MAXIMUM, SUM, Emitter, Reducer, Tensor
from tvmscript_tx.tir.te.term import (
    ONE,
    ZERO,
    Index,
    Like,
    Shape,
    Term,
    all_of,
    if_then_else,
    is_equal,
    product,
    select,
    size,
    sum_dtype,
)


class Pooling(Windowed):
    pool_size: Ints = (1,)
    # Declared again because `pool_size` comes before them in a call.
    strides: Ints
    padding: Ints
    dilation: Ints
    ceil_mode: bool = False
    count_include_pad: bool = False
    layout: str
    out_layout: str | None = None

    def settle(self) -> None:
        super().settle()
        self.pool_size = self.per_axis(self.pool_size, self.rank, "pool_size")
        self.at_least(1, pool_size=self.pool_size)
        self.within(2**31, pool_size=self.pool_size)
        self.out_layout = self.out_layout or self.layout

    def positions(self, axis: int, extent: Term, window: Like) -> Term:
        if not self.ceil_mode:
            return super().positions(axis, extent, window)
        count = self.slack(axis, extent, window).ceildiv(self.strides[axis]) + 1
        # A last window that would start in the padding after the axis is dropped.
        return select((count - 1) * self.strides[axis] >= extent + self.padding[axis], count - 1, count)

    def infer_pool(self, data: TensorInfo) -> TensorInfo:
        batch, channels, *extents = self.layout_of(self.layout).sizes(data, "data")
        sizes = batch, channels, *map(self.positions, range(self.rank), extents, self.pool_size)
        return data.with_shape(self.layout_of(self.out_layout).shape(sizes))

    def reduce_windows(self, emit: Emitter, x: Image, shape: Shape, reducer: Reducer) -> Image:
        """The elements of each window, combined."""
        axes = range(self.rank)
        window = [self._count_taps(axis, x.shape[2 + axis]) for axis in axes]
        after = [self._pad_after(axis, x.shape[2 + axis], shape[2 + axis], window[axis]) for axis in axes]
        image = self.pad(emit, x, reducer.identity(x.dtype), after)

        def element(at: Index, offsets: Index) -> Term:
            value = image[(*at[:2], *self.locate_element(at[2:], offsets))]
            return _summand(value) if reducer is SUM else value.widen()

        return reduce_image(emit, self.name, self.layout_of(self.out_layout), shape, window, element, reducer)

    def _count_taps(self, axis: int, extent: Term) -> int:
        """Without those that lie past the image in every window: a global pool may be a huge one."""
        if extent.value is None:
            return self.pool_size[axis]
        reached = -(-(extent.value + self.padding[axis]) // self.dilation[axis])
        return max(1, min(self.pool_size[axis], reached))

    def _pad_after(self, axis: int, extent: Term, positions: Term, taps: int) -> int:
        """In `ceil_mode`, the last window overhangs the padding by less than a stride."""
        most = self.padding[self.rank + axis] + self.ceil_mode * (self.strides[axis] - 1)
        needed = ((positions - 1) * self.strides[axis] + self.reach(axis, taps) - extent).simplify().value
        return most if needed is None else min(most, max(0, needed - self.padding[axis]))

    def divisor(self, at: Sequence[Term], extents: Sequence[Term]) -> Term:
        """How many elements of the window at `at` count toward its average."""
        counts = []
        for axis, (index, extent) in enumerate(zip(at, extents, strict=True)):
            before, after = self.padding[axis], self.padding[self.rank + axis]
            window = size(self.pool_size[axis])
            if not self.ceil_mode and (self.count_include_pad or max(before, after) <= 0):
                counts.append(window)
                continue
            low, high = (
                (ZERO, extent + (before + after))
                if self.count_include_pad
                else (size(before), extent + before)
            )
            first, stop = (
                (edge - index * self.strides[axis]).ceildiv(self.dilation[axis]) for edge in (low, high)
            )
            counts.append((stop.min(window) - first.max(0)).max(1))
        return product(counts)


def _summand(x: Term) -> Term:
    """`x` in a dtype that a window's sum fits in."""
    return x.astype(sum_dtype(x.dtype))


def _divide(emit: Emitter, sums: Image, count: Callable[[Index], Term], dtype: DType) -> Tensor:
    """Each sum over the count for its pixel, as an operator's result."""
    counts = emit.compute("counts", sums.shape[2:], lambda at: count(at).astype(sums.dtype))
    means = compute_image(
        emit, "average", sums.layout, sums.shape, lambda at: (sums[at] / counts[at[2:]]).astype(dtype)
    )
    return means.finish(emit, dtype)


class Pool(Pooling):
    op_pattern = OpPattern.OUT_ELEMWISE_FUSABLE

    averages: bool

    def infer(self, data: TensorInfo) -> Result:
        return self.infer_pool(data)

    def lower(self, emit: Emitter, data: Tensor) -> Tensor:
        x = self.layout_of(self.layout).image(emit, data)
        shape = self.layout_of(self.out_layout).sizes(self.results[0], "result")
        if self.averages:
            return _divide(
                emit,
                self.reduce_windows(emit, x, shape, SUM),
                lambda at: self.divisor(at, x.shape[2:]),
                data.dtype,
            )
        return self.reduce_windows(emit, x, shape, MAXIMUM).finish(emit, data.dtype)


class AdaptivePool(Entry):
    op_pattern = OpPattern.OUT_ELEMWISE_FUSABLE

    rank: int
    output_size: Ints | None = None
    layout: str
    out_layout: str | None = None

    def settle(self) -> None:
        self.out_layout = self.out_layout or self.layout
        if self.output_size is not None:
            self.output_size = self.per_axis(self.output_size, self.rank, "output_size")
            self.at_least(1, output_size=self.output_size)

    def _layouts(self) -> list[Layout]:
        return [
            Layout(self, text or "", "NC" + spatial_letters(self.rank))
            for text in (self.layout, self.out_layout)
        ]

    def infer(self, data: TensorInfo) -> Result:
        source, target = self._layouts()
        batch, channels, *extents = source.sizes(data, "data")
        return data.with_shape(
            target.shape((batch, channels, *(map(size, self.output_size) if self.output_size else extents)))
        )

    def lower(self, emit: Emitter, data: Tensor) -> Tensor:
        source, target = self._layouts()
        x, shape = source.image(emit, data), target.sizes(self.results[0], "result")
        axes = list(map(_Bins, x.shape[2:], shape[2:]))

        def element(at: Index, offsets: Index) -> Term:
            places = list(zip(axes, at[2:], offsets, strict=True))
            inside = all_of(
                offset < bins.length(index) for bins, index, offset in places if bins.even is None
            )
            pixel = (bins.start(index) + offset for bins, index, offset in places)
            return if_then_else(inside, _summand(x[(*at[:2], *pixel)]), 0)

        sums = reduce_image(emit, self.name, target, shape, [bins.longest for bins in axes], element)
        return _divide(emit, sums, lambda at: product(map(_Bins.length, axes, at)), data.dtype)


class _Bins:
    """How an axis is cut into `count` nearly equal stretches, which may overlap."""

    def __init__(self, extent: Term, count: Term) -> None:
        self.extent, self.count = extent, count
        self.even: Term | None = None
        """The length of every stretch, if they are known to have one."""
        if is_equal(extent, count):
            self.even = ONE
        elif (extent % count).simplify().value == 0:
            self.even = (extent // count).simplify()
        self.longest = extent.ceildiv(count) + 1 if self.even is None else self.even

    def start(self, index: Term) -> Term:
        if self.count.value == 1:
            return ZERO
        return index * self.extent // self.count if self.even is None else index * self.even

    def length(self, index: Term) -> Term:
        if self.even is not None:
            return self.even
        return ((index + 1) * self.extent).ceildiv(self.count) - self.start(index)


def pool_defaults(rank: int) -> dict[str, object]:
    ones = (1,) * rank
    return {
        "pool_size": ones,
        "strides": ones,
        "padding": (0,) * rank,
        "dilation": ones,
        "layout": "NC" + spatial_letters(rank),
    }


for _rank in 1, 2, 3:
    _defaults = pool_defaults(_rank)
    define(
        f"nn.max_pool{_rank}d",
        Pool,
        "The greatest element of each window.",
        _defaults,
        rank=_rank,
        averages=False,
    )
    # TVM's defaults differ by rank.
    _defaults["count_include_pad"] = _rank != 2
    define(f"nn.avg_pool{_rank}d", Pool, "The mean of each window.", _defaults, rank=_rank, averages=True)
    define(
        f"nn.adaptive_avg_pool{_rank}d",
        AdaptivePool,
        "The means of as many windows as `output_size` says.",
        _defaults,
        rank=_rank,
    )
