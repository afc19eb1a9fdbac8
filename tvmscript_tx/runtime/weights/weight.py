"""One weight, whose bytes are read only when they are needed."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from io import BufferedRandom, BufferedReader
from threading import Lock
from typing import IO, NamedTuple, TypeVar

import numpy as np

from tvmscript_tx.errors import InputError
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.relax import Constant
from tvmscript_tx.runtime.relax.values import Array, allocate, as_array, numpy_dtype, our_dtype
from tvmscript_tx.target.host import usable_cores

_T = TypeVar("_T")
_R = TypeVar("_R")
WORTH_THREADS = 16 << 20  # Bytes.


class Weight(NamedTuple):
    shape: tuple[int, ...]
    dtype: DType
    read_into: Callable[[memoryview], None]
    """Writes the elements, row-major, to `size` bytes."""
    identity: str = ""
    """Differs wherever the elements might. Only a weight that has one may be compiled with."""

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.bytes

    def read(self) -> Array:
        """A new array."""
        array = allocate(self.shape, numpy_dtype(self.dtype))
        self.read_into(array.reshape(-1).view(np.uint8).data)
        return array


def weight_of_bytes(content: bytes, shape: tuple[int, ...], dtype: DType, identity: str) -> Weight:
    def read_into(target: memoryview) -> None:
        target[:] = content

    return Weight(shape, dtype, read_into, identity)


def weight_of_constant(constant: Constant) -> Weight:
    return weight_of_bytes(*constant.data, constant.digest)


def read_region(file: IO[bytes], lock: Lock, offset: int, target: memoryview) -> None:
    """Fill `target` from `offset` on. `lock` guards the file's position."""
    if hasattr(file, "read_at"):  # It needs no position.
        file.read_at(offset, target)
        return
    while len(target):
        # A forked process shares the position of a file of the system's.
        if hasattr(os, "preadv") and isinstance(file, BufferedReader | BufferedRandom):
            count = os.preadv(file.fileno(), [target], offset)
        else:
            with lock:
                file.seek(offset)
                count = file.readinto(target)  # type: ignore[attr-defined]
        if not count:
            raise EOFError("it is cut short")
        target, offset = target[count:], offset + count


def map_in_threads(read: Callable[[_T], _R], tasks: Sequence[_T], size: int) -> list[_R]:
    """The results of `tasks`, which together read `size` bytes."""
    if size < WORTH_THREADS:
        return [*map(read, tasks)]
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(min(usable_cores(), 4)) as pool:
        return [*pool.map(read, tasks)]


def tensor_dtype(name: str, dtype: np.dtype[np.generic]) -> DType:
    """The dtype of the weight `name`, whose array has `dtype` in either byte order."""
    if (ours := our_dtype(dtype if dtype.isnative else dtype.newbyteorder("="))) is None:
        raise InputError(f"the weight `{name}` has the dtype {dtype}, which no tensor has")
    return ours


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
    shape, dtype = array.shape, tensor_dtype(name, array.dtype)

    def read_into(target: memoryview) -> None:
        np.copyto(np.frombuffer(target, numpy_dtype(dtype)).reshape(shape), array)

    return Weight(shape, dtype, read_into)
