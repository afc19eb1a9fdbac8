"""Finds code that builds and runs but cannot be what its author meant. In doubt, it says nothing."""

from __future__ import annotations

from tvmscript_tx.analysis.warnings.accesses import accesses_in
from tvmscript_tx.analysis.warnings.overruns import overruns
from tvmscript_tx.analysis.warnings.races import races
from tvmscript_tx.analysis.warnings.unwritten import unwritten_reads
from tvmscript_tx.diagnostics import Diagnostic
from tvmscript_tx.ir.function import IRModule, PrimFunc
from tvmscript_tx.ir.node import Node


def silent_traps(ir: Node) -> list[Diagnostic]:
    """The warnings for a function, or for each function of a module."""
    found: list[Diagnostic] = []
    for function in ir.functions.values() if isinstance(ir, IRModule) else [ir]:
        if isinstance(function, PrimFunc):
            accesses = accesses_in(function)
            found += [*overruns(function, accesses), *races(function, accesses), *unwritten_reads(accesses)]
    return found
