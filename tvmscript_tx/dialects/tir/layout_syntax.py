"""How a layout is written: `TileLayout(S[(8, 4) : (4 @ laneid, 1)] + R[2 : 1 @ warpid] + 16)`.

This module is what scripts import as `tvm.tirx.layout`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tvmscript_tx import registry
from tvmscript_tx.analysis.layouts import row_major
from tvmscript_tx.diagnostics import Mistake, nearest
from tvmscript_tx.dialects.tir.arguments import as_int, as_integers, as_items
from tvmscript_tx.dialects.tir.layouts import Layout
from tvmscript_tx.dialects.tir.values import describe
from tvmscript_tx.ir import build
from tvmscript_tx.ir import tir_extras as ir
from tvmscript_tx.ir.attrs import FrozenMap
from tvmscript_tx.ir.expr import Expr

_AXES = (
    *("bx", "by", "bz", "cbx", "cby", "cbz", "tx", "warpid", "laneid", "wgid", "tid_in_wg", "wid_in_wg"),
    *(ir.MEMORY_AXIS, "P", "F", "Bank", "TCol", "TLane"),
)


class _Terms:
    """A sum of digits, replicas and offsets, which `TileLayout` takes."""

    def __init__(
        self,
        shard: Sequence[ir.LayoutDigit] = (),
        replica: Sequence[ir.LayoutDigit] = (),
        offsets: Sequence[tuple[str, Expr]] = (),
    ) -> None:
        self.shard, self.replica, self.offsets = tuple(shard), tuple(replica), tuple(offsets)

    def __add__(self, other: object) -> _Terms:
        terms = other if isinstance(other, _Terms) else _Terms(offsets=[_along(other)])
        return _Terms(self.shard + terms.shard, self.replica + terms.replica, self.offsets + terms.offsets)

    __radd__ = __add__


class _HardwareAxis(NamedTuple):
    name: str

    def __rmatmul__(self, distance: object) -> _Terms:
        return _Terms(offsets=[(self.name, as_integers([distance], "a stride")[0])])


def _along(value: object) -> tuple[str, Expr]:
    """`distance @ axis`, or a bare distance in memory."""
    if isinstance(value, _Terms) and len(value.offsets) == 1 and not value.shard and not value.replica:
        return value.offsets[0]
    return ir.MEMORY_AXIS, as_integers([value], "a stride")[0]


class _Axes:
    """The hardware axes, as `Axis.laneid` or `Axis.get("laneid")`."""

    def get(self, name: str) -> _HardwareAxis:
        if name not in _AXES:
            guess = nearest(name, _AXES)
            raise AttributeError(
                f"there is no hardware axis `{name}`" + (f"; did you mean `{guess}`?" if guess else "")
            )
        return _HardwareAxis(name)

    __getattr__ = get


class _Digits:
    """`S[extents]`, which is row-major, or `S[extents : strides]`."""

    def __init__(self, *, are_replicas: bool) -> None:
        self.are_replicas = are_replicas

    def __getitem__(self, key: object) -> _Terms:
        extents = as_integers(key.start if isinstance(key, slice) else key, "an extent")
        digits = row_major(extents).shard
        if isinstance(key, slice):
            strides = list(map(_along, as_items(key.stop)))
            if len(strides) != len(extents):
                raise Mistake("wrong-count", f"{len(extents)} extents are given {len(strides)} strides")
            digits = tuple(
                ir.LayoutDigit(extent, stride, axis)
                for extent, (axis, stride) in zip(extents, strides, strict=True)
            )
        return _Terms(replica=digits) if self.are_replicas else _Terms(shard=digits)


Axis = _Axes()
S = _Digits(are_replicas=False)
R = _Digits(are_replicas=True)


@registry.direct_call
def TileLayout(spec: object) -> Layout:
    """The layout that `S[shape : strides]` describes, with any replicas and offsets that are added to it."""
    if not isinstance(spec, _Terms):
        raise Mistake("type-mismatch", f"`TileLayout` takes `S[shape : strides]`, not {describe(spec)}")
    offsets: dict[str, Expr] = {}
    for axis, distance in spec.offsets:
        offsets[axis] = build.add(offsets.get(axis, 0), distance)
    moved = {axis: distance for axis, distance in offsets.items() if build.constant(distance) != 0}
    return Layout(ir.TileLayout(spec.shard, spec.replica, FrozenMap(moved)))


@registry.direct_call
def ComposeLayout(
    per_element: object,
    swizzle_len: object,
    atom_len: object,
    tile_layout: object,
    swizzle_inner: bool = True,
) -> Layout:
    """`tile_layout`, with `swizzle_len` bits of each address exchanged by those `atom_len` bits higher."""
    low, length, atom = (as_int(each, "a number of bits") for each in (per_element, swizzle_len, atom_len))
    if not isinstance(tile_layout, Layout) or not isinstance(tile_layout.node, ir.TileLayout):
        raise Mistake(
            "type-mismatch", f"`ComposeLayout` swizzles a `TileLayout`, not {describe(tile_layout)}"
        )
    if not (low >= 0 and 0 <= length <= atom and low + length + atom < 31):
        raise Mistake(
            "wrong-arguments", "a swizzle needs 0 <= swizzle_len <= atom_len, and fewer than 31 bits in all"
        )
    return Layout(ir.ComposeLayout(low, length, atom, tile_layout.node, bool(swizzle_inner)))


@registry.direct_call
def wg_local_layout(cols: object, rows: object = 128) -> Layout:
    """A row for each thread of a warp group."""
    return TileLayout(S[slice((rows, cols), (1 @ Axis.get("tid_in_wg"), 1))])


for _maker in TileLayout, ComposeLayout, wg_local_layout:
    registry.register_result_members(_maker, Layout)

__getattr__ = Axis.get
