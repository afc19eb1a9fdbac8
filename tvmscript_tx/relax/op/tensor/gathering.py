"""Operators whose indices are data. A negative one counts from the end; one outside raises `IndexError`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Literal

from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.relax.op.entry import Entry
from tvmscript_tx.relax.op.operands import Result, Shaped, TensorInfo
from tvmscript_tx.relax.op.table import operator
from tvmscript_tx.tir.te.emitter import (
    MAXIMUM,
    MINIMUM,
    PRODUCT,
    SUM,
    Emitter,
    Tensor,
    as_tensor,
    fill,
)
from tvmscript_tx.tir.te.term import (
    Index,
    Shape,
    Term,
    as_index,
    if_then_else,
    is_equal,
    product,
    replace_at,
    select,
    size,
    sum_dtype,
)


def check_indices(
    entry: Entry, emit: Emitter, shape: Shape, index: Callable[[Index], Term], extent: Term
) -> Callable[[Index], Term]:
    """Check `index`, all over `shape`, against an axis of length `extent`; give it counted from the front."""
    with emit.grid(shape) as at:
        value = as_index(index(at))
        message = f"R.{entry.spelling}: index ", value, " is outside an axis of length ", extent
        emit.check((value >= -extent) & (value < extent), "IndexError", *message)

    def position(at: Index) -> Term:
        value = size(index(at))
        return select(value < 0, value + extent, value)

    return position


def check_points(entry: Entry, emit: Emitter, points: Tensor, extents: Shape) -> Callable[[Index], Index]:
    """`check_indices` for a tensor whose last axis holds one index for each of `extents`."""

    def coordinate(axis: int, extent: Term) -> Callable[[Index], Term]:
        return check_indices(entry, emit, points.shape[:-1], lambda at: points[(*at, axis)], extent)

    coordinates = [coordinate(*each) for each in enumerate(extents)]
    return lambda at: tuple(each(at) for each in coordinates)


def _check_tuple(
    entry: Entry, emit: Emitter, indices: Sequence[Tensor], shape: Shape, extents: Shape
) -> Callable[[Index], Index]:
    """`check_indices` for one tensor of indices for each of `extents`, all broadcast to `shape`."""

    def coordinate(tensor: Tensor, extent: Term) -> Callable[[Index], Term]:
        return check_indices(entry, emit, shape, lambda at: tensor.broadcast_at(at, shape), extent)

    coordinates = list(map(coordinate, indices, extents))
    return lambda at: tuple(each(at) for each in coordinates)


def _point_length(entry: Entry, indices: TensorInfo, data: TensorInfo, skipped: int = 0) -> int | None:
    """How many axes of `data` the last axis of `indices` addresses, if that is known."""
    entry.integers(indices)
    if indices.ndim < 0 or data.ndim < 0:
        return None
    if indices.ndim <= skipped:
        raise entry.mismatch(f"`indices` needs a last axis to hold each point, and its shape is {indices}")
    length = indices.shape[-1].value
    if length is None and entry.lowering:
        raise entry.wrong("the last size of `indices` must be a constant", code="not-constant")
    if length is not None and skipped + length > data.ndim:
        raise entry.mismatch(f"`indices` has shape {indices}, which addresses more axes than {data} has")
    return length


def _check_elementwise(entry: Entry, data: TensorInfo, indices: TensorInfo, axis: int) -> None:
    entry.integers(indices)
    if data.ndim >= 0:
        axis = entry.axis_of(axis, data.ndim)
        for other, (own, limit) in enumerate(
            zip(entry.require_rank(indices, data.ndim, "indices"), data.shape, strict=True)
        ):
            if other != axis and not is_equal(own, limit):
                entry.require(
                    own <= limit,
                    f"axis {other} of `indices` has length ",
                    own,
                    ", and that of `data` only ",
                    limit,
                )


@operator("take")
class Take(Entry):
    """The slices at `indices` along an axis. An index outside is an error if `mode` is "fast"."""

    axis: int | None = None
    mode: Literal["fast", "clip", "wrap", "nan"] = "fast"

    def infer(self, x: TensorInfo, indices: TensorInfo | Term) -> Result:
        if isinstance(indices, Term):
            indices = TensorInfo((), indices.dtype)
        self.integers(indices)
        if self.mode == "nan":
            self.floats(x)
        if self.axis is None and x.ndim not in (1, -1):
            raise self.wrong(f"`axis` is needed unless `x` is a vector, and its shape is {x}")
        if x.ndim < 0 or indices.ndim < 0:
            return x.with_shape(None)
        axis = self.axis_of(self.axis or 0, x.ndim)
        if self.mode in ("clip", "wrap"):
            self.require(
                (x.shape[axis] > 0) | product(indices.shape).eq(0),
                "there is nothing to take from an empty axis",
            )
        return x.with_shape(replace_at(x.shape, axis, *indices.shape))

    def lower(self, emit: Emitter, x: Tensor, indices: Tensor | Term) -> Tensor:
        picks = as_tensor(indices)
        axis = (self.axis or 0) % x.ndim
        extent, end = x.shape[axis], axis + picks.ndim
        index = (
            check_indices(self, emit, picks.shape, picks.__getitem__, extent)
            if self.mode == "fast"
            else picks.__getitem__
        )

        def element(at: Index) -> Term:
            given = index(at[axis:end])
            position = as_index(given)
            if self.mode == "clip":
                position = position.clamp(0, extent - 1)
            elif self.mode == "wrap":
                is_wide = given.dtype == "uint64"
                position = size(given % extent.astype(given.dtype)) if is_wide else position % extent
            value = x[(*at[:axis], position, *at[end:])]
            return if_then_else(position.within(extent), value, math.nan) if self.mode == "nan" else value

        return emit.compute(self.name, self.out_shape, element)


@operator("gather_elements")
class GatherElements(Entry):
    """For each index, the element that it names along `axis` and that shares its other coordinates."""

    axis: int = 0

    def infer(self, data: TensorInfo, indices: TensorInfo) -> Result:
        _check_elementwise(self, data, indices, self.axis)
        return indices.of(data.dtype)

    def lower(self, emit: Emitter, data: Tensor, indices: Tensor) -> Tensor:
        axis = self.axis % data.ndim
        index = check_indices(self, emit, indices.shape, indices.__getitem__, data.shape[axis])
        return emit.compute(self.name, indices.shape, lambda at: data[replace_at(at, axis, index(at))])


@operator("gather_nd")
class GatherPoints(Entry):
    """The slices at the points along the last axis of `indices`, after `batch_dims` shared axes."""

    batch_dims: int = 0

    def settle(self) -> None:
        self.at_least(0, batch_dims=self.batch_dims)

    def infer(self, data: TensorInfo, indices: TensorInfo) -> Result:
        length = _point_length(self, indices, data, self.batch_dims)
        if length is None:
            return data.with_shape(None)
        for axis in range(self.batch_dims):
            self.same(data.shape[axis], indices.shape[axis], "the batch sizes", data, indices)
        return data.with_shape((*indices.shape[:-1], *data.shape[self.batch_dims + length :]))

    def lower(self, emit: Emitter, data: Tensor, indices: Tensor) -> Tensor:
        batch, outer = self.batch_dims, indices.ndim - 1
        point = check_points(self, emit, indices, data.shape[batch:][: indices.shape[-1].value])
        return emit.compute(
            self.name, self.out_shape, lambda at: data[(*at[:batch], *point(at[:outer]), *at[outer:])]
        )


class Indexed(Entry):
    def selection(self, data: TensorInfo, indices: Sequence[TensorInfo]) -> TensorInfo:
        """The type of NumPy's `data[indices]`."""
        if not indices or 0 <= data.ndim < len(indices):
            raise self.mismatch(f"there are {len(indices)} tensors of indices, and `data` has shape {data}")
        for each in indices:
            self.integers(each)
        shape = self.broadcast(*indices)
        return data.with_shape(
            None if shape.ndim < 0 or data.ndim < 0 else (*shape.shape, *data.shape[len(indices) :])
        )


@operator("index_tensor")
class IndexTensor(Indexed):
    """NumPy's `data[indices]`, for a tuple of integer tensors."""

    def infer(self, data: TensorInfo, indices: Sequence[TensorInfo]) -> Result:
        return self.selection(data, indices)

    def lower(self, emit: Emitter, data: Tensor, indices: Sequence[Tensor]) -> Tensor:
        outer = max(each.ndim for each in indices)
        point = _check_tuple(self, emit, indices, self.out_shape[:outer], data.shape)
        return emit.compute(self.name, self.out_shape, lambda at: data[(*point(at[:outer]), *at[outer:])])


_UPDATES: dict[str, Callable[[Term, Term], Term]] = {
    "update": lambda old, new: new,
    "add": SUM.combine,
    "mean": SUM.combine,
    "mul": PRODUCT.combine,
    "min": MINIMUM.combine,
    "max": MAXIMUM.combine,
}


def scatter(
    emit: Emitter, name: str, data: Tensor, updates: Tensor, target: Callable[[Index], Index], reduction: str
) -> Tensor:
    """A copy of `data` with each update, in row-major order, combined into the element at its `target`."""
    dtype = sum_dtype(data.dtype) if reduction == "mean" else data.dtype
    result = emit.map(name, lambda value: value.astype(dtype), data)
    with emit.grid(updates.shape) as at:
        place = result[target(at)]
        emit.assign(place, _UPDATES[reduction](place, updates[at].astype(dtype)))
    if reduction != "mean":
        return result
    counts = scatter(emit, "counts", fill(1, INT64, data.shape), fill(1, INT64, updates.shape), target, "add")
    return emit.map(
        name, lambda value, count: (value / count.astype(dtype)).astype(data.dtype), result, counts
    )


@operator("index_put")
class IndexPut(Indexed):
    """A copy after NumPy's `data[indices] = values`, or after adding every value if `accumulate`."""

    accumulate: bool = False

    def infer(self, data: TensorInfo, indices: Sequence[TensorInfo], values: TensorInfo) -> Result:
        for each in indices:
            self.integers(each)
        if self.lowering:  # Frontends write calls whose shapes TVM does not compare.
            self.require_broadcast_to(values, self.selection(data, indices), "values")
        return data.of(self.common_dtype(data, values))

    def lower(self, emit: Emitter, data: Tensor, indices: Sequence[Tensor], values: Tensor) -> Tensor:
        outer = self.broadcast(*(Shaped(each.shape) for each in indices)).shape
        shape = (*outer, *data.shape[len(indices) :])
        point = _check_tuple(self, emit, indices, outer, data.shape)
        updates = emit.compute("updates", shape, lambda at: values.broadcast_at(at, shape))
        reduction = "add" if self.accumulate else "update"
        return scatter(
            emit,
            self.name,
            data,
            updates,
            lambda at: (*point(at[: len(outer)]), *at[len(outer) :]),
            reduction,
        )


@operator("scatter_elements")
class ScatterElements(Entry):
    """A copy with each update put where `gather_elements` would read, in row-major order."""

    axis: int = 0
    reduction: Literal["update", "add", "mul", "mean", "min", "max"] = "update"

    def infer(self, data: TensorInfo, indices: TensorInfo, updates: TensorInfo) -> Result:
        _check_elementwise(self, data, indices, self.axis)
        if indices.ndim >= 0:
            self.require_shape(updates, indices.shape, "updates")
        return data.of(self.common_dtype(data, updates))

    def lower(self, emit: Emitter, data: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
        axis = self.axis % data.ndim
        index = check_indices(self, emit, indices.shape, indices.__getitem__, data.shape[axis])
        return scatter(
            emit, self.name, data, updates, lambda at: replace_at(at, axis, index(at)), self.reduction
        )


@operator("scatter_nd")
class ScatterPoints(Entry):
    """A copy with each slice of `updates` put where `gather_nd` would read."""

    reduction: Literal["update", "add", "mul", "min", "max"] = "update"

    def infer(self, data: TensorInfo, indices: TensorInfo, updates: TensorInfo) -> Result:
        length = _point_length(self, indices, data)
        if length is not None:
            self.require_shape(updates, (*indices.shape[:-1], *data.shape[length:]), "updates")
        return data.of(self.common_dtype(data, updates))

    def lower(self, emit: Emitter, data: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
        outer = indices.ndim - 1
        point = check_points(self, emit, indices, data.shape[: indices.shape[-1].value])
        return scatter(
            emit, self.name, data, updates, lambda at: (*point(at[:outer]), *at[outer:]), self.reduction
        )
