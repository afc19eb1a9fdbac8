"""Warns of an access that is sure to leave its buffer.

The proof is a witness: the first or last iteration of each loop, at which every condition on the way
holds and the index is outside.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice, product

from tvmscript_tx.analysis.arithmetic import SIZE_FACTS, Facts, is_index
from tvmscript_tx.analysis.queries import inner_statements
from tvmscript_tx.analysis.warnings.accesses import Access, Accesses, Guard, Path, distinct_nodes, steps_of
from tvmscript_tx.diagnostics import Diagnostic, Note
from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.buffer import Buffer, BufferLoad
from tvmscript_tx.ir.function import PrimFunc

_MOST_WITNESSES = 32


def overruns(function: PrimFunc, accesses: Accesses) -> Iterator[Diagnostic]:
    """At most one warning for each buffer in each line."""
    search = _Search(function)
    reported = set()
    for access in accesses.listed:
        key = (access.node.buffer, access.span.line)
        if key not in reported and access.node.predicate is None and (warning := search.overrun(access)):
            reported.add(key)
            yield warning


class _Search:
    def __init__(self, function: PrimFunc) -> None:
        sizes = (size for param in function.params if isinstance(param, Buffer) for size in param.shape)
        self._facts: dict[Path | None, Facts] = {None: SIZE_FACTS.with_sizes(sizes)}
        self._may_end_early = cache(_may_end_early)

    def overrun(self, access: Access) -> Diagnostic | None:
        for axis, (index, size) in enumerate(
            zip(access.node.indices, access.node.buffer.shape, strict=False)
        ):
            for lane in _outer_lanes(index):
                in_doubt = is_index(size) and not self._is_plainly_inside(access.path, lane, size)
                if in_doubt and (witness := self._witness(access.path, lane, size)):
                    return _describe(access, axis, lane, *witness)
        return None

    def _is_plainly_inside(self, path: Path | None, index: e.Expr, size: e.Expr) -> bool:
        """The quick way out for nearly every access. An index that is read from memory takes it too."""
        facts = self._facts_at(path)
        position = facts.polynomial(index)
        if not position.is_transparent:
            return True
        return facts.known.is_non_negative(position) and facts.known.is_non_negative(
            facts.polynomial(size) - position - 1
        )

    def _facts_at(self, path: Path | None) -> Facts:
        new = []
        while path is not None and path not in self._facts:
            new.append(path)
            path = path.before
        facts = self._facts[path]
        for each in reversed(new):
            match each.step:
                case s.For() as loop:
                    facts = facts.with_loop(loop)
                case s.Bind(var=var, value=value):
                    facts = facts.with_value(var, value)
                case Guard(e.Expr() as condition):
                    facts = facts.assuming(condition)
            self._facts[each] = facts
        return facts

    def _witness(self, path: Path | None, index: e.Expr, size: e.Expr) -> tuple[Facts, list[s.For]] | None:
        """The facts at an iteration where the index is outside, and the loops that the index depends on."""
        steps, loops = _relevant(steps_of(path), index)
        if any(self._may_end_early(step) for step in steps if isinstance(step, s.For)):
            return None
        corners = islice(product((True, False), repeat=len(loops)), _MOST_WITNESSES)
        for corner in dict.fromkeys([*corners, (False,) * len(loops)]):
            at_last = {loop for loop, is_last in zip(loops, corner, strict=True) if is_last}
            if (facts := _facts_at_corner(self._facts[None], steps, at_last)) is not None:
                position = facts.polynomial(index)
                if any(map(facts.known.is_non_negative, (-position - 1, position - facts.polynomial(size)))):
                    return facts, loops
        return None


def _outer_lanes(index: e.Expr) -> list[e.Expr]:
    if isinstance(index, e.Ramp) and not index.scalable and is_index(index.base):
        return [index.base, build.add(index.base, build.mul(index.stride, index.lanes - 1))]
    return [index] if is_index(index) else []


def _may_end_early(loop: s.For) -> bool:
    inside = inner_statements(loop.body)
    return any(isinstance(node, s.Break | s.Continue | s.Return | s.Assert) for node in inside)


def _relevant(
    steps: Sequence[s.For | s.Bind | Guard], index: e.Expr
) -> tuple[list[s.For | s.Bind | Guard], list[s.For]]:
    """The steps without the bindings that nothing needs, and the loops that `index` depends on."""
    moving = distinct_nodes(index)
    needed = set(moving)
    kept: list[s.For | s.Bind | Guard] = []
    loops = []
    for step in reversed(steps):
        if isinstance(step, s.Bind) and step.var not in needed:
            continue
        kept.append(step)
        used = distinct_nodes(*_values(step))
        needed |= used
        if not isinstance(step, Guard) and step.var in moving:
            moving |= used
            loops += [step] if isinstance(step, s.For) else []
    return kept[::-1], loops[::-1]


def _values(step: s.For | s.Bind | Guard) -> list[e.Expr]:
    if isinstance(step, s.For):
        return [bound for bound in (step.start, step.stop, step.step) if bound is not None]
    return [step.value] if isinstance(step, s.Bind) else [] if step.condition is None else [step.condition]


def _facts_at_corner(
    facts: Facts, steps: Sequence[s.For | s.Bind | Guard], at_last: set[s.For]
) -> Facts | None:
    """The facts with each loop at its first iteration, or its last; None unless that is sure to be reached.

    A condition on the arguments alone is taken to hold for some call, or nobody would have written it.
    """
    varying: set[e.Var] = set()

    def varies(value: e.Expr) -> bool:
        return any(node in varying or isinstance(node, BufferLoad | e.Call) for node in distinct_nodes(value))

    for step in steps:
        if isinstance(step, s.Bind):
            facts = facts.with_value(step.var, step.value)
            varying |= {step.var} if varies(step.value) else set()
            continue
        condition = step.condition if isinstance(step, Guard) else _runs(step)
        if condition is None or facts.proves(e.Not(condition)):
            return None
        if varies(condition) and not facts.proves(condition):
            return None
        facts = facts.assuming(condition)
        if isinstance(step, s.For):
            facts = facts.with_value(step.var, _last(step) if step in at_last else step.start)
            varying.add(step.var)
    return facts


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

    buffer = access.node.buffer
    verb = "read" if isinstance(access.node, BufferLoad) else "written"
    where = f"axis {axis} has" if len(buffer.shape) > 1 else "it has"
    message = (
        f"`{buffer.name}` is {verb} at index {value(index)}, but {where} size {value(buffer.shape[axis])}"
    )
    notes = tuple(
        Note(f"when `{loop.var.name}` is {value(loop.var)}", loop.span) for loop in loops if loop.span
    )
    advice = "correct the index or the loop's range, or guard the access with an `if`"
    return Diagnostic("buffer-overrun", message, access.span, advice, notes, "warning")
