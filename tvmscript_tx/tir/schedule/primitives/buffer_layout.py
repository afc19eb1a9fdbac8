"""The step that moves the elements of a buffer to other indices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import whole_box
from tvmscript_tx.analysis.arithmetic import Facts
from tvmscript_tx.analysis.index_maps import MappedShape
from tvmscript_tx.analysis.queries import is_statement
from tvmscript_tx.analysis.regions import accessed_regions
from tvmscript_tx.ir import build
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.index_map import IndexMap
from tvmscript_tx.tir.schedule.cursor import BlockCursor, Edit, cursors_in
from tvmscript_tx.tir.schedule.errors import ScheduleError
from tvmscript_tx.tir.schedule.gaps import Padding
from tvmscript_tx.tir.schedule.indexing import (
    Element,
    elements_of,
    place_element,
    rewrite_accesses,
)
from tvmscript_tx.tir.schedule.instruction import Arguments, instruction
from tvmscript_tx.tir.schedule.operands import (
    Side,
    buffer_at,
    check_operands,
    find_allocation,
    find_side,
    read_index_map,
)
from tvmscript_tx.tir.schedule.primitives.storage import set_axis_separator, with_separators


def _normalize(arguments: dict[str, Any]) -> Arguments:
    side = find_side(arguments["block"], arguments["buffer"])
    buffer = buffer_at(arguments["block"], side)
    index_map, given = read_index_map(arguments["index_map"], buffer.shape), arguments["pad_value"]
    if given is None:
        return {"buffer": list(side), "index_map": index_map}

    function = given if callable(given) or isinstance(given, IndexMap) else lambda *indices: given
    pad_value = read_index_map(function, index_map.final)
    if isinstance(given, int | float) and isinstance(given, float) == buffer.dtype.is_float:
        pad_value = pad_value.replace(final=(build.const(given, buffer.dtype),))
    return {"buffer": list(side), "index_map": index_map, "pad_value": pad_value}


@instruction("TransformLayout", "block", "index_map", normalize=_normalize)
def transform_layout(
    block: BlockCursor,
    buffer: Side,
    index_map: IndexMap,
    pad_value: IndexMap | None = None,
    *,
    assume_injective_transform: bool = False,
) -> Edit:
    """Keep the element `i` of a buffer at `index_map(*i)`. Callers must pass a parameter in its new layout.

    Places that get no element hold `pad_value`: a number, or a function of the new indices.
    `assume_injective_transform` allows such places without a value, and is the caller's word for a map that
    cannot be checked.
    """
    old = buffer_at(block, buffer)
    if len(index_map.initial) == len(old.shape) and structural_equal(index_map.final, index_map.initial):
        return set_axis_separator(block, buffer, index_map.separators)
    home = _find_home(block, old)
    check_operands(index_map, block, home)
    elements_of(home.stmt, old)
    try:
        mapped = MappedShape(index_map, old.shape, home.facts)
    except ValueError as error:
        raise ScheduleError(f"`{old.name}` cannot take this layout: {error}", block.stmt) from None
    is_injective = mapped.is_injective()
    if not is_injective and not (is_injective is None and assume_injective_transform):
        verb = "may put" if is_injective is None else "puts"
        raise ScheduleError(f"the map {verb} two elements of `{old.name}` in one place", block.stmt)
    new = old.replace(ty=old.ty.replace(shape=mapped.shape))
    new = with_separators(new, index_map.separators)
    root = home.stmt
    if pad_value is not None:
        _check_pad_value(pad_value, new, block, home)
    if mapped.has_padding() and pad_value is not None:
        if (inverse := mapped.invert()) is None:
            raise ScheduleError(
                f"the map has no inverse by which to find the padding of `{old.name}`", block.stmt
            )
        root = root.replace(body=Padding(old, new, *inverse, pad_value).fill(root.body))
    elif mapped.has_padding() and not assume_injective_transform:
        raise ScheduleError(f"the map leaves padding in `{old.name}`; give a `pad_value` for it", block.stmt)
    root = _move_elements(root, old, new, index_map, home.facts)
    function = home.replace(root.replace(alloc_buffers=_swap(root.alloc_buffers, old, new)))
    return Edit(function.replace(params=_swap(function.params, old, new)))


def _swap(items: Sequence[ir.Var], old: ir.Buffer, new: ir.Buffer) -> list[ir.Var]:
    return [new if each is old else each for each in items]


def _find_home(block: BlockCursor, buffer: ir.Buffer) -> BlockCursor:
    """The block that holds every use of `buffer`."""
    if buffer.ty.strides or buffer.ty.layout is not None:
        raise ScheduleError(f"`{buffer.name}` has strides or a layout of its own", buffer)
    home = find_allocation(block, buffer)
    if home is None and buffer in block.function.params:
        home = next((each for each in cursors_in(block.function) if isinstance(each, BlockCursor)), None)
        home = home if home and home.stmt is block.function.body else None
    if home is None:
        raise ScheduleError(f"`{buffer.name}` is neither a parameter nor allocated by a block", block.stmt)
    return home


def _check_pad_value(pad_value: IndexMap, buffer: ir.Buffer, block: BlockCursor, home: BlockCursor) -> None:
    if len(pad_value.initial) != len(buffer.shape) or len(pad_value.final) != 1:
        raise ScheduleError(
            f"`pad_value` must take {len(buffer.shape)} indices and give one value", block.stmt
        )
    if (dtype := pad_value.final[0].dtype) != buffer.dtype:
        raise ScheduleError(f"`pad_value` is of {dtype}, and `{buffer.name}` of {buffer.dtype}", block.stmt)
    check_operands(pad_value, block, home)


def _move_elements(
    root: ir.Block, old: ir.Buffer, new: ir.Buffer, index_map: IndexMap, facts: Facts
) -> ir.Block:
    def move(access: Element | ir.BufferRegion, facts: Facts) -> ir.Node:
        if access.buffer is not old or isinstance(access, ir.BufferRegion):
            return access
        return place_element(access, new, index_map.apply(access.indices), facts)

    def declare(block: ir.Block) -> ir.Block:
        if not any(each.buffer is old for each in (*block.reads, *block.writes)):
            return block
        reads, writes = accessed_regions(block)
        whole = ir.BufferRegion(new, whole_box(new))

        def renew(declared: Sequence[ir.BufferRegion], *found: ir.BufferRegion) -> list[ir.BufferRegion]:
            region = next(each for each in (*found, whole) if each.buffer is new)
            return list(dict.fromkeys(region if each.buffer is old else each for each in declared))

        return block.replace(reads=renew(block.reads, *reads, *writes), writes=renew(block.writes, *writes))

    return ir.rewrite(rewrite_accesses(root, facts, move), {ir.Block: declare}, enter=is_statement)
