"""Steps that say how a loop runs. That its iterations do not race is checked after every step."""

from __future__ import annotations

import re

from tvmscript_tx import ir
from tvmscript_tx.tir.schedule.cursor import Edit, LoopCursor
from tvmscript_tx.tir.schedule.errors import ScheduleError
from tvmscript_tx.tir.schedule.instruction import instruction

_THREAD = re.compile(r"(blockIdx|threadIdx)\.[xyz]|[vc]thread(\.\w+)?")


@instruction("Parallel", "loop")
def parallel(loop: LoopCursor) -> Edit:
    """Share a loop's iterations among threads."""
    return _mark(loop, ir.ForKind.PARALLEL)


@instruction("Vectorize", "loop")
def vectorize(loop: LoopCursor) -> Edit:
    """Run a loop's iterations as the lanes of vectors."""
    return _mark(loop, ir.ForKind.VECTORIZED)


@instruction("Unroll", "loop")
def unroll(loop: LoopCursor) -> Edit:
    """Write out a loop's body once for each iteration."""
    return _mark(loop, ir.ForKind.UNROLLED)


@instruction("Bind", "loop")
def bind(loop: LoopCursor, thread_axis: str) -> Edit:
    """Run a loop's iterations as GPU-style threads. Those of `threadIdx` may share a reduction."""
    if not _THREAD.fullmatch(thread_axis):
        advice = 'use "blockIdx.x", "threadIdx.x" or "vthread.x", or the same with y or z'
        raise ScheduleError(f'there is no thread axis "{thread_axis}"; {advice}', loop.stmt)
    if loop.stmt.step is not None:
        raise ScheduleError(f"{loop} has a step, so its iterations cannot be numbered as threads", loop.stmt)
    return _mark(loop, ir.ForKind.THREAD_BINDING, thread_axis)


def _mark(loop: LoopCursor, kind: ir.ForKind, thread: str | None = None) -> Edit:
    return Edit(loop.replace(loop.stmt.replace(kind=kind, thread=thread)))
