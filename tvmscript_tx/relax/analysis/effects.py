"""Which calls may change a tensor once it is made."""

from __future__ import annotations

from collections.abc import Callable

from tvmscript_tx.analysis.call_graph import find_reachable
from tvmscript_tx.ir.expr import Call, Expr, GlobalVar, Var
from tvmscript_tx.ir.function import IRModule, PrimFunc
from tvmscript_tx.ir.operators import Op
from tvmscript_tx.ir.relax import Binding, Function, ShapeType
from tvmscript_tx.ir.relax_operator import Trait, has_trait
from tvmscript_tx.ir.traversal import find, walk
from tvmscript_tx.ir.types import PrimType, Type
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


def contains_impure_call(expr: Expr, own_name: Var | GlobalVar | None = None) -> bool:
    """Whether evaluating `expr`, or calling it if it is a function, may have a side effect.

    Calls of `own_name`, and the bodies of local functions, do not count.
    """
    parts = walk(expr, lambda part: part is expr or not isinstance(part, Function))
    return any(isinstance(part, Call) and part.op is not own_name and not is_pure(part) for part in parts)


def find_overwritten(function: Function, module: IRModule) -> set[Var]:
    """The variables of `function` that may share memory with a tensor which one of its calls changes."""
    if not overwrites_tensors(module):
        return set()
    sharing: dict[Var, list[Var]] = {}
    for group in (
        *(each.params for each in find(function, Function)),
        *map(_aliases, find(function, Binding)),
    ):
        for var in group[1:]:
            sharing.setdefault(group[0], []).append(var)
            sharing.setdefault(var, []).append(group[0])
    pending = [
        var
        for call in find(function, Call)
        if not isinstance(call.op, Op) or has_trait(call, Trait.OVERWRITES) or not is_pure(call)
        for var in _find_memory(call)
    ]
    found: set[Var] = set()
    while pending:
        if (var := pending.pop()) not in found:
            found.add(var)
            pending += sharing.get(var, ())
    return found


def _find_memory(expr: Expr) -> list[Var]:
    parts = walk(expr, lambda part: not isinstance(part, Type))
    return [var for var in parts if isinstance(var, Var) and not isinstance(var.ty, PrimType | ShapeType)]


def _aliases(binding: Binding) -> list[Var]:
    """The variable of `binding`, and those whose memory its value may share."""
    value = binding.value
    is_new = (
        isinstance(value, Call)
        and has_trait(value, Trait.COMPUTES | Trait.DESTINATION_PASSING)
        and not has_trait(value, Trait.VIEW | Trait.OVERWRITES)
    )
    return [] if is_new else [binding.var, *_find_memory(value)]


def find_written_arguments(module: IRModule, key: str) -> list[int]:
    """The positions of the arguments that the TensorIR function `key` may write, itself or by a callee."""
    kernels = {
        name: each for name, each in find_reachable(module, [key]).items() if isinstance(each, PrimFunc)
    }
    written = written_parameters(module.replace(functions=kernels), key)
    return [position for position, param in enumerate(kernels[key].params) if param in written]
