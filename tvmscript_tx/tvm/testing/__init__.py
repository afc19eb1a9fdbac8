"""`tvm.testing`. It is a pytest plugin too, as in `pytest -p tvm.testing`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(
    globals(),
    {"testing.before_after": "CompareBeforeAfter", "testing.helpers": "*", "testing.machine": "env=."},
    merged="plugin utils",
)
