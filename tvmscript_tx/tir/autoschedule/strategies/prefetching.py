"""Asks for memory ahead of the loops that will need it, where the processor would not in time.

On plain streams it made no difference, so those are left to the processor.
"""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir.buffer import Buffer, BufferData, BufferLoad
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.stmt import Evaluate, For, ForKind, Stmt, sequence
from tvmscript_tx.ir.traversal import find, rewrite, substitute
from tvmscript_tx.target.record import LINE_BYTES
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.layout import stride
from tvmscript_tx.tir.autoschedule.loops import serial_loops
from tvmscript_tx.tir.autoschedule.stage import Axis, assume_ranges, estimate

_ROWS_AHEAD = 8


def is_large(buffer: Buffer, context: Context) -> bool:
    """Whether it is a flat view of more than a core's cache holds."""
    size = estimate(build.product([*buffer.shape, buffer.dtype.bytes]))
    return context.memory.is_flat(buffer) and size > context.target.l2


def prefetch(buffer: Buffer, position: Expr) -> Stmt:
    """`position` may lie outside the buffer."""
    offset = build.mul(build.cast(position, INT64), buffer.dtype.bytes)
    return Evaluate(
        build.call(intrinsics.PREFETCH, build.call(intrinsics.ADD_BYTE_OFFSET, BufferData(buffer), offset))
    )


def prefetch_runs(nest: Stmt, runs: Sequence[tuple[Buffer, Expr]]) -> Stmt:
    """Has the first loop of `nest`, if it goes a vector at a time, fetch as much from these places on."""
    loop = next(find(nest, For), None)
    lanes = loop and next(find(loop.body, For), None)
    if not (loop and lanes) or (loop.kind, lanes.kind) != (ForKind.SERIAL, ForKind.VECTORIZED):
        return nest
    width = lanes.stop
    fetches = (prefetch(buffer, build.add(start, build.mul(loop.var, width))) for buffer, start in runs)
    return rewrite(nest, replacing={loop: loop.replace(body=sequence(*fetches, loop.body))})


def prefetch_rows(source: Expr, rows: Sequence[Axis], column: Axis, context: Context) -> Stmt | None:
    """For a copy of short pieces of long rows: asks for the piece that is a few rows on."""
    if not (isinstance(source, BufferLoad) and is_large(source.buffer, context)):
        return None
    facts, size = assume_ranges(context.facts, [*rows, column]), source.dtype.bytes
    if stride(source, column, facts) != 1 or stride(source, rows[-1], facts) < 2 * column.estimate:
        return None
    line = Axis.new("line", build.add(build.ceildiv(column.extent, LINE_BYTES // size), 1))
    later = {
        rows[-1].var: build.add(rows[-1].var, _ROWS_AHEAD),
        column.var: build.mul(line.var, LINE_BYTES // size),
    }
    return serial_loops([line], prefetch(source.buffer, substitute(source.indices[0], later)))
