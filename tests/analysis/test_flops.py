import pytest

import tvmscript_tx as tx
from tvmscript_tx.analysis.flops import count_flops


@pytest.mark.parametrize(
    ("loops", "statement", "count"),
    [
        ("for i, j in T.grid(9, 9):", "A[i] = A[i] + A[j] * 2.0", 2 * 81),
        ("for i in range(n):", "A[i % 9] = T.exp(A[i // 3 + 1])", 5),
        ("for i in range(9):\n        for j in range(i):", "A[i] += A[j]", 36),
        ("for i in range(9):", "A[i] = T.if_then_else(i < 3, A[i] * A[i] * A[i], A[i] + 1.0)", 18),
        ("for i in range(I[0]):", "A[i] += 1.0", None),
        ("while I[0] > 0:", "I[0] -= 1", 0),
    ],
)
def test_operations_are_counted_from_the_loops(loops, statement, count):
    header = '@T.prim_func\ndef f(A: T.Buffer((9,), "float32"), I: T.Buffer((1,), "int32"), n: T.int32):'
    function = tx.parse(f"{header}\n    {loops}\n            {statement}\n")
    assert count_flops(function, {function.params[2]: 5}) == count
