"""A file that is known by its content, and that gives no other content later."""

from __future__ import annotations

import io
import os
import threading
import weakref
from functools import lru_cache, partial
from typing import IO, TYPE_CHECKING

from blake3 import blake3

from tvmscript_tx.errors import InputError
from tvmscript_tx.runtime.weights.weight import map_in_threads, read_region

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_PIECE = 1 << 18  # Bytes. It stays in the processor's cache from being read to being hashed.
_PIECES_IN_A_TASK = 16


class ChangedFile(InputError):
    def __init__(self, origin: str) -> None:
        super().__init__(f"{origin} has changed since `compile` opened it; compile again")


def reopen(file: IO[bytes]) -> IO[bytes]:
    """The same file, open for as long as anything refers to it."""
    descriptor = os.dup(file.fileno())
    own = open(descriptor, file.mode, closefd=False)  # noqa: SIM115
    weakref.finalize(own, os.close, descriptor).atexit = False
    return own


class _Pieces:
    def __init__(self, file: IO[bytes], origin: str) -> None:
        self._read_region, self._origin = partial(read_region, reopen(file), threading.Lock()), origin
        self.size = os.fstat(file.fileno()).st_size
        indices = range(-(-self.size // _PIECE))
        tasks = [indices[first : first + _PIECES_IN_A_TASK] for first in indices[::_PIECES_IN_A_TASK]]
        self.digests = [each for done in map_in_threads(self._hash, tasks, self.size) for each in done]

    def _hash(self, indices: range) -> list[bytes]:
        room = bytearray(_PIECE)
        return [blake3(self._read(index, room)).digest() for index in indices]

    def _read(self, index: int, room: bytearray | memoryview) -> memoryview:
        pieces = memoryview(room)[: self.size - index * _PIECE]
        try:
            self._read_region(index * _PIECE, pieces)
        except EOFError:
            raise ChangedFile(self._origin) from None
        return pieces

    def read_again(self, first: int, room: memoryview | None = None) -> memoryview:
        """As many pieces as fit in `room`, or else one."""
        pieces = self._read(first, bytearray(_PIECE) if room is None else room)
        for index, start in enumerate(range(0, len(pieces), _PIECE), first):
            if blake3(pieces[start : start + _PIECE]).digest() != self.digests[index]:
                raise ChangedFile(self._origin)
        return pieces


class HashedFile(io.RawIOBase):
    """Hashes `file` now, piece by piece. A read that meets a piece that has since changed raises."""

    def __init__(self, file: IO[bytes], origin: str) -> None:
        pieces = _Pieces(file, origin)
        self.digest = blake3(b"".join(pieces.digests)).hexdigest()
        self._size, self._position = pieces.size, 0
        self._pieces = pieces
        self._read_piece = lru_cache(8)(pieces.read_again)  # Several threads read in turn.

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("it is cut short")
        self._position = position
        return position

    def _take(self, count: int) -> memoryview:
        """Up to `count` bytes, as far as the end of a piece."""
        if self._position >= self._size or not count:
            return memoryview(b"")
        index, start = divmod(self._position, _PIECE)
        part = self._read_piece(index)[start : start + count]
        self._position += len(part)
        return part

    def read_at(self, offset: int, target: memoryview) -> None:
        """Fill `target`, from any thread. Whole pieces go straight there, and are checked there."""
        if offset + len(target) > self._size:
            raise EOFError("it is cut short")
        while len(target):
            index, start = divmod(offset, _PIECE)
            if not start and (whole := min(len(target) // _PIECE, _PIECES_IN_A_TASK)):
                count = len(self._pieces.read_again(index, target[: whole * _PIECE]))
            else:
                count = len(part := self._read_piece(index)[start : start + len(target)])
                target[:count] = part
            offset, target = offset + count, target[count:]

    def readinto(self, buffer: WriteableBuffer) -> int:
        target = memoryview(buffer)
        part = self._take(len(target))
        target[: len(part)] = part
        return len(part)

    def read(self, size: int = -1) -> bytes:
        end = self._size if size < 0 else self._position + size
        parts = []
        while part := self._take(max(end - self._position, 0)):
            parts.append(part)
        return b"".join(parts)
