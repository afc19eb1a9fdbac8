import json
from pathlib import Path

import pytest

OLD = 'from tvm.script import tir as T\n\n@T.prim_func\ndef f(A: T.Buffer((1,), "int32")):\n    x = A[0]\n'
NEW = (
    OLD.replace("tir as", "tirx as")
    .replace("prim_func", "prim_func(s_tir=True)")
    .replace("x =", "x: T.let =")
)


@pytest.fixture
def old(cli):
    Path("old.py").write_text(OLD)
    return Path("old.py")


def test_a_file_is_rewritten_once_and_never_run(cli, old):
    old.write_text(OLD + "open('ran', 'w')\n")
    assert cli("migrate", "--to", "0.27").exit_code == 0
    assert old.read_text().startswith(NEW) and not Path("ran").exists()
    assert cli("migrate", "--to", "0.27", "--check").exit_code == 0


def test_check_and_diff_write_nothing(cli, old):
    assert cli("migrate", "--to", "0.27", "--check").exit_code == 1
    result = cli("migrate", "--to", "0.27", "--diff")
    assert result.exit_code == 0 and "+    x: T.let = A[0]" in result.stdout
    assert old.read_text() == OLD


@pytest.mark.parametrize("line", ['    T.realize(A[0:1], "")\n', "    x = = 1\n"])
def test_a_refused_file_is_left_alone_and_the_others_are_not(cli, old, line):
    Path("bad.py").write_text(OLD + line)
    result = cli("migrate", "--to", "0.27")
    assert result.exit_code == 1 and "bad.py:6:" in result.stderr
    assert (Path("bad.py").read_text(), old.read_text()) == (OLD + line, NEW)


@pytest.mark.parametrize(
    ("start", "encoding"),
    [
        ("# é\n", "utf-8-sig"),
        ("# coding: latin-1\n# é\n", "latin-1"),
        ("#!x\r# coding: latin-1-mac\r# é\r", "latin-1"),
    ],
)
def test_the_encoding_stays(cli, old, start, encoding):
    old.write_text(start + OLD, encoding)
    cli("migrate", "--to", "0.27")
    assert old.read_bytes() == (start + NEW).encode(encoding)


def test_standard_input_goes_to_standard_output(cli):
    assert cli("migrate", "-", "--to", "0.27", input=OLD).stdout == NEW


def test_settings_that_would_misread_the_result_stop_it(cli, old, configure):
    configure('generation = "classic"')
    result = cli("migrate", "--to", "0.27")
    assert result.exit_code == 2 and "--generation classic" in result.stderr
    assert old.read_text() == OLD


def notebook(script):
    imports, definition = script.split("\n\n")
    code = ["%pip install x\n" + imports, "%%bash\nls T.block", "", definition]
    cells = [{"cell_type": "markdown", "source": ["T.block, é"]}]
    cells += [{"cell_type": "code", "outputs": [1.50], "source": each.splitlines(True)} for each in code]
    return json.dumps({"cells": cells, "nbformat": 4}, indent=1, ensure_ascii=False) + "\n"


def test_a_notebook_changes_only_in_its_scripts(cli):
    Path("a.ipynb").write_text(notebook(OLD), "utf-8")
    assert cli("migrate", "--to", "0.27").exit_code == 0
    assert Path("a.ipynb").read_text("utf-8") == notebook(NEW)


def test_a_refusal_in_a_notebook_names_its_cell(cli):
    Path("a.ipynb").write_text(notebook(OLD + "    T.attr(0, 'a', 1)\n"), "utf-8")
    result = cli("migrate", "--to", "tirx")
    assert result.exit_code == 1 and "a.ipynb:cell 5:4:5" in result.stderr


def test_a_utf16_script_is_refused_and_not_taken_for_migrated(cli, old):
    old.write_text(OLD, "utf-16")
    result = cli("migrate", "--to", "0.27", "--check")
    assert result.exit_code == 1 and "UTF-16" in result.stderr


def test_only_code_cells_change_whatever_else_has_their_text(cli):
    def with_code(code):
        others = [{"cell_type": kind, "source": OLD} for kind in ("markdown", "raw")]
        cell = {"metadata": {"source": OLD}, "cell_type": "code", "source": code}
        return json.dumps({"metadata": {"source": OLD}, "cells": [*others, cell, *others, cell]})

    Path("a.ipynb").write_text(with_code(OLD))
    assert cli("migrate", "--to", "0.27").exit_code == 0
    assert Path("a.ipynb").read_text() == with_code(NEW)


def test_a_notebook_is_not_left_half_migrated_by_a_magic(cli):
    text = notebook(OLD + "import tvm\n%time tvm.tir.Schedule(f)\n")
    Path("a.ipynb").write_text(text, "utf-8")
    result = cli("migrate", "--to", "0.27")
    assert (result.exit_code, Path("a.ipynb").read_text("utf-8")) == (1, text)
    assert "IPython's own syntax" in result.stderr
