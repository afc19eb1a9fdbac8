"""An editor that knows nothing of tvmscript-tx completes the namespaces."""

import json
import runpy
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import jedi
import pytest

ROOT = Path(__file__).parents[2]


def test_the_stubs_are_up_to_date():
    stubs = runpy.run_path(str(ROOT / "scripts" / "namespace_stubs.py"))["stubs"]()
    stale = [path.name for path, text in stubs.items() if path.read_text("utf-8") != text]
    assert not stale, "run `python scripts/namespace_stubs.py`"


@pytest.fixture
def typed(tmp_path, monkeypatch):
    monkeypatch.setattr(jedi.settings, "cache_directory", str(tmp_path))
    return lambda module, text: jedi.Script(
        f"from tvmscript_tx.script import {module} as N\n{text}",
        project=jedi.Project(ROOT),
        environment=jedi.InterpreterEnvironment(),
    )


@pytest.mark.parametrize("module", ["ir", "relax", "tir", "tirx", "tvm_tirx"])
def test_every_name_is_completed(typed, module):
    # pytest adds names such as `@pytest_ar` to the modules of a distribution that has a pytest plugin.
    names = {name for name in dir(import_module(f"tvmscript_tx.script.{module}")) if name[0].isalpha()}
    assert names - {each.name for each in typed(module, "N.").complete()} == set()


@pytest.mark.parametrize(
    ("module", "call", "parameter"),
    [("tirx", "Buffer", "shape"), ("tir", "axis.remap", "kinds"), ("relax", "nn.conv2d", "padding")],
)
def test_a_call_shows_its_parameters(typed, module, call, parameter):
    [signature] = typed(module, f"N.{call}(").get_signatures()
    assert parameter in [each.name for each in signature.params]


def test_pyright_accepts_a_correct_script_and_finds_a_wrong_call(tmp_path):
    pytest.importorskip("basedpyright")
    path = Path(__file__).with_name("data") / "typed.py"
    assert runpy.run_path(str(path))["RESULT"] == [8.0]
    (tmp_path / "typed.py").write_text(path.read_text() + "R.nn.relu(1, 2)\n")
    settings = {"typeCheckingMode": "standard", "extraPaths": [str(ROOT)]}
    (tmp_path / "pyrightconfig.json").write_text(json.dumps(settings))
    command = [sys.executable, "-m", "basedpyright", "--outputjson", "--pythonpath", sys.executable]
    report = json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True).stdout)
    assert [each["message"] for each in report["generalDiagnostics"]] == ["Expected 1 positional argument"]
