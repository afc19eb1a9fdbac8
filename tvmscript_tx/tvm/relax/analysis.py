"""`tvm.relax.analysis`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(
    globals(),
    {
        "relax.analysis": "* definable_tir_vars_in_struct_info=definable_tir_vars_in_type "
        "derive_call_ret_struct_info=derive_call_ret_type struct_info_base_check=type_base_check "
        "struct_info_lca=type_lca tir_vars_in_struct_info=tir_vars_in_type check_well_formed=well_formed",
        "relax.analysis.well_formedness": "well_formed=assert_well_formed",
    },
    merged="analysis",
)
