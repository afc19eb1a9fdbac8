import random
import shutil
import subprocess
from pathlib import Path

import pytest

from tvmscript_tx.errors import InputError
from tvmscript_tx.loading.project.files import discover


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(".git").mkdir()

    def make(*empty, **texts):
        for name, text in [*((name, "") for name in empty), *texts.items()]:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)

    return make


def found(*paths, **options):
    return [file.path.as_posix() for file in discover(paths, **options)]


def test_a_search_is_sorted_and_leaves_out_what_is_not_the_users(tree):
    tree("b.py", "a/z.py", "notes.txt", ".hidden/c.py", "env/pyvenv.cfg", "env/d.py")
    Path("a/loop").symlink_to("..")
    assert found(".", "b.py") == ["a/z.py", "b.py"]


def test_gitignore_files_apply_as_in_git(tree):
    ignores = {".gitignore": "scratch_*.py\nout/\n\\\n", "src/.gitignore": "!scratch_kept.py\n/local.py"}
    tree(
        "src/scratch_a.py", "src/scratch_kept.py", "src/local.py", "src/deep/local.py", "out/a.py", **ignores
    )
    assert found(".") == found("src") == ["src/deep/local.py", "src/scratch_kept.py"]
    assert found("out") == ["out/a.py"]


def test_exclude_spares_a_named_file_unless_forced(tree):
    tree("vendor/a.py", "b.py", **{"pyproject.toml": '[tool.tvmscript-tx]\nexclude = ["vendor"]'})
    assert found(".") == ["b.py"]
    assert found("vendor/a.py") == ["vendor/a.py"]
    assert found("vendor/a.py", "b.py", force_exclude=True) == ["b.py"]


def test_each_file_gets_the_settings_of_its_own_project(tree):
    tree("a.py", "inner/b.py", **{"inner/pyproject.toml": '[tool.tvmscript-tx]\ngeneration = "tirx"'})
    assert [file.config.generation for file in discover(["."])] == [None, "tirx"]


def test_a_missing_path_is_named(tree):
    with pytest.raises(InputError, match="nowhere: no such file"):
        discover(["nowhere"])


@pytest.mark.skipif(not shutil.which("git"), reason="git is the oracle")
def test_a_search_finds_what_git_does(tree):
    def git(*words):
        return subprocess.run(["git", *words], capture_output=True, text=True, check=True).stdout

    folders = ["", "a/", "a/b/", "b/", "b/a/", "a/b/c/"]
    tree(*(folder + name for folder in folders for name in ("k.py", "m1.py", "{k}.py")))
    git("init")
    git("add", "b/a/k.py")
    patterns = (
        "* */ *.py a a/ /a b/ a/* a/** **/b a/**/k.py /k.py k.py m[0-9].py ?.py {k}.py a/b b/*.py [ */*"
    )
    choose = random.Random(0)
    for _ in range(60):
        for file in (".gitignore", "a/.gitignore", ".git/info/exclude"):
            lines = [choose.choice(["", "!"]) + each for each in choose.sample(patterns.split(), 3)]
            Path(file).write_text(
                choose.choice(["\n", "\r\n"]).join(lines), choose.choice(["utf-8", "utf-8-sig"])
            )
        listed = git("ls-files", "--cached", "--others", "--exclude-standard", "*.py")
        assert sorted(found(".")) == sorted(listed.split())
