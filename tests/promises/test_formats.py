"""Files that an earlier release wrote keep their meaning. The samples under `data/` are never edited."""

import json
import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import tvmscript_tx as tx
from tvmscript_tx import builder, transpiler
from tvmscript_tx.cli.app import app
from tvmscript_tx.loading.project import config
from tvmscript_tx.script import ir as I
from tvmscript_tx.testing import Golden
from tvmscript_tx.tools import golden
from tvmscript_tx.transpiler.format import FORMAT

DATA = Path(__file__).parent / "data"
SAMPLES = DATA / "format-1"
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


def test_a_generated_module_is_still_known_for_ours(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(PROJECT, tmp_path / "project"))
    tx.assert_structural_equal(tx.load("generated/newest_tx.py").largest, tx.load("newest.py").largest)
    assert CliRunner().invoke(app, ["build"], catch_exceptions=False).exit_code == 0


@pytest.mark.parametrize(
    ("project", "file", "name"), [(PROJECT, "newest", "largest"), (DATA / "format-2", "names", "respelt")]
)
def test_a_generated_module_keeps_its_positions(project, file, name):
    def positions(function):
        found = []
        tx.structural_walk(function, lambda node: found.append(node.span and node.span[1:]))
        return found

    stored = runpy.run_path(str(project / "generated" / f"{file}_tx.py"))[name]
    current = getattr(tx.load(project / f"{file}.py"), name)
    tx.assert_structural_equal(stored, current)
    assert Path(stored.span.file).name == f"{file}.py" and positions(stored) == positions(current)


@pytest.mark.parametrize("file", ["statements", "model", "newest"])
def test_golden_files_of_both_stages_describe_the_same_definitions(file):
    _, *parts = re.split(r"^# ---- (.+)$", (PROJECT / "golden" / f"{file}.py.ir").read_text(), flags=re.M)
    stored = runpy.run_path(str(PROJECT / "golden" / f"{file}.py.builder"))
    assert parts
    for name, text in zip(parts[::2], parts[1::2], strict=True):
        tx.assert_structural_equal(tx.parse(text), generated(file, name))
        tx.assert_structural_equal(eval(name, stored), generated(file, name))


def run_golden(stage, *options):
    return CliRunner().invoke(app, ["golden", "--stage", stage, *options], catch_exceptions=False)


def edit(file, old, new):
    assert old in Path(file).read_text()
    Path(file).write_text(Path(file).read_text().replace(old, new))


@pytest.mark.parametrize("stage", ["builder", "ir"])
@pytest.mark.parametrize("project", ["format-1/project", "format-1/respelt", "format-2"])
def test_golden_files_of_unchanged_scripts_still_pass(project, stage, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(DATA / project, tmp_path / "project"))
    result = run_golden(stage)
    assert result.exit_code == 0 and "--update" not in result.output, result.output
    assert run_golden(stage, "--update").exit_code == 0
    assert run_golden(stage).output.endswith(" unchanged\n")


@pytest.mark.parametrize("stage", ["builder", "ir"])
@pytest.mark.parametrize(
    ("old", "new"), [("i < 4", "i <= 4"), ("= t_1 + ", "= t_2 + "), ("ceildiv(X[i], 5)", "ceildiv(X[i], 6)")]
)
def test_an_older_golden_file_shows_an_edit_and_nothing_else(stage, old, new, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLES / "respelt", tmp_path / "project"))
    edit("names.py", old, new)
    result = run_golden(stage)
    assert result.exit_code == 1
    assert re.findall(r"^([-+]) ", result.stdout, flags=re.M) == ["-", "+"], result.stdout


def test_the_pytest_fixture_still_finds_what_it_stored():
    stored = Golden(SAMPLES / "fixture" / "tests" / "test_kernels.py", "test_clear[a/b]")
    stored.ir(tx.load(SAMPLES / "fixture" / "clear.py").clear, "small")
    with pytest.raises(AssertionError, match="is changed"):
        Golden(SAMPLES / "fixture" / "tests" / "test_kernels.py", "test_clear[a/b]").ir(
            tx.load(PROJECT / "newest.py").largest, "small"
        )


def test_every_setting_means_what_it_did():
    settings = config.config_for(SAMPLES / "settings" / "kernels" / "matmul.py")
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


def samples(pattern):
    return "".join(path.read_text("utf-8") for path in DATA.rglob(pattern))


@pytest.mark.parametrize(
    ("pattern", "mark"),
    [
        ("*_tx.py", f"I.begin_(format={FORMAT},"),
        ("*.builder", f"format {golden.FORMATS['builder']}\n"),
        ("*.ir", f"format {golden.FORMATS['ir']}\n"),
        ("pyproject.toml", f"version = {config.FORMAT}\n"),
    ],
)
def test_each_format_of_today_has_a_sample(pattern, mark):
    assert mark in samples(pattern)


def test_the_samples_have_every_setting():
    keys = list(config._KEYS)
    assert [key for key in keys if not re.search(rf"\b{key}( =|\])", samples("pyproject.toml"))] == []


def test_the_samples_call_every_hook_that_generated_code_can():
    source = "".join(path.read_text("utf-8") for path in Path(transpiler.__file__).parent.rglob("*.py"))
    hooks = {*I.__all__, *dir(builder.Dialect)} & set(re.findall(r"\b[a-z]\w*_\b", source))
    assert len(hooks) > 40
    assert hooks - set(re.findall(r"\.(\w+_)\b", samples("*_tx.py"))) == set()


def test_a_stored_run_of_bench_can_still_be_compared_with():
    script, stored = SAMPLES / "fixture" / "clear.py", DATA / "bench-1.json"
    words = ["bench", str(script), "--seconds=0", "--format=json", f"--compare={stored}"]
    [case] = json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout)["cases"]
    assert case["stored_median_seconds"] == json.loads(stored.read_text())["cases"][0]["median_seconds"]
