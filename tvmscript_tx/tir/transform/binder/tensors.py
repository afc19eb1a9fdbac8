"""One tensor among the arguments: its sizes, its pointer, and whether it overlaps another."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property

from tvmscript_tx.analysis.pointers import as_integer
from tvmscript_tx.ir import build as b
from tvmscript_tx.ir.buffer import Buffer
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.expr import Expr, IntImm, Var
from tvmscript_tx.ir.intrinsics import ADD_BYTE_OFFSET
from tvmscript_tx.ir.packed import Flag
from tvmscript_tx.tir.transform.binder.checks import Checks
from tvmscript_tx.tir.transform.binder.routines import (
    Header,
    Routines,
    check_header,
    check_kind,
    check_memory,
    compact_strides,
    is_empty,
)
from tvmscript_tx.tir.transform.binder.sizes import Size


class Tensor:
    """The argument for a buffer. The lanes of a vector dtype are its last axis."""

    def __init__(
        self, checks: Checks, routines: Routines, position: int, buffer: Buffer, is_trusted: bool
    ) -> None:
        """Check that the argument is a tensor. Only after `check_header` may its sizes be read."""
        self.position, self.buffer, self.name = position, buffer, buffer.name
        self._checks, self._routines = checks, routines
        self._element = buffer.dtype.element
        if not is_trusted:
            routines.run(position, self.name, check_kind)
        self._header = Header(checks, position, f"{self.name}_tensor")
        self._address = as_integer(self._header.first_element)
        lanes = buffer.dtype.lanes
        declared = (*buffer.shape, b.as_expr(lanes)) if lanes > 1 else buffer.shape
        self._shape = [self._header.item("shape", axis) for axis in range(len(declared))]
        self.extents = [
            Size(extent, self._shape[axis], f"{self.name}.shape[{axis}]", position)
            for axis, extent in enumerate(declared)
        ]

    def check_header(self) -> None:
        self._routines.run(self.position, self.name, check_header, len(self._shape), self._element)

    def check_memory(self, *, written: bool) -> None:
        rank, strided = len(self._shape), bool(self.buffer.ty.strides)
        self._routines.run(self.position, self.name, check_memory, rank, self._element.bytes, strided=strided)
        if written:
            writable = self._checks.lacks_flag(self.position, Flag.READ_ONLY)
            tail = "a writable array, since the function writes to it"
            self._checks.require(writable, f"{self.name} is read-only", self.position, tail)

    @cached_property
    def placement(self) -> list[Size]:
        """The strides and the offset, where the buffer declares them."""
        ty, sizes = self.buffer.ty, []
        if ty.strides:
            declared = [*(b.mul(stride, ty.dtype.lanes) for stride in ty.strides), b.as_expr(1)]
            empty = self._let("empty", is_empty(self._shape))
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
            return self._header.first_element
        return b.call(
            ADD_BYTE_OFFSET, self._header.first_element, b.mul(self._offset, -self.buffer.dtype.bytes)
        )

    @property
    def _offset(self) -> Expr | None:
        """The argument's offset in elements. If the buffer declares none, it is added to the pointer."""
        declared = self.buffer.ty.elem_offset
        if declared is None or b.constant(declared) == 0:
            return None
        return b.floordiv(self._header.field("byte_offset", INT64), self.buffer.dtype.bytes)

    @cached_property
    def _strides(self) -> list[Expr]:
        compact = self._let("compact", self._header.is_null("strides"))
        return [
            self._let(f"stride{axis}", b.conditional(compact, stride, self._header.item("strides", axis)))
            for axis, stride in enumerate(compact_strides(self._shape))
        ]

    @cached_property
    def _span(self) -> tuple[Expr, Expr]:
        """The address of its lowest byte, and of the byte after its highest. That is zero if it has none."""
        # By now each extent is what was declared, and a constant need not be read.
        shape = (each.declared if isinstance(each.declared, IntImm) else each.actual for each in self.extents)
        count = self._let("count", b.product(shape))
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

    def _let(self, role: str, value: Expr) -> Expr:
        return self._checks.let(f"{self.name}_{role}", value)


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
