"""`tvm.relax.utils`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(
    globals(),
    {"relax.convert": "convert_to_expr=to_expr", "relax.substitution": "copy_with_new_vars"},
)
