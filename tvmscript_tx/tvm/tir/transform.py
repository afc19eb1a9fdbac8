"""`tvm.tir.transform`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(globals(), {"passes": "PrimFuncPass=Pass", "tir.prim_func_pass": "prim_func_pass"})
