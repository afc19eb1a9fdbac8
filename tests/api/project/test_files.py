from pathlib import Path

import pytest

from tvmscript_tx.api.errors import InputError
from tvmscript_tx.api.project.files import discover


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
