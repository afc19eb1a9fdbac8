"""Products of three factors, and products of a matrix with its own transpose."""

import numpy as np
import pytest

import tvmscript_tx as tx
from tests.tir.autoschedule.comparing import assert_same_values, numbers, parse
from tvmscript_tx.driver.compile import stage_text
from tvmscript_tx.target.record import target_for
from tvmscript_tx.tir.autoschedule.scheduler import schedule_function

BLOCK = """
    for i, j, k in T.grid({rows}, {columns}, {terms}):
        with T.sblock("Y"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                Y[vi, vj] = {first}
            Y[vi, vj] = Y[vi, vj] + {term}
"""


def product(term, rows="n", columns="m", terms=45, first="0"):
    return BLOCK.format(term=term, rows=rows, columns=columns, terms=terms, first=first)


def report(body, arguments):
    return " ".join(map(str, schedule_function(parse(body, arguments), target_for("haswell")).report))


def three_factors(dtype="float32"):
    shapes = {"Y": (37, 53), "A": (37, 45), "B": (45, 53), "S": (45,)}
    return {name: numbers(*shape, dtype=dtype) for name, shape in shapes.items()}


@pytest.mark.parametrize(
    ("term", "dtype"),
    [("A[vi, vk] * B[vk, vj] * S[vk] * 0.5", "float32"), ("A[vi, vk] * B[vk, vj] * A[vi, 44 - vk]", "int32")],
)
def test_factors_are_regrouped_into_two_operands(term, dtype):
    body, arguments = product(term), three_factors(dtype)
    assert "contraction" in report(body, arguments)
    assert "regrouped" in report(body, arguments)
    assert_same_values(body, **arguments)


@pytest.mark.parametrize("scale", [2.0**100, 2.0**-100])
def test_no_regrouped_product_overflows_or_underflows(scale):
    arguments = three_factors()
    for name, factor in ("A", scale), ("B", 1 / scale), ("S", scale):
        arguments[name] *= np.float32(factor)
    assert_same_values(product("A[vi, vk] * B[vk, vj] * S[vk]"), **arguments)


def test_a_plain_loop_keeps_its_factors_as_written():
    body = """
    for i, j, k in T.grid(n, m, 45):
        Y[i, j] = Y[i, j] + A[i, k] * B[k, j] * S[k]
    """
    assert "regrouped" not in report(body, three_factors())


EPILOGUE = """
    for i, j in T.grid({0}, {0}):
        Y[i, j] = Y[i, j] * 2 + A[i, 0]
"""


@pytest.mark.parametrize(
    ("size", "terms", "term"),
    [
        ("n", 45, "A[vi, vk] * A[vj, vk]"),
        (336, 45, "B[vk, vj] * B[vk, vi]"),
        (331, 2100, "A[vi, vk] * A[vj, vk]"),
    ],
)
def test_half_of_a_symmetric_product_is_mirrored(size, terms, term):
    body = product(term, size, size, terms) + EPILOGUE.format(size)
    arguments = {"unused": numbers(331 if size == "n" else 2)}  # The first array's sizes are symbolic.
    arguments |= {"Y": numbers(336, 336), "A": numbers(336, terms), "B": numbers(terms, 336)}
    assert "mirrored" in report(body, arguments)
    assert_same_values(body, **arguments)


@pytest.mark.parametrize(
    "changes",
    [
        {"term": "A[vi, vk] * A[vj, 44 - vk]"},
        {"term": "A[vi, vk] * B[vj, vk]"},
        {"term": "(A[vi, vk] - A[vj, vk])"},
        {"first": "A[vi, 0]"},
        {"columns": 330},
    ],
    ids=str,
)
def test_a_product_that_is_nearly_symmetric_is_computed_whole(changes):
    body = product(**{"term": "A[vi, vk] * A[vj, vk]", "rows": 331, "columns": 331} | changes)
    arguments = {"unused": numbers(2), "Y": numbers(331, 331), "A": numbers(331, 45), "B": numbers(331, 45)}
    assert "contraction" in report(body, arguments)
    assert "mirrored" not in report(body, arguments)


def test_few_results_of_long_sums_are_computed_in_place():
    function = tx.parse("""
@T.prim_func(s_tir=True)
def main(Y: T.Buffer(("n", "n"), "float32"), A: T.Buffer(("parts", "n", "m"), "float32")):
    T.func_attr({"tirx.noalias": True})
    parts, n, m = T.int64(), T.int64(), T.int64()
    for i, j, p, k in T.grid(n, n, parts, m):
        with T.sblock("Y"):
            vi, vj, vp, vk = T.axis.remap("SSRR", [i, j, p, k])
            with T.init():
                Y[vi, vj] = 0.0
            Y[vi, vj] = Y[vi, vj] + A[vp, vi, vk] * A[vp, vj, vk]
""")
    assert "32 results, nothing is packed" in stage_text(function, "scheduled")
    main = tx.compile(function)
    for rows in 3, 5, 6:
        y, a = numbers(rows, rows), numbers(2, rows, 70_001)
        main(y, a)
        np.testing.assert_array_equal(y, (a @ a.mT).sum(0))
