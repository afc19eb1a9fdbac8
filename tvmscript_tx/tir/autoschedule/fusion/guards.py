"""Makes a contraction of a sum of guarded products, as in a convolution that tests its bounds.

The condition moves into one factor, which is then zero where it fails. That gives the same sum unless the
other factor is infinite or NaN, or the sum starts at -0.0; so the call first looks for those. A condition
that is the same for all the terms of a result, as in a triangular product, chooses that result instead.
"""

from __future__ import annotations

from math import copysign, inf
from typing import NamedTuple

from tvmscript_tx.analysis.arithmetic import Facts
from tvmscript_tx.analysis.queries import may_fail
from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.dtype import INT32
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.traversal import substitute
from tvmscript_tx.tir.autoschedule.matching import is_contraction
from tvmscript_tx.tir.autoschedule.stage import Reduction, Stage, axes_used_by, unproved_accesses


class FastVersion(NamedTuple):
    """`stage` may run in place of the one as written if each of `tests` leaves zero in its target."""

    stage: Stage
    tests: list[Stage]
    details: tuple[str, ...] = ()


def remove_guard(stage: Stage, facts: Facts) -> FastVersion | None:
    reduction = stage.reduction
    if reduction is None or reduction.combine is not e.Add or is_contraction(stage):
        return None
    if chosen := _guard_results(stage, reduction, facts):
        return FastVersion(chosen, [])
    product, conditions = reduction.term, []
    while isinstance(product, e.Conditional) and _is_zero(product.false_value):
        conditions.append(product.condition)
        product = product.true_value
    if not conditions or not isinstance(product, e.Mul):
        return None
    for guarded, other in (product.a, product.b), (product.b, product.a):
        factor = e.Conditional(build.all_of(conditions), guarded, build.const(0, guarded.dtype))
        fast = stage._replace(reduction=reduction._replace(term=product.replace(a=factor, b=other)))
        tests = [any_stage(e.NE(e.Sub(other, other), build.const(0, other.dtype)), stage)]
        if may_fail(other) or unproved_accesses(tests[0], facts) or not is_contraction(fast):
            continue
        if not other.dtype.is_float:
            return FastVersion(fast, [])
        inverse = e.Div(build.const(1, other.dtype), reduction.init)
        tests.append(any_stage(e.EQ(inverse, build.const(-inf, other.dtype)), stage))
        if not may_fail(reduction.init) and not unproved_accesses(tests[1], facts):
            return FastVersion(fast, tests)
    return None


def _guard_results(stage: Stage, reduction: Reduction, facts: Facts) -> Stage | None:
    """A contraction that computes every accumulator, and keeps the first value where the guard fails."""
    term, accumulator = reduction.term, reduction.accumulator
    if not (isinstance(term, e.Conditional) and _adds_nothing(term.false_value)):
        return None
    if axes_used_by(reduction.axes, term.condition) or may_fail(term):
        return None
    value = substitute(stage.value, {accumulator: e.Conditional(term.condition, accumulator, reduction.init)})
    fast = stage._replace(value=value, reduction=reduction._replace(term=term.true_value))
    return fast if is_contraction(fast) and not unproved_accesses(fast, facts) else None


def _adds_nothing(value: Expr) -> bool:
    return _is_zero(value) and not (isinstance(value, e.FloatImm) and copysign(1, value.value) > 0)


def _is_zero(value: Expr) -> bool:
    return isinstance(value, e.IntImm | e.FloatImm) and value.value == 0


def any_stage(condition: Expr, stage: Stage) -> Stage:
    """A stage that finds whether `condition` holds at any point of `stage`."""
    no, yes, accumulator = build.const(0, INT32), build.const(1, INT32), build.variable("found", INT32)
    target: BufferLoad = build.load(build.new_buffer(f"{stage.name}_unusual", [1], INT32), 0)
    flag, axes = e.Select(condition, yes, no), axes_used_by(stage.all_axes, condition)
    if not axes:
        return Stage(target.buffer.name, (), target, flag, span=stage.span)
    return Stage(
        target.buffer.name,
        (),
        target,
        accumulator,
        Reduction(axes, e.BitOr, no, flag, accumulator, False),
        stage.span,
    )
