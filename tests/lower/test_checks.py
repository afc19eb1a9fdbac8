import numpy as np
import pytest

from tests.lower.support import compiled, lowered, numbers
from tvmscript_tx import ir
from tvmscript_tx.lower.intrinsics import FAIL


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
