import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.tir.transform.support import compiled, numbers, parse
from tvmscript_tx import ir
from tvmscript_tx.tir.transform.selects import guard_selects

SCRIPT = """
    @T.prim_func
    def main(A: T.Buffer((8,), "int32"), at: T.Buffer((4096,), "int64"), B: T.Buffer((5, 4096), "int32")):
        for i in range(4096):
            B[0, i] = T.Select(at[i] >= 0 and at[i] < 8, A[at[i]], -1)
        for i in T.vectorized(4096):
            B[1, i] = T.Select(at[i] < 0, -1, T.Select(at[i] >= 8, -1, A[at[i]]))
        for i in range(1024):
            lanes = at[T.ramp(i * 4, 1, 4)]
            none = T.Broadcast(-1, 4)
            B[2, T.ramp(i * 4, 1, 4)] = T.Select(lanes < 0, none, T.Select(lanes < 8, A[lanes], none))
        for i in range(4096):
            B[3, i] = T.Select(i < 8, A[i], -1)
        for i in range(4096):
            B[4, i] = T.Select(i % 2 != 0, 5 // (i % 2), -1)
"""


@pytest.mark.parametrize("checked", [False, True])
@pytest.mark.parametrize("schedule", [False, True])
def test_the_unused_arm_neither_loads_nor_divides(checked, schedule):
    a, b = numbers(8, dtype="int32"), np.zeros((5, 4096), "int32")
    at = np.random.default_rng(0).choice([0, 3, 7, 8, -1, 2**40, -(2**50)], 4096)
    compiled(SCRIPT, checked=checked, schedule=schedule)(a, at, b)
    picked = np.where((at >= 0) & (at < 8), a[at % 8], -1)
    assert_array_equal(b, [picked, picked, picked, [*a, *[-1] * 4088], [-1, 5] * 2048])


def test_the_arm_that_is_used_is_checked():
    run = compiled("""
        @T.prim_func
        def main(A: T.Buffer((8,), "int32"), at: T.Buffer((4,), "int32")):
            lanes = at[T.ramp(0, 1, 4)]
            at[T.ramp(0, 1, 4)] = T.Select(lanes < 0, lanes, A[lanes])
    """)
    with pytest.raises(IndexError, match=r"`A\[8\]`"):
        run(numbers(8, dtype="int32"), np.int32([-5, 0, 8, 1]))


def test_a_select_whose_loads_cannot_fail_stays_free_of_branches():
    function = parse("""
        @T.prim_func
        def main(A: T.Buffer((8,), "int32"), at: T.Buffer((8,), "int32")):
            for i in range(8):
                at[i] = T.Select(A[at[i]] > 0, A[at[i]], A[i])
    """)
    assert not any(ir.find(guard_selects(function), ir.Conditional))
