"""Workloads of the same kinds as those of workloads.py, in other layouts, dtypes, loop orders and sizes."""

from __future__ import annotations

import numpy as np
from peer_calls import Workload, normal, numpy, onnxruntime


def script(shapes: dict[str, tuple], body: str, dtype: str = "float32", noalias: bool = True) -> str:
    params = ", ".join(f'{name}: T.Buffer({shape}, "{dtype}")' for name, shape in shapes.items())
    lines = ['T.func_attr({"tirx.noalias": True})'] * noalias + body.strip("\n").splitlines()
    return f"@T.prim_func(s_tir=True)\ndef main({params}):\n" + "".join(f"    {line}\n" for line in lines)


def block(
    sizes: dict[str, int], target: str, value: str, reduce: str = "", update: str = "{} + {}", init: str = "0"
) -> str:
    """One block under loops in the order of `sizes`."""
    loops, kinds = "".join(f"{axis}_, " for axis in sizes), "".join("SR"[axis in reduce] for axis in sizes)
    lines = [
        f"for {loops}in T.grid{tuple(sizes.values())}:"
        if len(sizes) > 1
        else f"for {loops[:-2]} in range({max(sizes.values())}):",
        f'    with T.sblock("{target.partition("[")[0]}"):',
        f'        {", ".join(sizes)} = T.axis.remap("{kinds}", [{loops}])',
        *(["        with T.init():", f"            {target} = {init}"] if reduce else []),
        f"        {target} = {update.format(target, value) if reduce else value}",
    ]
    return "\n".join(lines) + "\n"


def einsum(formula: str, peer, dtype: str = "float32", **sizes: int) -> Workload:
    """The loops are in the order of `sizes`."""
    *operands, result = formula.replace("->", ",").split(",")
    arrays = dict(zip("ABC"[: len(operands)], operands, strict=True)) | {"Y": result}
    shapes = {name: tuple(sizes[axis] for axis in axes) for name, axes in arrays.items()}
    *factors, target = (f"{name}[{', '.join(axes) or '()'}]" for name, axes in arrays.items())
    body = block(sizes, target, " * ".join(factors), "".join(axis for axis in sizes if axis not in result))
    *inputs, output = shapes.values()
    return Workload(
        normal(*inputs, dtype=dtype), output, {"numpy": numpy(peer, output)}, script(shapes, body, dtype)
    )


def convolution(n, c, size, f, window, stride=1, groups=1, channels_last=False) -> Workload:
    pad, order = window // 2, (0, 2, 3, 1) if channels_last else (0, 1, 2, 3)
    wide, out = size + 2 * pad, (size + 2 * pad - window) // stride + 1

    def laid(*items):
        return tuple(items[axis] for axis in order)

    def at(name, *indices):
        return f"{name}[{', '.join(laid(*indices))}]"

    inside = f"{pad} <= h and h < {size + pad} and {pad} <= w and w < {size + pad}"
    channel = "c" if groups == 1 else f"f // {f // groups} * {c // groups} + c"
    body = f'P = T.sblock_alloc_buffer({laid(n, c, wide, wide)}, "float32")\n' + block(
        dict(laid(("n", n), ("c", c), ("h", wide), ("w", wide))),
        at("P", *"nchw"),
        f"T.if_then_else({inside}, {at('X', 'n', 'c', f'h - {pad}', f'w - {pad}')}, T.float32(0))",
    )
    body += block(
        dict(laid(("n", n), ("f", f), ("h", out), ("w", out)), c=c // groups, r=window, s=window),
        at("Y", *"nfhw"),
        at("P", "n", channel, f"h * {stride} + r", f"w * {stride} + s")
        + (" * W[r, s, c, f]" if channels_last else " * W[f, c, r, s]"),
        "crs",
    )
    weights = (window, window, c // groups, f) if channels_last else (f, c // groups, window, window)
    shapes = {"X": laid(n, c, size, size), "W": weights, "Y": laid(n, f, out, out)}
    conv = f"Conv<pads = {[pad] * 4}, strides = {[stride] * 2}, group = {groups}>"
    graph = f"y = {conv}(x, w)"
    if channels_last:
        graph = (
            f"a = Transpose<perm = [0, 3, 1, 2]>(x) b = Transpose<perm = [3, 2, 0, 1]>(w) c = {conv}(a, b) "
        )
        graph += "y = Transpose<perm = [0, 2, 3, 1]>(c)"
    return Workload(
        normal(shapes["X"], weights), shapes["Y"], {"ort": onnxruntime("x w", graph)}, script(shapes, body)
    )


def relax(shapes: dict[str, tuple], value: str, graph: str) -> Workload:
    params = ", ".join(f'{name}: R.Tensor({shape}, "float32")' for name, shape in shapes.items())
    source = (
        f"@I.ir_module\nclass Module:\n    @R.function\n    def main({params}):\n        return {value}\n"
    )
    return Workload(normal(*shapes.values()), None, {"ort": onnxruntime(" ".join(shapes), graph)}, source)


def loops(shapes: dict[str, tuple], body: str, peer) -> Workload:
    """Loops without blocks, and without a promise that the arrays do not overlap."""
    *inputs, output = shapes.values()
    return Workload(
        normal(*inputs), output, {"numpy": numpy(peer, output)}, script(shapes, body, noalias=False)
    )


def copy_of(view):
    def copy(x, y):
        y[...] = view(x)
        return y

    return copy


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

WORKLOADS = {
    "matmul_odd": einsum("ik,kj->ij", np.matmul, k=509, j=611, i=397),
    "matmul_float64": einsum("ik,kj->ij", np.matmul, "float64", i=512, k=512, j=512),
    "matmul_tn": einsum("ki,kj->ij", lambda a, b, y: np.matmul(a.T, b, y), i=768, j=768, k=1024),
    "matmul_tt": einsum("ki,jk->ij", lambda a, b, y: np.matmul(a.T, b.T, y), j=700, i=600, k=500),
    "matmul_deep": einsum("ik,kj->ij", np.matmul, i=128, j=128, k=16384),
    "matmul_shallow": einsum("ik,kj->ij", np.matmul, i=2048, j=1024, k=16),
    "matmul_thin": einsum("ik,kj->ij", np.matmul, i=4, j=2048, k=2048),
    "matmul_thin_nt": einsum("ik,jk->ij", lambda a, b, y: np.matmul(a, b.T, y), i=4, j=2048, k=2048),
    "matmul_narrow": einsum("ik,kj->ij", np.matmul, i=4096, j=10, k=512),
    "matmul_small": einsum("ik,kj->ij", np.matmul, i=64, j=64, k=64),
    "matmul_large": einsum("ik,kj->ij", np.matmul, i=2048, j=2048, k=2048),
    "matmul_symbolic": Workload(
        normal((600, 700), (700, 800)), (600, 800), {"numpy": numpy(np.matmul, (600, 800))}, SYMBOLIC
    ),
    "matmul_plain": loops({"A": (300, 400), "B": (400, 500), "Y": (300, 500)}, PLAIN_IKJ, np.matmul),
    "batch_small": einsum("bik,bkj->bij", np.matmul, b=512, i=24, j=24, k=24),
    "vector_matrix": einsum("k,kj->j", np.matmul, j=3000, k=2000),
    "gemv_float64": einsum("ik,k->i", np.matmul, "float64", i=1001, k=777),
    "gemv_plain": loops({"A": (2000, 1000), "B": (1000,), "Y": (2000,)}, PLAIN_GEMV, np.matmul),
    "dot": einsum("k,k->", np.matmul, k=4_000_003),
    "middle_sum": einsum("ikj->ij", lambda x, y: x.sum(1, out=y), i=40, j=300, k=250),
    "conv_stride": convolution(1, 64, 56, 128, 3, stride=2),
    "conv_first": convolution(1, 3, 224, 64, 7, stride=2),
    "conv_pointwise": convolution(1, 256, 28, 128, 1),
    "conv_deep": convolution(4, 256, 7, 256, 3),
    "conv_grouped": convolution(1, 128, 28, 128, 3, groups=8),
    "conv_nhwc": convolution(1, 48, 40, 72, 3, channels_last=True),
    "depthwise_stride": convolution(1, 144, 56, 144, 3, stride=2, groups=144),
    "depthwise_small": convolution(1, 480, 14, 480, 5, groups=480),
    "depthwise_nhwc": convolution(1, 96, 56, 96, 3, groups=96, channels_last=True),
    "permute": loops(
        {"X": (8, 67, 45, 53), "Y": (8, 45, 53, 67)},
        "for n, c, h, w in T.grid(8, 67, 45, 53):\n    Y[n, h, w, c] = X[n, c, h, w]",
        copy_of(lambda x: x.transpose(0, 2, 3, 1)),
    ),
    "transpose_square": relax({"x": (2048, 2048)}, "R.permute_dims(x)", "y = Transpose(x)"),
    "softmax_short": relax({"x": (12, 197, 197)}, "R.nn.softmax(x)", "y = Softmax(x)"),
    "softmax_columns": relax({"x": (1000, 777)}, "R.nn.softmax(x, axis=0)", "y = Softmax<axis = 0>(x)"),
    "log_softmax": relax({"x": (64, 32000)}, "R.nn.log_softmax(x)", "y = LogSoftmax(x)"),
    "rms_norm": relax({"x": (500, 1111), "g": (1111,)}, "R.nn.rms_norm(x, g)", "y = RMSNormalization(x, g)"),
    "swiglu": relax(
        {"x": (333, 2999), "g": (333, 2999)}, "R.nn.silu(x) * g", "s = Sigmoid(x) t = Mul(x, s) y = Mul(t, g)"
    ),
    "tanh": relax({"x": (1_000_003,)}, "R.tanh(x)", "y = Tanh(x)"),
    "max_pool": relax(
        {"x": (1, 64, 112, 112)},
        "R.nn.max_pool2d(x, (3, 3), (2, 2), (1, 1))",
        "y = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(x)",
    ),
}
