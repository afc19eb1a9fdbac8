"""Where a stage's accesses lie in memory, and the changes of axes that follow from that."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from math import gcd
from typing import NamedTuple

from tvmscript_tx.analysis.arithmetic import Facts, is_index
from tvmscript_tx.analysis.polynomial import Compound, Polynomial
from tvmscript_tx.analysis.queries import may_fail
from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.stmt import BufferStore
from tvmscript_tx.ir.traversal import find, rewrite, substitute, walk
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.stage import (
    Axis,
    Stage,
    assume_ranges,
    axes_used_by,
    count,
    estimate,
    points,
    unproved_accesses,
)

SCATTERED = 1 << 40
"""The stride of an access that does not move by the same distance at each step."""


def address(access: BufferLoad | BufferStore) -> Expr:
    """The position of an element in its buffer's memory."""
    strides = build.strides_of(access.buffer)
    return build.total(build.mul(index, step) for index, step in zip(access.indices, strides, strict=True))


def delinearize(position: Expr, sizes: Sequence[Expr]) -> list[Expr]:
    """The indices of the element at `position` in a row-major box."""
    position = build.cast(position, INT64)
    quotients = [build.floordiv(position, build.product(sizes[axis + 1 :])) for axis in range(len(sizes))]
    return [build.floormod(each, sizes[axis]) if axis else each for axis, each in enumerate(quotients)]


def reshape_indices(element: BufferLoad, shape: Sequence[Expr], facts: Facts) -> list[Expr]:
    """The indices of `element`, which is within its plain buffer, under another shape of the same size.

    Axes are regrouped only where the shapes differ, as no proof undoes a division by a symbolic size.
    """
    own = element.buffer.shape
    tails = [facts.polynomial(build.cast(build.product(shape[at:]), INT64)) for at in range(len(shape))]
    cuts = [(0, 0)]
    for start in range(1, len(own)):
        tail = facts.polynomial(build.cast(build.product(own[start:]), INT64))
        if tail in tails[cuts[-1][1] + 1 :]:
            cuts.append((start, tails.index(tail, cuts[-1][1] + 1)))
    indices: list[Expr] = []
    for (start, first), (stop, last) in pairwise([*cuts, (len(own), len(shape))]):
        steps = (build.product(own[at + 1 : stop]) for at in range(start, stop))
        position = build.total(map(build.mul, element.indices[start:stop], steps))
        indices += delinearize(position, shape[first:last])
    return indices


def coordinates(
    stage: Stage, whole: BufferLoad, element: BufferLoad, context: Context
) -> dict[Var, Expr] | None:
    """The point of `stage` at which `whole`, which must cover its buffer once, is `element`."""
    facts, memory, shape = context.facts, context.memory, whole.buffer.shape
    extents = {axis.var: axis.extent for axis in stage.axes}
    indices: Sequence[Expr] = element.indices
    if element.buffer is not whole.buffer:
        if not (memory.is_plain(whole.buffer) and memory.is_plain(element.buffer)):
            return None
        if not facts.equal(build.product(shape), build.product(element.buffer.shape)):
            return None
        indices = reshape_indices(element, shape, facts)
    point: dict[Var, Expr] = {}
    for own, size, index in zip(whole.indices, shape, indices, strict=True):
        if isinstance(own, Var) and own in extents and own not in point and facts.equal(extents[own], size):
            point[own] = index
        elif not (build.constant(own) == 0 and build.constant(size) == 1):
            return None
    return point if len(point) == len(extents) else None


def is_affine_in(position: Polynomial, axes: set[Var]) -> bool:
    """Whether it moves by a fixed step along each of `axes`, so that its extremes lie at their corners."""
    return all(atom in axes or axes.isdisjoint(Polynomial.atom(atom).variables) for atom in position.atoms())


def simplify_indices(value: Expr, facts: Facts) -> Expr:
    """`value` with its indices, and its comparisons of indices, in normal form."""

    def is_transparent(index: Expr) -> bool:
        return is_index(index) and not any(isinstance(each, BufferLoad) for each in walk(index))

    def load(access: BufferLoad) -> Node:
        return access.replace(
            indices=[facts.simplify(each) if is_transparent(each) else each for each in access.indices]
        )

    def compare(test: e.Comparison) -> Node:
        return facts.simplify(test) if is_transparent(test.a) and is_transparent(test.b) else test

    def choose(choice: e.Choice) -> Node:
        return build.choose(type(choice), choice.condition, choice.true_value, choice.false_value)

    def connect(both: e.Binary) -> Node:
        decides = build.constant(both.b) == isinstance(both, e.Or)
        return both.b if decides else build.binary(type(both), both.a, both.b)

    return rewrite(
        value, {BufferLoad: load, e.Comparison: compare, e.Choice: choose, e.And: connect, e.Or: connect}
    )


def simplify_stage(stage: Stage, facts: Facts) -> Stage:
    inside = assume_ranges(facts, stage.all_axes)
    return stage.map_expressions(lambda each: simplify_indices(each, inside))


def flatten_stage(stage: Stage, context: Context) -> Stage:
    """The stage with its axes in memory order, and flat views for the accesses proved in bounds."""
    memory, facts = context.memory, context.facts
    unproved = unproved_accesses(stage, facts)
    flat = {
        access: BufferLoad(
            memory.flat_view(access.buffer), (build.cast(address(access), INT64),), span=access.span
        )
        for access in stage.accesses()
        if access not in unproved and memory.is_plain(access.buffer) and memory.fits(access.buffer, facts)
    }
    stage = simplify_stage(stage.map_expressions(lambda each: substitute(each, flat)), facts)
    # A loop that ends before it starts runs no times, but two such lengths must not multiply.
    stage = stage.map_axes(
        lambda axes: (a._replace(extent=facts.simplify(build.maximum(a.extent, 0))) for a in axes)
    )
    inside = assume_ranges(facts, stage.axes)
    return stage._replace(
        axes=tuple(sorted(stage.axes, key=lambda axis: -abs(stride(stage.target, axis, inside))))
    )


def may_repeat_stores(stage: Stage, context: Context) -> bool:
    """Whether tiles of a flat stage may overlap: it fills a box, cannot fail, and never reads its target."""
    memory = context.memory
    written = memory.storage(stage.target.buffer)
    return (
        all(memory.is_flat(each.buffer) for each in stage.accesses())
        and not any(memory.storage(load.buffer) is written for load in stage.loads())
        and not any(map(may_fail, stage.operands))
        and not axes_used_by(stage.all_axes, *(axis.extent for axis in stage.all_axes))
    )


def stride(access: BufferLoad, axis: Axis, facts: Facts, run: int | None = None) -> int:
    """About how far an access moves for a step of `axis`; with `run`, within aligned runs so long."""
    position, var = address(access), axis.var
    if run is not None:
        start, var = build.variable("start"), build.variable("lane")
        facts = facts.with_range(start, 0, build.ceildiv(axis.extent, run)).with_range(var, 0, run)
        position = substitute(position, {axis.var: build.add(build.mul(start, run), var)})
    step = facts.residue(position).coefficient(var)
    if step is None:
        return SCATTERED
    # A symbolic stride is never taken for 0 or 1, whatever its estimate.
    return step.value if step.value is not None else max(2, abs(estimate(step.to_expr(INT64))))


def reorder_reduce_axes(stage: Stage, operand: Expr, facts: Facts) -> Stage:
    """The stage with the reduce axes along which `operand` moves furthest outermost."""
    assert stage.reduction is not None
    loads, inside = list(find(operand, BufferLoad)), assume_ranges(facts, stage.all_axes)
    order = sorted(
        stage.reduction.axes, key=lambda axis: -sum(abs(stride(load, axis, inside)) for load in loads)
    )
    return stage._replace(reduction=stage.reduction._replace(axes=tuple(order)))


def fuse_axes(axes: Sequence[Axis]) -> tuple[Axis, dict[Var, Expr]]:
    """One axis that runs through all points of `axes` in order, and their values in terms of it."""
    if len(axes) == 1:
        return axes[0], {}
    whole = Axis.new("_".join(axis.var.name for axis in axes) or "once", count(axes), points(axes))
    return whole, dict(
        zip((axis.var for axis in axes), delinearize(whole.var, [a.extent for a in axes]), strict=True)
    )


def merge_axes(stage: Stage, facts: Facts) -> Stage:
    """The stage with neighbouring axes made one wherever that costs no division."""
    groups = [stage.axes, stage.reduction.axes if stage.reduction else ()]
    for outer, inner in (pair for axes in groups for pair in pairwise(axes)):
        if axes_used_by(stage.all_axes, outer.extent, inner.extent) or axes_used_by(
            [outer, inner], *(a.extent for a in stage.all_axes)
        ):
            continue
        whole, values = fuse_axes([outer, inner])
        joined = stage.replace_axis(outer, [], values[outer.var]).replace_axis(
            inner, [whole], values[inner.var]
        )
        joined = simplify_stage(joined, facts)
        if _count_divisions(joined) <= _count_divisions(stage):
            return merge_axes(joined, facts)
    return stage


def _count_divisions(stage: Stage) -> int:
    parts = (each for value in (stage.target, *stage.operands) for each in walk(value))
    return sum(isinstance(each, e.FloorDiv | e.FloorMod) for each in parts)


def split_divided_axes(stage: Stage, facts: Facts, keep: Axis | None = None, shortest: int = 0) -> Stage:
    """Splits each axis that an index divides by a constant; `keep` only into runs of `shortest` or more."""
    inside = assume_ranges(facts, stage.all_axes)
    axes = {axis.var: axis for axis in stage.all_axes}
    for access in stage.accesses():
        for atom in inside.polynomial(address(access)).atoms():
            while isinstance(atom, Compound) and isinstance(atom.a.only_atom, Compound):
                atom = atom.a.only_atom
            if not isinstance(atom, Compound) or atom.kind not in (e.FloorDiv, e.FloorMod):
                continue
            var, run = atom.a.only_atom, atom.b.value
            axis = axes.get(var) if isinstance(var, Var) else None
            if axis and axis.size and run and 1 < run < axis.size and axis.size % run == 0:
                if axis == keep and run < shortest:
                    continue
                cut = split_axis(axis, run)
                stage = simplify_stage(stage.replace_axis(axis, [cut.outer, cut.inner], cut.value), facts)
                return split_divided_axes(stage, facts, cut.inner if axis == keep else keep, shortest)
    return stage


class AxisSplit(NamedTuple):
    """An axis cut into blocks, of which the last may be short."""

    outer: Axis
    inner: Axis
    value: Expr


def split_axis(axis: Axis, size: int | Expr, typical: int | None = None) -> AxisSplit:
    name, fixed = axis.var.name, build.constant(size)
    typical = min(fixed or typical or 1, axis.estimate)
    outer = Axis.new(f"{name}_block", build.ceildiv(axis.extent, size), -(-axis.estimate // typical))
    start = build.const(0, INT64) if outer.size == 1 else build.mul(outer.var, size)
    length = build.minimum(size, build.sub(axis.extent, start))
    if fixed and axis.size and outer.size != 1:
        # With their common factor outside, every block is seen to be whole vectors or tiles.
        unit = gcd(fixed, axis.size)
        left = build.sub(axis.size // unit, build.mul(outer.var, fixed // unit))
        length = (
            build.as_expr(fixed) if unit == fixed else build.mul(build.minimum(fixed // unit, left), unit)
        )
    inner = Axis.new(name, length, typical)
    return AxisSplit(outer, inner, build.add(start, inner.var))
