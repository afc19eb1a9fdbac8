"""Mistakes that would otherwise build something other than what the script says."""

import sys

import numpy as np
import pytest

import tvmscript_tx as tx
from tests.dialects.tir.support import GENERATIONS, build, refusal, run

IN_A_LOOP = "with T.sblock():\n    for i in range(2):\n        {}"


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (IN_A_LOOP.format("T.where(K[0] > 0)"), "misplaced"),
        (IN_A_LOOP.format("v = T.axis.spatial(2, i)"), "misplaced"),
        (IN_A_LOOP.format("with T.init(): pass"), "misplaced"),
        ("for i in range(2):\n    i = i + 1", "cannot-assign"),
        ("x: T.let = K[0]\nx += 1", "cannot-assign"),
        ("x: T.let = K[0]\nx: T.let = K[1]", "cannot-assign"),
        ("A[0] = T.pow(K[0], 2)", "type-mismatch"),
        ("A[0] = T.Select(K[0] > 0, A[0], K[0])", "type-mismatch"),
        ("assert K[0], 'text'", "type-mismatch"),
        ("with T.sblock():\n    T.where(K[0])", "type-mismatch"),
        ("B: T.Buffer((8,), 'int32') = A", "type-mismatch"),
        ("M[0][1] = 0.0", "wrong-indices"),
        ("A[0][1] = 0.0", "wrong-indices"),
    ],
)
def test_the_last_line_is_refused(body, code):
    diagnostic, line = refusal(body)
    assert (diagnostic.code, line) == (code, body.splitlines()[-1].strip())
    assert diagnostic.help


def test_a_handle_is_not_matched_under_a_condition():
    diagnostic, _ = refusal("if n > 0:\n    A = T.match_buffer(a, (4,))", "a: T.handle, n: T.int32")
    assert diagnostic.code == "misplaced"


def test_in_tirx_a_name_that_a_loop_binds_anew_ends_with_it():
    with pytest.raises(tx.ScriptError) as caught:
        build("x = A[0]\nfor i in range(3):\n    x = x + A[i]\nA[0] = x", generation="tirx")
    assert [each.code for each in caught.value.diagnostics] == ["lost-assignment", "out-of-scope"]
    assert all("x: T.int32" in each.help for each in caught.value.diagnostics)


@pytest.mark.parametrize("generation", GENERATIONS)
def test_in_compares_a_run_time_value_with_each_member(generation):
    body = "for i in range(5):\n    Y[i] = (i in (1, 3)) + 2 * (i not in range(3)) + 4 * (4 in [i, 0])"
    assert run(body, generation, Y=np.zeros(5, "int32")).tolist() == [0, 1, 0, 3, 6]


def test_in_stays_with_python_for_a_constant_extent():
    assert run("if Y.shape[0] in (1, 2):\n    x = 7\nY[0] = x", Y=np.int32([0])).tolist() == [7]


def test_a_size_may_have_the_name_of_an_implied_offset():
    before = "from typing import TypeVar\nelem_offset = TypeVar('elem_offset')"
    function = build(
        "K[0] = elem_offset", 'K: T.Buffer((4,), "int64", elem_offset=elem_offset)', before=before
    )
    assert function.body.value is function.params[0].ty.elem_offset


def test_the_constructors_of_tvm_tir_are_classes_to_isinstance():
    before = """
        from tvm import tir
        def fold(x):
            return tir.expr.IntImm("int32", 1) if isinstance(x, tir.IntImm) else tir.generic.cast(x, "int32")
    """
    assert run("Y[0] = fold(Y.shape[0]) + fold(Y[0])", "classic", before, Y=np.int32([5])).tolist() == [6]


def test_calling_a_function_from_outside_its_module_says_what_to_do():
    diagnostic, line = refusal("other()", before="@T.prim_func\ndef other():\n    pass")
    assert line == "other()"
    assert "one module" in diagnostic.help


@pytest.mark.skipif(sys.version_info < (3, 11), reason="earlier Pythons give no columns")
def test_a_wrong_comparison_is_underlined_by_itself():
    line = "    A[0] = T.Select(A[T.min(0, 1)] < 300, 1, 0)"
    with pytest.raises(tx.ScriptError) as caught:
        tx.parse(f'@T.prim_func\ndef f(A: T.Buffer((4,), "uint8")):\n{line}\n')
    span = caught.value.diagnostics[0].span
    assert line[span.column - 1 : span.end_column - 1] == "A[T.min(0, 1)] < 300"


def test_a_type_variable_is_int64_where_a_string_names_it_first():
    before = "from typing import TypeVar\nn = TypeVar('n')"
    function = build("K[0, 0] = 1", 'K: T.Buffer(("n * 2", n), "int64")', before=before)
    assert [str(size.dtype) for size in function.params[0].shape] == ["int64", "int64"]
