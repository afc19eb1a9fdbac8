"""What the passes that rewrite whole functions share."""

from __future__ import annotations

from collections.abc import Callable

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.relax import Function
from tvmscript_tx.relax.block_builder import BlockBuilder
from tvmscript_tx.relax.expr_functor.expr_mutator import PyExprMutator


def rewrite_with(mutator: PyExprMutator, function: Function) -> Function:
    result = mutator.visit_expr(function)
    assert isinstance(result, Function)
    return result


def rewrite_functions(
    module: IRModule, rewrite: Callable[[Function], Function], only: str | None = None
) -> IRModule:
    """`module` with each Relax function rewritten, or just `only`. Callers learn of a new signature."""
    if only is not None and not isinstance(module[only], Function):
        raise Mistake("type-mismatch", f"`{only}` is not a Relax function", span=module[only].span)
    builder = BlockBuilder(module)
    for name, function in module.functions_items():
        if isinstance(function, Function) and only in (None, name.name):
            builder.update_func(name, rewrite(function))
    return builder.get()
