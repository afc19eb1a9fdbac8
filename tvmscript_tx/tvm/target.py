"""`tvm.target`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(globals(), {"target.description": "Target TargetKind"}, merged="target")
