"""Whether the iterations of a loop can run in any order."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from tvmscript_tx.analysis.arithmetic import Facts
from tvmscript_tx.analysis.layouts import is_compact
from tvmscript_tx.analysis.polynomial import Compound, Polynomial
from tvmscript_tx.ir.buffer import Buffer, BufferLoad
from tvmscript_tx.ir.dtype import INT32, INT64
from tvmscript_tx.ir.expr import Var
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.stmt import Bind, Block, BufferStore, For, Seq, Stmt
from tvmscript_tx.ir.traversal import children, defined_by, walk
from tvmscript_tx.tir.autoschedule.memory import Memory
from tvmscript_tx.tir.autoschedule.stage import Axis, estimate

Access = BufferLoad | BufferStore


def accesses(body: Stmt, facts: Facts) -> Iterator[tuple[Access, Facts]]:
    """Each load and store, with the ranges and values of the variables around it."""
    stack: list[tuple[Node, Facts]] = [(body, facts)]
    while stack:
        part, facts = stack.pop()
        if isinstance(part, Seq):
            for stmt in part.stmts:
                stack.append((stmt, facts))
                if isinstance(stmt, Bind):
                    facts = facts.with_value(stmt.var, stmt.value)
            continue
        if isinstance(part, Access):
            yield part, facts
        elif isinstance(part, For):
            facts = facts.with_loop(part)
        elif isinstance(part, Block):
            for axis in part.axes:
                facts = facts if axis.value is None else facts.with_value(axis.var, axis.value)
        stack += [(child, facts) for child in children(part)]


def iterations_are_independent(
    variables: Sequence[Var], body: Stmt, facts: Facts, memory: Memory, storages: Collection[Buffer]
) -> bool:
    """Whether no element of `storages` is touched at two different values of one of `variables`.

    For each variable, some axis of the buffer must be cut into slices that belong to one value each.
    """
    inner = {var for each in walk(body) for var in defined_by(each)}
    found: dict[Buffer, list[tuple[Access, Facts]]] = {}
    for access, known in accesses(body, facts):
        if (storage := memory.storage(access.buffer)) in storages:
            found.setdefault(storage, []).append((access, known))
    for uses in found.values():
        buffer = uses[0][0].buffer
        if (
            buffer in inner
            or not is_compact(buffer)
            or any(access.buffer is not buffer for access, _ in uses)
        ):
            return False
        columns = [
            [(known.polynomial(use.indices[axis]), known) for use, known in uses]
            for axis in range(len(buffer.shape))
        ]
        for position, var in enumerate(variables):
            later = inner.union(variables[position + 1 :])
            if not any(_is_sliced_by(var, column, later) for column in columns):
                return False
    return True


def _is_sliced_by(var: Var, indices: list[tuple[Polynomial, Facts]], inner: set[Var]) -> bool:
    """Whether the indices all stay in one window, which moves with `var` by at least its width."""
    step = indices[0][0].coefficient(var)
    if step is None or step == 0 or not step.is_transparent or not inner.isdisjoint(step.variables):
        return False
    lows, highs = [], []
    for index, facts in indices:
        offset = index - step * Polynomial.atom(var)
        low, high = facts.extreme(offset, inner | {var}, -1), facts.extreme(offset, inner | {var}, 1)
        if low is None or high is None or not inner.isdisjoint([*low.variables, *high.variables]):
            return False
        lows.append(low)
        highs.append(high)
    known = indices[0][1].known
    width = -step if known.sign(step) == -1 else step
    return all(known.is_non_negative(width - 1 - high + low) for high in set(highs) for low in set(lows))


def is_one_to_one(target: BufferLoad, axes: Sequence[Axis], facts: Facts) -> bool:
    """Whether each point of `axes` has an element of its own."""
    variables = {axis.var for axis in axes}
    told_apart: set[Var] = set()
    for exact in map(facts.polynomial, target.indices):
        # Wrapping keeps values apart that are this close.
        moving, _ = exact.unwrapped.partition(lambda monomial, _: not variables.isdisjoint(monomial))
        is_wide = isinstance(wrap := exact.only_atom, Compound) and wrap.b == INT64.bits
        index = exact.unwrapped if facts.known.fits(moving, INT64 if is_wide else INT32) else exact
        steps = {axis: index.coefficient(axis.var) for axis in axes if axis.var in index.variables}
        digits = [
            (step, axis)
            for axis, step in steps.items()
            if step is not None and variables.isdisjoint(step.variables)
        ]
        if not index.is_transparent or len(digits) < len(steps):
            continue
        digits = [(-step if facts.known.sign(step) == -1 else step, axis) for step, axis in digits]
        digits.sort(key=lambda digit: estimate(digit[0].to_expr(INT64)))
        gaps = [
            upper - lower * facts.polynomial(axis.extent) for (lower, axis), (upper, _) in pairwise(digits)
        ]
        if digits and all(map(facts.known.is_non_negative, [digits[0][0] - 1, *gaps])):
            told_apart.update(axis.var for axis in steps)
    return told_apart == variables
