"""Makes every function public."""

from __future__ import annotations

from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.relax import ExternFunc
from tvmscript_tx.passes import Pass, PassContext, module_pass


def AttachGlobalSymbol() -> Pass:
    """Gives each function its name in the module as its `global_symbol`."""

    def transform(module: IRModule, context: PassContext) -> IRModule:
        defined = {name: each for name, each in module.functions.items() if not isinstance(each, ExternFunc)}
        return module.with_functions(
            {name: each.with_attr("global_symbol", str(name)) for name, each in defined.items()}
        )

    return module_pass(transform, name="AttachGlobalSymbol")
