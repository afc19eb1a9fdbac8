"""`tvm.transform`: passes of any dialect."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(
    globals(),
    {
        "passes": "ModulePass=Pass Pass PassContext PassInfo Sequential module_pass",
        "passes.builtin_instruments": "PrintIR",
    },
)
