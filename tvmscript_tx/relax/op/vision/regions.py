"""Pooling regions of interest. A region is a row of its image's index, x1, y1, x2 and y2."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from tvmscript_tx.ir import intrinsics
from tvmscript_tx.relax.op.entry import Entry, Ints
from tvmscript_tx.relax.op.image.interpolation import Tap, blend, linear_taps, whole
from tvmscript_tx.relax.op.layouts import Image, Layout
from tvmscript_tx.relax.op.operands import Result, TensorInfo
from tvmscript_tx.relax.op.table import operator
from tvmscript_tx.relax.op.tensor.gathering import check_indices
from tvmscript_tx.tir.te.emitter import MAXIMUM, SUM, Emitter, Tensor
from tvmscript_tx.tir.te.term import (
    Index,
    Term,
    all_of,
    apply,
    floor,
    if_then_else,
    product,
    select,
    size,
    working_dtype,
)


class _Axis(NamedTuple):
    """One of `bins` bins between two coordinates, along an axis of the image of length `extent`."""

    start: Term
    end: Term
    bin: Term
    bins: int
    extent: Term


class RegionPooling(Entry):
    pooled_size: Ints
    spatial_scale: float
    layout: str = "NCHW"

    def settle(self) -> None:
        self.pooled_size = self.per_axis(self.pooled_size, 2, "pooled_size")
        self.at_least(1, pooled_size=self.pooled_size)

    def infer(self, data: TensorInfo, rois: TensorInfo) -> Result:
        self.floats(data, "data")
        layout = Layout(self, self.layout, "NCHW")
        _, channels, height, width = layout.sizes(data, "data")
        self.require(height * width > 0, "an empty image has no regions")
        count = self.require_rank(rois, 2, "rois")[0]
        self.require_shape(rois, (count, size(5)), "rois")
        return data.with_shape(layout.shape((count, channels, *map(size, self.pooled_size))))

    def lower(self, emit: Emitter, data: Tensor, rois: Tensor) -> Tensor:
        layout, dtype = Layout(self, self.layout, "NCHW"), working_dtype(data.dtype)
        x, shape = layout.image(emit, data), layout.sizes(self.results[0], "result")
        image = check_indices(
            self, emit, shape[:1], lambda at: whole(rois[at[0], 0].astype(dtype)), x.shape[0]
        )
        result = Image(emit.temporary(self.name, layout.arrange(shape), data.dtype), layout)
        with emit.grid(shape) as at:
            left, top, right, bottom = (
                rois[at[0], column].astype(dtype) * self.spatial_scale for column in range(1, 5)
            )
            axes = (
                _Axis(top, bottom, at[2], self.pooled_size[0], x.shape[2]),
                _Axis(left, right, at[3], self.pooled_size[1], x.shape[3]),
            )
            batch = emit.let("image", image(at[:1]))
            emit.assign(result[at], self.pool(emit, axes, lambda pixel: x[(batch, at[1], *pixel)].widen()))
        return result.finish(emit, data.dtype)

    def pool(self, emit: Emitter, axes: Sequence[_Axis], pixel: Callable[[Index], Term]) -> Term:
        """The value of one bin."""
        raise NotImplementedError


@operator("vision.roi_align")
class RoiAlign(RegionPooling):
    """The mean or the greatest of the interpolated samples in each bin of each region."""

    sample_ratio: int = -1
    aligned: bool = False
    layout: str
    mode: Literal["avg", "max"] = "avg"

    def pool(self, emit: Emitter, axes: Sequence[_Axis], pixel: Callable[[Index], Term]) -> Term:
        dtype, reducer = axes[0].start.dtype, SUM if self.mode == "avg" else MAXIMUM
        lengths = [axis.end - axis.start if self.aligned else (axis.end - axis.start).max(1) for axis in axes]
        widths = [emit.let("width", length / axis.bins) for axis, length in zip(axes, lengths, strict=True)]
        counts = [
            size(self.sample_ratio) if self.sample_ratio > 0 else whole(apply(intrinsics.CEIL, width)).max(0)
            for width in widths
        ]
        value = emit.variable("value", reducer.identity(dtype))
        with emit.grid(counts) as sample:
            inside, taps = [], []
            for axis, width, count, index in zip(axes, widths, counts, sample, strict=True):
                offset = axis.bin.astype(dtype) + (index.astype(dtype) + 0.5) / count.astype(dtype)
                source, extent = emit.let("source", axis.start + offset * width), axis.extent.astype(dtype)
                inside.append((source >= -1) & (source <= extent))
                found = linear_taps(emit.let("limited", source.clamp(0, extent - 1)))
                taps.append([Tap(tap.position.clamp(0, axis.extent - 1), tap.weight) for tap in found])
            emit.assign(value, reducer.combine(value, if_then_else(all_of(inside), blend(taps, pixel), 0)))
        samples = product(counts)
        return select(samples > 0, value / samples.astype(dtype) if self.mode == "avg" else value, 0)


@operator("vision.roi_pool")
class RoiPool(RegionPooling):
    """The greatest pixel in each bin of each region, or zero in an empty bin."""

    def pool(self, emit: Emitter, axes: Sequence[_Axis], pixel: Callable[[Index], Term]) -> Term:
        dtype, starts, lengths = axes[0].start.dtype, [], []
        for axis in axes:
            first, last = floor(axis.start + 0.5), floor(axis.end + 0.5)
            width = (last - first + 1).max(1) / axis.bins
            start = whole(floor(axis.bin.astype(dtype) * width) + first).clamp(0, axis.extent)
            stop = whole(apply(intrinsics.CEIL, (axis.bin + 1).astype(dtype) * width) + first).clamp(
                0, axis.extent
            )
            starts.append(emit.let("start", start))
            lengths.append(emit.let("length", (stop - starts[-1]).max(0)))
        value = emit.variable("value", MAXIMUM.identity(dtype))
        with emit.grid(lengths) as offsets:
            emit.assign(value, value.max(pixel(tuple(map(Term.__add__, starts, offsets)))))
        return select(product(lengths) > 0, value, 0)
