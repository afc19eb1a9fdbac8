import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tvmscript_tx as tx
from tvmscript_tx.errors import InputError
from tvmscript_tx.loading.project.config import Config
from tvmscript_tx.loading.transpiling.plugins import load_plugins

EXAMPLE = Path(__file__).parents[3] / "scripts" / "plugin_example"


def test_the_example_plugins_intrinsic_and_dialect_run_natively():
    module = tx.load(EXAMPLE / "blend.py")
    a, b, t = np.random.default_rng(0).uniform(0, 2, (3, 8)).astype("float32")
    out = np.empty_like(a)
    tx.compile(module.halfway)["halfway"](a, b, out)
    np.testing.assert_allclose(out, (a + b) / 2, rtol=1e-6)
    tx.compile(module.fade)["fade"](a, b, t, out)
    np.testing.assert_allclose(out, np.where(t < 1, a + t * t * (3 - 2 * t) * (b - a), b), rtol=1e-5)


@pytest.mark.parametrize(
    ("body", "message"),
    [("F.lurp(a)", "did you mean `F.lerp`"), ("assert a > 0", ":4:5: .*`assert` has no meaning")],
)
def test_a_plugins_dialect_gets_the_same_diagnostics(body, message):
    load_plugins(Config(EXAMPLE, plugins=("formulas",)))
    with pytest.raises(tx.ScriptError, match=message):
        tx.parse(f"import formulas as F\n@F.formula\ndef f(a: float):\n    {body}\n")


def test_a_plugin_that_fails_is_named(tmp_path):
    (tmp_path / "faulty_plugin.py").write_text("1 / 0")
    with pytest.raises(InputError, match="`faulty_plugin` failed to load: ZeroDivisionError"):
        load_plugins(Config(tmp_path, plugins=("faulty_plugin",)))


def test_an_installed_plugin_is_found_and_editing_it_empties_the_cache(tmp_path):
    plugin = Path(shutil.copy(EXAMPLE / "formulas.py", tmp_path))
    (record := tmp_path / "formulas-1.0.dist-info").mkdir()
    (record / "METADATA").write_text("Name: formulas\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text("[tvmscript_tx.plugins]\nformulas = formulas\n")
    (tmp_path / "a.py").write_text("import formulas as F\n@F.formula\ndef f(a: float):\n    return a\n")

    def build():
        command = [sys.executable, "-B", "-m", "tvmscript_tx", "build", "-o", "-", str(tmp_path / "a.py")]
        environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
        return subprocess.run(command, env=environment, capture_output=True, text=True).stdout

    assert "X.return_(a)" in build()
    plugin.write_text(
        plugin.read_text().replace("formula = function_decorator", "other = function_decorator")
    )
    assert "X.return_(a)" not in build()


def test_the_cache_sees_an_environment_variable_that_a_plugin_reads(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.tvmscript-tx]\nplugins = ["sizing"]\n')
    (tmp_path / "sizing.py").write_text(
        "import os\nfrom tvmscript_tx import registry\ndef width():\n    return 3\n"
        "if os.environ['DIRECT']:\n    registry.direct_call(width)\n"
    )
    (tmp_path / "a.py").write_text("import sizing\n@T.prim_func\ndef f():\n    n = sizing.width()\n")

    def build(direct):
        command = [sys.executable, "-B", "-m", "tvmscript_tx", "build", "-o", "-", str(tmp_path / "a.py")]
        return subprocess.check_output(command, env={**os.environ, "DIRECT": direct})

    assert build("") != build("1")
