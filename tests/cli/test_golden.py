import shutil
from pathlib import Path

import pytest

FACTORY = """\
from tvm.script import tirx as T

def make(n):
    @T.prim_func
    def clear(A: T.Buffer((n,), "int32")):
        for i in range(n):
            A[i] = 0
    return clear
"""
stages = pytest.mark.parametrize("stage", ["builder", "ir"])


@pytest.fixture(autouse=True)
def not_on_github(monkeypatch):
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)


@stages
def test_a_missing_file_fails_and_only_update_writes_it(cli, script, stage):
    script("kernels/scale.py")
    result = cli("golden", "--stage", stage)
    assert result.exit_code == 1 and "is missing" in result.stdout
    assert not Path("golden").exists()
    result = cli("golden", "--stage", stage, "--update")
    assert (result.exit_code, result.stderr.strip()) == (0, "1 golden file: 1 written")
    assert Path(f"golden/kernels/scale.py.{stage}").is_file()
    assert cli("golden", "--stage", stage).exit_code == 0


@stages
def test_a_change_is_shown_as_a_diff_and_not_stored(cli, script, stage):
    script()
    cli("golden", "--stage", stage, "--update")
    before = Path(f"golden/scale.py.{stage}").read_bytes()
    script(old="2.0", new="3.0")
    result = cli("golden", "--stage", stage, env={"FORCE_COLOR": "1"})
    assert result.exit_code == 1
    assert "\x1b[31m-        B[i] = A[i] * 2.0" in result.stdout
    assert "\x1b[32m+        B[i] = A[i] * 3.0" in result.stdout
    assert Path(f"golden/scale.py.{stage}").read_bytes() == before


@stages
def test_line_endings_and_the_working_folder_make_no_difference(cli, script, stage, monkeypatch):
    source = script("kernels/scale.py")
    cli("golden", "--stage", stage, "--update")
    for file in (source, Path(f"golden/kernels/scale.py.{stage}")):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    monkeypatch.chdir("kernels")
    assert cli("golden", "--stage", stage).exit_code == 0


def test_outside_a_project_the_working_folder_makes_no_difference(cli, script, monkeypatch):
    Path(".git").rmdir()
    script("kernels/scale.py")
    cli("golden", "kernels", "--dir", "stored", "--update")
    monkeypatch.chdir("kernels")
    assert cli("golden", "scale.py", "--dir", "../stored").exit_code == 0


def test_comments_and_layout_do_not_reach_the_ir(cli, script):
    script()
    cli("golden", "--stage", "ir", "--update")
    script(old="A[i] * 2.0", new="(  # twice\n A[i]\n * 2.0)")
    assert cli("golden", "--stage", "ir").exit_code == 0


def test_a_file_without_a_script_is_reported_and_update_removes_only_that(cli, script):
    script()
    script("old/gone.py")
    script("emptied.py")
    cli("golden", "--update")
    shutil.rmtree("old")
    Path("emptied.py").write_text("")
    Path("golden/notes.builder").write_text("somebody else's")
    result = cli("golden")
    assert result.exit_code == 1 and result.stdout.count("has no script any more") == 2
    assert cli("golden", "scale.py").exit_code == 0
    cli("golden", "--update")
    assert sorted(each.name for each in Path("golden").iterdir()) == ["notes.builder", "scale.py.builder"]


@stages
def test_an_older_format_asks_for_update_and_shows_no_diff(cli, script, stage):
    script()
    Path("golden").mkdir()
    Path(f"golden/scale.py.{stage}").write_text("# tvmscript-tx golden file, format 0\nanything\n")
    result = cli("golden", "--stage", stage)
    assert result.exit_code == 1 and "older format" in result.stdout and "--update" in result.stderr
    assert "anything" not in result.output


def test_a_newer_format_is_never_overwritten(cli, script):
    script()
    Path("golden").mkdir()
    Path("golden/scale.py.builder").write_text("# tvmscript-tx golden file, format 99\n")
    result = cli("golden", "--update")
    assert result.exit_code == 2 and "newer release" in result.stderr
    assert "99" in Path("golden/scale.py.builder").read_text()


def test_a_factory_never_passes_on_nothing(cli, configure):
    Path("factory.py").write_text(FACTORY)
    result = cli("golden", "--stage", "ir", "--update")
    assert result.exit_code == 1 and "builds nothing" in result.stdout
    configure('golden-stage = "ir"\ninstances = {"factory.py" = ["make(3)", "make(5)"]}')
    assert cli("golden", "--update").exit_code == 0
    stored = Path("golden/factory.py.ir").read_text()
    assert "# ---- make(3)" in stored and "range(5)" in stored


def test_an_ignored_warning_is_not_shown(cli, script, configure):
    script(new=FACTORY)
    assert "warning[unbuilt]" in cli("golden", "--stage", "ir", "--update").stdout
    configure('ignore = ["unbuilt"]')
    assert cli("golden", "--stage", "ir").stdout == ""


def test_a_script_that_kills_its_process_stops_no_other(cli, script):
    script("a.py", new="import os; os._exit(7)\n")
    script("b.py")
    result = cli("golden", "--stage", "ir", "--update")
    assert (result.exit_code, "a.py: the process" in result.stderr) == (2, True)
    assert Path("golden/b.py.ir").is_file()


def test_a_wrong_script_keeps_its_golden_file(cli, script):
    script()
    cli("golden", "--stage", "ir", "--update")
    before = Path("golden/scale.py.ir").read_text()
    script(old="A[i] *", new="A[i, i] *")
    result = cli("golden", "--stage", "ir", "--update")
    assert result.exit_code == 1 and "scale.py:7" in result.stdout
    assert Path("golden/scale.py.ir").read_text() == before


def test_the_builder_stage_runs_nothing(cli, script):
    script(new="open('ran', 'w')\n")
    assert cli("golden", "--update").exit_code == 0
    assert not Path("ran").exists()


def test_github_actions_gets_an_annotation_on_the_script(cli, script):
    script()
    cli("golden", "--update")
    script(old="2.0", new="3.0")
    first = cli("golden", env={"GITHUB_ACTIONS": "true"}).stdout.splitlines()[0]
    assert first.startswith("::error title=golden,file=scale.py::") and "%0A+" in first


def test_comparing_nothing_is_a_wrong_call(cli):
    Path("plain.py").write_text("x = 1\n")
    assert cli("golden").exit_code == 2
