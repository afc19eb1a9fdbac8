import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.tir.transform.support import compiled, loop_kinds, lowered, numbers, parse
from tvmscript_tx.driver.compile import stage_text


@pytest.mark.parametrize("loop", ["T.serial", "T.parallel"])
def test_a_loop_takes_the_values_of_pythons_range(loop):
    run = compiled(f"""
        @T.prim_func
        def main(C: T.Buffer((8,), "int64"), start: T.int32, stop: T.int32, step: T.int32):
            for i in {loop}(start, stop, step=step):
                C[(T.Cast("int64", i) - start) // step] = i
    """)
    for bounds in (1, 8, 3), (8, 1, -2), (3, 3, 1), (1, 5, -1), (-(2**31), 2**31 - 1, 2**30):
        run(c := np.full(8, 99), *bounds)
        assert list(c) == [*range(*bounds), *[99] * 8][:8]
    with pytest.raises(ValueError, match="step of a loop is zero"):
        run(c, 0, 1, 0)


@pytest.mark.parametrize("loop", ["range", "T.unroll", "T.parallel", "T.vectorized"])
def test_jumps_work_in_every_kind_of_loop(loop):
    run = compiled(f"""
        @T.prim_func
        def main(C: T.Buffer((6,), "int32")):
            for i in {loop}(6):
                if i == 1:
                    continue
                if i == 4:
                    break
                C[i] = 1
    """)
    run(c := np.zeros(6, "int32"))
    assert list(c) == [1, 0, 1, 1, 0, 0]


def test_unrolling_stops_at_its_limit():
    function = lowered("""
        @T.prim_func
        def main(C: T.Buffer((100, 100), "int32")):
            for i in T.unroll(100):
                for j in T.unroll(100):
                    C[i, j] = i
    """)
    assert loop_kinds(function) == ["serial", "unroll"]


def test_a_parallel_loop_that_sums_into_one_element_runs_in_turn():
    script = """
        @T.prim_func
        def main(A: T.Buffer((100000,), "int32")) -> T.int32:
            total = 0
            for i in T.parallel(100000):
                total += A[i]
            return total
    """
    assert loop_kinds(lowered(script)) == ["serial"]
    assert compiled(script)(a := numbers(100000, dtype="int32")) == a.sum()


def test_two_views_of_one_array_stay_aliases_in_a_parallel_loop():
    run = compiled("""
        @T.prim_func
        def main(A: T.Buffer((65,), "int32")):
            T.func_attr({"tirx.noalias": True})
            V = T.decl_buffer((64,), "int32", data=T.address_of(A[1]))
            for i in T.parallel(64):
                V[i] = 1
                A[i + 1] = 2
                V[i] += 10
    """)
    run(a := np.zeros(65, "int32"))
    assert list(a) == [0, *[12] * 64]


def test_a_temporary_in_a_loop_grows_and_one_too_large_raises():
    run = compiled("""
        @T.prim_func
        def main(sizes: T.Buffer((3,), "int64"), C: T.Buffer((3,), "int64")):
            for i in range(3):
                n: T.let = sizes[i]
                B = T.alloc_buffer((n, n), "int64")
                for k in range(n):
                    B[k, n - 1] = k
                for k in range(n):
                    C[i] += B[k, n - 1]
    """)
    run(np.array([3, 500, -4]), c := np.zeros(3, "int64"))
    assert list(c) == [3, 124750, 0]
    with pytest.raises(MemoryError, match="`B`"):
        run(np.array([3, 2**32, 1]), c)


def test_an_accumulator_tile_lives_in_registers():
    script = parse("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((4, 99)), B: T.Buffer((99, 8)), C: T.Buffer((4, 8))):
            sums = T.sblock_alloc_buffer((4, 8), scope="local")
            for i in T.unroll(4):
                for j in T.vectorized(8):
                    sums[i, j] = 0.0
            for k in range(99):
                for i in T.unroll(4):
                    for j in T.vectorized(8):
                        if j < 5:
                            sums[i, j] += A[i, k] * B[k, j]
            for i in T.unroll(4):
                for j in T.vectorized(8):
                    C[i, j] = sums[i, j]
    """)
    assert "alloca [32 x float]" not in stage_text(script, "llvm", schedule=False, cpu="haswell")
    assert "vfmadd" in stage_text(script, "asm", schedule=False, cpu="haswell")


def test_loops_that_differ_only_in_their_arrays_are_compiled_once():
    loops = "".join(
        f"""
            for i in range(1000):
                {target}[i] = {source}[999 - i] * 3"""
        for source, target in zip("ABABA", "BABAB", strict=True)
    )
    script = f"""
        @T.prim_func
        def main(A: T.Buffer((1000,), "int32"), B: T.Buffer((1000,), "int32")):{loops}
    """
    text = stage_text(parse(script), "llvm", schedule=False)
    assert sum(line.startswith("define") and "tx.loop" in line for line in text.splitlines()) == 1
    a = numbers(1000, dtype="int32")
    compiled(script)(a.copy(), b := np.zeros_like(a))
    assert_array_equal(b, a[::-1] * 3**5)
