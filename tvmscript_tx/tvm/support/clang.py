"""`tvm.support.clang`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(globals(), {"driver.imported_code": "create_llvm"})
