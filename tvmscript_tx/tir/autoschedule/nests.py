"""Loop nests that are not stages: how much work they are, and whether threads can share it."""

from __future__ import annotations

from collections.abc import Callable

from tvmscript_tx.analysis.arithmetic import has_effect, is_index
from tvmscript_tx.analysis.dependence import find_dependence_across
from tvmscript_tx.analysis.queries import (
    child_statements,
    defined_in,
    inner_statements,
    is_statement,
    may_fail,
    may_return,
    own_jumps,
    trip_count,
)
from tvmscript_tx.ir import build
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.buffer import Buffer
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.expr import Call, Expr, Var
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.traversal import find, fold, free_vars, rewrite, walk
from tvmscript_tx.target.record import Target
from tvmscript_tx.tir.autoschedule.authored import (
    are_threads_loops,
    find_contested_storage,
    is_fully_tiled,
    is_parallel,
)
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.loops import TASK_CYCLES, plan_tasks
from tvmscript_tx.tir.autoschedule.stage import Axis, count, is_countable, points

_ENOUGH_ITERATIONS = 64
_UNKNOWN_TRIPS = 16  # Of a loop whose length depends on data.


def name_of(nest: s.Stmt) -> str:
    """What a report calls a nest: its blocks, or else the buffers that it writes."""
    names = [block.name for block in find(nest, s.Block) if block.name]
    return (
        ", ".join(dict.fromkeys(names or [store.buffer.name for store in find(nest, s.BufferStore)]))
        or "loop"
    )


def _count_trips(loop: s.For, inner: set[Var]) -> Expr | None:
    """None if that depends on data, or on one of the variables in `inner`."""
    bounds = [loop.start, loop.stop, *([loop.step] if loop.step is not None else [])]
    if any(var in inner or isinstance(var, Buffer) for bound in bounds for var in free_vars(bound)):
        return None
    step = build.constant(1 if loop.step is None else loop.step)
    if not step or any(has_effect(each) or may_fail(each) for each in bounds):
        return None
    length = build.sub(build.cast(loop.stop, INT64), build.cast(loop.start, INT64))
    return build.maximum(build.floordiv(length, step), 0)


def _is_work_guessed(nest: s.Stmt) -> bool:
    """Whether `work_of` may be far too low."""
    inner = defined_in(nest)
    return has_effect(nest) or any(
        isinstance(each, s.While | s.LaunchThread)
        or (isinstance(each, s.For) and _count_trips(each, inner) is None)
        for each in inner_statements(nest)
    )


def work_of(nest: s.Stmt) -> Expr:
    """About how many operations `nest` does, in terms of the sizes that are defined outside it."""
    inner = defined_in(nest)

    def work(part: Node, below: list[Expr]) -> Expr:
        if not below:
            return build.const(sum(8 if isinstance(each, Call) else 1 for each in walk(part)) // 4 + 1, INT64)
        total = build.total(below)
        if isinstance(part, s.For):
            trips = _count_trips(part, inner)
            return build.mul(total, _UNKNOWN_TRIPS if trips is None else trips)
        return build.mul(total, _UNKNOWN_TRIPS) if isinstance(part, s.While) else total

    return fold(nest, work, child_statements)


def serialize_small_loops(body: s.Stmt, target: Target) -> s.Stmt:
    """Makes plain each parallel loop or grid of GPU blocks that is sure to end before threads could help."""

    def is_small(loop: s.For) -> bool:
        work = build.constant(work_of(loop))
        return work is not None and 0 < work < 2 * TASK_CYCLES and not _is_work_guessed(loop)

    def serialize(loop: s.For) -> s.For:
        if (
            is_parallel(loop)
            and (trip_count(loop) == 1 or is_small(loop))
            and not is_fully_tiled(loop, target)
        ):
            return loop.replace(kind=s.ForKind.SERIAL)
        return loop

    def unbind(loop: s.For) -> s.For:
        is_grid = (loop.thread or "").startswith("blockIdx") and not own_jumps(loop.body)
        return loop.replace(kind=s.ForKind.SERIAL, thread=None) if is_grid else loop

    outside = walk(
        body, lambda part: is_statement(part) and not isinstance(part, s.LaunchThread) and not _is_bound(part)
    )
    kernels = {
        each: rewrite(each, {s.For: unbind}, enter=is_statement)
        for each in outside
        if isinstance(each, s.For) and _is_bound(each) and is_small(each) and are_threads_loops(each)
    }
    return rewrite(body, {s.For: serialize}, replacing=kernels, enter=is_statement)


def _is_bound(part: Node) -> bool:
    return isinstance(part, s.For) and part.thread is not None


def _is_short_and_marked(loop: s.For) -> bool:
    trips = trip_count(loop)
    return (
        loop.kind in (s.ForKind.VECTORIZED, s.ForKind.UNROLLED)
        and trips is not None
        and trips <= _ENOUGH_ITERATIONS
    )


def parallelize_nest(
    loop: s.For, context: Context, schedule_body: Callable[[s.Stmt, Context], s.Stmt]
) -> s.Stmt | None:
    """The nest in parallel outer loops around its scheduled body, if that is safe and pays."""
    facts, memory = context.facts, context.memory
    if has_effect(loop) or may_return(loop):
        return None
    axes: list[Axis] = []
    bindings: list[s.Stmt] = []
    body: s.Stmt = loop
    is_asked_for = False
    while isinstance(body, s.For) and body.step is None and is_index(body.var) and not own_jumps(body.body):
        if points(axes) > 1 and _is_short_and_marked(body):
            break
        start = facts.polynomial(body.start)
        length = facts.polynomial(body.stop) - start
        if not (start.is_transparent and length.is_transparent) or any(
            a.var in length.variables for a in axes
        ):
            break
        if not is_countable(length * facts.residue(count(axes)), facts) or (
            axes and (may_fail(body.start) or may_fail(body.stop))
        ):
            break
        axis = Axis.new(body.var.name, facts.simplify(build.maximum(length.to_expr(INT64), 0)))
        position = build.add(start.to_expr(INT64), axis.var)
        facts = facts.with_range(axis.var, 0, axis.extent).with_value(body.var, position)
        if is_parallel(body) and not find_contested_storage(body, context):
            is_asked_for = True
        elif axis.size != 1 and find_dependence_across([axis.var], body.body, facts, memory.owners):
            break
        axes.append(axis)
        inside = facts
        bindings.append(s.Bind(build.cast(position, body.var.dtype), body.var))
        body = body.body
        if points(axes) >= _ENOUGH_ITERATIONS:
            break
    leaves_more = points(axes) < _ENOUGH_ITERATIONS and any(map(is_parallel, inner_statements(body)))
    if not axes or (leaves_more and not is_asked_for):  # Its author's parallel loop may feed more threads.
        return None
    turn = s.sequence(*bindings, body)
    tasks = plan_tasks(
        axes, TASK_CYCLES if is_asked_for and _is_work_guessed(turn) else work_of(turn), context
    )
    if tasks is None:
        return None
    inner = schedule_body(body, context._replace(facts=inside, may_fork=False))
    nest = tasks.loops(s.sequence(*bindings, inner))
    if inner is not body:
        return nest
    # The code generator may still vectorise these loops.
    return rewrite(nest, {s.For: lambda each: each.replace(annotations={})})
