import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.tir.transform.support import compiled, lowered, numbers
from tvmscript_tx import ir


def widest_store(script):
    return max(store.value.dtype.lanes for store in ir.find(lowered(script), ir.BufferStore))


def test_a_symbolic_extent_runs_as_vectors_and_a_tail():
    script = """
        @T.prim_func
        def main(a: T.handle, c: T.handle):
            n = T.int32()
            A = T.match_buffer(a, (n,), "float32")
            C = T.match_buffer(c, (n,), "float32")
            for i in T.vectorized(n):
                twice = A[n - 1 - i] * 2.0
                twice += T.Cast("float32", i)
                C[i] = twice
    """
    assert widest_store(script) == 16
    run = compiled(script)
    for n in 0, 1, 15, 16, 17, 50:
        run(a := numbers(n), c := np.zeros(n, "float32"))
        assert_array_equal(c, a[::-1] * 2 + np.arange(n))


@pytest.mark.parametrize("cpu", [None, "x86-64"])
def test_lanes_that_a_condition_turns_off_touch_nothing_and_raise_nothing(cpu):
    script = """
        @T.prim_func
        def main(
            A: T.Buffer((24,), "int32"), at: T.Buffer((24,), "int32"), C: T.Buffer((24,), "int32"), n: T.int32
        ):
            for tile in range(3):
                for lane in T.vectorized(T.min(8, n - tile * 8)):
                    i = tile * 8 + lane
                    if A[i] != 0:
                        C[i] = 100 // A[i]
                    else:
                        C[i] = T.if_then_else(at[i] < 24, A[at[i]], -1)
    """
    assert widest_store(script) == 8
    a, c = numbers(24, dtype="int32") // 4, np.full(24, 55, "int32")
    at = np.where(np.arange(24) % 2, 2**30, 3).astype("int32")
    compiled(script, cpu=cpu)(a, at, c, 21)
    expected = np.where(a != 0, 100 // np.where(a, a, 1), np.where(at < 24, a[3], -1))
    assert_array_equal(c, [*expected[:21], 55, 55, 55])


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("C[0] += A[i]", [28, 0, 0, 0, 0, 0, 0, 0, 0]),
        ("C[i + 1] = C[i] + A[i]", [0, 0, 1, 3, 6, 10, 15, 21, 28]),
        ("C[A[i] // 3] += 1", [3, 3, 2, 0, 0, 0, 0, 0, 0]),
        ('C[i] = T.call_extern("int32", "abs", A[i] - 4)', [4, 3, 2, 1, 0, 1, 2, 3, 0]),
    ],
)
def test_lanes_that_cannot_run_together_run_in_turn(statement, expected):
    run = compiled(f"""
        @T.prim_func
        def main(A: T.Buffer((8,), "int32"), C: T.Buffer((9,), "int32")):
            for i in T.vectorized(8):
                {statement}
    """)
    run(np.arange(8, dtype="int32"), c := np.zeros(9, "int32"))
    assert_array_equal(c, expected)


@pytest.mark.parametrize("stride", [-3, -1, 0, 2, 7])
def test_strided_loads_and_stores(stride):
    run = compiled(f"""
        @T.prim_func
        def main(A: T.Buffer((64,), "int16"), C: T.Buffer((15,), "int16")):
            for i in T.vectorized(5):
                C[i * 3] = A[20 + i * {stride}]
    """)
    run(a := np.arange(64, dtype="int16"), c := np.zeros(15, "int16"))
    assert_array_equal(c.reshape(5, 3).T, [a[20 + np.arange(5) * stride], [0] * 5, [0] * 5])


@pytest.mark.parametrize(("lanes", "widest"), [(3, 3), (17, 16), (27, 16), (64, 64)])
def test_a_constant_extent_runs_as_whole_registers(lanes, widest):
    script = f"""
        @T.prim_func
        def main(C: T.Buffer((70,), "int32")):
            for i in T.vectorized(2, {lanes + 2}):
                C[i] += i
    """
    assert widest_store(script) == widest
    compiled(script)(c := np.zeros(70, "int32"))
    assert list(c) == [i if 2 <= i < lanes + 2 else 0 for i in range(70)]


def test_a_widened_sum_is_contiguous_and_still_wraps_as_written():
    script = """
        @T.prim_func
        def main(A: T.Buffer((8,), "int64"), k: T.int32, at: T.int32):
            for i in T.vectorized(4):
                A[at + i] = T.Cast("int64", k + i)
    """
    assert isinstance(next(ir.find(lowered(script), ir.BufferStore)).indices[0], ir.Ramp)
    run, a = compiled(script), np.zeros(8, "int64")
    run(a, 5, 0)
    run(a, 2**31 - 2, 4)
    assert a.tolist() == [5, 6, 7, 8, 2**31 - 2, 2**31 - 1, -(2**31), 1 - 2**31]
