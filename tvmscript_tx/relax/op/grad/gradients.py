"""The operators that automatic differentiation writes: markers, and gradients with loops of their own."""

from __future__ import annotations

from tvmscript_tx.ir.relax_operator import OpPattern, Trait
from tvmscript_tx.relax.op.entry import Entry
from tvmscript_tx.relax.op.layouts import compute_image
from tvmscript_tx.relax.op.nn.losses import Likelihood, class_axis, sum_all
from tvmscript_tx.relax.op.nn.pooling import Pooling, pool_defaults
from tvmscript_tx.relax.op.operands import Result, TensorInfo
from tvmscript_tx.relax.op.table import define, operator
from tvmscript_tx.relax.op.tensor.gathering import check_indices, scatter
from tvmscript_tx.tir.te.emitter import MAXIMUM, Emitter, Tensor, fill
from tvmscript_tx.tir.te.term import (
    Index,
    Term,
    all_of,
    constant,
    product,
    replace_at,
    select,
    size,
    working_dtype,
)


class Marker(Entry):
    op_pattern = OpPattern.ELEMWISE
    traits = Trait.IDENTITY | Trait.VIEW

    def infer(self, input: TensorInfo) -> Result:
        return input

    def lower(self, emit: Emitter, input: Tensor) -> Tensor:
        return input


define("grad.no_grad", Marker, "Its operand, marked as having no gradient.")
define("grad.start_checkpoint", Marker, "Its operand, marked as where recomputation starts.")
define("grad.end_checkpoint", Marker, "Its operand, marked as where recomputation ends.")


@operator("grad.take_backward")
class TakeBackward(Entry):
    """The gradient of `take` with respect to x."""

    axis: int | None = None

    def infer(self, output_grad: TensorInfo, x: TensorInfo, indices: TensorInfo) -> Result:
        self.integers(indices)
        if self.lowering:
            shape = (product(x.shape),) if self.axis is None else x.shape
            self.require_shape(
                output_grad,
                replace_at(shape, self.axis_of(self.axis or 0, len(shape)), *indices.shape),
                "output_grad",
            )
        return x.of(self.common_dtype(x, output_grad))

    def lower(self, emit: Emitter, output_grad: Tensor, x: Tensor, indices: Tensor) -> Tensor:
        rows = emit.view(x, [product(x.shape)]) if self.axis is None else x
        axis = (self.axis or 0) % rows.ndim
        index = check_indices(self, emit, indices.shape, indices.__getitem__, rows.shape[axis])
        end = axis + indices.ndim

        def source(at: Index) -> Index:
            return (*at[:axis], index(at[axis:end]), *at[end:])

        result = scatter(emit, self.name, fill(0, x.dtype, rows.shape), output_grad, source, "add")
        return emit.view(result, x.shape)


@operator("grad.nll_loss_backward")
class LikelihoodBackward(Likelihood):
    """The gradient of `nn.nll_loss` with respect to the predictions."""

    def infer(
        self,
        output_grad: TensorInfo,
        predictions: TensorInfo,
        targets: TensorInfo,
        weights: TensorInfo | None = None,
    ) -> Result:
        if self.lowering:
            self.require_broadcast_to(output_grad, self.loss(predictions, targets, weights), "output_grad")
        return predictions

    def lower(
        self,
        emit: Emitter,
        output_grad: Tensor,
        predictions: Tensor,
        targets: Tensor,
        weights: Tensor | None = None,
    ) -> Tensor:
        factors, axis = (
            self.compute_weights(emit, predictions, targets, weights),
            class_axis(predictions.ndim),
        )
        divisor = sum_all(emit, "total_weight", factors) if self.reduction == "mean" else 1

        def element(at: Index) -> Term:
            row = replace_at(at, axis)
            slope = (
                -output_grad.broadcast_at(row, targets.shape).astype(factors.dtype) * factors[row] / divisor
            )
            return select(size(targets[row]).eq(at[axis]), slope, 0).astype(predictions.dtype)

        return emit.compute(self.name, predictions.shape, element)


class PoolBackward(Pooling):
    averages: bool

    def infer(self, output_grad: TensorInfo, data: TensorInfo) -> Result:
        self.floats(data, "data")
        self.require_shape(output_grad, self.infer_pool(data).shape, "output_grad")
        return data.of(self.common_dtype(data, output_grad))

    def lower(self, emit: Emitter, output_grad: Tensor, data: Tensor) -> Tensor:
        x = self.layout_of(self.layout).image(emit, data)
        slopes = self.layout_of(self.out_layout).image(emit, output_grad)
        peaks = None if self.averages else self.reduce_windows(emit, x, slopes.shape, MAXIMUM)
        result = compute_image(
            emit, self.name, x.layout, x.shape, lambda at: constant(0, working_dtype(x.dtype))
        )
        with emit.grid(slopes.shape) as at:
            share = slopes[at].widen()
            if peaks is None:
                share /= self.divisor(at[2:], x.shape[2:]).astype(share.dtype)
            left = emit.variable("left", share)
            with emit.grid([size(extent) for extent in self.pool_size]) as offsets:
                pixel = list(map(Term.__sub__, self.locate_element(at[2:], offsets), self.padding))
                place, inside = (*at[:2], *pixel), all_of(map(Term.within, pixel, x.shape[2:]))
                with emit.when(inside if peaks is None else inside & x[place].widen().eq(peaks[at])):
                    emit.assign(result[place], result[place] + left)
                    if peaks is not None:
                        emit.assign(left, 0)  # Of equal elements, only the first gets the gradient.
        return result.finish(emit, data.dtype)


define(
    "grad.max_pool2d_backward",
    PoolBackward,
    "The gradient of `nn.max_pool2d`.",
    pool_defaults(2),
    rank=2,
    averages=False,
)
define(
    "grad.avg_pool2d_backward",
    PoolBackward,
    "The gradient of `nn.avg_pool2d`.",
    pool_defaults(2),
    rank=2,
    averages=True,
)
