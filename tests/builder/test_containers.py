"""Python's containers and comparisons, where they meet run-time values and loops."""

import pytest

import tvmscript_tx as tx

SCRIPT = """
from collections import deque
table, pairs, outer, queue = {{1: 5}}, {{(0, 1): 5}}, [1, 2], deque()

def look_up(x):
    return table.get(x, 7)

def is_zero(x):
    return 1 if x == 0 else 2

@T.prim_func
def f(A: T.Buffer(("n",), "int32"), k: T.int32):
    early = []
    for i in range(4):
        {}
"""


def parse(*lines):
    return tx.parse(SCRIPT.format("\n        ".join(lines)))


@pytest.mark.parametrize(
    "search",
    [
        "{1: 5}.get(A[i], 7)",
        "table.get(i, 7)",
        "pairs.get((0, i), 7)",
        "outer.count(k)",
        "(1, 2).index(i + 1)",
    ],
)
def test_a_container_of_numbers_cannot_look_for_a_run_time_value(search):
    with pytest.raises(tx.ScriptError, match=r":15:\d+: error\[not-constant\]: `\w+` of a Python"):
        parse(f"A[i] = {search}")


@pytest.mark.parametrize("call", ["look_up(A[i])", "is_zero(i)", "is_zero(k + 1)", "is_zero(A.shape[0])"])
def test_a_helper_that_goes_by_the_expression_and_not_its_value_is_refused(call):
    with pytest.raises(tx.ScriptError, match=r":15:\d+: error\[not-constant\]"):
        parse(f"A[i] = {call}")


@pytest.mark.parametrize("change", ["early.append(A[i])", "A[i] = outer.pop()", "queue.appendleft(1)"])
def test_a_container_from_outside_a_loop_cannot_change_inside(change):
    with pytest.raises(tx.ScriptError, match=r":15:9: error\[host-mutation\]"):
        parse(change)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "lines",
    [
        ["own = []", "own.append(5)", "A[i] = own[0]"],
        ["own = [0]", "own[0] = 5", "A[i] = own[0]"],
        ["own = [0]", 'with T.attr(0, "key", 1):', "    own.append(5)", "A[i] = own[1]"],
        ["A[i] = {i: 5, 3: 4}.get(i)"],
        ["A[i] = {k: 4}.get(i, 5)"],
        ["A[i] = table.get(T.int32(1))"],
        ["A[i] = is_zero(4) + 3"],
    ],
)
def test_metaprogramming_that_means_what_it_says_is_left_alone(lines):
    assert "A[i] = 5" in parse(*lines).script()
