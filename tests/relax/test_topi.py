"""`topi` gives each operator's arguments to the library in the right places."""

import numpy as np

import tvmscript_tx as tx
from tvmscript_tx import ir
from tvmscript_tx.tvm import te, topi

RNG = np.random.default_rng(5)
SHAPES = {"x": (3, 4), "y": (5, 4), "v": (5,), "image": (1, 2, 4, 4), "kernel": (2, 2, 2, 2)}
ARRAYS = {name: RNG.standard_normal(shape).astype("float32") for name, shape in SHAPES.items()}


def convolve(image, kernel, before, after):
    padded = np.pad(image, [(0, 0), (0, 0), (before, after), (before, after)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, kernel.shape[2:], (2, 3))
    return np.einsum("nchwij,ocij->nohw", windows, kernel)


def test_operators_agree_with_numpy():
    tensors = [te.placeholder(shape, name=name) for name, shape in SHAPES.items()]
    (x, y, v, image, kernel), (a, b, c, pixels, weights) = tensors, ARRAYS.values()
    tiles, nn = pixels.reshape(1, 2, 2, 2, 2, 2), topi.nn
    cases = [
        (topi.subtract(2, x), 2 - a),
        (topi.where(topi.greater(x, 0), x, 0), a.clip(0)),
        (topi.full((2,), "int8", 3), [3, 3]),
        (topi.sum(x, 1, keepdims=True), a.sum(1, keepdims=True)),
        (topi.any(x > 0.5, 0), (a > 0.5).any(0)),
        (topi.argmax(x, 1), a.argmax(1)),
        (topi.argsort(x, is_ascend=False), np.argsort(-a)),
        (topi.cumsum(x), a.cumsum()),
        (topi.matmul(x, y, transp_b=True), a @ b.T),
        (topi.tensordot(y, v, [0, 0]), c @ b),
        (topi.reshape(x, (2, 1, 6)), a.reshape(2, 1, 6)),
        (topi.expand_dims(x, -1, 2), a[..., None, None]),
        (topi.squeeze(image), pixels[0]),
        (topi.split(topi.concatenate([x, y]), [2])[1], np.concatenate([a, b])[2:]),
        (topi.strided_slice(y, [1, 0], [5, 3], [2, 1]), b[1::2, :3]),
        (topi.take(x, topi.arange(0, 12, 5, "int32")), a.ravel()[::5]),
        (topi.trilu(x, 1, upper=True), np.triu(a, 1)),
        (topi.one_hot(topi.arange(2, dtype="int32"), 5, 1, 2, -1, "float32"), [[5, 1], [1, 5]]),
        (nn.dense(x, y, v), a @ b.T + c),
        (nn.bias_add(y, v, 0), b + c[:, None]),
        (nn.pad(x, [1, 0], [0, 2], 3.0), np.pad(a, [(1, 0), (0, 2)], constant_values=3)),
        (nn.conv2d(image, kernel, 1, 1, 1), convolve(pixels, weights, 1, 1)),
        (nn.conv2d_nchw(image, kernel, 1, "SAME", 1), convolve(pixels, weights, 1, 0)),
        (nn.pool2d(image, (2, 2), (2, 2), (1, 1), (0, 0, 0, 0), "avg"), tiles.mean((3, 5))),
        (nn.adaptive_pool(image, (2, 2), "max"), tiles.max((3, 5))),
        (nn.upsampling(image, 2.0, 1), pixels.repeat(2, 2)),
        (
            nn.layer_norm(topi.transpose(y), v, None, [1]),
            (b - b.mean(0)).T / np.sqrt(b.var(0) + 1e-5)[:, None] * c,
        ),
    ]
    results = [np.empty(np.shape(expected), str(tensor.dtype)) for tensor, expected in cases]
    function = te.create_prim_func([*tensors, *(tensor for tensor, _ in cases)])
    tx.compile(function, schedule=False)["main"](*ARRAYS.values(), *results)
    for (tensor, expected), found in zip(cases, results, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5, err_msg=tensor.name)


def test_blocks_have_the_names_that_schedules_look_up():
    x = te.placeholder((4, 4), name="x")
    out = topi.nn.softmax(topi.nn.relu(topi.nn.dense(x, x) + topi.sum(x, 0)))
    names = [block.name for block in ir.find(te.create_prim_func([x, out]), ir.Block)]
    softmax = [f"T_softmax_{part}" for part in ("maxelem", "exp", "expsum", "norm")]
    assert names == ["root", "T_matmul_NT", "x_red", "T_add", "compute", *softmax]


def test_a_sum_of_single_rows_reads_them_element_by_element():
    row = te.placeholder((1, 4))
    (store,) = ir.find(te.create_prim_func([row, row + row]), ir.BufferStore)
    assert all(a is b for a, b in zip(store.value.a.indices, store.indices, strict=True))
