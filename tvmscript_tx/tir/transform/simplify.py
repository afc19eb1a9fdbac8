"""Puts indices in normal form, and removes the conditions and checks that are sure to hold."""

from __future__ import annotations

from operator import is_

from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import Facts, has_effect, is_index
from tvmscript_tx.analysis.paths import Path, rewrite_with_paths
from tvmscript_tx.analysis.queries import own_jumps, trip_count
from tvmscript_tx.ir import build
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.stmt import NOTHING
from tvmscript_tx.tir.transform.vectorize import MOST_LANES_AT_ONCE


def simplify(function: ir.PrimFunc) -> ir.PrimFunc:
    """Only indices and conditions change: values stay as they are written."""
    return rewrite_with_paths(function, _simplify_node)


def _simplify_node(node: ir.Node, path: Path) -> ir.Node:
    match node:
        case ir.Add() | ir.Mul() | ir.Cast():  # Most nodes.
            return node
        case ir.Comparison() if is_index(node.a):
            decided = path.facts.simplify(node)
            return decided if isinstance(decided, ir.IntImm) else node
        case ir.LT() | ir.LE() | ir.GT() | ir.GE() if _holds_in_every_lane(node, path.facts):
            return build.const(True, node.dtype)
        case ir.And() | ir.Or() if node.dtype.is_vector:
            return _fold_lanes(node)
        case ir.And() | ir.Or():
            decides = build.constant(node.b) == isinstance(node, ir.Or) and not has_effect(node.a)
            return node.b if decides else build.binary(type(node), node.a, node.b)
        case ir.Binary():
            return node
        case ir.BufferLoad() | ir.BufferStore() if node.indices:
            indices = [_simplify_index(index, path) for index in node.indices]
            return node if all(map(is_, indices, node.indices)) else node.replace(indices=indices)
        case ir.Not():
            return build.negation(node.a)
        case ir.Choice() if (decided_value := _uniform_constant(node.condition)) is not None:
            return node.true_value if decided_value else node.false_value
        case ir.IfThenElse() if isinstance(node.condition, ir.IntImm):
            return build.when(node.condition, node.then_case, node.else_case)
        case ir.Assert() if build.constant(node.condition):
            return NOTHING
        case ir.Evaluate() if _uniform_constant(node.value) is not None:
            return NOTHING
        case ir.For():
            return _simplify_loop(node, path)
    return node


def _uniform_constant(value: ir.Expr) -> int | None:
    """The integer that a scalar is, or that every lane of a vector is."""
    return build.constant(value.value if isinstance(value, ir.Broadcast) else value)


def _holds_in_every_lane(test: ir.Comparison, facts: Facts) -> bool:
    """A ramp that does not wrap is on one side of a limit if both of its ends are."""
    ramp, limit = test.a, test.b
    if not isinstance(ramp, ir.Ramp) or not isinstance(limit, ir.Broadcast) or ramp.scalable:
        return False
    if not is_index(ramp.base) or not 0 < (stride := build.constant(ramp.stride) or 0) < 1 << 16:
        return False
    last = ir.Add(ramp.base, build.const(stride * (ramp.lanes - 1), ramp.base.dtype))
    return facts.step_fits(last) and all(
        facts.proves(type(test)(end, limit.value)) for end in (ramp.base, last)
    )


def _fold_lanes(both: ir.And | ir.Or) -> ir.Expr:
    """Without an operand that changes no lane."""
    neutral = int(isinstance(both, ir.And))
    if _uniform_constant(both.a) == neutral:
        return both.b
    return both.a if _uniform_constant(both.b) == neutral else both


def _simplify_index(index: ir.Expr, path: Path) -> ir.Expr:
    if isinstance(index, ir.Ramp):
        return index.replace(base=path.facts.simplify(index.base), stride=path.facts.simplify(index.stride))
    return path.facts.simplify(index) if is_index(index) and not isinstance(index, ir.IntImm) else index


def _simplify_loop(loop: ir.For, path: Path) -> ir.Stmt:
    count = trip_count(loop)
    if count == 0:
        return NOTHING
    if count == 1 and not own_jumps(loop.body):
        return ir.sequence(ir.Bind(loop.start, loop.var), loop.body)
    if (
        count is not None
        or loop.step is not None
        or loop.kind not in (ir.ForKind.VECTORIZED, ir.ForKind.UNROLLED)
    ):
        return loop
    if not is_index(loop.var) or own_jumps(loop.body):
        return loop
    # Vectors and unrolling need a constant extent. One that is only bounded becomes a condition.
    least, most = path.facts.interval(build.sub(loop.stop, loop.start))
    if not 1 < most <= MOST_LANES_AT_ONCE or (least != most and loop.kind is ir.ForKind.UNROLLED):
        return loop
    start, stop, offset = (build.variable(name, loop.var.dtype) for name in ("start", "stop", loop.var.name))
    position = build.add(start, offset)
    # The position cannot wrap, so an index may add its terms in int64 and be seen to be contiguous.
    wide = build.add(build.cast(start, INT64), build.cast(offset, INT64))
    casts = (each for each in ir.find(loop.body, ir.Cast) if each.value is loop.var and each.dtype is INT64)
    body = ir.rewrite(loop.body, replacing={loop.var: position, **dict.fromkeys(casts, wide)})
    if least != most:
        body = ir.IfThenElse(build.lt(position, stop), body)
    constant = build.loop(offset, int(most), body, kind=loop.kind).replace(
        annotations=loop.annotations, span=loop.span
    )
    return ir.sequence(ir.Bind(loop.start, start), ir.Bind(loop.stop, stop), constant)
