from pathlib import Path

import pytest
from click.testing import CliRunner

from tvmscript_tx.cli.app import app

SCALE = """\
from tvm.script import tirx as T


@T.prim_func
def scale(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32")):
    for i in range(4):
        B[i] = A[i] * 2.0
"""


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a command in an empty project."""
    monkeypatch.chdir(tmp_path)
    for variable in ("FORCE_COLOR", "NO_COLOR", "GITHUB_WORKSPACE"):
        monkeypatch.delenv(variable, raising=False)
    Path(".git").mkdir()

    def run(*words, **options):
        return CliRunner().invoke(app, words, catch_exceptions=False, **options)

    return run


@pytest.fixture
def script(cli):
    """Writes a small sound script, or the same with one piece of text replaced."""

    def write(name="scale.py", old="", new=""):
        assert old in SCALE
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(SCALE.replace(old, new) if old else new + SCALE, "utf-8")
        return Path(name)

    return write


@pytest.fixture
def configure(cli):
    return lambda table: Path("pyproject.toml").write_text(f"[tool.tvmscript-tx]\n{table}\n")
