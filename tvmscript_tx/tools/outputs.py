"""What stands where a command is about to write. A command overwrites only what it could have written."""

from __future__ import annotations

import os
from pathlib import Path

from tvmscript_tx.errors import InputError

# The first bytes of ELF, of Mach-O, and of COFF for x86-64 and ARM64.
OBJECT_FILE = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\x64\x86", b"\x64\xaa")
ZIP_ARCHIVE = (b"PK\x03\x04", b"PK\x05\x06")


def read_output(path: Path, limit: int = -1) -> bytes | None:
    """The bytes of an earlier output, or None if there is none. Raises `InputError` unless it is a file."""
    if os.path.lexists(path) and not os.path.isfile(path):
        raise InputError(f"{path} is not a file, nor a link to one, so it stays; move it away")
    try:
        with path.open("rb") as file:
            return file.read(limit)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def require_replaceable(path: str, kind: str, signatures: tuple[bytes, ...]) -> None:
    """Raises `InputError` if `path` holds data that starts with none of `signatures`."""
    start = read_output(Path(path), limit=max(map(len, signatures))) if os.path.isfile(path) else None
    if start and not start.startswith(signatures):
        raise InputError(f"{path} is not {kind}, so it stays; remove it, or choose another name")
