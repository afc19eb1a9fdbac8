"""`tvm.instrument`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(
    globals(),
    {
        "passes": "PassInstrument pass_instrument",
        "passes.builtin_instruments": "PassTimingInstrument PrintAfterAll PrintBeforeAll",
    },
)
