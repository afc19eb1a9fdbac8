"""The weights of one compilation, with a digest that changes whenever any of them does."""

from __future__ import annotations

import io
import os
import stat
import threading
import time
import weakref
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, partial
from hashlib import sha256
from typing import IO

from tvmscript_tx.errors import InputError
from tvmscript_tx.runtime.weights.weight import Weight, read_region, weight_of_array
from tvmscript_tx.storage import cache_folder, digest

_SMALL = 4 << 20  # Bytes. So much is hashed, and kept in memory, at no cost that shows.
_TICK, _COARSE_TICK = 0.02, 2.0  # Seconds. Two writes this close may get the same time.


class Snapshot:
    """A copy of some weights as they are now. A large one is kept on disk, for code compiled later."""

    def __init__(self, weights: Mapping[str, Weight], origin: str | None) -> None:
        self.origin = origin
        self.weights: dict[str, Weight] = {}
        if sum(each.size for each in weights.values()) > _SMALL:
            with suppress(OSError):  # The disk is full or read-only.
                self._copy(weights, _open_temporary_file())
        if not self.weights:
            self._copy(weights, io.BytesIO())
        self.identity = digest(*(f"{name} {each.identity}" for name, each in sorted(self.weights.items())))

    def _copy(self, weights: Mapping[str, Weight], file: IO[bytes]) -> None:
        lock, copies = threading.Lock(), {}
        for name, weight in weights.items():
            content = memoryview(bytearray(weight.size))
            weight.read_into(content)
            identity = f"{weight.dtype} {weight.shape} {sha256(content).hexdigest()}"
            copies[name] = Weight(
                weight.shape, weight.dtype, partial(read_region, file, lock, file.tell()), identity
            )
            file.write(content)
        file.flush()
        self.weights = copies


def _open_temporary_file() -> IO[bytes]:
    import tempfile

    cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=cache_folder()) as file:  # The system's folder for these may be memory.
        return _reopen(file)


def _reopen(file: IO[bytes]) -> IO[bytes]:
    """The same file, open for as long as anything refers to it."""
    descriptor = os.dup(file.fileno())
    own = open(descriptor, file.mode, closefd=False)  # noqa: SIM115
    weakref.finalize(own, os.close, descriptor).atexit = False
    return own


class WeightsFile:
    """A file that is known by its status, and so is not read while the cache has what was made of it.

    The status includes the time of its last change, which no program can set.
    """

    def __init__(self, file: IO[bytes], origin: str) -> None:
        self._file, self.origin, self._path = _reopen(file), origin, os.path.realpath(origin)
        self._status = status = os.fstat(file.fileno())
        self.identity = str(
            (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        )

    @cached_property
    def weights(self) -> dict[str, Weight]:
        # After these two, any write shows in the status: also the next one through a mapping of the file.
        with suppress(OSError):
            os.fsync(self._file.fileno())
        tick = _TICK if self._status.st_ctime_ns % 10**7 else _COARSE_TICK
        time.sleep(min(max(self._status.st_ctime + tick - time.time(), 0), tick))
        return self.read_now()

    def read_now(self) -> dict[str, Weight]:
        """Weights that raise, rather than give what the file has come to hold since it was opened."""
        from tvmscript_tx.runtime.weights.files import read_weights

        try:
            weights = read_weights(self._file, self.origin, self._path)
        finally:
            self._require_unchanged()
        with suppress(FileNotFoundError):  # The library for .safetensors opens the file by its name.
            if not os.path.samestat(os.stat(self._path), self._status):
                raise self._make_error()
        return {
            name: Weight(each.shape, each.dtype, partial(self._read, each), f"{self.identity} {name}")
            for name, each in weights.items()
        }

    def _read(self, weight: Weight, target: memoryview) -> None:
        self._require_unchanged()
        try:
            weight.read_into(target)
        finally:
            self._require_unchanged()

    def _require_unchanged(self) -> None:
        old, new = self._status, os.fstat(self._file.fileno())
        is_same = (old.st_size, old.st_mtime_ns) == (new.st_size, new.st_mtime_ns)
        if not is_same or (
            new.st_nlink and old.st_ctime_ns != new.st_ctime_ns
        ):  # A deleted file is still whole.
            raise self._make_error()

    def _make_error(self) -> InputError:
        return InputError(f"{self.origin} has changed since `compile` opened it; compile again")


Source = Snapshot | WeightsFile


def open_source(given: Mapping[str, object] | str | os.PathLike[str]) -> Source:
    if isinstance(given, Mapping):
        if odd := [name for name in given if not isinstance(name, str)]:
            raise InputError(f"weights are given by their parameters' names, and {odd[0]!r} is not a string")
        return Snapshot({name: weight_of_array(name, value) for name, value in given.items()}, None)
    path = os.fspath(given)
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise InputError(f"{path} is not a plain file, as one of weights must be")
    with open(path, "rb") as file:
        # Windows records no time of the last change.
        if os.name == "posix" and os.fstat(file.fileno()).st_size > _SMALL:
            return WeightsFile(file, path)
        # Read as one that is large, so that a change between two of its weights is noticed.
        return Snapshot(WeightsFile(file, path).read_now(), path)
