"""`tvm.relax.frontend`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(globals(), {"relax.weights": "detach_params"}, merged="common")
