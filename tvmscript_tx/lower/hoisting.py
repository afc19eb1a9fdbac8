"""Moves checks of indices out of loops, by versioning.

One test before a loop shows that an index stays inside over all iterations, and selects a copy of the loop
without the check. If the test fails, the loop runs with its checks, so an error is still the same error.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import Facts, conjuncts
from tvmscript_tx.analysis.polynomial import Compound, Polynomial
from tvmscript_tx.analysis.queries import is_pure, is_statement, trip_count, variables_in
from tvmscript_tx.ir import build
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.stmt import NOTHING
from tvmscript_tx.ir.traversal import with_fresh_definitions
from tvmscript_tx.lower.intrinsics import is_check
from tvmscript_tx.lower.scopes import Scope, rewrite_in_scope

_MOST_VERSIONED_LEVELS = 3  # Of one nest. Each adds a copy of its body.
_LIMITS = tuple(1 << bits for bits in (62, 48, 40, 30, 20, 15))
"""The bounds that a test may put on its variables, so that its own arithmetic cannot overflow."""


class _Version(NamedTuple):
    """A loop with its checks, and the polynomials that make some of them needless if none is negative."""

    checked: ir.For
    tests: dict[Polynomial, None]


def hoist_checks(function: ir.PrimFunc) -> ir.PrimFunc:
    if not _has_checks(function):
        return function
    versions: dict[ir.Var, _Version] = {}

    def hoist(node: ir.Node, scope: Scope) -> ir.Node:
        if isinstance(node, ir.Conditional) and is_check(node):
            remaining = [each for each in conjuncts(node.condition) if not _hoist(each, scope, versions)]
            return node.replace(condition=build.all_of(remaining)) if remaining else node.true_value
        if isinstance(node, ir.Evaluate) and isinstance(node.value, ir.IntImm):
            return NOTHING
        if isinstance(node, ir.For) and node.var in versions:
            checked, tests = versions.pop(node.var)
            is_safe = build.all_of(build.ge(each.to_expr(INT64), 0) for each in tests)
            return build.when(is_safe, node, _make_fallback(checked))
        return node

    return rewrite_in_scope(ir.rewrite(function, {ir.For: _bind_bounds}, enter=is_statement), hoist)


def _has_checks(root: ir.Node) -> bool:
    return any(map(is_check, ir.find(root, ir.Conditional)))


def _bind_bounds(loop: ir.For) -> ir.Stmt:
    """Name the bounds that read memory, so that a test can speak of them."""
    if (is_pure(loop.start) and is_pure(loop.stop)) or not _has_checks(loop.body):
        return loop
    start, stop = (build.variable(name, loop.var.dtype) for name in ("start", "stop"))
    return ir.sequence(
        ir.Bind(loop.start, start, span=loop.span),
        ir.Bind(loop.stop, stop, span=loop.span),
        loop.replace(start=start, stop=stop),
    )


def _make_fallback(loop: ir.For) -> ir.Stmt:
    """The checked copy seldom runs, so it is not worth unrolling."""

    def roll(each: ir.For) -> ir.For:
        return each.replace(kind=ir.ForKind.SERIAL) if each.kind is ir.ForKind.UNROLLED else each

    return with_fresh_definitions(ir.rewrite(loop, {ir.For: roll}, enter=is_statement))


def _hoist(condition: ir.Expr, scope: Scope, versions: dict[ir.Var, _Version]) -> bool:
    """Add a test for `condition` to the outermost loop that can have one. False if none can."""
    if not isinstance(condition, ir.LT | ir.LE | ir.GT | ir.GE) or condition.a.dtype is not INT64:
        return False
    facts, path = scope.facts, scope.path()
    less, more = (facts.polynomial(each) for each in (condition.a, condition.b))
    if isinstance(condition, ir.GT | ir.GE):
        less, more = more, less
    if not (less.is_transparent and more.is_transparent):
        return False
    gap = more - less - int(isinstance(condition, ir.LT | ir.GT))
    levels = sum(isinstance(each.entry, ir.For) and each.entry.var in versions for each in path)
    for depth in range(_find_last_load(path, {*less.variables, *more.variables}) + 1, len(path)):
        loop, outside = path[depth].entry, path[depth].parent
        if not isinstance(loop, ir.For) or outside is None or _runs_at_once(loop):
            continue
        if loop.var not in versions and levels >= _MOST_VERSIONED_LEVELS:
            continue
        inner = {each.entry.var for each in path[depth:] if isinstance(each.entry, ir.For | ir.Bind)}
        if (tests := _derive_tests(gap, (less, more), inner, facts, outside.facts)) is not None:
            versions.setdefault(loop.var, _Version(loop, {})).tests.update(dict.fromkeys(tests))
            return True
    return False


def _runs_at_once(loop: ir.For) -> bool:
    count = trip_count(loop)
    return count is not None and (count <= 1 or loop.kind is ir.ForKind.VECTORIZED)


def _find_last_load(path: Sequence[Scope], variables: set[ir.Var]) -> int:
    """The depth of the innermost definition that reads memory and that `variables` depend on, or -1."""
    for depth in reversed(range(len(path))):
        entry = path[depth].entry
        if isinstance(entry, ir.For | ir.Bind) and entry.var in variables:
            sources = (entry.start, entry.stop) if isinstance(entry, ir.For) else (entry.value,)
            if not all(map(is_pure, sources)):
                return depth
            variables = variables.union(*map(variables_in, sources))
    return -1


def _derive_tests(
    gap: Polynomial, sides: Sequence[Polynomial], inner: Collection[ir.Var], facts: Facts, outside: Facts
) -> list[Polynomial] | None:
    """Polynomials free of `inner` whose not being negative shows that `gap` is not, and that no side wraps.

    They are in the order in which they are safe to compute.
    """

    def count_inner(polynomial: Polynomial) -> int:
        return sum(var in inner for var in polynomial.variables)

    # Under `if i < n`, `A[i]` needs only `n <= len(A)`, however far the loop over `i` goes.
    for guard in facts.known.non_negative:
        if count_inner(gap - guard) < count_inner(gap):
            gap -= guard
    least = facts.extreme(gap, inner, -1)
    ends = [facts.extreme(each, inner, side) for each in sides for side in (-1, 1)]
    computed = [each for each in (*ends, least) if each is not None]
    if least is None or len(computed) <= len(ends) or outside.known.interval(least)[1] < 0:
        return None
    if (limits := _limit_variables(computed, outside)) is None:
        return None
    tests = (*limits, *(divisor - 1 for divisor in _find_divisors(least)), least)
    return [each for each in tests if outside.known.interval(each)[0] < 0]


def _limit_variables(polynomials: Sequence[Polynomial], facts: Facts) -> list[Polynomial] | None:
    """Tests that keep the variables so small that no part of `polynomials` overflows an int64."""
    ranges: dict[ir.Expr, tuple[int, int]] = {}
    for var in (leaf for each in polynomials for leaf in each.leaves()):
        (low, high), (least, greatest) = facts.known.interval(Polynomial.atom(var)), var.dtype.limits
        ranges[var] = int(max(low, least)), int(min(high, greatest))
    for limit in (INT64.limits[1], *_LIMITS):
        sizes = {var: min(limit, max(-low, high, 1)) for var, (low, high) in ranges.items()}
        if all(_bound_magnitude(each, sizes) <= INT64.limits[1] for each in polynomials):
            # As `var // limit` is 0 or -1: `limit - var` could itself overflow.
            wide = (var for var, (low, high) in ranges.items() if max(-low, high) > limit)
            quotients = [facts.polynomial(build.floordiv(build.cast(var, INT64), limit)) for var in wide]
            return [test for each in quotients for test in (-each, each + 1)]
    return None


def _bound_magnitude(polynomial: Polynomial, sizes: dict[ir.Expr, int]) -> int:
    """At least the absolute value of `polynomial` and of every part of it."""
    total = abs(polynomial.constant)
    for monomial, factor in polynomial.terms.items():
        term = abs(factor)
        for atom in monomial:
            if isinstance(atom, Compound):
                term *= max(1, _bound_magnitude(atom.a, sizes), _bound_magnitude(atom.b, sizes))
            else:
                term *= sizes[atom]
        total += term
    return total


def _find_divisors(polynomial: Polynomial) -> Iterator[Polynomial]:
    """Those that are not constants, innermost first."""
    for atom in polynomial.atoms():
        if isinstance(atom, Compound):
            yield from _find_divisors(atom.a)
            yield from _find_divisors(atom.b)
            if atom.kind in (ir.FloorDiv, ir.FloorMod) and atom.b.value is None:
                yield atom.b
