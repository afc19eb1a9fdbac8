"""`tvm.topi`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(globals(), {"relax.topi": "*"}, merged="broadcast math reduction tensor transform")
