"""Warns of an access that is sure to leave its buffer.

The proof is a witness: the first or last iteration of each loop, at which every condition on the way
holds and the index is outside.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice, product

from tvmscript_tx.analysis.accesses import Access
from tvmscript_tx.analysis.arithmetic import Facts, is_index
from tvmscript_tx.analysis.paths import Guard, Path, Step, operands_of
from tvmscript_tx.analysis.queries import distinct_nodes, inner_statements
from tvmscript_tx.diagnostics import NOWHERE, Diagnostic, Note
from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.buffer import BufferLoad

_MOST_WITNESSES = 32  # For one index.
_MOST_STEPS = 2000  # For one function. Past that, it looks for no more witnesses.


def find_overruns(facts: Facts, accesses: Sequence[Access]) -> Iterator[Diagnostic]:
    """At most one warning for each buffer in each line. `facts` hold at the function's entry."""
    search = _Search(facts)
    reported = set()
    for access in accesses:
        if not isinstance(access.node, BufferLoad | s.BufferStore) or access.node.predicate is not None:
            continue
        key = (access.buffer, access.span and access.span.line)
        if key not in reported and (warning := search.overrun(access)):
            reported.add(key)
            yield warning


@dataclass(frozen=True, eq=False)
class _Corner:
    """Some steps taken, with each loop at its first iteration or its last."""

    facts: Facts
    varying: frozenset[e.Var]
    """The variables that depend on a loop or on memory."""


class _Search:
    def __init__(self, facts: Facts) -> None:
        self._entry = _Corner(facts, frozenset())
        self._steps: dict[tuple[_Corner, Step, bool], _Corner | None] = {}
        self._may_end_early = cache(_may_end_early)

    def overrun(self, access: Access) -> Diagnostic | None:
        for axis, (index, size) in enumerate(zip(access.element.indices, access.buffer.shape, strict=False)):
            for lane in _outer_lanes(index):
                in_doubt = (
                    is_index(size)
                    and len(self._steps) < _MOST_STEPS
                    and not self._is_plainly_inside(access.path, lane, size)
                )
                if in_doubt and (witness := self._witness(access.path, lane, size)):
                    return _describe(access, axis, lane, *witness)
        return None

    def _is_plainly_inside(self, path: Path, index: e.Expr, size: e.Expr) -> bool:
        """The quick way out for nearly every access. An index that is read from memory takes it too."""
        facts = path.facts
        position = facts.polynomial(index)
        if not position.is_transparent:
            return True
        return facts.known.is_non_negative(position) and facts.known.is_non_negative(
            facts.polynomial(size) - position - 1
        )

    def _witness(self, path: Path, index: e.Expr, size: e.Expr) -> tuple[Facts, list[s.For]] | None:
        """The facts at an iteration where the index is outside, and the loops that the index depends on."""
        steps, loops = _relevant(path.steps(), index)
        if any(self._may_end_early(step) for step in steps if isinstance(step, s.For)):
            return None
        corners = islice(product((True, False), repeat=len(loops)), _MOST_WITNESSES)
        for corner in dict.fromkeys([*corners, (False,) * len(loops)]):
            at_last = {loop for loop, is_last in zip(loops, corner, strict=True) if is_last}
            if (facts := self._facts_at_corner(steps, at_last)) is not None:
                position = facts.polynomial(index)
                if any(map(facts.known.is_non_negative, (-position - 1, position - facts.polynomial(size)))):
                    return facts, loops
        return None

    def _facts_at_corner(self, steps: Sequence[Step], at_last: set[s.For]) -> Facts | None:
        """Corners and accesses share the work for the steps that they begin with."""
        corner = self._entry
        for step in steps:
            if (key := (corner, step, step in at_last)) not in self._steps:
                self._steps[key] = _take_step(*key)
            if (following := self._steps[key]) is None:
                return None
            corner = following
        return corner.facts


def _outer_lanes(index: e.Expr) -> list[e.Expr]:
    if isinstance(index, e.Ramp) and not index.scalable and is_index(index.base):
        return [index.base, build.add(index.base, build.mul(index.stride, index.lanes - 1))]
    return [index] if is_index(index) else []


def _may_end_early(loop: s.For) -> bool:
    inside = inner_statements(loop.body)
    return any(isinstance(node, s.Break | s.Continue | s.Return | s.Assert) for node in inside)


def _relevant(steps: Sequence[Step], index: e.Expr) -> tuple[list[Step], list[s.For]]:
    """The steps without the bindings that nothing needs, and the loops that `index` depends on."""
    moving = distinct_nodes(index)
    needed = set(moving)
    kept: list[Step] = []
    loops = []
    for step in reversed(steps):
        if isinstance(step, s.Bind) and step.var not in needed:
            continue
        kept.append(step)
        used = distinct_nodes(*operands_of(step))
        needed |= used
        if isinstance(step, s.For | s.Bind) and step.var in moving:
            moving |= used
            loops += [step] if isinstance(step, s.For) else []
    return kept[::-1], loops[::-1]


def _take_step(corner: _Corner, step: Step, at_last: bool) -> _Corner | None:
    """None unless the step is sure to be taken.

    A condition on the arguments alone is taken to hold for some call, or nobody would have written it.
    """
    facts, varying = corner.facts, corner.varying

    def varies(value: e.Expr) -> bool:
        return any(node in varying or isinstance(node, BufferLoad | e.Call) for node in distinct_nodes(value))

    if isinstance(step, s.Bind):
        return _Corner(
            facts.with_value(step.var, step.value), varying | {step.var} if varies(step.value) else varying
        )
    condition = (
        step.condition if isinstance(step, Guard) else _runs(step) if isinstance(step, s.For) else None
    )
    if (
        condition is None
        or facts.proves(e.Not(condition))
        or (varies(condition) and not facts.proves(condition))
    ):
        return None
    facts = facts.assuming(condition)
    if isinstance(step, s.For):
        return _Corner(
            facts.with_value(step.var, _last(step) if at_last else step.start), varying | {step.var}
        )
    return _Corner(facts, varying)


def _stride(loop: s.For) -> int | None:
    return 1 if loop.step is None else build.constant(loop.step)


def _runs(loop: s.For) -> e.Expr | None:
    stride = _stride(loop)
    return (e.LT if stride > 0 else e.GT)(loop.start, loop.stop) if stride and is_index(loop.var) else None


def _last(loop: s.For) -> e.Expr:
    stride = _stride(loop)
    assert stride
    distance = build.sub(loop.stop, loop.start) if stride > 0 else build.sub(loop.start, loop.stop)
    return build.add(loop.start, build.mul(build.floordiv(build.sub(distance, 1), abs(stride)), stride))


def _describe(access: Access, axis: int, index: e.Expr, facts: Facts, loops: list[s.For]) -> Diagnostic:
    def value(expression: e.Expr) -> str:
        simplified = facts.simplify(expression)
        return simplified.script() if (number := build.constant(simplified)) is None else str(number)

    buffer = access.buffer
    verb = "read" if isinstance(access.node, BufferLoad) else "written"
    where = f"axis {axis} has" if len(buffer.shape) > 1 else "it has"
    message = (
        f"`{buffer.name}` is {verb} at index {value(index)}, but {where} size {value(buffer.shape[axis])}"
    )
    notes = tuple(
        Note(f"when `{loop.var.name}` is {value(loop.var)}", loop.span) for loop in loops if loop.span
    )
    advice = "correct the index or the loop's range, or guard the access with an `if`"
    return Diagnostic("buffer-overrun", message, access.span or NOWHERE, advice, notes, "warning")
