"""Prepared blocks on disk. Every process that uses one maps the same pages."""

from __future__ import annotations

import mmap
import os
import threading
from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary

from tvmscript_tx.errors import InputError
from tvmscript_tx.storage import FORMAT, Store, cache_folder, write_new_file

_LIMIT_VARIABLE, _USUAL_LIMIT = "TVMSCRIPT_TX_WEIGHTS_CACHE_MB", 8192
_SMALL = 1 << 20  # Bytes. Such a block is copied, and checked by its checksum.
_QUICK_TO_WRITE = 8 << 20
_SMALL_BLOCKS = Store("small-weights")
_WRITERS: WeakValueDictionary[str, threading.Thread] = WeakValueDictionary()


def allocate_block(size: int) -> mmap.mmap:
    """Zeroed pages, which a forked process does not share. Huge ones are faster both to fill and to read."""
    block = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    _ask_for_huge_pages(block)
    return block


def _ask_for_huge_pages(block: mmap.mmap) -> None:
    with suppress(AttributeError, OSError):
        block.madvise(mmap.MADV_HUGEPAGE)


def load_block(key: str, size: int) -> mmap.mmap | None:
    """The block that was stored under `key`, if it is there and untouched."""
    if size <= _SMALL:
        if (content := _SMALL_BLOCKS.get(key)) is None:
            return None
        block = allocate_block(size)
        block[:] = content
        return block
    if (writer := _WRITERS.get(key)) is not None:
        writer.join()
    path = _folder() / key
    # A checksum would read it all. Its seal, its status once it was safely on disk, shows a change.
    with suppress(OSError), path.open("rb") as file:
        if _seal_of(path).read_bytes() == _describe(os.fstat(file.fileno()), key):
            with suppress(OSError):
                os.utime(_seal_of(path))
            block = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_COPY)
            _ask_for_huge_pages(block)
            return block
    return None


def store_block(key: str, block: mmap.mmap) -> None:
    """Keep `block`, which must never change, if there is room. A large one is written by a thread."""
    size, limit = len(block), _read_limit()
    if size > limit:
        return
    if size <= _SMALL:
        _SMALL_BLOCKS.put(key, block[:])
    elif size <= _QUICK_TO_WRITE:
        _write(_folder() / key, block, limit)
    else:
        writer = threading.Thread(target=_write, args=(_folder() / key, block, limit), daemon=False)
        writer.start()
        _WRITERS[key] = writer


def _write(path: Path, block: mmap.mmap, limit: int) -> None:
    import shutil

    with suppress(OSError):
        path.parents[2].mkdir(mode=0o700, parents=True, exist_ok=True)  # The cache's own folder.
        path.parent.mkdir(parents=True, exist_ok=True)
        _make_room(path.parent, limit - len(block))
        if shutil.disk_usage(path.parent).free < 2 * len(block):
            return
        write_new_file(path, memoryview(block), mode=0o400)
        with path.open("rb") as file:  # Another process may have put its own there, with the same bytes.
            status = os.fstat(file.fileno())
            os.fsync(file.fileno())  # Only a block that a power cut can no longer damage gets its seal.
        write_new_file(_seal_of(path), _describe(status, path.name), mode=0o600)


def _folder() -> Path:
    return cache_folder() / f"v{FORMAT}" / "weights"


def _seal_of(path: Path) -> Path:
    return path.with_suffix(".seal")


def _describe(status: os.stat_result, key: str) -> bytes:
    return f"{key} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}".encode()


def _read_limit() -> int:
    text = os.environ.get(_LIMIT_VARIABLE, "").strip() or str(_USUAL_LIMIT)
    if not text.isdecimal():
        raise InputError(f"{_LIMIT_VARIABLE} must be a whole number of megabytes, not {text!r}")
    return int(text) << 20


def _make_room(folder: Path, room: int) -> None:
    """Delete the blocks used longest ago. A process that has one mapped keeps its pages."""
    groups: dict[str, list[tuple[Path, os.stat_result]]] = {}
    for path in folder.iterdir():
        with suppress(FileNotFoundError):  # Another process may be doing the same.
            groups.setdefault(path.stem, []).append((path, path.stat()))
    for group in sorted(
        groups.values(), key=lambda files: -max((each.st_mtime_ns for _, each in files), default=0)
    ):
        room -= sum(status.st_size for _, status in group)
        for path, _ in group if room < 0 else ():
            with suppress(OSError):
                path.unlink()
