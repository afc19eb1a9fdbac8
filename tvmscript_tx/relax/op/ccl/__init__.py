"""The operators of `R.ccl`."""

from tvmscript_tx.relax.op.registry import export_operators

__getattr__, __dir__ = export_operators(__name__)
