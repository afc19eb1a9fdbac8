"""`tvm.arith`, which became `tvm.sym`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(globals(), {"analysis.analyzer": "Analyzer ConstIntBound"}, merged="analyzer")
