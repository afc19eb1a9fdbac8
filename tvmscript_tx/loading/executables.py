"""Reads back what `export_library` has written."""

from __future__ import annotations

import os
from pathlib import Path

from tvmscript_tx.runtime.module import Module


def load_module(path: str | os.PathLike[str]) -> Module:
    """The functions in an exported file. Either kind holds code that runs here: load only what you trust."""
    with open(path, "rb") as file:
        is_archive = file.read(2) == b"PK"  # As every zip begins.
    if not is_archive:
        from tvmscript_tx.runtime.shared_library import SharedLibrary

        return SharedLibrary(Path(path))
    from tvmscript_tx.driver.archive import read_archive
    from tvmscript_tx.driver.executable import compile
    from tvmscript_tx.loading.loader import parse

    return compile(read_archive(Path(path), parse), "llvm")
