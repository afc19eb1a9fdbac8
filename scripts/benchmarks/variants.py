"""Workloads of the same kinds as those of workloads.py, in other layouts, dtypes, loop orders and sizes."""

from __future__ import annotations

import numpy as np
from forms import block, convolution, copy_of, each_element, einsum, kernel, loops, relax, transpose
from peer_calls import Workload, normal, numpy

SYMBOLIC = """
@T.prim_func
def main(a: T.handle, b: T.handle, y: T.handle):
    m, n, k = T.int32(), T.int32(), T.int32()
    A, B, Y = T.match_buffer(a, (m, k)), T.match_buffer(b, (k, n)), T.match_buffer(y, (m, n))
    for i, j in T.grid(m, n):
        total = T.float32(0)
        for c in range(k):
            total += A[i, c] * B[c, j]
        Y[i, j] = total
"""
PLAIN_IKJ = """
for i in range(300):
    for j in range(500):
        Y[i, j] = 0
    for k, j in T.grid(400, 500):
        Y[i, j] += A[i, k] * B[k, j]
"""
PLAIN_GEMV = """
for i in range(2000):
    Y[i] = 0
    for k in range(1000):
        Y[i] += A[i, k] * B[k]
"""
RESET = """
for i, j, k in T.grid(300, 500, 400):
    if k == 0:
        Y[i, j] = 0
    Y[i, j] += A[i, k] * B[k, j]
"""
FUSED = """
for f in range(150000):
    Y[f // 500, f % 500] = 0
    for k in range(400):
        Y[f // 500, f % 500] += A[f // 500, k] * B[k, f % 500]
"""
TILED = """
for i, j in T.grid(300, 500):
    Y[i, j] = 0
for io, jo, ko, i, k, j in T.grid(15, 25, 20, 20, 20, 20):
    Y[io * 20 + i, jo * 20 + j] += A[io * 20 + i, ko * 20 + k] * B[ko * 20 + k, jo * 20 + j]
"""
GUARDED = """
for f, h, w in T.grid(48, 40, 40):
    Y[0, f, h, w] = 0
    for c, r, s in T.grid(32, 3, 3):
        if 0 <= h + r - 1 < 40 and 0 <= w + s - 1 < 40:
            Y[0, f, h, w] += X[0, c, h + r - 1, w + s - 1] * W[f, c, r, s]
"""
PLAIN_SOFTMAX = """
for i in range(2048):
    peak = T.min_value("float32")
    for k in range(1000):
        peak = T.max(peak, X[i, k])
    total = T.float32(0)
    for k in range(1000):
        Y[i, k] = T.exp(X[i, k] - peak)
        total += Y[i, k]
    for k in range(1000):
        Y[i, k] = Y[i, k] / total
"""
PLAIN_NORM = """
for i in range(2048):
    mean, spread = T.float32(0), T.float32(0)
    for k in range(768):
        mean += X[i, k]
    mean = mean / 768
    for k in range(768):
        spread += (X[i, k] - mean) * (X[i, k] - mean)
    for k in range(768):
        Y[i, k] = (X[i, k] - mean) * T.rsqrt(spread / 768 + 1e-5) * G[k] + B[k]
"""
PRODUCT = {"A": (300, 400), "B": (400, 500), "Y": (300, 500)}
SQUARE = (1000, 1003)
HEADS = "Transpose<perm = [0, 2, 1, 3]>"


def product(update: str, peer=np.matmul, terms: str = "400") -> Workload:
    body = f"for i, j in T.grid(300, 500):\n    Y[i, j] = 0\n    for k in range({terms}):\n        {update}"
    return loops(PRODUCT, body, peer)


def scaled_product(a, b, y):
    return np.multiply(np.matmul(a, b, y), 1.5, y)


def product_with_transpose(a, b, y):
    return np.matmul(a, b.T, y)


def product_by_heads(p, v, y):
    np.matmul(p, v.swapaxes(1, 2), y.swapaxes(1, 2))
    return y


def column_sums(rows: int, columns: int) -> Workload:
    ones = np.ones(rows, "float32")  # NumPy's `sum` is far slower on short rows.
    return einsum("ki->i", lambda x, y: np.matmul(ones, x, y), i=columns, k=rows)


def softmax(shape: tuple, axis: int = -1) -> Workload:
    return relax({"x": shape}, f"R.nn.softmax(x, axis={axis})", f"y = Softmax<axis = {axis}>(x)")


def layer_norm(rows: int, columns: int) -> Workload:
    shapes = {"x": (rows, columns), "g": (columns,), "b": (columns,)}
    return relax(shapes, "R.nn.layer_norm(x, g, b, axes=[-1])", "y = LayerNormalization(x, g, b)")


def permutation(shape: tuple, order: list[int]) -> Workload:
    return relax({"x": shape}, f"R.permute_dims(x, {order})", f"y = Transpose<perm = {order}>(x)")


def maxima(axis: int) -> Workload:
    graph = f"a = Constant<value_ints = [{axis}]>() y = ReduceMax<keepdims = 0>(x, a)"
    return relax({"x": (4000, 999)}, f"R.max(x, axis={axis})", graph)


WORKLOADS = {
    "matmul_odd": einsum("ik,kj->ij", np.matmul, k=509, j=611, i=397),
    "matmul_float64": einsum("ik,kj->ij", np.matmul, "float64", i=512, k=512, j=512),
    "matmul_tn": einsum("ki,kj->ij", lambda a, b, y: np.matmul(a.T, b, y), i=768, j=768, k=1024),
    "matmul_tt": einsum("ki,jk->ij", lambda a, b, y: np.matmul(a.T, b.T, y), j=700, i=600, k=500),
    "matmul_deep": einsum("ik,kj->ij", np.matmul, i=128, j=128, k=16384),
    "matmul_shallow": einsum("ik,kj->ij", np.matmul, i=2048, j=1024, k=16),
    "matmul_thin": einsum("ik,kj->ij", np.matmul, i=4, j=2048, k=2048),
    "matmul_thin_nt": einsum("ik,jk->ij", product_with_transpose, i=4, j=2048, k=2048),
    "matmul_narrow": einsum("ik,kj->ij", np.matmul, i=4096, j=10, k=512),
    "matmul_small": einsum("ik,kj->ij", np.matmul, i=64, j=64, k=64),
    "matmul_large": einsum("ik,kj->ij", np.matmul, i=2048, j=2048, k=2048),
    "matmul_symbolic": Workload(
        normal((600, 700), (700, 800)), (600, 800), {"numpy": numpy(np.matmul, (600, 800))}, SYMBOLIC
    ),
    "matmul_plain": loops(PRODUCT, PLAIN_IKJ, np.matmul),
    "matmul_fma": product("Y[i, j] = T.fma(A[i, k], B[k, j], Y[i, j])"),
    "matmul_scaled": product("Y[i, j] += 1.5 * A[i, k] * B[k, j]", scaled_product),
    "matmul_scaled_last": product("Y[i, j] += A[i, k] * B[k, j] * 1.5", scaled_product),
    "matmul_triangular": product(
        "Y[i, j] += A[i, k] * B[k, j]", lambda a, b, y: np.matmul(np.tril(a), b, y), "i + 1"
    ),
    "matmul_reset": loops(PRODUCT, RESET, np.matmul),
    "matmul_fused": loops(PRODUCT, FUSED, np.matmul),
    "matmul_tiled": loops(PRODUCT, TILED, np.matmul),
    "matmul_three": einsum("ik,kj,k->ij", lambda a, b, c, y: np.matmul(a * c, b, y), i=300, j=500, k=400),
    "matmul_int32": kernel(PRODUCT, PLAIN_IKJ, np.matmul, "int32"),
    "matmul_float64_nt": einsum("ik,jk->ij", product_with_transpose, "float64", j=333, i=501, k=257),
    "matmul_turned": einsum("ik,kj->ji", lambda a, b, y: np.matmul(b.T, a.T, y), i=500, j=777, k=333),
    "matmul_16_rows": einsum("ik,kj->ij", np.matmul, i=16, j=3072, k=768),
    "matmul_32_rows_nt": einsum("ik,jk->ij", product_with_transpose, i=32, j=3072, k=768),
    "matmul_127": einsum("ik,kj->ij", np.matmul, i=127, j=129, k=131),
    "gram": kernel(
        {"A": (500, 400), "Y": (500, 500)},
        block({"i": 500, "j": 500, "k": 400}, "Y[i, j]", "A[i, k] * A[j, k]", "k"),
        lambda a, y: np.matmul(a, a.T, y),
    ),
    "outer": einsum("i,j->ij", lambda a, b, y: np.multiply(a[:, None], b, y), i=1500, j=2000),
    "batch_heads": einsum("bhts,bshd->bthd", product_by_heads, b=2, h=8, t=197, s=197, d=64),
    "batch_gemv": einsum("bik,bk->bi", np.matvec, b=32, i=512, k=128),
    "batch_small": einsum("bik,bkj->bij", np.matmul, b=512, i=24, j=24, k=24),
    "vector_matrix": einsum("k,kj->j", np.matmul, j=3000, k=2000),
    "gemv_float64": einsum("ik,k->i", np.matmul, "float64", i=1001, k=777),
    "gemv_plain": loops({"A": (2000, 1000), "B": (1000,), "Y": (2000,)}, PLAIN_GEMV, np.matmul),
    "gemv_float64_t": einsum("ki,k->i", lambda a, b, y: np.matmul(b, a, y), "float64", i=2047, k=3001),
    "gemv_short": einsum("ik,k->i", np.matmul, i=200_000, k=17),
    "dot": einsum("k,k->", np.matmul, k=4_000_003),
    "middle_sum": einsum("ikj->ij", lambda x, y: x.sum(1, out=y), i=40, j=300, k=250),
    "short_row_sum": einsum("ik->i", lambda x, y: x.sum(1, out=y), i=300_000, k=10),
    "channel_sum": einsum("nchw->c", lambda x, y: x.sum((0, 2, 3), out=y), n=16, c=64, h=55, w=55),
    "column_sum_3": column_sums(1_000_000, 3),
    "column_sum_37": column_sums(100_000, 37),
    "row_max": maxima(1),
    "column_max": maxima(0),
    "argmax": relax({"x": (2000, 1000)}, "R.argmax(x, axis=1)", lambda x: x.argmax(1)),
    "cumsum": relax({"x": (2000, 1000)}, "R.cumsum(x, axis=1)", lambda x: x.cumsum(1)),
    "conv_stride": convolution(1, 64, 56, 128, 3, stride=2),
    "conv_first": convolution(1, 3, 224, 64, 7, stride=2),
    "conv_pointwise": convolution(1, 256, 28, 128, 1),
    "conv_deep": convolution(4, 256, 7, 256, 3),
    "conv_grouped": convolution(1, 128, 28, 128, 3, groups=8),
    "conv_nhwc": convolution(1, 48, 40, 72, 3, channels_last=True),
    "conv_nhwc_stride": convolution(2, 32, 57, 64, 3, stride=2, channels_last=True),
    "conv_pointwise_stride": convolution(1, 256, 28, 512, 1, stride=2),
    "conv_few": convolution(1, 3, 128, 8, 5),
    "conv_pairs": convolution(2, 32, 31, 32, 3, groups=16),
    "conv_guarded": kernel(
        {"X": (1, 32, 40, 40), "W": (48, 32, 3, 3), "Y": (1, 48, 40, 40)},
        GUARDED,
        "y = Conv<pads = [1, 1, 1, 1]>(x, w)",
    ),
    "conv1d": relax(
        {"x": (2, 64, 3001), "w": (96, 64, 5)},
        "R.nn.conv1d(x, w, padding=2)",
        "y = Conv<pads = [2, 2]>(x, w)",
    ),
    "conv3d": relax(
        {"x": (1, 16, 12, 28, 28), "w": (32, 16, 3, 3, 3)},
        "R.nn.conv3d(x, w, padding=1)",
        "y = Conv<pads = [1, 1, 1, 1, 1, 1]>(x, w)",
    ),
    "conv_dilated": relax(
        {"x": (1, 48, 45, 45), "w": (48, 48, 3, 3)},
        "R.nn.conv2d(x, w, padding=2, dilation=2)",
        "y = Conv<pads = [2, 2, 2, 2], dilations = [2, 2]>(x, w)",
    ),
    "conv_transposed": relax(
        {"x": (1, 64, 28, 28), "w": (64, 32, 4, 4)},
        "R.nn.conv2d_transpose(x, w, strides=2, padding=1)",
        "y = ConvTranspose<pads = [1, 1, 1, 1], strides = [2, 2]>(x, w)",
    ),
    "depthwise_7": convolution(1, 192, 28, 192, 7, groups=192),
    "depthwise_tiny": convolution(4, 960, 7, 960, 3, groups=960),
    "depthwise_stride": convolution(1, 144, 56, 144, 3, stride=2, groups=144),
    "depthwise_small": convolution(1, 480, 14, 480, 5, groups=480),
    "depthwise_nhwc": convolution(1, 96, 56, 96, 3, groups=96, channels_last=True),
    "permute": loops(
        {"X": (8, 67, 45, 53), "Y": (8, 45, 53, 67)},
        "for n, c, h, w in T.grid(8, 67, 45, 53):\n    Y[n, h, w, c] = X[n, c, h, w]",
        copy_of(lambda x: x.transpose(0, 2, 3, 1)),
    ),
    "transpose_square": relax({"x": (2048, 2048)}, "R.permute_dims(x)", "y = Transpose(x)"),
    "transpose_odd": transpose(1501, 2003),
    "transpose_float64": transpose(1201, 999, "float64"),
    "transpose_int8": transpose(2000, 3001, "int8"),
    "to_planes": permutation((8, 224, 224, 3), [0, 3, 1, 2]),
    "to_pixels": permutation((8, 3, 224, 224), [0, 2, 3, 1]),
    "to_heads": permutation((8, 197, 12, 64), [0, 2, 1, 3]),
    "softmax_10": softmax((100_000, 10)),
    "softmax_64": softmax((20_000, 64)),
    "softmax_one_row": softmax((1, 1_000_003)),
    "softmax_channels": softmax((8, 21, 16384), 1),
    "softmax_plain": kernel({"X": (2048, 1000), "Y": (2048, 1000)}, PLAIN_SOFTMAX, "y = Softmax(x)"),
    "softmax_short": softmax((12, 197, 197)),
    "softmax_columns": softmax((1000, 777), 0),
    "log_softmax": relax({"x": (64, 32000)}, "R.nn.log_softmax(x)", "y = LogSoftmax(x)"),
    "layer_norm_short": layer_norm(20_000, 96),
    "layer_norm_odd": layer_norm(2047, 769),
    "layer_norm_plain": kernel(
        {"X": (2048, 768), "G": (768,), "B": (768,), "Y": (2048, 768)},
        PLAIN_NORM,
        "y = LayerNormalization(x, g, b)",
    ),
    "group_norm": relax(
        {"x": (2, 128, 48, 48), "g": (128,), "b": (128,)},
        "R.nn.group_norm(x, g, b, 32, 1, [2, 3])",
        "y = GroupNormalization<num_groups = 32>(x, g, b)",
    ),
    "rms_norm": relax({"x": (500, 1111), "g": (1111,)}, "R.nn.rms_norm(x, g)", "y = RMSNormalization(x, g)"),
    "swiglu": relax(
        {"x": (333, 2999), "g": (333, 2999)}, "R.nn.silu(x) * g", "s = Sigmoid(x) t = Mul(x, s) y = Mul(t, g)"
    ),
    "tanh": relax({"x": (1_000_003,)}, "R.tanh(x)", "y = Tanh(x)"),
    "exp_float64": each_element(SQUARE, "T.exp(X[i, j])", np.exp, "float64"),
    "tanh_float64": each_element(SQUARE, "T.tanh(X[i, j])", np.tanh, "float64"),
    "sin": relax({"x": SQUARE}, "R.sin(x)", "y = Sin(x)"),
    "power": relax(
        {"x": SQUARE, "z": SQUARE},
        "R.power(R.abs(x), R.sigmoid(z))",
        "a = Abs(x) b = Sigmoid(z) y = Pow(a, b)",
    ),
    "softplus": relax({"x": SQUARE}, "R.nn.softplus(x)", "y = Softplus(x)"),
    "gelu_tanh": relax({"x": (500, 3001)}, "R.nn.gelu_tanh(x)", 'y = Gelu<approximate = "tanh">(x)'),
    "bias_relu": relax({"x": SQUARE, "b": (1003,)}, "R.nn.relu(x + b)", "a = Add(x, b) y = Relu(a)"),
    "large_add": relax({"x": (2001, 1503), "z": (2001, 1503)}, "x + z", "y = Add(x, z)"),
    "concat": relax(
        {"x": (64, 100, 130), "z": (64, 100, 77)}, "R.concat([x, z], axis=2)", "y = Concat<axis = 2>(x, z)"
    ),
    "attention": relax(
        dict.fromkeys("qkv", (2, 197, 8, 64)),
        "R.nn.attention(q, k, v)",
        f"a = {HEADS}(q) b = {HEADS}(k) c = {HEADS}(v) d = Attention(a, b, c) y = {HEADS}(d)",
    ),
    "mlp_one_row": relax(
        {"x": (1, 768), "u": (768, 3072), "d": (3072, 768)},
        "R.matmul(R.nn.gelu(R.matmul(x, u)), d)",
        "a = MatMul(x, u) b = Gelu(a) y = MatMul(b, d)",
    ),
    "average_pool": relax(
        {"x": (1, 128, 56, 56)},
        "R.nn.avg_pool2d(x, (2, 2), (2, 2))",
        "y = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(x)",
    ),
    "global_pool": relax(
        {"x": (8, 2048, 7, 7)}, "R.mean(x, axis=[2, 3], keepdims=True)", "y = GlobalAveragePool(x)"
    ),
    "max_pool": relax(
        {"x": (1, 64, 112, 112)},
        "R.nn.max_pool2d(x, (3, 3), (2, 2), (1, 1))",
        "y = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(x)",
    ),
}
