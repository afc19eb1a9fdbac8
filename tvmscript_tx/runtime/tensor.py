"""`Tensor`, the array that TVM programs pass around: a compact NumPy array behind TVM's methods."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any, SupportsIndex, cast

import numpy as np

from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.runtime.devices import Device, cpu, require_cpu
from tvmscript_tx.runtime.relax.values import Array, allocate, as_array, numpy_dtype, our_dtype


class Tensor:
    """Make one with `tensor`, `empty` or `from_dlpack`. Vector lanes are the last axis of `array`."""

    __slots__ = ("__weakref__", "array", "dtype")

    def __init__(self, array: Array, dtype: DType | None = None) -> None:
        if (dtype := dtype or our_dtype(array.dtype)) is None:
            raise ValueError(f"a tensor cannot hold elements of {array.dtype}")
        self.array, self.dtype = array, dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape[:-1] if self.dtype.is_vector else self.array.shape

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""
        return tuple(stride // self.dtype.bytes for stride in self.array.strides[: self.ndim])

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def device(self) -> Device:
        return cpu()

    def size(self, axis: int) -> int:
        return self.shape[axis]

    def numel(self) -> int:
        return self.array.size // self.dtype.lanes

    def data_ptr(self) -> int:
        return self.array.ctypes.data

    def is_contiguous(self) -> bool:
        return self.array.flags.c_contiguous

    def same_as(self, other: object) -> bool:
        """Whether both are the same elements in memory. So is `==`, as in TVM."""
        return isinstance(other, Tensor) and self._place() == other._place()

    def _place(self) -> tuple[object, ...]:
        return self.data_ptr(), self.shape, self.dtype

    def __eq__(self, other: object) -> bool:
        return self.same_as(other)

    def __hash__(self) -> int:
        return hash(self._place())

    def numpy(self) -> Array:
        """A copy. `np.from_dlpack(tensor)` is a view."""
        return self.array.copy()

    def copyfrom(self, source_array: object) -> Tensor:
        """Overwrite the elements with those of an array of the same shape."""
        source = np.asarray(source_array)
        if source.shape != self.array.shape:
            raise ValueError(f"an array of shape {source.shape} cannot fill one of shape {self.array.shape}")
        self.array[...] = source
        return self

    def copyto(self, target: Tensor | Device) -> Tensor:
        if not isinstance(target, Tensor):
            target = empty(self.shape, self.dtype, target)
        return target.copyfrom(self)

    def __setitem__(self, key: object, value: object) -> None:
        if not isinstance(key, slice) or key != slice(None):
            raise ValueError("a tensor is assigned as a whole, as in `x[:] = values`")
        self.copyfrom(value)

    def _create_view(
        self, shape: Iterable[SupportsIndex], dtype: object = None, relative_byte_offset: int = 0
    ) -> Tensor:
        """The same memory with another shape or dtype. The name is TVM's."""
        own = self.dtype if dtype is None else _as_dtype(dtype)
        memory = self.array.reshape(-1).view(np.uint8)
        return Tensor(
            np.ndarray(_with_lanes(shape, own), numpy_dtype(own.element), memory, relative_byte_offset), own
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.array, dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> object:
        return cast(Any, self.array).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0

    def to_dlpack(self) -> object:
        return self.__dlpack__()

    def __str__(self) -> str:
        return str(self.array)

    def __repr__(self) -> str:
        return f"<Tensor shape={self.shape}, {self.device}>\n{self.array!r}"


def empty(
    shape: Iterable[SupportsIndex] | SupportsIndex, dtype: object = "float32", device: Device | None = None
) -> Tensor:
    """A tensor whose elements are not initialised."""
    require_cpu(device)
    own = _as_dtype(dtype)
    sizes = [shape] if isinstance(shape, int | np.integer) else shape
    return Tensor(allocate(_with_lanes(sizes, own), numpy_dtype(own.element)), own)  # type: ignore[arg-type]


def tensor(arr: object, device: Device | None = None) -> Tensor:
    """A tensor that holds a copy of `arr`."""
    if isinstance(arr, Tensor):
        return arr.copyto(device or cpu())
    source = np.asarray(arr)
    return empty(source.shape, Tensor(np.empty(0, source.dtype.newbyteorder("="))).dtype, device).copyfrom(
        source
    )


class _Capsule:
    """A bare DLPack capsule, as a producer."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: object) -> object:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0


def from_dlpack(ext_tensor: object) -> Tensor:
    """A tensor over the memory of a DLPack producer or capsule."""
    if isinstance(ext_tensor, Tensor):
        return ext_tensor
    array = as_array(_Capsule(ext_tensor) if type(ext_tensor).__name__ == "PyCapsule" else ext_tensor)
    if array is None:
        raise TypeError(f"a {type(ext_tensor).__name__} has no `__dlpack__`; `tensor(value)` copies it")
    if not array.flags.c_contiguous:
        raise ValueError("only a contiguous array can be shared; `tensor(value)` copies any other")
    return Tensor(array)


def wrap_arrays(value: object) -> object:
    """A value of the executor as a TVM program takes it: with tensors for arrays, also in tuples."""
    if isinstance(value, np.ndarray):
        return Tensor(value)
    return tuple(map(wrap_arrays, value)) if type(value) is tuple else value


def unwrap_arrays(value: object) -> object:
    if type(value) is Tensor:
        return value.array
    return tuple(map(unwrap_arrays, value)) if type(value) is tuple or type(value) is list else value


def _as_dtype(dtype: Any) -> DType:
    return DType(dtype if isinstance(dtype, str) else np.dtype(dtype).name)


def _with_lanes(shape: Iterable[SupportsIndex], dtype: DType) -> tuple[int, ...]:
    return (*map(operator.index, shape), *[dtype.lanes] * dtype.is_vector)
