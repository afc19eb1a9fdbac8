import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.tir.transform.support import compiled

LOOPS = pytest.mark.parametrize("loop", ["range", "T.vectorized"])


def applied(expressions, a, b, result, loop):
    """Each expression of `a` and `b`, element by element."""
    stores = "; ".join(f"C[{row}, i] = {text}" for row, text in enumerate(expressions))
    run = compiled(f"""
        @T.prim_func
        def main(
            A: T.Buffer(({len(a)},), "{a.dtype}"),
            B: T.Buffer(({len(a)},), "{b.dtype}"),
            C: T.Buffer(({len(expressions)}, {len(a)}), "{result}"),
        ):
            for i in {loop}({len(a)}):
                a: T.let = A[i]
                b: T.let = B[i]
                {stores}
    """)
    run(a, b, c := np.zeros((len(expressions), len(a)), result))
    return c


def pairs(left, right, dtype):
    return (np.array(side, dtype) for side in zip(*itertools.product(left, right), strict=True))


@LOOPS
@pytest.mark.parametrize("dtype", ["int8", "int32", "int64"])
def test_division_is_pythons_and_the_least_integer_over_minus_one_wraps(loop, dtype):
    limits = np.iinfo(dtype)
    a, b = pairs([limits.min, -7, 6, limits.max], [-1, -2, 3, limits.min], dtype)
    three, four = f"T.{dtype}(3)", f"T.{dtype}(4)"
    texts = ["a // b", "a % b", "T.truncmod(a, b)", f"a // {three}", f"a % {three}", f"a // {four}"]
    with np.errstate(over="ignore"):
        assert_array_equal(
            applied(texts, a, b, dtype, loop), [a // b, a % b, np.fmod(a, b), a // 3, a % 3, a // 4]
        )


@LOOPS
def test_division_by_zero_raises_with_its_line(loop):
    with pytest.raises(ZeroDivisionError, match=r":10$"):
        applied(["a % b"], *pairs([1, 2], [1, 0], "uint16"), "uint16", loop)


@LOOPS
def test_a_shift_by_the_width_or_more_shifts_every_bit_out(loop):
    a, b = pairs([-5, 5], [1, 32, 100, -1], "int32")
    left, right = applied(["a << b", "a >> b"], a, b, "int32", loop)
    assert list(left) == [-10, 0, 0, 0, 10, 0, 0, 0]
    assert list(right) == [-3, -1, -1, -1, 2, 0, 0, 0]


@LOOPS
def test_a_float_out_of_range_becomes_the_nearest_integer(loop):
    a = np.array([np.nan, np.inf, -1e20, -2.9, 255.9, 2**31], "float32")
    signed, byte = applied(['T.Cast("int32", a)', 'T.Cast("uint8", a)'], a, a, "int64", loop)
    assert list(signed) == [0, 2**31 - 1, -(2**31), -2, 255, 2**31 - 1]
    assert list(byte) == [0, 255, 0, 0, 255, 255]


@LOOPS
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_min_and_max_pass_on_nan_from_either_side(loop, dtype):
    a, b = pairs(*[[np.nan, -np.inf, -1, 2]] * 2, dtype)
    found = applied(["T.min(a, b)", "T.max(a, b)", f"T.max(a, T.{dtype}(0))", "a != b"], a, b, dtype, loop)
    assert_array_equal(found, [np.minimum(a, b), np.maximum(a, b), np.maximum(a, 0), a != b])


@LOOPS
def test_each_float16_result_is_rounded_and_bfloat16_is_rounded_by_casts(loop):
    a, b = np.array([2048, 257], "float16"), np.array([1, 0.5], "float16")
    x, y = 'T.Cast("bfloat16", a)', 'T.Cast("bfloat16", b)'
    found = applied(["a + b - a", x, f"{x} + {y} - {x}"], a, b, "float32", loop)
    assert found.tolist() == [[0, 0.5], [2048, 256], [1, 0.5]]


@LOOPS
def test_any_byte_but_zero_is_true(loop):
    a, b = (side.view(bool) for side in pairs([0, 2], [0, 1], "uint8"))
    found = applied(["a and b", "a == b", "not a"], a, b, "bool", loop)
    assert found.view("uint8").tolist() == [[0, 0, 0, 1], [1, 0, 0, 1], [1, 1, 0, 0]]


@pytest.mark.parametrize(("count", "schedule"), [("n", False), ("50000", True)])
def test_a_hash_of_a_loops_variable_wraps_before_it_is_tested_or_used_as_an_index(count, schedule):
    script = f"""
        @T.prim_func
        def main(A: T.Buffer((10,), "int32"), C: T.Buffer((50000,), "int32"), n: T.int32):
            for i in range({count}):
                code = i * 1103515245
                code = code + 12345
                C[i] = T.if_then_else(code < 0, A[code % 10], -1)
    """
    compiled(script, schedule=schedule)(np.arange(10, dtype="int32"), c := np.zeros(50000, "int32"), 50000)
    codes = np.arange(50000, dtype="int32") * np.int32(1103515245) + np.int32(12345)
    assert_array_equal(c, np.where(codes < 0, codes % 10, -1))
