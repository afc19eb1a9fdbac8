"""Convolutions and their transposes, in one to three dimensions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.relax_operator import OpPattern
from tvmscript_tx.relax.op.entry import Ints
from tvmscript_tx.relax.op.layouts import (
    Image,
    Layout,
    compute_image,
    reduce_image,
    spatial_letters,
)
from tvmscript_tx.relax.op.nn.windows import Windowed
from tvmscript_tx.relax.op.operands import Result, Shaped, TensorInfo
from tvmscript_tx.relax.op.table import define
from tvmscript_tx.tir.te.emitter import Emitter, Tensor
from tvmscript_tx.tir.te.term import (
    ZERO,
    Index,
    Like,
    Shape,
    Term,
    all_of,
    constant,
    flat_index,
    if_then_else,
    overlaid,
    pick_axes,
    size,
    working_dtype,
)


class Convolution(Windowed):
    op_pattern = OpPattern.OUT_ELEMWISE_FUSABLE

    groups: int = 1
    data_layout: str
    kernel_layout: str
    out_layout: str | None = None
    out_dtype: DType | None = None

    def settle(self) -> None:
        super().settle()
        self.at_least(1, groups=self.groups)
        self.out_layout = self.out_layout or self.data_layout

    def infer(self, data: TensorInfo, weight: TensorInfo) -> Result:
        batch, channels, *extents = self.layout_of(self.data_layout).sizes(data, "data")
        filters, depth, *window = self.layout_of(self.kernel_layout, "OI").sizes(weight, "weight")
        sizes = (
            batch,
            self.out_channels(channels, filters, depth, data, weight),
            *map(self.positions, range(self.rank), extents, window),
        )
        return TensorInfo(
            self.layout_of(self.out_layout).shape(sizes), self.out_dtype or self.common_dtype(data, weight)
        )

    def out_channels(self, channels: Term, filters: Term, depth: Term, *operands: Shaped) -> Term:
        self.same(
            channels,
            depth * self.groups,
            "the channels of `data`, and those of `weight` times `groups`",
            *operands,
        )
        self.require(
            (filters % self.groups).eq(0), f"{self.groups} groups cannot share ", filters, " output channels"
        )
        return filters

    def lower(self, emit: Emitter, data: Tensor, weight: Tensor) -> Tensor:
        image = self.pad(emit, self.layout_of(self.data_layout).image(emit, data), constant(0, data.dtype))
        kernel = self.layout_of(self.kernel_layout, "OI").image(emit, weight)
        filters, depth, *window = kernel.shape

        def factors(at: Index, channel: Term, offsets: Index) -> tuple[Term, Term]:
            first = self.group_of(at[1], filters) * depth
            source = channel if self.groups == 1 else first + channel
            return image[(at[0], source, *self.locate_element(at[2:], offsets))], kernel[
                (at[1], channel, *offsets)
            ]

        sums = self.contract(emit, image.layout, self.sizes, depth, window, factors)
        return sums.finish(emit, self.out_type)

    @property
    def sizes(self) -> Shape:
        """Those of the result, in the standard order."""
        return self.layout_of(self.out_layout).sizes(self.results[0], "result")

    def group_of(self, channel: Term, channels: Term) -> Term:
        return ZERO if self.groups == 1 else channel // (channels // self.groups)

    def contract(
        self,
        emit: Emitter,
        source: Layout,
        shape: Shape,
        depth: Term,
        window: Sequence[Term],
        factors: Callable[[Index, Term, Index], tuple[Term, Term]],
    ) -> Image:
        """Sum the products of `factors` over the channels and the window, nested as `source` stores them."""
        layout, dtype = self.layout_of(self.out_layout), working_dtype(self.out_type)
        axes = [axis - 1 for axis in source.arrange(range(self.rank + 2)) if axis]

        def term(at: Index, over: Index) -> Term:
            channel, *offsets = overlaid(over, axes, over)
            element, weight = factors(at, channel, tuple(offsets))
            return element.astype(dtype) * weight.astype(dtype)

        return reduce_image(emit, self.name, layout, shape, pick_axes((depth, *window), axes), term)


class TransposedConvolution(Convolution):
    # Declared again because `output_padding` comes before them in a call.
    output_padding: Ints = (0,)
    dilation: Ints
    groups: int
    data_layout: str
    kernel_layout: str
    out_layout: str | None
    out_dtype: DType | None

    def settle(self) -> None:
        super().settle()
        self.output_padding = self.per_axis(self.output_padding, self.rank, "output_padding")
        self.at_least(0, output_padding=self.output_padding)
        if any(
            extra >= max(steps)
            for extra, *steps in zip(self.output_padding, self.strides, self.dilation, strict=True)
        ):
            raise self.wrong(
                f"`output_padding` is {self.output_padding}, and must be below `strides`, {self.strides}"
            )

    def out_channels(self, channels: Term, filters: Term, depth: Term, *operands: Shaped) -> Term:
        self.same(channels, depth, "the input channels of `data` and of `weight`", *operands)
        self.require(
            (depth % self.groups).eq(0), f"{self.groups} groups cannot share ", depth, " input channels"
        )
        return filters * self.groups

    def positions(self, axis: int, extent: Term, window: Like) -> Term:
        margin = self.output_padding[axis] - self.padding[axis] - self.padding[self.rank + axis]
        return (extent - 1) * self.strides[axis] + self.reach(axis, window) + margin

    def lower(self, emit: Emitter, data: Tensor, weight: Tensor) -> Tensor:
        x = self.layout_of(self.data_layout).image(emit, data)
        kernel = self.layout_of(self.kernel_layout, "OI").image(emit, weight)
        has_whole_phases = all(
            dilation == 1 and extent.value and extent.value % stride == 0
            for extent, stride, dilation in zip(kernel.shape[2:], self.strides, self.dilation, strict=True)
        )
        method = self._by_phases if has_whole_phases and max(self.strides) > 1 else self._by_spreading
        return method(emit, x, kernel).finish(emit, self.out_type)

    def _by_phases(self, emit: Emitter, x: Image, kernel: Image) -> Image:
        """Without multiplying by the zeros between pixels.

        A pixel of the result meets only every `stride`-th tap, from one that its place decides: its phase. So
        a plain convolution with a channel for each phase gives every pixel, and they are then interleaved.
        """
        batch, channels, *extents = self.sizes
        strides, phases = self.strides, math.prod(self.strides)
        taps = [extent // stride for extent, stride in zip(kernel.shape[2:], strides, strict=True)]
        skipped, shifts = zip(*map(divmod, self.padding, strides), strict=True)
        steps = [(extents[axis] + shifts[axis]).ceildiv(strides[axis]) for axis in range(self.rank)]
        weights = self._phase_weights(emit, kernel, taps)

        def pixel(at: Index) -> Term:
            source = [at[2 + axis] + (skipped[axis] + 1 - taps[axis]) for axis in range(self.rank)]
            return if_then_else(all_of(map(Term.within, source, x.shape[2:])), x[(*at[:2], *source)], 0)

        def factors(at: Index, channel: Term, offsets: Index) -> tuple[Term, Term]:
            source = self.group_of(at[1], channels * phases) * weights.shape[1] + channel
            place = map(Term.__add__, at[2:], offsets)
            return image[(at[0], source, *place)], weights[(at[1], channel, *offsets)]

        def interleave(at: Index) -> Term:
            place = list(map(Term.__add__, at[2:], shifts))
            phase = flat_index(list(map(Term.__mod__, place, strides)), list(map(size, strides)))
            return sums[(at[0], at[1] * phases + phase, *map(Term.__floordiv__, place, strides))]

        reached = [count + length - 1 for count, length in zip(steps, taps, strict=True)]
        image = compute_image(emit, "pad", x.layout, (*x.shape[:2], *reached), pixel)
        sums = self.contract(
            emit, x.layout, (batch, channels * phases, *steps), weights.shape[1], taps, factors
        )
        return compute_image(emit, "interleave", sums.layout, self.sizes, interleave)

    def _phase_weights(self, emit: Emitter, kernel: Image, taps: Sequence[Term]) -> Tensor:
        """The mirrored taps of each output channel and phase, as the kernel of a plain convolution."""
        filters, depth, phases = kernel.shape[0], kernel.shape[1] // self.groups, math.prod(self.strides)

        def element(at: Index) -> Term:
            channel, offsets = at[0] // phases, []
            for axis, stride in enumerate(self.strides):
                phase = at[0] // math.prod(self.strides[axis + 1 :]) % stride
                offsets.append((taps[axis] - 1 - at[2 + axis]) * stride + phase)
            return kernel[(channel % filters, channel // filters * depth + at[1], *offsets)]

        return emit.compute("phase_weights", (filters * self.groups * phases, depth, *taps), element)

    def _by_spreading(self, emit: Emitter, x: Image, kernel: Image) -> Image:
        filters, channels, *window = kernel.shape
        image = self._spread(emit, x, window)
        depth = channels // self.groups

        def factors(at: Index, channel: Term, offsets: Index) -> tuple[Term, Term]:
            source, column = (
                (channel, at[1])
                if self.groups == 1
                else (at[1] // filters * depth + channel, at[1] % filters)
            )
            pixel = (
                index + offset * step
                for index, offset, step in zip(at[2:], offsets, self.dilation, strict=True)
            )
            mirrored = (extent - 1 - offset for extent, offset in zip(window, offsets, strict=True))
            return image[(at[0], source, *pixel)], kernel[(column, source, *mirrored)]

        return self.contract(emit, image.layout, self.sizes, depth, window, factors)

    def _spread(self, emit: Emitter, x: Image, window: Sequence[Term]) -> Image:
        """`x` with zeros between and around its pixels, so that a plain convolution gives the result."""
        margins = [self.reach(axis, extent) - 1 for axis, extent in enumerate(window)]
        extents = [
            self.positions(axis, x.shape[2 + axis], window[axis]) + margins[axis] for axis in range(self.rank)
        ]

        def element(at: Index) -> Term:
            inside, pixel = [], []
            for axis, stride in enumerate(self.strides):
                offset = at[2 + axis] - (margins[axis] - self.padding[axis])
                pixel.append(offset // stride)
                inside.append(offset.within(x.shape[2 + axis] * stride))
                if stride > 1:
                    inside.append((offset % stride).eq(0))
            return if_then_else(all_of(inside), x[(*at[:2], *pixel)], 0)

        return compute_image(emit, "spread", x.layout, (*x.shape[:2], *extents), element)


for _rank in 1, 2, 3:
    _axes = spatial_letters(_rank)
    _ones = {
        "strides": (1,) * _rank,
        "dilation": (1,) * _rank,
        "padding": (0,) * _rank,
        "data_layout": f"NC{_axes}",
    }
    define(
        f"nn.conv{_rank}d",
        Convolution,
        f"Cross-correlation along {_axes}, of the channels of each of `groups` groups.",
        _ones | {"kernel_layout": f"OI{_axes}"},
        rank=_rank,
    )
    define(
        f"nn.conv{_rank}d_transpose",
        TransposedConvolution,
        f"The gradient of `conv{_rank}d` with respect to its data.",
        _ones | {"kernel_layout": f"IO{_axes}", "output_padding": (0,) * _rank},
        rank=_rank,
    )
