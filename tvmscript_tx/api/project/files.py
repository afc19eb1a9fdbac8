"""Finds the files that a command's paths stand for, and reads them."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tvmscript_tx.api.errors import InputError
from tvmscript_tx.api.project.config import Config, config_for
from tvmscript_tx.transpiler.format import MAX_FILE_SIZE, is_generated

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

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
        has_no_limit = path.suffix.lower() == ".ipynb" or is_generated(start)
        return start + file.read() if has_no_limit else start


def discover(
    paths: Iterable[str],
    suffixes: tuple[str, ...] = SCRIPTS,
    *,
    stdin_filename: str | None = None,
    force_exclude: bool = False,
) -> list[SourceFile]:
    """Each file once, in the order of `paths`, and by name within a folder.

    A folder's search leaves out hidden folders, virtual environments, and what `.gitignore` or `exclude`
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
    return _ignored(path, _exclusions(config))


def _expand(name: str, suffixes: tuple[str, ...], stdin_filename: str | None) -> Iterable[SourceFile]:
    if name == STANDARD_INPUT:
        path = Path(stdin_filename or "<stdin>")
        return [SourceFile(path, config_for(path), content=sys.stdin.buffer.read())]
    if os.path.isdir(name):
        return sorted(_search(Path(name), suffixes), key=lambda file: file.path)
    if not os.path.exists(name):
        raise InputError(f"{name}: no such file or folder")
    return [SourceFile(Path(name), config_for(name))]


class _Patterns(NamedTuple):
    """Lines in the syntax of `.gitignore`, and the absolute folder from which they start."""

    base: Path
    spec: GitIgnoreSpec


def _search(top: Path, suffixes: tuple[str, ...]) -> Iterator[SourceFile]:
    pending = [(top, config_for(top), _gitignores_above(top))]
    while pending:
        folder, config, gitignores = pending.pop()
        if os.path.isfile(folder / "pyproject.toml"):
            config = config_for(folder)
        gitignores = gitignores + _gitignore(folder)
        patterns = gitignores + _exclusions(config)
        try:
            entries = list(os.scandir(folder))
        except OSError as error:
            raise InputError(f"{folder}: {error.strerror}") from error
        for entry in entries:
            path = folder / entry.name
            if entry.is_dir(follow_symlinks=False):
                if not _is_foreign(path) and not _ignored(path, patterns):
                    pending.append((path, config, gitignores))
            elif entry.name.endswith(suffixes) and os.path.isfile(path) and not _ignored(path, patterns):
                yield SourceFile(path, config, top)


def _is_foreign(folder: Path) -> bool:
    is_environment = os.path.exists(folder / "pyvenv.cfg") or os.path.exists(folder / "conda-meta")
    return is_environment or folder.name.startswith(".") or folder.name in _FOREIGN_FOLDERS


def _ignored(path: Path, patterns: list[_Patterns]) -> bool:
    """Whether the last pattern that matches `path`, if any does, leaves it out."""
    absolute = Path(os.path.abspath(path))
    ending = "/" if patterns and os.path.isdir(path) else ""
    for base, spec in reversed(patterns):
        if absolute.is_relative_to(base):
            verdict = spec.check_file(absolute.relative_to(base).as_posix() + ending).include
            if verdict is not None:
                return verdict
    return False


def _gitignores_above(folder: Path) -> list[_Patterns]:
    """Those of the enclosing repository, outermost first, unless they ignore `folder` itself."""
    absolute = Path(os.path.abspath(folder))
    patterns: list[_Patterns] = []
    for parent in (absolute, *absolute.parents):
        if parent != absolute:
            patterns = _gitignore(parent) + patterns
        if os.path.exists(parent / ".git"):
            return [] if _ignored(folder, patterns) else patterns
    return []


def _gitignore(folder: Path) -> list[_Patterns]:
    try:
        text = (folder / ".gitignore").read_text("utf-8-sig", "surrogateescape")
    except OSError:
        return []
    # Git passes over a malformed line.
    return [_Patterns(Path(os.path.abspath(folder)), _compile(filter(_is_pattern, text.splitlines())))]


def _exclusions(config: Config) -> list[_Patterns]:
    for pattern in config.exclude:
        if not _is_pattern(pattern):
            raise InputError(
                f"{config.root / 'pyproject.toml'}: `exclude` has a malformed pattern: {pattern}"
            )
    return [_Patterns(config.root, _compile(config.exclude))] if config.exclude else []


def _is_pattern(line: str) -> bool:
    from re import error as RegexError

    try:
        _compile([line])
    except (ValueError, RegexError):
        return False
    return True


def _compile(lines: Iterable[str]) -> GitIgnoreSpec:
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(lines)
