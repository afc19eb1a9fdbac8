"""A buffer as scripts see it. Views need index arithmetic, so they are imported when one is made."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, cast

from tvmscript_tx import registry
from tvmscript_tx.builder.base import current_span
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.tir import indexing
from tvmscript_tx.dialects.tir.arguments import as_int, as_integers, as_items
from tvmscript_tx.dialects.tir.frames import Definition, add
from tvmscript_tx.dialects.tir.indexing import Slice
from tvmscript_tx.dialects.tir.names import lookup
from tvmscript_tx.dialects.tir.values import (
    DTypeName,
    RegionValue,
    Value,
    as_dtype,
    as_expr,
    operand,
    subscript_of,
    wrap,
)
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir.buffer import Buffer, BufferData, BufferLoad
from tvmscript_tx.ir.dtype import INT32, DType
from tvmscript_tx.ir.expr import Call, Expr, Ramp
from tvmscript_tx.ir.promotion import an
from tvmscript_tx.ir.stmt import BufferStore

if TYPE_CHECKING:
    from tvmscript_tx.dialects.tir.layouts import Layout


class BufferValue(Definition):
    """Its views share its memory, and each adds the statement that declares it."""

    __slots__ = ()
    node: Buffer

    def as_operand(self) -> Expr:
        name, rank = self.node.name, len(self.node.shape)
        element = f"{name}[{', '.join('ijklmnop'[:rank]) or '()'}]"
        advice = f"work on one element at a time, as in `{element}` in a loop; its pointer is `{name}.data`"
        raise Mistake("type-mismatch", f"`{name}` is a buffer, where a value is needed", advice)

    def __getitem__(self, key: object) -> Value:
        """An element or a vector; with slices that have no step, or with too few indices, a region."""
        subscript = subscript_of(key)
        steps = [each.step for each in subscript if type(each) is Slice]
        if len(subscript) < len(self.node.ty.shape) or (steps and all(step in (None, 1) for step in steps)):
            return RegionValue(self.node, subscript)
        return Value(indexing.load(self.node, subscript))

    def __setitem__(self, key: object, value: object) -> None:
        target = indexing.load(self.node, subscript_of(key))
        try:
            store = indexing.store(target, operand(value))
        except Mistake as mistake:
            mistake.blames_value = True
            raise
        add(store)

    def __eq__(self, other: object) -> bool:
        return self.same_as(other)

    def __ne__(self, other: object) -> bool:
        return not self.same_as(other)

    def __hash__(self) -> int:
        return hash(self.node)

    @property
    def shape(self) -> tuple[Value, ...]:
        return tuple(map(Value, self.node.shape))

    @property
    def strides(self) -> tuple[Value, ...]:
        """Empty for a compact buffer."""
        return tuple(map(Value, self.node.ty.strides))

    @property
    def elem_offset(self) -> Value:
        ty = self.node.ty
        return Value(
            build.const(0, ty.shape[0].dtype if ty.shape else INT32)
            if ty.elem_offset is None
            else ty.elem_offset
        )

    @property
    def byte_offset(self) -> Value:
        return self.elem_offset * (self.dtype.bits * self.dtype.lanes) // 8

    @property
    def data(self) -> Value:
        return Value(BufferData(self.node))

    @property
    def data_alignment(self) -> object:
        return self.node.ty.hints.get("align", 64)

    @property
    def offset_factor(self) -> object:
        return self.node.ty.hints.get("offset_factor", 1)

    @property
    def allocated_addr(self) -> object:
        return self.node.ty.hints.get("allocated_addr", ())

    @property
    def layout(self) -> Layout:
        from tvmscript_tx.dialects.tir.layouts import layout_of

        return layout_of(self.node.ty)

    def scope(self) -> str:
        return self.node.ty.scope

    def elem_offset_of(self, indices: object, inner: bool = True) -> Value:
        """How many elements past the first one `indices` lies; past the data unless `inner`."""
        element = indexing.load(self.node, as_integers(indices, "an index"))
        offset = self.layout.apply(*element.indices, shape=self.shape)["m"]
        return offset if inner else self.elem_offset + offset

    def byte_offset_of(self, indices: object, inner: bool = True) -> Value:
        return self.elem_offset_of(indices, inner) * (self.dtype.bits * self.dtype.lanes) // 8

    def offset_of(self, indices: object) -> list[Value]:
        """The index of an element in the flattened data."""
        return [self.elem_offset_of(indices, inner=False)]

    def ptr_to(self, indices: object) -> Value:
        return address_of(indexing.load(self.node, subscript_of(indices)))

    def access_ptr(
        self,
        access_mask: object,
        ptr_type: object = "handle",
        content_lanes: object = 1,
        offset: object = 0,
        extent: object = None,
    ) -> Value:
        """A pointer `offset` elements into the buffer, marked as read ("r"), written ("w") or both."""
        mask, lanes = access_mask, as_int(content_lanes, "`content_lanes`")
        if isinstance(mask, str):
            if not set(mask) <= {"r", "w"}:
                raise Mistake("wrong-arguments", f"{mask!r} is not an access mask", 'write "r", "w" or "rw"')
            mask = ("r" in mask) + 2 * ("w" in mask)
        start = self.elem_offset + offset
        count = self.layout.span() - offset if extent is None else Value(as_expr(extent))
        if lanes > 1:
            start, count = start // lanes, count // lanes
        element = self.dtype.with_lanes(lanes) if lanes > 1 else self.dtype
        return cast(Callable[..., Value], lookup("tvm_access_ptr"))(element, self.data, start, count, mask)

    def vload(self, begin: object, dtype: object = None, predicate: object = None) -> Value:
        """The vector of `dtype` that starts at `begin`."""
        return Value(self._vector(begin, self.dtype if dtype is None else as_dtype(dtype), predicate))

    def vstore(self, begin: object, value: object, predicate: object = None) -> BufferStore:
        """The statement that stores a vector from `begin` on."""
        expr = as_expr(value)
        return indexing.store(self._vector(begin, expr.dtype, predicate), expr)

    def _vector(self, begin: object, dtype: DType, predicate: object) -> BufferLoad:
        indices = [as_expr(index) for index in as_items(begin)]
        if dtype.element is not self.dtype.element or dtype.lanes % self.dtype.lanes:
            raise Mistake(
                "type-mismatch", f"`{self.node.name}` holds {self.dtype}, which does not make up {an(dtype)}"
            )
        if dtype is not self.dtype and indices and not (last := indices[-1]).dtype.is_vector:
            indices[-1] = Ramp(
                last, build.const(1, last.dtype), dtype.lanes // self.dtype.lanes, dtype.scalable
            )
        return indexing.load(self.node, indices, None if predicate is None else as_expr(predicate))

    def view(self, *shape: object, layout: object = None) -> BufferValue:
        """The same elements in another shape, with -1 for one extent; or, given a dtype, the same bytes."""
        from tvmscript_tx.dialects.tir import views

        if len(shape) == 1 and isinstance(shape[0], str | DTypeName):
            return BufferValue(views.retype(self.node, as_dtype(shape[0])))
        extents = as_integers(shape[0] if len(shape) == 1 else shape, "an extent")
        return BufferValue(views.reshape(self.node, extents, layout))

    def local(self, *shape: object, layout: object = None) -> BufferValue:
        """The elements that the running thread holds of a buffer that is spread over threads."""
        from tvmscript_tx.dialects.tir import views

        return BufferValue(views.thread_local(self.node, as_integers(shape, "an extent"), layout))

    def get_flattened_buffer(self) -> BufferValue:
        """The same memory with one axis."""
        return self.local()

    def permute(self, *axes: object) -> BufferValue:
        """The same elements with the axes in another order."""
        from tvmscript_tx.dialects.tir import views

        order = [as_int(axis, "an axis") for axis in as_items(axes[0] if len(axes) == 1 else axes)]
        return BufferValue(views.permute(self.node, order))

    def rearrange(self, pattern: str, **sizes: object) -> BufferValue:
        """Splits, reorders and joins axes, as in `"(a b) c -> b (a c)"` with `a=2`."""
        from tvmscript_tx.dialects.tir import views

        known = {name: as_int(size, f"`{name}`") for name, size in sizes.items()}
        return BufferValue(views.rearrange(self.node, pattern, known))

    @property
    def sub(self) -> SubIndexer:
        """`A.sub[i, 2:6]` is a buffer: an index drops its axis, and a slice narrows it."""
        return SubIndexer(self.node)

    def tile(self, *specs: object) -> TileIndexer:
        """`A.tile(axis, factors)[i, :]` splits an axis, picks in some parts and joins the others."""
        return TileIndexer(self.node, specs)

    def chunk(self, counts: object) -> ChunkIndexer:
        """`A.chunk((2, None))[i, :]` is the region of the `i`th of two equal parts."""
        return ChunkIndexer(self, as_items(counts))


class SubIndexer:
    def __init__(self, buffer: Buffer) -> None:
        self.buffer = buffer

    def __getitem__(self, key: object) -> BufferValue:
        from tvmscript_tx.dialects.tir import views

        return BufferValue(views.part(self.buffer, subscript_of(key)))


class TileIndexer:
    def __init__(self, buffer: Buffer, specs: Sequence[object]) -> None:
        from tvmscript_tx.dialects.tir import views

        self.buffer, self.factors = buffer, views.tile_factors(buffer, specs)

    def __getitem__(self, key: object) -> BufferValue:
        from tvmscript_tx.dialects.tir import views

        return BufferValue(views.tile(self.buffer, self.factors, subscript_of(key)))


class ChunkIndexer:
    def __init__(self, buffer: BufferValue, counts: Sequence[object]) -> None:
        self.buffer = buffer
        self.counts = [None if count is None else as_int(count, "a number of chunks") for count in counts]
        if len(counts) != len(buffer.shape) or any(count is not None and count < 1 for count in self.counts):
            raise Mistake("wrong-arguments", "`chunk` takes a positive count, or None, for each axis")

    def __getitem__(self, key: object) -> Value:
        picks = list(as_items(key))
        for axis, (pick, count, extent) in enumerate(
            zip(picks, self.counts, self.buffer.shape, strict=False)
        ):
            if count is not None:
                size, number = extent // count, Value(as_integers([pick], "the number of a chunk")[0])
                picks[axis] = slice(number * size, (number + 1) * size)
        return self.buffer[tuple(picks)]


wrap.register(Buffer, BufferValue)
for _view in "view", "local", "get_flattened_buffer", "permute", "rearrange":
    registry.register_result_members(registry.register_binding_decl(vars(BufferValue)[_view]), BufferValue)
for _maker, _indexer in ("sub", SubIndexer), ("tile", TileIndexer), ("chunk", ChunkIndexer):
    registry.register_result_members(vars(BufferValue)[_maker], _indexer)
    registry.register_result_members(registry.register_binding_decl(_indexer.__getitem__), BufferValue)


def address_of(element: BufferLoad) -> Value:
    pointer = BufferData(element.buffer).ty
    return Value(Call(intrinsics.ADDRESS_OF, (element,), ty=pointer, span=current_span()))
