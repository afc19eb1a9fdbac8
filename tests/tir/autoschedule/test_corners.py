"""Programs at the edge of what may be reordered: each must behave as its loops do when run as written."""

import random

import ml_dtypes  # noqa: F401  (It gives NumPy the narrow float types.)
import numpy as np
import pytest

from tests.tir.autoschedule import programs
from tests.tir.autoschedule.comparing import assert_same_error, assert_same_values, numbers, parse
from tvmscript_tx.driver.compile import stage_text

# Some programs overrun a buffer, or read new memory, on purpose.
pytestmark = pytest.mark.filterwarnings("ignore:(?s).*(buffer-overrun|never-written)")


def test_a_scalar_in_the_index_of_a_store_keeps_its_value():
    body = """
    column = 2
    for i in range(n):
        B[i, column] = A[i, column] + 1
    """
    assert_same_values(body, A=numbers(50, 4), B=numbers(50, 4))


def test_a_temporary_in_the_index_of_a_store_is_still_filled():
    body = """
    P = T.alloc_buffer((n,), "int32")
    for i in range(n):
        P[i] = L[i]
    for i in range(n):
        B[i, P[i]] = 9
    for i in range(n):
        C[i] = P[i]
    """
    assert_same_values(body, B=numbers(50, 4), L=numbers(50, dtype="int32"), C=numbers(50, dtype="int32"))


def test_a_hash_of_the_loop_variable_wraps_in_int32():
    body = """
    for i in range(n):
        state = i * 1103515245 + 12345
        high = state // 65536
        B[i] = high
    """
    assert_same_values(body, B=numbers(50, dtype="int32"))


def test_a_hash_of_a_parameter_wraps_in_int32():
    body = """
    state = seed * 1103515245 + 12345
    for i in range(n):
        B[i] = T.Select(state + i < 0, 1, 2)
    """
    assert_same_values(body, B=numbers(50, dtype="int32"), seed=2)


def test_a_scalar_can_size_a_temporary():
    body = """
    half = n // 2
    P = T.alloc_buffer((half, 2), "float32")
    for i, j in T.grid(half, 2):
        P[i, j] = A[i * 2 + j]
    for i, j in T.grid(half, 2):
        B[j * half + i] = P[i, j]
    """
    assert_same_values(body, A=numbers(50), B=numbers(50))


def test_a_view_sized_by_a_scalar_still_shares_its_memory():
    body = """
    length = n
    if n > 0:
        V = T.decl_buffer((length,), "float32", data=A.data)
        for i in range(1, n):
            V[i] = A[i - 1] + 1
    """
    assert_same_values(body, checked=False, A=numbers(50))


def test_a_plain_sum_of_bfloat16_rounds_at_each_store():
    body = """
    for i, k in T.grid(n, m):
        B[i] = B[i] + A[i, k]
    """
    terms = np.random.default_rng(0).normal(size=(20, 33)).astype("bfloat16")
    assert_same_values(body, checked=False, A=terms, B=numbers(20, dtype="bfloat16"))


def test_a_maximum_works_in_a_float_type_without_infinity():
    body = """
    for i, k in T.grid(n, m):
        B[i] = T.max(B[i], A[i, k])
    """
    dtype = "float8_e4m3fn"
    assert_same_values(body, checked=False, A=numbers(20, 33, dtype=dtype), B=numbers(20, dtype=dtype))


def test_a_loop_whose_moving_view_lands_on_one_element_stays_serial():
    body = """
    for i in range(n):
        with T.sblock("window"):
            vi = T.axis.spatial(n, i)
            S = T.match_buffer(A[n - vi : 2 * n - vi], (n,), "float32")
            S[vi] = S[vi] + B[vi]
    """
    assert "T.parallel" not in stage_text(parse(body, {"B": numbers(5), "A": numbers(10)}), "scheduled")


def test_all_of_an_init_runs_before_any_update():
    body = """
    for i, k in T.grid(n, 1):
        with T.sblock("pair"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                S[vi] = 0
                Q[vi] = 1
            S[vi] = S[vi] + Q[vi]
            Q[vi] = Q[vi] + A[vi, vk]
    """
    assert_same_values(body, S=numbers(50), Q=numbers(50), A=numbers(50, 1))


def test_a_block_with_no_terms_leaves_a_temporary_as_it_was():
    body = """
    P = T.alloc_buffer((n,), "float32")
    for i in range(n):
        P[i] = 5
    for i, k in T.grid(n, m):
        with T.sblock("sum"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                P[vi] = 0
            P[vi] = P[vi] + A[vi, vk]
    for i in range(n):
        P[i] = P[i] * 2
    for i in range(n):
        B[i] = P[i]
    """
    assert_same_values(body, A=numbers(50, 0), B=numbers(50))


def test_a_sum_with_no_terms_does_not_touch_its_result():
    body = """
    for k in range(n):
        B[0] = B[0] + A[k]
    """
    assert_same_values(body, A=numbers(0), B=numbers(0))


def test_a_product_with_no_columns_does_not_read_its_rows():
    body = """
    for i, j, k in T.grid(n, columns, m):
        C[i, j] += T.abs(A[i + 1, k]) * T.abs(B[k, j + 1])
    """
    assert_same_values(body, A=numbers(9, 5), B=numbers(5, 9), C=numbers(9, 9), columns=0)


@pytest.mark.parametrize("outer", ["for i in range(groups):", "for i in range(n):\n        if groups > 0:"])
def test_the_length_of_a_loop_that_is_never_reached_is_not_computed(outer):
    body = f"""
    {outer}
            for j in range(m // groups):
                A[i, j] = 1
    """
    assert_same_values(body, A=numbers(5, 9), groups=0)


def test_the_left_side_of_an_and_still_guards_an_operand_of_a_product():
    body = """
    for i, j, k in T.grid(n, n, m + 1):
        C[i, j] += T.Cast("int32", (k < m and A[i, k] > 0) and B[k, j] > 0)
    """
    assert_same_values(body, A=numbers(9, 5), B=numbers(5, 9), C=numbers(9, 9, dtype="int32"))


def test_buffers_of_handles_can_be_copied():
    body = """
    P = T.alloc_buffer((n,), "handle")
    Q = T.alloc_buffer((n,), "handle")
    for i in range(n):
        Q[i] = P[i]
    for i in range(n):
        A[i] = 7
    """
    assert_same_values(body, checked=False, A=numbers(5))


def test_a_scalar_total_does_not_grow_larger_than_any_array():
    body = """
    for i, j in T.grid(n, n):
        dot = T.float32(0)
        for k in range(3):
            dot += X[i, k] * X[j, k]
        S[i] += dot
    """
    function = parse(body, {"S": numbers(5), "X": numbers(5, 3)})
    assert "would need a large temporary" in stage_text(function, "scheduled")


def test_checked_mode_finds_a_bad_read_whose_value_is_not_chosen():
    body = """
    for i in range(n):
        following = A[i + 1]
        B[i] = following if i < n - 1 else T.float32(0)
    """
    assert_same_error(IndexError, body, A=numbers(50), B=numbers(50))


def test_checked_mode_finds_a_bad_read_in_the_unused_part_of_a_temporary():
    body = """
    P = T.alloc_buffer((n,), "float32")
    for i in range(n):
        P[i] = A[i + 1]
    for i in range(n):
        B[i] = P[i // 2]
    """
    assert_same_error(IndexError, body, A=numbers(50), B=numbers(50))


def test_checked_mode_reports_a_buffer_inside_a_loop_with_its_own_shape():
    body = """
    for i in range(n):
        P = T.alloc_buffer((m,), "float32")
        for j in range(m):
            P[j] = A[i, j]
        for j in range(m):
            B[i, j] = P[j + 1]
    """
    assert_same_error(IndexError, body, A=numbers(9, 5), B=numbers(9, 5))


def test_a_division_by_zero_raises_though_its_value_is_not_chosen():
    body = """
    for i in range(n):
        quotient = 7 // D[i]
        B[i] = quotient if D[i] != 0 else 0
    """
    assert_same_error(ZeroDivisionError, body, D=numbers(50, dtype="int32"), B=numbers(50, dtype="int32"))


@pytest.mark.parametrize("rows", [50, 48])
def test_a_short_product_stored_from_its_registers_stays_within_its_rows(rows):
    p = programs.Program(random.Random(rows))
    p.sizes.update(b=3, i=rows, j=192, k=20)
    term = f"{p.param('a', 'bik')} * {p.param('x', 'bjk')}"
    out, raw = p.param("out", "bij"), p.temporary("raw", "bij")
    p.stage(raw, "bij", term, "k", init="1")
    p.stage(out, "bij", f"{out} + {raw} + {p.param('bias', 'i')}")
    programs.assert_same_as_written(p.text(), p.arguments())


def test_statements_of_one_nest_store_in_different_orders():
    body = """
    for i, j in T.grid(m, m):
        B[i, j] = A[i, j]
        C[j, i] = A[i, j] * 2
    for i, j in T.grid(m, m):
        D[j, i] = C[j, i] + 1
        E[i, j] = D[j, i] * 3
    """
    assert_same_values(body, **{name: numbers(70, 70) for name in "ABCDE"})
