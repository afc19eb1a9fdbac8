"""A newcomer's mistakes are shown at their expression, with what to write; and what is offered builds."""

import json
import os
import runpy
import subprocess
import sys
import textwrap
import traceback
from textwrap import indent

import numpy as np
import pytest

import tvmscript_tx as tx
from tvmscript_tx.diagnostics import ScriptWarning
from tvmscript_tx.loading.project.documents import Document
from tvmscript_tx.tools.edits import apply_edits, choose_edits, locate_fix

needs_columns = pytest.mark.skipif(sys.version_info < (3, 11), reason="Python tells no columns")

KERNEL = """
@T.prim_func(s_tir=True)
def f(A: T.Buffer((16,), "float32"), B: T.Buffer((16,), "float32"), N: T.Buffer((16,), "int32")):
    for i in range(16):
"""
MODEL = """
@R.function
def f(x: R.Tensor((4, 4), "float32")):
"""


def kernel(body):
    return KERNEL + indent(body, " " * 8)


def model(value):
    return f"{MODEL}    y = {value}\n    return y"


SAFE, GUESS = True, False
FIXES = [
    # The script, the code that is marked, what the fix writes, and whether it is safe.
    (kernel("B[i] = 1 + np.exp(A[i])"), "np.exp(A[i])", "1 + T.exp(A[i])", SAFE),
    (kernel("B[i] = math.atan2(A[i], 2.0)"), "math.atan2(A[i], 2.0)", "T.atan2(A[i], 2.0)", SAFE),
    (kernel("B[i] = np.where(A[i] > 0, 1, 0)"), "np.where(A[i] > 0, 1, 0)", "T.if_then_else(A[i] > 0,", SAFE),
    (kernel("B[i] = np.clip(A[i], 0, 1)"), "np.clip(A[i], 0, 1)", "T.min(T.max(A[i], 0), 1)", GUESS),
    (kernel("B[i] = 1 / np.square(A[i] + 1)"), "np.square(A[i] + 1)", "1 / ((A[i] + 1) * (A[i] + 1))", GUESS),
    (kernel("B[i] = A[i] / len(A)"), "len(A)", "A[i] / A.shape[0]", SAFE),
    (kernel("B[i] = -(A[i] + 1) ** 2"), "(A[i] + 1) ** 2", "-T.pow(A[i] + 1, 2)", SAFE),
    (kernel("B[i] = A[i] ^ 2"), "A[i] ^ 2", "T.pow(A[i], 2)", GUESS),
    (kernel("N[i] = int(A[i])"), "int(A[i])", 'T.Cast("int32", A[i])', GUESS),
    (kernel("B[i] = sqrtf(A[i])"), "sqrtf", "T.sqrt(A[i])", SAFE),
    (kernel("B[i] = A[i].exp()"), "A[i].exp", "T.exp(A[i])", SAFE),
    (kernel("B[i] = A.size"), "A.size", "math.prod(A.shape)", GUESS),
    (kernel("B[i] = A(i)"), "A(i)", "= A[i]", GUESS),
    (kernel("B[i] = T.relu(A[i])"), "T.relu", "T.max(A[i], 0.0)", GUESS),
    (kernel("B[i] = T.where(A[i] > 0, 1, 0)"), "T.where(A[i] > 0, 1, 0)", "T.if_then_else(A[i]", GUESS),
    (kernel("for j in prange(1):\n    B[j] = 0"), "prange", "T.parallel(1)", GUESS),
    (kernel('with T.sblock("b"):\n    v = T.remap("S", [i])'), "T.remap", "T.axis.remap(", SAFE),
    (kernel("with T.sblock:\n    B[0] = 0"), "T.sblock", "T.sblock():", GUESS),
    (kernel("if A[i] > 0 & A[i] < 1:\n    B[i] = 0"), "0 & A[i]", "0 and A[i]", GUESS),
    (kernel("t: float = 0.0"), "float", "t: T.float32", GUESS),
    (kernel('B[i] = T.Cast(N[i], "float32")'), 'T.Cast(N[i], "float32")', 'T.Cast("float32", N[i])', GUESS),
    (kernel("B[i] = R.exp(A[i])"), "R.exp(A[i])", "T.exp(A[i])", GUESS),
    (kernel("B[i] = A[-1]"), "A[-1]", "A[15]", GUESS),
    (kernel('with T.sblock("b"):\n    v = T.axis.spatial(16, i)\n    B[v] = A[i]'), "i", "A[v]", SAFE),
    (model("R.reshape(x, 2, 8)"), "R.reshape(x, 2, 8)", "R.reshape(x, (2, 8))", GUESS),
    (model("x.view(2, 8)"), "x.view", "R.reshape(x, [2, 8])", GUESS),
    (model("R.add(x, 1)"), "R.add(x, 1)", 'R.const(1, "float32")', GUESS),
    (model("R.relu(x)"), "R.relu", "R.nn.relu(x)", SAFE),
    (model("R.nn.matmul(x, x)"), "R.nn.matmul", "R.matmul(x, x)", SAFE),
    (model("np.tanh(x + x)"), "np.tanh(x + x)", "R.tanh(x + x)", SAFE),
    (model("x.sum(axis=1)"), "x.sum", "R.sum(x, axis=1)", GUESS),
    (model("x @ x.T"), "x.T", "x @ R.permute_dims(x)", GUESS),
    (model("R.unsqueeze(x, 0)"), "R.unsqueeze", "R.expand_dims(x, 0)", GUESS),
    (model("R.nn.softmax(x, dim=1)"), "R.nn.softmax(x, dim=1)", "axis=1", GUESS),
    (model("x * 0.5"), "x * 0.5", 'x * R.const(0.5, "float32")', GUESS),
]
SYNTAX = [
    ("if i > 0 && i < 4:\n    B[i] = 0", "i > 0 and i < 4", SAFE),
    ("if i > 0:\n    B[i] = 0\nelse if i < 0:\n    B[i] = 1", "elif i", SAFE),
    ("if i > 0  # why\n    B[i] = 0", "i > 0:  # why", SAFE),
    ("B[i] = 1.5f", "= 1.5", SAFE),
    ("N[i]++", "N[i] += 1", GUESS),
    ("float t = 0", "t: T.float32 = 0", GUESS),
]
ADVICE = [
    (kernel("B[i] = np.sum(A)"), "np.sum(A)", "accumulator"),
    (kernel("B[i] = np.exp(A)"), "np.exp(A)", "one element at a time"),
    (kernel("B[i] = A"), "A", "`A[i]` in a loop"),
    (kernel("N[i] = N[i] ** 2"), "N[i] ** 2", "`x * x`"),
    (kernel("for j, a in enumerate(A):\n    B[j] = a"), "enumerate(A)", "range(A.shape[0])"),
    (kernel("t = np.zeros(16)\nt[i] = A[i]"), "t[i]", "T.alloc_buffer"),
    (kernel("B[i] = T.max(A[i])"), "T.max(A[i])", "`T.max` is missing 1"),
    (kernel("B[i] = T.CommReducer"), "T.CommReducer", "part of TVM"),
    (kernel("B[i] = LATER") + "\nLATER = 1", "LATER", "`LATER` is not defined"),
    (kernel("B[i] = A[16]"), "A[16]", "extent is 16"),
]


def marked_code(lines, span):
    return lines[span.line - 1][span.column - 1 : span.end_column - 1]


def mend(errors_of, lines, error, is_safe):
    fix = locate_fix(error, lambda _: lines).fix
    assert fix.is_safe == is_safe
    data = "\n".join(lines).encode()
    text = apply_edits(data, Document("k.py", data), choose_edits([fix], error.span.file)[0]).decode()
    assert errors_of(text.split("\n", 3)[3])[1] == ()
    return text


@needs_columns
@pytest.mark.parametrize("script, marked, mended, is_safe", FIXES, ids=[each[1] for each in FIXES])
def test_a_habit_is_marked_and_its_fix_builds(errors_of, script, marked, mended, is_safe):
    lines, [error] = errors_of(script)
    assert marked_code(lines, error.span) == marked
    assert mended in mend(errors_of, lines, error, is_safe)


@pytest.mark.parametrize("errors_of", ["loaded"], indirect=True)
@pytest.mark.parametrize("body, mended, is_safe", SYNTAX, ids=[each[1] for each in SYNTAX])
def test_the_syntax_of_c_gets_pythons(errors_of, body, mended, is_safe):
    lines, [error] = errors_of(kernel(body))
    assert mended in mend(errors_of, lines, error, is_safe)


@needs_columns
@pytest.mark.parametrize("script, marked, said", ADVICE, ids=[each[1] for each in ADVICE])
def test_a_mistake_with_no_one_fix_says_what_to_do(errors_of, script, marked, said):
    lines, [error] = errors_of(script)
    assert marked_code(lines, error.span) == marked
    assert said in str(error) and error.fix is None


def test_an_operator_as_a_statement_is_a_warning():
    with pytest.warns(tx.ScriptWarning, match="to store, write `=`") as caught:
        tx.parse(kernel("B[i] == A[i]\nT.evaluate(A[i] + 1)\nN[i]"))
    assert [each.message.diagnostic.span.line for each in caught if "is lost" in str(each.message)] == [5]


def test_a_warning_is_at_its_access_and_names_the_first_instance_that_has_it(tmp_path):
    factory = indent(kernel("B[i] = A[i] + A[i + 1] * shift"), "    ")
    file = tmp_path / "k.py"
    file.write_text(f"def make(shift, tag):{factory}\nmake(1, 'b')\nmake(1, 'c')")
    with pytest.warns(tx.ScriptWarning) as caught:
        tx.load(file)
    [found] = [each.message.diagnostic for each in caught if each.message.diagnostic.code == "buffer-overrun"]
    assert marked_code(file.read_text().split("\n"), found.span) == "A[i + 1]"
    assert found.notes[-1].message == "in the instance `make(shift=1, tag='b')`"


def test_a_dialects_other_decorators_are_not_taken_for_misspellings(errors_of):
    assert errors_of("@T.meta_class\nclass Pair:\n    def __init__(self, x):\n        self.x = x")[1] == ()


def test_pythons_functions_on_pythons_values_are_no_mistake(errors_of):
    body = "B[i] = A[i] * np.exp(1.0) + math.sqrt(A.shape[0]) + len(A.shape) + max(1, 2) ** 2"
    assert errors_of(kernel(body))[1] == ()
    [error] = errors_of(kernel("B[i] = math.sqrt(-1)"))[1]
    assert (error.code, error.help) == ("python-error", None)


@needs_columns
def test_a_fix_uses_the_files_own_name_for_the_namespace(errors_of):
    _, [error] = errors_of("Tx = T\ndel T\n" + kernel("B[i] = abs(A[i])").replace("T.", "Tx."))
    assert error.help == "write `Tx.abs(A[i])`"


@needs_columns
def test_a_python_helper_is_shown_and_never_fixed_unasked(errors_of):
    lines, [error] = errors_of("def soft(x):\n    return 1 + np.exp(x)\n" + kernel("B[i] = soft(A[i])"))
    [note] = error.notes
    assert [marked_code(lines, each.span) for each in (error, note)] == ["soft(A[i])", "np.exp(x)"]
    assert "1 + T.exp(x)" in mend(errors_of, lines, error, GUESS)


def test_an_error_names_its_instance(errors_of):
    factory = (
        "def make(size):\n" + indent(kernel("B[size] = 0"), "    ") + "\nfor size in 4, 16:\n    make(size)"
    )
    lines, [error] = errors_of(factory)
    [note] = error.notes
    assert (note.message, marked_code(lines, note.span)) == ("in the instance `make(size=16)`", "make(size)")


@pytest.mark.parametrize("statement", ["B[i] = A[i] << 1", "B[i] = T.sqr(A[i])", "B[i] = halve(0)"])
def test_a_live_decorator_shows_no_frame_of_ours(tmp_path, statement):
    file = tmp_path / "k.py"
    file.write_text(
        "from tvmscript_tx.script import tirx as T\nhalve = lambda x: 1 // x\n" + kernel(statement)
    )
    with pytest.raises(tx.ScriptError) as caught:
        runpy.run_path(str(file))
    shown = "".join(traceback.format_exception(caught.value))
    ours = [line for line in shown.splitlines() if tx.__path__[0] in line or "<generated" in line]
    assert len(ours) <= (sys.version_info < (3, 11)), shown
    assert isinstance(caught.value.__cause__, ZeroDivisionError) == ("halve" in statement)


@pytest.mark.parametrize(
    "right, wrong", [("T.prim_func", "T.prim_fun"), ("T.Buffer", "T.Bufer"), ("float32", "flaot32")]
)
def test_a_mistake_in_what_python_evaluates_itself_is_an_error_too(errors_of, right, wrong):
    lines, [error] = errors_of(kernel("B[i] = A[i]").replace(right, wrong, 1))
    assert wrong in lines[error.span.line - 1] and right in error.help


@pytest.mark.skipif(sys.version_info < (3, 11), reason="a bare `raise` brings the frames back")
@pytest.mark.parametrize(
    "header",
    [
        "@T.prim_fun\ndef f(A):",
        "@R.functon\ndef f(A):",
        '@T.prim_func\ndef f(A: T.Buffer((4,), "flaot32")):',
        '@R.function\ndef f(A: R.Tensor((4,), "flaot32")):',
    ],
)
def test_a_mistake_in_a_live_header_shows_no_frame_of_ours(tmp_path, header):
    file = tmp_path / "kernel.py"
    file.write_text(f"from tvmscript_tx.script import relax as R, tirx as T\n{header}\n    return A\n")
    with pytest.raises(tx.ScriptError) as caught:
        runpy.run_path(str(file))
    assert caught.traceback[-1].path == file


@pytest.mark.parametrize(
    "statement, advice",
    [("B[i] = math.pow(A[i], 2)", "T.pow(A[i], 2)"), ("for j in reversed(range(4)): B[j] = 0", "-1, -1)")],
)
def test_a_habit_of_python_is_given_its_counterpart(errors_of, statement, advice):
    _, [error] = errors_of(kernel(statement))
    assert advice in error.help


def test_a_plain_module_is_not_called_an_instance():
    member = textwrap.indent(kernel("B[i] = A[i + 1]"), "    ")
    with pytest.warns(ScriptWarning) as caught:
        tx.parse(f"@I.ir_module\nclass Module:{member}")
    assert "instance" not in str(caught[0].message)


def test_calling_what_is_not_compiled_says_how_to_compile_it():
    function = tx.parse(kernel("B[i] = 0"))
    with pytest.raises(TypeError, match=r'`f` is not compiled yet.*compile\(f\)\["f"\]'):
        function(np.zeros(16))


def test_an_error_in_ipython_names_its_cell(tmp_path):
    cells = ["from tvmscript_tx.script import tirx as T", kernel("B[i] = A[i] << 1").lstrip()]
    program = (
        "import IPython; shell = IPython.InteractiveShell.instance()\n"
        f"print('>', [shell.run_cell(each, store_history=True) for each in {cells!r}][-1].error_in_exec)"
    )
    environment = {**os.environ, "IPYTHONDIR": str(tmp_path)}
    shown = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, env=environment)
    assert "> Cell In[2]:4:" in shown.stdout, shown.stdout + shown.stderr


def test_errors_in_a_notebook_name_the_cell_even_after_the_cells_have_moved(tmp_path):
    file = tmp_path / "n.ipynb"

    def load(statement, titles):
        code = [
            {"cell_type": "code", "source": text} for text in ("x = 1\ny = 2", kernel(statement).lstrip())
        ]
        file.write_text(json.dumps({"cells": [{"cell_type": "markdown"}] * titles + code}))
        return tx.load(file)

    with pytest.raises(tx.ScriptError, match=r"n\.ipynb:cell 3:4:\d+: error"):
        load("B[i] = A[i] << 1", 1)
    for titles in (1, 2):
        function = tx.compile(load("B[N[i]] = 0", titles).f)["f"]
        with pytest.raises(IndexError, match=rf"n\.ipynb:cell {titles + 2}:4\b"):
            function(*np.zeros((2, 16), "float32"), np.full(16, 99, "int32"))
