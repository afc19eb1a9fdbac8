"""TVM's Python interface, in the spellings of 0.21, 0.27 and later.

These modules hold spellings only: each names things that the compiler's packages define. See `_names.Names`.
"""

from tvmscript_tx.tvm import _importing  # noqa: F401  It finds the submodules that are not files.
from tvmscript_tx.tvm._names import Names

__getattr__ = Names(
    globals(),
    {
        "": "__version__",
        "dialects.tir.helpers": "DataType DataTypeCode",
        "ir.function": "IRModule",
        "tvm.ir": "instrument transform",
        "tvm.tir": "tirx=. s_tir=.",
    },
)
