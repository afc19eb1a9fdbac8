"""`check --fix`, `--diff`, the edits in JSON, and comments that silence nothing."""

import json
import os
import sys
from pathlib import Path

import pytest

needs_columns = pytest.mark.skipif(sys.version_info < (3, 11), reason="Python tells no columns")

WRONG = """\
import numpy as np
from tvm.script import tirx as T


@T.prim_func
def f(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32")):  # café
    for i in range(len(A)):
        é = np.exp(np.sqrt(A[i]))  # tx: ignore[buffer-overrun]
        B[i] = max(
            é,  # kept
            A[i] ** 2,
        )
"""
RIGHT = (
    WRONG.replace("len(A)", "A.shape[0]")
    .replace("np.exp(np.sqrt(A[i]))  # tx: ignore[buffer-overrun]", "T.exp(T.sqrt(A[i]))")
    .replace("max(", "T.max(")
    .replace("A[i] ** 2", "T.pow(A[i], 2)")
)


@needs_columns
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.rstrip().replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: f"# coding: latin-1\r{text}".encode("latin-1"),
    ],
    ids=["bom and crlf", "latin-1 and mixed ends"],
)
def test_fix_mends_nested_mistakes_and_keeps_every_other_byte(cli, save):
    file = Path("k.py")
    file.write_bytes(save(WRONG))
    file.chmod(0o750)
    os.symlink("k.py", "link.py")
    result = cli("check", "--strict", "--fix", "link.py")
    assert (result.exit_code, file.read_bytes()) == (0, save(RIGHT)), result.output
    assert "fixed 6 findings" in result.stderr
    assert file.stat().st_mode & 0o777 == 0o750 and Path("link.py").is_symlink()


def test_a_guess_is_shown_but_applied_only_on_request(cli, script):
    file = script(old="A[i] * 2.0", new="T.sqr(A[i])")
    before = file.read_text()
    result = cli("check", "--fix")
    assert (result.exit_code, file.read_text()) == (1, before)
    assert "1 with `--fix --unsafe-fixes`" in result.stderr
    [finding] = json.loads(cli("check", "--format=json").stdout)
    place = {"file": "scale.py", "line": 7, "column": 16, "end_line": 7, "end_column": 21}
    assert finding["fix"] == {
        "title": "Change to `T.sqrt`",
        "safe": False,
        "edits": [{"text": "T.sqrt", **place}],
    }
    shown = cli("check", "--diff", "--unsafe-fixes")
    assert (shown.exit_code, file.read_text()) == (1, before)
    assert "-        B[i] = T.sqr(A[i])\n+        B[i] = T.sqrt(A[i])\n" in shown.stdout
    assert cli("check", "--fix", "--unsafe-fixes").exit_code == 0
    assert cli("check", "--diff").exit_code == 0
    assert cli("check", "--unsafe-fixes").exit_code == 2


@needs_columns
def test_standard_input_comes_back_fixed(cli, script):
    text = script(old="A[i] * 2.0", new="abs(A[i])").read_text()
    assert cli("check", "--fix", "-", input=text).stdout == text.replace("abs", "T.abs")


@needs_columns
def test_a_notebook_keeps_all_but_the_edited_text(cli, script):
    text = script(old="A[i] * 2.0", new="abs(A[i])").read_text()
    cells = [
        {"cell_type": "markdown", "source": ["abs(A[i]) é"]},
        {
            "cell_type": "code",
            "source": ["%matplotlib inline\n", *text.splitlines(True)],
            "outputs": [{"n": 1e100}],
        },
    ]
    before = json.dumps({"cells": cells, "nbformat": 4}, indent=1, ensure_ascii=False)
    Path("n.ipynb").write_text(before, "utf-8")
    assert cli("check", "--fix", "n.ipynb").exit_code == 0
    assert Path("n.ipynb").read_text("utf-8") == before.replace("= abs", "= T.abs")


@needs_columns
def test_a_file_that_is_read_only_or_changes_meanwhile_is_left_alone(cli, script):
    file = script(old="A[i] * 2.0", new="abs(A[i])")
    before = file.read_text()
    file.chmod(0o444)
    result = cli("check", "--fix")
    assert (result.exit_code, file.read_text()) == (2, before) and "read-only" in result.stderr
    file.chmod(0o644)
    file.write_text(before + "with open(__file__, 'a') as own:\n    own.write('# typed meanwhile\\n')\n")
    result = cli("check", "--fix")
    assert result.exit_code == 2 and "changed while" in result.stderr
    assert "T.abs" not in file.read_text() and file.read_text().endswith("meanwhile\n")


def test_no_other_file_is_edited(cli, script):
    helper = "from tvm.script import tirx as T\n\n@T.inline\ndef size(x):\n    return abs(x)\n"
    Path("helper.py").write_text(helper)
    file = script(old="A[i] * 2.0", new="size(A[i])")
    file.write_text("from helper import size\n" + file.read_text())
    assert cli("check", "--fix", "--unsafe-fixes", "scale.py").exit_code == 1
    assert Path("helper.py").read_text() == helper


@pytest.mark.parametrize(
    "index, comment, left",
    [
        ("i", "  # tx: ignore", ""),
        ("i", "  # tx: ignore[unbuilt, buffer-overrun] it is padded", "  # it is padded"),
        ("i", "  # noqa  # tx: ignore[unbuilt]  # why", "  # noqa  # why"),
        ("i + 1", "  # tx: ignore[unbuilt, buffer-overrun]", None),
        ("i + 1", "  # tx: ignore", None),
        ("i", "  # tx: ignore[buffer-overrun, unused-ignore]", None),
    ],
)
def test_a_comment_that_silences_nothing_is_removed(cli, script, index, comment, left):
    file = script(old="A[i] * 2.0", new=f"A[{index}]{comment}")
    assert ("unused-ignore" in cli("check").stdout) == (left is not None)
    assert cli("check", "--strict", "--fix").exit_code == 0
    assert file.read_text().endswith(f"A[{index}]{comment if left is None else left}\n")


def test_a_comment_is_not_called_needless_where_its_line_was_not_checked(cli, script):
    file = script(old="A[i] * 2.0", new="A[i + 1]  # tx: ignore[buffer-overrun]")
    assert cli("check", "--strict", "--static").exit_code == 0
    assert cli("check", "--strict", "--ignore", "buffer-overrun").exit_code == 0
    file.write_text(file.read_text().replace("prim_func", "macro"))
    assert cli("check", "--strict").exit_code == 0
