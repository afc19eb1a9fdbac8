"""Finds code that builds and runs but cannot be what its author meant. In doubt, it says nothing."""

from __future__ import annotations

from tvmscript_tx.analysis.warnings.axes import find_wrong_axes
from tvmscript_tx.analysis.warnings.extents import (
    find_empty_loops,
    find_short_loops,
    find_uncovered_axes,
)
from tvmscript_tx.analysis.warnings.indices import find_wrong_indices
from tvmscript_tx.analysis.warnings.overruns import find_overruns
from tvmscript_tx.analysis.warnings.races import find_races
from tvmscript_tx.analysis.warnings.reductions import find_broken_reductions
from tvmscript_tx.analysis.warnings.survey import Survey
from tvmscript_tx.analysis.warnings.uninitialized import find_uninitialized_reads
from tvmscript_tx.analysis.warnings.unused import (
    find_dead_stores,
    find_unused_loops,
    find_unused_parameters,
    find_unused_results,
)
from tvmscript_tx.diagnostics import NOWHERE, Diagnostic, Span
from tvmscript_tx.ir.function import PrimFunc

_FINDERS = (
    find_empty_loops,
    find_overruns,
    find_wrong_axes,
    find_races,
    find_broken_reductions,
    find_wrong_indices,
    find_unused_loops,
    find_short_loops,
    find_uncovered_axes,
    find_uninitialized_reads,
    find_unused_results,
    find_unused_parameters,
    find_dead_stores,
)
"""Causes come before their symptoms."""


def find_warnings(function: PrimFunc) -> list[Diagnostic]:
    """The warnings for one function. A mistake that shows in several ways is reported in the first."""
    survey = Survey(function)
    warnings: list[Diagnostic] = []
    explained: set[Span] = set()
    for find in _FINDERS:
        found = [each for each in find(survey) if explained.isdisjoint(_places(each))]
        explained.update(*map(_places, found))
        explained -= {NOWHERE, function.span}
        warnings += found
    return warnings


def _places(warning: Diagnostic) -> list[Span]:
    return [warning.span, *(note.span for note in warning.notes)]
