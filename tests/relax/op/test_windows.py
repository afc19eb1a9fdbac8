import itertools

import numpy as np
import pytest

from tests.relax.op.harness import agrees, floats, run


def windows(x, window, strides, padding, dilation, fill=0.0):
    """Axes: batch, channel, the window's position, then the place in the window."""
    rank = len(window)
    padded = np.pad(
        x, [(0, 0), (0, 0), *zip(padding[:rank], padding[rank:], strict=True)], constant_values=fill
    )
    spans = [(size - 1) * step + 1 for size, step in zip(window, dilation, strict=True)]
    view = np.lib.stride_tricks.sliding_window_view(padded, spans, tuple(range(2, 2 + rank)))
    return view[(..., *(slice(None, None, step) for step in (*strides, *dilation)))]


def convolve(x, weight, strides, padding, dilation, groups=1):
    rank = x.ndim - 2
    parts = zip(
        np.split(windows(x, weight.shape[2:], strides, padding, dilation), groups, 1),
        np.split(weight, groups),
        strict=True,
    )
    summed = [1, *range(-rank, 0)]
    return np.moveaxis(np.concatenate([np.tensordot(a, b, (summed, summed)) for a, b in parts], -1), -1, 1)


@pytest.mark.parametrize(
    ("data", "weight", "strides", "padding", "dilation", "groups"),
    [
        ((2, 3, 11), (4, 3, 3), [2], [2, 1], [2], 1),
        ((1, 4, 7, 6), (6, 2, 3, 2), [2, 1], [1, 0, 2, 1], [1, 2], 2),
        ((1, 4, 8, 7), (6, 2, 4, 3), [2, 3], [3, 1, 1, 2], [1, 1], 2),
        ((1, 3, 5, 5), (3, 1, 3, 3), [1, 1], [1, 1, 1, 1], [1, 1], 3),
        ((1, 2, 4, 3, 5), (2, 2, 2, 3, 2), [1, 1, 2], [0, 1, 0, 0, 1, 1], [2, 1, 1], 1),
    ],
)
def test_convolution_and_its_transpose(data, weight, strides, padding, dilation, groups):
    x, w, name = floats(*data), floats(*weight), f"nn.conv{len(strides)}d"
    y = convolve(x, w, strides, padding, dilation, groups)
    common = {"strides": strides, "padding": padding, "dilation": dilation, "groups": groups}
    agrees(y, name, x, w, **common)
    # The transpose is the adjoint: <conv(x), g> = <x, transpose(g)>, for every x.
    slopes = floats(*y.shape, seed=1)
    short = run(f"{name}_transpose", slopes, w, **common).shape
    extra = [have - got for have, got in zip(data[2:], short[2:], strict=True)]
    basis = np.eye(x.size, dtype="float32").reshape(-1, *data)
    expected = np.float32(
        [(convolve(each, w, strides, padding, dilation, groups) * slopes).sum() for each in basis]
    )
    agrees(expected.reshape(data), f"{name}_transpose", slopes, w, output_padding=extra, **common)


def test_convolution_in_other_layouts():
    x, w = floats(1, 4, 5, 6), floats(6, 4, 3, 2)
    y = convolve(x, w, [1, 1], [1] * 4, [1, 1])
    channels_last, kernel = x.transpose(0, 2, 3, 1), w.transpose(2, 3, 1, 0)
    agrees(
        y,
        "nn.conv2d",
        channels_last,
        kernel,
        padding=1,
        data_layout="NHWC",
        kernel_layout="HWIO",
        out_layout="NCHW",
    )
    blocked, expected = (np.moveaxis(each.reshape(1, -1, 2, *each.shape[2:]), 2, -1) for each in (x, y))
    agrees(expected, "nn.conv2d", blocked, w, padding=1, data_layout="NCHW2c")


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_pools_leave_the_padding_out_unless_asked(rank):
    x, window = floats(2, 2, *[7, 6, 5][:rank]), tuple(range(-rank, 0))
    attributes = {
        "pool_size": [3, 2, 2][:rank],
        "strides": [2] * rank,
        "padding": [1] * 2 * rank,
        "dilation": [1, 2, 1][:rank],
    }
    found = windows(x, *attributes.values(), fill=np.nan)
    agrees(np.nanmax(found, window), f"nn.max_pool{rank}d", x, **attributes)
    agrees(np.nanmean(found, window), f"nn.avg_pool{rank}d", x, count_include_pad=False, **attributes)
    agrees(
        np.nan_to_num(found).mean(window),
        f"nn.avg_pool{rank}d",
        x,
        count_include_pad=True,
        symbolic=False,
        **attributes,
    )


def test_ceil_mode_adds_a_partial_window_unless_it_starts_in_the_padding():
    x = np.float32([[[1, 2, 3, 4, 5]]])
    agrees(np.float32([[[1.5, 3.5, 5]]]), "nn.avg_pool1d", x, 2, 2, ceil_mode=True)
    agrees(np.float32([[[1, 3, 5]]]), "nn.max_pool1d", x, 2, 2, padding=1, ceil_mode=True)


@pytest.mark.parametrize("target", [(1, 1), (3, 2), (4, 7)])
def test_adaptive_pool(target):
    x, expected = floats(2, 6, 4, 3), np.empty((2, *target, 3), "float32")
    for i, j in itertools.product(*map(range, target)):
        rows, columns = (
            slice(k * n // m, -(-(k + 1) * n // m)) for k, n, m in zip((i, j), (6, 4), target, strict=True)
        )
        expected[:, i, j] = x[:, rows, columns].mean((1, 2))
    agrees(expected, "nn.adaptive_avg_pool2d", x, target, layout="NHWC")


def test_pool_gradients():
    x, slopes = np.float32([[[[1, 3, 3], [0, 2, 1]]]]), np.float32([[[[4, 8]]]])
    agrees(np.float32([[[[0, 12, 0], [0, 0, 0]]]]), "grad.max_pool2d_backward", slopes, x, (2, 2))
    agrees(np.float32([[[[1, 3, 2], [1, 3, 2]]]]), "grad.avg_pool2d_backward", slopes, x, (2, 2))
