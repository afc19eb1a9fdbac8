"""Finds the keys that a mask of positions hides from a query, and how high a hidden score can be."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tvmscript_tx.analysis.arithmetic import Facts, conjuncts
from tvmscript_tx.analysis.queries import always_evaluated, variables_in
from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.dtype import INT64, DType
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.traversal import find, rewrite, substitute
from tvmscript_tx.tir.autoschedule.attention.matching import Attention
from tvmscript_tx.tir.autoschedule.attention.softmax import underflow


class Mask(NamedTuple):
    """A query sees no key before `first`, and none from `stop` on. Both are in terms of its axes."""

    first: Expr
    stop: Expr
    hidden_score: Expr
    """The score of such a key. It only rises or only falls with the product, and uses no position."""


def find_mask(attention: Attention, facts: Facts) -> Mask | None:
    """`facts` hold at each point of the attention's axes and keys."""
    keys, score = attention.keys, attention.score
    positions = {axis.var for axis in (*attention.axes, keys)}
    for condition in dict.fromkeys(choice.condition for choice in find(score, e.Choice)):
        outcomes = {holds: _assume(score, condition, holds) for holds in (True, False)}
        for is_visible, seen in outcomes.items():
            hidden = outcomes[not is_visible]
            if (
                _has_huge_constant(hidden, attention.dtype) > _has_huge_constant(seen, attention.dtype)
                and positions.isdisjoint(variables_in(hidden))
                and _is_monotonic(hidden, attention.product)
                and (limits := list(_find_limits(condition, is_visible, attention, facts)))
            ):
                first, stop = build.const(0, INT64), keys.extent
                for is_upper, limit in limits:
                    if is_upper:
                        stop = build.minimum(stop, limit)
                    else:
                        first = build.maximum(first, limit)
                return Mask(first, stop, hidden)
    return None


def _find_limits(
    condition: Expr, holds: bool, attention: Attention, facts: Facts
) -> Iterator[tuple[bool, Expr]]:
    """The first key (False) or the end of the keys (True) for each inequality in the condition."""
    key, certain = attention.keys.var, always_evaluated(attention.score)
    for part in conjuncts(condition, holds):
        for margin in facts.inequalities(part) or ():
            slope = margin.coefficient(key)
            if slope is None or slope.value not in (1, -1) or not certain.issuperset(find(part, BufferLoad)):
                continue
            rest = margin - slope * facts.polynomial(key)
            limit = rest + 1 if slope.value == -1 else -rest
            if (
                key not in limit.variables
                and facts.known.fits(limit, INT64)
                and facts.is_computable(limit, INT64)
            ):
                yield slope.value == -1, limit.to_expr(INT64)


def _assume(score: Expr, condition: Expr, holds: bool) -> Expr:
    """The score where `condition` is decided, without the choices that follow from that."""

    def compare(test: e.Comparison) -> Expr:
        if isinstance(test.a, e.IntImm | e.FloatImm) and isinstance(test.b, e.IntImm | e.FloatImm):
            left, right = (
                each.dtype.round(each.value) if each.dtype.is_float else each.value
                for each in (test.a, test.b)
            )
            return build.as_expr(bool(build.INTEGER_MEANINGS[type(test)](left, right)))  # type: ignore[arg-type]
        return test

    return rewrite(
        substitute(score, {condition: build.as_expr(holds)}),
        {
            e.Comparison: compare,
            e.Not: lambda each: build.negation(each.a),
            e.Cast: lambda each: build.cast(each.value, each.dtype),
            e.Choice: lambda each: build.choose(
                type(each), each.condition, each.true_value, each.false_value
            ),
        },
    )


def _has_huge_constant(score: Expr, dtype: DType) -> bool:
    return any(each.value < underflow(dtype) for each in find(score, e.FloatImm))


def _is_monotonic(value: Expr, var: Var) -> bool:
    """Whether `var` is at most scaled, shifted and rounded."""
    if value is var or var not in variables_in(value):
        return True
    if isinstance(value, e.Cast):
        return value.dtype.is_float and _is_monotonic(value.value, var)
    if isinstance(value, e.Add | e.Sub | e.Mul | e.Div):
        if var not in variables_in(value.b):
            return _is_monotonic(value.a, var)
        return (
            not isinstance(value, e.Div) and var not in variables_in(value.a) and _is_monotonic(value.b, var)
        )
    return False
