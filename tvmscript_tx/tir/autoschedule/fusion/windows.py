"""Saves work under sliding windows: computes an operand once, and skips taps that meet only padding."""

from __future__ import annotations

from tvmscript_tx.analysis.arithmetic import Facts, conjuncts
from tvmscript_tx.analysis.polynomial import Polynomial
from tvmscript_tx.analysis.queries import may_fail
from tvmscript_tx.ir import build
from tvmscript_tx.ir.buffer import Buffer, BufferLoad
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.expr import Add, Cast, Conditional, Expr, FloatImm, IntImm, Max, Min
from tvmscript_tx.ir.traversal import find, substitute
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.layout import simplify_indices, simplify_stage
from tvmscript_tx.tir.autoschedule.ranges import narrowest_dtype
from tvmscript_tx.tir.autoschedule.stage import (
    Axis,
    Stage,
    assume_ranges,
    axes_used_by,
    estimate,
    unproved_accesses,
)

_LONG_WINDOW = 64  # A shorter one is better off with a static size.


def trim_window(stage: Stage, facts: Facts) -> Stage:
    """A pool without the taps past the end of its image. Models spell a global pool as a huge window."""
    reduction = stage.reduction
    if reduction is None or not isinstance(term := reduction.term, Conditional):
        return stage
    fill = term.false_value
    if not isinstance(fill, IntImm | FloatImm) or not structural_equal(fill, reduction.init):
        return stage
    is_neutral = reduction.combine in (Max, Min) or (reduction.combine is Add and fill.value == 0)
    if not is_neutral or any(find(term.condition, BufferLoad)) or may_fail(term.condition):
        return stage
    inside, variables = assume_ranges(facts, stage.all_axes), [axis.var for axis in stage.all_axes]
    margins = [margin for test in conjuncts(term.condition) for margin in inside.inequalities(test) or ()]

    def trim(axis: Axis) -> Axis:
        for margin in margins if axis.size else ():
            slope = margin.terms.get((axis.var,), 0)
            room = (
                inside.extreme(margin - Polynomial.atom(axis.var) * slope, variables, 1)
                if slope < 0
                else None
            )
            if room is not None and (room.value is not None or (axis.size or 0) > _LONG_WINDOW):
                taps = build.add(build.floordiv(build.maximum(room.to_expr(INT64), 0), -slope), 1)
                extent = build.minimum(axis.extent, taps)
                axis = Axis(axis.var, extent, min(axis.estimate, estimate(extent)))
        return axis

    axes = tuple(map(trim, reduction.axes))
    if all(new.size == old.size for new, old in zip(axes, reduction.axes, strict=True)):
        return stage
    return simplify_stage(stage._replace(reduction=reduction._replace(axes=axes)), facts)


def precompute_window(stage: Stage, operand: Expr, context: Context) -> tuple[Buffer, Stage, Stage] | None:
    """Where `operand` is a function of a sliding position, as padding written inline is: a buffer of its
    values, the stage that fills it, and `stage` reading it. Each value is computed once, not once a window.
    """
    loads = list(find(operand, BufferLoad))
    if isinstance(operand, Cast) and operand.dtype.is_integer and isinstance(operand.value, BufferLoad):
        return None
    if (
        isinstance(operand, BufferLoad)
        or not loads
        or any(len(list(find(each, BufferLoad))) > 1 for each in loads)
    ):
        return None
    facts = inside = assume_ranges(context.facts, stage.all_axes)
    own = {axis.var: axis for axis in axes_used_by(stage.all_axes, operand)}
    value, axes, positions, slides = operand, [], [], False
    for index in map(inside.polynomial, loads[0].indices):
        moving = index.partition(lambda monomial, _: any(atom in own for atom in monomial))[0]
        variables = [var for var in moving.variables if var in own]
        if not variables:
            continue
        unit = next((var for var in reversed(variables) if moving.coefficient(var) == 1), None)
        last = inside.extreme(moving, variables, 1)
        if unit is None or last is None or inside.extreme(moving, variables, -1) != 0:
            return None
        axis = Axis.new(unit.name, build.maximum((last + 1).to_expr(INT64), 0))
        facts, slides = assume_ranges(facts, [axis]), slides or len(variables) > 1
        solved = Polynomial.atom(axis.var) - moving + Polynomial.atom(unit)
        value = substitute(value, {unit: solved.to_expr(INT64)})
        axes.append(axis)
        positions.append(moving.to_expr(INT64))
    value = simplify_indices(value, context.facts)
    if not slides or axes_used_by(own.values(), value):
        return None
    value = build.cast(value, narrowest_dtype(value))  # Its dtype then tells a dot product its range.
    buffer = build.new_buffer(f"{stage.name}_operand", [axis.extent for axis in axes], value.dtype)
    producer = Stage(
        buffer.name, tuple(axes), build.load(buffer, *(axis.var for axis in axes)), value, span=stage.span
    )
    # A stride leaves gaps between the windows, and what is computed there must not fail.
    if unproved_accesses(producer, context.facts) or may_fail(value):
        return None
    element = build.cast(build.load(buffer, *positions), operand.dtype)
    return buffer, producer, stage.map_operands(lambda each: substitute(each, {operand: element}))
