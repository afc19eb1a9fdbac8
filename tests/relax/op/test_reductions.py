import numpy as np
import pytest

from tests.relax.op.harness import agrees, floats, ints

X = floats(2, 3, 5)


@pytest.mark.parametrize("name", ["sum", "prod", "max", "min", "mean", "variance", "std"])
def test_reduction_follows_numpy(name):
    reference = np.var if name == "variance" else getattr(np, name)
    agrees(reference(X, (0, 2), keepdims=True), name, X, [-1, 0], keepdims=True)
    agrees(reference(X), name, X, symbolic=False)


def test_empty_reduction_gives_its_identity():
    agrees(np.ones((2, 5), "float32"), "prod", X[:, :0], 1)


def test_variance_loses_no_digits_to_a_large_mean():
    agrees(np.float32(1), "variance", np.float32([9999, 10001] * 4))


def test_bools_reduce_as_any_and_all():
    x = ints(4, 2) > 0
    agrees(x.any(1), "max", x, 1)
    agrees(x.all(1), "min", x, 1)


def test_argmax_gives_the_first_of_equals_and_of_nans():
    x = np.float32([[1, 3, 3], [2, np.nan, np.nan], [-np.inf] * 3])
    agrees(x.argmax(1), "argmax", x, axis=-1)
    agrees(X.argmin(keepdims=True), "argmin", X, keepdims=True)


def test_scans():
    agrees(X.cumsum(1), "cumsum", X, axis=-2)
    agrees(ints(2, 3).cumsum(dtype="int64"), "cumsum", ints(2, 3), dtype="int64")
    agrees(np.int32([1, 2, 6]), "cumprod", np.int32([2, 3, 4]), axis=0, exclusive=True)


def test_collapse_sum_undoes_broadcasting():
    agrees(X.sum((0, 2))[:, None], "collapse_sum_to", X, (3, 1))
    agrees(X.sum(0), "collapse_sum_like", X, X[0])


def test_sort_is_stable_and_puts_nan_last():
    x = ints(2, 37, low=0, high=6).astype("float32")
    agrees(np.argsort(-x, kind="stable").astype("int32"), "argsort", x, descending=True)
    x[0, 3] = np.nan
    agrees(np.sort(x.T, 0), "sort", x.T, axis=0)


def test_topk_and_median():
    order = np.argsort(X, 1)
    agrees((np.sort(X, 1)[:, :2], order[:, :2].astype("int32")), "topk", X, 2, 1, largest=False)
    agrees((np.median(X, 1), order[:, 1]), "median", X, [1])
    agrees(np.sort(X, None)[14], "median", X)


@pytest.mark.parametrize("side", ["left", "right"])
def test_bucketize_follows_searchsorted(side):
    boundaries = np.int32([-5, 0, 0, 3, 7])
    agrees(boundaries.searchsorted(ints(30), side), "bucketize", ints(30), boundaries, right=side == "right")


def test_multinomial_inverts_the_cumulative_distribution():
    prob, samples = np.float32([[0.2, 0.5, 0.3], [0, 0, 1]]), np.float32([[0.1], [0.6], [1], [0]])
    agrees(
        np.int64([[0], [1], [2], [2]]),
        "multinomial_from_uniform",
        prob,
        samples,
        np.int64([[0], [0], [0], [1]]),
    )


def test_unique_can_keep_the_order_of_first_appearance():
    x = np.int32([3, 1, 3, 2])
    agrees(np.int32([1, 2, 3]), "unique", x)
    expected = np.int32([3, 1, 2]), np.int64([0, 1, 3]), np.int64([0, 1, 0, 2]), np.int64([2, 1, 1])
    agrees(expected, "unique", x, False, True, True, True)


def test_nonzero():
    agrees(np.int64([[0, 1], [1, 0]]), "nonzero", np.int32([[0, 5], [7, 0]]))
