"""Makes dataflow blocks, and dissolves them."""

from __future__ import annotations

from itertools import groupby

from tvmscript_tx.ir.expr import Var
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.relax import Binding, BindingBlock, DataflowBlock, DataflowVar, Function, If, SeqExpr
from tvmscript_tx.ir.traversal import rewrite
from tvmscript_tx.passes import Pass, PassContext
from tvmscript_tx.relax.analysis.effects import contains_impure_call
from tvmscript_tx.relax.normaliser import merge_blocks
from tvmscript_tx.relax.transform import function_pass
from tvmscript_tx.relax.transform.canonicalize_bindings import canonicalize_bindings


def ToNonDataflow() -> Pass:
    """Makes each dataflow block an ordinary one."""

    def dissolve(sequence: SeqExpr) -> SeqExpr:
        return sequence.replace(blocks=merge_blocks(BindingBlock(each.bindings) for each in sequence.blocks))

    def transform(function: Function, module: IRModule, context: PassContext) -> Function:
        return rewrite(
            function, {SeqExpr: dissolve, DataflowVar: lambda var: Var(var.name, var.ty, span=var.span)}
        )

    return function_pass(transform, name="ToNonDataflow")


def ConvertToDataflow(min_size: int = 2) -> Pass:
    """Makes a dataflow block of each run of `min_size` or more pure bindings, and canonicalises them."""

    def gather(sequence: SeqExpr) -> SeqExpr:
        already = {
            each for block in sequence.blocks if type(block) is DataflowBlock for each in block.bindings
        }
        blocks = []
        for is_pure, group in groupby(
            (each for block in sequence.blocks for each in block.bindings), _is_pure
        ):
            run = tuple(group)
            is_dataflow = is_pure and (len(run) >= min_size or not already.isdisjoint(run))
            blocks.append(DataflowBlock(run) if is_dataflow else BindingBlock(run))
        return sequence.replace(blocks=merge_blocks(blocks))

    def transform(function: Function, module: IRModule, context: PassContext) -> Function:
        return canonicalize_bindings(rewrite(function, {SeqExpr: gather}), module, context)

    return function_pass(transform, name="ConvertToDataflow")


def _is_pure(binding: Binding) -> bool:
    value = binding.value
    return isinstance(value, Function) or not (isinstance(value, If) or contains_impure_call(value))
