"""Files that an earlier release wrote keep their meaning. The samples under `data/` are never edited."""

import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import tvmscript_tx as tx
from tvmscript_tx.api.project.config import config_for
from tvmscript_tx.cli.app import app

SAMPLES = Path(__file__).parent / "data" / "format-1"
PROJECT = SAMPLES / "project"

# A file, a definition, the arguments, and then the result and what the arrays hold.
CALLS = [
    ("statements", "control", ([3, -1, 5, 2, 50, 20, 1], 10), 105, [[3, -1, 5, 2, 50, 20, 1]]),
    ("statements", "assignments", ([1, 2, 3, 4],), None, [[2, 1, 20, 2]]),
    ("statements", "macros", ([1, 2, 3, 4],), None, [[101, 302, 3, 4]]),
    ("statements", "halves", ([1, 2, 3, 4],), None, [[13, 14, 1, 2]]),
    ("statements", "blocks", ([[1, 2, 3], [4, 5, 6]], [9, 9]), None, [[[1, 2, 3], [4, 5, 6]], [6, 15]]),
    ("newest", "largest", ([4, 9, 2],), 9, [[4, 9, 2]]),
    ("newest", "fill.specialize(VALUE=7)", ([0, 0],), None, [[7, 7]]),
]


def generated(file, name):
    return eval(name, runpy.run_path(str(PROJECT / "generated" / f"{file}_tx.py")))


@pytest.mark.parametrize(("file", "name", "given", "result", "after"), CALLS, ids=[each[1] for each in CALLS])
def test_a_generated_kernel_computes_what_it_did(file, name, given, result, after):
    arguments = [np.int32(each) if isinstance(each, list) else each for each in given]
    function = generated(file, name)
    assert tx.compile(function)[function.name](*arguments) == result
    assert [each.tolist() for each in arguments if isinstance(each, np.ndarray)] == after


def test_a_generated_model_computes_what_it_did():
    model = generated("model", "Model")
    main, x = tx.compile(model)["main"], np.float32([-1, 1, 2, 3])
    assert main(np.array(True), x).tolist() == [0, 4, 16, 36]
    assert main(np.array(False), x).tolist() == [-1, 3, 6, 9]
    assert (model.attrs["purpose"], list(model.pyfuncs)) == ("a sample", ["describe"])


def test_a_generated_module_keeps_its_positions():
    span = generated("newest", "largest").span
    line = (PROJECT / "newest.py").read_text().splitlines()[span.line - 1]
    assert Path(span.file).name == "newest.py" and line.startswith("@T.function")


@pytest.mark.parametrize("file", ["statements", "model", "newest"])
def test_golden_files_of_both_stages_describe_the_same_definitions(file):
    _, *parts = re.split(r"^# ---- (.+)$", (PROJECT / "golden" / f"{file}.py.ir").read_text(), flags=re.M)
    builder = runpy.run_path(str(PROJECT / "golden" / f"{file}.py.builder"))
    assert parts
    for name, text in zip(parts[::2], parts[1::2], strict=True):
        tx.assert_structural_equal(tx.parse(text), generated(file, name))
        tx.assert_structural_equal(eval(name, builder), generated(file, name))


@pytest.mark.parametrize("stage", ["builder", "ir"])
def test_golden_files_still_pass_or_are_known_to_be_of_an_older_format(stage, tmp_path, monkeypatch):
    """So a release that changes what it stores must change the format's version too."""
    monkeypatch.chdir(shutil.copytree(PROJECT, tmp_path / "project"))
    result = CliRunner().invoke(app, ["golden", "--stage", stage], catch_exceptions=False)
    assert result.exit_code == 0 or (result.exit_code, result.stdout.count("older format")) == (1, 3), (
        result.output
    )


def test_every_setting_means_what_it_did():
    settings = config_for(SAMPLES / "settings" / "kernels" / "matmul.py")
    expected = {
        "generation": "classic",
        "plugins": ("my_dialect",),
        "exclude": ("vendor/", "*_draft.py"),
        "output": "made",
        "spans": False,
        "ignore": ("unbuilt", "my_dialect.slow"),
        "strict": True,
        "static": True,
        "format": "concise",
        "golden_dir": "stored",
        "golden_stage": "ir",
    }
    assert {key: getattr(settings, key) for key in expected} == expected
    assert settings.instances_of(SAMPLES / "settings" / "kernels" / "matmul.py") == ('make(128, "float16")',)
