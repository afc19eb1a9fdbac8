"""What the scheduler does to a script, what it leaves alone, and what it must never change."""

import platform
import random
import textwrap

import numpy as np
import pytest

import tvmscript_tx as tx
from tests.tir.autoschedule import programs
from tvmscript_tx.driver.compile import stage_text
from tvmscript_tx.target.record import runnable_target
from tvmscript_tx.tir.autoschedule.report import Strategy
from tvmscript_tx.tir.autoschedule.scheduler import schedule_function

SQUARE = 'T.Buffer((100, 100), "float32")'


def script(body, params=f"A: {SQUARE}, B: {SQUARE}, C: {SQUARE}", noalias=True):
    promise = '    T.func_attr({"tirx.noalias": True})\n' * noalias
    return f"@T.prim_func(s_tir=True)\ndef main({params}):\n{promise}" + textwrap.indent(
        textwrap.dedent(body), "    "
    )


def report(text):
    return "\n".join(
        line for line in stage_text(tx.parse(text), "scheduled").splitlines() if line.startswith("# ")
    )


def whole_numbers(*shapes):
    rng = np.random.default_rng(0)
    return [rng.integers(-3, 4, shape).astype("float32") for shape in shapes]


PRODUCT = """
for i, j in T.grid(100, 100):
    total = T.float32(0)
    for k in range(100):
        total += A[i, k] * B[k, j]
    C[i, j] = T.max(total, 0)
"""


def test_a_product_with_a_scalar_total_is_tiled_and_keeps_its_epilogue():
    text = script(PRODUCT)
    assert "total: contraction" in report(text) and "C: applied to the results" in report(text)
    a, b, c = whole_numbers(*[(100, 100)] * 3)
    tx.compile(tx.parse(text))["main"](a, b, c)
    np.testing.assert_array_equal(c, np.maximum(a @ b, 0))


def test_overlapping_arguments_get_the_loops_as_written():
    function = tx.parse(
        script(PRODUCT.replace("T.max(total, 0)", "T.min(T.max(total, -3), 3)"), noalias=False)
    )
    results = []
    for schedule in False, True:
        a, b = whole_numbers((100, 100), (100, 100))
        tx.compile(function, schedule=schedule)["main"](a, b, a)
        results.append(a)
    np.testing.assert_array_equal(*results)


def test_a_plain_loop_keeps_the_order_of_its_sum():
    text = script(
        """
        for i in range(70):
            S[i] = 0
            for k in range(3000):
                S[i] += X[i, k]
        """,
        'X: T.Buffer((70, 3000), "float32"), S: T.Buffer((70,), "float32")',
    )
    x = np.random.default_rng(0).standard_normal((70, 3000)).astype("float32")
    sums = np.empty(70, "float32")
    tx.compile(tx.parse(text))["main"](x, sums)
    np.testing.assert_array_equal(sums, np.cumsum(x, axis=1)[:, -1])


TOTAL = script(
    """
    n = T.int32()
    X = T.match_buffer(x, (n,), "float32")
    for k in range(n):
        with T.sblock("sum"):
            vk = T.axis.reduce(n, k)
            with T.init():
                S[()] = 0
            S[()] += X[vk]
    """,
    'x: T.handle, S: T.Buffer((), "float32")',
)


def test_a_long_sum_has_the_same_bits_on_any_number_of_threads():
    x, sums = np.random.default_rng(0).standard_normal(3_000_001).astype("float32"), set()
    for threads in 1, 2, None:
        total = np.zeros((), "float32")
        tx.compile(tx.parse(TOTAL), threads=threads)["main"](x, total)
        sums.add(float(total))
    assert "partial results" in report(TOTAL)
    assert list(sums) == [pytest.approx(x.sum(dtype="float64"), abs=0.05)]


def test_an_empty_reduction_block_stores_nothing():
    total = np.full((), 7, "float32")
    tx.compile(tx.parse(TOTAL))["main"](np.zeros(0, "float32"), total)
    assert total == 7


DEPENDENT = {
    "a recurrence along rows": """
        for i, j in T.grid(100, 99):
            A[i, j + 1] = T.min(A[i, j] + B[i, j], 9)
    """,
    "a wavefront": """
        for i, j in T.grid(99, 99):
            A[i + 1, j] = T.min(A[i, j + 1] + B[i, j], 9)
    """,
    "a transpose in place": """
        for i, j in T.grid(100, 100):
            A[i, j] = A[j, i] + 1
    """,
    "colliding stores": """
        for i, j in T.grid(50, 50):
            for k in range(9):
                C[i + j, k] = A[i, k] + j
    """,
    "a scatter": """
        for i, j in T.grid(100, 100):
            C[T.Cast("int32", A[i, j]) + 3, 0] += B[i, j]
    """,
    "a scalar carried between rows": """
        last = T.float32(0)
        for i in range(100):
            for j in range(100):
                C[i, j] = last + A[i, j]
            last = B[i, 0]
    """,
    "an input overwritten before its copy is read": """
        t = T.alloc_buffer((100, 100), "float32")
        for i, j in T.grid(100, 100):
            t[i, j] = A[i, j]
        for i, j in T.grid(100, 100):
            A[i, j] = t[j, i]
        for i, j in T.grid(100, 100):
            C[i, j] = t[i, j]
    """,
    "a view of what is written": """
        V = T.decl_buffer((10000,), "float32", data=A.data)
        for i, j in T.grid(100, 100):
            A[i, j] = V[9999 - i * 100 - j] + 1
    """,
    "time steps": """
        for t in range(3):
            for i, j in T.grid(98, 98):
                B[i + 1, j + 1] = A[i, j + 1] - A[i + 2, j]
            for i, j in T.grid(100, 100):
                A[i, j] = B[i, j]
    """,
    "an early exit": """
        for i, j in T.grid(100, 100):
            if A[i, j] == 3:
                break
            C[i, j] = T.floor(B[i, j])
    """,
}


@pytest.mark.parametrize("body", DEPENDENT.values(), ids=DEPENDENT)
def test_dependences_are_kept(body):
    programs.assert_same_as_written(script(body), whole_numbers(*[(100, 100)] * 3))


def test_checked_mode_still_names_the_buffer_and_index_as_written():
    text = script(
        "for i, j in T.grid(100, 100):\n    C[i, j] = A[i, j + d]", f"A: {SQUARE}, C: {SQUARE}, d: T.int32"
    )
    with pytest.raises(IndexError, match=r"A\[0, 100\]"):
        tx.compile(tx.parse(text), checked=True, threads=1)["main"](*whole_numbers((100, 100), (100, 100)), 1)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="runs x86-64 code")
@pytest.mark.parametrize("kind", ["contraction", "convolution", "reduction", "pipeline"])
def test_results_are_right_with_only_sse2(kind):
    program = getattr(programs, kind)(random.Random(100))
    programs.assert_same_as_written(program.text(), program.arguments(), cpu="x86-64")


@pytest.mark.parametrize(
    ("cpu", "instruction", "register"), [("skylake-avx512", "vfmadd", "zmm"), ("neoverse-n1", "fmla", ".4s")]
)
def test_tiles_use_the_widest_vectors_of_the_target(cpu, instruction, register):
    lines = stage_text(tx.parse(script(PRODUCT)), "asm", cpu=cpu).splitlines()
    assert sum(instruction in line and register in line for line in lines) >= 16


def test_the_report_is_a_record_for_each_block():
    remarks = schedule_function(tx.parse(script(PRODUCT)), runnable_target(None)).report
    assert {(each.block, each.strategy, each.span.line) for each in remarks} == {
        ("total", Strategy.INITIALIZER, 6),
        ("total", Strategy.CONTRACTION, 8),
        ("C", Strategy.EPILOGUE, 9),
    }
