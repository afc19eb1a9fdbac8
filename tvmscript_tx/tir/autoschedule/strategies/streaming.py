"""Chooses the results to store past the caches. An ordinary store first reads the line that it overwrites."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from tvmscript_tx.ir import build
from tvmscript_tx.ir.buffer import Buffer, BufferLoad
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.intrinsics import STREAM_ALIGNMENT
from tvmscript_tx.ir.stmt import Bind, Stmt, sequence
from tvmscript_tx.ir.traversal import substitute
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.layout import address, stride
from tvmscript_tx.tir.autoschedule.loops import serial_loops, vectorized_loop
from tvmscript_tx.tir.autoschedule.memory import start_of
from tvmscript_tx.tir.autoschedule.stage import (
    TYPICAL_SIZE,
    Axis,
    Stage,
    assume_ranges,
    axes_used_by,
    estimate,
    points,
)

_NARROWEST_ELEMENT = 4  # Bytes. No instruction streams less.
_SHORTEST_ROW = 1024  # Bytes. The lines at a row's ends are written in parts, which is slow.


def mark_streaming_stores(
    stages: Sequence[Stage], temporary: Collection[Buffer], context: Context
) -> list[Stage]:
    """Marks those of a nest's flat stages whose results would not stay in the last cache in any case."""
    capacity, memory = context.target.streams_from, context.memory
    sizes: dict[Buffer, int] = {}
    for stage in stages:
        for access in stage.accesses():
            if (storage := memory.storage(access.buffer)) not in temporary:
                sizes[storage] = max(sizes.get(storage, 0), _bytes(access, stage))
    if capacity is None or sum(sizes.values()) <= capacity:
        return list(stages)
    read = {memory.storage(load.buffer) for stage in stages for load in stage.loads()}

    def streams(stage: Stage) -> bool:
        storage = memory.storage(stage.target.buffer)
        if stage.reduction or storage in read or stage.target.dtype.bytes < _NARROWEST_ELEMENT:
            return False
        return 2 * sizes.get(storage, 0) > capacity

    return [stage._replace(streams=streams(stage)) for stage in stages]


def _bytes(access: BufferLoad, stage: Stage) -> int:
    """About how much memory an access goes through. Several symbolic sizes are seldom all large."""
    axes = axes_used_by(stage.all_axes, access)
    likely = TYPICAL_SIZE * max(TYPICAL_SIZE, points(axis for axis in axes if axis.size))
    return min(points(axes), likely, estimate(build.product(access.buffer.shape))) * access.dtype.bytes


def _row_start(stage: Stage) -> Expr:
    return substitute(address(stage.target), {stage.axes[-1].var: build.const(0, INT64)})


def has_long_rows(stage: Stage, context: Context) -> bool:
    row = stage.axes[-1]
    is_contiguous = stride(stage.target, row, assume_ranges(context.facts, stage.axes)) == 1
    return is_contiguous and row.estimate * stage.target.dtype.bytes >= _SHORTEST_ROW


def has_aligned_rows(stage: Stage, context: Context) -> bool:
    """Whether each row of an aligned array is aligned too, or may be for some symbolic sizes."""
    start = context.facts.residue(_row_start(stage))
    steps = [start.constant, *(step for monomial, step in start.terms.items() if len(monomial) == 1)]
    return not any(step * stage.target.dtype.bytes % STREAM_ALIGNMENT for step in steps)


def stream_row(stage: Stage) -> Stmt:
    """One row of a copy: vectors between aligned addresses, and single elements at both ends."""
    row, size = stage.axes[-1], stage.target.dtype.bytes
    first = _row_start(stage)
    position = build.add(build.floordiv(build.cast(start_of(stage.target.buffer), INT64), size), first)
    lanes = STREAM_ALIGNMENT // size
    head = build.minimum(build.floormod(build.sub(0, position), lanes), row.extent)
    start, lane = build.variable("aligned"), Axis.new("lane", lanes)
    vectors = Axis.new(row.var.name, build.floordiv(build.sub(row.extent, start), lanes))
    at = build.total([start, build.mul(vectors.var, lanes), lane.var])

    def scalar_loop(begin: Expr, length: Expr) -> Stmt:
        each = Axis.new(row.var.name, length)
        return serial_loops([each], stage.substitute({row.var: build.add(begin, each.var)}).store())

    end = build.add(start, build.mul(vectors.extent, lanes))
    return sequence(
        Bind(head, start),
        scalar_loop(build.const(0, INT64), start),
        serial_loops([vectors], vectorized_loop(lane, stage.substitute({row.var: at}).store())),
        scalar_loop(end, build.sub(row.extent, end)),
    )
