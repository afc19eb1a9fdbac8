"""Finds the exponentials of a softmax, whose arguments are never positive and so cannot overflow."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.traversal import rewrite, substitute
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.layout import coordinates
from tvmscript_tx.tir.autoschedule.stage import Stage, assume_ranges


def bound_exponentials(stages: Sequence[Stage], context: Context) -> list[Stage]:
    """The stages with `exp(x - peak)` in its cheaper form, where `peak` is a maximum over `x`."""

    def bound(call: e.Call, index: int) -> Expr:
        match call:
            case e.Call(op=intrinsics.EXP, args=(e.Sub(a=BufferLoad() as x, b=BufferLoad() as peak),)):
                if _is_at_most(x, peak, stages[index], stages[:index], context):
                    return build.call(intrinsics.EXP_NONPOSITIVE, *call.args)
        return call

    return [
        stage.map_operands(partial(rewrite, rules={e.Call: partial(bound, index=index)}))
        for index, stage in enumerate(stages)
    ]


def _is_at_most(
    x: BufferLoad, peak: BufferLoad, reader: Stage, earlier: Sequence[Stage], context: Context
) -> bool:
    """Whether the last stage to write either is a maximum, and `x` is one of its terms."""
    storage = context.memory.storage
    writers = (
        each
        for each in reversed(earlier)
        if storage(each.target.buffer) in map(storage, (x.buffer, peak.buffer))
    )
    stage = next(writers, None)
    if stage is None or stage.reduction is None or storage(stage.target.buffer) is storage(x.buffer):
        return False
    reduction, facts = stage.reduction, assume_ranges(context.facts, reader.all_axes)
    if reduction.combine is not e.Max or stage.value is not reduction.accumulator or len(reduction.axes) != 1:
        return False
    term, [terms], point = reduction.term, reduction.axes, coordinates(stage, stage.target, peak, context)
    if point is None or not isinstance(term, BufferLoad) or term.buffer is not x.buffer:
        return False
    return any(
        facts.equal(axis.extent, substitute(terms.extent, point))
        and all(map(facts.equal, x.indices, substitute(term, {**point, terms.var: axis.var}).indices))
        for axis in reader.all_axes
    )
