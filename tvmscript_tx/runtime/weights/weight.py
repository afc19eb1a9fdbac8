"""One weight, whose bytes are read only when they are needed."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tvmscript_tx.errors import InputError
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.relax import Constant
from tvmscript_tx.runtime.relax.values import Array, allocate, as_array, numpy_dtype, our_dtype


class Weight(NamedTuple):
    shape: tuple[int, ...]
    dtype: DType
    read_into: Callable[[memoryview], None]
    """Writes the elements, row-major, to `size` bytes."""

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.bytes

    def read(self) -> Array:
        """A new array."""
        array = allocate(self.shape, numpy_dtype(self.dtype))
        self.read_into(array.reshape(-1).view(np.uint8).data)
        return array

    def snapshot(self) -> Weight:
        """A weight that stays as this one is now."""
        content = bytearray(self.size)
        self.read_into(memoryview(content))
        return weight_of_bytes(content, self.shape, self.dtype)


def weight_of_bytes(content: bytes | bytearray | memoryview, shape: tuple[int, ...], dtype: DType) -> Weight:
    def read_into(target: memoryview) -> None:
        target[:] = content

    return Weight(shape, dtype, read_into)


def weight_of_constant(constant: Constant) -> Weight:
    return weight_of_bytes(*constant.data)


def weight_of_array(name: str, value: object) -> Weight:
    """It reads what `value` holds at that later time. Any strides and either byte order will do."""
    if isinstance(value, Constant):
        return weight_of_constant(value)
    if getattr(value, "requires_grad", False):  # PyTorch exports no parameter as it is.
        value = value.detach()  # type: ignore[attr-defined]
    array = as_array(value)
    if array is None and hasattr(value, "__array__"):
        array = np.asarray(value)
    if array is None:
        raise InputError(f"the weight `{name}` must be an array, not a {type(value).__name__}")
    native = array.dtype.newbyteorder("=") if not array.dtype.isnative else array.dtype
    if (dtype := our_dtype(native)) is None:
        raise InputError(f"the weight `{name}` has the dtype {array.dtype}, which no tensor has")
    shape = array.shape

    def read_into(target: memoryview) -> None:
        np.copyto(np.frombuffer(target, native).reshape(shape), array)

    return Weight(shape, dtype, read_into)
