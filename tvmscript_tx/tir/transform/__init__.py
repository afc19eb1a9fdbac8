"""The passes on TensorIR. `catalogue` defines them, and is imported when the first one is asked for."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tvmscript_tx.tir.transform.catalogue import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        # `from ... import submodule` asks here first, and must not load every pass.
        if name[0].isupper() or name == "prim_func_pass":
            catalogue = import_module(f"{__name__}.catalogue")
            if hasattr(catalogue, name):
                return getattr(catalogue, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
