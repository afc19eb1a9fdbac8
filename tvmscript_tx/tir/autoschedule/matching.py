"""Recognises a contraction: a reduction in which each of two operands is reused along the other's axes."""

from __future__ import annotations

from typing import NamedTuple

from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.traversal import find, walk
from tvmscript_tx.tir.autoschedule.stage import Axis, Stage, axes_used_by, points

_LEAST_REUSE = 2
_FEWEST_TERMS = 3


class Side(NamedTuple):
    """One operand, and the spatial axes that the other does not depend on."""

    value: Expr
    axes: tuple[Axis, ...]


def match_contraction(stage: Stage) -> tuple[Side, Side] | None:
    """The two operands, if the term is any arithmetic on just those: a product, a sum, a squared distance."""
    reduction = stage.reduction
    if reduction is None or points(reduction.axes) < _FEWEST_TERMS:
        return None
    spans = {axes_used_by(stage.axes, load): None for load in find(reduction.term, BufferLoad)}
    widest = sorted(spans, key=points, reverse=True)
    other = next((axes for axes in widest if not set(axes) <= set(widest[0])), None)
    if other is None:
        return None
    own = [tuple(axis for axis in a if axis not in b) for a, b in ((widest[0], other), (other, widest[0]))]
    found: tuple[dict[Expr, None], dict[Expr, None]] = ({}, {})
    stack = [reduction.term]
    while stack:
        part = stack.pop()
        if part is reduction.accumulator:
            continue
        depends = [bool(axes_used_by(axes, part)) or reduction.accumulator in walk(part) for axes in own]
        if depends[0] != depends[1]:
            found[depends[1]][part] = None
        elif not all(depends):
            continue
        elif isinstance(part, e.And | e.Or):
            return None  # Its left side may guard its right.
        elif isinstance(part, e.Binary) and (part.dtype.is_float or not isinstance(part, build.DIVISIONS)):
            stack += [part.b, part.a]  # The lanes past an edge hold zeros, so no integer may be divided.
        elif isinstance(part, e.Cast | e.Call):
            stack += part.args if isinstance(part, e.Call) else [part.value]
        else:
            return None
    if len(found[0]) != 1 or len(found[1]) != 1 or min(map(points, own)) < _LEAST_REUSE:
        return None
    return Side(next(iter(found[0])), own[0]), Side(next(iter(found[1])), own[1])


def is_contraction(stage: Stage) -> bool:
    """Also true where only a division in an index, as of a grouped convolution, hides that it is one."""
    if stage.reduction is None:
        return False
    if match_contraction(stage):
        return True
    divisions = (each for load in find(stage.reduction.term, BufferLoad) for each in find(load, e.FloorDiv))
    return len(stage.loads()) > 1 and any(axes_used_by(stage.axes, each) for each in divisions)
