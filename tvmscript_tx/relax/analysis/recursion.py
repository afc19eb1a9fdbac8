"""Which Relax functions of a module may call themselves."""

from __future__ import annotations

from tvmscript_tx.ir.expr import GlobalVar
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.relax import Function
from tvmscript_tx.ir.traversal import find


def detect_recursion(mod: IRModule) -> list[list[GlobalVar]]:
    """The groups of functions that reach each other; one that only calls itself is a group too."""
    callees = {
        str(name): {var.name for var in find(function, GlobalVar)}
        for name, function in mod.functions.items()
        if isinstance(function, Function)
    }

    def reach(start: str) -> set[str]:
        reached: set[str] = set()
        pending = [start]
        while pending:
            new = (callees[pending.pop()] & callees.keys()) - reached
            reached |= new
            pending += new
        return reached

    reached = {name: reach(name) for name in callees}
    groups = (
        tuple(other for other in callees if other in reached[name] and name in reached[other])
        for name in callees
        if name in reached[name]
    )
    return [list(map(mod.get_global_var, group)) for group in dict.fromkeys(groups)]
