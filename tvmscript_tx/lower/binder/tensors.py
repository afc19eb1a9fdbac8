"""Unpacks a tensor and checks its header and its memory. Its sizes are left to `Sizes`.

Fields are read again wherever they are needed. Holding them from one phase to the next, for a hundred
tensors, would take LLVM's register allocator many seconds.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property

from tvmscript_tx.ir import build as b
from tvmscript_tx.ir.buffer import Buffer
from tvmscript_tx.ir.dtype import HANDLE, INT32, INT64, DType
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.intrinsics import ADD_BYTE_OFFSET, ISNULLPTR, REINTERPRET
from tvmscript_tx.ir.packed import CPU_DEVICES, TENSOR_OBJECT_HEADER, Flag, TypeIndex, dtype_code
from tvmscript_tx.ir.types import type_of_dtype
from tvmscript_tx.lower.binder.checks import Checks, field, is_one_of
from tvmscript_tx.lower.binder.sizes import Size


class Tensor:
    """The argument for a buffer. The lanes of a vector dtype are its last axis."""

    def __init__(self, checks: Checks, position: int, buffer: Buffer) -> None:
        """Check that the argument is a tensor. Only after `check_header` may its sizes be read."""
        self.position, self.buffer, self.name = position, buffer, buffer.name
        self._checks = checks
        self._element = buffer.dtype.element
        kind = self._let("type_index", checks.argument(position, "type_index", INT32))
        value = self._let("value", checks.argument(position, "value", HANDLE))
        is_tensor = is_one_of(kind, TypeIndex.TENSOR_POINTER, TypeIndex.TENSOR_OBJECT)
        checks.require_type(b.all_of([is_tensor, b.negation(b.call(ISNULLPTR, value))]), position, "Tensor")
        header = b.select(b.eq(kind, TypeIndex.TENSOR_OBJECT), b.const(TENSOR_OBJECT_HEADER, INT64), 0)
        self._handle = self._let("tensor", b.call(ADD_BYTE_OFFSET, value, header))

        lanes = buffer.dtype.lanes
        declared = (*buffer.shape, b.as_expr(lanes)) if lanes > 1 else buffer.shape
        self._shape = [self._item("shape", axis) for axis in range(len(declared))]
        self.extents = [
            Size(extent, self._shape[axis], f"{self.name}.shape[{axis}]", position)
            for axis, extent in enumerate(declared)
        ]
        self._first = b.call(ADD_BYTE_OFFSET, self._field("data", HANDLE), self._field("byte_offset", INT64))
        self._address = b.cast(b.call(REINTERPRET, self._first, ty=type_of_dtype(DType("uint64"))), INT64)

    def check_header(self) -> None:
        """Check the rank, the dtype and the device."""
        rank = len(self._shape)
        self._require(b.eq(self._field("ndim", INT32), rank), "Mismatched {}.ndim", str(rank))
        same = b.eq(self._field("dtype", DType("uint32")), dtype_code(self._element))
        self._require(same, "Mismatched {}.dtype", self._element, "TypeError")
        native = self._checks.lacks_flag(self.position, Flag.SWAPPED)
        self._require(native, "Mismatched {}.dtype", f"{self._element} in native byte order", "TypeError")
        device = self._let("device_type", self._field("device_type", INT32))
        self._require(is_one_of(device, *CPU_DEVICES), "Mismatched {}.device_type", "cpu")

    @cached_property
    def placement(self) -> list[Size]:
        """The strides and the offset, where the buffer declares them."""
        ty, sizes = self.buffer.ty, []
        if ty.strides:
            declared = [*(b.mul(stride, ty.dtype.lanes) for stride in ty.strides), b.as_expr(1)]
            empty = self._let("empty", _is_empty(self._shape))
            for axis, extent in enumerate(self._shape):
                path, moot = f"{self.name}.strides[{axis}]", b.any_of([empty, b.eq(extent, 1)])
                sizes.append(
                    Size(declared[axis], self._strides[axis], path, self.position, moot, signed=True)
                )
        if ty.elem_offset is not None and self._offset is not None:
            sizes.append(Size(ty.elem_offset, self._offset, f"{self.name}.elem_offset", self.position))
        return sizes

    @property
    def data(self) -> Expr:
        """The pointer that the buffer's `elem_offset` counts from."""
        if self._offset is None:
            return self._first
        return b.call(ADD_BYTE_OFFSET, self._first, b.mul(self._offset, -self.buffer.dtype.bytes))

    @property
    def _offset(self) -> Expr | None:
        """The argument's offset in elements. If the buffer declares none, it is added to the pointer."""
        declared = self.buffer.ty.elem_offset
        if declared is None or b.constant(declared) == 0:
            return None
        return b.floordiv(self._field("byte_offset", INT64), self.buffer.dtype.bytes)

    @cached_property
    def _strides(self) -> list[Expr]:
        compact = self._let("compact", b.call(ISNULLPTR, self._field("strides", HANDLE)))
        return [
            self._let(f"stride{axis}", b.conditional(compact, stride, self._item("strides", axis)))
            for axis, stride in enumerate(_compact_strides(self._shape))
        ]

    def check_memory(self, *, written: bool) -> None:
        """Check that the elements are where compiled code will look for them, and may be used so."""
        size = self._element.bytes
        shape = [self._let(f"extent{axis}", extent) for axis, extent in enumerate(self._shape)]
        whole = self._checks.lacks_flag(self.position, Flag.FRACTIONAL_STRIDES)
        with self._checks.only_if(b.negation(_is_empty(shape))):
            if self.buffer.ty.strides:
                self._require(whole, "Mismatched {}.strides", f"to be multiples of {size} bytes")
            elif shape:
                self._check_compact(shape, whole)
            present = b.negation(b.call(ISNULLPTR, self._field("data", HANDLE)))
            self._require(present, "{} data pointer is NULL", "non-NULL data pointer")
            if size > 1:
                aligned = b.eq(b.floormod(self._address, size), 0)
                self._require(
                    aligned, "Misaligned Tensor data", f"data alignment={size} bytes for {self.name}"
                )
        if written:
            writable = self._checks.lacks_flag(self.position, Flag.READ_ONLY)
            self._require(writable, "{} is read-only", "a writable array, since the function writes to it")

    def _check_compact(self, shape: Sequence[Expr], whole: Expr) -> None:
        """Judged by the argument's own shape, so that a wrong size is not blamed on the strides."""
        with self._checks.only_if(b.negation(b.call(ISNULLPTR, self._field("strides", HANDLE)))):
            conditions = [whole]
            for axis, (extent, stride) in enumerate(zip(shape, _compact_strides(shape), strict=True)):
                given = self._let(f"stride{axis}", self._item("strides", axis))
                conditions.append(b.any_of([b.eq(extent, 1), b.eq(given, stride)]))
            self._require(b.all_of(conditions), "Mismatched {}.strides", "to be compact array")

    @cached_property
    def _span(self) -> tuple[Expr, Expr]:
        """The address of its lowest byte, and of the byte after its highest. That is zero if it has none."""
        count = self._let("count", b.product(self._shape))
        if self.buffer.ty.strides:
            low, high = self._reach(0)
            begin = self._let("begin", low)
        else:
            begin = self._let("begin", self._address)
            high = b.add(begin, b.mul(count, self._element.bytes))
        return begin, self._let("end", b.select(b.eq(count, 0), 0, high))

    def _reach(self, first_axis: int) -> tuple[Expr, Expr]:
        """The addresses that bound a strided array, with the index zero on each axis before `first_axis`."""
        axes = zip(self._shape[first_axis:], self._strides[first_axis:], strict=True)
        steps = [b.mul(b.sub(extent, 1), stride) for extent, stride in axes]
        down = b.total(b.minimum(step, 0) for step in steps)
        up = b.total(b.maximum(step, 0) for step in steps)
        size = self._element.bytes
        return b.add(self._address, b.mul(down, size)), b.add(self._address, b.mul(b.add(up, 1), size))

    def is_apart_from(self, other: Tensor) -> Expr:
        (begin, end), (other_begin, other_end) = self._span, other._span
        reasons = [b.le(end, other_begin), b.le(other_end, begin)]
        if self.buffer.ty.strides and other.buffer.ty.strides:
            reasons.append(self._interleaves(other))
        return b.any_of(reasons)

    def _interleaves(self, other: Tensor) -> Expr:
        """Whether the rows of each lie in the gaps between the other's, as in `a[:, :4]` and `a[:, 4:]`."""
        period, other_period = (b.mul(each._strides[0], each._element.bytes) for each in (self, other))
        (begin, end), (other_begin, other_end) = self._reach(1), other._reach(1)
        phase = b.floormod(b.sub(other_begin, begin), b.maximum(period, 1))
        fits = b.le(b.add(phase, b.sub(other_end, other_begin)), period)
        return b.all_of([b.eq(period, other_period), b.ge(phase, b.sub(end, begin)), fits])

    def _field(self, name: str, dtype: DType) -> Expr:
        return field(self._handle, name, dtype)

    def _item(self, name: str, axis: int) -> Expr:
        return field(self._field(name, HANDLE), "element", INT64, axis)

    def _let(self, role: str, value: Expr) -> Expr:
        return self._checks.let(f"{self.name}_{role}", value)

    def _require(self, condition: Expr, head: str, tail: str, kind: str = "ValueError") -> None:
        self._checks.require(condition, head.format(self.name), self.position, tail, kind)


def _is_empty(shape: Sequence[Expr]) -> Expr:
    return b.any_of(b.eq(extent, 0) for extent in shape)


def _compact_strides(shape: Sequence[Expr]) -> list[Expr]:
    return [b.product(shape[axis + 1 :]) for axis in range(len(shape))]


def check_overlap(checks: Checks, tensors: Sequence[Tensor], written: Collection[Var]) -> None:
    """Hold the caller to `noalias`: no array that is written shares memory with another."""
    tail = "separate arrays, since the function writes to it and is marked noalias"
    for tensor in tensors:
        if tensor.buffer not in written:
            continue
        for other in tensors:
            if other.position < tensor.position or other.buffer not in written:
                head = f"{tensor.name} overlaps {other.name}"
                checks.require(tensor.is_apart_from(other), head, tensor.position, tail)
