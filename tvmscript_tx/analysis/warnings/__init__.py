"""Finds code that builds and runs but cannot be what its author meant. In doubt, it says nothing."""

from __future__ import annotations

from tvmscript_tx.analysis.accesses import collect_accesses
from tvmscript_tx.analysis.arithmetic import SIZE_FACTS
from tvmscript_tx.analysis.paths import entry_facts
from tvmscript_tx.analysis.scalars import promote_to_bindings
from tvmscript_tx.analysis.warnings.overruns import find_overruns
from tvmscript_tx.analysis.warnings.races import find_races
from tvmscript_tx.analysis.warnings.uninitialized import find_uninitialized_reads
from tvmscript_tx.diagnostics import Diagnostic
from tvmscript_tx.ir.function import PrimFunc


def find_warnings(function: PrimFunc) -> list[Diagnostic]:
    """The warnings for one function."""
    body, facts = promote_to_bindings(function.body), entry_facts(function, SIZE_FACTS)
    accesses = [
        each if each.span else each._replace(span=function.span)
        for each in collect_accesses(body, facts, once=True)
    ]
    return [
        *find_overruns(facts, accesses),
        *find_races(function, accesses),
        *find_uninitialized_reads(accesses),
    ]
