"""Recognises a kernel that only gives its input another shape."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx.analysis.arithmetic import SIZE_FACTS
from tvmscript_tx.ir import build
from tvmscript_tx.ir.buffer import Buffer, BufferLoad
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.function import PrimFunc
from tvmscript_tx.ir.stmt import AxisKind, Block, BufferStore, For


def has_reshape_pattern(func: PrimFunc) -> bool:
    """True only if `func` is one loop nest that copies each element to the same row-major position."""
    buffers = [param for param in func.params if isinstance(param, Buffer)]
    facts = SIZE_FACTS.with_sizes(size for buffer in buffers for size in buffer.shape)
    statement = func.body
    while isinstance(statement, For | Block):
        if isinstance(statement, For):
            if facts.equal(statement.start, statement.stop):
                return False
            is_unit = facts.difference(statement.stop, statement.start) == 1
            facts = (
                facts.with_value(statement.var, statement.start) if is_unit else facts.with_loop(statement)
            )
        else:
            for axis in statement.axes:
                if axis.kind is not AxisKind.SPATIAL or axis.value is None:
                    return False
                facts = facts.with_value(axis.var, axis.value)
        statement = statement.body
    if not isinstance(statement, BufferStore) or not isinstance(load := statement.value, BufferLoad):
        return False
    if len(buffers) != 2 or load.buffer is not buffers[0] or statement.buffer is not buffers[1]:
        return False
    offset = _offset(statement.buffer, statement.indices)
    if facts.equal(_offset(load.buffer, load.indices), offset):
        return True
    # The usual way to write one: each index of the input is a digit of the position in the output.
    for size, index in zip(reversed(load.buffer.shape), reversed(load.indices), strict=True):
        if not facts.equal(build.cast(index, INT64), offset % build.cast(size, INT64)):
            return False
        offset //= build.cast(size, INT64)
    return True


def _offset(buffer: Buffer, indices: Sequence[Expr]) -> Expr:
    offset: Expr = build.const(0, INT64)
    for size, index in zip(buffer.shape, indices, strict=True):
        offset = offset * build.cast(size, INT64) + build.cast(index, INT64)
    return offset
