"""`tvm.s_tir.schedule.testing`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(
    globals(), {"testing.schedules": "assert_structural_equal_ignore_global_symbol verify_trace_roundtrip"}
)
