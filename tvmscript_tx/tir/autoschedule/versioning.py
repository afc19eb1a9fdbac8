"""Tests of sizes under which the accesses of some stages are in bounds, and so can be treated as proved."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from tvmscript_tx.analysis.arithmetic import Facts, is_index
from tvmscript_tx.analysis.polynomial import Polynomial
from tvmscript_tx.analysis.queries import always_evaluated
from tvmscript_tx.analysis.range_tests import all_pass, derive_tests
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.tir.autoschedule.layout import is_affine_in
from tvmscript_tx.tir.autoschedule.stage import Stage, assume_ranges


def find_bounds_test(stages: Iterable[Stage], facts: Facts) -> Expr | None:
    """A condition for the affine accesses that are sure to run. None if all of those are proved.

    Where it fails, an index is outside or a loop is empty, so the speed of that case does not matter.
    """
    tests = {test: None for stage in stages if stage.all_axes for test in _derive_stage_tests(stage, facts)}
    return all_pass(tests) if tests else None


def _derive_stage_tests(stage: Stage, outside: Facts) -> Iterator[Polynomial]:
    inside, axes = assume_ranges(outside, stage.all_axes), {axis.var for axis in stage.all_axes}
    evaluated = {part for each in (stage.target, *stage.operands) for part in always_evaluated(each)}
    for access in (each for each in stage.accesses() if each in evaluated):
        for index, size in zip(access.indices, access.buffer.shape, strict=True):
            position = inside.polynomial(index)
            if not is_index(index) or not is_affine_in(position.unwrapped, axes):
                continue
            for less, more in (Polynomial(), position), (position + 1, inside.polynomial(size)):
                if not inside.known.is_non_negative(more - less):
                    yield from derive_tests(less, more, axes, inside, outside) or ()
