from unittest import mock

import pytest

from tests.analysis.warnings.kernels import assert_quiet, assert_warns, block, script_of, warnings_of
from tvmscript_tx.analysis.warnings.witnesses import Witnesses


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("for i in range(9):\n    B[i] = 0", "`B` is written at index 8, but it has size 8"),
        ("for i in range(8):\n    B[i] = B[i - 1]", "`B` is read at index -1"),
        ("for i in range(n):\n    V[i] = V[i + 1]", "`V` is read at index n, but it has size n"),
        ("for i, j in T.grid(8, 5):\n    C[i, j] = 0", "index 4, but axis 1 has size 4"),
        ("for i, j in T.grid(4, 4):\n    B[i - j + 2] = 0", "index -1"),
        ("for i in range(8, 0, -1):\n    B[i] = 0", "index 8"),
        ("for i in range(0, 11, 3):\n    B[i] = 0", "index 9"),
        ("for i in range(8):\n    j = i + 1\n    B[j] = 0", "index 8"),
        ("for i in range(3):\n    B[T.ramp(i * 3, 1, 4)] = T.broadcast(0.0, 4)", "index 9"),
        (block("i in range(8)", "v = T.axis.spatial(8, i)", "B[v] = B[v + 2]").rstrip(), "index 9"),
        ("if k > 0:\n    for i in range(9):\n        B[i] = 0", "index 8"),
        ("for i in range(8):\n    if i > 2:\n        B[i + 1] = 0", "index 8"),
        ("for i in range(n):\n    if i > 0:\n        V[i] = V[i + 1]", "index n"),
        ("for i in range(n):\n    if i < n - 1:\n        V[i] = V[i - 1]", "index -1"),
        ("for i in range(12):\n    if i <= 8:\n        B[i] = 0", "index 8"),
        ("for i in range(8):\n    if i != 0:\n        B[i] = B[i - 2]", "index -1"),
        ("for i in range(8):\n    if i % 2 == 0:\n        B[i] = B[i + 2]", "index 8"),
        ("for i in range(8):\n    if X[i] > 0.0:\n        B[i + 1] = X[i]", "index 8"),
        ("for i, j in T.grid(8, 16):\n    if B[i] != 0.0:\n        D[i, j] = A[i, j + 1]", "index 16"),
        ("for i, j in T.grid(m, n):\n    if i > 0:\n        M[i, j] = M[i, j + 1]", "index n"),
        ("for i, j in T.grid(8, 8):\n    if j < i:\n        P[i + 1, j] = 0", "index 8"),
        ("for i, j in T.grid(8, 8):\n    if i == 3:\n        P[i, j + 1] = 0", "index 8"),
        ("for i in range(8):\n    for j in range(i):\n        P[i, j - 1] = 0", "index -1"),
        (
            "for i, j in T.grid((n + 3) // 4, 4):\n    if i * 4 + j <= n:\n        V[i * 4 + j] = 0",
            "index be n",
        ),
        ("for i, j in T.grid(3, 4):\n    if i * 4 + j <= 8:\n        B[i * 4 + j] = 0", "index 8"),
        (
            "for i, j in T.grid(8, 16):\n"
            "    D[i, j] = C[i - 1, j - 1] if 1 <= i and 1 <= j and j < 6 else 0.0",
            "index 4, but axis 1",
        ),
    ],
)
def test_a_provable_overrun_is_reported(body, message):
    assert message in assert_warns("buffer-overrun", body + "  # here").message


def test_an_overrun_says_when():
    found = assert_warns("buffer-overrun", "for i in range(9):\n    B[i] = 0  # here")
    assert [(note.message, note.span.line) for note in found.notes] == [
        ("when `i` is 8", found.span.line - 1)
    ]


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(10):\n    if i < 8:\n        B[i] = 0",
        "for i in range(8):\n    B[i] = T.if_then_else(i > 0, B[i - 1], 0)",
        "for i in range(8):\n    if i > 0 and B[i - 1] > 0:\n        B[i] = 0",
        "for i in range(8):\n    if i != 7:\n        B[i] = B[i + 1]",
        "for i in range(10):\n    if i == 8:\n        break\n    B[i] = 0",
        "for i in range(10):\n    if K[i] > 0:\n        B[i] = 0",
        'for i in range(16):\n    if T.Cast("float32", i) < X[0]:\n        B[i] = 0',
        "for i in range(16):\n    if i < k:\n        B[i] = 0",
        "for i in range(8):\n    for j in range(i):\n        B[i - 1] += j",
        "for i in range(8):\n    for j in range(k - i):\n        B[i + 1] += j",
        "for i in range(0, 9, 3):\n    B[i] = 0",
        "for i, j in T.grid((n + 3) // 4, 4):\n    if i * 4 + j <= n - 1:\n        V[i * 4 + j] = 0",
        "for i in range(n):\n    if i <= n:\n        V[i] = 0",
        "for i in range(k):\n    B[i] = 0",
        'Y[T.ramp(0, 1, 16)] = C.vload([0, 0], "float32x16")',
        "for i in range(8):\n    j = i + 1\n    j = j % 8\n    B[j] = 0",
        "for i in range(n):\n    if i * i != 4 and i % 9 < n - 1 - i:\n        V[i + 1] = 0",
        't = T.launch_thread("threadIdx.x", 32)\nif t >= 8:\n    T.thread_return()\nB[t] = 0',
    ],
)
def test_code_that_may_be_right_raises_no_alarm(body):
    assert_quiet(body)


def test_accesses_in_a_deep_nest_share_the_search_for_a_witness():
    stores = "".join(f"    V[i + j + l + o + {offset}] = 0\n" for offset in range(30))
    text = script_of(f"for i, j, l, o in T.grid(k, k, k, k):\n{stores}    V[n + i] = 0")
    with mock.patch.object(Witnesses, "_take_step", autospec=True, side_effect=Witnesses._take_step) as steps:
        assert [each.code for each in warnings_of(text)] == ["buffer-overrun"]
    assert steps.call_count <= 2 + 4 + 8 + 16 + 4
