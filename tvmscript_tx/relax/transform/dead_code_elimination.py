"""Drops the bindings and the private functions that nothing needs."""

from __future__ import annotations

from collections.abc import Iterable

from tvmscript_tx.analysis.call_graph import find_public_functions, find_reachable
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.relax import (
    ExternFunc,
    Function,
)
from tvmscript_tx.passes import Pass, PassContext, module_pass
from tvmscript_tx.relax.analysis.dead_code import remove_unused
from tvmscript_tx.relax.analysis.effects import make_effect_test


def DeadCodeElimination(entry_functions: Iterable[str] | None = None) -> Pass:
    """Drops unused bindings without effects, and then the functions that no entry reaches.

    The entries are the public functions, and those named in `entry_functions`.
    """
    entries = list(entry_functions or ())

    def transform(module: IRModule, context: PassContext) -> IRModule:
        if missing := [name for name in entries if name not in module]:
            raise ValueError(f"`entry_functions` names `{missing[0]}`, which the module does not have")
        is_removable, functions = make_effect_test(module), module.functions.items()
        module = module.with_functions(
            {key: remove_unused(each, is_removable) for key, each in functions if isinstance(each, Function)}
        )
        declared = [key for key, each in functions if isinstance(each, ExternFunc)]
        roots = [*entries, *declared, *find_public_functions(module).values()]
        return module.replace(functions=find_reachable(module, roots))

    return module_pass(transform, opt_level=1, name="DeadCodeElimination")
