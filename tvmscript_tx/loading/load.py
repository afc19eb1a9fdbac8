"""`load`. It imports the loader only if the script has to be run."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from tvmscript_tx.diagnostics import Diagnostic
from tvmscript_tx.loading import snapshots
from tvmscript_tx.loading.project.config import Config, config_for
from tvmscript_tx.loading.project.files import SourceFile, read_script
from tvmscript_tx.loading.transpiling.cache import Entry
from tvmscript_tx.loading.transpiling.translator import cache_entry
from tvmscript_tx.threads import on_fit_thread
from tvmscript_tx.transpiler.resources import collector_paused


@on_fit_thread
def load(
    path: str | os.PathLike[str], *, generation: str | None = None, plugins: Iterable[str] = ()
) -> ModuleType:
    """Run a script or a notebook and return it as a module, in which each script definition is IR.

    A top-level statement that needs TVM itself is skipped with a `ScriptWarning`, and reading a name that it
    could have changed raises. Raises `ScriptError` if the script is wrong. The options add to those of
    `pyproject.toml`.
    """
    filename = os.fspath(path)
    content, config = read_script(Path(path)), config_for(path).overridden(generation, plugins)
    entry = _find_snapshot(content, filename, config)
    with collector_paused():
        restored = entry and snapshots.restore(entry, lambda: _run(content, filename, config, None)[0])
    module, warnings = restored or _run(content, filename, config, entry)
    if warnings:
        from tvmscript_tx.builder.base import report

        for warning in warnings:
            report(warning)
    return module


def _find_snapshot(content: bytes, filename: str, config: Config) -> Entry | None:
    if len(content) not in snapshots.SIZES or config.plugins or not filename.endswith(".py"):
        return None
    return cache_entry(
        "snapshot", content, filename, config, os.path.abspath(filename), str(sys.flags.optimize)
    )


@on_fit_thread
def _run(
    content: bytes, filename: str, config: Config, entry: Entry | None
) -> tuple[ModuleType, list[Diagnostic]]:
    from tvmscript_tx.loading.loader import load_source
    from tvmscript_tx.loading.project.documents import Document

    document = Document.of(SourceFile(Path(filename), config, content=content))
    loaded = load_source(document.source, filename, config, document.literals)
    loaded.raise_errors()
    if entry is not None and not loaded.missing and snapshots.is_closed(loaded.program):
        with collector_paused():
            snapshots.store(entry, vars(loaded.module), loaded.diagnostics)
    return loaded.module, loaded.diagnostics
