"""Which plugins load, for which files, and when the cache must forget what they gave."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import tvmscript_tx as tx
from tvmscript_tx.errors import InputError
from tvmscript_tx.loading.project.config import config_for
from tvmscript_tx.loading.transpiling import plugins
from tvmscript_tx.tools import build as building

SCRIPT = """\
import {name}
from tvm.script import tirx as T

@T.prim_func
def fill(A: T.Buffer((4,), "int32")):
    n = {name}.width()
    A[0] = n
"""
PLUGIN = """
from tvmscript_tx import registry
def width(): return 3
if DIRECT: registry.direct_call(width)
"""
TRACE = "open('ran', 'w').close()\n"


@pytest.fixture(autouse=True)
def no_plugins_yet(cli, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for table in ("_LOADED", "_PROJECT_MODULES", "_DEPENDENCIES"):
        monkeypatch.setattr(plugins, table, dict(getattr(plugins, table)))


def make_project(folder, header, name="sizes"):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "pyproject.toml").write_text(f'[tool.tvmscript-tx]\nplugins = ["{name}"]\n')
    Path(folder, f"{name}.py").write_text(header + PLUGIN)
    Path(folder, "k.py").write_text(SCRIPT.format(name=name))


@pytest.mark.parametrize(
    ("header", "file", "before", "after"),
    [
        ("from rules import DIRECT", "rules.py", "DIRECT = False", "DIRECT = True"),
        ("DIRECT = open('rules.txt').read() == 'yes'", "rules.txt", "no", "yes"),
        ("try: from rules import DIRECT\nexcept ImportError: DIRECT = 0", "rules.py", None, "DIRECT = 1"),
    ],
)
def test_the_cache_sees_what_a_plugin_reads(cli, header, file, before, after):
    make_project(".", header)
    if before:
        Path(file).write_text(before)
    assert cli("build", "k.py").exit_code == 0
    Path(file).write_text(after)
    assert cli("build", "k.py", "--check").exit_code == 1


def test_each_project_is_built_with_its_own_plugin(cli):
    make_project("one", "DIRECT = False")
    make_project("two", "DIRECT = True")
    assert cli("build").exit_code == 0
    assert Path("one/k_tx.py").read_text() != Path("two/k_tx.py").read_text()
    assert cli("build", "two", "--check").exit_code == 0


def test_in_one_process_another_projects_modules_are_refused():
    make_project("one", "from first_rules import DIRECT", "first")
    make_project("same_name", "DIRECT = True", "first")
    make_project("same_helper", "from first_rules import DIRECT", "second")
    make_project("no_plugin", "DIRECT = True", "first")
    make_project("no_module", "", "first")
    for folder in ("one", "same_helper"):
        Path(folder, "first_rules.py").write_text("DIRECT = False")
    Path("no_plugin/pyproject.toml").unlink()
    Path("no_module/first.py").unlink()
    tx.load("one/k.py")
    for folder in ("same_name", "same_helper", "no_plugin", "no_module"):
        with pytest.raises(InputError, match="a plugin has loaded `first"):
            tx.load(f"{folder}/k.py")
    tx.load("one/k.py")


def test_an_editor_builds_nothing_with_a_plugin_that_was_edited_since_it_loaded():
    plugins._DEPENDENCIES.clear()
    make_project(".", "DIRECT = False", "edited")
    plugins.load_plugins(config_for("k.py"))
    make_project(".", "DIRECT = True", "edited")
    with pytest.raises(InputError, match=r"edited\.py has changed"):
        building.regenerate(Path("k.py"), Path("k.py").read_text(), config_for("k.py"), create=True)


def test_a_plugin_in_the_working_folder_does_not_serve_another_project(cli):
    make_project(".", "DIRECT = False")
    make_project("other", "")
    Path("other/sizes.py").unlink()
    assert "No module named 'sizes'" in cli("build", "other").stderr
    assert cli("build", "other", "--plugin", "sizes").exit_code == 0


@pytest.mark.parametrize("how", [["--static"], []], ids=["flag", "setting"])
def test_a_static_check_loads_a_projects_plugin_only_on_request(cli, configure, how):
    make_project(".", TRACE + "DIRECT = False")
    configure('plugins = ["sizes"]\n' + ("" if how else "static = true"))
    result = cli("check", *how)
    assert result.exit_code == 0 and "left out the plugin `sizes`" in result.stderr
    assert not Path("ran").exists()
    assert cli("check", *how, "--plugin", "sizes").exit_code == 0 and Path("ran").exists()


def test_a_static_check_imports_nothing_from_the_project_by_any_other_way(
    script, configure, tmp_path_factory
):
    installed = tmp_path_factory.mktemp("installed")
    (installed / "outside.py").write_text(
        "open('loaded', 'w').close()\ntry: import optional\nexcept ImportError: pass"
    )
    (record := installed / "editable-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: editable\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[tvmscript_tx.plugins]\na = editable\n")
    script()
    configure('plugins = ["outside", "package.dialect"]')
    for name in ("optional", "libcst", "click", "tomllib", "package/__init__", "src/editable"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(f"{name}.py").write_text(TRACE)
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(installed), os.path.abspath("src")])}
    command = [sys.executable, "-m", "tvmscript_tx", "check", "--static", "scale.py"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert (Path("loaded").exists(), Path("ran").exists()) == (True, False)
    assert "`editable`" in done.stderr and "`package.dialect`" in done.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize(
    "setting", ['plugins = ["theirs"]', "instances = {\"mine/k.py\" = [\"open('ran', 'w')\"]}"]
)
def test_another_users_settings_run_nothing_for_my_files(cli, script, configure, setting):
    script("mine/k.py")
    configure(setting)
    Path("theirs.py").write_text(TRACE)
    os.chown("pyproject.toml", 1234, 1234)
    result = cli("check", "mine/k.py")
    assert result.exit_code == 2 and "another user" in result.stderr and not Path("ran").exists()
    os.chown("mine/k.py", 1234, 1234)
    cli("check", "mine/k.py")
    assert Path("ran").exists()
