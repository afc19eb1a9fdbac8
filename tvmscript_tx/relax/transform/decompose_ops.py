"""Writes composite operators with simpler ones."""

from __future__ import annotations

from collections.abc import Mapping

from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.passes import Pass, PassContext, module_pass
from tvmscript_tx.relax.decomposition import FOR_INFERENCE, FOR_TRAINING, Decomposer, Rule
from tvmscript_tx.relax.rewriting import rewrite_functions, rewrite_with


def DecomposeOpsForInference(func_name: str | None = None) -> Pass:
    """Writes batch normalisation as arithmetic on the moving statistics, in one function or in all."""
    return _decompose(FOR_INFERENCE, func_name, "DecomposeOpsForInference")


def DecomposeOpsForTraining(func_name: str | None = None) -> Pass:
    """Writes batch and layer normalisation as arithmetic on the statistics of their input."""
    return _decompose(FOR_TRAINING, func_name, "DecomposeOpsForTraining")


def _decompose(rules: Mapping[str, Rule], func_name: str | None, name: str) -> Pass:
    def transform(module: IRModule, context: PassContext) -> IRModule:
        return rewrite_functions(module, lambda each: rewrite_with(Decomposer(rules), each), func_name)

    return module_pass(transform, name=name)
