"""Each of Relax's operators as a function of nodes, by its name in a script: `op.add`, `op.nn.relu`."""

from tvmscript_tx.relax.op.registry import export_operators

__getattr__, __dir__ = export_operators(__name__)
