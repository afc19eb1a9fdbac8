"""`topi.nn`: the layers of neural networks."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build
from tvmscript_tx.relax.topi.elementwise import FUNCTIONS, cast
from tvmscript_tx.relax.topi.library import name_function, run_operator
from tvmscript_tx.relax.topi.reductions import contract
from tvmscript_tx.relax.topi.transforms import expand_dims
from tvmscript_tx.tir.te.tensor import Tensor

__all__ = [
    *("adaptive_pool", "add", "batch_matmul", "batch_norm", "bias_add", "conv1d", "conv2d", "conv2d_nchw"),
    *("conv2d_nhwc", "conv2d_transpose_nchw", "conv3d_ncdhw", "dense", "depthwise_conv2d_nchw", "flatten"),
    *("global_pool", "group_conv2d_nchw", "group_norm", "instance_norm", "layer_norm", "leaky_relu"),
    *("log_softmax", "matmul", "pad", "pool1d", "pool2d", "pool3d", "prelu", "relu", "rms_norm", "softmax"),
    *("softplus", "upsampling"),
]

add = FUNCTIONS["add"]


def relu(x: Tensor) -> Any:
    return run_operator("nn.relu", x)


def leaky_relu(x: Tensor, alpha: float) -> Any:
    return run_operator("nn.leakyrelu", x, alpha)


def prelu(x: Tensor, slope: Tensor, axis: int = 1) -> Any:
    return run_operator("nn.prelu", x, slope, axis)


def softplus(x: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Any:
    return run_operator("nn.softplus", x, beta, threshold)


def softmax(x: Tensor, axis: int = -1) -> Any:
    return run_operator("nn.softmax", x, axis)


def log_softmax(x: Tensor, axis: int = -1) -> Any:
    return run_operator("nn.log_softmax", x, axis)


def flatten(data: Tensor) -> Any:
    return run_operator("nn.batch_flatten", data)


def bias_add(data: Tensor, bias: Tensor, axis: int = 1) -> Any:
    after = data.ndim - 1 - axis % data.ndim
    return add(data, expand_dims(bias, 1, after) if after else bias)


def pad(
    data: Tensor,
    pad_before: Sequence[int],
    pad_after: Sequence[int] | None = None,
    pad_value: object = 0.0,
    name: str = "PadInput",
) -> Any:
    widths = [amount for pair in zip(pad_before, pad_after or pad_before, strict=True) for amount in pair]
    return run_operator("nn.pad", data, pad_width=widths, pad_value=pad_value, stages={"pad": name})


# Products


def matmul(
    tensor_a: Tensor,
    tensor_b: Tensor,
    bias: Tensor | None = None,
    out_dtype: object = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> Any:
    result = _multiply("T_matmul", tensor_a, tensor_b, out_dtype, transpose_a, transpose_b)
    return (
        result
        if bias is None
        else add(result, bias if bias.dtype == result.dtype else cast(bias, result.dtype))
    )


def dense(data: Tensor, weight: Tensor, bias: Tensor | None = None, out_dtype: object = None) -> Any:
    return matmul(data, weight, bias, out_dtype, transpose_b=True)


def batch_matmul(
    tensor_a: Tensor,
    tensor_b: Tensor,
    oshape: object = None,
    out_dtype: object = None,
    transpose_a: bool = False,
    transpose_b: bool = True,
) -> Any:
    """The operands decide the shape, so `oshape` changes nothing."""
    return _multiply("T_batch_matmul", tensor_a, tensor_b, out_dtype, transpose_a, transpose_b)


def _multiply(stem: str, a: Tensor, b: Tensor, dtype: object, transpose_a: bool, transpose_b: bool) -> Any:
    subscripts = f"...{'ki' if transpose_a else 'ik'},...{'jk' if transpose_b else 'kj'}->...ij"
    return contract(f"{stem}_{'NT'[transpose_a]}{'NT'[transpose_b]}", subscripts, a, b, dtype=dtype)


# Convolutions


def _convolve(
    data: Tensor,
    kernel: Tensor,
    strides: object,
    padding: object,
    dilation: Any,
    groups: int,
    layout: str,
    kernel_layout: str,
    dtype: object,
) -> Any:
    rank, axes = data.ndim - 2, "DHW"[5 - data.ndim :]
    kernel_layout = kernel_layout or (f"{axes}IO" if layout.endswith("C") else f"OI{axes}")
    if padding == "VALID":
        padding = 0
    elif padding == "SAME":
        steps = dilation if isinstance(dilation, Sequence) else [dilation] * rank
        window = (_to_int(kernel.shape[kernel_layout.index(axis)]) for axis in axes)
        totals = [(extent - 1) * step for extent, step in zip(window, steps, strict=True)]
        padding = [*(total - total // 2 for total in totals), *(total // 2 for total in totals)]
    stage = f"conv{rank}d"
    name = f"{'group_' * (groups > 1)}{stage}_{layout.lower()}"
    options = (strides, padding, dilation, groups, layout, kernel_layout)
    return run_operator(f"nn.{stage}", data, kernel, *options, out_dtype=dtype, stages={stage: name})


def _to_int(extent: Any) -> int:
    if (value := build.constant(extent)) is None:
        raise Mistake("not-constant", f"this operator needs a constant size, and is given {extent!r}")
    return value


def conv1d(
    data: Tensor,
    kernel: Tensor,
    strides: object = 1,
    padding: object = "VALID",
    dilation: object = 1,
    groups: int = 1,
    data_layout: str = "NCW",
    kernel_layout: str = "",
    out_dtype: object = None,
) -> Any:
    return _convolve(data, kernel, strides, padding, dilation, groups, data_layout, kernel_layout, out_dtype)


def conv2d(
    input: Tensor,
    filter: Tensor,
    strides: object,
    padding: object,
    dilation: object,
    data_layout: str = "NCHW",
    kernel_layout: str = "",
    out_dtype: object = None,
) -> Any:
    return _convolve(input, filter, strides, padding, dilation, 1, data_layout, kernel_layout, out_dtype)


def conv2d_nchw(
    Input: Tensor, Filter: Tensor, stride: object, padding: object, dilation: object, out_dtype: object = None
) -> Any:
    return conv2d(Input, Filter, stride, padding, dilation, out_dtype=out_dtype)


def conv2d_nhwc(
    Input: Tensor,
    Filter: Tensor,
    stride: object,
    padding: object,
    dilation: object,
    out_dtype: object = "float32",
) -> Any:
    return conv2d(Input, Filter, stride, padding, dilation, "NHWC", out_dtype=out_dtype)


def group_conv2d_nchw(
    Input: Tensor,
    Filter: Tensor,
    stride: object,
    padding: object,
    dilation: object,
    groups: int,
    out_dtype: object = None,
) -> Any:
    return _convolve(Input, Filter, stride, padding, dilation, groups, "NCHW", "", out_dtype)


def depthwise_conv2d_nchw(
    Input: Tensor, Filter: Tensor, stride: object, padding: object, dilation: object, out_dtype: object = None
) -> Any:
    channels, multiplier, *window = Filter.shape
    kernel = (
        Filter if multiplier == 1 else run_operator("reshape", Filter, [channels * multiplier, 1, *window])
    )
    return group_conv2d_nchw(Input, kernel, stride, padding, dilation, _to_int(channels), out_dtype)


def conv3d_ncdhw(
    Input: Tensor,
    Filter: Tensor,
    stride: object,
    padding: object,
    dilation: object,
    groups: int,
    out_dtype: object = None,
) -> Any:
    return _convolve(Input, Filter, stride, padding, dilation, groups, "NCDHW", "", out_dtype)


def conv2d_transpose_nchw(
    Input: Tensor, Filter: Tensor, strides: object, padding: object, out_dtype: object, output_padding: object
) -> Any:
    return run_operator(
        "nn.conv2d_transpose", Input, Filter, strides, padding, output_padding, out_dtype=out_dtype
    )


# Pools and resampling


def _pool(
    rank: int,
    data: Tensor,
    kernel: object,
    stride: object,
    dilation: object,
    padding: object,
    pool_type: str,
    ceil_mode: bool = False,
    layout: str = "",
    count_include_pad: bool = True,
) -> Any:
    if pool_type not in ("max", "avg"):
        raise Mistake("wrong-arguments", f'`pool_type` is "max" or "avg", not {pool_type!r}')
    options = (
        kernel,
        stride,
        padding,
        dilation,
        ceil_mode,
        count_include_pad,
        layout or "NC" + "DHW"[-rank:],
    )
    return run_operator(f"nn.{pool_type}_pool{rank}d", data, *options)


pool1d, pool2d, pool3d = (name_function(f"pool{rank}d", partial(_pool, rank)) for rank in (1, 2, 3))


def adaptive_pool(data: Tensor, output_size: Sequence[int], pool_type: str, layout: str = "NCHW") -> Any:
    if pool_type == "avg":
        return run_operator("nn.adaptive_avg_pool2d", data, output_size, layout)
    extents = [_to_int(data.shape[layout.index(axis)]) for axis in "HW"]
    if any(extent % count for extent, count in zip(extents, output_size, strict=True)):
        raise Mistake("wrong-arguments", f"an adaptive maximum needs {output_size} to divide {extents}")
    window = [extent // count for extent, count in zip(extents, output_size, strict=True)]
    return pool2d(data, window, window, 1, 0, pool_type, layout=layout)


def global_pool(data: Tensor, pool_type: str, layout: str = "NCHW") -> Any:
    return adaptive_pool(data, (1, 1), pool_type, layout)


def upsampling(
    data: Tensor,
    scale_h: float,
    scale_w: float,
    layout: str = "NCHW",
    method: str = "nearest_neighbor",
    align_corners: bool = False,
) -> Any:
    extents = (data.shape[layout.index(axis)] for axis in "HW")
    size = [
        extent * int(scale) if scale == int(scale) else round(_to_int(extent) * scale)
        for extent, scale in zip(extents, (scale_h, scale_w), strict=True)
    ]
    mode = "align_corners" if align_corners else "asymmetric"
    rounding = "round" if align_corners else "floor"
    return run_operator("image.resize2d", data, size, None, layout, method.removeprefix("bi"), mode, rounding)


# Norms


def layer_norm(data: Tensor, gamma: Tensor, beta: Tensor | None, axis: object, epsilon: float = 1e-5) -> Any:
    shift = gamma if beta is None else beta
    return run_operator("nn.layer_norm", data, gamma, shift, axis, epsilon, center=beta is not None)


def rms_norm(data: Tensor, weight: Tensor, axis: object, epsilon: float = 1e-5) -> Any:
    return run_operator("nn.rms_norm", data, weight, axis, epsilon)


def group_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    num_groups: int,
    channel_axis: int,
    axes: object,
    epsilon: float = 1e-5,
) -> Any:
    return run_operator("nn.group_norm", data, gamma, beta, num_groups, channel_axis, axes, epsilon)


def instance_norm(
    data: Tensor, gamma: Tensor, beta: Tensor, channel_axis: int, axis: object, epsilon: float = 1e-5
) -> Any:
    return run_operator("nn.instance_norm", data, gamma, beta, channel_axis, axis, epsilon)


def batch_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    moving_mean: Tensor,
    moving_var: Tensor,
    axis: int = 1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
    training: bool = False,
    momentum: float = 0.1,
) -> Any:
    operands = (data, gamma, beta, moving_mean, moving_var)
    return run_operator("nn.batch_norm", *operands, axis, epsilon, center, scale, momentum, training)
