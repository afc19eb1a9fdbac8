"""`tvm.error`, and classic `tvm.base`. Schedules and calls raise subclasses of `RuntimeError`, as in TVM."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(
    globals(),
    {
        "diagnostics": "DiagnosticError=ScriptError",
        "builtins": "InternalError=RuntimeError TVMError=RuntimeError",
    },
)
