import textwrap

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.tir.transform.support import allocations, compiled, loop_kinds, lowered, numbers, refused

A = numbers(3, 8, dtype="int32")


def kernel(body, after=""):
    head = """
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((3, 8), "int32"), C: T.Buffer((3, 8), "int32")):
            S = T.sblock_alloc_buffer((8,), "int32", scope="shared")
            mine = T.sblock_alloc_buffer((1,), "int32", scope="local")
            for b in T.thread_binding(3, thread="blockIdx.x"):
                for t in T.thread_binding(8, thread="threadIdx.x"):
    """
    parts = (textwrap.indent(textwrap.dedent(text), " " * depth) for text, depth in ((body, 12), (after, 8)))
    return textwrap.dedent(head) + "".join(parts)


def result(script, **options):
    compiled(script, **options)(A, c := np.zeros_like(A))
    return c


def test_barriers_around_shared_memory_are_implied():
    script = kernel("""
        S[t] = A[b, t]
        for step in range(3):
            mine[0] = S[(t + 1) % 8]
            S[t] = mine[0]
        C[b, t] = S[7 - t]
    """)
    assert_array_equal(result(script), np.roll(A, -3, axis=1)[:, ::-1])
    assert loop_kinds(lowered(script))[0] == "parallel"


@pytest.mark.parametrize("checked", [False, True])
def test_a_barrier_in_a_while_loop(checked):
    script = kernel("""
        S[t] = A[b, t]
        distance = 1
        while distance < 8:
            before = T.if_then_else(t >= distance, S[t - distance], 0)
            T.tvm_storage_sync("shared")
            S[t] += before
            T.tvm_storage_sync("shared")
            distance *= 2
        C[b, t] = S[t]
    """)
    assert_array_equal(result(script, checked=checked), A.cumsum(axis=1))


def test_threads_may_leave_a_loop_or_the_kernel_at_different_times():
    script = kernel("""
        S[t] = 0
        if t == 7:
            T.Return()
        for step in range(t + 1):
            if step == 1:
                continue
            if step == 5:
                break
            S[t] += 1
            T.tvm_storage_sync("shared")
        C[b, t] = S[6 - t] + 10
    """)
    assert_array_equal(result(script), [[14, 14, 14, 13, 12, 11, 11, 0]] * 3)


def test_loops_with_one_tag_mean_the_same_threads():
    after = """
        C[b, 0] += 1
        for t in T.thread_binding(4, thread="threadIdx.x"):
            C[b, t] += mine[0]
    """
    expected = np.where(np.arange(8) < 4, A, 0) + (np.arange(8) == 0)
    assert_array_equal(result(kernel("mine[0] = A[b, t]", "\n" + after)), expected)


def test_threads_reduce_into_a_local_buffer():
    script = kernel("""
        with T.sblock("sum"):
            row, k = T.axis.remap("SR", [b, t])
            with T.init():
                mine[0] = 0
            mine[0] += A[row, k]
        C[b, t] = A[b, t] - mine[0]
    """)
    assert_array_equal(result(script), A - A.sum(axis=1, keepdims=True))


def test_allreduce_combines_only_the_threads_that_it_names():
    script = """
        @T.prim_func
        def main(A: T.Buffer((3, 8), "int32"), C: T.Buffer((3, 8), "int32")):
            best = T.alloc_local((1,), "int32")
            x = T.launch_thread("threadIdx.x", 8)
            y = T.launch_thread("threadIdx.y", 3)
            with T.attr(T.comm_reducer(lambda p, q: T.max(p, q), [T.int32(-99)]), "reduce_scope", 0):
                T.tvm_thread_allreduce(T.uint32(1), A[y, x], x < 6, best[0], x)
            T.tvm_storage_sync("shared")
            C[y, x] = best[0]
    """
    assert_array_equal(result(script), np.repeat(A[:, :6].max(axis=1, keepdims=True), 8, axis=1))


def test_shared_and_local_buffers_shrink_to_one_block():
    script = """
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((4096,), "int32"), C: T.Buffer((4096,), "int32")):
            S = T.sblock_alloc_buffer((4096,), "int32", scope="shared")
            L = T.sblock_alloc_buffer((4096,), "int32", scope="local")
            for b in T.thread_binding(256, thread="blockIdx.x"):
                for t in T.thread_binding(16, thread="threadIdx.x"):
                    L[b * 16 + t] = A[b * 16 + t]
                    S[b * 16 + t] = L[b * 16 + t]
                    C[b * 16 + t] = S[b * 16 + 15 - t] - L[b * 16 + t]
    """
    assert allocations(lowered(script)) == {"S": 16, "L": 16}
    compiled(script)(a := numbers(4096, dtype="int32"), c := np.zeros(4096, "int32"))
    assert_array_equal(c, a.reshape(-1, 16)[:, ::-1].ravel() - a)


def test_one_tag_with_two_extents_in_a_nest_is_refused():
    error, line = refused(
        kernel("""
            for u in T.thread_binding(4, thread="threadIdx.x"):
                C[b, u] = 1
        """)
    )
    assert (error.code, line[:5]) == ("cannot-compile", "for u")


def test_global_memory_within_one_thread_loop_is_common_to_the_threads_of_the_next():
    script = """
        @T.prim_func
        def main(A: T.Buffer((3, 8), "int32"), C: T.Buffer((3, 8), "int32")):
            for y in T.thread_binding(3, thread="threadIdx.y"):
                row = T.alloc_buffer((8,), "int32")
                for x in T.thread_binding(8, thread="threadIdx.x"):
                    row[x] = A[y, x]
                for x in T.thread_binding(8, thread="threadIdx.x"):
                    C[y, x] = row[7 - x]
    """
    assert_array_equal(result(script), A[:, ::-1])


def test_a_reduction_without_init_into_a_local_buffer_is_each_threads_own():
    script = kernel("""
        mine[0] = 1
        with T.sblock("part"):
            row, k = T.axis.remap("SR", [b, t])
            mine[0] += A[row, k]
        C[b, t] = mine[0]
    """)
    assert_array_equal(result(script), A + 1)


@pytest.mark.parametrize(
    ("direction", "amount", "sources"),
    [
        ("", 5, [1, 1, 1, 1, 5, 5, 5, 5]),
        ("_down", 1, [1, 2, 3, 3, 5, 6, 7, 7]),
        ("_up", 2, [0, 1, 0, 1, 4, 5, 4, 5]),
        ("_xor", 3, [3, 2, 1, 0, 7, 6, 5, 4]),
    ],
)
def test_a_shuffle_reads_another_lane_of_its_group(direction, amount, sources):
    script = kernel(
        f"C[b, t] = T.tvm_warp_shuffle{direction}(T.tvm_warp_activemask(), A[b, t], {amount}, 4, 32)"
    )
    assert_array_equal(result(script, checked=True), A[:, sources])


def test_shuffles_in_a_loop_sum_a_warp():
    script = kernel("""
        mine[0] = A[b, t]
        for step in range(3):
            mine[0] += T.tvm_warp_shuffle_xor(255, mine[0], 1 << step, 8, 32)
        C[b, t] = mine[0]
    """)
    assert_array_equal(result(script), A.sum(axis=1, keepdims=True).repeat(8, axis=1))


def test_a_block_with_axes_may_name_its_thread():
    script = kernel("""
        with T.sblock("row"):
            row = T.axis.spatial(3, b)
            C[row, t] = A[row, 7 - t]
    """)
    assert_array_equal(result(script), A[:, ::-1])


@pytest.mark.parametrize("checked", [False, True])
def test_all_threads_read_shared_memory_before_the_same_statement_writes_it(checked):
    script = kernel("""
        S[t] = A[b, t]
        for step in range(3):
            if t >= 1 << step:
                S[t] = S[t] + S[t - (1 << step)]
        C[b, t] = S[t]
    """)
    assert_array_equal(result(script, checked=checked), A.cumsum(axis=1))


def test_all_threads_read_an_element_of_global_memory_before_they_all_write_it():
    script = kernel("""
        mine[0] = C[b, 0]
        if t > 0:
            C[b, t] = mine[0] + t
        C[b, 0] = mine[0] + 100
    """)
    assert result(script).tolist() == [[100, 1, 2, 3, 4, 5, 6, 7]] * 3


def test_blocks_cannot_wait_for_each_other():
    error, line = refused(kernel('C[b, t] = A[b, t]\nT.tvm_storage_sync("global")\n'))
    assert (error.code, line) == ("cannot-compile", 'T.tvm_storage_sync("global")')


def test_every_thread_runs_all_of_a_device_entry_until_it_returns():
    script = """
        @T.prim_func
        def main(A: T.Buffer((3, 8), "int32"), C: T.Buffer((3, 8), "int32")):
            T.device_entry()
            total: T.int32 = 100
            b = T.cta_id([3])
            S = T.alloc_shared((8,), "int32")
            x, y = T.thread_id([4, 2])
            S[y * 4 + x] = A[b, y * 4 + x]
            T.cuda.cta_sync()
            if x == 3:
                T.thread_return()
            total += S[7 - y * 4 - x]
            C[b, y * 4 + x] = total
    """
    assert_array_equal(result(script), (A[:, ::-1] + 100) * (np.arange(8) % 4 != 3))
