"""Turns Relax functions into TensorIR."""

from __future__ import annotations

from collections.abc import Iterable

from tvmscript_tx.analysis.call_graph import find_public_functions, find_reachable
from tvmscript_tx.ir.function import BaseFunc, IRModule
from tvmscript_tx.ir.relax import (
    Constant,
    Function,
)
from tvmscript_tx.passes import Pass, PassContext, module_pass
from tvmscript_tx.relax.lowering.standalone import lower_standalone


def LowerToTensorIR(
    entry_functions: Iterable[str] | None = None, constants: dict[str, dict[int, Constant]] | None = None
) -> Pass:
    """Makes each entry one TensorIR function that takes its results last, and keeps only what they call.

    The entries are the public functions, unless they are given. One that is not a straight run is an error.
    With `constants`, large ones become bound parameters, and are put there by function and position.
    """
    given = None if entry_functions is None else list(entry_functions)

    def transform(module: IRModule, context: PassContext) -> IRModule:
        entries = list(find_public_functions(module).values()) if given is None else given
        lowered: dict[str, BaseFunc] = {}
        for key in entries:
            own = None if constants is None else constants.setdefault(key, {})
            alone = lower_standalone(module, key, own) if isinstance(module[key], Function) else module
            for name, function in find_reachable(alone, [key]).items():
                # A kernel that several functions reach keeps only the promises that its author made.
                lowered[name] = module[name] if name in lowered and name not in entries else function
        return module.replace(functions=lowered)

    return module_pass(transform, name="LowerToTensorIR")
