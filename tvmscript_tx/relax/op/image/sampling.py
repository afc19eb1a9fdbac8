"""Sampling an image at a grid of points. A grid's axes are batch, coordinate (x first) and pixels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from tvmscript_tx.ir import intrinsics
from tvmscript_tx.relax.op.entry import Entry
from tvmscript_tx.relax.op.image.interpolation import (
    Tap,
    blend,
    cubic_taps,
    linear_taps,
    tabulate,
    whole,
)
from tvmscript_tx.relax.op.image.resizing import repeat_size
from tvmscript_tx.relax.op.layouts import Layout, compute_image
from tvmscript_tx.relax.op.operands import Result, Shaped, TensorInfo
from tvmscript_tx.relax.op.table import operator
from tvmscript_tx.tir.te.emitter import Emitter, Tensor
from tvmscript_tx.tir.te.term import (
    Index,
    Term,
    all_of,
    apply,
    constant,
    if_then_else,
    insert_at,
    product,
    replace_at,
    size,
    sum_of,
    working_dtype,
)


@operator("image.affine_grid")
class AffineGrid(Entry):
    """The grid that each affine matrix of a batch makes of the points from -1 to 1."""

    align_corners: bool = True

    def complete(self, operands: dict[str, object]) -> None:
        repeat_size(operands, 2)

    def infer(self, data: TensorInfo, size: Shaped) -> Result:
        self.floats(data, "data")
        if size.ndim not in (2, 3):
            raise self.mismatch(f"`size` must have 2 or 3 entries, and is {size}")
        matrices = Shaped((self.require_rank(data, 3, "data")[0], size.ndim, size.ndim + 1))
        self.require_shape(data, matrices.shape, "data")
        return data.with_shape((*matrices.shape[:2], *size.shape))

    def lower(self, emit: Emitter, data: Tensor, size: Shaped) -> Tensor:
        dtype = working_dtype(data.dtype)

        def normalize(index: Term, extent: Term) -> Term:
            if self.align_corners:
                return (index * 2 - extent + 1).astype(dtype) / (extent - 1).max(1).astype(dtype)
            return (index * 2 + 1).astype(dtype) / extent.astype(dtype) - 1

        def element(at: Index) -> Term:
            point = *map(normalize, at[:1:-1], size.shape[::-1]), constant(1, dtype)
            return sum_of(
                data[at[0], at[1], column].widen() * each for column, each in enumerate(point)
            ).astype(data.dtype)

        return emit.compute(self.name, self.out_shape, element)


@operator("image.grid_sample")
class GridSample(Entry):
    """Interpolates an image or a volume at each point of a grid, on which -1 and 1 are the image's edges."""

    method: Literal["bilinear", "nearest", "bicubic"] = "bilinear"
    layout: str = "NCHW"
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros"
    align_corners: bool = False

    def _layout(self) -> Layout:
        return Layout(self, self.layout, "NCDHW" if "D" in self.layout else "NCHW")

    def infer(self, data: TensorInfo, grid: TensorInfo) -> Result:
        self.floats(data, "data")
        self.floats(grid, "grid")
        batch, channels, *extents = self._layout().sizes(data, "data")
        pixels = self.require_rank(grid, len(extents) + 2, "grid")[2:]
        self.require_shape(grid, (batch, size(len(extents)), *pixels), "grid")
        self.require(product(extents) > 0, "an empty image cannot be sampled")
        return data.with_shape(self._layout().shape((batch, channels, *pixels)))

    def lower(self, emit: Emitter, data: Tensor, grid: Tensor) -> Tensor:
        x, dtype = self._layout().image(emit, data), working_dtype(data.dtype)
        extents, points = x.shape[2:], replace_at(grid.shape, 1)

        def reader(axis: int) -> Callable[[Index], list[Tap]]:
            coordinate = size(len(extents) - 1 - axis)
            sources = emit.compute(
                "source",
                points,
                lambda at: self._source(grid[insert_at(at, 1, coordinate)].astype(dtype), extents[axis]),
            )
            return tabulate(emit, points, lambda at: self._taps(sources[at], extents[axis]))

        def element(at: Index) -> Term:
            def pixel(place: Index) -> Term:
                return if_then_else(all_of(map(Term.within, place, extents)), x[(*at[:2], *place)].widen(), 0)

            return blend([each(replace_at(at, 1)) for each in readers], pixel).astype(data.dtype)

        readers = [reader(axis) for axis in range(len(extents))]
        sampled = compute_image(emit, self.name, x.layout, (*x.shape[:2], *grid.shape[2:]), element)
        return sampled.finish(emit, data.dtype)

    def _source(self, point: Term, extent: Term) -> Term:
        """A point of the grid, in pixels."""
        length = extent.astype(point.dtype)
        source = (point + 1) * (length - 1) / 2 if self.align_corners else (point + 1) * length / 2 - 0.5
        return source if self.method == "bicubic" else self._pad_coordinate(source, length)

    def _taps(self, source: Term, extent: Term) -> list[Tap]:
        if self.method == "nearest":
            return [Tap(whole(apply(intrinsics.ROUND, source)), constant(1, source.dtype))]
        if self.method == "bilinear":
            return linear_taps(source)
        length = extent.astype(source.dtype)
        return [
            Tap(whole(self._pad_coordinate(tap.position.astype(source.dtype), length)), tap.weight)
            for tap in cubic_taps(source, -0.75)
        ]

    def _pad_coordinate(self, source: Term, length: Term) -> Term:
        """The coordinate inside the image that stands for one outside it, unless that reads as zero."""
        if self.padding_mode == "reflection":
            edge, span = (0.0, (length - 1).max(1)) if self.align_corners else (-0.5, length)
            source = span - abs(apply(intrinsics.FMOD, abs(source - edge), span * 2) - span) + edge
        return source if self.padding_mode == "zeros" else source.clamp(0, length - 1)
