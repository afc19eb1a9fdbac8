"""Finds the files that a command's paths stand for, and reads them."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tvmscript_tx.errors import InputError
from tvmscript_tx.loading.project.config import Config, config_for
from tvmscript_tx.transpiler.format import MAX_FILE_SIZE, is_generated
from tvmscript_tx.transpiler.literals import CALL

SCRIPTS = (".py",)
SCRIPTS_AND_NOTEBOOKS = (".py", ".ipynb")
STANDARD_INPUT = "-"

_FOREIGN_FOLDERS = frozenset({"__pycache__", "node_modules", "site-packages"})


class SourceFile(NamedTuple):
    """One file to work on."""

    path: Path
    """As the user would write it; for standard input, `--stdin-filename` or `<stdin>`."""

    config: Config

    folder: Path | None = None
    """The folder that was searched to find it; None if it was named itself."""

    content: bytes | None = None
    """Stands in for what is on disk: standard input, or an editor's unsaved text."""

    def read(self) -> bytes:
        """The file's bytes, as `read_script` gives them. Raises `InputError` if they cannot be read."""
        if self.content is not None:
            return self.content
        try:
            return read_script(self.path)
        except OSError as error:
            raise InputError(f"{self.path}: {error.strerror}") from error


def read_script(path: Path) -> bytes:
    """A file's bytes; of a script beyond the limit on size, only enough to have it refused."""
    with path.open("rb") as file:
        start = file.read(MAX_FILE_SIZE + 1)
        if not (path.suffix.lower() == ".ipynb" or is_generated(start) or CALL.encode() in start):
            return start
        if len(start) <= MAX_FILE_SIZE or not file.seekable():
            return start + file.read()
    return path.read_bytes()  # Joining would copy it.


def discover(
    paths: Iterable[str],
    suffixes: tuple[str, ...] = SCRIPTS,
    *,
    stdin_filename: str | None = None,
    force_exclude: bool = False,
) -> list[SourceFile]:
    """Each file once, in the order of `paths`, and by name within a folder.

    A folder's search leaves out hidden folders, virtual environments, and what git ignores or `exclude`
    lists. A file that is named itself is always taken, unless `force_exclude` applies `exclude` to it too.
    """
    found: dict[str, SourceFile] = {}
    for name in dict.fromkeys(paths):
        for file in _expand(name, suffixes, stdin_filename):
            if not (force_exclude and is_excluded(file.path, file.config)):
                found.setdefault(os.path.realpath(file.path), file)
    return list(found.values())


def is_excluded(path: Path, config: Config) -> bool:
    """Whether the `exclude` setting lists `path`."""
    absolute = Path(os.path.abspath(path))
    if not config.exclude or not absolute.is_relative_to(config.root):
        return False
    from tvmscript_tx.loading.project.ignore_files import exclusions

    name, patterns = absolute.relative_to(config.root).as_posix(), exclusions(config)
    return bool(patterns.may_prune_directory(name) if os.path.isdir(path) else patterns.is_ignored(name))


def _expand(name: str, suffixes: tuple[str, ...], stdin_filename: str | None) -> Iterable[SourceFile]:
    if name == STANDARD_INPUT:
        path = Path(stdin_filename or "<stdin>")
        return [SourceFile(path, config_for(path), content=sys.stdin.buffer.read())]
    if os.path.isdir(name):
        return sorted(_search(Path(name), suffixes), key=lambda file: file.path)
    if not os.path.exists(name):
        raise InputError(f"{name}: no such file or folder")
    return [SourceFile(Path(name), config_for(name))]


def _search(top: Path, suffixes: tuple[str, ...]) -> Iterator[SourceFile]:
    from tvmscript_tx.loading.project.ignore_files import WorkTree

    pending = [(top, config_for(top), WorkTree.around(top))]
    while pending:
        folder, config, tree = pending.pop()
        if folder != top and os.path.exists(folder / ".git"):
            tree = WorkTree(folder)
        if os.path.isfile(folder / "pyproject.toml"):
            config = config_for(folder)
        try:
            entries = list(os.scandir(folder))
        except OSError as error:
            raise InputError(f"{folder}: {error.strerror}") from error
        for entry in entries:
            path = folder / entry.name
            is_folder = entry.is_dir(follow_symlinks=False)
            is_source = entry.name.endswith(suffixes) and os.path.isfile(path)
            is_wanted = not _is_foreign(path) if is_folder else is_source
            if not is_wanted or is_excluded(path, config) or tree.ignores(path):
                continue
            if is_folder:
                pending.append((path, config, tree))
            else:  # Whether settings may run code depends on who owns the file.
                yield SourceFile(
                    path, config_for(path) if config.plugins or config.instances else config, top
                )


def _is_foreign(folder: Path) -> bool:
    is_environment = os.path.exists(folder / "pyvenv.cfg") or os.path.exists(folder / "conda-meta")
    return is_environment or folder.name.startswith(".") or folder.name in _FOREIGN_FOLDERS
