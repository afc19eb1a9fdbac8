"""Fuses a pipeline of stages row by row, as in softmax and the norms, so that a row stays in the cache."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tvmscript_tx.analysis.polynomial import Polynomial
from tvmscript_tx.ir import build
from tvmscript_tx.ir.buffer import Buffer, BufferLoad
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.traversal import rewrite, substitute
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.layout import address
from tvmscript_tx.tir.autoschedule.loops import local_array
from tvmscript_tx.tir.autoschedule.matching import is_contraction
from tvmscript_tx.tir.autoschedule.stage import (
    Axis,
    Stage,
    assume_ranges,
    axes_used_by,
    guarded_accesses,
    points,
    row_major,
)
from tvmscript_tx.tir.autoschedule.strategies.prefetching import is_large
from tvmscript_tx.tir.autoschedule.strategies.reductions import vector_axis
from tvmscript_tx.tir.autoschedule.strategies.stencils import match_stencil
from tvmscript_tx.tir.autoschedule.strategies.thin_tiling import match_thin_product

_FEWEST_ROWS = 4
_SHORTEST_ROW = 24
_LONGEST_PIPELINE = 16


class Pipeline(NamedTuple):
    """Stages that share the loops over `rows`. Each touches only its own row of what any of them writes."""

    rows: tuple[Axis, ...]
    stages: list[Stage]
    row_sizes: dict[Buffer, Polynomial]
    """For each storage that they write."""


def longest_pipeline(stages: Sequence[Stage], context: Context) -> Pipeline | None:
    """The most stages from the first on that can share their outer loops, and then the most loops."""
    candidates = (_pipeline(stages, depth, context) for depth in range(len(stages[0].axes), 0, -1))
    return max((each for each in candidates if each), key=lambda each: len(each.stages), default=None)


def _pipeline(stages: Sequence[Stage], depth: int, context: Context) -> Pipeline | None:
    rows, storage = stages[0].axes[:depth], context.memory.storage
    if points(rows) < _FEWEST_ROWS:
        return None
    members: list[Stage] = []
    sizes: dict[Buffer, Polynomial] = {}
    touched: set[Buffer] = set()
    for stage in stages[:_LONGEST_PIPELINE]:
        own, reads = stage.axes[:depth], {storage(load.buffer) for load in stage.loads()}
        fits = len(own) == depth and all(
            context.facts.equal(a.extent, b.extent) for a, b in zip(own, rows, strict=True)
        )
        if not fits or (members and touched.isdisjoint(reads)) or not _has_rows(stage, depth, context):
            break
        inner = stage._replace(axes=stage.axes[depth:]).substitute(
            {a.var: b.var for a, b in zip(own, rows, strict=True)}
        )
        size = assume_ranges(context.facts, rows).residue(address(inner.target)).coefficient(rows[-1].var)
        written = {storage(stage.target.buffer): size, **sizes} if size is not None else None
        if not written or not all(_stays_in_row(each, rows, written, context) for each in (*members, inner)):
            break
        members.append(inner)
        sizes = written
        touched |= reads | sizes.keys()
    is_long = any(points(stage.all_axes) >= _SHORTEST_ROW for stage in members)
    return Pipeline(rows, members, sizes) if len(members) > 1 and is_long else None


def _has_rows(stage: Stage, depth: int, context: Context) -> bool:
    """Whether one row of the stage is still as fast as all of it."""
    if stage.reduction is None:
        return True
    if is_contraction(stage) or match_stencil(stage, context):
        return False
    if (product := match_thin_product(stage, context.facts)) and product.is_encoded:
        return False
    axis = vector_axis(stage, context)
    return axis not in stage.axes[:depth] and (axis is not None or len(stage.axes) > depth)


def _row_start(rows: Sequence[Axis], size: Polynomial, context: Context) -> Polynomial:
    return context.facts.residue(row_major(rows)) * size


def _stays_in_row(
    stage: Stage, rows: Sequence[Axis], sizes: dict[Buffer, Polynomial], context: Context
) -> bool:
    for each in guarded_accesses(stage, assume_ranges(context.facts, rows)):
        size = sizes.get(context.memory.storage(each.buffer))
        if size is None:
            continue
        access, facts = each.element, each.path.facts
        offset = facts.residue(address(access)) - _row_start(rows, size, context)
        if not context.memory.is_flat(access.buffer) or not all(
            map(facts.known.is_non_negative, (offset, size - offset - 1))
        ):
            return False
    return True


def fold_storage(
    pipeline: Pipeline, private: Sequence[Buffer], context: Context
) -> tuple[list[Buffer], list[Stage]]:
    """Buffers of one row in place of the `private` storage, and the stages that use them."""
    sizes = {storage: pipeline.row_sizes[storage] for storage in private}
    buffers = {
        storage: local_array(storage.name, [size.to_expr(INT64)], storage) for storage, size in sizes.items()
    }

    def shrink(access: BufferLoad) -> Expr:
        storage = context.memory.storage(access.buffer)
        if storage not in buffers:
            return access
        offset = context.facts.residue(address(access)) - _row_start(pipeline.rows, sizes[storage], context)
        return BufferLoad(buffers[storage], (offset.to_expr(INT64),), span=access.span)

    stages = [
        stage.map_expressions(lambda each: rewrite(each, {BufferLoad: shrink})) for stage in pipeline.stages
    ]
    return list(buffers.values()), stages


def next_rows(stages: Sequence[Stage], rows: Sequence[Axis], context: Context) -> list[tuple[Buffer, Expr]]:
    """Where the next row starts in each large array that the stages go through row by row."""
    found: dict[Buffer, Expr] = {}
    for stage in stages:
        first = {axis.var: build.const(0, INT64) for axis in stage.all_axes}
        for access in stage.loads() if stage.streams else (*stage.loads(), stage.target):
            if is_large(access.buffer, context) and axes_used_by(stage.all_axes, access):
                start = context.facts.residue(substitute(access.indices[0], first))
                step = start.coefficient(rows[-1].var)
                if step is not None and step != 0:
                    found.setdefault(access.buffer, (start + step).to_expr(INT64))
    return list(found.items())
