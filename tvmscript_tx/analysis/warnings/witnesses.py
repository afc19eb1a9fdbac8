"""Finds iterations in which an access is sure to happen. Warnings are proved by such a witness.

A condition on the arguments alone is taken to hold for some call, or nobody would have written it. Likewise a
symbolic extent is taken to be large for some call, and a test of the data to pass for some data.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product

from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import Facts, conjuncts, is_index
from tvmscript_tx.analysis.paths import Guard, Path, Step, operands_of
from tvmscript_tx.analysis.polynomial import Polynomial
from tvmscript_tx.analysis.queries import distinct_nodes, trip_count
from tvmscript_tx.analysis.warnings.survey import OPAQUE, Site, Survey, spell
from tvmscript_tx.diagnostics import Note
from tvmscript_tx.ir import build
from tvmscript_tx.ir.traversal import children

Iterations = Mapping[ir.For, int]
"""Which iteration each loop is in, among those that the conditions on the way let through. As with Python's
indices, -1 is the last. A loop that is not listed is in its first."""
FIRST, SECOND, LAST = 0, 1, -1

_MOST_WITNESSES = 32  # For one question.
_MOST_STEPS = 2000  # For one function. Past that, it finds no more witnesses.


def corners(loops: Sequence[ir.For], ends: Sequence[int] = (LAST, FIRST)) -> Iterator[Iterations]:
    """Ways to put each of `loops` at one of `ends`."""
    some = islice(product(ends, repeat=len(loops)), _MOST_WITNESSES)
    for corner in dict.fromkeys([*some, (ends[-1],) * len(loops)]):
        yield dict(zip(loops, corner, strict=True))


@dataclass(frozen=True, eq=False)
class _State:
    """Some steps taken. Witnesses share the work for the steps that they begin with."""

    facts: Facts
    sizes: frozenset[ir.Var]
    """What the extents of the loops so far depend on."""


class Witnesses:
    def __init__(self, survey: Survey, may_pass: Callable[[ir.Expr], bool] | None = None) -> None:
        """`may_pass` picks the tests of data that cannot be standing in for a test of an index."""
        self._survey, self._may_pass = survey, may_pass or self._compares_input_floats
        self._entry = _State(survey.facts, frozenset())
        self._states: dict[tuple[_State, Path, int, tuple[ir.Expr, ...]], _State | None] = {}
        self._routes: dict[Path, list[tuple[Path, tuple[ir.Expr, ...]]] | None] = {}
        self._tests: dict[Path, list[tuple[ir.Var, ir.Expr]]] = {}

    def reach(self, site: Site, iterations: Iterations) -> Facts | None:
        """The values of all variables as `site` runs in those iterations. None unless it is sure to."""
        if len(self._states) >= _MOST_STEPS or site.node.predicate is not None:
            return None
        if site.path not in self._routes:
            is_regular = not any(map(self._survey.may_end_early, site.loops))
            self._routes[site.path] = self._plan_route(site) if is_regular else None
        if (route := self._routes[site.path]) is None:
            return None
        state = self._entry
        for path, tests in route:
            iteration = iterations.get(path.step, FIRST) if isinstance(path.step, ir.For) else FIRST
            if (key := (state, path, iteration, tests)) not in self._states:
                self._states[key] = self._take_step(*key)
            if (following := self._states[key]) is None:
                return None
            state = following
        return state.facts

    def _plan_route(self, site: Site) -> list[tuple[Path, tuple[ir.Expr, ...]]]:
        """Each step that can matter, and for a loop the later conditions that its variable settles."""
        route, tests = [], defaultdict[ir.Var, list[ir.Expr]](list)
        for path in reversed(site.path.prefixes()):
            if not isinstance(path.step, ir.Bind):
                route.append((path, tuple(tests[path.step.var]) if isinstance(path.step, ir.For) else ()))
                for var, test in self._tests_of(path):
                    tests[var].append(test)
            elif is_index(path.step.var):
                route.append((path, ()))
        return route[::-1]

    def _tests_of(self, path: Path) -> list[tuple[ir.Var, ir.Expr]]:
        """What a step asks of the loops around it, each part with the innermost variable in it."""
        if path not in self._tests:
            assert path.parent is not None
            found, loops = self._tests.setdefault(path, []), self._survey.scope_of(path.parent).loops
            single = {loop.var: loop.start for loop in loops if trip_count(loop) == 1}
            condition = _condition(path.step)
            for part in () if condition is None else conjuncts(condition):
                if not self._survey.loops.keys().isdisjoint(self._survey.sources(part)):
                    test = ir.substitute(path.parent.ranges.simplify(part), single)
                    nodes = distinct_nodes(test)
                    found += [(loop.var, test) for loop in loops if loop.var in nodes][-1:]
        return self._tests[path]

    def _take_step(
        self, state: _State, path: Path, iteration: int, tests: tuple[ir.Expr, ...]
    ) -> _State | None:
        step, facts = path.step, state.facts
        if isinstance(step, ir.Bind):
            return _State(facts.with_value(step.var, step.value), state.sizes)
        if (condition := _condition(step)) is None:
            return None
        for part in conjuncts(condition):
            if not facts.proves(part):
                if facts.proves(ir.Not(part)) or not self._may_hold(part, facts, state.sizes):
                    return None
                facts = facts.assuming(part)
        if not isinstance(step, ir.For):
            return _State(facts, state.sizes)
        if (chosen := _enter_iteration(facts, step, iteration, tests)) is None:
            return None
        return _State(chosen, state.sizes | self._survey.sources(*operands_of(step)))

    def _may_hold(self, test: ir.Expr, facts: Facts, sizes: frozenset[ir.Var]) -> bool:
        survey = self._survey
        sources = survey.sources(test)
        if OPAQUE in sources:
            return False
        if any(each in survey.by_storage for each in sources):
            return self._tests_only_data(test) and self._may_pass(test)
        arguments = {each for each in sources if each not in survey.loops and each not in survey.axes}
        return arguments == sources or (arguments <= sizes and _holds_for_large_sizes(test, facts))

    def _tests_only_data(self, test: ir.Expr) -> bool:
        """Whether loops' variables occur in it only as indices."""
        stack: list[ir.Node] = [test]
        seen = set()
        while stack:
            if (node := stack.pop()) in self._survey.loops:
                return False
            if node not in seen and not isinstance(node, ir.BufferLoad):
                seen.add(node)
                value = self._survey.values.get(node) if isinstance(node, ir.Var) else None
                stack += children(node) if value is None else [value]
        return True

    def _compares_input_floats(self, test: ir.Expr) -> bool:
        survey, comparison = self._survey, test.a if isinstance(test, ir.Not) else test
        if not isinstance(comparison, ir.LT | ir.LE | ir.GT | ir.GE) or not comparison.a.dtype.is_float:
            return False
        return all(each in survey.inputs for each in survey.sources(test) if each in survey.by_storage)


def _stride(loop: ir.For) -> int | None:
    return 1 if loop.step is None else build.constant(loop.step)


def _condition(step: Step) -> ir.Expr | None:
    """Under which it is taken, if that can be stated."""
    if isinstance(step, ir.For) and (stride := _stride(step)) and is_index(step.var):
        return (ir.LT if stride > 0 else ir.GT)(step.start, step.stop)
    return step.condition if isinstance(step, Guard) else None


def _grows(margin: Polynomial) -> bool:
    is_product = all(isinstance(atom, ir.Var) for atom in margin.atoms())
    return is_product and bool(margin.terms) and min(margin.terms.values()) > 0


def _holds_for_large_sizes(test: ir.Expr, facts: Facts) -> bool:
    if isinstance(test, ir.NE) and is_index(test.a):
        gap = facts.polynomial(test.a) - facts.polynomial(test.b)
        return _grows(gap) or _grows(-gap)
    margins = facts.inequalities(test)
    return margins is not None and all(map(_grows, margins))


def _enter_iteration(facts: Facts, loop: ir.For, iteration: int, tests: Sequence[ir.Expr]) -> Facts | None:
    stride, var = _stride(loop), loop.var
    assert stride
    distance = build.sub(loop.stop, loop.start) if stride > 0 else build.sub(loop.start, loop.stop)
    first = facts.polynomial(loop.start)
    last = first + facts.polynomial(build.floordiv(build.sub(distance, 1), abs(stride))) * stride
    if stride == 1:
        first, last = _narrow(facts, var, first, last, tests)
    elif stride == -1:
        last, first = _narrow(facts, var, last, first, tests)
    inward = stride if iteration >= 0 else -stride
    end, other_end = (first, last) if iteration >= 0 else (last, first)
    skipped = iteration if iteration >= 0 else ~iteration
    for count in range(skipped, skipped + 1 + bool(tests)):  # A test such as `i != 0` may want one more.
        value = end + inward * count
        room = (other_end - value) * (1 if inward > 0 else -1)
        if (count or tests) and not (facts.known.is_non_negative(room) or _grows(room)):
            return None
        chosen = facts.with_value(var, value.to_expr(var.dtype))
        if not any(chosen.proves(ir.Not(test)) for test in tests):
            return chosen
    return None


def _narrow(
    facts: Facts, var: ir.Var, low: Polynomial, high: Polynomial, tests: Sequence[ir.Expr]
) -> tuple[Polynomial, Polynomial]:
    """The ends of the part of `low` to `high` in which `var` can pass `tests`."""
    for margin in (each for test in tests for each in facts.inequalities(test) or ()):
        factor, rest = margin.divide((var,))
        slope = factor.value
        if not slope or not rest.is_transparent or var in rest.variables or (abs(slope) > 1 and rest.terms):
            continue
        reach = rest if rest.terms else Polynomial(rest.constant // abs(slope))
        if slope > 0 and facts.known.is_non_negative(-reach - low):
            low = -reach
        elif slope < 0 and facts.known.is_non_negative(high - reach):
            high = reach
    return low, high


def is_outside(facts: Facts, index: ir.Expr, start: ir.Expr | int, stop: ir.Expr) -> bool:
    """True only if it is proved."""
    position = facts.polynomial(index)
    margins = facts.polynomial(start) - position - 1, position - facts.polynomial(stop)
    return position.is_transparent and any(map(facts.known.is_non_negative, margins))


def is_inside(facts: Facts, index: ir.Expr, start: ir.Expr | int, stop: ir.Expr) -> bool:
    """Whether it is proved, or else depends on memory, so that no witness can say otherwise."""
    position = facts.polynomial(index)
    margins = position - facts.polynomial(start), facts.polynomial(stop) - position - 1
    return not position.is_transparent or all(map(facts.known.is_non_negative, margins))


def spell_value(facts: Facts, value: ir.Expr) -> str:
    return spell(facts.simplify(value))


def describe_iterations(facts: Facts, loops: Sequence[ir.For]) -> tuple[Note, ...]:
    return tuple(
        Note(f"when `{loop.var.name}` is {spell_value(facts, loop.var)}", loop.span)
        for loop in loops
        if loop.span
    )
