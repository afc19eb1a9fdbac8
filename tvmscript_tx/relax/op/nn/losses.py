"""Loss functions."""

from __future__ import annotations

from typing import Literal

from tvmscript_tx.relax.op.entry import Entry
from tvmscript_tx.relax.op.operands import Result, TensorInfo
from tvmscript_tx.relax.op.table import operator
from tvmscript_tx.tir.te.emitter import Emitter, Tensor
from tvmscript_tx.tir.te.term import (
    ONE,
    Index,
    Term,
    as_index,
    constant,
    if_then_else,
    insert_at,
    replace_at,
    working_dtype,
)


@operator("nn.cross_entropy_with_logits")
class CrossEntropy(Entry):
    """`-sum(predictions * labels)` over the size of the batch; the predictions are logarithms."""

    def infer(self, predictions: TensorInfo, labels: TensorInfo) -> Result:
        self.floats(predictions, "predictions")
        if predictions.ndim >= 0:
            self.require_shape(labels, predictions.shape, "labels")
        return TensorInfo((), self.common_dtype(predictions, labels))

    def lower(self, emit: Emitter, predictions: Tensor, labels: Tensor) -> Tensor:
        sums = emit.reduce(
            "entropy", (), labels.shape, lambda _, at: predictions[at].widen() * labels[at].widen()
        )
        batch = (labels.shape[0] if labels.ndim > 1 else ONE).astype(sums.dtype)
        return emit.map(self.name, lambda value: (-value / batch).astype(labels.dtype), sums)


class Likelihood(Entry):
    reduction: Literal["mean", "sum", "none"] = "mean"
    ignore_index: int = -100

    def loss(self, predictions: TensorInfo, targets: TensorInfo, weights: TensorInfo | None) -> TensorInfo:
        self.floats(predictions, "predictions")
        self.integers(targets, "targets")
        if predictions.ndim == 0:
            raise self.mismatch("`predictions` needs an axis of classes")
        if predictions.ndim > 0:
            axis = class_axis(predictions.ndim)
            self.require_shape(targets, replace_at(predictions.shape, axis), "targets")
            if weights is not None:
                self.require_shape(weights, [predictions.shape[axis]], "weights")
        dtype = self.common_dtype(predictions, weights or predictions)
        return targets.of(dtype) if self.reduction == "none" else TensorInfo((), dtype)

    def is_counted(self, target: Term) -> Term:
        return as_index(target).ne(self.ignore_index)

    def compute_weights(
        self, emit: Emitter, predictions: Tensor, targets: Tensor, weights: Tensor | None
    ) -> Tensor:
        """The weight of each target: zero if it is ignored, and otherwise it is checked to be a class."""
        classes, dtype = predictions.shape[class_axis(predictions.ndim)], working_dtype(predictions.dtype)
        with emit.grid(targets.shape) as at:
            target = as_index(targets[at])
            message = f"R.{self.spelling}: the target ", target, " is not one of ", classes, " classes"
            emit.check(~self.is_counted(target) | target.within(classes), "IndexError", *message)

        def weight(target: Term) -> Term:
            return if_then_else(
                self.is_counted(target),
                constant(1, dtype) if weights is None else weights[target].widen(),
                0,
            )

        return emit.map("target_weight", weight, targets)


def class_axis(ndim: int) -> int:
    return min(1, ndim - 1)


def sum_all(emit: Emitter, name: str, x: Tensor) -> Term:
    return emit.reduce(name, (), x.shape, lambda _, at: x[at])[()]


@operator("nn.nll_loss")
class NegativeLogLikelihood(Likelihood):
    """Minus the log-probability of each target class, weighted; the classes are along the second axis."""

    def infer(
        self, predictions: TensorInfo, targets: TensorInfo, weights: TensorInfo | None = None
    ) -> Result:
        return self.loss(predictions, targets, weights)

    def lower(
        self, emit: Emitter, predictions: Tensor, targets: Tensor, weights: Tensor | None = None
    ) -> Tensor:
        factors = self.compute_weights(emit, predictions, targets, weights)

        def element(at: Index) -> Term:
            chosen = predictions[insert_at(at, class_axis(predictions.ndim), targets[at])]
            return if_then_else(self.is_counted(targets[at]), -chosen.widen() * factors[at], 0)

        losses = emit.compute(self.name, targets.shape, element)
        if self.reduction == "none":
            return emit.convert(losses, predictions.dtype)
        loss = sum_all(emit, "total_loss", losses)
        if self.reduction == "mean":
            loss /= sum_all(emit, "total_weight", factors)
        return emit.compute(self.name, (), lambda at: loss.astype(predictions.dtype))
