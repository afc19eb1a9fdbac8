"""Atomic operations, from parallel loops and from kernels."""

import ml_dtypes  # noqa: F401  Gives NumPy `bfloat16`.
import numpy as np
import pytest

import tvmscript_tx as tx


def compiled(text, **options):
    return tx.compile(tx.parse(text), **options)["main"]


HISTOGRAM = """
@T.prim_func
def main(X: T.Buffer(({count},), "int32"), H: T.Buffer((4,), "{dtype}")):
    for i in T.parallel({count}):
        {statement}
"""


@pytest.mark.parametrize(
    ("dtype", "count"),
    [("int32", 400_000), ("uint8", 400_000), ("float64", 400_000), ("float16", 4000), ("bfloat16", 800)],
)
def test_no_addition_of_a_parallel_loop_is_lost(dtype, count):
    statement = "T.atomic_add(T.address_of(H[X[i]]), 1)"
    x, counts = np.arange(count, dtype="int32") % 4, np.zeros(4, dtype)
    compiled(HISTOGRAM.format(count=count, dtype=dtype, statement=statement), threads=4)(x, counts)
    np.testing.assert_array_equal(counts, np.full(4, count // 4).astype(dtype))


@pytest.mark.parametrize("pointer", ["H.data", "H", 'H.access_ptr("rw")'])
def test_the_term_takes_the_dtype_that_the_pointer_points_at(pointer):
    counts = np.zeros(4, "float32")
    text = HISTOGRAM.format(count=3, dtype="float32", statement=f"T.cuda.atomic_add({pointer}, X[i])")
    compiled(text)(np.array([1, 2, 4], "int32"), counts)
    assert counts.tolist() == [7, 0, 0, 0]


def test_the_old_value_gives_each_thread_of_a_kernel_a_place_of_its_own():
    compact = compiled("""
@T.prim_func
def main(X: T.Buffer((4096,), "int32"), Y: T.Buffer((4096,), "int32"), N: T.Buffer((1,), "int32")):
    for block in T.thread_binding(64, thread="blockIdx.x"):
        for thread in T.thread_binding(64, thread="threadIdx.x"):
            if X[block * 64 + thread] % 3 == 0:
                Y[T.atomic_add(T.address_of(N[0]), 1)] = X[block * 64 + thread]
""")
    x, y, n = np.arange(4096, dtype="int32"), np.zeros(4096, "int32"), np.zeros(1, "int32")
    compact(x, y, n)
    np.testing.assert_array_equal(np.sort(y[: n[0]]), x[::3])


@pytest.mark.parametrize("dtype", ["int64", "float32"])
def test_a_swap_happens_only_where_the_expected_value_is(dtype):
    swap = compiled(f"""
@T.prim_func
def main(A: T.Buffer((3,), "{dtype}"), Old: T.Buffer((3,), "{dtype}")):
    for i in T.vectorized(3):
        Old[i] = T.cuda.atomic_cas(T.address_of(A[i]), T.{dtype}(2), T.{dtype}(9))
""")
    a, old = np.array([1, 2, 3], dtype), np.zeros(3, dtype)
    swap(a, old)
    assert (a.tolist(), old.tolist()) == ([1, 9, 3], [1, 2, 3])


def test_the_element_is_checked_as_that_of_a_store_is():
    text = HISTOGRAM.format(count=2, dtype="int32", statement="T.atomic_add(T.address_of(H[X[i]]), 1)")
    histogram, counts = compiled(text, checked=True), np.zeros(4, "int32")
    with pytest.raises(IndexError, match=r"`H\[4\]` is outside the shape \(4,\)"):
        histogram(np.array([0, 4], "int32"), counts)
    counts.flags.writeable = False
    with pytest.raises(ValueError, match="H is read-only"):
        histogram(np.array([0, 1], "int32"), counts)


def test_a_vector_cannot_be_added_at_once():
    text = HISTOGRAM.format(count=1, dtype="int32", statement="T.atomic_add(H.data, T.Broadcast(1, 4))")
    with pytest.raises(tx.ScriptError, match="takes one integer or float, not `int32x4`"):
        compiled(text)
