"""Passes over Relax functions: `relax.transform.FuseOps()` gives one. Each is imported on first use."""

from __future__ import annotations

from tvmscript_tx.ir.relax import Function
from tvmscript_tx.passes import function_pass_for
from tvmscript_tx.passes.discovery import export_passes
from tvmscript_tx.relax.transform.block_pass import dataflowblock_pass as dataflowblock_pass

function_pass = function_pass_for(Function)
"""Makes a pass of `transform(function, module, context)`, which is given each Relax function."""

__getattr__, __dir__ = export_passes(__name__)
