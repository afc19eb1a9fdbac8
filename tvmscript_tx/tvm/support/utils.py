"""`tvm.support.utils`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(globals(), {"testing.folders": "TempDirectory tempdir=TempDirectory"})
