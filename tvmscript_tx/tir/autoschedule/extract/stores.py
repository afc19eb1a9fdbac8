"""Reads one store under its loops as a stage."""

from __future__ import annotations

from tvmscript_tx.analysis.accesses import is_in_bounds
from tvmscript_tx.analysis.arithmetic import Facts, is_index
from tvmscript_tx.analysis.dependence import is_injective
from tvmscript_tx.analysis.layouts import is_compact
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.buffer import BufferData, BufferLoad
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.operators import Intrinsic, Op
from tvmscript_tx.ir.traversal import find, free_vars, rewrite, substitute, walk
from tvmscript_tx.tir.autoschedule.extract.reductions import match_reduction
from tvmscript_tx.tir.autoschedule.memory import Memory
from tvmscript_tx.tir.autoschedule.stage import (
    LARGEST_EXPRESSION,
    Axis,
    Reduction,
    Stage,
    assume_ranges,
    axes_used_by,
    count,
    is_countable,
    tree_size,
)


class ExtractionError(Exception):
    """The nest is not a set of stages; the message says why."""


class StoreReader:
    """`outside` is what is known around the whole nest."""

    def __init__(self, memory: Memory, outside: Facts) -> None:
        self.memory, self.outside = memory, outside

    def stage(self, store: s.BufferStore, loops: tuple[Axis, ...], facts: Facts, name: str) -> Stage:
        target = BufferLoad(store.buffer, store.indices, store.predicate, span=store.span)
        if target.dtype.kind == "handle":
            raise ExtractionError("it stores pointers")
        for value in target, store.value:
            _check_scalar(value)
        if len(list(find(target, BufferLoad))) > 1:
            raise ExtractionError("it stores where data says")
        target = target.replace(indices=[self.widen_index(index, facts) for index in store.indices])
        axes = axes_used_by(loops, target)
        if not is_compact(store.buffer) or not is_injective(
            target.indices, {axis.var for axis in axes}, facts
        ):
            raise ExtractionError("several iterations may store to one element")
        if len(axes) > 1 and not (
            is_in_bounds(target, facts) or is_countable(facts.residue(count(axes)), facts)
        ):
            raise ExtractionError("the product of its loops' lengths may overflow")
        value = self._normalise(store.value, facts)
        stage = Stage(name or store.buffer.name, axes, target, value, span=store.span)
        storage = self.memory.storage(store.buffer)
        own = [load for load in stage.loads() if self.memory.storage(load.buffer) is storage]
        if any(not is_same_element(load, target, facts) for load in own):
            raise ExtractionError("one iteration reads what another writes")
        stage = stage._replace(value=rewrite(value, replacing=dict.fromkeys(own, target)))
        if len(axes) < len(loops):
            reduction = self.reduction(stage, tuple(axis for axis in loops if axis not in axes), facts)
            if not is_in_bounds(target, assume_ranges(self.outside, axes)):
                reduction = reduction._replace(skips_empty=True)
            return stage._replace(value=reduction.accumulator, reduction=reduction)
        return stage

    def reduction(self, stage: Stage, axes: tuple[Axis, ...], facts: Facts) -> Reduction:
        reduction = match_reduction(stage.target, stage.value, axes, facts)
        if reduction is None:
            raise ExtractionError("it overwrites one element again and again")
        return reduction

    def widen_index(self, index: Expr, facts: Facts) -> Expr:
        """An index in int64, and in terms of the axes."""
        if not is_index(index):
            return build.cast(self._normalise(index, facts), INT64)
        polynomial = facts.polynomial(index)
        if polynomial.is_transparent:
            return polynomial.to_expr(INT64)
        return build.cast(self._normalise(index, facts), INT64)

    def _normalise(self, value: Expr, facts: Facts) -> Expr:
        def widen(part: Expr) -> Expr:
            polynomial = facts.polynomial(part) if is_index(part) else None
            return polynomial.to_expr(INT64) if polynomial and polynomial.is_transparent else part

        def compare(test: e.Comparison) -> Expr:
            a, b = widen(test.a), widen(test.b)
            return test.replace(a=a, b=b) if a.dtype == b.dtype else test

        def load(access: BufferLoad) -> Expr:
            return access.replace(indices=[build.cast(widen(index), INT64) for index in access.indices])

        value = rewrite(value, {BufferLoad: load, e.Comparison: compare})
        known: dict[Var, Expr] = {
            var: build.cast(facts.values[var].to_expr(INT64), var.dtype)
            for var in free_vars(value)
            if var in facts.values and var not in self.outside.values
        }
        return substitute(value, known)


def _check_scalar(value: Expr) -> None:
    if tree_size(value) > LARGEST_EXPRESSION:
        raise ExtractionError("an expression is very long")
    for part in walk(value):
        if isinstance(part, e.Call) and not _is_arithmetic(part.op):
            raise ExtractionError("it calls a function")
        if (
            isinstance(part, Expr)
            and not isinstance(part, Op)
            and (part.dtype.is_vector or part.dtype.bits < 8)
        ):
            raise ExtractionError(
                "its author has vectorised it" if part.dtype.is_vector else "it uses packed elements"
            )
        if isinstance(part, Expr) and part.dtype.is_float and part.dtype.bits < 16:
            raise ExtractionError(f"it computes in {part.dtype}")
        if isinstance(part, e.Let | BufferData) or (
            isinstance(part, BufferLoad) and part.predicate is not None
        ):
            raise ExtractionError("it uses `T.Let`, a pointer or a mask")


def _is_arithmetic(op: Expr) -> bool:
    if not isinstance(op, Op) or not isinstance(op.definition, Intrinsic) or op is intrinsics.ADDRESS_OF:
        return False
    return op.definition.elementwise and not op.definition.effect


def is_same_element(a: BufferLoad, b: BufferLoad, facts: Facts) -> bool:
    return a.buffer is b.buffer and all(map(facts.equal, a.indices, b.indices))
