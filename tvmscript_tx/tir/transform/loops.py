"""Decides how each remaining loop runs: unrolled, on the pool, in a function of its own, or plainly."""

from __future__ import annotations

from tvmscript_tx import ir
from tvmscript_tx.analysis.dependence import has_shared_accumulator
from tvmscript_tx.analysis.queries import (
    child_statements,
    is_pure,
    is_statement,
    may_return,
    own_jumps,
    trip_count,
    variables_in,
)
from tvmscript_tx.ir import build
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.traversal import with_fresh_definitions

OWN_FUNCTION = "tx.own_function"
"""Annotates a loop that is compiled as a function. Loops that are the same but for their arrays share it."""
MOST_UNROLLED_STATEMENTS = 1024
_MOST_NESTS_IN_ONE_FUNCTION = 3


def unroll_loops(function: ir.PrimFunc, explicit: bool) -> ir.PrimFunc:
    """A loop that is too long becomes serial. Unless `explicit`, the code generator makes the copies."""

    def unroll(loop: ir.For) -> ir.Stmt:
        if loop.kind is not ir.ForKind.UNROLLED:
            return loop
        count, step = trip_count(loop), 1 if loop.step is None else build.constant(loop.step)
        if count is None or _unrolled_size(loop) > MOST_UNROLLED_STATEMENTS:
            return loop.replace(kind=ir.ForKind.SERIAL)
        if not explicit or step is None or own_jumps(loop.body) or not is_pure(loop.start):
            return loop
        copies = (with_fresh_definitions(loop) for _ in range(count))
        return ir.sequence(
            *(
                ir.substitute(copy.body, {copy.var: build.add(loop.start, index * step)})
                for index, copy in enumerate(copies)
            )
        )

    return ir.rewrite(function, {ir.For: unroll}, enter=is_statement)


def legalize_parallel_loops(function: ir.PrimFunc) -> ir.PrimFunc:
    """Make serial each one that jumps out or plainly races, and collapse those that are directly nested."""

    def legalize(loop: ir.For) -> ir.Stmt:
        if loop.kind is not ir.ForKind.PARALLEL:
            return loop
        if ir.Break in own_jumps(loop.body) or may_return(loop) or has_shared_accumulator(loop):
            return loop.replace(kind=ir.ForKind.SERIAL)
        return _collapse(loop)

    return ir.rewrite(function, {ir.For: legalize}, enter=is_statement)


def outline_loops(function: ir.PrimFunc) -> ir.PrimFunc:
    """Mark each nest of a long function to be compiled as a function of its own."""
    # LLVM's time grows faster than a function's size, and the layers of a model repeat.
    nests = {
        each for each in ir.statements(function.body) if isinstance(each, ir.For) and _can_stand_alone(each)
    }
    if len(nests) <= _MOST_NESTS_IN_ONE_FUNCTION:
        return function
    body = (
        each.replace(annotations={**each.annotations, OWN_FUNCTION: True})
        if isinstance(each, ir.For) and each in nests
        else each
        for each in ir.statements(function.body)
    )
    return function.replace(body=ir.sequence(*body))


def _can_stand_alone(loop: ir.For) -> bool:
    return loop.kind is ir.ForKind.SERIAL and not may_return(loop)


def _unrolled_size(loop: ir.For) -> int:
    def size(stmt: ir.Stmt, below: list[int]) -> int:
        copies = trip_count(stmt) if isinstance(stmt, ir.For) and stmt.kind is ir.ForKind.UNROLLED else None
        return (copies or 1) * (sum(below) or int(not isinstance(stmt, ir.Bind)))

    return ir.fold(loop, size, child_statements)


def _collapse(outer: ir.For) -> ir.For:
    """Two parallel loops directly within each other as one: the pool shares out only the outermost."""
    inner = outer.body
    if (
        not isinstance(inner, ir.For)
        or inner.kind is not ir.ForKind.PARALLEL
        or inner.step is not None
        or outer.step is not None
    ):
        return outer
    if outer.var in variables_in(build.sub(inner.stop, inner.start)) | variables_in(inner.start):
        return outer
    if not all(map(is_pure, (outer.start, inner.start, inner.stop))):
        return outer
    rows, columns = (
        build.maximum(build.sub(build.cast(each.stop, INT64), each.start), 0) for each in (outer, inner)
    )
    # More iterations than an int64 counts would never end, but the first may raise.
    rows = build.minimum(rows, build.floordiv(INT64.limits[1], build.maximum(columns, 1)))
    both = build.variable(f"{outer.var.name}_{inner.var.name}")
    bindings = (
        ir.Bind(build.cast(build.add(each.start, kind(both, columns)), each.var.dtype), each.var)
        for each, kind in ((outer, ir.Div), (inner, ir.Mod))
    )
    collapsed = build.loop(both, build.mul(rows, columns), *bindings, inner.body, kind=ir.ForKind.PARALLEL)
    return collapsed.replace(span=outer.span)
