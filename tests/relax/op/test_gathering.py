import numpy as np
import pytest

from tests.relax.op.harness import agrees, floats, ints, run

X = floats(3, 4, 2)


def test_take_counts_negative_indices_from_the_end():
    picks = ints(2, 5, low=-4, high=4)
    agrees(X.take(picks, 1), "take", X, picks, axis=1)
    agrees(X[2], "take", X, 2, axis=0)


@pytest.mark.parametrize("mode", ["clip", "wrap"])
def test_take_follows_numpy_outside_the_axis(mode):
    agrees(X.take(ints(9), 1, mode=mode), "take", X, ints(9), axis=1, mode=mode)


def test_take_can_give_nan_outside_the_axis():
    agrees(np.float32([2, np.nan]), "take", np.float32([1, 2]), np.int64([1, 10**12]), mode="nan")


def test_gathers():
    picks = ints(3, 6, 2, low=-4, high=4)
    agrees(np.take_along_axis(X, picks, 1), "gather_elements", X, picks, axis=1)
    points = ints(5, 2, low=0, high=3, dtype="int64")
    agrees(X[points[:, 0], points[:, 1]], "gather_nd", X, points, symbolic=False)
    agrees(X[np.arange(3), points[:3, 0]], "gather_nd", X, points[:3, :1], batch_dims=1)
    rows, columns = np.int64([[0], [2]]), np.int64([3, -1, 0])
    agrees(X[rows, columns], "index_tensor", X, [rows, columns])


@pytest.mark.parametrize(
    ("reduction", "expected"),
    [
        ("update", [6, 2, 4]),
        ("add", [9, 2, 7]),
        ("mul", [12, 2, 12]),
        ("min", [1, 2, 3]),
        ("max", [6, 2, 4]),
        ("mean", [3, 2, 3.5]),
    ],
)
def test_scatter_elements_combines_in_order(reduction, expected):
    operands = np.float32([1, 2, 3]), np.int64([0, -1, 0]), np.float32([2, 4, 6])
    agrees(np.float32(expected), "scatter_elements", *operands, reduction=reduction, symbolic=False)


def test_scatter_nd_and_index_put_accumulate_repeats():
    rows, updates, expected = np.int64([2, 0, 2]), floats(3, 4, 2, seed=1), X.copy()
    np.add.at(expected, rows, updates)
    agrees(expected, "scatter_nd", X, rows[:, None], updates, "add")
    agrees(expected, "index_put", X, [rows], updates, accumulate=True)
    agrees(expected - X, "grad.take_backward", updates, X, rows, axis=0)


@pytest.mark.parametrize("index", [3, -4])
@pytest.mark.parametrize(
    ("name", "operands"),
    [
        ("take", lambda index: (floats(3), index)),
        ("gather_elements", lambda index: (floats(3), index)),
        ("gather_nd", lambda index: (floats(3), index[None])),
        ("index_tensor", lambda index: (floats(3), [index])),
        ("index_put", lambda index: (floats(3), [index], floats(1))),
        ("scatter_elements", lambda index: (floats(3), index, floats(1))),
        ("scatter_nd", lambda index: (floats(3), index[None], floats(1))),
    ],
)
def test_index_outside_its_axis_raises(name, operands, index):
    with pytest.raises(IndexError, match=f"R.{name}: index {index} is outside an axis of length 3"):
        run(name, *operands(np.int64([index])))
