"""Puts functions that were assembled from nodes into normal form."""

from __future__ import annotations

from tvmscript_tx.passes import Pass, module_pass
from tvmscript_tx.relax.rewriting import rewrite_functions


def Normalize() -> Pass:
    """Binds each nested call to a variable, and infers the types that are missing."""
    # The builder normalises every function that it is given.
    return module_pass(lambda module, context: rewrite_functions(module, lambda each: each), 1, "Normalize")
