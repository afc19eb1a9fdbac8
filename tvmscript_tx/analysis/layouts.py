"""Where the elements of a buffer lie."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial, reduce

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import Buffer, BufferType
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.tir_extras import MEMORY_AXIS, ComposeLayout, LayoutDigit, TileLayout

AnyLayout = TileLayout | ComposeLayout


def is_compact(buffer: Buffer) -> bool:
    """Whether it is declared to hold its elements in row-major order, without gaps, from its data on."""
    ty = buffer.ty
    return (
        not ty.strides
        and ty.layout is None
        and build.constant(0 if ty.elem_offset is None else ty.elem_offset) == 0
    )


def count(extents: Iterable[Expr]) -> Expr:
    """The product of `extents`, in their own dtype or, where constants overflow that, in int64."""
    return reduce(partial(combine_sizes, e.Mul), extents, build.as_expr(1))


def combine_sizes(kind: type[e.Binary], a: build.Operand, b: build.Operand) -> Expr:
    """A sum or a product in which constants never wrap."""
    result, left, right = build.binary(kind, a, b), build.constant(a), build.constant(b)
    if (
        left is None
        or right is None
        or (exact := build.INTEGER_MEANINGS[kind](left, right)) == build.constant(result)
    ):
        return result
    if INT64.wrap(exact) != exact:
        raise Mistake("shape-mismatch", f"the size {exact} overflows int64")
    return build.const(exact, INT64)


def row_major(shape: Sequence[Expr]) -> TileLayout:
    return TileLayout(
        tuple(LayoutDigit(extent, count(shape[axis + 1 :])) for axis, extent in enumerate(shape))
    )


def layout_of(ty: BufferType) -> AnyLayout:
    """The layout that a buffer has, or that its strides amount to."""
    if isinstance(ty.layout, AnyLayout):
        return ty.layout
    return TileLayout(tuple(map(LayoutDigit, ty.shape, ty.strides))) if ty.strides else row_major(ty.shape)


def tiles_of(layout: AnyLayout) -> TileLayout:
    """A layout without its swizzle."""
    return layout.tile_layout if isinstance(layout, ComposeLayout) else layout


def flat_position(indices: Sequence[Expr], shape: Sequence[Expr]) -> Expr:
    return build.total(build.mul(index, count(shape[axis + 1 :])) for axis, index in enumerate(indices))


def digit_places(digits: Sequence[LayoutDigit], position: Expr) -> dict[str, Expr]:
    """How far along each hardware axis the row-major `position` among `digits` lies."""
    places: dict[str, Expr] = {}
    for index, digit in enumerate(digits):
        value = build.floordiv(position, count(each.extent for each in digits[index + 1 :]))
        value = build.floormod(value, digit.extent) if index else value
        places[digit.axis] = combine_sizes(e.Add, places.get(digit.axis, 0), count([value, digit.stride]))
    return places


def places(layout: AnyLayout, position: Expr) -> dict[str, Expr]:
    """How far along each hardware axis the element at a row-major `position` lies."""
    tiles = tiles_of(layout)
    found = {MEMORY_AXIS: build.as_expr(0)} if not tiles.shard else digit_places(tiles.shard, position)
    for axis, offset in tiles.offsets.items():
        found[axis] = build.add(found.get(axis, 0), offset)
    if isinstance(layout, ComposeLayout) and MEMORY_AXIS in found:
        found[MEMORY_AXIS] = _swizzle(layout, found[MEMORY_AXIS])
    return found


def _swizzle(layout: ComposeLayout, address: Expr) -> Expr:
    low = ((1 << layout.swizzle_len) - 1) << layout.per_element
    mask, shift = (low << layout.atom_len, e.ShiftRight) if layout.swizzle_inner else (low, e.ShiftLeft)
    return build.binary(
        e.BitXor, address, build.binary(shift, build.binary(e.BitAnd, address, mask), layout.atom_len)
    )


def span(layout: AnyLayout, axis: str = MEMORY_AXIS) -> Expr:
    """One more than the furthest place along `axis`."""
    tiles = tiles_of(layout)
    digits = [digit for digit in (*tiles.shard, *tiles.replica) if digit.axis == axis]
    strides = (count([build.sub(each.extent, 1), each.stride]) for each in digits)
    reach = reduce(partial(combine_sizes, e.Add), [tiles.offsets.get(axis, 0), *strides], build.as_expr(1))
    if isinstance(layout, ComposeLayout) and axis == MEMORY_AXIS:
        period = 1 << layout.per_element + layout.swizzle_len + layout.atom_len
        return build.mul(build.ceildiv(reach, period), period)
    return reach


def is_in_memory(layout: AnyLayout) -> bool:
    """Whether each element has one place in memory, and is not spread over threads."""
    tiles = tiles_of(layout)
    return not tiles.replica and {*(digit.axis for digit in tiles.shard), *tiles.offsets} <= {MEMORY_AXIS}


def _memory_layout(ty: BufferType) -> AnyLayout:
    layout = layout_of(ty)
    if not is_in_memory(layout):
        raise Mistake(
            "cannot-compile",
            "a buffer whose layout spreads it over a device's threads cannot be used on a CPU",
        )
    return layout


def element_offset(ty: BufferType, indices: Sequence[Expr]) -> Expr:
    """How many elements past `elem_offset` the one at `indices` lies."""
    return places(_memory_layout(ty), flat_position(indices, ty.shape))[MEMORY_AXIS]


def storage_size(ty: BufferType) -> Expr:
    """How many elements past `elem_offset` the buffer reaches."""
    return span(_memory_layout(ty))
