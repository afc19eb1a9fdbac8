"""Refuses what one process cannot run."""

from __future__ import annotations

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.expr import Call, Var
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.relax import (
    DTensorType,
    Function,
)
from tvmscript_tx.ir.relax_operator import Trait, has_trait
from tvmscript_tx.ir.traversal import walk
from tvmscript_tx.passes import Pass, PassContext
from tvmscript_tx.relax.inference import callee_name
from tvmscript_tx.relax.transform import function_pass


def VerifySingleWorker() -> Pass:
    """Raises at the first distributed tensor, or operator that needs several workers."""
    return function_pass(_verify, name="VerifySingleWorker")


def _verify(function: Function, module: IRModule, context: PassContext) -> Function:
    advice = "it needs several workers, so it can only be checked, printed and rewritten"
    for node in walk(function):
        if isinstance(node, Call) and has_trait(node, Trait.DISTRIBUTED):
            raise Mistake("cannot-compile", f"{callee_name(node.op)} cannot run", advice, node.span)
        if isinstance(node, Var) and isinstance(node.ty, DTensorType):
            raise Mistake("cannot-compile", f"`{node.name}` is distributed", advice, node.span)
    return function
