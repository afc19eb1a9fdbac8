"""The decorator that makes a pass over dataflow blocks."""

from __future__ import annotations

from collections.abc import Callable

from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.relax import DataflowBlock, DataflowVar
from tvmscript_tx.ir.traversal import rewrite
from tvmscript_tx.passes import PassContext
from tvmscript_tx.passes.base import ModuleTransform, PassDecorator


def _lift_over_blocks(transform: Callable[..., DataflowBlock]) -> ModuleTransform:
    def transform_module(module: IRModule, context: PassContext) -> IRModule:
        def transform_block(block: DataflowBlock) -> DataflowBlock:
            result = transform(block, module, context)
            if not isinstance(result, DataflowBlock):
                raise TypeError(f"the pass must return a dataflow block, not {type(result).__name__}")
            outputs = {each.var for each in block.bindings if type(each.var) is not DataflowVar}
            if lost := sorted(var.name for var in outputs - {each.var for each in result.bindings}):
                raise ValueError(f"the pass must keep the outputs of a dataflow block, but drops `{lost[0]}`")
            return result

        return rewrite(module, {DataflowBlock: transform_block})

    return transform_module


dataflowblock_pass = PassDecorator("transform_dataflowblock", _lift_over_blocks)
"""Makes a pass of `transform(block, module, context)`, which is given each dataflow block."""
