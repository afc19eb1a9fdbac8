"""Resizing images and volumes, with the coordinate conventions of ONNX."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from tvmscript_tx.ir import intrinsics
from tvmscript_tx.ir.dtype import FLOAT32, FLOAT64, DType
from tvmscript_tx.ir.relax import ShapeExpr
from tvmscript_tx.relax.convert import to_shape
from tvmscript_tx.relax.op.entry import Entry
from tvmscript_tx.relax.op.image.interpolation import (
    Tap,
    blend,
    cubic_taps,
    linear_taps,
    tabulate,
    whole,
)
from tvmscript_tx.relax.op.layouts import Layout, compute_image, spatial_letters
from tvmscript_tx.relax.op.operands import Result, Shaped, TensorInfo
from tvmscript_tx.relax.op.table import define
from tvmscript_tx.relax.op.tensor.arithmetic import saturate
from tvmscript_tx.tir.te.emitter import Emitter, Tensor
from tvmscript_tx.tir.te.term import (
    Index,
    Term,
    apply,
    constant,
    floor,
    is_equal,
    select,
    sum_of,
    working_dtype,
)

_TOLERANCE = 1e-5  # Keeps a coordinate that should be whole from rounding to its neighbour.

_ROUNDINGS: dict[str, Callable[[Term], Term]] = {
    "round": lambda x: apply(intrinsics.ROUND, x),
    "round_prefer_floor": lambda x: apply(intrinsics.CEIL, x - 0.5),
    "round_prefer_ceil": lambda x: floor(x + 0.5),
    "floor": lambda x: floor(x + _TOLERANCE),
    "ceil": lambda x: apply(intrinsics.CEIL, x - _TOLERANCE),
}


def repeat_size(operands: dict[str, object], rank: int) -> None:
    """Let one number stand for the size of every axis."""
    shape = to_shape(operands["size"])
    if isinstance(shape, ShapeExpr) and len(shape.values) == 1:
        operands["size"] = shape.values * rank


class Resize(Entry):
    rank: int
    roi: tuple[float, ...] | None = None
    layout: str
    method: Literal["linear", "nearest_neighbor", "cubic"] = "linear"
    coordinate_transformation_mode: Literal[
        "half_pixel",
        "align_corners",
        "asymmetric",
        "pytorch_half_pixel",
        "tf_half_pixel_for_nn",
        "tf_crop_and_resize",
    ] = "half_pixel"
    rounding_method: Literal["round", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil", ""] = (
        "round"
    )
    cubic_alpha: float = -0.75
    cubic_exclude: int = 0
    extrapolation_value: float = 0.0
    out_dtype: DType | None = None

    def settle(self) -> None:
        self.roi = self.roi or (0.0,)
        if len(self.roi) == 1:
            self.roi *= 2 * self.rank
        if self.coordinate_transformation_mode == "tf_crop_and_resize" and len(self.roi) != 2 * self.rank:
            raise self.wrong(f"`roi` must have {2 * self.rank} numbers, and has {len(self.roi)}")

    def complete(self, operands: dict[str, object]) -> None:
        repeat_size(operands, self.rank)

    def _layout(self) -> Layout:
        return Layout(self, self.layout, "NC" + spatial_letters(self.rank))

    def infer(self, data: TensorInfo, size: Shaped) -> Result:
        batch, channels, *extents = self._layout().sizes(data, "data")
        for extent in extents:
            self.require(extent > 0, "an empty image cannot be resized")
        shape = self._layout().shape((batch, channels, *self.require_rank(size, self.rank, "size")))
        return TensorInfo(shape, self.out_dtype or data.dtype)

    def lower(self, emit: Emitter, data: Tensor, size: Shaped) -> Tensor:
        x = self._layout().image(emit, data)
        dtype = working_dtype(x.dtype) if x.dtype.is_float else FLOAT32
        if x.dtype.is_integer and x.dtype.bits > 16 and self.method != "nearest_neighbor":
            dtype = FLOAT64
        axes = [
            self._reader(emit, axis, x.shape[2 + axis], size.shape[axis], dtype) for axis in range(self.rank)
        ]

        def element(at: Index) -> Term:
            taps = [reader((index,)) for reader, index in zip(axes, at[2:], strict=True)]
            if self.method == "nearest_neighbor":
                value = x[(*at[:2], *(each[0].position for each in taps))]
            else:
                value = blend(taps, lambda pixel: x[(*at[:2], *pixel)].astype(dtype))
            if self.coordinate_transformation_mode == "tf_crop_and_resize":
                for axis, extent in enumerate(x.shape[2:]):
                    source = self._coordinate(axis, at[2 + axis], extent, size.shape[axis], dtype)
                    value = select(
                        (source < 0) | (source > (extent - 1).astype(dtype)), self.extrapolation_value, value
                    )
            if value.dtype.is_float and self.out_type.is_integer:
                # Weights sum to a little under one at times, and a cubic overshoots.
                return saturate(apply(intrinsics.ROUND, value), self.out_type)
            return value.astype(self.out_type)

        resized = compute_image(emit, self.name, x.layout, (*x.shape[:2], *size.shape), element)
        return resized.finish(emit, self.out_type)

    def _reader(
        self, emit: Emitter, axis: int, extent: Term, wanted: Term, dtype: DType
    ) -> Callable[[Index], list[Tap]]:
        """The taps, all inside the image, for each index along one axis of the result."""
        mode = self.coordinate_transformation_mode
        rounding = self.rounding_method or ("round" if mode == "align_corners" else "floor")
        if not mode.startswith("tf_") and is_equal(extent, wanted):
            return lambda at: [Tap(at[0], constant(1, dtype))]  # A weight of zero would spread a NaN.
        if (self.method, mode, rounding) == ("nearest_neighbor", "asymmetric", "floor"):
            return lambda at: [Tap((at[0] * extent // wanted.max(1)).simplify(), constant(1, dtype))]

        def taps(at: Index) -> list[Tap]:
            source = self._coordinate(axis, at[0], extent, wanted, dtype)
            if self.method == "nearest_neighbor":
                found = [Tap(whole(_ROUNDINGS[rounding](source)), constant(1, dtype))]
            else:
                found = (
                    linear_taps(source) if self.method == "linear" else cubic_taps(source, self.cubic_alpha)
                )
            if self.method == "cubic" and self.cubic_exclude:
                weights = [select(tap.position.within(extent), tap.weight, 0) for tap in found]
                found = [
                    Tap(tap.position, weight / sum_of(weights))
                    for tap, weight in zip(found, weights, strict=True)
                ]
            return [Tap(tap.position.clamp(0, extent - 1), tap.weight) for tap in found]

        return tabulate(emit, [wanted], taps)

    def _coordinate(self, axis: int, index: Term, extent: Term, wanted: Term, dtype: DType) -> Term:
        """Where along an axis of the operand an index of the result lies."""
        mode, position = self.coordinate_transformation_mode, index.astype(dtype)
        scale, last = extent.astype(dtype) / wanted.astype(dtype), (extent - 1).astype(dtype)
        gaps = (wanted - 1).max(1).astype(dtype)
        if mode == "asymmetric":
            return scale * position
        if mode == "align_corners":
            return last / gaps * position
        if mode == "tf_half_pixel_for_nn":
            return (position + 0.5) * scale
        if mode == "tf_crop_and_resize" and self.roi:
            start, end = self.roi[axis], self.roi[self.rank + axis]
            return select(
                wanted > 1, start * last + position * (end - start) * last / gaps, (start + end) / 2 * last
            )
        centred = (position + 0.5) * scale - 0.5
        return select(wanted > 1, centred, 0) if mode == "pytorch_half_pixel" else centred


define(
    "image.resize2d",
    Resize,
    "Resamples an image to the height and width in `size`.",
    {"layout": "NCHW"},
    rank=2,
)
define(
    "image.resize3d",
    Resize,
    "Resamples a volume to the depth, height and width in `size`.",
    {"layout": "NCDHW", "rounding_method": ""},
    rank=3,
)
