"""`tvm.tir.schedule` and `tvm.s_tir.schedule`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(
    globals(),
    {"ir": "ExprRV=Expr", "tir.schedule": "* SBlockRV=BlockRV", "tir.schedule.cursor": "StmtSRef=Cursor"},
    merged="instruction schedule state trace",
)
