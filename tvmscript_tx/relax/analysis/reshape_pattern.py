"""Recognises a kernel that only gives its input another shape."""

from __future__ import annotations

from tvmscript_tx import ir
from tvmscript_tx.analysis.reshapes import find_copy_in_order


def has_reshape_pattern(func: ir.PrimFunc) -> bool:
    """True only if `func` is one loop nest that copies each element to the same row-major position."""
    buffers = [param for param in func.params if isinstance(param, ir.Buffer)]
    store = find_copy_in_order(func.body)
    if store is None or not isinstance(store.value, ir.BufferLoad) or len(buffers) != 2:
        return False
    return store.value.buffer is buffers[0] and store.buffer is buffers[1]
