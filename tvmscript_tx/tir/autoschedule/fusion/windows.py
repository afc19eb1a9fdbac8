"""Computes an operand of a contraction ahead, where sliding windows would compute it many times."""

from __future__ import annotations

from tvmscript_tx.analysis.polynomial import Polynomial
from tvmscript_tx.analysis.queries import may_fail
from tvmscript_tx.ir import build
from tvmscript_tx.ir.buffer import Buffer, BufferLoad
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.expr import Cast, Expr
from tvmscript_tx.ir.traversal import find, substitute
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.layout import simplify_indices
from tvmscript_tx.tir.autoschedule.ranges import narrowest_dtype
from tvmscript_tx.tir.autoschedule.stage import Axis, Stage, assume_ranges, axes_used_by, unproved_accesses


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
