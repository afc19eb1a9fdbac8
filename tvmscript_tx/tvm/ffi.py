"""`tvm_ffi`, and `tvm.ffi`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(
    globals(),
    {
        "builtins": "Array=tuple",
        "ir": "Object=Node",
        "ir.equality": "structural_equal structural_hash",
        "ir.structural": "WalkResult structural_map structural_walk",
        "runtime.devices": "Device cpu device",
        "runtime.functions": "Function=PackedFunc get_global_func list_global_func_names "
        "register_func=register_global_func register_global_func remove_global_func",
        "tvm.runtime": "Module Shape Tensor convert dtype=DataType from_dlpack load_module",
    },
    merged="registry",
)
