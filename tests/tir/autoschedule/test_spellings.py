"""The many ways to write one computation all get its schedule, and keep their own corner cases."""

import numpy as np
import pytest

from tests.tir.autoschedule.comparing import assert_same_error, assert_same_values, numbers, parse
from tvmscript_tx.driver.compile import stage_text

EACH_TERM = "\n    for i, j, k in T.grid(n, 45, m):\n        "
PRODUCTS = {
    "fma": EACH_TERM + "C[i, j] = T.fma(A[i, k], B[k, j], C[i, j])",
    "alternating": EACH_TERM + "C[i, j] = A[i, k] * B[k, j] - C[i, j]",
    "chosen": EACH_TERM + "C[i, j] = T.Select(k > 0, C[i, j], T.float32(2)) + A[i, k] * B[k, j]",
    "guarded": """
    for i, j, k in T.grid(n, 45, m):
        if k <= i:
            C[i, j] += A[i, k] * B[k, j]""",
    "reset": """
    for i, j, k in T.grid(n, 45, m):
        if k == 0:
            C[i, j] = 1
        C[i, j] += A[i, k] * B[k, j]""",
    "first term": """
    for i, j, k in T.grid(n, 45, m):
        if k == 0:
            C[i, j] = A[i, k] * B[k, j]
        else:
            C[i, j] += A[i, k] * B[k, j]""",
    "fused": """
    for f, k in T.grid(n * 45, m):
        C[f // 45, f % 45] += A[f // 45, k] * B[k, f % 45]""",
    "all fused": """
    for f in range(37 * 45 * 50):
        C[f // 2250, f % 2250 // 50] += A[f // 2250, f % 50] * B[f % 50, f // 50 % 45]""",
    "fused by a size": """
    for f, k in T.grid(45 * n, m):
        C[f % n, f // n] += A[f % n, k] * B[k, f // n]""",
}


def report(body, **arguments):
    text = stage_text(parse(body, arguments), "scheduled")
    return "\n".join(line for line in text.splitlines() if line.startswith("# "))


def operands():
    return {"A": numbers(37, 50) - 1, "B": numbers(50, 45) - 2, "C": numbers(37, 45)}


@pytest.mark.parametrize("body", PRODUCTS.values(), ids=PRODUCTS)
def test_a_product_is_tiled_however_it_is_written(body):
    assert "contraction" in report(body, **operands())
    assert_same_values(body, **operands())


@pytest.mark.parametrize("name", ["reset", "chosen", "first term"])
def test_a_first_value_is_not_stored_when_there_is_no_term(name):
    assert_same_values(PRODUCTS[name], A=numbers(37, 0), B=numbers(0, 45), C=numbers(37, 45))


@pytest.mark.parametrize("test", ["k == 1", "k < 2", "k == 0 and i > 3", "k % 8 == 0", "A[i, k] == 0"])
def test_a_reset_at_another_time_than_the_first_is_kept(test):
    assert_same_values(PRODUCTS["reset"].replace("k == 0", test), **operands())


def test_a_reset_in_a_block_follows_its_init():
    body = """
    for i, k in T.grid(n, m):
        with T.sblock("S"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                S[vi] = 5
            S[vi] = T.if_then_else(vk == 0, T.float32(1), S[vi]) + A[vi, vk]
    """
    assert_same_values(body, A=numbers(37, 500), S=numbers(37))


@pytest.mark.parametrize(
    "update",
    [
        "S[j] = S[j] + A[k, j] + 1",
        "if A[k, j] > S[j]:\n            S[j] = A[k, j]",
        "S[j] = T.min(S[j] * S[j], T.float32(2)) - A[k, j]",
    ],
)
def test_any_update_of_a_total_runs_in_vectors_of_results(update):
    body = f"\n    for j, k in T.grid(m, n):\n        {update}"
    assert "vectors of" in report(body, A=numbers(37, 500), S=numbers(500))
    assert_same_values(body, A=numbers(37, 500), S=numbers(500))


CONVOLUTION = """
    for f, h, w, c in T.grid(n, 19, 19, m):
        for r in range(3):
            if 0 <= h + r - 1 < 19:
                for s in range(3):
                    if 0 <= w + s - 1 < 19:
                        Y[f, h, w] += X[c, h + r - 1, w + s - 1] * W[f, c, r, s]
"""


@pytest.mark.parametrize("weight", [1, np.inf, np.nan])
def test_a_product_that_a_guard_skips_leaves_no_trace(weight):
    arguments = {"W": numbers(10, 6, 3, 3), "X": numbers(6, 19, 19) + 1, "Y": numbers(10, 19, 19)}
    arguments["W"][4, 2, 0, 0] = weight
    assert "contraction" in report(CONVOLUTION, **arguments)
    assert_same_values(CONVOLUTION, **arguments)


def test_a_product_that_a_guard_skips_leaves_a_negative_zero():
    zeros = np.full((10, 19, 19), -0.0, "float32")
    assert_same_values(CONVOLUTION, W=numbers(10, 6, 3, 3) + 1, X=zeros[:6], Y=zeros)


def test_a_guard_that_lets_an_index_past_the_edge_is_still_reported():
    body = CONVOLUTION.replace("if 0 <= h + r - 1 < 19", "if 0 <= h + r - 1 < 20")
    assert_same_error(IndexError, body, W=numbers(10, 6, 3, 3), X=numbers(6, 19, 19), Y=numbers(10, 19, 19))


def test_the_body_of_a_triangular_nest_is_scheduled_within_its_parallel_loop():
    body = """
    for i, j in T.grid(n, m):
        for k in range(i + 1):
            C[i, j] += A[i, k] * B[k, j]
    """
    arguments = {"B": numbers(90, 70), "A": numbers(90, 90), "C": numbers(90, 70)}
    assert "in parallel" in report(body, **arguments) and "vectors of" in report(body, **arguments)
    assert_same_values(body, **arguments)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int64"])
def test_a_vector_times_a_matrix_runs_along_its_rows_in_every_dtype(dtype):
    body = "\n    for j, k in T.grid(2047, 300):\n        Y[j] += X[k] * A[k, j]"
    shapes = {"Z": (1,), "X": (300,), "A": (300, 2047), "Y": (2047,)}
    arguments = {name: numbers(*shape, dtype=dtype) for name, shape in shapes.items()}
    assert " results, accumulated" in report(body, **arguments)


@pytest.mark.parametrize("rows", [0, 1, 2, 3])
def test_a_product_of_a_symbolic_number_of_rows_packs_nothing_for_a_few(rows):
    body = "\n    for i, j, k in T.grid(n, 9000, m):\n        C[i, j] += A[i, k] * B[j, k]"
    arguments = {"A": numbers(rows, 50), "B": numbers(9000, 50), "C": numbers(rows, 9000)}
    assert "nothing is packed" in report(body, **arguments)
    assert_same_values(body, **arguments)
