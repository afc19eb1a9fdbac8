"""Tells which scripts have changed. It polls, which works on network and container mounts as well."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from tvmscript_tx.loading.project.config import Config
from tvmscript_tx.loading.project.files import SourceFile

_Stamp = tuple[int, int, int] | None


class Watcher:
    """Remembers the files that it has been shown."""

    def __init__(self) -> None:
        self._seen: dict[Path, tuple[Config, _Stamp]] = {}

    def find_changed(self, files: Iterable[SourceFile]) -> list[SourceFile]:
        """Those of `files` that are new, or whose content or settings differ from the last time."""
        states = [(file, (file.config, _stamp(file.path))) for file in files]
        changed = [file for file, state in states if self._seen.get(file.path) != state]
        self._seen = {file.path: state for file, state in states}
        return changed


def _stamp(path: Path) -> _Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino
