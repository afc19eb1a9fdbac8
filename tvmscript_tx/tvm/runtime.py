"""`tvm.runtime`, and classic `tvm.nd`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(
    globals(),
    {
        "dialects.tir.constructors": "const",
        "dialects.tir.helpers": "DataType DataTypeCode convert",
        "driver.executable": "Executable",
        "driver.virtual_machine": "VirtualMachine",
        "ir": "Object=Node",
        "loading.executables": "load_module",
        "runtime.devices": "Device cpu cuda device device_from_target=device enabled=is_enabled metal opencl "
        "rocm vulkan",
        "runtime.functions": "PackedFunc",
        "runtime.module": "BenchmarkResult Module",
        "relax.interpreter": "Shape=ShapeValue ShapeTuple=ShapeValue",
        "runtime.tensor": "NDArray=Tensor Tensor array=tensor empty from_dlpack tensor",
        "runtime.weights.param_dict": "load_param_dict load_param_dict_from_file save_param_dict "
        "save_param_dict_to_file",
    },
    merged="container executable module ndarray relax_vm vm",
)
