"""`tvm.relax.dpl`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(
    globals(), {"relax.dpl": "* StructInfoPattern=TypePattern"}, merged="context pattern rewrite"
)
