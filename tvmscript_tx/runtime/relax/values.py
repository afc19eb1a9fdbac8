"""Values as a running Relax function holds them: NumPy arrays, numbers, shapes, tuples and callables."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Iterator, Sequence
from ctypes import addressof, c_char, c_int64, string_at
from functools import cache
from types import SimpleNamespace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.errors import InputError
from tvmscript_tx.ir.dtype import FLOAT_FORMATS, DType
from tvmscript_tx.ir.packed import CPU_DEVICES, Flag, dtype_code
from tvmscript_tx.ir.relax import Constant
from tvmscript_tx.runtime.arguments import convert

Array: TypeAlias = NDArray[np.generic]

_ALIGNMENT = 64
_PACKED_ARGUMENT = struct.Struct("iIP")
_DL_TENSOR = struct.Struct("PiiiIPPQ")


@cache
def numpy_dtype(dtype: DType) -> np.dtype[np.generic]:
    if dtype in np.sctypeDict:
        return np.dtype(str(dtype))
    try:
        import ml_dtypes

        found: np.dtype[np.generic] = np.dtype(getattr(ml_dtypes, dtype))
    except ImportError:
        raise InputError(f"an array of {dtype} needs ml_dtypes: install tvmscript-tx[dtypes]") from None
    except AttributeError:
        raise InputError(f"NumPy has no arrays of {dtype}") from None
    return found


@cache
def our_dtype(dtype: np.dtype[np.generic]) -> DType | None:
    """None for a dtype that no tensor has."""
    try:
        ours = DType(dtype.name)
    except Mistake:
        return None
    return ours if dtype.isnative and ours.bits == 8 * dtype.itemsize else None


def allocate(shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Array:
    """An uninitialised array that starts on a cache line."""
    if min(shape, default=0) < 0:
        raise ValueError(f"a tensor cannot have the shape {shape}")
    memory, offset = allocate_bytes(math.prod(shape) * dtype.itemsize)
    return np.ndarray(shape, dtype, memory, offset)


def allocate_bytes(size: int) -> tuple[Array, int]:
    """Memory with room for `size` bytes from its first cache line on, and the offset of that line."""
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    return memory, -addressof(c_char.from_buffer(memory.data)) % _ALIGNMENT  # `memory.ctypes` is much slower.


def view_memory(memory: Array, offset: int, shape: Sequence[int], dtype: np.dtype[np.generic]) -> Array:
    if offset < 0 or min(shape, default=0) < 0 or offset + math.prod(shape) * dtype.itemsize > memory.nbytes:
        raise ValueError(
            f"{dtype} of shape {tuple(shape)} does not fit at byte {offset} of {memory.nbytes} bytes"
        )
    return np.ndarray(shape, dtype, memory.reshape(-1).view(np.uint8), offset)


def copy_array(array: Array) -> Array:
    result = allocate(array.shape, array.dtype)
    result[...] = array
    return result


def constant_array(constant: Constant) -> Array:
    """The constant's own bytes, read-only."""
    content, shape, dtype = constant.data
    return np.frombuffer(content, numpy_dtype(dtype)).reshape(shape)


def as_array(value: object) -> Array | None:
    """An array over the memory of a NumPy array or of a DLPack producer; None for any other value."""
    if isinstance(value, np.ndarray):
        return value
    if not hasattr(value, "__dlpack__"):
        return None
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError):
        if (narrow := _import_narrow_floats(value)) is None:
            raise
        return narrow


def _import_narrow_floats(producer: object) -> Array | None:
    """The array of a DLPack tensor of bfloat16 or float8, which NumPy does not import."""
    argument = convert(producer)
    _, flags, address = _PACKED_ARGUMENT.unpack(argument)
    fields = _DL_TENSOR.unpack(string_at(address, _DL_TENSOR.size))
    data, device, _, ndim, code, shape, strides, offset = fields
    dtype = next((each for each in map(DType, FLOAT_FORMATS) if dtype_code(each) == code), None)
    if dtype is None or dtype.bits not in (8, 16) or device not in CPU_DEVICES:
        return None
    integers = c_int64 * ndim
    interface = {
        "version": 3,
        "typestr": f"=u{dtype.bytes}",
        "data": ((data or address) + offset, bool(flags & Flag.READ_ONLY)),  # An empty tensor may have none.
        "shape": tuple(integers.from_address(shape)),
        "strides": tuple(each * dtype.bytes for each in integers.from_address(strides)) if strides else None,
    }
    # The array keeps this object alive, and with it the producer's memory.
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=argument)).view(numpy_dtype(dtype))


def _owners(values: Iterable[object]) -> Iterator[int]:
    for value in values:
        if isinstance(value, np.ndarray):
            while isinstance(value.base, np.ndarray):
                value = value.base
            yield id(value)
        elif isinstance(value, tuple):
            yield from _owners(value)


def detach_result(result: object, arguments: Iterable[object]) -> object:
    """`result` with plain tuples, and with arrays that share no memory with `arguments` or one another."""
    taken = set(_owners(arguments))

    def own(value: object) -> object:
        if isinstance(value, tuple):
            return tuple(map(own, value))
        if not isinstance(value, np.ndarray):
            return value
        (owner,) = _owners([value])
        if owner in taken or not value.flags.writeable:
            return copy_array(value)
        taken.add(owner)
        return value

    return own(result)
