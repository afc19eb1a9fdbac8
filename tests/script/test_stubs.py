"""An editor that knows nothing of tvmscript-tx completes the namespaces."""

import runpy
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
