from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tvmscript_tx.loading.project.config import Config
from tvmscript_tx.tools.editor import findings
from tvmscript_tx.tools.editor.findings import LiveCheck

CONFIG = Config(Path.cwd())
TEXT = """\
from tvm.script import ir as I, tirx as T
SIZE = 4

@I.ir_module
class Module:
    @T.prim_func
    def first(A: T.Buffer((SIZE,), "float32")):
        A[0] = T.exq(A[0])

    @T.prim_func
    def second(A: T.Buffer((SIZE,), "float32")):
        for index in range(4):
            A[index] = 1.0
        A[0] = index

@T.prim_func
def third(Array: T.Buffer((SIZE,), "float32")):
    Array[0] = Aray[1]
"""
LINES = [
    *TEXT.split("\n"),
    "        index = 1",
    "        A[0] = (",
    "    Aray = 1",
    "Aray = 1",
    "# note",
    '    """',
]


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(st.integers(0, 18), st.integers(0, 2), st.lists(st.sampled_from(LINES), max_size=1)),
        max_size=5,
    )
)
def test_any_edits_give_what_a_fresh_check_gives(edits):
    check, lines = LiveCheck("k.py"), TEXT.split("\n")
    check.findings(TEXT, CONFIG)
    for start, length, new in edits:
        lines[start : start + length] = new
        text = "\n".join(lines)
        assert check.findings(text, CONFIG) == LiveCheck("k.py").findings(text, CONFIG)


def test_an_edit_reads_only_its_function_and_moves_the_other_findings(monkeypatch):
    check = LiveCheck("k.py")
    assert [each.span.line for each in check.findings(TEXT, CONFIG)] == [8, 14, 18]
    read, translate = [], findings.translate
    monkeypatch.setattr(
        findings, "translate", lambda text, *a, **k: read.append(text) or translate(text, *a, **k)
    )
    edited = TEXT.replace("T.exq(A[0])", "1.0\n        A[1] = 2.0")
    assert [each.span.line for each in check.findings(edited, CONFIG)] == [15, 19]
    assert ["def first" in text and "Aray" not in text for text in read] == [True]


@pytest.mark.parametrize(("index", "wrong", "right"), [(0, "T.exq", "T.eq"), (2, "Aray", "Array")])
def test_a_misspelling_has_a_fix(index, wrong, right):
    lines = TEXT.split("\n")
    [(_, text, span, _)] = LiveCheck("k.py").findings(TEXT, CONFIG)[index].fix.edits
    assert (lines[span.line - 1][span.column - 1 : span.end_column - 1], text) == (wrong, right)
