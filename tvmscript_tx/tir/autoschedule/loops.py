"""The loops that every strategy is built from: serial, parallel and vector ones."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import starmap
from typing import NamedTuple

from tvmscript_tx.analysis.arithmetic import Facts
from tvmscript_tx.analysis.queries import always_evaluated
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import Buffer, BufferLoad
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.stmt import FINAL, Bind, BufferStore, For, ForKind, IfThenElse, Seq, Stmt, sequence
from tvmscript_tx.ir.traversal import children, find, fold, substitute, walk, with_fresh_definitions
from tvmscript_tx.target.record import Target
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.decoding import is_position
from tvmscript_tx.tir.autoschedule.layout import fuse_axes
from tvmscript_tx.tir.autoschedule.stage import Axis, points

TASK_CYCLES = 20_000
"""The least work that is worth handing to another thread."""

_CHEAP_CALLS = (
    intrinsics.FABS,
    intrinsics.FLOOR,
    intrinsics.CEIL,
    intrinsics.TRUNC,
    intrinsics.FMA,
    intrinsics.ISNAN,
    intrinsics.WIDENING_MULTIPLY,
    *intrinsics.DOT_PRODUCTS,
)


def _values_in(part: Node) -> list[Node]:
    return [] if isinstance(part, BufferLoad) else children(part)


def cycles(value: Expr) -> int:
    """About what one vector of `value` costs."""

    def cost(part: Node, inner: list[int]) -> int:
        if isinstance(part, e.Call):
            return sum(inner) + (1 if part.op in _CHEAP_CALLS else 12)
        if isinstance(part, build.DIVISIONS):
            return sum(inner) + 5
        return sum(inner) + isinstance(part, BufferLoad | e.Binary | e.Cast | e.Choice)

    return fold(value, cost, _values_in)


def lanes_for(target: Target, *values: Expr) -> int:
    """As many lanes as fill a register with the widest type that the values compute in."""

    def computes(part: Node) -> bool:
        if isinstance(part, e.Cast) and part.dtype.is_integer and is_position(part.value):
            return False  # As the count of a shift, it folds to a constant vector.
        return not isinstance(part, BufferLoad | e.Comparison)

    parts = (each for value in values for each in walk(value, computes))
    dtypes = [each.dtype for each in parts if isinstance(each, Expr) and each.dtype.kind != "handle"]
    return target.vector_bits // max(
        8, *(max(each.bits, 32) if each.is_float else each.bits for each in dtypes)
    )


def serial_loops(axes: Iterable[Axis], *body: Stmt, kind: ForKind = ForKind.SERIAL) -> Stmt:
    nest = sequence(*body)
    for axis in reversed(list(axes)):
        if axis.size == 1:
            nest = substitute(nest, {axis.var: build.const(0, INT64)})
        else:
            nest = build.loop(axis.var, axis.extent, nest, kind=kind).replace(annotations={FINAL: True})
    return nest


def unrolled_loop(axis: Axis, *body: Stmt) -> Stmt:
    return serial_loops([axis], *body, kind=ForKind.UNROLLED)


def vectorized_loop(axis: Axis, *body: Stmt) -> Stmt:
    return serial_loops([axis], *body, kind=ForKind.VECTORIZED)


def tile_loops(lines: Axis, lane: Axis, store: BufferStore, is_unrolled: bool = True) -> Stmt:
    """`store` for each line of a register tile, a vector at a time. What the lines share is loaded once."""
    certain, loads = always_evaluated(store.value), dict.fromkeys(find(store.value, BufferLoad))
    shared = {
        load: build.variable(load.buffer.name, load.dtype)
        for load in loads
        if load in certain and load.buffer is not store.buffer and lines.var not in walk(load)
    }
    kind = ForKind.UNROLLED if is_unrolled else ForKind.SERIAL
    each_line = serial_loops([lines], substitute(store, shared), kind=kind)
    return with_fresh_definitions(vectorized_loop(lane, *starmap(Bind, shared.items()), each_line))


class Tasks(NamedTuple):
    """Outer loops fused into the axis `whole`, of which each task takes `share` iterations."""

    whole: Axis
    values: Mapping[Var, Expr]
    """The variables of those loops, in terms of `whole`."""
    inner: Sequence[Axis]
    share: Expr

    def loops(self, body: Stmt) -> Stmt:
        whole, share = self.whole, self.share
        body = sequence(
            *(Bind(value, var) for var, value in self.values.items()), serial_loops(self.inner, body)
        )
        if build.constant(share) == 1:
            return build.loop(whole.var, whole.extent, body, kind=ForKind.PARALLEL)
        # The share is named, so that nothing tries to reason about how it was worked out.
        each, task = share if build.constant(share) else build.variable("share"), build.variable("task")
        start = build.mul(task, each)
        chunk = build.loop(whole.var, build.minimum(build.add(start, each), whole.extent), body, start=start)
        chunk = chunk.replace(annotations={FINAL: True})
        nest = build.loop(task, build.ceildiv(whole.extent, each), chunk, kind=ForKind.PARALLEL)
        return sequence(Bind(share, each) if isinstance(each, Var) else None, nest)


def plan_tasks(axes: Sequence[Axis], work: Expr | int, context: Context) -> Tasks | None:
    """How threads share `axes`, with about `work` cycles at each point. None where that does not pay.

    Iterations are grouped by their work, so at run time a small call is one task, on the caller's thread.
    """
    if not context.may_fork:
        return None
    depth = next(
        (n for n in range(len(axes)) if points(axes[:n]) >= 64 and all(a.size for a in axes[:n])), len(axes)
    )
    whole, values = fuse_axes(axes[:depth])
    work = build.maximum(build.product([work, *(axis.extent for axis in axes[depth:])]), 1)
    share = build.add(build.floordiv(build.const(TASK_CYCLES - 1, INT64), work), 1)
    size = build.constant(build.mul(work, whole.extent))
    is_one = whole.size == 1 or build.constant(build.ceildiv(whole.extent, share)) in (0, 1)
    if is_one or (size is not None and size < 2 * TASK_CYCLES):
        return None
    return Tasks(whole, values, axes[depth:], share)


def distribute(axes: Sequence[Axis], work: Expr | int, body: Stmt, context: Context) -> tuple[Stmt, bool]:
    """Loops over `axes`, and whether they are parallel. `body` takes about `work` cycles."""
    tasks = plan_tasks(axes, work, context)
    return (tasks.loops(body), True) if tasks else (serial_loops(axes, body), False)


Lanes = Callable[[Stmt], Stmt]
"""Wraps a statement in a vector loop over the lanes that are in use."""


def strip_mine(
    axis: Axis, widths: Sequence[int], step: Callable[[Lanes, Var, int], Stmt], exact_tail: bool = True
) -> Stmt:
    """Covers `axis` with as many vectors of each width as fit, and then one partial vector.

    `step(lanes, lane, width)` gives the code for one vector, in terms of `axis.var`.
    """
    parts: list[Stmt] = []
    done = build.const(0, INT64)

    def piece(start: Expr, width: int, masked: bool) -> Stmt:
        lane = Axis.new("lane", width)
        position = build.add(start, lane.var)

        def lanes(body: Stmt) -> Stmt:
            guarded = IfThenElse(build.lt(position, axis.extent), body) if masked else body
            return with_fresh_definitions(vectorized_loop(lane, substitute(guarded, {axis.var: position})))

        return step(lanes, lane.var, width)

    for width in widths:
        vectors = Axis.new(axis.var.name, build.floordiv(build.sub(axis.extent, done), width))
        if vectors.size != 0:
            parts.append(
                serial_loops([vectors], piece(build.add(done, build.mul(vectors.var, width)), width, False))
            )
        done = build.mul(build.floordiv(axis.extent, width), width)
    left = build.constant(build.sub(axis.extent, done))
    if left is None:
        parts.append(IfThenElse(build.lt(done, axis.extent), piece(done, widths[-1], True)))
    elif left:
        parts.append(piece(done, left, False) if exact_tail else piece(done, widths[-1], True))
    return sequence(*parts)


def vector_loop(axis: Axis, width: int, body: Stmt) -> Stmt:
    return strip_mine(axis, [width], lambda lanes, *_: lanes(body))


def assign(element: BufferLoad, value: build.Operand) -> Stmt:
    return build.store(element.buffer, element.indices, value)


def local_array(name: str, shape: Iterable[Expr | int], like: Expr) -> Buffer:
    return build.new_buffer(name, shape, like.dtype, scope="local")


def simplify_loops(stmt: Stmt, facts: Facts) -> Stmt:
    """A nest made here with simple bounds, and without what can never run."""
    if isinstance(stmt, For):
        loop = stmt.replace(start=facts.simplify(stmt.start), stop=facts.simplify(stmt.stop))
        if facts.proves(build.le(loop.stop, loop.start)):
            return sequence()
        return loop.replace(body=simplify_loops(loop.body, facts.with_loop(loop)))
    if isinstance(stmt, IfThenElse):
        condition = facts.simplify(stmt.condition)
        otherwise = stmt.else_case and simplify_loops(stmt.else_case, facts)
        return build.when(condition, simplify_loops(stmt.then_case, facts), otherwise)
    if isinstance(stmt, Seq):
        parts = []
        for part in stmt.stmts:
            parts.append(simplify_loops(part, facts))
            if isinstance(part, Bind):
                facts = facts.with_binding(part.var, part.value)
        return sequence(*parts)
    return stmt
