"""`tvm_tirx.script`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(globals(), {"script": "tirx=tvm_tirx", "tvm.script": "*"}, merged="parser")
