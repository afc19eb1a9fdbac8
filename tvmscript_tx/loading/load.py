"""`load`. It imports the loader only if the script has to be run."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, cast

from tvmscript_tx.diagnostics import Diagnostic
from tvmscript_tx.loading.project.config import Config, config_for
from tvmscript_tx.loading.project.files import SourceFile, read_script
from tvmscript_tx.loading.transpiling.cache import Entry
from tvmscript_tx.loading.transpiling.translator import cache_entry, plugin_files
from tvmscript_tx.threads import on_fit_thread

if TYPE_CHECKING:
    from tvmscript_tx.loading.loader import Loaded

_SNAPSHOT_SIZES = range(16_000, 8_000_000)
"""In bytes. A smaller file is built at once, and a larger one is mostly constants."""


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
    if (entry := _find_snapshot(content, filename, config)) is None:
        loaded = _run(content, filename, config)
        module, warnings = cast(ModuleType, loaded.module), loaded.diagnostics
    else:
        module, warnings = _restore_or_run(entry, partial(_run, content, filename, config), config)
    if warnings:
        from tvmscript_tx.builder.base import report

        for warning in warnings:
            report(warning)
    return module


def _find_snapshot(content: bytes, filename: str, config: Config) -> Entry | None:
    if len(content) not in _SNAPSHOT_SIZES or config.plugins or not filename.endswith(".py"):
        return None
    return cache_entry(
        "snapshot", content, filename, config, os.path.abspath(filename), str(sys.flags.optimize)
    )


def _restore_or_run(
    entry: Entry, run: Callable[[], Loaded], config: Config
) -> tuple[ModuleType, list[Diagnostic]]:
    from tvmscript_tx.collector import collector_paused
    from tvmscript_tx.loading import snapshots

    with collector_paused():
        if (restored := snapshots.restore(entry, lambda: run().module)) is not None:
            return restored
    loaded = run()
    if not loaded.missing and snapshots.is_closed(loaded.program):
        with collector_paused():
            snapshots.store(entry, vars(loaded.module), loaded.diagnostics, plugin_files(config))
    return loaded.module, loaded.diagnostics


@on_fit_thread
def _run(content: bytes, filename: str, config: Config) -> Loaded:
    from tvmscript_tx.loading.loader import load_source
    from tvmscript_tx.loading.project.documents import Document

    document = Document.of(SourceFile(Path(filename), config, content=content))
    loaded = load_source(document.source, filename, config, document.literals)
    loaded.raise_errors()
    return loaded
