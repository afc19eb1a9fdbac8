import numpy as np
import pytest

from tests.tir.transform.support import compiled, lowered, numbers
from tvmscript_tx import ir
from tvmscript_tx.tir.transform.intrinsics import FAIL


@pytest.mark.parametrize("loop", ["range", "T.parallel", "T.vectorized", "T.unroll"])
def test_a_bad_index_names_the_buffer_the_index_the_shape_and_the_line(loop):
    run = compiled(
        f"""
        @T.prim_func
        def main(A: T.Buffer((3, 5), "float32"), at: T.Buffer((4,), "int32"), C: T.Buffer((4,), "float32")):
            for i in {loop}(4):
                C[i] = A[1, at[i]]
        """,
        checked=True,
    )
    a, c = numbers(3, 5), np.zeros(4, "float32")
    for bad in 5, -1:
        with pytest.raises(IndexError, match=rf"`A\[1, {bad}\]` is outside the shape \(3, 5\) at .*:4$"):
            run(a, np.array([0, 1, bad, 2], "int32"), c)
    run(a, np.array([0, 1, 4, 2], "int32"), c)
    assert list(c) == list(a[1, [0, 1, 4, 2]])


def test_checks_that_can_be_proved_are_dropped():
    script = """
        @T.prim_func
        def main(a: T.handle, c: T.handle):
            n = T.int32()
            A = T.match_buffer(a, (n,), "float32")
            C = T.match_buffer(c, (n,), "float32")
            for tile, lane in T.grid((n + 7) // 8, 8):
                if tile * 8 + lane < n:
                    C[tile * 8 + lane] = T.if_then_else(tile * 8 + lane > 0, A[tile * 8 + lane - SHIFT], 0.0)
    """

    def checks(shift):
        function = lowered(script.replace("SHIFT", shift), checked=True)
        return sum(call.op is FAIL for call in ir.find(function, ir.Call))

    assert (checks("1"), checks("2")) == (0, 1)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("A[T.ramp(k, 1, 4)] = T.Broadcast(T.float32(0), 4)", r"`A\[9\]` is outside the shape \(8,\)"),
        ('V = T.decl_buffer((9, 2), "float32", data=A.data); V[k, 0] = 0.0', "outside the memory of `A`"),
        (
            'with T.sblock("b"): V = T.match_buffer(A[1:4], (3,), offset_factor=1); V[k] = 0.0',
            r"`V\[6\]` is outside the shape \(3,\)",
        ),
    ],
)
def test_vectors_and_views_are_checked(body, message):
    script = f"""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((8,), "float32"), k: T.int32):
            {body}
    """
    run = compiled(script, checked=True)
    run(numbers(8), 2)
    with pytest.raises(IndexError, match=message):
        run(numbers(8), 6)


@pytest.mark.parametrize(
    "pointer",
    ["T.address_of(A[at[0]])", 'A.access_ptr("w", offset=4)', "T.handle_add_byte_offset(A.data, 16)"],
)
def test_a_view_at_any_pointer_into_a_buffer_stays_within_that_buffer(pointer):
    script = f"""
        @T.prim_func
        def main(A: T.Buffer((8,), "float32"), at: T.Buffer((1,), "int32"), k: T.int32):
            start: T.let = {pointer}
            V = T.decl_buffer((8,), "float32", data=start)
            W = T.decl_buffer((8,), "float32", data=V.data)
            W[k] = 1.0
    """
    run, a, at = compiled(script, checked=True), np.zeros(9, "float32"), np.array([4], "int32")
    run(a[:8], at, 3)
    with pytest.raises(IndexError, match=r"`W\[4\]` is outside the memory of `A`"):
        run(a[:8], at, 4)
    assert a.tolist() == [0] * 7 + [1, 0]


def test_a_view_of_a_reversed_array_lies_below_its_data():
    script = """
        @T.prim_func
        def main(a: T.handle, k: T.int32) -> T.float32:
            step = T.int32()
            A = T.match_buffer(a, (4,), "float32", strides=(step,))
            V = T.decl_buffer((5,), "float32", data=A.data, strides=(step,))
            return V[k]
    """
    run, a = compiled(script, checked=True), numbers(4)
    assert [run(a[::-1], 3), run(a, 3)] == [a[0], a[3]]
    for view in a, a[::-1]:
        with pytest.raises(IndexError, match="outside the memory of `A`"):
            run(view, 4)


def test_the_last_terms_of_a_long_condition_still_prove_a_check():
    script = f"""
        @T.prim_func
        def main(A: T.Buffer((8,), "int32"), k: T.int32) -> T.bool:
            return {" and ".join(f"A[0] != {n}" for n in range(40))} and k >= 0 and k < 8 and A[k] > 0
    """
    assert not any(call.op is FAIL for call in ir.find(lowered(script, checked=True), ir.Call))


def test_a_checked_gather_and_scatter_stay_vectors_and_skip_the_lanes_that_are_off():
    script = """
        @T.prim_func
        def main(A: T.Buffer((16,), "float32"), at: T.Buffer((8,), "int32"), C: T.Buffer((8,), "float32")):
            for i in T.vectorized(8):
                if at[i] >= 0:
                    C[at[i]] = A[at[i] * 2]
    """
    assert not any(ir.find(lowered(script, checked=True), ir.For))
    run, a, c = compiled(script), numbers(16), np.zeros(8, "float32")
    run(a, np.int32([1, -1, 2, -(2**31), 7, -9, -1, -1]), c)
    assert c.tolist() == [0, a[2], a[4], 0, 0, 0, 0, a[14]]
    with pytest.raises(IndexError, match=r"`C\[9\]` is outside the shape \(8,\) at .*:5$"):
        run(a, np.int32([1, -1, 2, 9, 11, -9, -1, -1]), c)


def test_a_row_that_starts_where_data_says_is_still_contiguous():
    script = """
        @T.prim_func
        def main(A: T.Buffer((64,), "float32"), at: T.Buffer((1,), "int64"), C: T.Buffer((8,), "float32")):
            for i in T.vectorized(8):
                C[i] = A[at[0] + i]
    """
    loads = ir.find(lowered(script, checked=True), ir.BufferLoad)
    assert [type(each.indices[0]) for each in loads if each.buffer.name == "A"] == [ir.Ramp]


def test_the_scheduler_does_not_trust_a_view_that_is_larger_than_its_memory():
    script = """
        @T.prim_func
        def main(A: T.Buffer((5000,), "float32")):
            V = T.decl_buffer((100, 100), "float32", data=A.data)
            for i, j in T.grid(100, 100):
                V[i, j] = 1.0
    """
    with pytest.raises(IndexError, match="outside the memory of `A`"):
        compiled(script, schedule=True)(np.zeros(10000, "float32")[:5000])


def test_a_view_is_checked_where_it_is_passed_and_where_it_is_indexed():
    run = compiled("""
        @I.ir_module
        class Module:
            @T.prim_func(private=True)
            def clear(V: T.Buffer((4,), "float32")):
                V[3] = 0.0

            @T.prim_func
            def main(A: T.Buffer((8,), "float32"), at: T.int32, size: T.int64):
                V = T.decl_buffer((4,), "float32", data=T.address_of(A[at]))
                Module.clear(V)
                W = T.decl_buffer((size,), "float32", data=A.data)
                W[size - 1] = 0.0
    """)
    run(a := np.ones(8, "float32"), 4, 1)
    assert a.tolist() == [0, 1, 1, 1, 1, 1, 1, 0]
    with pytest.raises(IndexError, match=r"`V` is outside the memory of `A`.* at .*:10$"):
        run(a, 5, 1)
    with pytest.raises(IndexError, match="outside the memory of `A`"):
        run(a, 4, 9)


def test_an_operator_names_the_line_of_its_bad_index():
    run = compiled("""
        @R.function
        def main(table: R.Tensor((4, 3), "float32"), tokens: R.Tensor((2,), "int64")):
            rows = R.take(table, tokens, axis=0)
            return R.add(rows, rows)
    """)
    with pytest.raises(IndexError, match=r"index 4 is outside an axis of length 4 at .*:3$"):
        run(numbers(4, 3), np.int64([0, 4]))
