"""Which files git ignores, and which the `exclude` setting lists."""

from __future__ import annotations

import codecs
import os
from contextlib import suppress
from functools import cache, cached_property
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from dulwich.config import StackedConfig
from dulwich.ignore import (
    IgnoreFilter,
    IgnoreFilterManager,
    Pattern,
    default_user_ignore_filter_path,
    read_ignore_patterns,
)
from dulwich.wildmatch import MalformedPattern

from tvmscript_tx.errors import InputError
from tvmscript_tx.loading.project.config import Config

if TYPE_CHECKING:
    from dulwich.repo import Repo


class WorkTree(IgnoreFilterManager):
    """The rules of the repository at `top`; in any other folder, those of its own `.gitignore` files."""

    def __init__(self, top: Path) -> None:
        self._top = Path(os.path.abspath(top))
        self._repository = _open_repository(self._top)
        self._filters: dict[str, IgnoreFilter] = {}
        git = self._repository.commondir() if self._repository else self._top / ".git"
        settings = self._repository.get_config_stack() if self._repository else StackedConfig.default()
        self._folds_case = settings.get_boolean(b"core", b"ignorecase", False)
        files = [os.path.expanduser(default_user_ignore_filter_path(settings)), f"{git}/info/exclude"]
        filters = [self._read_filter(Path(each)) for each in files if os.path.exists(git)]
        super().__init__(str(self._top), filters, self._folds_case)

    @staticmethod
    def around(folder: Path) -> WorkTree:
        """For searching `folder`. One that the user names is searched even if git ignores it."""
        absolute = Path(os.path.abspath(folder))
        top = next((each for each in (absolute, *absolute.parents) if os.path.exists(each / ".git")), folder)
        tree = WorkTree(top)
        is_ignored = absolute != tree._top and tree.may_prune_directory(tree._name(folder))
        return WorkTree(folder) if is_ignored else tree

    def ignores(self, path: Path) -> bool:
        name = self._name(path)
        is_listed = self.may_prune_directory(name) if os.path.isdir(path) else self.is_ignored(name)
        return bool(is_listed) and name not in self._tracked

    def _name(self, path: Path) -> str:
        return Path(os.path.abspath(path)).relative_to(self._top).as_posix()

    @cached_property
    def _tracked(self) -> set[str]:
        """The files in git's index and their folders, which no pattern hides."""
        names: set[str] = set()
        with suppress(Exception):  # A kind of index that dulwich cannot read leaves the patterns to decide.
            for name in map(os.fsdecode, self._repository.open_index() if self._repository else ()):
                while name and name not in names:
                    names.add(name)
                    name = name.rpartition("/")[0]
        return names

    def _load_path(self, path: str) -> IgnoreFilter:
        if path not in self._filters:
            self._filters[path] = self._read_filter(self._top / path / ".gitignore")
        return self._filters[path]

    def _read_filter(self, file: Path) -> IgnoreFilter:
        """Unlike dulwich, git passes over a byte order mark, and over a file that it cannot read."""
        data = file.read_bytes() if os.path.isfile(file) and os.access(file, os.R_OK) else b""
        patterns = read_ignore_patterns(BytesIO(data.removeprefix(codecs.BOM_UTF8)))
        return IgnoreFilter(filter(_is_pattern, patterns), self._folds_case)


def _open_repository(top: Path) -> Repo | None:
    with suppress(Exception):  # Nor does a damaged repository, or one of a newer format, stop a search.
        if os.path.exists(top / ".git"):
            from dulwich.repo import Repo

            return Repo(top)
    return None


@cache
def exclusions(config: Config) -> IgnoreFilter:
    """The `exclude` setting. Raises `InputError` if it is malformed."""
    for pattern in config.exclude:
        if not _is_pattern(os.fsencode(pattern)):
            where = config.root / "pyproject.toml"
            raise InputError(f"{where}: `exclude` has a malformed pattern: {pattern}")
    return IgnoreFilter(read_ignore_patterns(BytesIO(os.fsencode("\n".join(config.exclude)))))


def _is_pattern(line: bytes) -> bool:
    try:
        Pattern(line)
    except MalformedPattern:
        return False
    return True
