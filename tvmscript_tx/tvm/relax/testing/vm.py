"""`tvm.relax.testing.vm`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(globals(), {"testing.virtual_machine": "check_saved_func"})
__getattr__("check_saved_func")  # Now, as programs import this module for the functions that it registers.
