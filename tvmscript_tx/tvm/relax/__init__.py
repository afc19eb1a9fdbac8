"""`tvm.relax`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(
    globals(),
    {
        "relax": "*",
    },
    merged="block_builder expr struct_info ty type",
)
