"""The functions that choose an operator, complete its operands or combine several."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.nn.tensor import (
    IntExpr,
    Tensor,
    as_tensor,
    call_operator,
    emit_operator,
    get_default_dtype,
)
from tvmscript_tx.relax.convert import to_shape

Steps = int | Sequence[int]
"""One for every spatial axis, or one for each."""


def astype(x: Tensor, dtype: str, name: str = "astype") -> Tensor:
    """`x` itself if it has that dtype."""
    return x.astype(dtype, name)


def where(condition: Tensor, x1: Tensor, x2: Tensor, name: str = "where") -> Tensor:
    """The condition may be of any dtype."""
    return emit_operator("where", condition.astype("bool"), x1, x2, name=name)


def full(shape: Sequence[IntExpr], fill_value: object, dtype: str = "float32", name: str = "full") -> Tensor:
    return emit_operator("full", shape, as_tensor(fill_value, dtype), dtype, name=name)


def empty(shape: Sequence[IntExpr], dtype: str = "float32", name: str = "empty") -> Tensor:
    return emit_operator("builtin.alloc_tensor", to_shape(shape), dtype, 0, name=name)


def gelu(x: Tensor, approximate: str | None = None, name: str = "gelu") -> Tensor:
    """Exact, unless `approximate` is "tanh"."""
    return emit_operator("nn.gelu_tanh" if approximate == "tanh" else "nn.gelu", x, name=name)


def convolve(
    spelling: str, x: Tensor, weight: Tensor, bias: Tensor | None, name: str, layout: str, **attributes: Any
) -> Tensor:
    result = emit_operator(spelling, x, weight, name=name, data_layout=layout, **attributes)
    if bias is None:
        return result
    return result + bias.reshape(*(-1 if axis == "C" else 1 for axis in layout))


def conv1d(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, stride: Steps = 1, padding: Steps = 0,
    dilation: Steps = 1, groups: int = 1, name: str = "conv1d",
) -> Tensor:  # fmt: skip
    window = {"strides": stride, "padding": padding, "dilation": dilation}
    return convolve("nn.conv1d", x, weight, bias, name, "NCW", groups=groups, **window)


def conv2d(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, stride: Steps = 1, padding: Steps = 0,
    dilation: Steps = 1, groups: int = 1, data_layout: str = "NCHW", name: str = "conv2d",
) -> Tensor:  # fmt: skip
    window = {"strides": stride, "padding": padding, "dilation": dilation}
    return convolve("nn.conv2d", x, weight, bias, name, data_layout, groups=groups, **window)


def conv3d(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, stride: Steps = 1, padding: Steps = 0,
    dilation: Steps = 1, groups: int = 1, data_layout: str = "NCDHW", name: str = "conv3d",
) -> Tensor:  # fmt: skip
    window = {"strides": stride, "padding": padding, "dilation": dilation}
    return convolve("nn.conv3d", x, weight, bias, name, data_layout, groups=groups, **window)


def conv1d_transpose(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, stride: Steps = 1, padding: Steps = 0,
    output_padding: Steps = 0, dilation: Steps = 1, groups: int = 1, name: str = "conv1d_transpose",
) -> Tensor:  # fmt: skip
    window = {"strides": stride, "padding": padding, "output_padding": output_padding, "dilation": dilation}
    return convolve("nn.conv1d_transpose", x, weight, bias, name, "NCW", groups=groups, **window)


def _complete_affine(
    weight: Tensor | None, bias: Tensor | None, shape: Sequence[int], dtype: str
) -> list[Tensor]:
    """Ones for a missing weight, and zeros for a missing bias."""
    return [
        given or Tensor(_expr=call_operator("const", [neutral] * math.prod(shape), dtype, shape=shape))
        for given, neutral in ((weight, 1), (bias, 0))
    ]


def layer_norm(
    x: Tensor, normalized_shape: int | Sequence[int], weight: Tensor | None = None,
    bias: Tensor | None = None, eps: float = 1e-5, name: str = "layer_norm",
) -> Tensor:  # fmt: skip
    """Over the last axes, whose sizes are `normalized_shape`."""
    shape = normalized_shape if isinstance(normalized_shape, Sequence) else [normalized_shape]
    affine = _complete_affine(weight, bias, shape, x.dtype)
    return emit_operator("nn.layer_norm", x, *affine, list(range(-len(shape), 0)), eps, name=name)


def group_norm(
    x: Tensor, num_groups: int, weight: Tensor | None, bias: Tensor | None, eps: float = 1e-5,
    channel_axis: int = 1, axes: Sequence[int] | None = None, name: str = "group_norm",
) -> Tensor:  # fmt: skip
    """Over each group of channels and `axes`, which are all but the first two unless given."""
    affine = _complete_affine(weight, bias, [x.shape[channel_axis]], x.dtype)
    axes = list(range(2, x.ndim)) if axes is None else axes
    return emit_operator("nn.group_norm", x, *affine, num_groups, channel_axis, axes, eps, name=name)


def scaled_dot_product_attention(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None, is_causal: bool = False,
    scale: float | None = None, name: str = "scaled_dot_product_attention",
) -> Tensor:  # fmt: skip
    """On (batch, position, head, feature). `attn_mask` is added to the scores."""
    spelling = "nn.attention" if attn_mask is None else "nn.attention_bias"
    causal_mask = "TopLeft" if is_causal else None
    return emit_operator(spelling, query, key, value, attn_mask, scale, causal_mask, name=name)


def get_timestep_embedding(
    x: Tensor, embedding_dim: int, flip_sin_to_cos: bool = False, downscale_freq_shift: float = 1,
    scale: float = 1, max_period: int = 10000, name: str = "get_timestep_embedding",
) -> Tensor:  # fmt: skip
    """The sines and cosines of each step in `x` at geometrically spaced frequencies."""
    half = embedding_dim // 2
    steps = emit_operator("expand_dims", emit_operator("astype", x, "float32"), 1)
    ranks = emit_operator("arange", 0, half, dtype="float32")
    exponents = Tensor.from_scalar(-math.log(max_period), "float32") * ranks / (half - downscale_freq_shift)
    angles = steps * emit_operator("expand_dims", emit_operator("exp", exponents), 0)
    if scale != 1:
        angles = Tensor.from_scalar(scale, "float32") * angles
    waves = [emit_operator(wave, angles) for wave in (("cos", "sin") if flip_sin_to_cos else ("sin", "cos"))]
    embedding = emit_operator("concat", waves, -1)
    if embedding_dim % 2:
        embedding = emit_operator("nn.pad", embedding, (0, 0, 0, 1))
    return emit_operator("astype", embedding, get_default_dtype(), name=name)


def interpolate(
    x: Tensor, size: IntExpr | Sequence[IntExpr] | None = None,
    scale_factor: float | Sequence[float] | None = None, mode: str = "nearest",
    align_corners: bool | None = None, recompute_scale_factor: bool | None = None,
    antialias: bool | None = None, data_layout: str = "NCHW", name: str = "interpolate",
) -> Tensor:  # fmt: skip
    """Resize images to `size`, or by `scale_factor`. `mode` is "nearest", "bilinear" or "bicubic"."""
    if recompute_scale_factor or antialias:
        raise Mistake("wrong-arguments", "`interpolate` has neither `recompute_scale_factor` nor `antialias`")
    if size is None:
        if scale_factor is None:
            raise Mistake("wrong-arguments", "`interpolate` needs `size` or `scale_factor`")
        factors = scale_factor if isinstance(scale_factor, Sequence) else [scale_factor] * 2
        extents = [x.shape[data_layout.index(axis)] for axis in "HW"]
        size = [_scale_extent(extent, factor) for extent, factor in zip(extents, factors, strict=True)]
    if mode.startswith("nearest"):
        method, coordinates = "nearest_neighbor", "asymmetric"
    else:
        method, coordinates = mode.removeprefix("bi"), "align_corners" if align_corners else "half_pixel"
    sizes = size if isinstance(size, Sequence) else [size] * 2
    return emit_operator("image.resize2d", x, sizes, None, data_layout, method, coordinates, name=name)


def _scale_extent(extent: IntExpr, factor: float) -> IntExpr:
    if isinstance(extent, int):
        return int(extent * factor)
    if factor != int(factor):
        raise Mistake("wrong-arguments", f"a symbolic size cannot be scaled by {factor}", "give `size`")
    return extent * int(factor)
