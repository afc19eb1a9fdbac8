"""`tvm.relax.transform`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(globals(), {"relax.transform": "*"}, merged="transform")
