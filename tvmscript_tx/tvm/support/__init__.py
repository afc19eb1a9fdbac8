"""`tvm.support`, and `tvm.contrib`, from which it took its modules."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(globals(), {})
