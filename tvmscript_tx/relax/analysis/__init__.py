"""What a pass asks of a function, and how it tidies up. Each name is imported on first use."""

from importlib import import_module
from typing import Any

_HOMES = {
    "dead_code": "remove_all_unused",
    "effects": "contains_impure_call",
    "recursion": "detect_recursion",
    "reshape_pattern": "has_reshape_pattern",
    "type_analysis": "BaseCheckResult collect_non_negative_expressions definable_tir_vars_in_type "
    "derive_call_ret_type erase_to_well_defined get_static_type tir_vars_in_type type_base_check type_lca",
    "variables": "all_global_vars all_vars bound_vars computable_at_compile_time defined_symbolic_vars "
    "free_symbolic_vars free_vars get_var2val name_to_binding post_order_visit udchain used_vars",
    "well_formedness": "check_well_formed well_formed",
}
__all__ = sorted(name for names in _HOMES.values() for name in names.split())


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"`relax.analysis` has no `{name}`", name=name, obj=import_module(__name__))


def __dir__() -> list[str]:
    return __all__
