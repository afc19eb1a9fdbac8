"""Lets later passes put calls with side effects into pure functions."""

from __future__ import annotations

from tvmscript_tx.ir.expr import Call, Expr
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.relax import Function
from tvmscript_tx.ir.traversal import rewrite
from tvmscript_tx.passes import Pass, PassContext
from tvmscript_tx.relax.decomposition import WITHOUT_PURITY, Decomposer
from tvmscript_tx.relax.rewriting import rewrite_with
from tvmscript_tx.relax.transform import function_pass


def RemovePurityChecking() -> Pass:
    """Marks pure functions `relax.force_pure`, and calls packed functions and closures directly.

    The calls in a dataflow block must be pure, and so stay until after `ToNonDataflow`.
    """

    def force(function: Function) -> Function:
        return function.with_attr("relax.force_pure", True) if function.is_pure else function

    def transform(function: Function, module: IRModule, context: PassContext) -> Function:
        return rewrite(rewrite_with(_OutsideDataflow(WITHOUT_PURITY), function), {Function: force})

    return function_pass(transform, name="RemovePurityChecking")


class _OutsideDataflow(Decomposer):
    def visit_call_(self, op: Call) -> Expr:
        is_dataflow = self.builder_.current_block_is_dataflow()
        return self.visit_expr_post_order(op) if is_dataflow else super().visit_call_(op)
