"""`tvm.topi.nn`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(globals(), {"relax.topi.nn": "*"}, merged="elemwise pooling")
