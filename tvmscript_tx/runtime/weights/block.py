"""The block of bytes that holds all that one function needs of its weights."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from mmap import mmap

import numpy as np

from tvmscript_tx.runtime.objects import Layout
from tvmscript_tx.runtime.weights.cache import allocate_block
from tvmscript_tx.runtime.weights.weight import Weight, map_in_threads


def prepare_block(layout: Layout, weights: Mapping[int, Weight], prepare: Callable[..., object]) -> mmap:
    """Read each weight, given by its parameter's position, into its place, and do the work on them."""
    source, prepared = allocate_block(layout.source_size), allocate_block(layout.prepared_size)
    reads = [
        (weights[position], memoryview(block)[offset : offset + weights[position].size])
        for block, places in ((source, layout.source_places), (prepared, layout.prepared_places))
        for position, offset in places
    ]
    reads.sort(key=lambda read: -read[0].size)
    map_in_threads(lambda read: read[0].read_into(read[1]), reads, sum(weight.size for weight, _ in reads))
    prepare(np.frombuffer(source, np.uint8), np.frombuffer(prepared, np.uint8))
    return prepared
