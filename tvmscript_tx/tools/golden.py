"""Golden files: what a script gave when it was last reviewed, to compare with what it gives now."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout, suppress
from enum import Enum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tvmscript_tx.diagnostics import Diagnostic, ScriptError
from tvmscript_tx.errors import InputError
from tvmscript_tx.loading.project.config import Config
from tvmscript_tx.loading.project.documents import Document
from tvmscript_tx.loading.project.files import SCRIPTS_AND_NOTEBOOKS, SourceFile
from tvmscript_tx.storage import require_writable, write_atomically
from tvmscript_tx.tools.batches import map_by_project
from tvmscript_tx.tools.build import translate_script
from tvmscript_tx.tools.outputs import read_output
from tvmscript_tx.tools.suppression import drop_silenced
from tvmscript_tx.transpiler import format as generated
from tvmscript_tx.transpiler.literals import digest_literals

if TYPE_CHECKING:
    from tvmscript_tx.ir.node import Node

FORMATS = {"builder": f"2.{generated.FORMAT}", "ir": "2"}
"""Each stage's version. Raise it whenever an unchanged script would give other text, and teach `older_golden`
the difference. The builder stage's ends with that of generated modules."""

_HEADER = re.compile(r"# tvmscript-tx golden file, format (\d{1,9}(?:\.\d{1,9})*)[ \t]*$", re.MULTILINE)


class Verdict(Enum):
    """How a stored file stands to its script."""

    SAME = "unchanged"
    EQUIVALENT = "unchanged but for the format"
    CHANGED = "changed"
    MISSING = "missing"
    OUTDATED = "in an older format"
    ORPHANED = "without a source"

    @property
    def passes(self) -> bool:
        return self in (Verdict.SAME, Verdict.EQUIVALENT)


class Comparison(NamedTuple):
    path: Path
    verdict: Verdict
    current: str = ""
    """What the file should hold."""

    sides: tuple[str, str] = ("", "")
    """The stored text and the current one, as a diff should show them."""


class Rendering(NamedTuple):
    """What a script gives now. There is no text if it has errors, or if it builds nothing."""

    text: str | None
    diagnostics: Sequence[Diagnostic] = ()


def render_files(
    files: Sequence[SourceFile], stage: str
) -> Iterator[tuple[SourceFile, Rendering | InputError | None]]:
    """What each file gives, or why that cannot be had. A script that is run gets a process of its own."""
    if stage == "builder":
        yield from map_by_project(partial(_try_to_render, stage=stage), files)
        return
    from tvmscript_tx.tools.processes import Died, import_what_scripts_need, run_isolated

    import_what_scripts_need()
    results = dict(run_isolated(partial(_try_to_render, stage=stage), files))
    for index, file in enumerate(files):
        result = results[index]
        if isinstance(result, Died):
            result = InputError(f"{file.path}: the process that was running it {result}")
        yield file, result


def _try_to_render(file: SourceFile, stage: str) -> Rendering | InputError | None:
    try:
        with redirect_stdout(sys.stderr):  # What a script prints is no part of the report.
            return render(file, stage)
    except InputError as error:
        return error


def render(file: SourceFile, stage: str) -> Rendering | None:
    """The text to store for a file; None if it holds no script. The `ir` stage runs it."""
    document = Document.of(file)
    translation = translate_script(file, document, spans=False)
    if translation is not None and translation.errors:
        return Rendering(None, translation.errors)
    if stage == "builder":
        code = translation and translation.code.removeprefix("\n".join(generated.HEADER) + "\n")
        if code is None:
            return None
        return Rendering(_header(stage) + digest_literals(_unix(code), document.literals))
    if translation is None and not file.config.instances_of(file.path):
        return None
    from tvmscript_tx.loading.scripts import Script

    script = Script(file, document)
    built = script.definitions() | script.instances()
    if script.has_errors:
        return Rendering(None, script.diagnostics)
    try:
        warnings = drop_silenced(script.unbuilt(), document, file.config.ignore)
        return Rendering(render_ir(built) if built else None, warnings)
    except ScriptError as error:
        return Rendering(None, error.diagnostics)


def render_ir(built: Mapping[str, Node]) -> str:
    """The text to store for IR, by name."""
    from tvmscript_tx.printer import print_script

    scripts = {name: print_script(ir, digests=True).rstrip() for name, ir in built.items()}
    sections = (f"\n# ---- {' '.join(name.split())}\n\n{script}\n" for name, script in scripts.items())
    return _header("ir") + "".join(sections)


def _header(stage: str) -> str:
    return f"# tvmscript-tx golden file, format {FORMATS[stage]}\n"


def _unix(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


class Mirror(NamedTuple):
    """A folder of golden files, and the folder whose tree it repeats. Both are absolute."""

    folder: Path
    base: Path

    @staticmethod
    def of(source: Path, config: Config, folder: str | os.PathLike[str] | None = None) -> Mirror:
        """Where the golden files of a script, or of a folder of scripts, are kept."""
        stored = Path(os.path.realpath(config.root / config.golden_dir if folder is None else folder))
        source = _absolute(source)
        is_project = any((config.root / mark).exists() for mark in ("pyproject.toml", ".git"))
        # Outside a project the working folder is the root, and that must make no difference.
        for base in [Path(os.path.realpath(config.root))] * is_project + list(stored.parents):
            if source.is_relative_to(base):
                return Mirror(stored, base)
        return Mirror(stored, Path(source.anchor))

    def path(self, source: Path, stage: str) -> Path:
        """No name ends in `.py`, so that no tool takes a golden file for a script or a test."""
        return self.folder / f"{_absolute(source).relative_to(self.base)}.{stage}"

    def orphans(self, within: Path, stage: str) -> Iterator[Path]:
        """The stored files whose source, in the folder `within`, is gone."""
        top = self.folder / _absolute(within).relative_to(self.base)
        for path in sorted(top.rglob(f"*.{stage}")):
            source = self.base / path.relative_to(self.folder).with_suffix("")
            is_gone = not (source.is_file() or source.is_symlink())  # A link's disk may only be unmounted.
            if source.suffix in SCRIPTS_AND_NOTEBOOKS and is_gone and is_golden(path):
                yield path


def _absolute(source: Path) -> Path:
    """A link to a script keeps its own name; links among the folders above it are followed."""
    if source.is_dir():
        return Path(os.path.realpath(source))
    return Path(os.path.realpath(source.parent), source.name)


def is_golden(path: Path) -> bool:
    return path.is_file() and bool(_HEADER.match(_read(path) or ""))


def compare(path: Path, current: str) -> Comparison:
    """Compare a stored file with `current`. Raises `InputError` if a person or a newer release wrote it."""
    stored = _read(path)
    if stored is None:
        return Comparison(path, Verdict.MISSING, current)
    ours, theirs = _format_of(current), _format_of(stored)
    if not theirs:
        raise InputError(f"{path} is not a golden file of tvmscript-tx, so it stays; move it away")
    if theirs > ours:
        raise InputError(f"{path} was written by a newer release of tvmscript-tx; upgrade it")
    if theirs < ours:
        return _compare_older(path, stored, current)
    # Editors and hooks add or remove line ends at the end of a file.
    same = stored.rstrip("\n") == current.rstrip("\n")
    return Comparison(path, Verdict.SAME if same else Verdict.CHANGED, current, (stored, current))


def _compare_older(path: Path, stored: str, current: str) -> Comparison:
    from tvmscript_tx.tools.older_golden import normalize

    stage = "ir" if current.startswith(_header("ir")) else "builder"
    old, new = normalize(stored, stage), normalize(current, stage)
    if old is None or new is None or _format_of(stored) < [1]:
        return Comparison(path, Verdict.OUTDATED, current)
    return Comparison(path, Verdict.EQUIVALENT if old == new else Verdict.CHANGED, current, (old, new))


def _format_of(text: str) -> list[int]:
    header = _HEADER.match(text)
    return list(map(int, header[1].split("."))) if header else []


def _read(path: Path) -> str | None:
    data = read_output(path)
    return None if data is None else _unix(data.decode("utf-8-sig", "replace"))


def accept(comparison: Comparison) -> None:
    """Make the stored file say what is true now: write it, or remove it if its source is gone."""
    try:
        if comparison.verdict is Verdict.ORPHANED:
            require_writable(comparison.path)
            comparison.path.unlink()
            with suppress(OSError):  # Unless that was the last file in it.
                comparison.path.parent.rmdir()
        elif comparison.verdict is not Verdict.SAME:
            write_atomically(comparison.path, comparison.current.encode())
    except OSError as error:
        raise InputError(f"{comparison.path} cannot be written: {error.strerror}") from error


def diff(comparison: Comparison) -> str:
    """A unified diff from the stored text to the current one."""
    from difflib import unified_diff

    old, new = (side.splitlines() for side in comparison.sides)
    return "\n".join(unified_diff(old, new, "stored", "current", lineterm=""))
