"""Buffers that see another's memory in a new shape, order or dtype."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from math import gcd, prod

from tvmscript_tx.analysis import layouts
from tvmscript_tx.analysis.arithmetic import NO_FACTS, SIZE_FACTS
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.tir import declarations, indexing
from tvmscript_tx.dialects.tir.arguments import as_int, as_integers, as_items
from tvmscript_tx.dialects.tir.indexing import Slice, Subscript
from tvmscript_tx.dialects.tir.layouts import Group, Layout, group_digits, layout_of, with_layout, with_shard
from tvmscript_tx.ir import build
from tvmscript_tx.ir.buffer import Buffer, BufferData, BufferType
from tvmscript_tx.ir.build import Operand
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.expr import Add, Expr, Mul
from tvmscript_tx.ir.tir_extras import MEMORY_AXIS, ComposeLayout, LayoutDigit


def _declare_view(buffer: Buffer, ty: BufferType) -> Buffer:
    offset = None if ty.elem_offset is None or build.constant(ty.elem_offset) == 0 else ty.elem_offset
    return declarations.declare(ty.replace(elem_offset=offset), BufferData(buffer))


def _lay_out(ty: BufferType, shape: Sequence[Expr], layout: object) -> BufferType:
    return with_layout(ty.replace(shape=shape, strides=(), layout=None), layout)


def _groups(ty: BufferType) -> list[Group]:
    groups = group_digits(layouts.tiles_of(layouts.layout_of(ty)), ty.shape)
    if groups is None:
        raise Mistake("shape-mismatch", "the axes of this buffer cut across the tiles of its layout")
    return groups


def _regroup(ty: BufferType, groups: Sequence[Group]) -> BufferType:
    shape = [layouts.count(digit.extent for digit in group) for group in groups]
    layout = with_shard(layouts.layout_of(ty), [digit for group in groups for digit in group])
    return _lay_out(ty, shape, Layout(layout))


def _reshape_type(ty: BufferType, shape: Sequence[Expr], layout: object = None) -> BufferType:
    size, extents = layouts.count(ty.shape), list(shape)
    known = [build.constant(extent) for extent in extents]
    if known.count(-1) == 1:
        others = layouts.count(extent for extent in extents if build.constant(extent) != -1)
        if build.constant(others) != 0:
            extents[known.index(-1)] = SIZE_FACTS.simplify(build.floordiv(size, others))
    if any((build.constant(extent) or 0) < 0 for extent in extents):
        raise Mistake("shape-mismatch", "the extents of a view are not negative, except that one may be -1")
    spare = 0 if layout is not None else SIZE_FACTS.difference(size, layouts.count(extents)) or 0
    is_compact = layout is None and ty.layout is None and not ty.strides
    # Where TVM has let temporaries share memory, it prints the smaller ones as views of its start.
    if spare < 0 or (spare and (-1 in known or not is_compact)):
        raise Mistake("shape-mismatch", "this shape does not hold as many elements as the buffer")
    if is_compact:
        return ty.replace(shape=extents)
    return _lay_out(ty, extents, layout or layout_of(ty))


def reshape(buffer: Buffer, shape: Sequence[Expr], layout: object) -> Buffer:
    return _declare_view(buffer, _reshape_type(buffer.ty, shape, layout))


def retype(buffer: Buffer, dtype: DType) -> Buffer:
    """The same bytes, with the last axis longer or shorter."""
    old, new = buffer.dtype.bits * buffer.dtype.lanes, dtype.bits * dtype.lanes

    def scale(count: Expr) -> Expr:
        if new == 0 or (build.constant(count) or 0) * old % new:
            raise Mistake("shape-mismatch", f"the rows of `{buffer.name}` are not a whole number of {dtype}")
        common = gcd(old, new)
        return SIZE_FACTS.simplify(
            build.floordiv(layouts.combine_sizes(Mul, count, old // common), new // common)
        )

    ty = buffer.ty
    if old != new:
        if not ty.shape or ty.layout is not None or (ty.strides and build.constant(ty.strides[-1]) != 1):
            raise Mistake(
                "shape-mismatch", f"to be seen as {dtype}, `{buffer.name}` needs a contiguous last axis"
            )
        ty = ty.replace(
            shape=(*ty.shape[:-1], scale(ty.shape[-1])),
            strides=(*map(scale, ty.strides[:-1]), *ty.strides[-1:]),
            elem_offset=None if ty.elem_offset is None else scale(ty.elem_offset),
        )
    return _declare_view(buffer, ty.replace(dtype=dtype))


def thread_local(buffer: Buffer, shape: Sequence[Expr], layout: object) -> Buffer:
    storage = layout_of(buffer.ty).storage()
    size = storage.span() if layout is None else storage.size()
    flat = buffer.ty.replace(shape=(size.node,), strides=(), layout=None)
    return _declare_view(buffer, _reshape_type(flat, shape or flat.shape, layout))


def _axis(ty: BufferType, axis: int) -> int:
    if not -len(ty.shape) <= axis < len(ty.shape):
        raise Mistake("wrong-indices", f"a buffer with {len(ty.shape)} axes has no axis {axis}")
    return axis % len(ty.shape)


def _permute_type(ty: BufferType, order: Sequence[int]) -> BufferType:
    axes = [_axis(ty, axis) for axis in order]
    if sorted(axes) != list(range(len(ty.shape))):
        raise Mistake("wrong-indices", f"a permutation names each of the {len(ty.shape)} axes once")
    groups = _groups(ty)
    return _regroup(ty, [groups[axis] for axis in axes])


def permute(buffer: Buffer, order: Sequence[int]) -> Buffer:
    return _declare_view(buffer, _permute_type(buffer.ty, order))


def rearrange(buffer: Buffer, pattern: str, sizes: dict[str, int]) -> Buffer:
    sides = [
        [(joined or single).split() for joined, single in re.findall(r"\(([^()]*)\)|(\w+)", side)]
        for side in pattern.split("->")
    ]
    names = [[name for group in side for name in group] for side in sides]
    if (
        len(sides) != 2
        or len(sides[0]) != len(buffer.shape)
        or not sorted(names[0]) == sorted(names[1]) == sorted({*names[0]})
    ):
        advice = 'write one term for each axis, and each name once on each side, as in "(a b) c -> b (a c)"'
        raise Mistake("wrong-arguments", f"the pattern {pattern!r} does not fit `{buffer.name}`", advice)
    extents = {name: build.as_expr(size) for name, size in sizes.items()}
    for group, extent in zip(sides[0], buffer.shape, strict=True):
        unknown = [name for name in group if name not in sizes]
        given = prod(sizes[name] for name in group if name in sizes)
        whole = build.constant(extent)
        if (
            len(unknown) > 1
            or given < 1
            or (whole is not None and (whole % given if unknown else whole != given))
        ):
            raise Mistake(
                "shape-mismatch", f"the sizes given for `{' '.join(group)}` do not make up its axis"
            )
        extents |= {name: build.floordiv(extent, given) for name in unknown}
    split = _reshape_type(buffer.ty, [extents[name] for name in names[0]])
    moved = _permute_type(split, [names[0].index(name) for name in names[1]])
    return _declare_view(
        buffer, _reshape_type(moved, [layouts.count(extents[name] for name in group) for group in sides[1]])
    )


def _pick(ty: BufferType, picks: Sequence[Operand | Slice]) -> BufferType:
    """The part of `ty` that `picks` select, one for each of its first axes."""
    groups, kept = _groups(ty), []
    if len(picks) > len(groups):
        raise Mistake("wrong-indices", f"a buffer with {len(groups)} axes is given {len(picks)} indices")
    moves: list[tuple[str, Expr]] = []
    for group, extent, pick in zip(groups, ty.shape, picks, strict=False):
        if isinstance(pick, Slice):
            start, narrowed = _narrow(group, extent, pick)
            kept.append(narrowed)
        else:
            start = indexing.scalar_integer(pick, "an index")
            _check_within(start, build.add(start, 1), extent)
        moves += layouts.digit_places(group, start).items()
    for axis, distance in moves:
        ty = _move(ty, axis, NO_FACTS.simplify(distance))
    return _regroup(ty, kept + groups[len(picks) :])


def _check_within(start: Expr, stop: Expr, extent: Expr) -> None:
    if (build.constant(start) or 0) < 0 or (SIZE_FACTS.difference(stop, extent) or 0) > 0:
        raise Mistake(
            "out-of-bounds",
            "this view reaches outside its buffer",
            "indices start at 0, and do not count from the end",
        )


def _narrow(group: Group, extent: Expr, pick: Slice) -> tuple[Expr, Group]:
    """Where a slice of an axis starts, and its digits."""
    start, stop = indexing.slice_bounds(pick, extent)
    step = 1 if pick.step is None else as_int(pick.step, "the step of a slice")
    length = indexing.length(start, stop)
    if step < 1 or (type(size := build.constant(length)) is int and size < 1):
        raise Mistake("wrong-indices", "a slice of a view needs a positive step, and at least one element")
    _check_within(start, stop, extent)
    outer, *inner = group
    tile = layouts.count(digit.extent for digit in inner)
    if inner and (
        step != 1
        or any(
            build.constant(SIZE_FACTS.simplify(build.floormod(each, tile))) != 0 for each in (start, length)
        )
    ):
        raise Mistake("shape-mismatch", "this slice cuts across the tiles of the buffer's layout")
    count = SIZE_FACTS.simplify(build.ceiling_quotient(*build.match_dtypes(length, build.mul(tile, step))))
    return start, [LayoutDigit(count, layouts.combine_sizes(Mul, outer.stride, step), outer.axis), *inner]


def _move(ty: BufferType, axis: str, distance: Expr) -> BufferType:
    layout = layouts.layout_of(ty)
    if build.constant(distance) == 0:
        return ty
    if axis == MEMORY_AXIS and not isinstance(layout, ComposeLayout):
        return ty.replace(
            elem_offset=layouts.combine_sizes(Add, 0 if ty.elem_offset is None else ty.elem_offset, distance)
        )
    tiles = layouts.tiles_of(layout)
    tiles = tiles.replace(offsets={**tiles.offsets, axis: build.add(tiles.offsets.get(axis, 0), distance)})
    return ty.replace(
        layout=layout.replace(tile_layout=tiles) if isinstance(layout, ComposeLayout) else tiles
    )


def part(buffer: Buffer, subscript: Subscript) -> Buffer:
    return _declare_view(buffer, _pick(buffer.ty, subscript))


def tile_factors(buffer: Buffer, specs: Sequence[object]) -> dict[int, tuple[Expr, ...]]:
    """The factors of each axis that the arguments of `tile` split."""
    factors: dict[int, tuple[Expr, ...]] = {}
    for spec in map(as_items, specs) if specs and isinstance(specs[0], tuple | list) else [specs]:
        if len(spec) != 2 or (axis := _axis(buffer.ty, as_int(spec[0], "an axis"))) in factors:
            raise Mistake(
                "wrong-arguments", "`tile` takes an axis and its factors, or such pairs for different axes"
            )
        factors[axis] = as_integers(spec[1], "a factor")
    return factors


def tile(buffer: Buffer, factors: Mapping[int, Sequence[Expr]], subscript: Subscript) -> Buffer:
    """The part that has an index or a bare `:` for each factor. The factors that stay are joined again."""
    remaining, whole = list(subscript), Slice(None, None, None)
    if len(remaining) != sum(map(len, factors.values())) or any(
        isinstance(pick, Slice) and pick != whole for pick in remaining
    ):
        raise Mistake("wrong-indices", "a tiling takes an index or a bare `:` for each of its factors")
    picks = {axis: [remaining.pop(0) for _ in each] for axis, each in factors.items()}
    ty = buffer.ty
    for axis in sorted(picks, reverse=True):
        before, after = ty.shape[:axis], ty.shape[axis + 1 :]
        ty = _pick(_reshape_type(ty, (*before, *factors[axis], *after)), [*[whole] * axis, *picks[axis]])
        if kept := ty.shape[axis : len(ty.shape) - len(after)]:
            ty = _reshape_type(ty, (*before, layouts.count(kept), *after))
    return _declare_view(buffer, ty)
