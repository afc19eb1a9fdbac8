"""Operators that order or search. Sorts are stable, and take NaN to be greater than any number."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from tvmscript_tx.ir.dtype import INT32, INT64, DType
from tvmscript_tx.relax.op.entry import Entry, Ints
from tvmscript_tx.relax.op.operands import Result, TensorInfo, unknown_shape, unknown_size
from tvmscript_tx.relax.op.table import operator
from tvmscript_tx.relax.op.tensor.arithmetic import is_nan, promote
from tvmscript_tx.relax.op.tensor.gathering import check_indices
from tvmscript_tx.relax.op.tensor.reductions import infer_reduction, scan
from tvmscript_tx.tir.te.emitter import SUM, Emitter, Tensor
from tvmscript_tx.tir.te.term import (
    ONE,
    ZERO,
    Index,
    Shape,
    Term,
    insert_at,
    pick_axes,
    product,
    replace_at,
    select,
    size,
)

if TYPE_CHECKING:
    from tvmscript_tx.relax.op.arrays import Array


def _is_less(a: Term, b: Term) -> Term:
    return ~a & b if a.dtype.is_bool else (a < b) | (is_nan(b) & ~is_nan(a))


def sorting_order(emit: Emitter, x: Tensor, axis: int, descending: bool) -> Tensor:
    """The indices along `axis` that sort `x`, by merging runs of doubling length."""
    length = x.shape[axis]
    result = emit.temporary("order", x.shape, INT64)
    runs, merges = emit.temporary("runs", [length], INT64), emit.temporary("merges", [length], INT64)
    with emit.grid(replace_at(x.shape, axis)) as row:

        def precedes(first: Term, second: Term) -> Term:
            a, b = (x[insert_at(row, axis, runs[each])] for each in (first, second))
            return _is_less(b, a) if descending else _is_less(a, b)

        with emit.loop(length) as position:
            emit.assign(runs[position], position)
        width = emit.variable("width", ONE)
        with emit.repeat_while(width < length):
            with emit.loop(length.ceildiv(width * 2), name="pair") as pair:
                _merge(emit, runs, merges, emit.let("start", pair * width * 2), width, precedes)
            with emit.loop(length) as position:
                emit.assign(runs[position], merges[position])
            emit.assign(width, width * 2)
        with emit.loop(length) as position:
            emit.assign(result[insert_at(row, axis, position)], runs[position])
    return result


def _merge(
    emit: Emitter,
    runs: Tensor,
    merges: Tensor,
    start: Term,
    width: Term,
    precedes: Callable[[Term, Term], Term],
) -> None:
    middle = emit.let("middle", (start + width).min(runs.shape[0]))
    stop = emit.let("stop", (middle + width).min(runs.shape[0]))
    left, right = emit.variable("left", start), emit.variable("right", middle)
    with emit.loop(stop, start) as position:
        from_right = emit.let("from_right", (right < stop) & ((left >= middle) | precedes(right, left)))
        emit.assign(merges[position], runs[select(from_right, right, left)])
        emit.assign(right, right + size(from_right))
        emit.assign(left, left + size(~from_right))


def _in_order(emit: Emitter, name: str, x: Tensor, order: Tensor, axis: int, shape: Shape) -> Tensor:
    return emit.compute(name, shape, lambda at: x[replace_at(at, axis, order[at])])


@operator("sort")
class Sort(Entry):
    """Sorts along an axis."""

    axis: int = -1
    descending: bool = False

    def infer(self, x: TensorInfo) -> Result:
        if x.ndim >= 0:
            self.axis_of(self.axis, x.ndim)
        return x

    def lower(self, emit: Emitter, x: Tensor) -> Tensor:
        axis = self.axis % x.ndim
        return _in_order(emit, self.name, x, sorting_order(emit, x, axis, self.descending), axis, x.shape)


@operator("argsort")
class ArgSort(Entry):
    """The indices that sort along an axis."""

    axis: int = -1
    descending: bool = False
    dtype: DType = INT32

    def infer(self, data: TensorInfo) -> Result:
        if data.ndim >= 0:
            self.axis_of(self.axis, data.ndim)
        return data.of(self.dtype)

    def lower(self, emit: Emitter, data: Tensor) -> Tensor:
        return emit.convert(sorting_order(emit, data, self.axis % data.ndim, self.descending), self.dtype)


@operator("topk")
class TopK(Entry):
    """The `k` greatest or least elements along an axis, in order, and their indices; all if `k` < 1."""

    k: int = 1
    axis: int = -1
    ret_type: Literal["both", "values", "indices"] = "both"
    largest: bool = True
    dtype: DType = INT32

    def infer(self, data: TensorInfo) -> Result:
        values = data.with_shape(None)
        if data.ndim >= 0:
            axis = self.axis_of(self.axis, data.ndim)
            extent = data.shape[axis]
            self.require(extent >= self.k, f"`k` is {self.k}, and the axis has length ", extent)
            values = data.with_shape(replace_at(data.shape, axis, size(self.k) if self.k > 0 else extent))
        indices = values.of(self.dtype)
        return (
            [values, indices] if self.ret_type == "both" else values if self.ret_type == "values" else indices
        )

    def lower(self, emit: Emitter, data: Tensor) -> Tensor | tuple[Tensor, ...]:
        axis, results = self.axis % data.ndim, []
        order = sorting_order(emit, data, axis, self.largest)
        if self.ret_type != "indices":
            results.append(_in_order(emit, self.name, data, order, axis, self.out_shape))
        if self.ret_type != "values":
            results.append(emit.compute("indices", self.out_shape, lambda at: order[at].astype(self.dtype)))
        return tuple(results) if self.ret_type == "both" else results[0]


@operator("median")
class Median(Entry):
    """The lower median, or NaN if there is one: of the whole tensor, or along one axis with its index."""

    axis: Ints | None = None
    keepdims: bool = False

    def settle(self) -> None:
        self.axis = self.axis or None
        if self.axis and len(self.axis) > 1:
            raise self.wrong(f"`axis` must be one axis or None, and is {list(self.axis)}")

    def infer(self, x: TensorInfo) -> Result:
        values = infer_reduction(self, x, self.axis, self.keepdims)
        if x.ndim >= 0:
            self.require(
                product(pick_axes(x.shape, self.axes_of(self.axis, x.ndim))) > 0,
                "an empty axis has no median",
            )
        return [values, values.of(INT64)] if self.axis else values

    def lower(self, emit: Emitter, x: Tensor) -> Tensor | tuple[Tensor, ...]:
        rows, axis = (x, self.axis[0] % x.ndim) if self.axis else (emit.view(x, [product(x.shape)]), 0)
        order, shape = sorting_order(emit, rows, axis, False), replace_at(rows.shape, axis, ONE)
        length = rows.shape[axis]
        nans = emit.reduce(
            "nans", shape, [length], lambda at, over: size(is_nan(rows[replace_at(at, axis, *over)]))
        )

        def index(at: Index) -> Term:
            # NaNs sort last, and the first of them is the answer.
            return order[replace_at(at, axis, select(nans[at] > 0, length - nans[at], (length - 1) // 2))]

        middle = emit.compute("middle", shape, index)
        values = emit.view(_in_order(emit, self.name, rows, middle, axis, shape), self.out_shape)
        return (values, emit.view(middle, self.out_shape)) if self.axis else values


def _count_leading(emit: Emitter, length: Term, holds: Callable[[Term], Term]) -> Term:
    """For how many leading positions of `length` a condition holds that never becomes true again."""
    low, high = emit.variable("low", ZERO), emit.variable("high", length)
    with emit.repeat_while(low < high):
        middle = emit.let("middle", (low + high) // 2)
        found = emit.let("found", holds(middle))
        emit.assign(low, select(found, middle + 1, low))
        emit.assign(high, select(found, high, middle))
    return low


@operator("bucketize")
class Bucketize(Entry):
    """How many of the sorted `boundaries` are less than each element, or with `right`, not greater."""

    out_int32: bool = False
    right: bool = False

    def infer(self, input_tensor: TensorInfo, boundaries: TensorInfo) -> Result:
        self.require_rank(boundaries, 1, "boundaries")
        return input_tensor.of(INT32 if self.out_int32 else INT64)

    def lower(self, emit: Emitter, input_tensor: Tensor, boundaries: Tensor) -> Tensor:
        result = emit.temporary(self.name, input_tensor.shape, self.out_type)
        dtype = promote(input_tensor.dtype, boundaries.dtype)
        with emit.grid(result.shape) as at:

            def is_passed(position: Term) -> Term:
                value, boundary = input_tensor[at].astype(dtype), boundaries[position].astype(dtype)
                return ~_is_less(value, boundary) if self.right else _is_less(boundary, value)

            emit.assign(result[at], _count_leading(emit, boundaries.shape[0], is_passed))
        return result


@operator("multinomial_from_uniform")
class Multinomial(Entry):
    """The category that each sample falls in, by the row of `prob` that `sample_indices` names."""

    dtype: DType = INT64

    def infer(self, prob: TensorInfo, uniform_sample: TensorInfo, sample_indices: TensorInfo) -> Result:
        self.floats(prob, "prob")
        self.floats(uniform_sample, "uniform_sample")
        self.integers(sample_indices, "sample_indices")
        self.require(self.require_rank(prob, 2, "prob")[1] > 0, "there are no categories")
        shape = self.require_rank(uniform_sample, 2, "uniform_sample")[0], ONE
        self.require_shape(uniform_sample, shape, "uniform_sample")
        self.require_shape(sample_indices, shape, "sample_indices")
        return TensorInfo(shape, self.dtype)

    def lower(self, emit: Emitter, prob: Tensor, uniform_sample: Tensor, sample_indices: Tensor) -> Tensor:
        row = check_indices(self, emit, self.out_shape, sample_indices.__getitem__, prob.shape[0])
        sums = scan(emit, "cumulative", prob, 1, SUM)
        result = emit.temporary(self.name, self.out_shape, self.dtype)
        with emit.grid(self.out_shape) as at:
            sample = uniform_sample[at].astype(prob.dtype)
            emit.assign(
                result[at],
                _count_leading(emit, prob.shape[1] - 1, lambda each: sums[row(at), each] <= sample),
            )
        return result


@operator("unique")
class Unique(Entry):
    """The distinct elements, or slices along `axis`; if asked, also first indices, inverse and counts."""

    sorted: bool = True
    return_index: bool = False
    return_inverse: bool = False
    return_counts: bool = False
    axis: int | None = None

    def infer(self, x: TensorInfo) -> Result:
        if self.axis is not None and x.ndim >= 0:
            self.axis_of(self.axis, x.ndim)
        vector = TensorInfo([ONE if x.ndim == 0 else unknown_size()], INT64)
        values = (
            vector.of(x.dtype)
            if self.axis is None
            else x.with_shape(unknown_shape(x.ndim) if x.ndim > 0 else None)
        )
        extras = [vector] * (self.return_index + self.return_inverse + self.return_counts)
        return [values, *extras] if extras else values

    def evaluate(self, x: Array) -> Array | tuple[Array, ...]:
        import numpy

        values, first, inverse, counts = numpy.unique(
            x, return_index=True, return_inverse=True, return_counts=True, axis=self.axis
        )
        if not self.sorted:
            order = first.argsort()
            values, inverse = values.take(order, self.axis), order.argsort()[inverse]
            first, counts = first[order], counts[order]
        wanted = (self.return_index, first), (self.return_inverse, inverse), (self.return_counts, counts)
        extras = [each.ravel().astype("int64") for is_wanted, each in wanted if is_wanted]
        values = numpy.ascontiguousarray(values)
        return (values, *extras) if extras else values


@operator("nonzero")
class NonZero(Entry):
    """The indices of the elements that are not zero, with a row for each axis."""

    def infer(self, x: TensorInfo) -> Result:
        return TensorInfo(unknown_shape(2), INT64)

    def evaluate(self, x: Array) -> Array:
        import numpy

        return numpy.array(numpy.atleast_1d(x).nonzero(), "int64")
