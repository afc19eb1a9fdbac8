"""What the docs promise to programs around tvmscript-tx, besides names and flags."""

import json
import re
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import tvmscript_tx as tx
from tvmscript_tx.cli.app import app
from tvmscript_tx.diagnostics import Mistake

SCRIPT = """\
@T.prim_func
def total(A: T.Buffer((4,), "int32")) -> T.int32:
    for i in range(4):
        A[i] = A[i] + 1
    return A[0] + A[3]
"""
OVERRUN = SCRIPT.replace("range(4)", "range(5)")


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a command on a script, as `k.py`."""
    monkeypatch.chdir(tmp_path)

    def run(script, command, *words):
        Path("k.py").write_text(script)
        return CliRunner().invoke(app, [command, "k.py", *words], catch_exceptions=False)

    return run


def test_the_exit_statuses(cli):
    results = [cli(SCRIPT, "check"), cli(OVERRUN, "check", "--strict"), cli(SCRIPT, "run", "B=1")]
    assert [result.exit_code for result in results] == [0, 1, 2]


def test_the_fields_of_json_findings(cli):
    [finding] = json.loads(cli(OVERRUN, "check", "--format", "json").stdout)
    position = {"file": "k.py", "line": 4, "column": 16, "end_line": 4, "end_column": 20}
    assert finding.items() >= {"code": "buffer-overrun", "severity": "warning", **position}.items()
    assert [type(finding[key]) for key in ("message", "help", "notes")] == [str, str, list]
    assert finding["notes"][0].keys() >= {"message", *position}
    assert json.loads(cli(SCRIPT, "check", "--format", "json").stdout) == []


def test_the_form_of_a_concise_finding(cli):
    output = cli(OVERRUN, "check", "--format", "concise").stdout
    assert re.fullmatch(r"k\.py:4:16: warning\[buffer-overrun\]: .+\n", output)


@pytest.mark.parametrize("comment", ["# tx: ignore", "# tx: ignore[unbuilt, buffer-overrun]"])
def test_the_comments_that_silence_a_line(cli, comment):
    assert cli(OVERRUN.replace("+ 1", f"+ 1  {comment}"), "check", "--strict").exit_code == 0


def test_the_names_of_what_commands_write(cli):
    cli(SCRIPT, "build")
    cli(SCRIPT, "run", "A=2", "--save", "out.npz")
    assert Path("k_tx.py").is_file()
    with np.load("out.npz") as saved:
        assert {name: array.tolist() for name, array in saved.items()} == {"A": [3, 3, 3, 3], "result": 6}


def test_what_compile_returns():
    library = tx.compile(tx.parse(SCRIPT))
    assert (library.names, list(library), "total" in library) == (("total",), ["total"], True)
    assert library["total"](np.zeros(4, "int32")) == library(np.zeros(4, "int32")) == 2
    with pytest.raises(KeyError):
        library["other"]


def test_what_errors_and_warnings_hold():
    with pytest.raises(tx.ScriptError) as raised:
        tx.parse(SCRIPT.replace("A[3]", "B[3]"))
    with pytest.warns(tx.ScriptWarning) as warned:
        tx.parse(OVERRUN)
    assert raised.value.diagnostics[0].code == "undefined-name"
    assert warned[0].message.diagnostic.code == "buffer-overrun"
    mistake = Mistake("mine.slow", "slow", "hurry")
    assert (mistake.code, mistake.message, mistake.help, mistake.span) == ("mine.slow", "slow", "hurry", None)


def test_the_names_that_other_tools_are_configured_with():
    assert set(distribution("tvmscript-tx").metadata.get_all("Provides-Extra")) >= {"lsp", "dtypes"}
    hooks = re.findall(r"id: (\S+)", (Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text())
    assert set(hooks) >= {"tvmscript-tx-check", "tvmscript-tx-check-static", "tvmscript-tx-build"}
