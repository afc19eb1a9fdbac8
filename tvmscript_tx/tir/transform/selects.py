"""Keeps the unused arm of a `T.Select` from loading or dividing, wherever that could fail.

It runs before the scheduler, which then sees the condition as a guard. Other selects stay free of branches.
"""

from __future__ import annotations

from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import Access, is_in_bounds, loads_and_stores
from tvmscript_tx.analysis.paths import entry_facts
from tvmscript_tx.analysis.queries import always_evaluated, may_fail
from tvmscript_tx.ir import build
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.tir.autoschedule.memory import Memory


def guard_selects(function: ir.PrimFunc) -> ir.PrimFunc:
    selects = list(ir.find(function, ir.Select))
    if not selects:
        return function
    proved = _find_proved(function, {load for each in selects for load in _loads_in_arms(each)})

    def guard(select: ir.Select) -> ir.Expr:
        condition, arms = select.condition, (select.true_value, select.false_value)
        tested = [each for each in always_evaluated(condition) if isinstance(each, ir.BufferLoad)]
        may_leave = any(
            load not in proved and not any(structural_equal(load, each) for each in tested)
            for load in _loads_in_arms(select)
        )
        if not (may_leave or any(map(may_fail, arms))):
            return select
        if not condition.dtype.is_vector:
            return ir.Conditional(condition, *arms, span=select.span)
        if any(_moves_lanes(each) for arm in arms for each in ir.walk(arm)):
            return select  # A lane that is not chosen may supply one that is.
        mask = build.variable("chosen", condition.dtype)
        masked = (_predicate_loads(arm, lanes) for arm, lanes in zip(arms, (mask, ir.Not(mask)), strict=True))
        return ir.Let(condition, mask, ir.Conditional(mask, *masked, span=select.span))

    return ir.rewrite(function, {ir.Select: guard})


def _predicate_loads(arm: ir.Expr, mask: ir.Expr) -> ir.Expr:
    """Put `mask` on the vector loads, where the check of each lane finds it."""

    def load(access: ir.BufferLoad) -> ir.Expr:
        if not access.indices or access.indices[-1].dtype.lanes != mask.dtype.lanes:
            return access
        own = access.predicate
        if own is not None and not own.dtype.is_vector:
            own = ir.Broadcast(own, mask.dtype.lanes)
        return access.replace(predicate=mask if own is None else ir.And(mask, own))

    return ir.rewrite(arm, {ir.BufferLoad: load})


def _loads_in_arms(select: ir.Select) -> list[ir.BufferLoad]:
    return [*ir.find(select.true_value, ir.BufferLoad), *ir.find(select.false_value, ir.BufferLoad)]


def _moves_lanes(node: ir.Node) -> bool:
    if isinstance(node, ir.Call):
        return any(each.dtype.lanes not in (1, node.dtype.lanes) for each in node.args)
    return isinstance(node, ir.Shuffle) or (isinstance(node, ir.Broadcast) and node.value.dtype.is_vector)


def _find_proved(function: ir.PrimFunc, loads: set[ir.BufferLoad]) -> set[ir.BufferLoad]:
    """Those of `loads` that are inside their buffers, and inside the memory that those are views of."""
    if not loads:
        return set()
    memory = Memory(function.body)

    def is_proved(access: Access) -> bool:
        facts = access.path.ranges
        is_sound = memory.is_traceable and access.buffer not in access.matches
        return is_sound and memory.fits(access.buffer, facts) and is_in_bounds(access.element, facts)

    accesses = loads_and_stores(function.body, entry_facts(function))
    return loads - {each.node for each in accesses if each.node in loads and not is_proved(each)}
