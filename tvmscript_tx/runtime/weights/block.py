"""Fills the block of bytes that holds all that one function needs of its weights."""

from __future__ import annotations

import mmap
from collections.abc import Mapping
from contextlib import suppress
from ctypes import addressof, c_char

import numpy as np

from tvmscript_tx.runtime.jit import NativeFunction, native_function
from tvmscript_tx.runtime.objects import ObjectCode
from tvmscript_tx.runtime.weights.weight import Weight


def allocate_block(size: int) -> mmap.mmap:
    """Zeroed pages, which a forked process does not share. Huge ones are faster both to fill and to read."""
    block = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    with suppress(AttributeError, OSError):
        block.madvise(mmap.MADV_HUGEPAGE)
    return block


def link_with_block(name: str, code: ObjectCode, block: mmap.mmap, threads: int) -> NativeFunction:
    """The entry of `code`, which finds its weights in `block`."""
    return native_function(name, code, threads, data=(addressof(c_char.from_buffer(block)), block))


def prepare_block(code: ObjectCode, weights: Mapping[int, Weight], threads: int) -> mmap.mmap:
    """Read each weight, given by its parameter's position, into its place, and do the work on them."""
    assert code.layout is not None
    source, prepared = allocate_block(code.layout.source_size), allocate_block(code.layout.prepared_size)
    for block, places in (source, code.layout.source_places), (prepared, code.layout.prepared_places):
        for position, offset in places:
            weights[position].read_into(memoryview(block)[offset : offset + weights[position].size])
    prepare = link_with_block("prepare", code._replace(symbols=code.symbols[1:], arity=2), prepared, threads)
    prepare(np.frombuffer(source, np.uint8), np.frombuffer(prepared, np.uint8))
    return prepared
