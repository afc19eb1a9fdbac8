import pytest

from tests.analysis.warnings.kernels import assert_quiet, assert_warns, block

MARKED = ":  # here\n#"
"""Ends the header of a loop that `block` writes."""


@pytest.mark.parametrize("generation", ["0.27", "classic"])
@pytest.mark.parametrize(
    ("code", "body"),
    [
        ("empty-loop", "for i in range(16, 0):  # here\n    Y[i] = X[i]"),
        ("empty-loop", "for i in range(n - 1, -1):  # here\n    V[i] = 0.0"),
        ("empty-loop", "for i in range(0, 16, -1):  # here\n    Y[i] = X[i]"),
        ("empty-loop", "for i in T.serial(8, 8):  # here\n    Y[i] = X[i]"),
        ("empty-loop", "Y[0] = 0.0\nfor i in T.parallel(8, 4):  # here\n    Y[i] = X[i]"),
        ("empty-loop", "S[0] = 0.0\nfor i in range(4 // 8):  # here\n    S[0] += X[i]"),
        ("short-loop", "for i in range(15):  # here\n    Y[i] = X[i]"),
        ("short-loop", "for i in range(1, 16):  # here\n    Y[i] = X[i]"),
        ("short-loop", "for i in range(n - 1):  # here\n    V[i] = 0.0"),
        ("short-loop", "for i in range(8):\n    for k in range(15):  # here\n        B[i] += A[i, k]"),
        ("short-loop", "for i, j in T.grid(8, 8):  # here\n    D[i, j] = A[i, j]"),
        ("short-loop", "for i, j in T.grid(m, m):  # here\n    M[i, j] = 0.0"),
        (
            "short-loop",
            "for i in range(16 // 5):  # here\n    for j in range(5):\n        Y[i * 5 + j] = 0.0",
        ),
        ("short-loop", "for i in range(3):  # here\n    Y[T.ramp(i * 4, 1, 4)] = X[T.ramp(i * 4, 1, 4)]"),
        ("short-loop", "for i in range(15):  # here\n    Y[i] = X[K[i]]"),
        ("short-loop", block(f"i in range(12){MARKED}", "v = T.axis.spatial(16, i)", "Y[v] = X[v]")),
        (
            "short-loop",
            block("i, j in T.grid(2, 4)", "v = T.axis.spatial(16, i * 4 + j)  # here", "Y[v] = X[v]"),
        ),
        ("wrong-index", "for i, j in T.grid(8, 16):\n    D[i, j] = A[i, j] + X[i]  # here"),
        ("short-loop", block("i, j in T.grid(4, 4)", "v = T.axis.S(19, i * 5 + j)  # here", "L[v] = 0.0")),
        ("wrong-index", "for i, j, k in T.grid(8, 4, 16):\n    C[i, j] += A[i, k] * W[i, j]  # here"),
        ("wrong-index", "for i, j in T.grid(m, n):\n    U[i] += M[j, i]  # here"),
        ("wrong-index", "for i, j in T.grid(8, 8):\n    P[i, j] = Q[i, i]  # here"),
        ("wrong-index", "for i, j, k in T.grid(8, 4, 16):\n    C[i, j] += A[i, j] * W[k, j]  # here"),
        (
            "undeclared-access",
            block(
                "i, j in T.grid(8, 8)",
                'vi, vj = T.axis.remap("SS", [i, j])\nT.reads(Q[vi, vj])',
                "P[vi, vj] = Q[vj, vi]  # here",
            ),
        ),
        (
            "undeclared-access",
            block("i in range(16)", "v = T.axis.spatial(16, i)\nT.writes(X[v])", "Y[v] = X[v]  # here"),
        ),
    ],
)
def test_a_loop_or_an_index_that_does_not_fit_is_reported_once(code, body, generation):
    assert_warns(code, body, generation)


def test_the_index_that_fits_is_spelled_out():
    found = assert_warns("wrong-index", "for i, j in T.grid(m, n):\n    U[i] += M[j, i]  # here")
    assert found.help == "did you mean `M[i, j]`?"


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(15, -1, -1):\n    Y[i] = X[i]",
        "for i in range(16):\n    Y[i] = X[i]\nfor i in range(16 - 16 % 4, 16):\n    Y[i] = X[i]",
        "for i in range(8):\n    for j in range(i):\n        P[i, j] = Q[i, j]",
        "for i in range(8):\n    for j in range(i + 1, 8):\n        P[i, j] = Q[i, j]",
        "for i in range(k, 16):\n    Y[i] = X[i]",
        "for i in range(15):\n    Y[i] = X[i + 1] - X[i]",
        "for i in range(15):\n    Y[i + 1] = X[i]",
        "for i in range(1, n - 1):\n    V[i] = V[i - 1] + V[i + 1]",
        "for i in range(1, 15):\n    Y[i] = X[i]",
        "for i, j in T.grid(6, 14):\n    D[i + 1, j + 1] = A[i + 1, j + 1]",
        "for i in range(8):\n    Y[i] = 0.0",
        "for i in range(8):\n    Y[2 * i] = 0.0",
        "for i in range(8):\n    B[i] = X[2 * i]",
        "for i in range(8):\n    S[0] += A[i, i]",
        "for i in range(8):\n    P[i, i] = 1.0",
        "Y[0] = 0.0\nfor i in range(1, 16):\n    Y[i] = X[i]",
        "for i in range(3):\n    for j in range(5):\n        Y[i * 5 + j] = X[i * 5 + j]\nY[15] = X[15]",
        "for i, j in T.grid(8, 4):\n    C[i, j] = A[i, j]",
        "for i, j in T.grid(8, 16):\n    D[i, j] = B[i] * X[j]",
        "for i, j in T.grid(8, 8):\n    P[i, j] = Q[i, j] / Q[i, i]",
        "for i, j in T.grid(8, 8):\n    P[i, j] = Q[j, i]",
        "for i, j in T.grid(8, 16):\n    D[i, j] = X[i] * X[j]",
        "for i, j in T.grid(8, 16):\n    D[i, j] = A[i, j] * W[i, 0]",
        block(
            "i in range(16)",
            "v = T.axis.spatial(16, i)\nT.reads(B[v - 8])",
            "Y[v] = T.if_then_else(8 <= v, B[v - 8], B[v])",
        ),
        block("i in range(4)", "v = T.axis.spatial(16, i * 4)", "Y[v] = X[v]"),
        block("i in range(16)", "v = T.axis.spatial(16, i)\nT.reads(X[K[v]])", "Y[v] = X[K[v]]"),
        block("i in range(1, 15)", "v = T.axis.spatial(16, i)", "Y[v] = X[v - 1] + X[v + 1]"),
        block("i in range(16)", "v = T.axis.spatial(16, i)\nT.where(i < 10)", "Y[v] = X[v]"),
        block(
            "i, j in T.grid(4, 5)",
            "v = T.axis.spatial(16, i * 5 + j)\nT.where(i * 5 + j < 16)",
            "Y[v] = X[v]",
        ),
        block("i in range(14)", "v = T.axis.spatial(14, i)\nT.reads(X[v : v + 3])", "Y[v] = X[v] + X[v + 2]"),
    ],
)
def test_a_range_that_may_be_meant_raises_no_alarm(body):
    assert_quiet(body)
