import pytest

from tests.analysis.warnings.kernels import assert_quiet, assert_warns, block

ROWS, PRODUCT = "i, k in T.grid(8, 16)", "i, j, k in T.grid(8, 4, 16)"
SUM, ZERO = "B[vi] = B[vi] + A[vi, vk]", "B[vi] = 0.0"
HERE = "  # here"


def remap(kinds):
    return f'vi, vk = T.axis.remap("{kinds}", [i, k])'


def matmul(kinds, body, init="C[vi, vj] = 0.0", mark=""):
    return block(PRODUCT, f'vi, vj, vk = T.axis.remap("{kinds}", [i, j, k]){mark}', body, init)


IN_BLOCKS = [
    ("wrong-axis-kind", block(ROWS, remap("SS") + HERE, SUM, ZERO)),
    ("wrong-axis-kind", block(ROWS, remap("RS") + HERE, SUM, ZERO)),
    ("wrong-axis-kind", block(ROWS, remap("RR") + HERE, SUM, ZERO)),
    ("wrong-axis-kind", block(ROWS, remap("SS") + HERE, "B[vi] += A[vi, vk]")),
    ("wrong-axis-kind", block(ROWS, remap("SR") + HERE, "D[vi, vk] = A[vi, vk] * 2.0")),
    (
        "wrong-axis-kind",
        block(ROWS, remap("SS") + HERE, "if A[vi, vk] > B[vi]:\n    B[vi] = A[vi, vk]", "B[vi] = -1e30"),
    ),
    ("wrong-axis-kind", matmul("SRS", "C[vi, vj] += A[vi, vk] * W[vk, vj]", mark=HERE)),
    (
        "wrong-axis-kind",
        block(
            "i, ko, ki in T.grid(m, T.ceildiv(n, 4), 4)",
            "vi = T.axis.spatial(m, i)\nvk = T.axis.spatial(n, ko * 4 + ki)  # here\n"
            "T.where(ko * 4 + ki < n)",
            "U[vi] = T.max(U[vi], M[vi, vk])",
            'U[vi] = T.min_value("float32")',
        ),
    ),
    (
        "init-without-reduction",
        block(ROWS, remap("SS"), "with T.init():  # here\n    D[vi, vk] = 0.0\nD[vi, vk] += A[vi, vk]"),
    ),
    ("overwritten-result", block(ROWS, remap("SR"), "B[vi] = A[vi, vk]  # here", ZERO)),
    ("overwritten-result", block(ROWS, remap("SS"), "B[vi] = T.max(A[vi, vk], 0.0)  # here")),
    ("overwritten-result", block(ROWS, remap("SR"), f"{ZERO}  # here\n{SUM}")),
    ("overwritten-result", matmul("SSR", "C[vi, vj] = C[vi, 0] + A[vi, vk] * W[vk, vj]  # here")),
    ("wrong-accumulator", block(ROWS, remap("SR"), SUM, "B[0] = 0.0  # here")),
    ("wrong-accumulator", block(ROWS, remap("SR"), SUM, "Y[vi] = 0.0  # here")),
    ("wrong-accumulator", block(ROWS, remap("SR"), "", f"{ZERO}\n{SUM}  # here")),
    ("wrong-identity", block(ROWS, remap("SR"), "B[vi] *= A[vi, vk]", ZERO + HERE)),
    ("wrong-identity", block(ROWS, remap("SR"), "B[vi] = T.max(A[vi, vk], B[vi])", ZERO + HERE)),
    ("wrong-identity", block(ROWS, remap("SR"), SUM, "B[vi] = 1.0  # here")),
    (
        "wrong-identity",
        block(ROWS, remap("SR"), "B[vi] = T.min(B[vi], A[vi, vk])", 'B[vi] = T.min_value("float32")  # here'),
    ),
    (
        "axis-range",
        block("i, k in T.grid(8, 16)", "vi = T.axis.S(8, i)\nvk = T.axis.R(8, k)  # here", SUM, ZERO),
    ),
    (
        "axis-range",
        block("i, k in T.grid(8, 15)", "vi = T.axis.S(8, i)\nvk = T.axis.R(16, k + 1)  # here", SUM, ZERO),
    ),
]
IN_LOOPS = [
    ("overwritten-result", "for i, k in T.grid(16, 3):\n    if i + k < 16:\n        Y[i] = X[i + k]  # here"),
    (
        "overwritten-result",
        "for i in range(n):\n    if i == 0:\n        S[0] = V[i]\n    else:\n        S[0] = V[i]  # here",
    ),
    (
        "overwritten-result",
        "t = T.alloc_buffer((1,))\nfor i in range(16):\n    t[0] = X[i] * 2.0\n    S[0] = t[0]  # here",
    ),
    (
        "overwritten-result",
        "for i in range(8):\n    for k in range(16):\n        B[i] += A[i, k]  # here\n    B[i] = 0.0",
    ),
    (
        "overwritten-result",
        "for i in range(16):\n    if X[i] > 0.0:\n        Y[i] = X[i]  # here\n    Y[i] = 0.0",
    ),
    (
        "overwritten-result",
        "for i in range(n):\n    V[i] = X[0]  # here\nfor i in range(n):\n    V[i] = X[1]",
    ),
    ("overwritten-result", "for i, k in T.grid(8, 16):\n    B[i] = A[i, k]  # here"),
    ("overwritten-result", "for i, j in T.grid(8, 8):\n    P[i, i] = Q[i, j]  # here"),
    ("overwritten-result", "t = 0.0\nfor i in range(n):\n    t = V[i] * V[i]  # here\nS[0] = t"),
    ("overwritten-result", "for i, k in T.grid(8, 16):\n    B[i] = 0.0  # here\n    B[i] += A[i, k]"),
    (
        "overwritten-result",
        "for i in range(8):\n    t = 0.0\n    for k in range(16):\n        x = A[i, k]\n"
        "        t = x * x  # here\n    B[i] = t",
    ),
    (
        "wrong-accumulator",
        "for i, j in T.grid(8, 8):\n    P[j, i] = 0.0  # here\n    for k in range(8):\n"
        "        P[i, j] += Q[i, k] * Q[k, j]",
    ),
    ("wrong-identity", "t = 0.0  # here\nfor i in range(n):\n    t = t * V[i]\nS[0] = t"),
    ("wrong-identity", "t = 0.0  # here\nfor i in range(16):\n    if X[i] > t:\n        t = X[i]\nS[0] = t"),
    ("wrong-identity", "t = 0.0  # here\nfor i in range(16):\n    t = t if t < X[i] else X[i]\nS[0] = t"),
    (
        "wrong-identity",
        'S[0] = T.max_value("float32")  # here\nfor i in range(16):\n    S[0] = T.max(S[0], X[i])',
    ),
    (
        "wrong-identity",
        "for i in range(8):\n    B[i] = 0.0  # here\nfor i, k in T.grid(8, 16):\n    B[i] *= A[i, k]",
    ),
    ("wrong-identity", "t = T.bool(False)  # here\nfor i in range(16):\n    t = t and X[i] > 0.0\nH[0] = t"),
]


@pytest.mark.parametrize("generation", ["0.27", "classic"])
@pytest.mark.parametrize(("code", "body"), IN_BLOCKS)
def test_a_mistake_in_a_block_is_reported_once(code, body, generation):
    assert_warns(code, body, generation)


@pytest.mark.parametrize(("code", "body"), IN_LOOPS)
def test_a_mistake_in_plain_loops_is_reported_once(code, body):
    assert_warns(code, body)


def test_the_right_kinds_are_spelled_out():
    found = assert_warns("wrong-axis-kind", matmul("SRS", "C[vi, vj] += A[vi, vk] * W[vk, vj]", mark=HERE))
    assert found.help == 'write "SSR" for "SRS"'
    assert [edit[:2] for edit in found.fix.edits] == [('"SRS"', '"SSR"')]


def test_the_right_identity_is_spelled_out():
    body = block(ROWS, remap("SR"), "B[vi] = T.max(B[vi], A[vi, vk])", ZERO + HERE)
    assert assert_warns("wrong-identity", body).help == 'start from `T.min_value("float32")`'


@pytest.mark.parametrize(
    "body",
    [
        block(ROWS, remap("SR"), SUM, ZERO),
        block(ROWS, remap("SR"), SUM),
        block(
            "i in range(8)", "vi = T.axis.S(8, i)", block("k in range(16)", "vk = T.axis.R(16, k)", SUM), ZERO
        ),
        block("i in range(8)", "vi = T.axis.spatial(8, i)", "B[vi] += E[vi, 0]", ZERO),
        block(ROWS, remap("SR"), SUM, "B[vi] = X[vi]"),
        block(ROWS, remap("SR"), "B[vi] += 1.0", ZERO),
        block(ROWS, remap("SR"), "B[vi] = T.max(B[vi], T.abs(A[vi, vk]))", ZERO),
        block(ROWS, remap("SR"), "B[vi] = T.max(B[vi], A[vi, vk] * A[vi, vk])", ZERO),
        block(ROWS, remap("SR"), "B[vi] *= A[vi, vk]", "B[vi] = 1.0"),
        block(ROWS, remap("SR"), "if A[vi, vk] > 0.0:\n    B[vi] = A[vi, vk]", ZERO),
        block(ROWS, remap("SR"), "B[vi] = T.if_then_else(vk == 0, 0.0, B[vi]) + A[vi, vk]"),
        block(ROWS, remap("SS"), "D[vi, vk] += A[vi, vk]"),
        block(ROWS, remap("SS"), "if vk == 0:\n    B[vi] = A[vi, vk]"),
        block(ROWS, remap("SS"), "S[0] = A[vi, vk]\nS[0] = S[0] * S[0]\nD[vi, vk] = S[0]"),
        block("i, k in T.grid(8, 4)", remap("SR"), "Y[vi + vk] += B[vi] * X[vk]"),
        block("i, k in T.grid(8, 1)", remap("SS"), "B[vi] += X[vi + vk]"),
        block("i in range(16)", "vi = T.axis.spatial(16, i)", "H[K[vi]] += 1"),
        block(
            "i, k in T.grid(8, 15)",
            "vi = T.axis.S(8, i)\nvk = T.axis.R((1, 16), k + 1)",
            SUM,
            "B[vi] = A[vi, 0]",
        ),
        "t = 0.0\nfor i in range(16):\n    t += X[i]\n    Y[i] = t",
        "t = 0.0\nfor i in range(8):\n    for k in range(16):\n        D[i, k] = t\n"
        "        t += A[i, k]\n    t = 0.0",
        "t = 0.0\nfor i in range(16):\n    if X[i] > 0.0:\n        t = T.max(t, X[i])\nS[0] = t",
        "for i in range(16):\n    Y[i] = X[i]\n    if X[i] < 0.0:\n        Y[i] = 0.0",
        "for i in range(16):\n    Y[i] = X[i]\nY[0] = 0.0",
        "t = 0.0\nfor i in range(16):\n    t += X[i]\n    S[0] = t",
        "t = 0.0\nfor i in range(16):\n    t = X[i] * 2.0\n    Y[i] = t * t",
        "t = 0.0\nfor i in range(16):\n    t = t * 0.5 + X[i]\nS[0] = t",
        "t = 1.0\nfor i in range(16):\n    t += T.exp(X[i])\nS[0] = t",
        "t = 0.0\nfor i in range(15):\n    t = T.max(t, X[i + 1] - X[i])\nS[0] = t",
        "t = X[0]\nfor i in range(1, 16):\n    t = T.max(t, X[i])\nS[0] = t",
        "t = 0\nfor i in range(16):\n    t = T.max(t, K[i])\nH[0] = t",
        "for i in range(16):\n    H[0] = i\n    if X[i] > 0.0:\n        break",
        "for i in range(16):\n    if i == k:\n        S[0] = X[i]",
        "for i in range(16):\n    Y[i] = 0.0\n    Y[i] = T.max(Y[i], X[i])",
        "for i in range(16):\n    Y[K[i]] = X[i]",
        "for i in range(n):\n    if i == n - 1:\n        S[0] = V[i]",
        "for i, j in T.grid(8, 8):\n    if i == j:\n        B[i] = Q[i, j]",
        "for j, i in T.grid(8, 8):\n    if i == j:\n        B[i] = Q[i, j]",
        "for i, j in T.grid(8, 16):\n    if j % 16 == 15:\n        B[i] = A[i, j]",
        "t = X[0]\nfor i in range(16):\n    if X[i] > t:\n        t = X[i]\n    S[0] = t",
        "at = 0\nfor i in range(16):\n    Y[at] = X[i]\n    at += K[i]",
        "for k, i, j in T.grid(8, 8, 8):\n    P[i, j] = T.min(P[i, j], P[i, k] + P[k, j])",
        "for i in range(8):\n    C[i, 0] = 0.0\n    C[i, 1] = 0.0\n    for k in range(16):\n"
        "        C[i, 0] += A[i, k]\n        C[i, 1] += A[i, k] * A[i, k]",
    ],
)
def test_a_sound_reduction_raises_no_alarm(body):
    assert_quiet(body)
