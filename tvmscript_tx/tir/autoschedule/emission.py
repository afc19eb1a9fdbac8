"""Turns a run of stages into loops: fuses them, and writes each stage or pipeline."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from tvmscript_tx.ir import build
from tvmscript_tx.ir.buffer import Buffer
from tvmscript_tx.ir.stmt import AllocBuffer, Stmt, sequence
from tvmscript_tx.ir.traversal import with_fresh_definitions
from tvmscript_tx.tir.autoschedule.attention.matching import Attention
from tvmscript_tx.tir.autoschedule.attention.scheduling import fuse_attention, schedule_attention
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.fusion.constants import precompute_parts, split_constant_stages
from tvmscript_tx.tir.autoschedule.fusion.exponentials import bound_exponentials
from tvmscript_tx.tir.autoschedule.fusion.factors import regroup_factors
from tvmscript_tx.tir.autoschedule.fusion.guards import FastVersion, remove_guard
from tvmscript_tx.tir.autoschedule.fusion.inlining import fuse
from tvmscript_tx.tir.autoschedule.fusion.rows import Pipeline, fold_storage, longest_pipeline, next_rows
from tvmscript_tx.tir.autoschedule.fusion.scales import fold_scales
from tvmscript_tx.tir.autoschedule.fusion.windows import precompute_window, trim_window
from tvmscript_tx.tir.autoschedule.layout import flatten_stage
from tvmscript_tx.tir.autoschedule.loops import cycles, distribute, lanes_for, simplify_loops
from tvmscript_tx.tir.autoschedule.matching import match_contraction
from tvmscript_tx.tir.autoschedule.precomputation import emit_plain_loops
from tvmscript_tx.tir.autoschedule.report import Strategy
from tvmscript_tx.tir.autoschedule.stage import Stage, count
from tvmscript_tx.tir.autoschedule.strategies.extremes import schedule_extremes
from tvmscript_tx.tir.autoschedule.strategies.prefetching import prefetch_runs
from tvmscript_tx.tir.autoschedule.strategies.selection import schedule_stage
from tvmscript_tx.tir.autoschedule.strategies.streaming import mark_streaming_stores


def schedule_run(stages: Sequence[Stage], private: set[Buffer], context: Context) -> Stmt:
    """The loops of consecutive stages. Nothing else touches the `private` storage."""
    constant, varying = split_constant_stages(fuse(stages, private, context), private, context)
    for stage in constant:
        _emit_ahead(stage, context)
    parts = fuse_attention(varying, private, context)
    mentions = Counter(storage for part in parts for storage in _storages(part, context))
    code: list[Stmt] = []
    waiting: list[Stage] = []
    for part in parts:
        if isinstance(part, Stage):
            stage = fold_scales(trim_window(part, context.facts), context)
            waiting.append(precompute_parts(stage, context))
        else:
            code.append(_emit_fused(waiting, private, mentions, context))
            code.append(_finish_nest(schedule_attention(part, context), context))
            waiting = []
    return sequence(*code, _emit_fused(waiting, private, mentions, context))


def _emit_ahead(stage: Stage, context: Context) -> None:
    own = context._replace(report=[], may_fork=True)
    nest = _emit_run([stage], set(), own) if stage.reduction else emit_plain_loops(flatten_stage(stage, own))
    context.weights.compute_ahead([context.memory.storage(stage.target.buffer)], nest)
    context.remark(stage, Strategy.PRECOMPUTED, "computed once, as it reads only weights")


def _emit_fused(
    fused: Sequence[Stage], private: set[Buffer], mentions: Counter[Buffer], context: Context
) -> Stmt:
    code: list[Stmt] = []
    fused = bound_exponentials(fused, context)
    fast = {
        stage: found
        for stage in fused
        if (found := remove_guard(stage, context.facts) or regroup_factors(stage, context.facts))
    }
    for is_guarded, group in groupby(fused, fast.__contains__):
        run = list(group)
        if is_guarded:
            code += [_emit_versions(fast[stage], stage, context) for stage in run]
        else:
            here = Counter(storage for stage in run for storage in _storages(stage, context))
            code.append(_emit_run(run, {each for each in private if here[each] == mentions[each]}, context))
    return sequence(*code)


def _storages(stage: Stage | Attention, context: Context) -> set[Buffer]:
    return {context.memory.storage(access.buffer) for access in stage.accesses()}


def _emit_versions(fast: FastVersion, guarded: Stage, context: Context) -> Stmt:
    nest = _emit_run([fast.stage], set(), context)
    last = context.report[-1]
    context.report[-1] = last._replace(details=(*last.details, *fast.details))
    if not fast.tests:
        return nest
    silent = context._replace(report=[])
    tests, otherwise = (
        with_fresh_definitions(_emit_run(each, set(), silent)) for each in (fast.tests, [guarded])
    )
    is_usual = build.all_of(build.eq(test.target, 0) for test in fast.tests)
    return sequence(
        *(AllocBuffer(test.target.buffer) for test in fast.tests),
        tests,
        build.when(is_usual, nest, otherwise),
    )


def _emit_run(stages: Sequence[Stage], private: set[Buffer], context: Context) -> Stmt:
    memory = context.memory
    code: list[Stmt] = []
    waiting: list[Stage] = []
    for stage in stages:
        for side in match_contraction(stage) or ():
            if ahead := precompute_window(stage, side.value, context):
                buffer, producer, stage = ahead
                code.append(AllocBuffer(buffer))
                waiting.append(producer)
        waiting.append(stage)
    waiting = [flatten_stage(stage, context) for stage in waiting]
    users: dict[Buffer, list[int]] = {}
    for index, stage in enumerate(waiting):
        for access in stage.accesses():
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
            marked = mark_streaming_stores(waiting[done:end], own, context)
            stages = [
                each._replace(streams=whole.streams)
                for each, whole in zip(pipeline.stages, marked, strict=True)
            ]
            nest = _emit_pipeline(pipeline._replace(stages=stages), own, context)
        elif extremes := schedule_extremes(waiting[done:], context):
            nest, end = extremes, done + 2
        else:
            nest = schedule_stage(mark_streaming_stores([waiting[done]], (), context)[0], context)
        code.append(_finish_nest(nest, context))
        done = end
    return sequence(*code)


def _finish_nest(nest: Stmt, context: Context) -> Stmt:
    return context.memory.declare_views(simplify_loops(nest, context.facts))


def _emit_pipeline(pipeline: Pipeline, private: list[Buffer], context: Context) -> Stmt:
    buffers, stages = fold_storage(pipeline, private, context)
    inside = context.inside(pipeline.rows)._replace(report=[])
    nests = [schedule_stage(stage, inside) for stage in stages]
    # Otherwise the memory would idle while a row is computed, and the core while the next is fetched.
    single = (index for index, stage in enumerate(stages) if len(stage.all_axes) == 1)
    busiest = max(single, key=lambda index: sum(map(cycles, stages[index].operands)), default=None)
    if busiest is not None:
        nests[busiest] = prefetch_runs(nests[busiest], next_rows(stages, pipeline.rows, context))
    body = sequence(*map(AllocBuffer, buffers), *nests)
    work = build.total(
        build.floordiv(
            build.mul(count(stage.all_axes), 1 + sum(map(cycles, stage.operands))),
            lanes_for(context.target, *stage.operands),
        )
        for stage in stages
    )
    nest, parallel = distribute(pipeline.rows, work, body, context)
    shared = f"one of {len(stages)} stages fused row by row" + ", in parallel" * parallel
    context.report.extend(each._replace(details=(*each.details, shared)) for each in inside.report)
    return nest
