"""`tvm.relax.frontend.nn`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(globals(), {"nn": "*", "nn.op": "*"}, merged="core exporter modules subroutine visitor")
