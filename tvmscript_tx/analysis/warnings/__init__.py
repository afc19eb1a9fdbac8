"""Finds code that builds and runs but cannot be what its author meant. In doubt, it says nothing."""

from __future__ import annotations

from tvmscript_tx.analysis.warnings.accesses import accesses_in
from tvmscript_tx.analysis.warnings.overruns import overruns
from tvmscript_tx.analysis.warnings.races import races
from tvmscript_tx.analysis.warnings.unwritten import unwritten_reads
from tvmscript_tx.diagnostics import Diagnostic
from tvmscript_tx.ir.function import PrimFunc


def silent_traps(function: PrimFunc) -> list[Diagnostic]:
    """The warnings for one function."""
    accesses = accesses_in(function)
    return [*overruns(function, accesses), *races(function, accesses), *unwritten_reads(accesses)]
