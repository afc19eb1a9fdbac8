"""Remembers what the transpiler made of a file, and tells when that is stale without loading a plugin."""

from __future__ import annotations

import marshal
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import CodeType
from typing import TypeAlias

from tvmscript_tx.storage import Store, digest

Stored: TypeAlias = "str | bytes | int | CodeType | tuple[Stored, ...] | None"

_STORE = Store("scripts")

ENVIRONMENT = "<environment>"
"""Stands among the files that a result depends on for the process's environment variables."""


class Entry:
    """The place in the cache of one result, which `inputs` and the installed packages determine.

    `inputs` are a word for the kind of result, then the source, the options and the plugins' names.
    """

    def __init__(self, *inputs: bytes | str) -> None:
        self._key = digest(*inputs, *_distributions())

    def read(self) -> object | None:
        """The stored value, unless there is none or a file that it depends on has changed."""
        stored = _STORE.get(self._key)
        if stored is None:
            return None
        dependencies: list[tuple[str, str | None]]
        value: object
        dependencies, value = marshal.loads(stored)
        is_current = all(
            content == (fingerprint_environment() if path == ENVIRONMENT else fingerprint_file(path))
            for path, content in dependencies
        )
        return value if is_current else None

    def write(self, value: Stored, depends_on: Mapping[str, str | None] | None = None) -> None:
        """Store `value`, whose tuples must be plain ones.

        `depends_on` has the fingerprint of each other file that the value came from, such as a plugin's.
        """
        dependencies = list((depends_on or {}).items())
        _STORE.put(self._key, marshal.dumps((dependencies, value)))


def fingerprint_file(path: str) -> str | None:
    """A hash of its content; None if it is missing, or is a device or a pipe."""
    try:
        return digest(Path(path).read_bytes()) if os.path.isfile(path) else None
    except OSError:
        return None


def fingerprint_environment() -> str:
    """A hash of every variable but the shell's own, for nothing tells which of them a plugin reads."""
    return digest(ascii(sorted(each for each in os.environ.items() if each[0] not in ("_", "OLDPWD"))))


def _distributions() -> list[str]:
    """Changes whenever an entry point may have, at a hundredth of the cost of reading them."""
    facts = []
    for folder in sys.path:
        with suppress(OSError), os.scandir(folder or ".") as entries:
            facts += [
                f"{entry.name} {entry.stat().st_mtime_ns}"
                for entry in entries
                if entry.name.endswith((".dist-info", ".egg-info"))
            ]
    return sorted(facts)
