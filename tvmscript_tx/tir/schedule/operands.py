"""The ways in which users name one of a block's buffers, and give a map of its indices."""

from __future__ import annotations

from typing import Any

from tvmscript_tx import ir
from tvmscript_tx.ir.dtype import INT32
from tvmscript_tx.ir.index_map import IndexMap
from tvmscript_tx.tir.schedule.cursor import BlockCursor
from tvmscript_tx.tir.schedule.errors import ScheduleError

Side = tuple[str, int]
"""`("read", 0)` is the first region that a block reads."""


def find_side(block: BlockCursor, choice: object, sides: tuple[str, ...] = ("read", "write")) -> Side:
    """`choice` is such a pair, a buffer or its name; or an index, where there is only one of `sides`.

    A buffer that is both read and written counts as written.
    """
    buffers = {
        (side, index): region.buffer
        for side in sides
        for index, region in enumerate(getattr(block.stmt, f"{side}s"))
    }
    if isinstance(choice, list | tuple | ir.IntImm | int):
        pair = tuple(choice) if isinstance(choice, list | tuple) else (*sides, choice)
        found = [each for each in buffers if each == pair]
    else:
        found = [key for key, each in buffers.items() if choice is each or _is_named(each, choice)]
    if len({buffers[each] for each in found}) > 1:
        raise ScheduleError(f"{block} uses several buffers named `{choice}`; give an index", block.stmt)
    if not found:
        listed = ", ".join(f"{key}: `{each.name}`" for key, each in buffers.items()) or "none"
        raise ScheduleError(
            f"{block} has no buffer {getattr(choice, 'name', choice)!r}; it has {listed}", block.stmt
        )
    return found[-1]


def _is_named(buffer: ir.Buffer, name: object) -> bool:
    return isinstance(name, str) and buffer.name == name


def buffer_at(block: BlockCursor, side: Side) -> ir.Buffer:
    return (block.stmt.reads if side[0] == "read" else block.stmt.writes)[side[1]].buffer


def normalize_side(arguments: dict[str, Any]) -> dict[str, object]:
    return {"buffer": list(find_side(arguments["block"], arguments["buffer"]))}


def normalize_written(arguments: dict[str, Any]) -> dict[str, object]:
    return {"buffer_index": find_side(arguments["block"], arguments["buffer_index"], ("write",))[1]}


def read_index_map(function: Any, indices: tuple[ir.Expr, ...]) -> IndexMap:
    """The map of a user's function, for as many indices as these, and as wide."""
    dtype = max((each.dtype for each in indices), key=lambda each: each.bits, default=INT32)
    return IndexMap.from_func(function, len(indices), index_dtype=dtype)


def check_operands(index_map: IndexMap, block: BlockCursor, place: BlockCursor) -> None:
    """Besides its indices, the map uses only scalars that are defined around `place`."""
    for var in ir.free_vars(index_map):
        if isinstance(var, ir.Buffer) or not place.can_use(var):
            raise ScheduleError(
                f"the map uses `{var.name}`, which is not a size that it can know", block.stmt
            )


def find_allocation(block: BlockCursor, buffer: ir.Buffer) -> BlockCursor | None:
    """The block around `block` that allocates `buffer`."""
    cursor = block.parent
    while cursor is not None:
        if isinstance(cursor, BlockCursor) and buffer in cursor.stmt.alloc_buffers:
            return cursor
        cursor = cursor.parent
    return None
