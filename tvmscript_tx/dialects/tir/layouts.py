"""Layouts as scripts see them, and how one is fitted to a shape."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx import registry
from tvmscript_tx.analysis import layouts
from tvmscript_tx.analysis.arithmetic import SIZE_FACTS
from tvmscript_tx.analysis.layouts import AnyLayout
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.tir.arguments import as_integers
from tvmscript_tx.dialects.tir.values import Value, describe
from tvmscript_tx.ir import build
from tvmscript_tx.ir.buffer import BufferType
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.tir_extras import MEMORY_AXIS, ComposeLayout, LayoutDigit, TileLayout

Group = list[LayoutDigit]
"""The digits of one axis of a buffer."""


class Layout:
    """Maps a buffer's elements to places in memory and in a device's threads."""

    def __init__(self, node: AnyLayout) -> None:
        self.node = node

    def size(self, axis_name: str | None = None) -> Value:
        """The number of elements, or of those along one hardware axis."""
        digits = layouts.tiles_of(self.node).shard
        return Value(layouts.count(digit.extent for digit in digits if axis_name in (None, digit.axis)))

    def span(self, axis_name: str | None = None) -> Value:
        """One more than the furthest place in memory, or along another hardware axis."""
        return Value(SIZE_FACTS.simplify(layouts.span(self.node, axis_name or MEMORY_AXIS)))

    def apply(self, *coord: object, shape: object = None) -> dict[str, Value]:
        """An element's place along each hardware axis, from its position or its indices in `shape`."""
        indices, tiles = as_integers(coord, "an index"), layouts.tiles_of(self.node)
        extents = (
            tuple(digit.extent for digit in tiles.shard) if shape is None else as_integers(shape, "an extent")
        )
        if len(indices) != len(extents) and len(indices) != 1:
            raise Mistake("wrong-indices", f"this layout takes one position or {len(extents)} indices")
        groups = group_digits(tiles, extents) if len(indices) == len(extents) and tiles is self.node else None
        if not groups:
            position = indices[0] if len(indices) == 1 else layouts.flat_position(indices, extents)
            return {axis: Value(place) for axis, place in layouts.places(self.node, position).items()}
        found = {MEMORY_AXIS: build.as_expr(0), **tiles.offsets}
        for group, index in zip(groups, indices, strict=True):
            for axis, place in layouts.digit_places(group, index).items():
                found[axis] = build.add(found.get(axis, 0), place)
        return {axis: Value(place) for axis, place in found.items()}

    @registry.direct_call
    def canonicalize(self) -> Layout:
        """The same layout in the fewest digits."""
        return Layout(with_shard(self.node, _fuse_digits(layouts.tiles_of(self.node).shard)))

    @registry.direct_call
    def storage(self) -> Layout:
        """The part that one thread holds."""
        tiles = layouts.tiles_of(self.node)
        own = TileLayout(tuple(digit for digit in tiles.shard if digit.axis == MEMORY_AXIS))
        return Layout(self.node.replace(tile_layout=own) if isinstance(self.node, ComposeLayout) else own)

    def is_trivial(self) -> bool:
        """Whether it is compact, row-major memory."""
        return _is_row_major(self.node)

    def is_swizzle(self) -> bool:
        return isinstance(self.node, ComposeLayout)

    def __repr__(self) -> str:
        return repr(self.node)


def layout_of(ty: BufferType) -> Layout:
    return Layout(layouts.layout_of(ty))


def with_shard(layout: AnyLayout, digits: Sequence[LayoutDigit]) -> AnyLayout:
    tiles = layouts.tiles_of(layout).replace(shard=digits)
    return layout.replace(tile_layout=tiles) if isinstance(layout, ComposeLayout) else tiles


def _fuse_digits(digits: Sequence[LayoutDigit]) -> Group:
    fused: Group = []
    for digit in digits:
        if build.constant(digit.extent) == 1:
            continue
        if (
            fused
            and fused[-1].axis == digit.axis
            and SIZE_FACTS.equal(fused[-1].stride, build.mul(digit.extent, digit.stride))
        ):
            digit = digit.replace(extent=build.mul(fused.pop().extent, digit.extent))
        fused.append(digit)
    return fused


def _is_row_major(layout: AnyLayout) -> bool:
    if isinstance(layout, ComposeLayout) or layout.offsets or not layouts.is_in_memory(layout):
        return False
    return [build.constant(digit.stride) for digit in _fuse_digits(layout.shard)] in ([], [1])


def group_digits(layout: TileLayout, shape: Sequence[Expr]) -> list[Group] | None:
    """The digits that make up each axis of `shape`, split where needed; None if they cannot be."""
    if len(layout.shard) == len(shape) and all(
        map(SIZE_FACTS.equal, (each.extent for each in layout.shard), shape)
    ):
        return [[digit] for digit in layout.shard]
    digits, groups = _fuse_digits(layout.shard), []
    for extent in reversed(shape):
        group: Group = []
        while build.constant(extent) != 1:
            if not digits:
                return None
            digit = digits.pop()
            if (rest := _quotient(extent, digit.extent)) is not None:
                group.insert(0, digit)
                extent = rest
            elif (rest := _quotient(digit.extent, extent)) is not None:
                group.insert(0, digit.replace(extent=extent))
                digits.append(LayoutDigit(rest, build.mul(digit.stride, extent), digit.axis))
                break
            else:
                return None
        groups.append(group or [LayoutDigit(extent, build.const(1, extent.dtype))])
    return None if digits else groups[::-1]


def _quotient(a: Expr, b: Expr) -> Expr | None:
    """`a / b`, if that is sure to be exact."""
    if SIZE_FACTS.equal(a, b):
        return build.as_expr(1)
    if build.constant(b) == 0:
        return None
    quotient = SIZE_FACTS.simplify(build.floordiv(a, b))
    return quotient if SIZE_FACTS.equal(build.mul(quotient, b), a) else None


def with_layout(ty: BufferType, given: object) -> BufferType:
    """`ty` with a layout in its plainest form: none if row-major, and strides where those can say it."""
    if isinstance(given, str):
        given = Layout(_partition_layout(given, ty.shape))
    if not isinstance(given, Layout):
        raise Mistake(
            "type-mismatch", f"{describe(given)} is not a layout", "write `T.TileLayout(T.S[shape:strides])`"
        )
    layout = given.node
    size, needed = build.constant(given.size().node), build.constant(layouts.count(ty.shape))
    if size is not None and needed is not None and size < needed:
        raise Mistake("shape-mismatch", f"the layout places {size} elements, but the buffer has {needed}")
    if _is_row_major(layout):
        return ty.replace(layout=None)
    if isinstance(layout, TileLayout) and layouts.is_in_memory(layout):
        groups = group_digits(layout, ty.shape)
        if groups is not None and all(len(group) == 1 for group in groups):
            moved = layout.offsets.get(MEMORY_AXIS)
            offset = (
                ty.elem_offset
                if moved is None
                else build.add(0 if ty.elem_offset is None else ty.elem_offset, moved)
            )
            return ty.replace(layout=None, strides=[group[0].stride for group in groups], elem_offset=offset)
    return ty.replace(layout=layout, strides=())


def _partition_layout(letters: str, shape: Sequence[Expr]) -> TileLayout:
    """A Trainium layout: each axis lies along the partitions ("P"), or within one ("F")."""
    if len(letters) != len(shape) or not set(letters) <= {"P", "F"}:
        raise Mistake("type-mismatch", f"{letters!r} is not a layout", 'write a "P" or an "F" for each axis')
    pairs = list(zip(shape, letters, strict=True))
    return TileLayout(
        tuple(
            LayoutDigit(
                extent, layouts.count(inner for inner, other in pairs[index + 1 :] if other == letter), letter
            )
            for index, (extent, letter) in enumerate(pairs)
        )
    )
