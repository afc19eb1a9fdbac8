"""Loop nests that are not stages: how much work they are, and whether threads can share it."""

from __future__ import annotations

from collections.abc import Callable

from tvmscript_tx.analysis.arithmetic import has_effect, is_index
from tvmscript_tx.analysis.dependence import find_dependence_across
from tvmscript_tx.analysis.queries import (
    child_statements,
    defined_in,
    inner_statements,
    may_fail,
    may_return,
    own_jumps,
)
from tvmscript_tx.ir import build
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.buffer import Buffer
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.expr import Call, Expr
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.traversal import find, fold, free_vars, rewrite, walk
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.loops import plan_tasks
from tvmscript_tx.tir.autoschedule.stage import Axis, count, is_countable, points

_ENOUGH_ITERATIONS = 64
_UNKNOWN_TRIPS = 16  # Of a loop whose length depends on data.


def is_scheduled_by_author(nest: s.Stmt) -> bool:
    return any(
        isinstance(each, s.LaunchThread)
        or (isinstance(each, s.For) and (each.kind is not s.ForKind.SERIAL or each.annotations))
        for each in inner_statements(nest)
    )


def name_of(nest: s.Stmt) -> str:
    """What a report calls a nest: its blocks, or else the buffers that it writes."""
    names = [block.name for block in find(nest, s.Block) if block.name]
    return (
        ", ".join(dict.fromkeys(names or [store.buffer.name for store in find(nest, s.BufferStore)]))
        or "loop"
    )


def work_of(nest: s.Stmt) -> Expr:
    """About how many operations `nest` does, in terms of the sizes that are defined outside it."""
    inner = defined_in(nest)

    def trips(loop: s.For) -> Expr | int:
        bounds = [loop.start, loop.stop, *([loop.step] if loop.step else [])]
        if any(var in inner or isinstance(var, Buffer) for bound in bounds for var in free_vars(bound)):
            return _UNKNOWN_TRIPS
        length = build.sub(build.cast(loop.stop, INT64), build.cast(loop.start, INT64))
        if any(has_effect(each) or may_fail(each) for each in bounds) or not (
            step := build.constant(loop.step or 1)
        ):
            return _UNKNOWN_TRIPS
        return build.maximum(build.floordiv(length, step), 0)

    def work(part: Node, below: list[Expr]) -> Expr:
        if not below:
            return build.const(sum(8 if isinstance(each, Call) else 1 for each in walk(part)) // 4 + 1, INT64)
        total = build.total(below)
        if isinstance(part, s.For):
            return build.mul(total, trips(part))
        return build.mul(total, _UNKNOWN_TRIPS) if isinstance(part, s.While) else total

    return fold(nest, work, child_statements)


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
    while isinstance(body, s.For) and body.step is None and is_index(body.var) and not own_jumps(body.body):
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
        variables = [each.var for each in (*axes, axis) if each.size != 1]
        if find_dependence_across(variables, body.body, facts, memory.owners):
            break
        axes.append(axis)
        inside = facts
        bindings.append(s.Bind(build.cast(position, body.var.dtype), body.var))
        body = body.body
        if points(axes) >= _ENOUGH_ITERATIONS:
            break
    if not axes:
        return None
    tasks = plan_tasks(axes, work_of(s.sequence(*bindings, body)), context)
    if tasks is None:
        return None
    inner = schedule_body(body, context._replace(facts=inside, may_fork=False))
    nest = tasks.loops(s.sequence(*bindings, inner))
    if inner is not body:
        return nest
    # The code generator may still vectorise these loops.
    return rewrite(nest, {s.For: lambda each: each.replace(annotations={})})
