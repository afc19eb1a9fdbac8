"""Writing files safely, and the store on disk behind every cache."""

from __future__ import annotations

import errno
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from blake3 import blake3

FORMAT = 1
"""The version of the store's layout. Each version has a folder of its own."""

_CHECKSUM_SIZE = blake3().digest_size
_SHARDS = 16


def write_atomically(path: str | os.PathLike[str], data: bytes, mode: int = 0o666) -> None:
    """Give `path` all of `data`, or raise `OSError` and leave it as it was.

    Missing folders are made and a link is followed. An existing file keeps its owner, permissions and hard
    links, and is refused if it is read-only; a new one gets `mode`, less the umask.
    """
    target = Path(os.path.realpath(path))
    try:
        if os.path.isfile(path):
            _rewrite(target, data)
        elif os.path.exists(path):
            Path(path).write_bytes(data)  # A device or a pipe must be written to, never replaced.
        else:
            _replace(target, data, mode)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error


def require_writable(path: Path) -> None:
    """Renaming and deleting ignore a file's permissions, and so does root; its owner still meant them."""
    if not path.stat().st_mode & 0o222 or not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "the file is read-only", os.fspath(path))


def _rewrite(target: Path, data: bytes) -> None:
    require_writable(target)
    if target.stat().st_nlink == 1:
        with suppress(PermissionError):  # The folder is read-only, or the file is another user's.
            _replace(target, data, 0o600, inherit=True)
            return
    original = target.read_bytes()
    try:
        _overwrite(target, data)
    except BaseException:
        _overwrite(target, original)  # This needs no new room on the disk.
        raise


def _overwrite(target: Path, data: bytes) -> None:
    with target.open("r+b") as file:
        file.write(data)
        file.truncate()


def write_new_file(path: Path, data: bytes | memoryview, mode: int) -> None:
    """Put a whole new file at `path`. Whoever has the old one open or mapped keeps what it held."""
    _replace(path, data, mode)


def _replace(target: Path, data: bytes | memoryview, mode: int, inherit: bool = False) -> None:
    """Rename a new file over `target`. With `inherit`, it takes over the old one's owner and permissions."""
    temporary = target.with_name(f".tx-{os.urandom(8).hex()}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            if inherit:
                file.flush()
                os.fsync(file.fileno())  # Or a power cut could leave neither the old content nor the new.
        if inherit:
            _copy_metadata(target, temporary)
        temporary.replace(target)
    finally:
        with suppress(OSError):
            temporary.unlink()


def _copy_metadata(source: Path, destination: Path) -> None:
    import shutil

    old, new = source.stat(), destination.stat()
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        os.chown(destination, old.st_uid, old.st_gid)
    shutil.copystat(source, destination)
    os.utime(destination)


def cache_folder() -> Path:
    """`TVMSCRIPT_TX_CACHE`, or else our folder among the user's caches."""
    if chosen := os.environ.get("TVMSCRIPT_TX_CACHE"):
        return Path(chosen)
    usual = {"darwin": "~/Library/Caches", "win32": os.environ.get("LOCALAPPDATA", "~")}
    base = os.environ.get("XDG_CACHE_HOME") or usual.get(sys.platform, "~/.cache")
    return Path(os.path.expanduser(base), "tvmscript-tx")


def digest(*parts: bytes | str) -> str:
    """A hash of the parts, in order, that also depends on where each one ends. Only for caches."""
    hashed = blake3()
    for part in parts:
        data = part.encode("utf-8", "surrogatepass") if isinstance(part, str) else part
        hashed.update(len(data).to_bytes(8, "little"))
        hashed.update(data)
    return hashed.hexdigest()


@cache
def package_fingerprint() -> str:
    """Changes with the interpreter and with this package's code, also in an editable install."""
    facts = [sys.version]
    folders = [os.path.dirname(__file__)]
    for folder in folders:
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if entry.name.endswith((".py", ".ll")):
                with suppress(FileNotFoundError):
                    status = entry.stat()
                    facts.append(f"{entry.path} {status.st_size} {status.st_mtime_ns}")
            elif entry.name != "__pycache__" and entry.is_dir():
                folders.append(entry.path)
    return digest(*facts)


class Store:
    """Bytes by key, shared between processes. It may forget an entry, but never returns a wrong one.

    A key is a `digest`; the store itself adds `package_fingerprint`. Entries used longest ago go first
    when there are more than `limit` bytes. A disk that is full or read-only only makes it forget.
    """

    def __init__(self, name: str, limit: int = 256 << 20) -> None:
        self._name = name
        # Each shard keeps to its share of the limit, so a write lists only one small folder.
        self._shard_limit = limit // _SHARDS

    def get(self, key: str) -> bytes | None:
        """What was last stored under `key`, unless it is gone or damaged."""
        path = self._path(key)
        try:
            entry = path.read_bytes()
        except OSError:
            return None
        data = entry[_CHECKSUM_SIZE:]
        if entry[:_CHECKSUM_SIZE] != _checksum(path, data):
            return None
        with suppress(OSError):
            os.utime(path)
        return data

    def put(self, key: str, data: bytes) -> None:
        """Store `data` under `key` if there is room."""
        if _CHECKSUM_SIZE + len(data) > self._shard_limit:
            return
        path = self._path(key)
        with suppress(OSError):
            # Entries hold code that will run, so no other user may write them.
            cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            write_new_file(path, _checksum(path, data) + data, mode=0o600)
            self._trim(path)

    def _path(self, key: str) -> Path:
        name = digest(package_fingerprint(), key)
        return cache_folder() / f"v{FORMAT}" / self._name / name[0] / name

    def _trim(self, newest: Path) -> None:
        others = []
        for entry in os.scandir(newest.parent):
            with suppress(FileNotFoundError):  # Another process may be trimming too.
                if entry.name != newest.name:
                    others.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
        room = self._shard_limit - newest.stat().st_size
        for _, size, path in sorted(others, reverse=True):
            room -= size
            if room < 0:
                Path(path).unlink(missing_ok=True)


def _checksum(path: Path, data: bytes) -> bytes:
    """Covers the entry's name as well, so that an entry in the wrong place counts as damaged."""
    return bytes.fromhex(digest(path.name, data))
