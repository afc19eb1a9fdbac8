"""`tvm.relax.testing.nn`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(globals(), {"testing.layers": "*"})
