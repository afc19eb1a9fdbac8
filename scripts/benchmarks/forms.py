"""Ways to write a workload, with its script and its peer, from its sizes."""

from __future__ import annotations

from functools import partial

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


def relax(shapes: dict[str, tuple], value: str, peer) -> Workload:
    """`peer` is an ONNX graph, or a NumPy function that returns the result."""
    params = ", ".join(f'{name}: R.Tensor({shape}, "float32")' for name, shape in shapes.items())
    source = (
        f"@I.ir_module\nclass Module:\n    @R.function\n    def main({params}):\n        return {value}\n"
    )
    peers = (
        {"ort": onnxruntime(" ".join(shapes), peer)}
        if isinstance(peer, str)
        else {"numpy": lambda *inputs: partial(peer, *inputs)}
    )
    return Workload(normal(*shapes.values()), None, peers, source)


def kernel(
    shapes: dict[str, tuple], body: str, peer, dtype: str = "float32", noalias: bool = True
) -> Workload:
    """`peer` is a NumPy function, or an ONNX graph of the inputs' names in lower case."""
    *inputs, output = shapes.values()
    names = " ".join(list(shapes)[:-1]).lower()
    peers = {"ort": onnxruntime(names, peer)} if isinstance(peer, str) else {"numpy": numpy(peer, output)}
    arrays = normal(*inputs, dtype=dtype, scale=1 if "float" in dtype else 9)
    return Workload(arrays, output, peers, script(shapes, body, dtype, noalias))


def loops(shapes: dict[str, tuple], body: str, peer) -> Workload:
    """Loops without blocks, and without a promise that the arrays do not overlap."""
    return kernel(shapes, body, peer, noalias=False)


def each_element(shape: tuple[int, int], value: str, peer, dtype: str = "float32") -> Workload:
    return kernel(
        {"X": shape, "Y": shape}, block(dict(zip("ij", shape, strict=True)), "Y[i, j]", value), peer, dtype
    )


def transpose(rows: int, columns: int, dtype: str = "float32") -> Workload:
    peer = "y = Transpose(x)" if dtype == "float32" else copy_of(np.transpose)
    body = block({"i": columns, "j": rows}, "Y[i, j]", "X[j, i]")
    return kernel({"X": (rows, columns), "Y": (columns, rows)}, body, peer, dtype)


def copy_of(view):
    def copy(x, y):
        y[...] = view(x)
        return y

    return copy
