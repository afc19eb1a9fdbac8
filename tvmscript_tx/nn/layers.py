"""The common layers. Their weights have PyTorch's names and layouts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.nn import op
from tvmscript_tx.nn.containers import ModuleList
from tvmscript_tx.nn.module import Module
from tvmscript_tx.nn.op.composite import Steps, convolve
from tvmscript_tx.nn.tensor import IntExpr, Parameter, Size, Tensor, emit_operator


class Identity(Module):
    def forward(self, x: Tensor) -> Tensor:
        return x


class ReLU(Module):
    def forward(self, x: Tensor) -> Tensor:
        return emit_operator("nn.relu", x)


class SiLU(Module):
    def forward(self, x: Tensor) -> Tensor:
        return emit_operator("nn.silu", x)


class GELU(Module):
    def forward(self, x: Tensor) -> Tensor:
        return op.gelu(x)


class Linear(Module):
    """`x @ weight.T + bias`. With `out_dtype`, the product and the bias have that dtype."""

    def __init__(
        self, in_features: Size, out_features: Size, bias: bool = True, dtype: str | None = None,
        out_dtype: str | None = None,
    ) -> None:  # fmt: skip
        self.in_features, self.out_features, self.out_dtype = in_features, out_features, out_dtype
        self.weight = Parameter((out_features, in_features), dtype)
        self.bias = Parameter((out_features,), out_dtype or dtype) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        product = emit_operator("matmul", x, self.weight.permute_dims(), self.out_dtype)
        return product if self.bias is None else product + self.bias

    def to(self, dtype: str | None = None) -> None:
        bias = self.bias
        if self.out_dtype is not None:
            self.bias = None  # It keeps the dtype of the product.
        try:
            super().to(dtype)
        finally:
            self.bias = bias


class Embedding(Module):
    """The rows of `weight` at indices of any shape."""

    def __init__(self, num: Size, dim: Size, dtype: str | None = None) -> None:
        self.num, self.dim = num, dim
        self.weight = Parameter((num, dim), dtype)

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim == 1:
            return emit_operator("take", self.weight, x, 0)
        return emit_operator("take", self.weight, x.reshape(-1), 0).reshape(*x.shape, self.weight.shape[1])


class _Convolution(Module):
    """`rank` is the number of spatial axes."""

    rank = 1

    def __init__(
        self, in_channels: IntExpr, out_channels: IntExpr, kernel_size: Steps, stride: Steps = 1,
        padding: Steps = 0, dilation: Steps = 1, groups: int = 1, bias: bool = True, dtype: str | None = None,
        data_layout: str | None = None,
    ) -> None:  # fmt: skip
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.stride, self.padding, self.dilation = stride, padding, dilation
        self.data_layout = data_layout or f"NC{'DHW'[-self.rank :]}"
        window = list(kernel_size) if isinstance(kernel_size, Sequence) else [kernel_size] * self.rank
        self.kernel_size = kernel_size if self.rank == 1 else window
        self.weight = Parameter((*self._count_channels(), *window), dtype)
        self.bias = Parameter((out_channels,), dtype) if bias else None

    def _count_channels(self) -> tuple[IntExpr, IntExpr]:
        return self.out_channels, self.in_channels // self.groups

    def forward(self, x: Tensor) -> Tensor:
        window = {"strides": self.stride, "padding": self.padding, "dilation": self.dilation}
        spelling, layout = f"nn.conv{self.rank}d", self.data_layout
        return convolve(spelling, x, self.weight, self.bias, "", layout, groups=self.groups, **window)


class Conv1D(_Convolution):
    rank = 1


class Conv2D(_Convolution):
    rank = 2


class Conv3D(_Convolution):
    rank = 3


class ConvTranspose1D(_Convolution):
    def __init__(
        self, in_channels: IntExpr, out_channels: IntExpr, kernel_size: int, stride: int = 1,
        padding: int = 0, output_padding: int = 0, dilation: int = 1, groups: int = 1, bias: bool = True,
        dtype: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias, dtype
        )
        self.output_padding = output_padding

    def _count_channels(self) -> tuple[IntExpr, IntExpr]:
        return self.in_channels, self.out_channels // self.groups

    def forward(self, x: Tensor) -> Tensor:
        window = self.stride, self.padding, self.output_padding, self.dilation
        return op.conv1d_transpose(x, self.weight, self.bias, *window, self.groups)


class LayerNorm(Module):
    def __init__(
        self, normalized_shape: int | Sequence[int], eps: float = 1e-5, elementwise_affine: bool = True,
        dtype: str | None = None,
    ) -> None:  # fmt: skip
        self.normalized_shape, self.eps, self.elementwise_affine = normalized_shape, eps, elementwise_affine
        shape = normalized_shape if isinstance(normalized_shape, Sequence) else [normalized_shape]
        self.weight = Parameter(shape, dtype) if elementwise_affine else None
        self.bias = Parameter(shape, dtype) if elementwise_affine else None

    def forward(self, x: Tensor) -> Tensor:
        return op.layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Module):
    def __init__(
        self, hidden_size: Size, axes: int | Sequence[int], epsilon: float = 1e-5, bias: bool = True,
        dtype: str | None = None,
    ) -> None:  # fmt: skip
        self.axes, self.epsilon = axes, epsilon
        self.weight = Parameter((hidden_size,), dtype)
        self.bias = Parameter((hidden_size,), dtype) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        scaled = emit_operator("nn.rms_norm", x, self.weight, self.axes, self.epsilon)
        return scaled if self.bias is None else scaled + self.bias


class GroupNorm(Module):
    def __init__(
        self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True,
        dtype: str | None = None,
    ) -> None:  # fmt: skip
        self.num_groups, self.num_channels, self.eps = num_groups, num_channels, eps
        self.weight = Parameter((num_channels,), dtype) if affine else None
        self.bias = Parameter((num_channels,), dtype) if affine else None

    def forward(self, x: Tensor, channel_axis: int = 1, axes: Sequence[int] | None = None) -> Tensor:
        return op.group_norm(x, self.num_groups, self.weight, self.bias, self.eps, channel_axis, axes)


class Timesteps(Module):
    """The sinusoidal embedding of a diffusion model's steps."""

    def __init__(
        self, num_channels: int, flip_sin_to_cos: bool = False, downscale_freq_shift: float = 1
    ) -> None:
        self.num_channels, self.flip_sin_to_cos = num_channels, flip_sin_to_cos
        self.downscale_freq_shift = downscale_freq_shift

    def forward(self, x: Tensor) -> Tensor:
        return op.get_timestep_embedding(
            x, self.num_channels, self.flip_sin_to_cos, self.downscale_freq_shift
        )


class TimestepEmbedding(Module):
    """Two linear layers, on an embedding of steps plus the projection of an optional condition."""

    def __init__(
        self, in_channels: int, time_embed_dim: int, act_fn: str = "silu", out_dim: int | None = None,
        post_act_fn: str | None = None, cond_proj_dim: int | None = None,
    ) -> None:  # fmt: skip
        self.linear_1 = Linear(in_channels, time_embed_dim)
        self.cond_proj = None if cond_proj_dim is None else Linear(cond_proj_dim, in_channels, bias=False)
        self.act = _make_activation(act_fn)
        self.linear_2 = Linear(time_embed_dim, out_dim or time_embed_dim)
        self.post_act = None if post_act_fn is None else _make_activation(post_act_fn)

    def forward(self, sample: Tensor, condition: Tensor | None = None) -> Any:
        if condition is not None:
            if self.cond_proj is None:
                raise Mistake("wrong-arguments", "this layer takes no condition", "give it `cond_proj_dim`")
            sample += self.cond_proj(condition)
        embedding = self.linear_2(self.act(self.linear_1(sample)))
        return embedding if self.post_act is None else self.post_act(embedding)


def _make_activation(name: str) -> Module:
    layers: dict[str, type[Module]] = {"silu": SiLU, "relu": ReLU, "gelu": GELU}
    if name not in layers:
        raise Mistake("wrong-arguments", f"an activation is one of {', '.join(layers)}, not {name!r}")
    return layers[name]()


class Attention(Module):
    """Multi-head attention on (batch, position, feature): to itself, or to an encoder's states."""

    def __init__(
        self, query_dim: int, cross_attention_dim: int | None = None, heads: int = 8, dim_head: int = 64,
        bias: bool = False, norm_num_groups: int | None = None, out_bias: bool = True, scale_qk: bool = True,
    ) -> None:  # fmt: skip
        self.query_dim, self.cross_attention_dim = query_dim, cross_attention_dim or query_dim
        self.heads, self.dim_head, self.inner_dim, self.scale_qk = heads, dim_head, heads * dim_head, scale_qk
        self.to_q = Linear(query_dim, self.inner_dim, bias)
        self.to_k = Linear(self.cross_attention_dim, self.inner_dim, bias)
        self.to_v = Linear(self.cross_attention_dim, self.inner_dim, bias)
        self.group_norm = None if norm_num_groups is None else GroupNorm(norm_num_groups, query_dim)
        self.to_out = ModuleList([Linear(self.inner_dim, query_dim, out_bias)])

    def forward(
        self,
        hidden_states: Tensor,
        encoder_hidden_states: Tensor | None = None,
        attention_mask: Tensor | None = None,
    ) -> Any:
        if self.group_norm is not None:
            hidden_states = self.group_norm(hidden_states, channel_axis=2, axes=[1])
        context = encoder_hidden_states or hidden_states
        projections = self.to_q(hidden_states), self.to_k(context), self.to_v(context)
        query, key, value = (x.reshape(*x.shape[:2], self.heads, self.dim_head) for x in projections)
        scale = None if self.scale_qk else 1.0
        mixed = op.scaled_dot_product_attention(query, key, value, attention_mask, scale=scale)
        return self.to_out(mixed.reshape(*mixed.shape[:2], self.inner_dim))
