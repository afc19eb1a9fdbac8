"""`tvm.tir.analysis`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(
    globals(),
    {
        "analysis.inspection": "estimate_tir_flops undefined_vars verify_well_formed",
        "ir.equality": "expr_deep_equal=structural_equal",
    },
)
