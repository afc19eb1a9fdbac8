"""The block of bytes that holds all that one function needs of its weights."""

from __future__ import annotations

import mmap
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress

import numpy as np

from tvmscript_tx.ir.packed import lay_out_block
from tvmscript_tx.runtime.objects import Layout
from tvmscript_tx.runtime.weights.cache import allocate_block
from tvmscript_tx.runtime.weights.weight import WORTH_THREADS, Weight, map_in_threads
from tvmscript_tx.target.host import usable_cores

_MOVED_AT_ONCE = 8 << 20  # Bytes. No more than this is in both blocks.


class SourceBlock:
    """Has a place for each weight, which is given by its parameter's position, whatever the code may be."""

    def __init__(self, weights: Mapping[int, Weight]) -> None:
        self.weights = dict(sorted(weights.items()))
        offsets, size = lay_out_block(each.size for each in self.weights.values())
        self.offsets, self.block = dict(zip(self.weights, offsets, strict=True)), allocate_block(size)
        self._held: set[int] = set()
        self._reader: threading.Thread | None = None
        self._must_stop = False

    def start_reading(self) -> None:
        """Read on another thread until `stop_reading`, while the caller compiles."""
        if len(self.block) >= WORTH_THREADS and usable_cores() > 1:
            reader = threading.Thread(target=self._read_ahead, name="tvmscript-tx-weights", daemon=True)
            with suppress(RuntimeError):  # No thread can be started.
                reader.start()
                self._reader = reader

    def stop_reading(self) -> None:
        self._must_stop = True
        if self._reader is not None:
            self._reader.join()

    def _read_ahead(self) -> None:
        with suppress(Exception):  # Whoever needs that weight reads it again, and gets the error.
            for position in sorted(self.weights, key=lambda each: -self.weights[each].size):
                if self._must_stop:
                    return
                self.put(position, self.block, self.offsets[position])
                self._held.add(position)

    def put(self, position: int, block: mmap.mmap, offset: int) -> None:
        """See that a weight is in `block`: at its own place in this one, or at any in another."""
        weight = self.weights[position]
        target = memoryview(block)[offset : offset + weight.size]
        if position not in self._held:
            weight.read_into(target)
        elif block is not self.block:
            self._move(self.offsets[position], target)

    def _move(self, offset: int, target: memoryview) -> None:
        source, copy = np.frombuffer(self.block, np.uint8), np.frombuffer(target, np.uint8)
        for done in range(0, len(target), _MOVED_AT_ONCE):
            part = copy[done : done + _MOVED_AT_ONCE]
            start, end = offset + done, offset + done + len(part)
            part[:] = source[start:end]
            first, last = start + -start % mmap.PAGESIZE, end - end % mmap.PAGESIZE
            if first < last and hasattr(mmap, "MADV_DONTNEED"):
                with suppress(OSError):
                    self.block.madvise(mmap.MADV_DONTNEED, first, last - first)


def prepare_block(layout: Layout, source: SourceBlock, prepare: Callable[..., object]) -> mmap.mmap:
    """Bring each weight to its place, and do the work on them. That uses up `source`."""
    assert all(source.offsets[position] == offset for position, offset in layout.source_places)
    prepared = allocate_block(layout.prepared_size)
    reads = [
        (position, block, offset)
        for block, places in ((source.block, layout.source_places), (prepared, layout.prepared_places))
        for position, offset in places
    ]
    sizes = {position: source.weights[position].size for position, _, _ in reads}
    reads.sort(key=lambda read: -sizes[read[0]])
    map_in_threads(lambda read: source.put(*read), reads, sum(sizes.values()))
    prepare(np.frombuffer(source.block, np.uint8), np.frombuffer(prepared, np.uint8))
    return prepared
