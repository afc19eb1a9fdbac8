"""Passes: named functions from a module to a module, and the context in which they run."""

from tvmscript_tx.passes.base import Pass, PassInfo, Sequential, function_pass_for, module_pass
from tvmscript_tx.passes.context import PassContext
from tvmscript_tx.passes.instrument import PassInstrument, pass_instrument

__all__ = [
    "Pass",
    "PassContext",
    "PassInfo",
    "PassInstrument",
    "Sequential",
    "function_pass_for",
    "module_pass",
    "pass_instrument",
]
