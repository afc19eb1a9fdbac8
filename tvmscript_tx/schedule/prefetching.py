"""Asks for memory ahead of the loops that will need it, where the processor would not in time.

On plain streams it made no difference, so those are left to the processor.
"""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir.buffer import Buffer, BufferData
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.stmt import Evaluate, For, ForKind, Stmt, sequence
from tvmscript_tx.ir.traversal import find, rewrite
from tvmscript_tx.schedule.context import Context
from tvmscript_tx.schedule.stage import estimate


def is_large(buffer: Buffer, context: Context) -> bool:
    """Whether it is a flat view of more than a core's cache holds."""
    size = estimate(build.product([*buffer.shape, buffer.dtype.bytes]))
    return context.memory.is_flat(buffer) and size > context.machine.l2


def prefetch(buffer: Buffer, position: Expr) -> Stmt:
    """`position` may lie outside the buffer."""
    offset = build.mul(build.cast(position, INT64), buffer.dtype.bytes)
    return Evaluate(
        build.call(intrinsics.PREFETCH, build.call(intrinsics.ADD_BYTE_OFFSET, BufferData(buffer), offset))
    )


def prefetching_runs(nest: Stmt, runs: Sequence[tuple[Buffer, Expr]], width: int) -> Stmt:
    """Has the first loop of `nest`, which takes `width` elements a step, fetch from these places on."""
    loop = next(find(nest, For), None)
    if loop is None or loop.kind is not ForKind.SERIAL:
        return nest
    fetches = (prefetch(buffer, build.add(start, build.mul(loop.var, width))) for buffer, start in runs)
    return rewrite(nest, replacing={loop: loop.replace(body=sequence(*fetches, loop.body))})
