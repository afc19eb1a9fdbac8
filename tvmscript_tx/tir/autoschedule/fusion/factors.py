"""Regroups a sum of products of three or more factors, so that each term takes one multiplication.

The factors of each operand are multiplied once, as it is packed. Integers wrap to the same sum. Floats are
regrouped only along a block's reduce axis, and only if no new product overflows or underflows in the call.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import accumulate

from tvmscript_tx.analysis.arithmetic import Facts
from tvmscript_tx.analysis.queries import may_fail
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.tir.autoschedule.fusion.guards import FastVersion, any_stage
from tvmscript_tx.tir.autoschedule.matching import match_contraction
from tvmscript_tx.tir.autoschedule.stage import Stage, axes_used_by, points, unproved_accesses

_LEAST_REUSE = 24  # Of an operand. With less, testing and packing it costs more than is saved.
_NORMAL_RANGE = {"float32": (2.0**-126, 2.0**127), "float64": (2.0**-1022, 2.0**1023)}


def regroup_factors(stage: Stage, facts: Facts) -> FastVersion | None:
    reduction = stage.reduction
    if reduction is None or reduction.combine is not e.Add or reduction.ordered:
        return None
    term, factors = reduction.term, list(_factors(reduction.term))
    if (
        not isinstance(term, e.Mul)
        or len(factors) < 3
        or (term.dtype.is_float and str(term.dtype) not in _NORMAL_RANGE)
    ):
        return None
    if (sides := match_contraction(stage)) and {side.value for side in sides} == {term.a, term.b}:
        return None
    groups = _group_by_operand(factors, stage)
    if groups is None or may_fail(term) or unproved_accesses(stage, facts):
        return None
    a, b = (reduce(e.Mul, group) for group in groups)
    fast = stage._replace(reduction=reduction._replace(term=e.Mul(a, b)))
    if not match_contraction(fast):
        return None
    risky = [group for group in groups if len(group) > 1 and term.dtype.is_float]
    tests = [any_stage(_leaves_normal_range(group), stage) for group in risky]
    if any(unproved_accesses(each, facts) for each in tests):
        return None
    return FastVersion(fast, tests, ("its factors regrouped into two operands",))


def _factors(value: Expr) -> Iterator[Expr]:
    if isinstance(value, e.Mul):
        yield from _factors(value.a)
        yield from _factors(value.b)
    else:
        yield value


def _group_by_operand(factors: Sequence[Expr], stage: Stage) -> tuple[list[Expr], list[Expr]] | None:
    """The factors of the rows and of the columns. Any others join the operand that may be smaller."""
    spans = {factor: set(axes_used_by(stage.axes, factor)) for factor in factors}
    widest = sorted(spans.values(), key=points, reverse=True)
    other = next((axes for axes in widest if not axes <= widest[0]), None)
    if other is None:
        return None
    small, large = sorted(
        (widest[0] - other, other - widest[0]), key=lambda axes: (all(a.size for a in axes), points(axes))
    )
    groups = (
        [each for each in factors if not spans[each] & large],
        [each for each in factors if spans[each] & large],
    )
    if any(spans[each] & small for each in groups[1]):
        return None
    if len(groups[1]) > 1 and all(axis.size for axis in large) and not all(axis.size for axis in small):
        return None  # A call with one row would test a whole matrix to use it once.
    reuses = (points(axes) for group, axes in zip(groups, (large, small), strict=True) if len(group) > 1)
    return groups if min(reuses) >= _LEAST_REUSE else None


def _leaves_normal_range(factors: Sequence[Expr]) -> Expr:
    """Whether a product of the first few is huge or NaN, or is tiny although no factor is zero."""
    least, most = (build.const(each, factors[0].dtype) for each in _NORMAL_RANGE[str(factors[0].dtype)])
    has_no_zero = build.all_of(build.ne(each, 0) for each in factors)
    sizes = [build.call(intrinsics.FABS, each) for each in accumulate(factors, e.Mul)][1:]
    return build.any_of(
        e.Or(e.Not(e.LT(size, most)), e.And(e.LT(size, least), has_no_zero)) for size in sizes
    )
