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
    },
    merged="container executable module ndarray relax_vm vm",
)
