"""Turns branches around stores into conditional values, which a stage can hold."""

from __future__ import annotations

from collections.abc import Sequence
from random import Random

from tvmscript_tx.analysis.accesses import is_in_bounds
from tvmscript_tx.analysis.arithmetic import NO_FACTS, Facts, is_index
from tvmscript_tx.analysis.queries import always_evaluated, is_speculatable
from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.traversal import find, free_vars, rewrite, substitute
from tvmscript_tx.tir.autoschedule.extract.stores import ExtractionError, is_same_element
from tvmscript_tx.tir.autoschedule.stage import TYPICAL_SIZE, Axis, axes_used_by

_DEEPEST_BRANCH = 40
_SAMPLES, _FEWEST_HITS = 32, 4


def convert_branch(branch: s.IfThenElse, loops: Sequence[Axis], facts: Facts) -> s.Stmt:
    """One store, or a loop with the branch inside it. Raises `ExtractionError`."""
    loop, test = branch.then_case, branch.condition
    if isinstance(loop, s.For) and branch.else_case is None:
        bounds = (loop.start, loop.stop, loop.start if loop.step is None else loop.step)
        if all(map(is_speculatable, (test, *bounds))):
            return loop.replace(body=branch.replace(then_case=loop.body))
    return _convert_to_store(branch, loops, facts, 0)


def _convert_to_store(stmt: s.Stmt, loops: Sequence[Axis], facts: Facts, depth: int) -> s.BufferStore:
    """A branch between stores to one element, or around one update of an accumulator."""
    if isinstance(stmt, s.BufferStore) and stmt.predicate is None:
        return stmt
    if isinstance(stmt, s.IfThenElse) and depth < _DEEPEST_BRANCH:
        first = _convert_to_store(stmt.then_case, loops, facts, depth + 1)
        target, value = _target(first), first.value
        if stmt.else_case is not None:
            second = _convert_to_store(stmt.else_case, loops, facts, depth + 1)
            if is_same_element(target, _target(second), facts):
                return first.replace(value=e.Conditional(stmt.condition, value, second.value))
        elif is_in_bounds(target, facts) and _is_accumulator(target, loops, facts):
            if _seldom_holds(stmt.condition, loops, facts):
                raise ExtractionError("a condition skips most of its iterations")
            if isinstance(value, e.Add) and structural_equal(value.a, target):  # It stays a sum.
                term = e.Conditional(stmt.condition, value.b, build.const(-0.0, value.dtype))
                return first.replace(value=value.replace(b=term))
            return first.replace(value=e.Conditional(stmt.condition, value, target))
    raise ExtractionError("it has control flow")


def _is_accumulator(target: BufferLoad, loops: Sequence[Axis], facts: Facts) -> bool:
    return len(axes_used_by(loops, *map(facts.simplify, target.indices))) < len(loops)


def _seldom_holds(test: e.Expr, loops: Sequence[Axis], facts: Facts) -> bool:
    """Whether a test of the position fails at nearly all sample points. A stage would still visit them."""
    if not is_speculatable(test):
        return False
    known = (var for var in free_vars(test) if var in facts.values)
    test = substitute(test, {var: build.cast(facts.values[var].to_expr(INT64), var.dtype) for var in known})
    axes, random, misses = axes_used_by(loops, test), Random(0), 0
    sizes = {var: build.cast(TYPICAL_SIZE, var.dtype) for var in free_vars(test) if is_index(var)}
    for _ in range(_SAMPLES if axes else 0):
        point = {axis.var: build.const(int(random.random() * axis.estimate), INT64) for axis in axes}
        misses += build.constant(NO_FACTS.simplify(substitute(test, sizes | point))) == 0
    return _SAMPLES - misses < _FEWEST_HITS


def merge_resets(stmts: Sequence[s.Stmt], facts: Facts) -> list[s.Stmt]:
    """Where `if c: Y = x` comes just before an update of `Y`, one store whose update starts from either."""
    done: list[s.Stmt] = []
    for stmt in stmts:
        if done and (both := _merge_reset(done[-1], stmt, facts)):
            done[-1] = both
        else:
            done.append(stmt)
    return done


def _merge_reset(branch: s.Stmt, update: s.Stmt, facts: Facts) -> s.BufferStore | None:
    if not (isinstance(branch, s.IfThenElse) and branch.else_case is None):
        return None
    reset = branch.then_case
    if not (isinstance(reset, s.BufferStore) and isinstance(update, s.BufferStore)):
        return None
    target = _target(update)
    if (
        reset.predicate is not None
        or update.predicate is not None
        or not is_same_element(_target(reset), target, facts)
    ):
        return None
    reads = [load for load in find(update.value, BufferLoad) if is_same_element(load, target, facts)]
    if len(reads) != 1 or reads[0] not in always_evaluated(update.value):
        return None
    # Any other way to the element makes the stage unreadable, so none needs looking for here.
    before = e.Conditional(branch.condition, reset.value, reads[0])
    return update.replace(value=rewrite(update.value, replacing={reads[0]: before}))


def _target(store: s.BufferStore) -> BufferLoad:
    return BufferLoad(store.buffer, store.indices)
