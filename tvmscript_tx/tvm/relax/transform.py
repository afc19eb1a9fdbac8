"""`tvm.relax.transform`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(
    globals(), {"driver.named_pipelines": "FoldConstant", "relax.transform": "*"}, merged="transform"
)
