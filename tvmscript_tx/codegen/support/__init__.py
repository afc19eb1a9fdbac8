"""The support library: the services that generated code calls."""

from __future__ import annotations

from tvmscript_tx.codegen import abi
from tvmscript_tx.codegen.module import ModuleText
from tvmscript_tx.codegen.support.heap import define_heap
from tvmscript_tx.codegen.support.pool import define_pool
from tvmscript_tx.codegen.target import Target

SERVICES = (abi.PARALLEL_FOR, abi.ALLOCATE, abi.RELEASE)


def services(target: Target) -> ModuleText:
    """A module that defines `SERVICES`."""
    module = ModuleText(target)
    define_pool(module)
    define_heap(module)
    return module
