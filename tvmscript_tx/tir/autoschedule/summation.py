"""Float sums whose error does not grow with their length.

A long sum is cut into short chains of additions. Each chain is carried into the accumulator, and
what that addition rounds away starts the next chain, as in Kahan's summation.
"""

from __future__ import annotations

from math import inf
from typing import NamedTuple

from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.dtype import FLOAT32, DType
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.stmt import AllocBuffer, Bind, Stmt, sequence
from tvmscript_tx.ir.traversal import substitute, walk
from tvmscript_tx.tir.autoschedule.layout import split_axis
from tvmscript_tx.tir.autoschedule.loops import assign, local_array, serial_loops
from tvmscript_tx.tir.autoschedule.stage import Axis, Reduction, Stage, count

CHAIN = 64
"""Additions in a row. In float32 they lose about 6e-7 of a sum of equal terms."""


def accumulator_dtype(*dtypes: DType) -> DType:
    return max(FLOAT32, *dtypes, key=lambda dtype: dtype.bits)


def match_addend(update: Expr, accumulator: Expr) -> Expr | None:
    """What `update` adds to the float `accumulator`, however that is spelled. None if it does more."""

    def widen(a: Expr, b: Expr) -> tuple[Expr, Expr]:
        dtype = accumulator_dtype(a.dtype, b.dtype)
        return build.cast(a, dtype), build.cast(b, dtype)

    def add_to(rest: Expr, term: Expr) -> Expr | None:
        earlier = None if accumulator in walk(term) else term_of(rest)
        return term if earlier is nothing else earlier and e.Add(*widen(earlier, term))

    def term_of(part: Expr) -> Expr | None:
        if part is accumulator:
            return nothing
        if isinstance(part, e.Cast) and part.dtype.is_float:
            return (
                term_of(part.value)
                if part.dtype == accumulator.dtype or part.dtype.bits > accumulator.dtype.bits
                else None
            )
        if isinstance(part, e.Add):
            return add_to(part.a, part.b) or add_to(part.b, part.a)
        if isinstance(part, e.Sub):
            return add_to(part.a, build.mul(part.b, -1))
        if isinstance(part, e.Call) and part.op is intrinsics.FMA:
            return add_to(part.args[2], e.Mul(part.args[0], part.args[1]))
        if isinstance(part, e.Choice) and accumulator not in walk(part.condition):
            first, second = term_of(part.true_value), term_of(part.false_value)
            if first is not None and second is not None:
                return type(part)(part.condition, *widen(first, second))
        return None

    if not accumulator.dtype.is_float:
        return None
    nothing = build.const(-0.0, accumulator.dtype)
    return term_of(update)


def reassociate_sum(stage: Stage) -> Stage:
    """The stage of a reduction block, with a float sum as a plain addition in float32 or wider."""
    reduction = stage.reduction
    assert reduction is not None
    term = match_addend(reduction.update(reduction.accumulator), reduction.accumulator)
    if term is None:
        return stage
    dtype = accumulator_dtype(term.dtype, reduction.accumulator.dtype)
    accumulator = build.variable("acc", dtype)
    if isinstance(term, e.Mul) and term.dtype.bits < 32:  # It fuses with the addition, and is not rounded.
        term = e.Mul(build.cast(term.a, dtype), build.cast(term.b, dtype))
    init, term = build.cast(reduction.init, dtype), build.cast(term, dtype)
    return stage._replace(
        value=substitute(
            stage.value, {reduction.accumulator: build.cast(accumulator, reduction.accumulator.dtype)}
        ),
        reduction=reduction._replace(
            combine=e.Add, init=init, term=term, accumulator=accumulator, ordered=False
        ),
    )


def is_free_sum(reduction: Reduction) -> bool:
    """Whether it is a float sum that may be taken in any order."""
    return reduction.combine is e.Add and reduction.accumulator.dtype.is_float and not reduction.ordered


class Chains(NamedTuple):
    """`outer` counts the chains and `inner` runs through one. `places` gives the axis that was cut."""

    outer: tuple[Axis, ...]
    inner: tuple[Axis, ...]
    places: dict[Var, Expr]


def split_axes(axes: tuple[Axis, ...], length: int, lanes: int = 1) -> Chains:
    """Chains of up to `length` steps, each of which takes `lanes` terms along the last axis."""
    for at, axis in reversed(list(enumerate(axes))):
        outer, inner = axes[:at], axes[at + 1 :]
        if axis.size is not None and axis.size <= length * lanes:
            length, lanes = length // max(1, -(-axis.size // lanes)), 1
        elif length == 1 and inner:
            return Chains((*outer, axis), inner, {})
        else:
            cut = split_axis(axis, length * lanes)
            return Chains((*outer, cut.outer), (cut.inner, *inner), {axis.var: cut.value})
    return Chains((), axes, {})


class Carries(NamedTuple):
    """When a sum carries: at each point of `axes`, once it has gone `length` steps since the last time."""

    axes: tuple[Axis, ...] = ()
    steps: Expr | None = None
    """At each point; None if static sizes make each point a whole chain."""
    length: int = CHAIN

    def loops(self, updates: Stmt, carries: Stmt) -> Stmt:
        if self.steps is None:
            return serial_loops(self.axes, updates, carries)
        taken = build.load(local_array("steps", [], self.steps))
        when_due = build.when(build.ge(taken, self.length), sequence(carries, assign(taken, 0)))
        nest = serial_loops(self.axes, updates, assign(taken, build.add(taken, self.steps)), when_due)
        return sequence(AllocBuffer(taken.buffer), assign(taken, 0), nest)


def split_into_chains(reduction: Reduction, length: int, lanes: int = 1) -> tuple[Carries, Reduction]:
    """When a long sum carries, and the reduction in between. Any other reduction has no axes to carry at."""
    if not is_free_sum(reduction):
        return Carries(), reduction
    chains, steps = split_axes(reduction.axes, length, lanes), None
    if any(axis.size is None for axis in reduction.axes):
        steps = build.mul(count(chains.inner[:-1]), build.ceildiv(chains.inner[-1].extent, lanes))
    chain = reduction._replace(axes=chains.inner, term=substitute(reduction.term, chains.places))
    return Carries(chains.outer, steps, length), chain


def carry(chain: BufferLoad, accumulator: BufferLoad) -> Stmt:
    """Adds `chain` to `accumulator`, which may be narrower, and leaves in it what the addition lost."""
    dtype = chain.dtype
    old, new, gain = (build.variable(name, dtype) for name in ("old", "new", "gain"))
    is_finite = build.lt(build.call(intrinsics.FABS, gain), inf)
    return sequence(
        Bind(build.cast(accumulator, dtype), old),
        Bind(build.cast(build.cast(e.Add(old, chain), accumulator.dtype), dtype), new),
        Bind(e.Sub(new, old), gain),
        assign(chain, build.select(is_finite, e.Sub(chain, gain), -0.0)),
        assign(accumulator, new).replace(span=accumulator.span),
    )
