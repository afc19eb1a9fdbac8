"""Unpacks a tensor and checks its header and its memory. Its sizes are left to `Sizes`."""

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
        self.position, self.buffer, self.name = position, buffer, buffer.name
        self.extents: list[Size] = []
        self.placement: list[Size] = []
        """The strides and the offset, where the buffer declares them."""
        self._checks = checks
        self._element = buffer.dtype.element
        kind = self._let("type_index", checks.argument(position, "type_index", INT32))
        value = self._let("value", checks.argument(position, "value", HANDLE))
        is_tensor = is_one_of(kind, TypeIndex.TENSOR_POINTER, TypeIndex.TENSOR_OBJECT)
        checks.require_type(b.all_of([is_tensor, b.negation(b.call(ISNULLPTR, value))]), position, "Tensor")
        header = b.select(b.eq(kind, TypeIndex.TENSOR_OBJECT), b.const(TENSOR_OBJECT_HEADER, INT64), 0)
        self._handle = self._let("handle", b.call(ADD_BYTE_OFFSET, value, header))

    def read_header(self) -> None:
        """Check the rank, the dtype and the device. That makes it safe to read the sizes."""
        lanes = self.buffer.dtype.lanes
        declared = (*self.buffer.shape, b.as_expr(lanes)) if lanes > 1 else self.buffer.shape
        self._require(
            b.eq(self._field("ndim", INT32), len(declared)), "Mismatched {}.ndim", str(len(declared))
        )
        same = b.eq(self._field("dtype", DType("uint32")), dtype_code(self._element))
        self._require(same, "Mismatched {}.dtype", self._element, "TypeError")
        native = b.negation(self._checks.has_flag(self.position, Flag.SWAPPED))
        self._require(native, "Mismatched {}.dtype", f"{self._element} in native byte order", "TypeError")
        self._require(
            is_one_of(self._field("device_type", INT32), *CPU_DEVICES), "Mismatched {}.device_type", "cpu"
        )

        shape = self._let("shape", self._field("shape", HANDLE))
        for axis, extent in enumerate(declared):
            actual = self._let(f"extent{axis}", field(shape, "element", INT64, axis))
            self.extents.append(Size(extent, actual, f"{self.name}.shape[{axis}]", self.position))
        self._empty = self._let("empty", b.any_of(b.eq(extent.actual, 0) for extent in self.extents))
        self._read_placement()

    def _read_placement(self) -> None:
        ty, lanes = self.buffer.ty, self.buffer.dtype.lanes
        self._given = self._let("strides", self._field("strides", HANDLE))
        self._strides = self._compact_strides()
        if ty.strides:
            absent = self._let("compact", b.call(ISNULLPTR, self._given))
            declared = [*(b.mul(stride, lanes) for stride in ty.strides), b.as_expr(1)]
            for axis, extent in enumerate(self.extents):
                given = b.conditional(absent, self._strides[axis], field(self._given, "element", INT64, axis))
                self._strides[axis] = actual = self._let(f"stride{axis}", given)
                moot = b.any_of([self._empty, b.eq(extent.actual, 1)])
                path = f"{self.name}.strides[{axis}]"
                self.placement.append(Size(declared[axis], actual, path, self.position, moot, signed=True))
        byte_offset = self._field("byte_offset", INT64)
        self.data = self._first = self._let(
            "first", b.call(ADD_BYTE_OFFSET, self._field("data", HANDLE), byte_offset)
        )
        if ty.elem_offset is not None and b.constant(ty.elem_offset) != 0:
            offset = self._let("elem_offset", b.floordiv(byte_offset, self.buffer.dtype.bytes))
            self.placement.append(Size(ty.elem_offset, offset, f"{self.name}.elem_offset", self.position))
            self.data = b.call(ADD_BYTE_OFFSET, self._first, b.mul(offset, -self.buffer.dtype.bytes))

    def _compact_strides(self) -> list[Expr]:
        actual = [extent.actual for extent in self.extents]
        return [b.product(actual[axis + 1 :]) for axis in range(len(actual))]

    def check_memory(self, *, written: bool) -> None:
        """Check that the elements are where compiled code will look for them, and may be used so."""
        checks, size = self._checks, self._element.bytes
        whole = b.negation(checks.has_flag(self.position, Flag.FRACTIONAL_STRIDES))
        if self.buffer.ty.strides:
            self._require(whole, "Mismatched {}.strides", f"to be multiples of {size} bytes")
        elif self.extents:
            # Judged by the argument's own shape, so that a wrong size is not blamed on the strides.
            steps = (
                b.any_of([b.eq(extent.actual, 1), b.eq(field(self._given, "element", INT64, axis), stride)])
                for axis, (extent, stride) in enumerate(zip(self.extents, self._strides, strict=True))
            )
            compact = b.any_of([b.call(ISNULLPTR, self._given), self._empty, b.all_of([whole, *steps])])
            self._require(compact, "Mismatched {}.strides", "to be compact array")
        present = b.negation(b.call(ISNULLPTR, self._field("data", HANDLE)))
        self._require(b.any_of([self._empty, present]), "{} data pointer is NULL", "non-NULL data pointer")
        aligned = b.any_of([self._empty, b.eq(b.floormod(self._address, size), 0)])
        if size > 1:
            self._require(aligned, "Misaligned Tensor data", f"data alignment={size} bytes for {self.name}")
        if written:
            writable = b.negation(checks.has_flag(self.position, Flag.READ_ONLY))
            self._require(writable, "{} is read-only", "a writable array, since the function writes to it")

    @cached_property
    def _address(self) -> Expr:
        bits = b.call(REINTERPRET, self._first, ty=type_of_dtype(DType("uint64")))
        return self._let("address", b.cast(bits, INT64))

    @cached_property
    def _span(self) -> tuple[Expr, Expr]:
        """The address of its lowest byte, and of the byte after its highest."""
        if self.buffer.ty.strides:
            low, high = self._reach(0)
        else:
            low, high = (
                self._address,
                b.add(self._address, b.mul(b.product(e.actual for e in self.extents), self._element.bytes)),
            )
        return self._let("begin", low), self._let("end", high)

    def _reach(self, first_axis: int) -> tuple[Expr, Expr]:
        """As `_span`, with the index zero on each axis before `first_axis`."""
        axes = zip(self.extents[first_axis:], self._strides[first_axis:], strict=True)
        steps = [b.mul(b.sub(extent.actual, 1), stride) for extent, stride in axes]
        down, up = (
            b.total(b.minimum(step, 0) for step in steps),
            b.total(b.maximum(step, 0) for step in steps),
        )
        size = self._element.bytes
        return b.add(self._address, b.mul(down, size)), b.add(self._address, b.mul(b.add(up, 1), size))

    def is_apart_from(self, other: Tensor) -> Expr:
        (begin, end), (other_begin, other_end) = self._span, other._span
        reasons = [b.le(end, other_begin), b.le(other_end, begin), self._empty, other._empty]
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

    def _let(self, role: str, value: Expr) -> Expr:
        return self._checks.let(f"{self.name}_{role}", value)

    def _require(self, condition: Expr, head: str, tail: str, kind: str = "ValueError") -> None:
        self._checks.require(condition, head.format(self.name), self.position, tail, kind)


def check_overlap(checks: Checks, tensors: Sequence[Tensor], written: Collection[Var]) -> None:
    """Hold the caller to `noalias`: no array that is written shares memory with another."""
    for tensor in tensors:
        if tensor.buffer not in written:
            continue
        for other in tensors:
            if other.position < tensor.position or other.buffer not in written:
                tail = "separate arrays, since the function writes to it and is marked noalias"
                checks.require(
                    tensor.is_apart_from(other), f"{tensor.name} overlaps {other.name}", tensor.position, tail
                )
