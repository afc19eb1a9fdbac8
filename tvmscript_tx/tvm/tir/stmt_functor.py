"""`tvm.tir.stmt_functor`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(
    globals(), {"tir.stmt_functor": "ir_transform post_order_visit pre_order_visit renew_defs substitute"}
)
