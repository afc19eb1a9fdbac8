"""Fixes parameters and symbolic sizes before compilation."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tvmscript_tx.analysis.call_graph import find_public_functions
from tvmscript_tx.ir.expr import GlobalVar
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.relax import Function
from tvmscript_tx.ir.traversal import find
from tvmscript_tx.passes import Pass, PassContext, module_pass
from tvmscript_tx.relax.analysis.variables import defined_symbolic_vars
from tvmscript_tx.relax.rewriting import rewrite_functions
from tvmscript_tx.relax.substitution import BindingError, bind_params, bind_symbolic_vars


def BindParams(func_name: str, params: Mapping[Any, object]) -> Pass:
    """Replaces parameters of one function, given by name or as variables, with constants."""
    given = dict(params)

    def transform(module: IRModule, context: PassContext) -> IRModule:
        key = find_public_functions(module).get(func_name, func_name)
        return _check_callers(module, rewrite_functions(module, lambda each: bind_params(each, given), key))

    return module_pass(transform, name="BindParams")


def BindSymbolicVars(binding_map: Mapping[Any, object], func_name: str | None = None) -> Pass:
    """Gives values to symbolic sizes, by name or as variables: in one function, or in each that has them."""
    given = dict(binding_map)

    def transform(module: IRModule, context: PassContext) -> IRModule:
        unused = dict.fromkeys(given)

        def bind(function: Function) -> Function:
            keys = {key for var in defined_symbolic_vars(function) for key in (var, var.name)}
            own = {key: value for key, value in given.items() if func_name or key in keys}
            for key in own:
                unused.pop(key, None)
            return bind_symbolic_vars(function, own)

        result = rewrite_functions(module, bind, func_name)
        if names := [getattr(key, "name", key) for key in unused]:
            raise BindingError("unknown-name", f"no function has the symbolic size `{names[0]}`")
        return _check_callers(module, result)

    return module_pass(transform, opt_level=1, name="BindSymbolicVars")


def _check_callers(before: IRModule, after: IRModule) -> IRModule:
    """`after`, unless it names a function that has lost a parameter."""
    for caller, function in after.functions.items():
        for callee in find(function, GlobalVar) if isinstance(function, Function) else ():
            old, new = before.functions.get(callee.name), after.functions.get(callee.name)
            if isinstance(old, Function) and isinstance(new, Function) and len(old.params) != len(new.params):
                message = f"`{caller}` calls `{callee.name}` with the parameters that are being bound"
                raise BindingError("wrong-arguments", message, "bind those of its caller", function.span)
    return after
