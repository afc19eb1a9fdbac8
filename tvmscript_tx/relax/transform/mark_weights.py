"""Tells the bound parameters that never change from those that are a function's state."""

from __future__ import annotations

from tvmscript_tx.ir.function import WEIGHTS, IRModule
from tvmscript_tx.ir.packed import BOUND
from tvmscript_tx.ir.relax import Function
from tvmscript_tx.passes import Pass, PassContext
from tvmscript_tx.relax.analysis.effects import find_overwritten
from tvmscript_tx.relax.transform import function_pass


def MarkWeights() -> Pass:
    """Lists in `tx.weights` those of a function's `tx.bound` parameters that no call in it may write."""

    def transform(function: Function, module: IRModule, context: PassContext) -> Function:
        if BOUND not in function.attrs:
            return function
        # Without its parameters, which would count as sharing memory: a bound one is a copy of our own.
        changed = find_overwritten(function.replace(params=()), module)
        return function.with_attr(
            WEIGHTS, [at for at in function.attrs[BOUND] if function.params[at] not in changed]
        )

    return function_pass(transform, name="MarkWeights")
