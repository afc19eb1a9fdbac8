"""The weights of one compilation, with a digest that changes whenever any of them does."""

from __future__ import annotations

import io
import os
import stat
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import IO, cast

from blake3 import blake3

from tvmscript_tx.errors import InputError
from tvmscript_tx.runtime.weights.hashed_file import HashedFile, reopen
from tvmscript_tx.runtime.weights.weight import Weight, read_region, weight_of_array
from tvmscript_tx.storage import cache_folder, digest

_SMALL = 4 << 20  # Bytes. So much is kept in memory at no cost that shows.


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
            identity = f"{weight.dtype} {weight.shape} {blake3(content).hexdigest()}"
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
        return reopen(file)


class WeightsFile:
    """A file that is hashed now, and is parsed only if the cache lacks what was made of it."""

    def __init__(self, file: IO[bytes], origin: str) -> None:
        self.origin, self._file = origin, HashedFile(file, origin)
        self.identity = self._file.digest

    @cached_property
    def weights(self) -> dict[str, Weight]:
        """Weights that raise, rather than give what the file has come to hold since it was opened."""
        from tvmscript_tx.runtime.weights.files import read_weights

        weights = read_weights(cast("IO[bytes]", self._file), self.origin)
        return {name: each._replace(identity=f"{self.identity} {name}") for name, each in weights.items()}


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
        source = WeightsFile(file, path)
        return source if os.fstat(file.fileno()).st_size > _SMALL else Snapshot(source.weights, path)
