"""Moves checks of indices out of loops, by versioning.

One test before a loop shows that an index stays inside over all iterations, and selects a copy of the loop
without the check. If the test fails, the loop runs with its checks, so an error is still the same error.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import conjuncts
from tvmscript_tx.analysis.paths import Path, rewrite_with_paths
from tvmscript_tx.analysis.polynomial import Polynomial
from tvmscript_tx.analysis.queries import is_pure, is_statement, trip_count, variables_in
from tvmscript_tx.analysis.range_tests import all_pass, derive_tests
from tvmscript_tx.ir import build
from tvmscript_tx.ir.dtype import INT32, INT64
from tvmscript_tx.ir.stmt import NOTHING
from tvmscript_tx.ir.traversal import with_fresh_definitions
from tvmscript_tx.tir.transform.intrinsics import is_check

_MOST_VERSIONED_LEVELS = 3  # Of one nest. Each adds a copy of its body.


class _Version(NamedTuple):
    """A loop with its checks, and the polynomials that make some of them needless if none is negative."""

    checked: ir.For
    tests: dict[Polynomial, None]


def hoist_checks(function: ir.PrimFunc) -> ir.PrimFunc:
    if not _has_checks(function):
        return function
    versions: dict[ir.Var, _Version] = {}

    def hoist(node: ir.Node, path: Path) -> ir.Node:
        if isinstance(node, ir.Conditional) and is_check(node):
            remaining = [each for each in conjuncts(node.condition) if not _hoist(each, path, versions)]
            return node.replace(condition=build.all_of(remaining)) if remaining else node.true_value
        if isinstance(node, ir.Evaluate) and isinstance(node.value, ir.IntImm):
            return NOTHING
        if isinstance(node, ir.For) and node.var in versions:
            checked, tests = versions.pop(node.var)
            return build.when(all_pass(tests), node, _make_fallback(checked))
        return node

    return rewrite_with_paths(ir.rewrite(function, {ir.For: _bind_bounds}, enter=is_statement), hoist)


def _has_checks(root: ir.Node) -> bool:
    return any(map(is_check, ir.find(root, ir.Conditional)))


def _bind_bounds(loop: ir.For) -> ir.Stmt:
    """Name the bounds that read memory, so that a test can speak of them."""
    if (is_pure(loop.start) and is_pure(loop.stop)) or not _has_checks(loop.body):
        return loop
    start, stop = (build.variable(name, loop.var.dtype) for name in ("start", "stop"))
    bindings = ir.Bind(loop.start, start, span=loop.span), ir.Bind(loop.stop, stop, span=loop.span)
    loop = loop.replace(start=start, stop=stop)
    return ir.sequence(*bindings, _widen_counter(loop) if loop.kind is ir.ForKind.SERIAL else loop)


def _widen_counter(loop: ir.For) -> ir.For:
    """Under a range test, LLVM would keep an int32 counter beside the one that it uses for addresses."""
    if loop.var.dtype is not INT32 or loop.step is not None:
        return loop
    wide = build.variable(loop.var.name, INT64)
    casts = (each for each in ir.find(loop.body, ir.Cast) if each.value is loop.var and each.dtype is INT64)
    body = ir.rewrite(loop.body, replacing={loop.var: ir.Cast(INT32, wide), **dict.fromkeys(casts, wide)})
    start, stop = (build.cast(each, INT64) for each in (loop.start, loop.stop))
    return loop.replace(var=wide, start=start, stop=stop, body=body)


def _make_fallback(loop: ir.For) -> ir.Stmt:
    """The checked copy seldom runs, so it is not worth unrolling."""

    def roll(each: ir.For) -> ir.For:
        return each.replace(kind=ir.ForKind.SERIAL) if each.kind is ir.ForKind.UNROLLED else each

    return with_fresh_definitions(ir.rewrite(loop, {ir.For: roll}, enter=is_statement))


def _hoist(condition: ir.Expr, path: Path, versions: dict[ir.Var, _Version]) -> bool:
    """Add a test for `condition` to the outermost loop that can have one. False if none can."""
    if not isinstance(condition, ir.LT | ir.LE | ir.GT | ir.GE) or condition.a.dtype is not INT64:
        return False
    facts, prefixes = path.facts, path.prefixes()
    less, more = (facts.polynomial(each) for each in (condition.a, condition.b))
    if isinstance(condition, ir.GT | ir.GE):
        less, more = more, less
    less += int(isinstance(condition, ir.LT | ir.GT))
    levels = sum(isinstance(each.step, ir.For) and each.step.var in versions for each in prefixes)
    for depth in range(_find_last_load(prefixes, {*less.variables, *more.variables}) + 1, len(prefixes)):
        loop, outside = prefixes[depth].step, prefixes[depth].parent
        if not isinstance(loop, ir.For) or outside is None or _runs_at_once(loop):
            continue
        if loop.var not in versions and levels >= _MOST_VERSIONED_LEVELS:
            continue
        inner = {each.step.var for each in prefixes[depth:] if isinstance(each.step, ir.For | ir.Bind)}
        if (tests := derive_tests(less, more, inner, facts, outside.facts)) is not None:
            versions.setdefault(loop.var, _Version(loop, {})).tests.update(dict.fromkeys(tests))
            return True
    return False


def _runs_at_once(loop: ir.For) -> bool:
    count = trip_count(loop)
    return count is not None and (count <= 1 or loop.kind is ir.ForKind.VECTORIZED)


def _find_last_load(prefixes: Sequence[Path], variables: set[ir.Var]) -> int:
    """The depth of the innermost definition that reads memory and that `variables` depend on, or -1."""
    for depth in reversed(range(len(prefixes))):
        step = prefixes[depth].step
        if isinstance(step, ir.For | ir.Bind) and step.var in variables:
            sources = (step.start, step.stop) if isinstance(step, ir.For) else (step.value,)
            if not all(map(is_pure, sources)):
                return depth
            variables = variables.union(*map(variables_in, sources))
    return -1
