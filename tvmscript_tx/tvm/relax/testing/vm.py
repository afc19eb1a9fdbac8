"""`tvm.relax.testing.vm`. It is not lazy, because programs import it for the functions that it registers."""

from tvmscript_tx.testing.virtual_machine import check_saved_func

__all__ = ["check_saved_func"]
