"""An edit of a script changes little of what is generated from it, and other tools change none of it."""

import difflib
import subprocess
import sys

import pytest

import tvmscript_tx as tx
from tvmscript_tx import ir

KERNEL = """

@T.prim_func
def kernel{0}(A: T.Buffer((8,), "int32")):
    for i in range(8):
        for i in range(2):
            A[i], A[7] = A[7], A[i]
        if i > {0}:
            A[i] = A[i] * 10{0}
        for i in range(3):
            A[i], A[6] = A[6], A[i]
    # The end of {0}.
"""
SCRIPT = "from tvm.script import tirx as T\n" + "".join(map(KERNEL.format, range(6)))
START = 'def kernel1(A: T.Buffer((8,), "int32")):\n'
LOOP = START + "    for i in range(8):\n"

EDITS = {
    "a character": ("* 102", "* 1002"),
    "a blank line": ("import tirx as T\n", "import tirx as T\n\n"),
    "a statement": (START, START + "    A[0] = 1\n"),
    "a tuple assignment": (START, START + "    A[0], A[1] = A[1], A[0]\n"),
    "a loop that hides a variable": (LOOP, LOOP + "        for i in range(4):\n            A[i] = 0\n"),
    "a local named X": ("    # The end of 1.\n", "    X = A[0]\n    A[1] = X\n"),
    "a local named I": ("    # The end of 1.\n", "    I = A[0]\n    A[1] = I\n"),
    "a helper's local named I": ("    # The end of 1.\n", "def helper():\n    I = 1\n"),
}


def changes(before, after):
    return [line for line in difflib.ndiff(before.split("\n"), after.split("\n")) if line[0] in "+-"]


@pytest.mark.parametrize(("old", "new"), EDITS.values(), ids=EDITS)
def test_an_edit_changes_its_own_lines_and_a_row_or_two_of_positions(old, new):
    edited = SCRIPT.replace(old, new)
    own = len(changes(SCRIPT, edited))
    assert 0 < len(changes(tx.transpile(SCRIPT, spans=False), tx.transpile(edited, spans=False))) <= own
    assert len(changes(tx.transpile(SCRIPT), tx.transpile(edited))) <= own + 5


def test_every_statement_keeps_its_position():
    text = SCRIPT.replace("* 105", "* (\n105)")
    names = {}
    exec(tx.transpile(text), names)
    lines = text.split("\n")
    for number in range(6):
        store = tx.structural_walk(
            names[f"kernel{number}"], {ir.IfThenElse: lambda _: tx.WalkResult.STOP}
        ).span
        assert (lines[store.line - 1], store.column) == (f"        if i > {number}:", 9)


UNLUCKY = {
    "a global": ("X = 3", "A[0] = X"),
    "a local and its respelling": ("", "X, X_, I, I_ = 1, 1, 1, 0\n    A[0] = X + X_ + I + I_"),
    "an inner local": ("", "X = 1\n    for i in range(1):\n        A[i] = sum([X for X in (1, 1)]) + X"),
    "a lambda's parameters": ("", "A[0] = (lambda X, I: X + I if X > 0 else 0)(1, 2)"),
    "a macro's parameters": ("@T.inline\ndef put(A, X, I):\n    A[0] = X + I", "put(A, 1, 2)"),
    "names that a macro takes from an unknown caller": (
        "@T.inline(hygienic=False)\ndef put():\n    A[0] = X\nmacros = [put]",
        "X = 3\n    macros[0]()",
    ),
}


@pytest.mark.parametrize(("before", "body"), UNLUCKY.values(), ids=UNLUCKY)
def test_the_authors_x_and_i_keep_their_meaning(before, body):
    from tvmscript_tx.analysis.arithmetic import NO_FACTS

    before = before.replace("T.inline(", "T.macro(")
    header = 'from tvm.script import tir as T\n{}\n@T.prim_func\ndef main(A: T.Buffer((1,), "int32")):\n    '
    function = tx.parse(header.format(before) + body)
    values = {}
    tx.structural_walk(function, {ir.Bind: lambda bind: values.update({bind.var: bind.value})})
    stored = tx.structural_walk(function, {ir.BufferStore: lambda _: tx.WalkResult.STOP}).value
    assert NO_FACTS.simplify(ir.substitute(stored, values)).value == 3


@pytest.mark.skipif(sys.version_info < (3, 11), reason="Python gives no columns")
def test_an_error_is_at_its_expression_though_a_variable_is_respelt():
    with pytest.raises(tx.ScriptError) as caught:
        tx.parse('@T.prim_func\ndef main(X: T.Buffer((1,), "int32")):\n    X[0] = 1 + X[0, 0]\n')
    assert caught.value.diagnostics[0].span.column == 16


UNTIDY = """\
import sys, os
from tvm.script import tirx as T
# fmt: off
TAPS = [1,
     2]
# fmt: on
NOTE = '''
# fmt: on
'''
def helper( a ):
    # yapf: enable
    return a  # fmt:on
"""


@pytest.mark.parametrize("command", [["check", "--fix", "--select=ALL"], ["format"]], ids=str)
def test_ruff_leaves_a_generated_module_alone(command, tmp_path):
    pytest.importorskip("ruff")
    code = tx.transpile(UNTIDY + KERNEL.format(0))
    assert "'''\n# fmt: on\n'''" in code
    (path := tmp_path / "kernel_tx.py").write_text(code)
    subprocess.run([sys.executable, "-m", "ruff", *command, "--isolated", "--no-cache", path], check=True)
    assert path.read_text() == code
