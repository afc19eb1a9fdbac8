"""`tvm.tir.transform`. Of the passes that lower, these are those that can run alone."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(
    globals(),
    {
        "passes": "PrimFuncPass=Pass",
        "tir.transform": "BF16ComputeLegalize RewriteUnsafeSelect Simplify StmtSimplify=Simplify UnrollLoop "
        "prim_func_pass",
    },
)
