"""`tvm.relax.frontend`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(globals(), {})
