"""Conditions around a sum, and totals that are named before they are stored."""

import numpy as np
import pytest

from tests.tir.autoschedule.comparing import assert_same_error, assert_same_values, numbers
from tests.tir.autoschedule.test_spellings import operands, report

GUARDED_PRODUCT = """
    for i, j in T.grid(n, 45):
        if {}:
            for k in range(m):
                C[i, j] += A[i, k] * B[k, {}]"""


def test_a_triangular_product_is_tiled_and_leaves_the_other_results_as_they_were():
    body, arguments = GUARDED_PRODUCT.format("j <= i", "j"), operands()
    arguments["B"][3, 44], arguments["C"][0] = np.inf, -0.0
    assert "contraction" in report(body, **arguments)
    assert_same_values(body, **arguments)


@pytest.mark.filterwarnings("ignore:.*buffer-overrun")
def test_a_guard_for_each_result_still_keeps_an_index_in_bounds():
    assert_same_values(GUARDED_PRODUCT.format("j <= i and j < 44", "j + 1"), **operands())
    assert_same_error(IndexError, GUARDED_PRODUCT.format("j > i", "j + 1"), **operands())


@pytest.mark.parametrize("test", ["i == j", "i % 64 == 0", "i < j + 2 and j < i + 2"])
def test_a_guard_that_seldom_holds_still_skips_its_loop(test):
    body = GUARDED_PRODUCT.format(test, "j")
    assert "a condition skips most of its iterations" in report(body, **operands())
    assert_same_values(body, **operands())


@pytest.mark.parametrize(("second", "is_vectorised"), [("Q[v]", True), ("S[v]", False)])
def test_two_totals_may_be_named_before_either_is_stored(second, is_vectorised):
    body = f"""
    for i, k in T.grid(n, m):
        with T.sblock("moments"):
            v, r = T.axis.remap("SR", [i, k])
            with T.init():
                S[v] = T.float32(0)
                Q[v] = T.float32(0)
            first: T.float32 = S[v] + A[v, r]
            second: T.float32 = {second} + A[v, r] * A[v, r]
            S[v] = first
            Q[v] = second"""
    arguments = {"A": numbers(37, 50), "S": numbers(37), "Q": numbers(37)}
    assert ("along its terms" in report(body, **arguments)) == is_vectorised
    assert_same_values(body, **arguments)
