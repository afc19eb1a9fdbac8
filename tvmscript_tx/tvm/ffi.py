"""`tvm_ffi`, and `tvm.ffi`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(
    globals(),
    {
        "ir.equality": "structural_equal structural_hash",
        "ir.structural": "WalkResult structural_map structural_walk",
    },
)
