"""Passes over Relax functions: `relax.transform.FoldConstant()` gives one.

A pass is a capitalised function or class in any module of this folder, and is imported on first use. The
module that is named after it (`fold_constant.py`) is tried first.
"""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from tvmscript_tx.ir.relax import Function
from tvmscript_tx.passes import function_pass_for
from tvmscript_tx.relax.transform.block_pass import dataflowblock_pass as dataflowblock_pass

function_pass = function_pass_for(Function)
"""Makes a pass of `transform(function, module, context)`, which is given each Relax function."""


def _find_definitions(wanted: str = "") -> Iterator[tuple[str, object]]:
    stems = [each.name for each in iter_modules(__path__)]
    for stem in sorted(stems, key=lambda stem: stem.replace("_", "") != wanted.lower()):
        module = import_module(f"{__name__}.{stem}")
        for name, value in list(vars(module).items()):
            if name[0].isupper() and getattr(value, "__module__", None) == module.__name__:
                yield name, value


def __getattr__(wanted: str) -> Any:
    for name, value in _find_definitions(wanted) if wanted[:1].isupper() else ():
        if name == wanted:
            globals()[name] = value
            return value
    raise AttributeError(f"`relax.transform` has no `{wanted}`", name=wanted, obj=import_module(__name__))


def __dir__() -> list[str]:
    return sorted({"dataflowblock_pass", "function_pass", *(name for name, _ in _find_definitions())})
