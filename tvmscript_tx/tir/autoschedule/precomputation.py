"""Computes ahead what depends on weights alone. It runs once, so its loops are the quickest to compile."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from tvmscript_tx.ir import build
from tvmscript_tx.ir.buffer import Buffer, BufferLoad
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.stmt import ForKind, Stmt
from tvmscript_tx.ir.traversal import find
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.layout import simplify_stage
from tvmscript_tx.tir.autoschedule.loops import serial_loops
from tvmscript_tx.tir.autoschedule.stage import Axis, Stage, axes_used_by, count, estimate, points, row_major

_MANY_POINTS = 1 << 20  # Fewer take less time than compiling a parallel loop does.


def precompute(name: str, axes: Sequence[Axis], value: Expr, context: Context) -> BufferLoad:
    """A flat load that stands for `value`, from a new buffer that holds it at each point of `axes`, in order.

    The axes are static, and `context.weights.determine(value, axes)` holds.
    """
    buffer = build.new_buffer(name, [count(axes)], value.dtype)
    element = build.load(context.memory.flat_view(buffer), row_major(axes))
    stage = simplify_stage(Stage(name, tuple(axes), element, value), context.facts)
    context.weights.compute_ahead([buffer], emit_plain_loops(stage))
    return element


def lay_out_along(last: Axis, value: Expr, stage: Stage, context: Context) -> Expr:
    """`value`, from a copy that is contiguous along `last` if weights determine it."""
    axes = axes_used_by(stage.all_axes, value)
    if last not in axes or not context.weights.determine(value, axes):
        return value
    return precompute(f"{stage.name}_taps", [*(axis for axis in axes if axis != last), last], value, context)


def is_no_larger(value: Expr, axes: Sequence[Axis]) -> bool:
    """Whether all its values take no more memory than what it reads."""
    touched: Counter[Buffer] = Counter()
    for load in set(find(value, BufferLoad)):
        touched[load.buffer] += points(axes_used_by(axes, load))
    read = sum(min(n, estimate(build.product(each.shape))) * each.dtype.bytes for each, n in touched.items())
    return points(axes_used_by(axes, value)) * value.dtype.bytes <= read


def emit_plain_loops(stage: Stage) -> Stmt:
    """Scalar loops for an element-wise stage of static size."""
    axes = [axis for axis in stage.axes if axis.size != 1]
    if points(axes) < _MANY_POINTS or len(axes) < 2:
        return serial_loops(stage.axes, stage.store())
    inner = serial_loops([axis for axis in stage.axes if axis != axes[0]], stage.store())
    return build.loop(axes[0].var, axes[0].extent, inner, kind=ForKind.PARALLEL)
