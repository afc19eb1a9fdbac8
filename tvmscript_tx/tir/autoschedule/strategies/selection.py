"""Picks the strategy for one stage."""

from __future__ import annotations

from collections.abc import Iterator

from tvmscript_tx.ir import build
from tvmscript_tx.ir.buffer import Buffer, BufferLoad
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.stmt import AllocBuffer, Stmt, sequence
from tvmscript_tx.ir.traversal import find, substitute, with_fresh_definitions
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.layout import merge_axes, reorder_reduce_axes, split_divided_axes
from tvmscript_tx.tir.autoschedule.matching import match_contraction
from tvmscript_tx.tir.autoschedule.report import Strategy
from tvmscript_tx.tir.autoschedule.stage import Axis, Stage, axes_used_by, count
from tvmscript_tx.tir.autoschedule.strategies.contractions import schedule_contraction
from tvmscript_tx.tir.autoschedule.strategies.elementwise import schedule_elementwise
from tvmscript_tx.tir.autoschedule.strategies.prefetching import is_large
from tvmscript_tx.tir.autoschedule.strategies.reductions import (
    FEW_RESULTS,
    prepare_reduction,
    rfactor,
    schedule_reduction,
)
from tvmscript_tx.tir.autoschedule.strategies.tiling import Tiling, choose_tiling
from tvmscript_tx.tir.autoschedule.strategies.winograd.emission import schedule_winograd
from tvmscript_tx.tir.autoschedule.strategies.winograd.matching import match_convolution
from tvmscript_tx.tir.autoschedule.strategies.winograd.planning import plan_convolution

_FEW_ROWS = 2  # Reading a matrix so many times costs less than packing it.
_LARGEST_COPY = 16 << 20  # Bytes.


def schedule_stage(stage: Stage, context: Context) -> Stmt:
    """The loops of a flat stage. What was done is reported."""
    if stage.reduction is None:
        nest, how = schedule_elementwise(stage, context)
        context.remark(stage, Strategy.ELEMENTWISE, how)
        return nest
    if (convolution := match_convolution(stage, context)) and (
        plan := plan_convolution(convolution, context.target)
    ):
        nest, how = schedule_winograd(convolution, plan, context)
        context.remark(stage, Strategy.CONTRACTION, how)
        return nest
    contraction = _try_contraction(stage, context)
    nest, details = contraction or _emit_reduction(stage, context)
    if few := _rows_that_may_be_few(stage, context):
        short = stage.map_axes(lambda axes: (a._replace(estimate=1) if a in few else a for a in axes))
        in_place = with_fresh_definitions(_emit_reduction(short, context)[0])
        nest = build.when(build.le(count(few), _FEW_ROWS), in_place, nest)
        details.append(f"with up to {_FEW_ROWS} rows, nothing is packed")
    if stage.reduction.skips_empty:
        nest = build.when(build.all_of(build.gt(axis.extent, 0) for axis in stage.reduction.axes), nest)
    context.remark(stage, Strategy.CONTRACTION if contraction else Strategy.REDUCTION, *details)
    return nest


def _rows_that_may_be_few(stage: Stage, context: Context) -> tuple[Axis, ...]:
    """In a product of any number of rows with a large matrix, the axes of those rows."""
    sides = match_contraction(stage)
    if sides is None:
        return ()
    rows, matrix = sides[::-1] if stage.axes[-1] in sides[0].axes else sides
    is_costly = any(is_large(load.buffer, context) for load in find(matrix.value, BufferLoad))
    return rows.axes if is_costly and all(axis.size is None for axis in rows.axes) else ()


def _emit_reduction(stage: Stage, context: Context) -> tuple[Stmt, list[str]]:
    stage = prepare_reduction(stage, context)
    if context.may_fork and (split := rfactor(stage, context)):
        accumulators, parts, joined = split
        nest, how = schedule_reduction(parts, context)
        join = with_fresh_definitions(schedule_reduction(joined, context)[0])
        nest, results = sequence(AllocBuffer(accumulators), nest, join), count(stage.axes)
        if build.constant(results) is None:
            whole = with_fresh_definitions(schedule_reduction(stage, context)[0])
            nest = build.when(build.le(results, FEW_RESULTS), nest, whole)
        return nest, ["split into partial results", how]
    nest, how = schedule_reduction(stage, context)
    return nest, [how]


def _try_contraction(stage: Stage, context: Context) -> tuple[Stmt, list[str]] | None:
    tilings = _tilings(split_divided_axes(stage, context.facts), context)
    if (best := min(tilings, key=lambda each: each[1].cycles, default=None)) is None:
        return None
    (stage, tiling), ahead = best, sequence()
    if tiling.packs_rows and _is_small(tiling.rows.value, stage):  # Otherwise each task packs its own rows.
        buffer, producer, element = _pack_operand(stage, tiling.rows.value)
        fill = with_fresh_definitions(schedule_elementwise(producer, context)[0])
        ahead = sequence(AllocBuffer(buffer), build.when(build.gt(count(stage.axes), 0), fill))
        replaced = {tiling.rows.value: element}
        stage = stage.map_operands(lambda each: substitute(each, replaced))
        tiling = tiling._replace(rows=tiling.rows._replace(value=element), packs_rows=False)
    nest, how = schedule_contraction(stage, tiling, context)
    return sequence(ahead, nest), [how]


def _tilings(stage: Stage, context: Context) -> Iterator[tuple[Stage, Tiling]]:
    """The best tiling with each operand as the row operand, and the stage with its axes arranged for it."""
    sides, reduction = match_contraction(stage), stage.reduction
    if sides is None or reduction is None:
        return
    arranged: dict[tuple[Axis, ...], Stage] = {}
    for at, rows in enumerate(sides):
        # The row operand is read in place, so the terms follow its layout.
        is_free = not reduction.ordered and len(reduction.axes) > 1
        ordered = reorder_reduce_axes(stage, rows.value, context.facts) if is_free else stage
        if ordered.all_axes not in arranged:
            arranged[ordered.all_axes] = merge_axes(ordered, context.facts)
        candidate = arranged[ordered.all_axes]
        if found := match_contraction(candidate):
            yield candidate, choose_tiling(candidate, found[at], found[1 - at], context)


def _is_small(operand: Expr, stage: Stage) -> bool:
    size = build.constant(count(axes_used_by(stage.all_axes, operand)))
    return size is not None and size * operand.dtype.bytes <= _LARGEST_COPY


def _pack_operand(stage: Stage, operand: Expr) -> tuple[Buffer, Stage, Expr]:
    """A buffer of `operand` at every point, the stage that fills it, and the load that stands for it."""
    axes = axes_used_by(stage.all_axes, operand)
    buffer = build.new_buffer(f"{stage.name}_rows", [axis.extent for axis in axes], operand.dtype)
    element = build.load(buffer, *(axis.var for axis in axes))
    return buffer, Stage(buffer.name, axes, element, operand, span=stage.span), element
