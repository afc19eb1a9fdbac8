"""Passes over TensorIR: `tir.transform.Simplify()` gives one. Each is imported on first use."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tvmscript_tx.ir.function import PrimFunc
from tvmscript_tx.passes import function_pass_for
from tvmscript_tx.passes.discovery import export_passes

if TYPE_CHECKING:
    from tvmscript_tx.tir.transform.catalogue import *  # noqa: F403

prim_func_pass = function_pass_for(PrimFunc)
"""Makes a pass of `transform(function, module, context)`, which is given each TensorIR function."""

__getattr__, __dir__ = export_passes(__name__, usual="catalogue")
