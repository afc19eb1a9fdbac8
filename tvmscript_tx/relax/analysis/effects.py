"""Which calls may change a tensor once it is made."""

from __future__ import annotations

from collections.abc import Callable

from tvmscript_tx.analysis.call_graph import find_reachable
from tvmscript_tx.ir.expr import Call, GlobalVar
from tvmscript_tx.ir.function import IRModule, PrimFunc
from tvmscript_tx.ir.relax import (
    Function,
)
from tvmscript_tx.ir.relax_operator import Trait, has_trait
from tvmscript_tx.ir.traversal import find
from tvmscript_tx.relax.inference import is_pure
from tvmscript_tx.tir.transform.binder.effects import written_parameters


def overwrites_tensors(module: IRModule) -> bool:
    """Whether a tensor may change once it is made. No result may then be a view of an operand."""
    for function in module.functions.values():
        for call in find(function, Call) if isinstance(function, Function) else ():
            callee = module.functions.get(call.op.name) if isinstance(call.op, GlobalVar) else None
            is_packed = getattr(call.op.ty, "params", ()) is None
            if is_packed or isinstance(callee, PrimFunc) or has_trait(call, Trait.OVERWRITES):
                return True
    return False


def make_effect_test(module: IRModule) -> Callable[[Call], bool]:
    """Tells whether an unused call in `module` can go. One that is in place cannot, though it is pure."""
    overwrites = overwrites_tensors(module)

    def is_removable(call: Call) -> bool:
        if not is_pure(call) or has_trait(call, Trait.OVERWRITES):
            return False
        # Any other call may be of a function that overwrites its argument.
        return not overwrites or has_trait(call, Trait.COMPUTES | Trait.DESTINATION_PASSING)

    return is_removable


def find_written_arguments(module: IRModule, key: str) -> list[int]:
    """The positions of the arguments that the TensorIR function `key` may write, itself or by a callee."""
    kernels = {
        name: each for name, each in find_reachable(module, [key]).items() if isinstance(each, PrimFunc)
    }
    written = written_parameters(module.replace(functions=kernels), key)
    return [position for position, param in enumerate(kernels[key].params) if param in written]
