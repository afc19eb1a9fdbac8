"""The package `tvm_tirx`: `tvm`, with the newest rules for `T`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(globals(), {"tvm.script._tirx": "script=.", "tvm": "*"})
