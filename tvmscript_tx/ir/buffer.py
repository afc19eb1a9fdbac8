"""Buffers: arrays in memory, and the expressions that read or name parts of them."""

from __future__ import annotations

from tvmscript_tx.ir.attrs import NO_ATTRS, Attrs
from tvmscript_tx.ir.dtype import INT32, DType
from tvmscript_tx.ir.expr import Expr, IntImm, Range, Var
from tvmscript_tx.ir.node import Node, attribute, node
from tvmscript_tx.ir.overloading import build_operator
from tvmscript_tx.ir.types import BufferRegionType, PointerType, PrimType, Type


@node
class BufferType(Type):
    """The element at `indices` lies `elem_offset + sum(indices * strides)` elements past the data."""

    shape: tuple[Expr, ...]
    dtype: DType
    strides: tuple[Expr, ...] = ()  # Empty for a compact, row-major buffer.
    elem_offset: Expr | None = None  # None for zero.
    scope: str = "global"
    layout: Node | None = None
    hints: Attrs = attribute(default=NO_ATTRS)
    """Keywords of the declaration that move no element, where they are not the default: `align`, ..."""


@node
class Buffer(Var):
    """A variable that names an array. A mutable scalar is a local buffer with no axes."""

    ty: BufferType

    @property
    def shape(self) -> tuple[Expr, ...]:
        return self.ty.shape

    @property
    def dtype(self) -> DType:
        """The dtype of an element."""
        return self.ty.dtype

    @property
    def strides(self) -> tuple[Expr, ...]:
        return self.ty.strides

    @property
    def elem_offset(self) -> Expr:
        return IntImm(INT32, 0) if self.ty.elem_offset is None else self.ty.elem_offset

    @property
    def data(self) -> BufferData:
        return BufferData(self)

    @property
    def offset_factor(self) -> int:
        return int(self.ty.hints.get("offset_factor", 1))

    @property
    def data_alignment(self) -> int:
        return int(self.ty.hints.get("align", 64))

    def scope(self) -> str:
        return self.ty.scope

    def __getitem__(self, index: object) -> Expr:
        """The load of an element."""
        indices = index if isinstance(index, tuple | list) else (index,)
        load: Expr = build_operator("scalar", "load", self, *indices)
        return load


@node
class BufferData(Expr):
    """The pointer that a buffer's `elem_offset` counts from."""

    buffer: Buffer

    @property
    def ty(self) -> Type:
        return PointerType(PrimType(self.buffer.dtype), self.buffer.ty.scope)

    @property
    def name(self) -> str:
        """In classic TVM the pointer is a variable, named after its buffer."""
        return self.buffer.name


@node
class BufferLoad(Expr):
    """Reads an element, or several if the last index is a vector.

    Lanes where `predicate` is false are not read, and give zero.
    """

    buffer: Buffer
    indices: tuple[Expr, ...]
    predicate: Expr | None = None

    @property
    def source(self) -> Buffer:
        return self.buffer

    @property
    def dtype(self) -> DType:
        element = self.buffer.ty.dtype
        if not self.indices or not (last := self.indices[-1].dtype).is_vector:
            return element
        return element.with_lanes(element.lanes * last.lanes, last.scalable or element.scalable)


@node
class BufferRegion(Expr):
    """A box of a buffer, with one range for each axis."""

    buffer: Buffer
    region: tuple[Range, ...]

    @property
    def source(self) -> Buffer:
        return self.buffer

    @property
    def ty(self) -> Type:
        return BufferRegionType()
