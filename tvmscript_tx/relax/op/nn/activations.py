"""Activation functions, softmax and dropout."""

from __future__ import annotations

import math
from collections.abc import Callable

from tvmscript_tx.ir import intrinsics
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.relax_operator import OpPattern
from tvmscript_tx.relax.op.entry import Entry
from tvmscript_tx.relax.op.operands import Result, Shaped, TensorInfo
from tvmscript_tx.relax.op.registry import apply_operator
from tvmscript_tx.relax.op.table import define, operator, shorthand
from tvmscript_tx.relax.op.tensor.reductions import reduce_axes
from tvmscript_tx.tir.te.emitter import MAXIMUM, Emitter, Tensor, fill
from tvmscript_tx.tir.te.term import Index, Term, apply, exp, replace_at, select


class Activation(Entry):
    op_pattern = OpPattern.ELEMWISE

    function: Callable[[Term], Term]

    def infer(self, data: TensorInfo) -> Result:
        self.floats(data, "data")
        return data

    def lower(self, emit: Emitter, data: Tensor) -> Tensor:
        return emit.map(self.name, lambda x: self.function(x.widen()).astype(x.dtype), data)


def _gelu(x: Term) -> Term:
    return x * (0.5 + apply(intrinsics.ERF, x * math.sqrt(0.5)) * 0.5)


def _gelu_tanh(x: Term) -> Term:
    # (1 + tanh(u)) / 2 is sigmoid(2 u), which keeps its digits where u is negative.
    return x * apply(intrinsics.SIGMOID, math.sqrt(8 / math.pi) * x * (1 + 0.044715 * x * x))


def _selu(x: Term) -> Term:
    # exp(x) - 1 is 2 t / (1 - t) for t = tanh(x / 2), in which nothing cancels below zero.
    t = apply(intrinsics.TANH, x * 0.5)
    return 1.0507009873554805 * select(x > 0, x, 2 * 1.6732632423543772 * t / (1 - t))


define(
    "nn.gelu", Activation, "x times the probability that a standard normal value is below x.", function=_gelu
)
define("nn.gelu_tanh", Activation, "`gelu`, approximated with tanh.", function=_gelu_tanh)
define("nn.selu", Activation, "The scaled exponential linear unit.", function=_selu)
define("nn.silu", Activation, "x * sigmoid(x).", function=lambda x: x * apply(intrinsics.SIGMOID, x))


@operator("nn.relu")
class Relu(Entry):
    """max(x, 0)."""

    op_pattern = OpPattern.ELEMWISE

    def infer(self, data: TensorInfo) -> Result:
        return data

    def lower(self, emit: Emitter, data: Tensor) -> Tensor:
        return emit.map(self.name, lambda x: x.max(0), data)


@shorthand("nn.relu6")
def relu6(data: Expr) -> Expr:
    """Limits each element to the range from 0 to 6."""
    return apply_operator("clip", data, 0, 6)


@operator("nn.leakyrelu")
class LeakyRelu(Entry):
    """x where it is positive, and `alpha * x` elsewhere."""

    op_pattern = OpPattern.ELEMWISE

    alpha: float = 0.01

    def infer(self, data: TensorInfo) -> Result:
        self.floats(data, "data")
        return data

    def lower(self, emit: Emitter, data: Tensor) -> Tensor:
        return emit.map(self.name, lambda x: select(x > 0, x, (x.widen() * self.alpha).astype(x.dtype)), data)


@operator("nn.prelu")
class ParametricRelu(Entry):
    """`leakyrelu` with one slope for each slice along `axis`, or one for all."""

    op_pattern = OpPattern.BROADCAST

    axis: int = 1

    def infer(self, data: TensorInfo, alpha: TensorInfo) -> Result:
        self.floats(data, "data")
        if data.ndim >= 0:
            self.require_broadcast_to(
                alpha, Shaped([data.shape[self.axis_of(self.axis, data.ndim)]]), "alpha"
            )
        return data.of(self.common_dtype(data, alpha))

    def lower(self, emit: Emitter, data: Tensor, alpha: Tensor) -> Tensor:
        def element(at: Index) -> Term:
            return select(
                data[at] > 0,
                data[at],
                data[at] * alpha.broadcast_at([at[self.axis]], [data.shape[self.axis]]),
            )

        return emit.compute(self.name, data.shape, element)


@operator("nn.softplus")
class Softplus(Entry):
    """`log(1 + exp(beta * x)) / beta`, or x itself where `beta * x` exceeds `threshold`."""

    op_pattern = OpPattern.ELEMWISE

    beta: float = 1.0
    threshold: float = 20.0

    def infer(self, data: TensorInfo) -> Result:
        self.floats(data, "data")
        return data

    def lower(self, emit: Emitter, data: Tensor) -> Tensor:
        def softplus(value: Term) -> Term:
            x = value.widen()
            scaled = x * self.beta
            smooth = (scaled.max(0) + apply(intrinsics.LOG1P, exp(-abs(scaled)))) / self.beta
            return select(scaled > self.threshold, x, smooth).astype(value.dtype)

        return emit.map(self.name, softplus, data)


def softmax(emit: Emitter, x: Tensor, axis: int, dtype: DType, *, logarithm: bool = False) -> Tensor:
    """The softmax of `x` along `axis`, or its logarithm, in `dtype`."""
    peak = reduce_axes(emit, "softmax_max", x.shape, [axis], lambda at: x[at].widen(), MAXIMUM)

    def shift(at: Index) -> Term:
        return x[at].widen() - peak[replace_at(at, axis)]

    powers = emit.compute("softmax_exp", x.shape, lambda at: exp(shift(at)))
    sums = reduce_axes(emit, "softmax_sum", x.shape, [axis], powers.__getitem__)
    if not logarithm:
        return emit.compute(
            "softmax", x.shape, lambda at: (powers[at] / sums[replace_at(at, axis)]).astype(dtype)
        )
    logs = emit.map("softmax_log", lambda value: apply(intrinsics.LOG, value), sums)
    return emit.compute(
        "log_softmax", x.shape, lambda at: (shift(at) - logs[replace_at(at, axis)]).astype(dtype)
    )


class Softmax(Entry):
    op_pattern = OpPattern.OUT_ELEMWISE_FUSABLE

    axis: int = -1
    logarithm: bool

    def infer(self, data: TensorInfo) -> Result:
        self.floats(data, "data")
        if data.ndim >= 0:
            self.axis_of(self.axis, data.ndim)
        return data

    def lower(self, emit: Emitter, data: Tensor) -> Tensor:
        return softmax(emit, data, self.axis % data.ndim, data.dtype, logarithm=self.logarithm)


define("nn.softmax", Softmax, "exp(x), scaled to sum to one along an axis.", logarithm=False)
define("nn.log_softmax", Softmax, "The logarithm of `softmax`.", logarithm=True)


@operator("nn.dropout")
class Dropout(Entry):
    """As in inference: the data unchanged, and a mask of ones."""

    rate: float = 0.5

    def infer(self, data: TensorInfo) -> Result:
        return [data, data]

    def lower(self, emit: Emitter, data: Tensor) -> tuple[Tensor, ...]:
        return data, fill(1, data.dtype, data.shape)
