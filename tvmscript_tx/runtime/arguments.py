"""Packs the arguments that the native entry does not know by itself. Judging them is the binder's job."""

from __future__ import annotations

import ctypes
import operator
import struct
import sys
from typing import TYPE_CHECKING, Protocol, SupportsFloat, SupportsIndex, runtime_checkable

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.packed import CPU_DEVICES, Flag, TypeIndex, dtype_code

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

TYPE_NUMBERS = 512


class KnownArrays(ctypes.Structure):
    """The arrays that the native entry may read directly. It starts empty, and `convert` adds to it."""

    _fields_ = (("array_type", ctypes.c_void_p), ("dtypes", ctypes.c_uint32 * TYPE_NUMBERS))


KNOWN_ARRAYS = KnownArrays()


class Packed(bytes):
    """The 16 bytes of one argument. It keeps alive whatever they point to."""

    owners: tuple[object, ...]


@runtime_checkable
class _DLPackProducer(Protocol):
    def __dlpack__(self, *, max_version: tuple[int, int] = ...) -> object: ...


def convert(value: object) -> Packed:
    """Any Python value as a packed argument, without copying an array."""
    if "numpy" in sys.modules:
        import numpy as np

        if isinstance(value, np.ndarray):
            return _array(value)
        if isinstance(value, np.generic):
            value = _python_number(value)
    if value is None:
        return _pack(TypeIndex.NONE, 0)
    if isinstance(value, ctypes.c_void_p):
        return _pack(TypeIndex.POINTER, value.value or 0)
    if isinstance(value, bool):
        return _pack(TypeIndex.BOOL, value)
    if isinstance(value, float):
        return _pack(TypeIndex.FLOAT, _float_bits(value))
    if isinstance(value, int):
        return _integer(int(value))
    if isinstance(value, _DLPackProducer):
        return _dlpack(value)
    if isinstance(value, SupportsIndex):
        return _integer(operator.index(value))
    return _pack(TypeIndex.OTHER, 0)


def _pack(type_index: int, bits: int, flags: int = 0, *owners: object) -> Packed:
    packed = Packed(struct.pack("iIQ", type_index, flags, bits % 2**64))
    packed.owners = owners
    return packed


def _float_bits(value: float) -> int:
    return int.from_bytes(struct.pack("d", value), sys.byteorder)


def _integer(value: int) -> Packed:
    if -(2**63) <= value < 2**64:
        return _pack(TypeIndex.INT, value, Flag.UNSIGNED if value >= 2**63 else 0)
    try:
        nearest = float(value)
    except OverflowError:
        nearest = float("inf" if value > 0 else "-inf")
    return _pack(TypeIndex.FLOAT, _float_bits(nearest), Flag.HUGE)


def _python_number(value: np.generic) -> object:
    dtype = value.dtype
    if dtype.kind in "biu":
        return value.item()
    is_float = dtype.kind == "f" or dtype.name.startswith(("bfloat", "float"))
    return float(value) if is_float and isinstance(value, SupportsFloat) else object()


def _dtype_code(dtype: np.dtype[np.generic]) -> int:
    """Zero for a dtype that no buffer has, or whose elements NumPy pads."""
    try:
        ours = DType(dtype.name)
    except Mistake:
        return 0
    return dtype_code(ours) if ours.bits == 8 * dtype.itemsize else 0


def _array(array: NDArray[np.generic]) -> Packed:
    dtype, data = array.dtype, array.ctypes.data
    code = KNOWN_ARRAYS.dtypes[dtype.num] if 0 <= dtype.num < TYPE_NUMBERS else 0
    if not code and (code := _dtype_code(dtype)):
        _teach_entry(array, code)
    size = dtype.itemsize or 1
    axes = list(zip(array.shape, array.strides, strict=True))
    flags = 0 if array.flags.writeable else Flag.READ_ONLY
    flags |= 0 if dtype.isnative else Flag.SWAPPED
    if array.size and any(stride % size for extent, stride in axes if extent > 1):
        flags |= Flag.FRACTIONAL_STRIDES
    numbers = (ctypes.c_int64 * (2 * len(axes)))(*array.shape, *(stride // size for _, stride in axes))
    shape = ctypes.addressof(numbers)
    # As in the native entry, a compact array has no strides: NumPy's are arbitrary on an axis of one.
    strides = 0 if array.flags.c_contiguous else shape + 8 * len(axes)
    fields = struct.pack("PiiiIPPQ", data, CPU_DEVICES[0], 0, len(axes), code, shape, strides, 0)
    tensor = (ctypes.c_uint64 * 6).from_buffer_copy(fields)
    return _pack(TypeIndex.TENSOR_POINTER, ctypes.addressof(tensor), flags, tensor, numbers, array)


def _teach_entry(array: NDArray[np.generic], code: int) -> None:
    """Let the native entry read arrays of this dtype, if their fields are where it looks for them."""
    import numpy as np

    def fields(of: object, layout: str) -> tuple[object, ...]:
        return struct.unpack(layout, ctypes.string_at(id(of) + object.__basicsize__, struct.calcsize(layout)))

    dtype = array.dtype
    data, ndim, _, _, _, descriptor, flags = fields(array, "PiPPPPi")
    _, _, _, order, _, number = fields(dtype, "Pcccci")
    found = (data, ndim, descriptor, flags, order, number)
    expected = (
        array.ctypes.data,
        array.ndim,
        id(dtype),
        array.flags.num,
        dtype.byteorder.encode(),
        dtype.num,
    )
    if found == expected and 0 <= dtype.num < TYPE_NUMBERS:
        KNOWN_ARRAYS.dtypes[dtype.num] = code
        KNOWN_ARRAYS.array_type = id(np.ndarray)


_CAPSULE_NAME = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_CAPSULE_POINTER = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_VERSIONED_HEADER = struct.Struct("IIPPQ")  # major, minor, manager, deleter, flags
_READ_ONLY_OR_COPIED = 0b11  # Writes to a copy would be lost.


def _dlpack(producer: _DLPackProducer) -> Packed:
    """Borrows the tensor. The capsule is never marked as used, so it frees the tensor when dropped."""
    try:
        capsule = producer.__dlpack__(max_version=(1, 0))
    except TypeError:  # The producer is older than DLPack 1.0.
        capsule = producer.__dlpack__()
    name = _CAPSULE_NAME(capsule)
    address = _CAPSULE_POINTER(capsule, name)
    if name == b"dltensor":
        return _pack(TypeIndex.TENSOR_POINTER, address, 0, capsule)
    if name == b"dltensor_versioned":
        major, _, _, _, marks = _VERSIONED_HEADER.unpack(ctypes.string_at(address, _VERSIONED_HEADER.size))
        if major == 1:
            flags = Flag.READ_ONLY if marks & _READ_ONLY_OR_COPIED else 0
            return _pack(TypeIndex.TENSOR_POINTER, address + _VERSIONED_HEADER.size, flags, capsule)
    raise TypeError(f"`{type(producer).__name__}.__dlpack__` gave no unused tensor of DLPack 0 or 1")
