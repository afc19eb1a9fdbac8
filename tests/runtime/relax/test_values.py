"""What a Relax function takes as a tensor, and the scalars that Python computes for it."""

import ctypes

import ml_dtypes
import numpy as np
import pytest

import tvmscript_tx as tx
from tvmscript_tx.ir.dtype import DType

_CAPSULE_POINTER = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_TYPE_CODE_OFFSET = 20


class NarrowTensor:
    """A DLPack producer of a dtype that NumPy does not export."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, **options):
        capsule = self.array.view(f"u{self.array.itemsize}").__dlpack__()
        code = ctypes.c_uint8.from_address(_CAPSULE_POINTER(capsule, b"dltensor") + _TYPE_CODE_OFFSET)
        code.value = DType(self.array.dtype.name).type_code
        return capsule


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn"])
def test_narrow_floats_arrive_through_dlpack(dtype):
    script = f'@R.function\ndef main(x: R.Tensor(("n", 2), "{dtype}")):\n    return R.astype(x, "float32")'
    widen = tx.compile(tx.parse(script))
    x = np.array([[1.5, -2], [3, 0.25]], getattr(ml_dtypes, dtype))
    for rows in x, x, x[1:], x[:0]:
        assert widen(NarrowTensor(rows)).tolist() == rows.astype("float32").tolist()
    with pytest.raises(ValueError, match="compact"):
        widen(NarrowTensor(x.T))


def test_scalars_shift_and_convert_as_in_native_code():
    script = """
@R.function
def main(k: T.int64, x: T.float32):
    return k << k, k >> -k, T.Cast("int8", x)
"""
    main = tx.compile(tx.parse(script))
    assert main(65, 1e9) == (0, 0, 127)
    assert main(-1, float("nan")) == (0, -1, 0)
