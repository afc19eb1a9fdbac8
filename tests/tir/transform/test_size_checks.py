"""Data wraps as it is written, and a size that overflows raises."""

import numpy as np
import pytest

import tvmscript_tx as tx
from tests.tir.transform.support import compiled, parse
from tvmscript_tx.target.record import runnable_target
from tvmscript_tx.tir.autoschedule.scheduler import schedule_function
from tvmscript_tx.tir.transform.size_checks import insert_size_checks

DTYPES = ["int32", "int64"]


def extremes(dtype):
    info = np.iinfo(dtype)
    numbers = np.random.default_rng(0).integers(info.min, info.max, 4096, dtype=dtype)
    numbers[:6] = info.min, info.min + 1, info.max, info.max - 1, 0, -1
    return numbers


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("schedule", [False, True])
def test_data_wraps_in_indices_conditions_and_casts(dtype, schedule):
    run = compiled(
        f"""
        @T.prim_func
        def main(X: T.Buffer((4096,), "{dtype}"), table: T.Buffer((1000,), "int64"), p: T.{dtype},
                 Y: T.Buffer((7, 4096), "int64")):
            T.func_attr({{"tirx.noalias": True}})
            for i in range(4096):
                Y[0, i] = table[X[i] * 40500 % 1000]
                Y[1, i] = table[(p + i) % 1000]
                Y[2, i] = table[i * 1103515245 % 1000]
                Y[3, i] = T.int64(X[i] + 1 > X[i])
                Y[4, i] = table[T.min(T.max(X[i] * 4 // 4, 0), 999)]
                Y[5, i] = T.int64(p + i)
                Y[6, i] = T.ceildiv(X[i], 7) + T.ceildiv(X[i], -5)
        """,
        schedule=schedule,
    )
    x, p, y = extremes(dtype), np.iinfo(dtype).max - 21, np.zeros((7, 4096), "int64")
    run(x, np.arange(1000), p, y)
    i = np.arange(4096, dtype="int32")
    moved, ceilings = i.astype(dtype) + p, [-(-each // 7) - (each // 5) for each in x.tolist()]
    hashes = x * 40500 % 1000, moved % 1000, i * 1103515245 % 1000
    np.testing.assert_array_equal(y, [*hashes, x + 1 > x, np.clip(x * 4 // 4, 0, 999), moved, ceilings])


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_size_that_overflows_raises_with_its_line_unless_a_branch_guards_it(dtype):
    run = compiled(
        f"""
        @T.prim_func
        def main(A: T.Buffer((2,), "{dtype}"), n: T.{dtype}, which: T.int32):
            if which == 0:
                total = n * n
                for k in range(total):
                    A[0] = k
            if which == 1:
                scratch = T.decl_buffer((A[1] * A[1],), "{dtype}", data=A.data)
                scratch[0] = 8
            if n > 100:
                T.Return()
            for k in range(n * n):
                A[0] = k
        """
    )
    huge = 2 ** (np.iinfo(dtype).bits // 2)
    for which, line in (0, 5), (1, 8):
        with pytest.raises(OverflowError, match=rf"overflows {dtype}.*:{line}$"):
            run(np.array([0, huge], dtype), huge, which)
        run(a := np.array([0, 3], dtype), 3, which)
        assert a[0] == 8
    run(a, huge, 2)


def test_views_count_their_elements_exactly_or_raise():
    run = compiled(
        """
        @T.prim_func
        def main(a: T.handle) -> T.int64:
            m, n, row, column = T.int32(), T.int32(), T.int32(), T.int32()
            A = T.match_buffer(a, (m, n), "float32", strides=[row, column])
            flat = T.decl_buffer((m * n,), "float32", data=A.data)
            raw = flat.view("uint8")
            return raw.shape[0]
        """
    )
    assert run(np.broadcast_to(np.float32(0), (2**14, 2**14))) == 2**30
    with pytest.raises(OverflowError, match="`raw` overflows int32"):
        run(np.broadcast_to(np.float32(0), (2**15, 2**14)))


def test_a_constant_size_that_overflows_int32_is_an_int64():
    function = parse(
        """
        @T.prim_func
        def main(A: T.Buffer((65536, 65536), "float32")):
            flat = A.view(-1)
            raw = flat.view("uint8")
            raw[0] = T.uint8(0)
        """
    )
    assert "T.int64(17179869184)" in function.script()


def test_the_size_of_a_relax_result_is_exact_or_raises():
    run = compiled(
        """
        @R.function
        def main(x: R.Tensor((0, "n"), "int8")):
            n = T.int64()
            return R.zeros((n * n,), "int8")
        """
    )
    assert run(np.empty((0, 3), "int8")).shape == (9,)
    with pytest.raises(OverflowError):
        run(np.empty((0, 2**32), "int8"))


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_checks_let_the_scheduler_take_a_fused_loop_apart(dtype):
    function = parse(
        f"""
        @T.prim_func
        def main(a: T.handle):
            m, n, k = T.{dtype}(), T.{dtype}(), T.{dtype}()
            A = T.match_buffer(a, (m, n, k), "float32")
            for f in range(m * n * k):
                A[f // (n * k), f % (n * k) // k, f % k] = T.float32(1)
        """
    )
    [line] = schedule_function(insert_size_checks(function), runnable_target(None)).report
    assert "vectors of" in str(line)
    tx.compile(function)(a := np.zeros((3, 5, 19), "float32"))
    assert a.all()


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_copy_at_an_offset_is_scheduled_and_raises_where_the_offset_wraps(dtype):
    function = parse(
        f"""
        @T.prim_func
        def main(a: T.handle, b: T.handle, first: T.{dtype}):
            T.func_attr({{"tirx.noalias": True}})
            m, n = T.{dtype}(), T.{dtype}()
            A = T.match_buffer(a, (n,), "float32")
            B = T.match_buffer(b, (m,), "float32")
            for i in range(n):
                B[first + i] = A[i]
        """
    )
    assert "vectors of" in str(
        schedule_function(insert_size_checks(function), runnable_target(None)).report[0]
    )
    run, a, b = tx.compile(function), np.ones(40, "float32"), np.zeros(50, "float32")
    run(a, b, 7)
    assert b.tolist() == [0] * 7 + [1] * 40 + [0] * 3
    for first in (*extremes(dtype)[:4].tolist(), -1, 11):
        with pytest.raises(IndexError):
            run(a, b, first)


@pytest.mark.parametrize("loop", ["range", "T.parallel"])
def test_loops_whose_lengths_multiply_to_zero_are_not_skipped(loop):
    run = compiled(
        f"""
        @T.prim_func
        def main(A: T.Buffer((4, 4), "int8"), n: T.int64):
            bounded = T.decl_buffer((n,), "int8", data=A.data)
            for i in {loop}(n):
                for j in {loop}(n):
                    A[i, j] = T.int8(1)
        """,
        schedule=True,
        threads=1,
    )
    with pytest.raises(IndexError):
        run(np.zeros((4, 4), "int8"), 2**32)


def test_a_ceiling_prints_as_it_was_written():
    function = parse("@T.prim_func\ndef main(n: T.int32) -> T.int32:\n    return T.ceildiv(n, 8)")
    assert "T.ceildiv(n, 8)" in function.script()
    assert tx.structural_equal(tx.parse(function.script()), function)


def test_a_bound_that_overflows_in_a_late_iteration_raises():
    run = compiled(
        """
        @T.prim_func
        def main(A: T.Buffer((1,), "int32"), m: T.int32, n: T.int32):
            for i in range(m):
                for j in range(i * n, i * n + 2):
                    A[0] = A[0] + 1
        """
    )
    count = np.int32([0])
    run(count, 2, 2**30)
    run(count, 0, 2**31 - 1)
    assert count[0] == 4
    with pytest.raises(OverflowError, match="a bound of the loop"):
        run(count, 3, 2**30)


def test_a_blocks_temporary_may_have_a_size_made_of_its_axes():
    run = compiled("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((4,), "int32")):
            for i in range(4):
                with T.sblock("outer"):
                    v = T.axis.spatial(4, i)
                    prefix = T.sblock_alloc_buffer((v + 1,), "int32")
                    for j in range(v + 1):
                        prefix[j] = j * 10
                    A[v] = prefix[v]
    """)
    run(a := np.zeros(4, "int32"))
    assert a.tolist() == [0, 10, 20, 30]
