"""Reads the update of an element that loops store to again and again as a reduction."""

from __future__ import annotations

from tvmscript_tx.analysis.arithmetic import Facts
from tvmscript_tx.analysis.queries import always_evaluated
from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.traversal import find, rewrite, substitute, walk
from tvmscript_tx.tir.autoschedule.stage import Axis, Reduction, axes_used_by, identity

_COMBINERS = (e.Add, e.Mul, e.Min, e.Max, e.BitAnd, e.BitOr, e.BitXor)


def match_reduction(
    target: BufferLoad, update: Expr, axes: tuple[Axis, ...], facts: Facts
) -> Reduction | None:
    """What storing `update` in `target` at each point of `axes` comes to. None if it never reads `target`."""
    init, update = _split_init(target, update, axes, facts)
    accumulator, restarts = build.variable("acc", target.dtype), init is not target
    if combined := _match_combiner(target, update):
        combine, term = combined
        ordered = target.dtype.is_float and combine in (e.Add, e.Mul)
        return Reduction(axes, combine, init, term, accumulator, ordered, restarts)
    if target not in walk(update):
        return None
    return Reduction(axes, None, init, substitute(update, {target: accumulator}), accumulator, True, restarts)


def _match_combiner(target: BufferLoad, update: Expr) -> tuple[type[e.Binary], Expr] | None:
    """The operator and the term, where `update` is `target` combined with something else."""
    if isinstance(update, e.Sub) and update.a is target and target.dtype.is_float:
        update = e.Add(target, _negate(update.b))
    if isinstance(update, e.Binary) and type(update) in _COMBINERS and target in (update.a, update.b):
        term = update.b if update.a is target else update.a
        if target not in walk(term):
            return type(update), term
    return None


def _negate(term: Expr) -> Expr:
    """Exactly `-term`. A product stays one, so that it still fuses with the sum."""
    if isinstance(term, e.Mul):
        return term.replace(a=build.mul(term.a, -1))
    return build.mul(term, -1)


def _split_init(target: BufferLoad, update: Expr, axes: tuple[Axis, ...], facts: Facts) -> tuple[Expr, Expr]:
    """The value to start from, and the update without a test for its first turn, as in `if k == 0`."""
    certain = always_evaluated(update)
    for choice in find(update, e.Choice):
        arms = _match_first_iteration(choice, axes, facts) if choice in certain else None
        if arms is None or target in walk(arms[0]):
            continue
        first, later = arms
        if (
            later is target
            and not axes_used_by(axes, first)
            and target not in walk(substitute(update, {choice: first}))
        ):
            return first, rewrite(update, replacing={choice: target})
        combined = _match_combiner(target, later) if choice is update else None
        if combined and structural_equal(combined[1], first):
            return identity(combined[0], target.dtype), later
    return target, update


def _match_first_iteration(
    choice: e.Choice, axes: tuple[Axis, ...], facts: Facts
) -> tuple[Expr, Expr] | None:
    """The arms of a choice that tells the first point of `axes` from all the others."""
    test, arms = choice.condition, (choice.true_value, choice.false_value)
    if not axes or any(find(test, BufferLoad)) or axes_used_by(axes, test) != axes:
        return None
    origin = {axis.var: build.const(0, INT64) for axis in axes}
    for condition, ordered in (test, arms), (build.negation(test), arms[::-1]):
        only_there = all(facts.assuming(condition).proves(build.le(axis.var, 0)) for axis in axes)
        if only_there and facts.proves(substitute(condition, origin)):
            return ordered
    return None
