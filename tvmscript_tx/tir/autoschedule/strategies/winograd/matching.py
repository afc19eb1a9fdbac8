"""Recognises a sum over a 3x3 window that slides by one step, whatever the layout."""

from __future__ import annotations

from typing import NamedTuple

from tvmscript_tx.analysis.queries import may_fail
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.traversal import find
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.layout import address, split_divided_axes, stride
from tvmscript_tx.tir.autoschedule.matching import Side, match_contraction
from tvmscript_tx.tir.autoschedule.stage import Axis, Stage, assume_ranges, axes_used_by

TAPS = 3


class Convolution(NamedTuple):
    """A flat stage that sums `image * weight`, and the part that each of its axes plays."""

    stage: Stage
    image: BufferLoad
    weight: Expr
    y: Axis
    x: Axis
    taps: tuple[Axis, Axis]
    """The reduce axes that the image adds to `y` and to `x`."""
    channels: tuple[Axis, ...]
    """The other reduce axes."""
    batches: tuple[Axis, ...]
    filters: tuple[Axis, ...]
    groups: tuple[Axis, ...]
    """The spatial axes that both operands depend on."""
    has_fixed_weights: bool
    """They can be transformed once, ahead of all calls."""


def match_convolution(stage: Stage, context: Context) -> Convolution | None:
    """None too where the order of the sum is promised, or where a term may raise an error."""
    reduction = stage.reduction
    if reduction is None or reduction.ordered or reduction.combine is not e.Add:
        return None
    term = reduction.term
    if sum(axis.size == TAPS for axis in reduction.axes) < 2 or not all(a.size for a in reduction.axes):
        return None
    if not isinstance(term, e.Mul) or not term.dtype.is_float or term.dtype.bits < 32 or may_fail(term):
        return None
    if not all(context.memory.is_flat(load.buffer) for load in find(term, BufferLoad)):
        return None
    if axes_used_by(stage.all_axes, *(axis.extent for axis in stage.all_axes)):
        return None
    stage = split_divided_axes(stage, context.facts)
    sides = match_contraction(stage)
    if sides is None:
        return None
    return _match_window(stage, *sides, context) or _match_window(stage, *sides[::-1], context)


def _match_window(stage: Stage, image: Side, weight: Side, context: Context) -> Convolution | None:
    reduction, load = stage.reduction, image.value
    assert reduction is not None and isinstance(reduction.term, e.Mul)
    if not isinstance(load, BufferLoad) or {reduction.term.a, reduction.term.b} != {load, weight.value}:
        return None
    facts = assume_ranges(context.facts, stage.all_axes)
    position = facts.residue(address(load))
    steps = {axis: position.coefficient(axis.var) for axis in stage.all_axes}
    variables = {axis.var for axis in stage.all_axes}
    slides: dict[Axis, Axis] = {}
    for axis in sorted(image.axes, key=lambda axis: abs(stride(load, axis, facts))):
        step = steps[axis]
        if step is not None and variables.isdisjoint(step.variables):
            taps = (tap for tap in reduction.axes if tap.size == TAPS and steps[tap] == step)
            if tap := next((tap for tap in taps if tap not in slides.values()), None):
                slides[axis] = tap
    if len(slides) < 2:
        return None
    x, y, *_ = slides
    window = slides[y], slides[x]
    channels = tuple(axis for axis in reduction.axes if axis not in window)
    batches = tuple(axis for axis in image.axes if axis not in (y, x))
    groups = tuple(axis for axis in stage.axes if axis not in image.axes + weight.axes)
    if not channels or not all(axis.size for axis in weight.axes + groups):
        return None
    is_fixed = context.weights.determine(weight.value, stage.all_axes)
    return Convolution(
        stage, load, weight.value, y, x, window, channels, batches, weight.axes, groups, is_fixed
    )
