"""Moves each allocation of a block into the innermost loop that its values never leave, and shrinks it.

A schedule leaves a buffer at the root with its full shape, and means one small tile for each iteration.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import Access, collect_accesses
from tvmscript_tx.analysis.arithmetic import is_index
from tvmscript_tx.analysis.dependence import are_disjoint_across
from tvmscript_tx.analysis.layouts import is_compact
from tvmscript_tx.analysis.paths import Path, entry_facts
from tvmscript_tx.analysis.polynomial import Polynomial
from tvmscript_tx.analysis.queries import inner_statements, is_statement, trip_count
from tvmscript_tx.ir import build
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.stmt import NOTHING
from tvmscript_tx.ir.traversal import Rules
from tvmscript_tx.tir.transform.blocks import MOVABLE
from tvmscript_tx.tir.transform.coverage import is_self_contained


class _Temporary:
    """One allocation and its uses."""

    def __init__(self, allocation: ir.AllocBuffer, path: Path) -> None:
        self.allocation, self.path = allocation, path
        self.accesses: list[Access] = []
        self.pointer_uses: list[Path] = []


_LARGEST_WINDOW = 1 << 20  # In place of a symbolic extent, which may be far less than its bound.


class _Window(NamedTuple):
    """The part of one axis that is accessed."""

    start: Polynomial
    extent: int


def place_allocations(function: ir.PrimFunc) -> ir.PrimFunc:
    plan = _Plan()
    for temporary in _temporaries(function):
        plan.place(temporary)
    return plan.apply(function)


class _Plan:
    """The changes for all the temporaries of a function, which are then made at once."""

    def __init__(self) -> None:
        self._removed: list[ir.AllocBuffer] = []
        self._arriving: dict[ir.Var, list[ir.AllocBuffer]] = {}  # By the variable of their new loop.
        self._serial: set[ir.Var] = set()
        self._smaller: dict[ir.Buffer, ir.Buffer] = {}
        self._origins: dict[ir.Buffer, list[ir.Expr | None]] = {}

    def place(self, temporary: _Temporary) -> None:
        allocation, loops = temporary.allocation, _loops_around_uses(temporary)
        depth = _depth(temporary, loops)
        home = loops[depth - 1] if depth else temporary.path
        # Iterations that share a temporary might overwrite each other's values.
        for path in loops[depth:]:
            if _loop(path).kind is ir.ForKind.PARALLEL and not _iterations_are_disjoint(temporary, path):
                self._serial.add(_loop(path).var)
        is_in_loop = any(isinstance(each.step, ir.For) for each in home.prefixes())
        if is_in_loop and (shrunk := _shrink(temporary, home)):
            buffer, starts = shrunk
            self._smaller[allocation.buffer], self._origins[buffer] = buffer, starts
            allocation = allocation.replace(buffer=buffer)
        if depth:
            self._removed.append(temporary.allocation)
            self._arriving.setdefault(_loop(home).var, []).append(allocation)

    def apply(self, function: ir.PrimFunc) -> ir.PrimFunc:
        if not (self._smaller or self._removed or self._serial):
            return function
        # Apart, as a sequence that shrinks to one statement would pass that through the rules a second time.
        function = ir.rewrite(function, replacing=dict.fromkeys(self._removed, NOTHING), enter=is_statement)
        rules: Rules = {
            ir.For: self._new_loop,
            ir.BufferLoad: self._new_access,
            ir.BufferStore: self._new_access,
        }
        return ir.rewrite(function, rules, replacing=self._smaller)

    def _new_loop(self, loop: ir.For) -> ir.For:
        if loop.var in self._serial:
            loop = loop.replace(kind=ir.ForKind.SERIAL)
        if loop.var in self._arriving:
            loop = loop.replace(body=ir.sequence(*self._arriving[loop.var], loop.body))
        return loop

    def _new_access(self, access: ir.BufferLoad | ir.BufferStore) -> ir.Node:
        if access.buffer not in self._origins:
            return access
        pairs = zip(access.indices, self._origins[access.buffer], strict=True)
        return access.replace(
            indices=[index if start is None else build.sub(index, start) for index, start in pairs]
        )


def _temporaries(function: ir.PrimFunc) -> list[_Temporary]:
    if not any(
        isinstance(each, ir.AllocBuffer) and MOVABLE in each.annotations
        for each in inner_statements(function)
    ):
        return []
    found: dict[ir.Buffer, _Temporary] = {}
    repeated: set[ir.Buffer] = set()  # In copies of a statement, which one placement may not suit.
    for access in collect_accesses(function.body, entry_facts(function)):
        if isinstance(node := access.node, ir.AllocBuffer) and MOVABLE in node.annotations:
            repeated |= found.keys() & {node.buffer}
            found[node.buffer] = _Temporary(node, access.path)
        elif access.buffer in found and isinstance(node, ir.BufferLoad | ir.BufferStore):
            found[access.buffer].accesses.append(access)
        elif access.buffer in found:
            found[access.buffer].pointer_uses.append(access.path)
    return [each for buffer, each in found.items() if buffer not in repeated]


def _loop(path: Path) -> ir.For:
    assert isinstance(path.step, ir.For)
    return path.step


def _loops_around_uses(temporary: _Temporary) -> list[Path]:
    """The loops between the allocation and all its uses, as far as it could move, outermost first."""
    common: list[Path] | None = None
    for path in [*(each.path for each in temporary.accesses), *temporary.pointer_uses]:
        prefixes = [
            each for each in path.prefixes(temporary.path) if isinstance(each.step, ir.For | ir.While)
        ]
        common = prefixes if common is None else [a for a, b in zip(common, prefixes, strict=False) if a is b]
        if not common:
            return []
    loops = []
    for path in common or ():
        # What lies outside the threads of a kernel is shared by them.
        if not isinstance(path.step, ir.For) or path.step.kind is ir.ForKind.THREAD_BINDING:
            break
        loops.append(path)
    return loops


def _depth(temporary: _Temporary, loops: list[Path]) -> int:
    """How many of `loops` the allocation can move into."""
    depth = 0
    while depth < len(loops):
        loop = _loop(loops[depth])
        if (
            loop.kind is ir.ForKind.PARALLEL
            or trip_count(loop) == 1
            or _iterations_are_disjoint(temporary, loops[depth])
        ):
            depth += 1
            continue
        deeper = () if temporary.pointer_uses else reversed(range(depth, len(loops)))
        contained = next(
            (each for each in deeper if is_self_contained(temporary.accesses, loops[each])), None
        )
        if contained is None:
            break
        depth = contained + 1
    return depth


def _iterations_are_disjoint(temporary: _Temporary, loop: Path) -> bool:
    """Whether no two iterations touch the same element."""
    steps = (step for each in temporary.accesses for step in each.path.steps(loop.parent))
    varying = {step.var for step in steps if isinstance(step, ir.For | ir.Bind)}
    return not temporary.pointer_uses and are_disjoint_across(temporary.accesses, [_loop(loop).var], varying)


def _shrink(temporary: _Temporary, home: Path) -> tuple[ir.Buffer, list[ir.Expr | None]] | None:
    """A smaller buffer, and for each axis that shrank, the index at which it now starts."""
    buffer = temporary.allocation.buffer
    shape, starts = list(buffer.shape), list[ir.Expr | None]([None] * len(buffer.shape))
    for axis, window in enumerate(_windows(temporary, home)):
        declared = build.constant(shape[axis])
        if window and window.extent < (_LARGEST_WINDOW if declared is None else declared):
            shape[axis], starts[axis] = build.as_expr(window.extent), window.start.to_expr(INT64)
    if not any(starts):
        return None
    return buffer.replace(ty=ir.BufferType(tuple(shape), buffer.dtype, scope=buffer.ty.scope)), starts


def _windows(temporary: _Temporary, home: Path) -> list[_Window | None]:
    """For each axis, what one execution of `home` can touch, where that has a constant extent."""
    if temporary.pointer_uses or not temporary.accesses or not is_compact(temporary.allocation.buffer):
        return []
    contexts = []
    for access in temporary.accesses:
        # Conditions are left out: they would make the bounds at an edge differ from those within.
        path, inner = home, set()
        for each in access.path.prefixes(home):
            if isinstance(each.step, ir.For | ir.Bind):
                path = Path(path, each.step)
                inner.add(each.step.var)
        contexts.append((access.element.indices, path.facts, inner))
    windows = []
    for axis in range(len(temporary.allocation.buffer.shape)):
        ends = [
            facts.extreme(facts.polynomial(indices[axis]), inner, side) if is_index(indices[axis]) else None
            for indices, facts, inner in contexts
            for side in (-1, 1)
        ]
        windows.append(_hull(ends, home))
    return windows


def _hull(ends: Sequence[Polynomial | None], home: Path) -> _Window | None:
    """Given the least and the greatest index of each access in turn."""
    known = [end for end in ends if end is not None]
    if len(known) < len(ends):
        return None
    distances = [home.facts.known.interval(end - known[0]) for end in known]
    low, high = min(each[0] for each in distances), max(each[1] for each in distances)
    if abs(low) == inf or abs(high) == inf:
        return None
    return _Window(known[0] + int(low), int(high - low) + 1)
