"""The operators of `R.vision`."""

from tvmscript_tx.relax.op.exports import export_operators

__getattr__, __dir__ = export_operators(__name__, "vision")
