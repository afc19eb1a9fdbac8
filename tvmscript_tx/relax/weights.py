"""The weights that an importer leaves in a module's attributes."""

from __future__ import annotations

from tvmscript_tx.ir.function import IRModule


def detach_params(mod: IRModule) -> tuple[IRModule, dict[str, list[object]]]:
    """`mod` without its functions' attribute `params`, and the arrays that it held for each."""
    holders = {str(name): each for name, each in mod.functions.items() if "params" in each.attrs}
    arrays = {name: list(each.attrs["params"]) for name, each in holders.items()}
    for name, values in arrays.items():
        if not all(hasattr(value, "__array__") for value in values):
            raise ValueError(f"the attribute `params` of `{name}` must be a list of arrays")
    return mod.with_functions({name: each.without_attr("params") for name, each in holders.items()}), arrays
