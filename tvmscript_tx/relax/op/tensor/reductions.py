"""Reductions and scans along axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tvmscript_tx.ir import intrinsics
from tvmscript_tx.ir.dtype import FLOAT64, INT32, INT64, DType
from tvmscript_tx.ir.relax_operator import OpPattern
from tvmscript_tx.relax.op.entry import Entry, Ints
from tvmscript_tx.relax.op.operands import Result, Shaped, TensorInfo, unknown_size
from tvmscript_tx.relax.op.table import define, operator
from tvmscript_tx.relax.op.tensor.arithmetic import is_nan
from tvmscript_tx.tir.te.emitter import MAXIMUM, MINIMUM, PRODUCT, SUM, Emitter, Reducer, Tensor
from tvmscript_tx.tir.te.term import (
    ONE,
    Index,
    Shape,
    Term,
    apply,
    flat_index,
    insert_at,
    is_equal,
    merge_axes,
    overlaid,
    pick_axes,
    product,
    replace_at,
    select,
    sum_dtype,
    without,
    working_dtype,
)


def reduce_axes(
    emit: Emitter,
    name: str,
    shape: Shape,
    axes: Sequence[int],
    element: Callable[[Index], Term],
    reducer: Reducer = SUM,
) -> Tensor:
    """`element` at every index of `shape`, combined along `axes`, which the result lacks."""
    axes = sorted(axes)
    return emit.reduce(
        name,
        without(shape, axes),
        pick_axes(shape, axes),
        lambda at, over: element(merge_axes(at, axes, over)),
        reducer,
    )


def average(
    emit: Emitter, name: str, shape: Shape, axes: Sequence[int], element: Callable[[Index], Term]
) -> Tensor:
    """The mean of `element` along `axes`, whose values are floats, in float32 at least."""
    sums = reduce_axes(emit, f"{name}_sum", shape, axes, lambda at: element(at).widen())
    return emit.map(name, lambda value: value / product(pick_axes(shape, axes)).astype(sums.dtype), sums)


def moments(emit: Emitter, x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The mean along `axes`, and the variance. That is taken about the mean, which loses no digits."""
    mean = average(emit, "mean", x.shape, axes, x.__getitem__)

    def squared_deviation(at: Index) -> Term:
        deviation = x[at].astype(mean.dtype) - mean[without(at, axes)]
        return deviation * deviation

    return mean, average(emit, "variance", x.shape, axes, squared_deviation)


def infer_reduction(entry: Entry, x: TensorInfo, axes: Ints | None, keepdims: bool) -> TensorInfo:
    if x.ndim < 0:
        return x.with_shape(() if axes is None and not keepdims else None)
    axes = entry.axes_of(axes, x.ndim)
    return x.with_shape(overlaid(x.shape, axes, [ONE] * len(axes)) if keepdims else without(x.shape, axes))


class Reduction(Entry):
    op_pattern = OpPattern.COMM_REDUCE

    axis: Ints | None = None
    keepdims: bool = False
    stages: Callable[[Emitter, Tensor, Ints], Tensor]

    def infer(self, x: TensorInfo) -> Result:
        return infer_reduction(self, x, self.axis, self.keepdims)

    def lower(self, emit: Emitter, x: Tensor) -> Tensor:
        result = self.stages(emit, x, self.axes_of(self.axis, x.ndim))
        return emit.view(emit.convert(result, x.dtype), self.out_shape)


def _define_reduction(name: str, reducer: Reducer, doc: str) -> None:
    def stages(emit: Emitter, x: Tensor, axes: Ints) -> Tensor:
        return reduce_axes(emit, name, x.shape, axes, lambda at: x[at].widen(), reducer)

    define(name, Reduction, doc, stages=stages)


def _mean(emit: Emitter, x: Tensor, axes: Ints) -> Tensor:
    if x.dtype.is_float:
        return average(emit, "mean", x.shape, axes, x.__getitem__)
    dtype = sum_dtype(x.dtype)
    count = product(pick_axes(x.shape, axes)).astype(dtype)
    if x.dtype.bits < 64:
        sums = reduce_axes(emit, "mean_sum", x.shape, axes, lambda at: x[at].astype(dtype))
        return emit.map("mean", lambda value: value / count, sums)
    # No wider integer holds the sum, so each element is divided first.
    quotients = reduce_axes(emit, "quotients", x.shape, axes, lambda at: x[at] // count)
    remainders = reduce_axes(emit, "remainders", x.shape, axes, lambda at: x[at] % count)

    def toward_zero(quotient: Term, remainder: Term) -> Term:
        below = quotient + remainder // count
        return below + ((below < 0) & (remainder % count).ne(0)).astype(dtype)

    return emit.map("mean", toward_zero, quotients, remainders)


def _variance(emit: Emitter, x: Tensor, axes: Ints) -> Tensor:
    return moments(emit, x if x.dtype.is_float else emit.convert(x, FLOAT64), axes)[1]


def _deviation(emit: Emitter, x: Tensor, axes: Ints) -> Tensor:
    return emit.map("std", lambda value: apply(intrinsics.SQRT, value), _variance(emit, x, axes))


_define_reduction("sum", SUM, "The sum along the given axes, or along all.")
_define_reduction("prod", PRODUCT, "The product along the given axes, or along all.")
_define_reduction(
    "max", MAXIMUM, "The greatest element along the given axes, or along all; NaN if there is one."
)
_define_reduction(
    "min", MINIMUM, "The least element along the given axes, or along all; NaN if there is one."
)
define("mean", Reduction, "The mean along the given axes, or along all.", stages=_mean)
define("variance", Reduction, "The mean squared distance from the mean.", stages=_variance)
define("std", Reduction, "The square root of `variance`.", stages=_deviation)


class ArgExtreme(Entry):
    op_pattern = OpPattern.COMM_REDUCE

    axis: int | None = None
    keepdims: bool = False
    reducer: Reducer

    def infer(self, x: TensorInfo) -> Result:
        axes = None if self.axis is None else (self.axis,)
        result = infer_reduction(self, x, axes, self.keepdims).of(INT64)
        if x.ndim >= 0:
            for extent in pick_axes(x.shape, self.axes_of(axes, x.ndim)):
                self.require(extent > 0, "an empty axis has no such element")
        return result

    def lower(self, emit: Emitter, x: Tensor) -> Tensor:
        # Two reductions, so that the answer is the first such element in whatever order they run.
        axes = self.axes_of(None if self.axis is None else (self.axis,), x.ndim)
        lengths = pick_axes(x.shape, axes)
        best = reduce_axes(emit, "extreme", x.shape, axes, x.__getitem__, self.reducer)

        count = product(lengths)
        # Twice as many lanes, and a minimum that every vector unit has.
        dtype = INT32 if count.value is not None and count.value < 2**31 else INT64

        def candidate(at: Index) -> Term:
            found = x[at].eq(best[without(at, axes)]) | is_nan(x[at])
            return select(found, flat_index(pick_axes(at, axes), lengths).astype(dtype), count.astype(dtype))

        first = reduce_axes(emit, self.name, x.shape, axes, candidate, MINIMUM)
        return emit.view(emit.convert(first, INT64), self.out_shape)


define(
    "argmax",
    ArgExtreme,
    "The index of the first greatest element along an axis, or in the flattened tensor.",
    reducer=MAXIMUM,
)
define(
    "argmin",
    ArgExtreme,
    "The index of the first least element along an axis, or in the flattened tensor.",
    reducer=MINIMUM,
)


def scan(emit: Emitter, name: str, x: Tensor, axis: int, reducer: Reducer, exclusive: bool = False) -> Tensor:
    """The running combination along `axis`, up to and including each element unless `exclusive`."""
    result = emit.temporary(name, x.shape, x.dtype)
    # In float32, a running sum stops growing after 2**24 equal terms.
    dtype = FLOAT64 if x.dtype.is_float and reducer is SUM else working_dtype(x.dtype)
    with emit.grid(replace_at(x.shape, axis)) as row:
        running = emit.variable("running", reducer.identity(dtype))
        with emit.loop(x.shape[axis]) as position:
            at = insert_at(row, axis, position)
            before = emit.let("before", running)
            emit.assign(running, reducer.combine(before, x[at].astype(dtype)))
            emit.assign(result[at], before if exclusive else running)
    return result


class Scan(Entry):
    axis: int | None = None
    dtype: DType | None = None
    exclusive: bool = False
    reducer: Reducer

    def infer(self, data: TensorInfo) -> Result:
        if self.axis is None:
            data = data.with_shape([product(data.shape) if data.ndim >= 0 else unknown_size()])
        elif data.ndim >= 0:
            self.axis_of(self.axis, data.ndim)
        return data.of(self.dtype or data.dtype)

    def lower(self, emit: Emitter, data: Tensor) -> Tensor:
        x = emit.view(emit.convert(data, self.out_type), self.out_shape)
        return scan(emit, self.name, x, (self.axis or 0) % x.ndim, self.reducer, self.exclusive)


define("cumsum", Scan, "The running sum along an axis, or along the flattened tensor.", reducer=SUM)
define("cumprod", Scan, "The running product along an axis, or along the flattened tensor.", reducer=PRODUCT)


class Collapse(Entry):
    op_pattern = OpPattern.COMM_REDUCE

    def infer_collapse(self, data: TensorInfo, target: Shaped) -> Result:
        if data.ndim >= 0 and target.ndim >= 0:
            for have, want in zip(reversed(data.shape), reversed(target.shape), strict=False):
                if want.value is None and not is_equal(have, want):
                    message = "sizes that are not summed to 1 must be equal, and are "
                    self.require(want.eq(1) | want.eq(have), message, have, " and ", want)
                elif want.value != 1:
                    self.same(have, want, "sizes that are not summed to 1", data, target)
            for extra in target.shape[: max(target.ndim - data.ndim, 0)]:
                self.same(extra, 1, "a size of the target and the one that `data` lacks", data, target)
        return target.of(data.dtype)

    def lower(self, emit: Emitter, data: Tensor, target: Tensor | Shaped) -> Tensor:
        aligned = ((ONE,) * data.ndim + self.out_shape)[len(self.out_shape) :]
        axes = [axis for axis, extent in enumerate(aligned) if extent.value == 1]
        # An axis whose symbolic size turns out to be 1 is summed too; otherwise its sums have one term.
        undecided = [
            axis
            for axis, want in enumerate(aligned)
            if want.value is None and not is_equal(want, data.shape[axis])
        ]
        counts = [select(aligned[axis].eq(1), data.shape[axis], ONE) for axis in undecided]

        def term(at: Index, over: Index) -> Term:
            index = list(merge_axes(at, axes, over[: len(axes)]))
            for axis, offset in zip(undecided, over[len(axes) :], strict=True):
                index[axis] += offset
            return data[index].widen()

        sums = emit.reduce(self.name, without(aligned, axes), [*pick_axes(data.shape, axes), *counts], term)
        return emit.view(emit.convert(sums, data.dtype), self.out_shape)


@operator("collapse_sum_to")
class CollapseSumTo(Collapse):
    """Sums along the axes that broadcasting from `shape` would have made."""

    def infer(self, data: TensorInfo, shape: Shaped) -> Result:
        return self.infer_collapse(data, shape)


@operator("collapse_sum_like")
class CollapseSumLike(Collapse):
    """`collapse_sum_to` the shape of another tensor."""

    def infer(self, data: TensorInfo, collapse_target: TensorInfo) -> Result:
        return self.infer_collapse(data, collapse_target)
