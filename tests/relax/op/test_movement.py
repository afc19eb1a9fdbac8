import numpy as np
import pytest

from tests.relax.op.harness import agrees, floats, ints
from tvmscript_tx.ir.build import floordiv, floormod

X = floats(2, 3, 4)


def test_reshape_fills_in_minus_one_and_zero():
    agrees(X.reshape(2, 6, 2), "reshape", X, (0, -1, 2))
    agrees(X[:0].reshape(4, 0), "reshape", X[:0], (4, 0), symbolic=False)


def test_views():
    agrees(X.ravel(), "flatten", X)
    agrees(X.reshape(2, 12), "nn.batch_flatten", X)
    agrees(X[None, ..., None], "expand_dims", X, [-1, 0])
    agrees(X, "squeeze", X[:, None], [1])
    agrees(X, "squeeze", X[None, :, None], symbolic=False)
    agrees(np.int64(24), "size", X)


def test_permute_dims():
    agrees(X.T, "permute_dims", X)
    agrees(X.transpose(1, 2, 0), "permute_dims", X, [1, -1, 0])


def test_joining():
    parts = [X, X[:, :0], X[:, :2] + 1, X[:, :1] + 2]
    agrees(np.concatenate(parts, 1), "concat", parts, axis=-2)
    agrees(np.stack([X, X + 1, X + 2], -1), "stack", [X, X + 1, X + 2], axis=-1)


def test_repeating():
    agrees(np.broadcast_to(X[:, :1], (5, 2, 3, 4)), "broadcast_to", X[:, :1], (5, 2, 3, 4))
    agrees(X.repeat(2, 1), "repeat", X, 2, axis=1)
    agrees(X.repeat(3), "repeat", X, 3)
    agrees(np.tile(X, (2, 1, 1, 2)), "tile", X, [2, 1, 1, 2])
    agrees(np.tile(X, 2), "tile", X, 2)
    vectors = [floats(2), floats(3), floats(4)]
    agrees(tuple(np.meshgrid(*vectors, indexing="xy")), "meshgrid", vectors, indexing="xy")


def test_reversing():
    agrees(X[:, ::-1], "flip", X, -2)
    agrees(
        np.int32([[1, 0, 2], [5, 4, 3]]),
        "reverse_sequence",
        np.int32([[0, 1, 2], [3, 4, 5]]),
        np.int64([2, 9]),
    )


def test_layout_transform_pads_a_partial_block():
    expected = (
        np.pad(X, ((0, 0), (0, 1), (0, 0)), constant_values=7).reshape(2, 2, 2, 4).transpose(0, 1, 3, 2)
    )
    agrees(
        expected, "layout_transform", X, lambda n, c, w: (n, floordiv(c, 2), w, floormod(c, 2)), pad_value=7
    )


@pytest.mark.parametrize(
    "part",
    [
        slice(1, 99, 2),
        slice(-2, 1, -2),
        slice(-99, -1, 1),
        slice(4, 2, 1),
        slice(2**63 - 1, -(2**63), -1),
        slice(9, -99, -3),
    ],
    ids=str,
)
def test_strided_slice_follows_python(part):
    x = floats(2, 7)
    agrees(x[:, part], "strided_slice", x, [-1], [part.start], [part.stop], [part.step])
    bounds = np.int64([[0, part.start], [2, part.stop], [1, part.step]])
    agrees(x[:, part], "dynamic_strided_slice", x, *bounds)


def test_split():
    x = floats(2, 7)
    agrees((x[:, :3], x[:, 3:6], x[:, 6:]), "split", x, 3, axis=1)
    agrees((x[:, :1], x[:, 1:4], x[:, 4:], x[:, :0]), "split", x, [1, 4, 9], axis=-1)


def test_slice_scatter():
    expected = X.copy()
    expected[..., 1::2] = floats(2, 3, 2)
    agrees(expected, "slice_scatter", X, floats(2, 3, 2), 1, 9, 2, axis=2)


@pytest.mark.parametrize(
    ("mode", "numpy_mode"),
    [("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap"), ("constant", "constant")],
)
def test_pad(mode, numpy_mode):
    agrees(np.pad(X, ((0, 0), (2, 1), (0, 7)), numpy_mode), "nn.pad", X, [0, 0, 2, 1, 0, 7], mode)


def test_negative_padding_crops():
    agrees(np.int32([2, 3, 5]), "nn.pad", np.int32([1, 2, 3]), [-1, 1], pad_value=5)


def test_pixel_shuffle():
    x = floats(8, 2, 3)
    agrees(x.reshape(2, 2, 2, 2, 3).transpose(0, 3, 1, 4, 2).reshape(2, 4, 6), "nn.pixel_shuffle", x, 2)


def test_filling():
    agrees(np.zeros((2, 3), "int8"), "zeros", (2, 3), "int8")
    agrees(np.ones_like(X, "int64"), "ones_like", X, "int64")
    agrees(np.full((2, 3), 2.5, "float32"), "full", (2, 3), np.array(2.5, "float32"))
    agrees(np.full_like(X, 2), "full_like", X, np.array(2, "int32"))
    agrees(np.eye(2, 4, 1, "float32"), "eye", 2, 4, 1)
    agrees(np.eye(3, 4, -1, "float32"), "eye_like", X[0], -1)
    agrees(np.hamming(6), "hamming_window", 6, False, 0.54, 0.46, "float64")


@pytest.mark.parametrize("bounds", [(5,), (2, 17, 3), (5, -1, -2), (3, 1), (0.5, 2.0, 0.25)], ids=str)
def test_arange_follows_numpy(bounds):
    agrees(
        np.arange(*bounds, dtype="float32" if isinstance(bounds[0], float) else "int64"), "arange", *bounds
    )


def test_triangles():
    agrees(np.tril(X, -1), "tril", X, -1)
    agrees(np.triu(X), "triu", X)


def test_one_hot():
    labels = ints(2, 3, low=0, high=4)
    agrees(np.moveaxis(np.eye(4)[labels] * 3 - 1, -1, 1), "one_hot", labels, 2.0, -1.0, 4, axis=1)
