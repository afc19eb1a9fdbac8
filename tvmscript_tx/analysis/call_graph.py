"""Which functions of a module call which."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tvmscript_tx.ir.expr import GlobalVar, StringImm
from tvmscript_tx.ir.function import BaseFunc, IRModule
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.operators import Op
from tvmscript_tx.ir.relax import ExternFunc
from tvmscript_tx.ir.traversal import find

_REFERENCES: Any = GlobalVar | StringImm | ExternFunc | Op


def find_public_functions(module: IRModule) -> dict[str, str]:
    """The name in `module` of the function that has each `global_symbol`."""
    symbols = ((function.attrs.get("global_symbol"), key) for key, function in module.functions.items())
    return {str(getattr(symbol, "value", symbol)): key for symbol, key in symbols if symbol is not None}


def list_references(function: BaseFunc) -> tuple[Node, ...]:
    """Whatever in `function` may name something outside it. A function is searched once."""
    if (known := getattr(function, "_references", None)) is None:
        found = find(function, _REFERENCES)
        remember_references(function, known := tuple(dict.fromkeys(found)))
    return known


def remember_references(function: BaseFunc, references: tuple[Node, ...]) -> None:
    object.__setattr__(function, "_references", references)


def find_reachable(module: IRModule, keys: Iterable[str]) -> dict[str, BaseFunc]:
    """The functions `keys` and all that they refer to, directly or by symbol, in the module's order."""
    functions, public = module.functions, find_public_functions(module)
    pending, reached = list(keys), set()
    while pending:
        if (key := pending.pop()) in functions and key not in reached:
            reached.add(key)
            for node in list_references(functions[key]):
                if isinstance(node, GlobalVar):
                    pending.append(node.name)
                elif isinstance(node, StringImm) and node.value in public:  # As in `call_extern`.
                    pending.append(public[node.value])
                elif isinstance(node, ExternFunc) and node.global_symbol in public:
                    pending.append(public[node.global_symbol])
    return {key: function for key, function in functions.items() if key in reached}
