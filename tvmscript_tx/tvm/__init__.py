"""TVM's Python interface, in the spellings of 0.21, 0.27 and later.

These modules hold spellings only: each names things that the compiler's packages define. See `_names.Names`.
"""

from tvmscript_tx.tvm import _importing  # noqa: F401  It finds the submodules that are not files.
from tvmscript_tx.tvm._names import Names

__version__ = "0.27.0+tvmscript.tx"
"""The release of TVM whose behaviour this follows, for programs that choose a spelling by it."""

__getattr__ = Names(
    globals(),
    {
        "dialects.tir.helpers": "DataType DataTypeCode",
        "driver.executable": "build compile",
        "ir": "IRModule Object=Node",
        "runtime.devices": "cpu cuda device device_from_target=device ext_dev hexagon metal opencl rocm "
        "vpi vulkan webgpu",
        "runtime.functions": "get_global_func register_func=register_global_func register_global_func",
        "tvm.arith": "sym=.",
        "tvm.error": "TVMError base=.",
        "tvm.ffi": "_ffi=.",
        "tvm.runtime": "nd=.",
        "tvm.support": "contrib=.",
        "tvm.ir": "instrument transform",
        "tvm.tir": "tirx=. s_tir=.",
    },
    merged="driver",
)
