import warnings
from textwrap import dedent, indent
from unittest import mock

import pytest

import tvmscript_tx as tx
from tvmscript_tx.analysis.warnings import overruns

HEADER = """\
@T.prim_func(s_tir=True)
def f(a: T.handle, A: T.Buffer((8,), "int32"), B: T.Buffer((4, 4), "int32"), k: T.int32):
    n = T.int32()
    N = T.match_buffer(a, (n,), "int32")
"""


def traps(body):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", tx.ScriptWarning)
        tx.parse(HEADER + indent(dedent(body).strip("\n"), "    ") + "\n")
    return [each.message.diagnostic for each in caught if each.category is tx.ScriptWarning]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("for i in range(9):\n    A[i] = 0", "`A` is written at index 8, but it has size 8"),
        ("for i in range(8):\n    A[i] = A[i - 1]", "`A` is read at index -1"),
        ("for i in range(n):\n    N[i] = N[i + 1]", "`N` is read at index n, but it has size n"),
        ("for i, j in T.grid(4, 5):\n    B[i, j] = 0", "index 4, but axis 1 has size 4"),
        ("for i, j in T.grid(4, 4):\n    A[i - j + 2] = 0", "index -1"),
        ("for i in range(8, 0, -1):\n    A[i] = 0", "index 8"),
        ("for i in range(0, 11, 3):\n    A[i] = 0", "index 9"),
        ("for i in range(8):\n    j = i + 1\n    A[j] = 0", "index 8"),
        ("for i in range(8):\n    if i > 2:\n        A[i + 1] = 0", "index 8"),
        ("if k > 0:\n    for i in range(9):\n        A[i] = 0", "index 8"),
        ("for i in range(3):\n    A[T.ramp(i * 3, 1, 4)] = T.broadcast(0, 4)", "index 9"),
        (
            'for i in range(8):\n    with T.sblock("b"):\n        v = T.axis.spatial(8, i)\n'
            "        A[v] = A[v + 2]",
            "index 9",
        ),
    ],
)
def test_a_provable_overrun_is_reported(body, message):
    [warning] = traps(body)
    assert (warning.code, warning.severity) == ("buffer-overrun", "warning")
    assert message in warning.message


def test_an_overrun_says_where_and_when():
    [warning] = traps("for i in range(9):\n    A[i] = 0")
    assert warning.span.line == 6
    assert [(note.message, note.span.line) for note in warning.notes] == [("when `i` is 8", 5)]


@pytest.mark.parametrize(
    "body",
    [
        "for i in T.parallel(8):\n    B[0, 0] = B[0, 0] + A[i]",
        "for i in T.parallel(n):\n    for j in range(8):\n        A[j] = N[i]",
        "for i in T.parallel(8):\n    if A[i] > 0:\n        B[0, 0] += 1",
        "for i in T.parallel(8):\n    j = 3\n    A[j] = i",
    ],
)
def test_a_shared_element_in_a_parallel_loop_is_reported(body):
    assert [warning.code for warning in traps(body)] == ["parallel-race"]


def test_reading_memory_that_nothing_writes_is_reported_once():
    [warning] = traps('t = T.alloc_buffer((8,), "int32")\nA[0] = t[0]\nA[1] = t[1]')
    assert (warning.code, warning.span.line) == ("never-written", 6)


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(10):\n    if i < 8:\n        A[i] = 0",
        "for i in range(8):\n    A[i] = T.if_then_else(i > 0, A[i - 1], 0)",
        "for i in range(8):\n    if i > 0 and A[i - 1] > 0:\n        A[i] = 0",
        "for i in range(10):\n    if i == 8:\n        break\n    A[i] = 0",
        "for i in range(10):\n    if N[i] > 0:\n        A[i] = 0",
        "for i in range(8):\n    for j in range(i):\n        A[i - 1] = j",
        "for i in range(8):\n    for j in range(k - i):\n        A[i + 1] = j",
        "for i in range(0, 9, 3):\n    A[i] = 0",
        "for i in range(k):\n    A[i] = 0",
        "for i in range(8):\n    j = i + 1\n    j = j % 8\n    A[j] = 0",
        "for i in range(n):\n    if i * i != 4 and i % 9 < n - 1 - i:\n        N[i + 1] = 0",
        "for i in T.parallel(8):\n    j = 7 - i\n    A[j] = 0",
        "for i in T.parallel(8):\n    if i == 0:\n        B[0, 0] += 1",
        "for i in T.parallel(8):\n    if A[i] > 0:\n        B[0, 0] = 1",
        "for i in T.parallel(4):\n    for j in range(2 * i, 2 * i + 2):\n        A[j] = 0",
        "for i in T.parallel(1):\n    A[0] = 0",
        't = T.alloc_buffer((8,), "int32")\nv = T.decl_buffer((8,), "int32", data=t.data)\n'
        "v[0] = 1\nA[0] = t[0]",
        't = T.alloc_buffer((8,), "int32")\nT.call_extern("int32", "fill", T.address_of(t[0]))\nA[0] = t[0]',
    ],
)
def test_code_that_may_be_right_raises_no_alarm(body):
    assert traps(body) == []


def test_accesses_in_a_deep_nest_share_the_search_for_a_witness(monkeypatch):
    steps = mock.Mock(wraps=overruns._take_step)
    monkeypatch.setattr(overruns, "_take_step", steps)
    stores = "".join(f"    N[i + j + l + m + {offset}] = 0\n" for offset in range(30))
    found = traps(f"for i, j, l, m in T.grid(k, k, k, k):\n{stores}    N[n + i] = 0")
    assert [each.code for each in found] == ["buffer-overrun"]
    assert steps.call_count <= 2 + 4 + 8 + 16 + 4


def test_a_read_through_a_view_of_unwritten_memory():
    view = 'C = T.alloc_buffer((4,), "int32")\nV = T.decl_buffer((2, 2), "int32", data=C.data)\n'
    assert [each.code for each in traps(view + "A[0] = V[1, 1]")] == ["never-written"]
    assert traps(view + "V[1, 1] = 1\nA[0] = C[3]") == []
