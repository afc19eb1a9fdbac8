"""Normalisations. Their statistics are computed in float32 at least."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx.ir import intrinsics
from tvmscript_tx.ir.relax_operator import OpPattern
from tvmscript_tx.relax.op.entry import Entry, Ints
from tvmscript_tx.relax.op.operands import Result, TensorInfo
from tvmscript_tx.relax.op.table import operator
from tvmscript_tx.relax.op.tensor.reductions import average, moments
from tvmscript_tx.tir.te.emitter import Emitter, Tensor
from tvmscript_tx.tir.te.term import (
    Index,
    Term,
    apply,
    pick_axes,
    product_of,
    replace_at,
    size,
    without,
)


def _reciprocal_root(emit: Emitter, variance: Tensor, epsilon: float) -> Tensor:
    return emit.map(
        "reciprocal_deviation", lambda value: 1 / apply(intrinsics.SQRT, value + epsilon), variance
    )


class Norm(Entry):
    op_pattern = OpPattern.OUT_ELEMWISE_FUSABLE

    def check(self, data: TensorInfo, axes: Sequence[int], **factors: TensorInfo) -> None:
        """Require each of `factors` to have the dtype of `data`, and its sizes along `axes`."""
        self.floats(data, "data")
        self.common_dtype(data, *factors.values())
        if data.ndim >= 0:
            for name, factor in factors.items():
                self.require_shape(factor, pick_axes(data.shape, self.axes_of(axes, data.ndim)), name)


class AffineNorm(Norm):
    epsilon: float = 1e-5
    center: bool = True
    scale: bool = True

    def normalize(
        self, emit: Emitter, x: Tensor, axes: Ints, gamma: Tensor, beta: Tensor, factor_axes: Ints
    ) -> Tensor:
        """`x` with mean 0 and variance 1 along `axes`, scaled and shifted along `factor_axes`."""
        mean, variance = moments(emit, x, axes)
        reciprocal = _reciprocal_root(emit, variance, self.epsilon)

        def element(at: Index) -> Term:
            row, column = without(at, axes), pick_axes(at, factor_axes)
            value = (x[at].widen() - mean[row]) * reciprocal[row]
            value = value * gamma[column].widen() if self.scale else value
            return (value + beta[column].widen() if self.center else value).astype(x.dtype)

        return emit.compute(self.name, x.shape, element)


@operator("nn.layer_norm")
class LayerNorm(AffineNorm):
    """Gives mean 0 and variance 1 along `axes`, then scales by `gamma` and adds `beta`."""

    axes: Ints
    epsilon: float
    center: bool
    scale: bool

    def infer(self, data: TensorInfo, gamma: TensorInfo, beta: TensorInfo) -> Result:
        self.check(data, self.axes, gamma=gamma, beta=beta)
        return data

    def lower(self, emit: Emitter, data: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
        axes = self.axes_of(self.axes, data.ndim)
        return self.normalize(emit, data, axes, gamma, beta, axes)


@operator("nn.instance_norm")
class InstanceNorm(AffineNorm):
    """`layer_norm` with one `gamma` and one `beta` for each channel."""

    channel_axis: int
    axes: Ints
    epsilon: float
    center: bool
    scale: bool

    def infer(self, data: TensorInfo, gamma: TensorInfo, beta: TensorInfo) -> Result:
        self.check(data, [self.channel_axis], gamma=gamma, beta=beta)
        if data.ndim >= 0:
            self.axes_of(self.axes, data.ndim)
        return data

    def lower(self, emit: Emitter, data: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
        return self.normalize(
            emit, data, self.axes_of(self.axes, data.ndim), gamma, beta, (self.channel_axis % data.ndim,)
        )


@operator("nn.group_norm")
class GroupNorm(AffineNorm):
    """`instance_norm` whose statistics also span the channels of each of `num_groups` groups."""

    num_groups: int
    channel_axis: int
    axes: Ints
    epsilon: float
    center: bool
    scale: bool

    def settle(self) -> None:
        self.at_least(1, num_groups=self.num_groups)

    def infer(self, data: TensorInfo, gamma: TensorInfo, beta: TensorInfo) -> Result:
        self.check(data, [self.channel_axis], gamma=gamma, beta=beta)
        if data.ndim >= 0:
            channels = data.shape[self.axes_of((self.channel_axis, *self.axes), data.ndim)[0]]
            self.require(
                (channels % self.num_groups).eq(0),
                f"{self.num_groups} groups cannot share ",
                channels,
                " channels",
            )
        return data

    def lower(self, emit: Emitter, data: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
        channel, *others = self.axes_of((self.channel_axis, *self.axes), data.ndim)
        groups = size(self.num_groups), data.shape[channel] // self.num_groups
        x = emit.view(data, replace_at(data.shape, channel, *groups))
        axes = channel + 1, *(axis + (axis > channel) for axis in others)
        result = self.normalize(
            emit, x, axes, emit.view(gamma, groups), emit.view(beta, groups), (channel, channel + 1)
        )
        return emit.view(result, data.shape)


@operator("nn.rms_norm")
class RmsNorm(Norm):
    """Divides by the root of the mean square along `axes`, then scales by `weight`."""

    axes: Ints = (-1,)
    epsilon: float = 1e-5

    def infer(self, data: TensorInfo, weight: TensorInfo) -> Result:
        self.check(data, self.axes, weight=weight)
        return data

    def lower(self, emit: Emitter, data: Tensor, weight: Tensor) -> Tensor:
        axes = self.axes_of(self.axes, data.ndim)
        squares = average(
            emit, "mean_square", data.shape, axes, lambda at: product_of([data[at].widen()] * 2)
        )
        reciprocal = _reciprocal_root(emit, squares, self.epsilon)

        def element(at: Index) -> Term:
            return (
                data[at].widen() * reciprocal[without(at, axes)] * weight[pick_axes(at, axes)].widen()
            ).astype(data.dtype)

        return emit.compute(self.name, data.shape, element)


@operator("nn.batch_norm")
class BatchNorm(Norm):
    """Normalises each channel, by the batch's statistics if `training`; also gives the moving ones."""

    axis: int
    epsilon: float = 1e-5
    center: bool = True
    scale: bool = True
    momentum: float = 0.1
    training: bool = True

    def infer(
        self,
        data: TensorInfo,
        gamma: TensorInfo,
        beta: TensorInfo,
        moving_mean: TensorInfo,
        moving_var: TensorInfo,
    ) -> Result:
        self.check(data, [self.axis], gamma=gamma, beta=beta, moving_mean=moving_mean, moving_var=moving_var)
        return [data, moving_mean, moving_var]

    def lower(
        self,
        emit: Emitter,
        data: Tensor,
        gamma: Tensor,
        beta: Tensor,
        moving_mean: Tensor,
        moving_var: Tensor,
    ) -> tuple[Tensor, ...]:
        axis = self.axis % data.ndim
        mean, variance = (
            moments(emit, data, replace_at(range(data.ndim), axis))
            if self.training
            else (moving_mean, moving_var)
        )

        def factor(channel: Index) -> Term:
            deviation = apply(intrinsics.SQRT, variance[channel].widen() + self.epsilon)
            return gamma[channel].widen() / deviation if self.scale else 1 / deviation

        def element(at: Index) -> Term:
            value = (data[at].widen() - mean[at[axis]].widen()) * factors[at[axis]]
            return (value + beta[at[axis]].widen() if self.center else value).astype(data.dtype)

        factors = emit.compute("channel_factor", mean.shape, factor)
        result = emit.compute(self.name, data.shape, element)
        if not self.training:
            return result, moving_mean, moving_var
        return (
            result,
            self._update_average(emit, moving_mean, mean),
            self._update_average(emit, moving_var, variance),
        )

    def _update_average(self, emit: Emitter, old: Tensor, new: Tensor) -> Tensor:
        def element(at: Index) -> Term:
            return (old[at].widen() * (1 - self.momentum) + new[at] * self.momentum).astype(old.dtype)

        return emit.compute("moving", old.shape, element)
