"""The object behind `nn.KVCache`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tvmscript_tx.runtime.relax.values import Array, allocate


class KVCache:
    """The first `length` rows of an array that doubles when it is full. A row never changes once added."""

    def __init__(self, initial: Array, reserved_shape: Sequence[int], length: int) -> None:
        """It starts with `length` rows of `initial`, or all of them if that is negative."""
        self._storage, self._length = allocate(tuple(reserved_shape), initial.dtype), 0
        self.append(initial if length < 0 else initial[:length])

    def append(self, rows: Array) -> KVCache:
        storage = self._storage
        if rows.dtype != storage.dtype or rows.ndim != storage.ndim or rows.shape[1:] != storage.shape[1:]:
            raise ValueError(
                f"a cache of {storage.dtype} rows of shape {storage.shape[1:]} cannot take "
                f"{rows.dtype} of shape {rows.shape}"
            )
        end = self._length + len(rows)
        if end > len(storage):
            self._storage = allocate((max(end, 2 * len(storage)), *storage.shape[1:]), storage.dtype)
            np.copyto(self._storage[: self._length], storage[: self._length])
        self._storage[self._length : end] = rows
        self._length = end
        return self

    def view(self, shape: Sequence[int] | None = None) -> Array:
        rows = self._storage[: self._length]
        if shape is not None and tuple(shape) != rows.shape:
            raise ValueError(f"the cache has the shape {rows.shape}, and is viewed as {tuple(shape)}")
        return rows
