"""Turns a run of stages into loops: fuses them, then picks a strategy for each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from tvmscript_tx.ir import build
from tvmscript_tx.ir.buffer import Buffer, BufferLoad
from tvmscript_tx.ir.stmt import AllocBuffer, Stmt, sequence
from tvmscript_tx.ir.traversal import find, substitute, with_fresh_definitions
from tvmscript_tx.schedule.context import Context
from tvmscript_tx.schedule.contractions import schedule_contraction
from tvmscript_tx.schedule.fusion import fuse
from tvmscript_tx.schedule.guards import Unguarded, unguarded
from tvmscript_tx.schedule.layout import (
    flattened,
    merged,
    with_terms_in_memory_order,
    without_divisions,
)
from tvmscript_tx.schedule.loops import cycles, lanes_for, spread, tidied
from tvmscript_tx.schedule.maps import schedule_map
from tvmscript_tx.schedule.matching import sides_of
from tvmscript_tx.schedule.prefetching import is_large, prefetching_runs
from tvmscript_tx.schedule.reductions import prepared, schedule_reduction, split_for_threads
from tvmscript_tx.schedule.relaying import relaid, with_window_computed_ahead
from tvmscript_tx.schedule.rows import Pipeline, longest_pipeline, next_rows, with_row_buffers
from tvmscript_tx.schedule.stage import Axis, Stage, count
from tvmscript_tx.schedule.streaming import with_streaming
from tvmscript_tx.schedule.tiling import choose_tiling

_FEW_ROWS = 2  # Reading a matrix so many times costs less than packing it.


def schedule_run(stages: Sequence[Stage], private: set[Buffer], context: Context) -> Stmt:
    """The loops of consecutive stages. Nothing else touches the `private` storage."""
    code: list[Stmt] = []
    fused = fuse(stages, private, context)
    mentions = Counter(storage for stage in fused for storage in _storages(stage, context))
    fast = {stage: found for stage in fused if (found := unguarded(stage, context.facts))}
    for is_guarded, group in groupby(fused, fast.__contains__):
        run = list(group)
        if is_guarded:
            code += [_either(fast[stage], stage, context) for stage in run]
        else:
            here = Counter(storage for stage in run for storage in _storages(stage, context))
            code.append(_fused_run(run, {each for each in private if here[each] == mentions[each]}, context))
    return sequence(*code)


def _storages(stage: Stage, context: Context) -> set[Buffer]:
    return {context.memory.storage(access.buffer) for access in (stage.target, *stage.loads())}


def _either(fast: Unguarded, guarded: Stage, context: Context) -> Stmt:
    nest = _fused_run([fast.stage], set(), context)
    if not fast.tests:
        return nest
    silent = context._replace(report=[])
    tests, otherwise = (
        with_fresh_definitions(_fused_run(each, set(), silent)) for each in (fast.tests, [guarded])
    )
    is_usual = build.all_of(build.eq(test.target, 0) for test in fast.tests)
    return sequence(
        *(AllocBuffer(test.target.buffer) for test in fast.tests),
        tests,
        build.when(is_usual, nest, otherwise),
    )


def _fused_run(stages: Sequence[Stage], private: set[Buffer], context: Context) -> Stmt:
    memory = context.memory
    code: list[Stmt] = []
    waiting: list[Stage] = []
    for stage in stages:
        for side in sides_of(stage) or ():
            if ahead := with_window_computed_ahead(stage, side.value, context):
                buffer, producer, stage = ahead
                code.append(AllocBuffer(buffer))
                waiting.append(producer)
        waiting.append(stage)
    waiting = [flattened(stage, context) for stage in waiting]
    users: dict[Buffer, list[int]] = {}
    for index, stage in enumerate(waiting):
        for access in (stage.target, *stage.loads()):
            users.setdefault(memory.storage(access.buffer), []).append(index)
    done = 0
    while done < len(waiting):
        pipeline = longest_pipeline(waiting[done:], context)
        end = done + (len(pipeline.stages) if pipeline else 1)
        if pipeline:
            own = [
                each
                for each in pipeline.row_sizes
                if each in private and done <= users[each][0] <= users[each][-1] < end
            ]
            marked = with_streaming(waiting[done:end], own, context)
            stages = [
                each._replace(streams=whole.streams)
                for each, whole in zip(pipeline.stages, marked, strict=True)
            ]
            nest = _pipeline(pipeline._replace(stages=stages), own, context)
        else:
            nest = _stage(with_streaming([waiting[done]], (), context)[0], context)
        code.append(_finished(nest, context))
        done = end
    return sequence(*code)


def _finished(nest: Stmt, context: Context) -> Stmt:
    return context.memory.declaring_views(tidied(nest, context.facts))


def _pipeline(pipeline: Pipeline, private: list[Buffer], context: Context) -> Stmt:
    buffers, stages = with_row_buffers(pipeline, private, context)
    inside = context.inside(pipeline.rows)._replace(report=[])
    nests = [_stage(stage, inside) for stage in stages]
    # Otherwise the memory would idle while a row is computed, and the core while the next is fetched.
    single = (index for index, stage in enumerate(stages) if len(stage.all_axes) == 1)
    busiest = max(single, key=lambda index: sum(map(cycles, stages[index].operands)), default=None)
    if busiest is not None:
        nests[busiest] = prefetching_runs(nests[busiest], next_rows(stages, pipeline.rows, context))
    body = sequence(*map(AllocBuffer, buffers), *nests)
    work = build.total(
        build.floordiv(
            build.mul(count(stage.all_axes), 1 + sum(map(cycles, stage.operands))),
            lanes_for(context.machine, *stage.operands),
        )
        for stage in stages
    )
    nest, parallel = spread(pipeline.rows, work, body, context)
    shared = f"; one of {len(stages)} stages fused row by row" + ", in parallel" * parallel
    context.report.extend(line + shared for line in inside.report)
    return nest


def _stage(stage: Stage, context: Context) -> Stmt:
    reduction = stage.reduction
    if reduction is None:
        nest, how = schedule_map(stage, context)
    else:
        nest, how = _contraction(stage, context) or _reduction(stage, context)
        if few := _rows_that_may_be_few(stage, context):
            short = stage.with_axes(lambda axes: (a._replace(estimate=1) if a in few else a for a in axes))
            in_place = with_fresh_definitions(_reduction(short, context)[0])
            nest = build.when(build.le(count(few), _FEW_ROWS), in_place, nest)
            how += f"; with up to {_FEW_ROWS} rows, nothing is packed"
        if reduction.skips_empty:
            nest = build.when(build.all_of(build.gt(axis.extent, 0) for axis in reduction.axes), nest)
    context.say(stage, how)
    return nest


def _rows_that_may_be_few(stage: Stage, context: Context) -> tuple[Axis, ...]:
    """In a product of any number of rows with a large matrix, the axes of those rows."""
    sides = sides_of(stage)
    if sides is None:
        return ()
    rows, matrix = sides[::-1] if stage.axes[-1] in sides[0].axes else sides
    is_costly = any(is_large(load.buffer, context) for load in find(matrix.value, BufferLoad))
    return rows.axes if is_costly and all(axis.size is None for axis in rows.axes) else ()


def _reduction(stage: Stage, context: Context) -> tuple[Stmt, str]:
    stage = prepared(stage, context)
    if context.may_fork and (split := split_for_threads(stage, context)):
        totals, parts, joined = split
        nest, how = schedule_reduction(parts, context)
        join = with_fresh_definitions(schedule_reduction(joined, context)[0])
        return sequence(AllocBuffer(totals), nest, join), f"split into partial totals; {how}"
    return schedule_reduction(stage, context)


def _contraction(stage: Stage, context: Context) -> tuple[Stmt, str] | None:
    stage = without_divisions(stage, context.facts)
    sides, reduction = sides_of(stage), stage.reduction
    if sides is None or reduction is None:
        return None
    if not reduction.ordered and len(reduction.axes) > 1:
        # The row operand is read in place, so the terms follow its layout.
        rows = choose_tiling(stage, sides, context).rows.value
        stage = with_terms_in_memory_order(stage, rows, context.facts)
    stage = merged(stage, context.facts)
    if (sides := sides_of(stage)) is None:
        return None
    tiling, ahead = choose_tiling(stage, sides, context), sequence()
    if tiling.relays_rows:
        buffer, producer, element = relaid(stage, tiling.rows.value)
        fill = with_fresh_definitions(schedule_map(producer, context)[0])
        ahead = sequence(AllocBuffer(buffer), build.when(build.gt(count(stage.axes), 0), fill))
        replaced = {tiling.rows.value: element}
        stage = stage.with_operands(lambda each: substitute(each, replaced))
        tiling = tiling._replace(rows=tiling.rows._replace(value=element))
    nest, how = schedule_contraction(stage, tiling, context)
    return sequence(ahead, nest), how
