"""Steps that change how a buffer is declared, or what a block says of its use."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import ESCAPE, collect_accesses
from tvmscript_tx.ir import build
from tvmscript_tx.ir.index_map import IndexMap
from tvmscript_tx.ir.operands import as_dtype
from tvmscript_tx.tir.schedule.caches import check_storage_scope
from tvmscript_tx.tir.schedule.cursor import BlockCursor, Edit
from tvmscript_tx.tir.schedule.errors import ScheduleError
from tvmscript_tx.tir.schedule.instruction import Arguments, instruction
from tvmscript_tx.tir.schedule.operands import (
    Side,
    buffer_at,
    check_operands,
    find_allocation,
    find_side,
    normalize_side,
    normalize_written,
    read_index_map,
)
from tvmscript_tx.tir.schedule.sweeps import one_instance

_ALIGNMENTS = "buffer_dim_align"


@instruction("SetScope", "block", normalize=normalize_written)
def set_scope(block: BlockCursor, buffer_index: int, storage_scope: str) -> Edit | None:
    """Put a temporary that a block writes in another storage scope."""
    check_storage_scope(storage_scope, block.stmt)
    buffer = _find_temporary(block, buffer_index)
    if buffer.ty.scope == storage_scope:
        return None

    def move(each: ir.Buffer) -> ir.Buffer:
        return each.replace(name=f"{each.name}_{storage_scope}", ty=each.ty.replace(scope=storage_scope))

    return Edit(ir.substitute(block.function, _redeclare(block, buffer, move)))


@instruction("UnsafeSetDType", "block", normalize=normalize_written)
def unsafe_set_dtype(block: BlockCursor, buffer_index: int, dtype: str) -> Edit:
    """Keep a temporary in another dtype, with a cast at each load and store, which may round."""
    buffer, element = _find_temporary(block, buffer_index), as_dtype(dtype)
    renewed = _redeclare(block, buffer, lambda each: each.replace(ty=each.ty.replace(dtype=element)))
    for access in collect_accesses(block.function.body):
        if access.storage is buffer and (access.kind is ESCAPE or isinstance(access.node, ir.DeclBuffer)):
            raise ScheduleError(f"a pointer to `{buffer.name}` is used, and needs its {buffer.dtype}", access)
    originals = {new: old for old, new in renewed.items()}

    def load(each: ir.BufferLoad) -> ir.Expr:
        return build.cast(each, each.replace(buffer=originals.get(each.buffer, each.buffer)).dtype)

    def store(each: ir.BufferStore) -> ir.Stmt:
        return each.replace(value=build.cast(each.value, ir.BufferLoad(each.buffer, each.indices).dtype))

    return Edit(ir.rewrite(block.function, {ir.BufferLoad: load, ir.BufferStore: store}, replacing=renewed))


@instruction("SetAxisSeparator", "block", normalize=normalize_side)
def set_axis_separator(block: BlockCursor, buffer: Side, axis_separators: Sequence[int] | None) -> Edit:
    """Record how a device with memory of several dimensions should group a buffer's axes. A CPU has one."""
    old, separators = buffer_at(block, buffer), list(axis_separators or ())
    if separators != sorted(separators) or not all(0 <= each <= len(old.shape) for each in separators):
        raise ScheduleError(
            f"{separators} are not ascending positions among the axes of `{old.name}`", block.stmt
        )

    def separate(each: ir.Buffer) -> ir.Buffer:
        return with_separators(
            each, separators if len(each.shape) == len(old.shape) else [0] * len(separators)
        )

    return Edit(ir.substitute(block.function, _redeclare(block, old, separate)))


def with_separators(buffer: ir.Buffer, separators: Sequence[int]) -> ir.Buffer:
    hints = {key: value for key, value in buffer.ty.hints.items() if key != "axis_separators"}
    if separators:
        hints["axis_separators"] = tuple(separators)
    return buffer.replace(ty=buffer.ty.replace(hints=ir.FrozenMap(hints)))


@instruction("StorageAlign", "block", normalize=normalize_written)
def storage_align(block: BlockCursor, buffer_index: int, axis: int, factor: int, offset: int) -> Edit:
    """Record that a GPU should give an axis of a temporary a stride of `offset` modulo `factor`."""
    stmt, rank = block.stmt, len(_find_temporary(block, buffer_index).shape)
    if not -rank <= axis < rank:
        raise ScheduleError(f"the buffer has {rank} axes, so {axis} is not one of them", stmt)
    if factor <= 0:
        raise ScheduleError(f"the factor of an alignment must be positive, not {factor}", stmt)
    earlier = stmt.annotations.get(_ALIGNMENTS, ())
    if not isinstance(earlier, tuple) or not all(
        isinstance(each, tuple) and len(each) == 4 for each in earlier
    ):
        raise ScheduleError(
            f'"{_ALIGNMENTS}" of {block} is not a list of (buffer, axis, factor, offset)', stmt
        )
    entries = {each[:2]: each for each in (*earlier, (buffer_index, axis % rank, factor, offset % factor))}
    annotations = {**stmt.annotations, _ALIGNMENTS: tuple(entries.values())}
    return Edit(block.replace(stmt.replace(annotations=annotations)))


def _find_temporary(block: BlockCursor, index: int) -> ir.Buffer:
    buffer = block.stmt.writes[index].buffer
    if find_allocation(block, buffer) is None:
        raise ScheduleError(
            f"`{buffer.name}` is not allocated by a block, so its storage is not ours to choose", block.stmt
        )
    return buffer


def _redeclare(
    block: BlockCursor, buffer: ir.Buffer, change: Callable[[ir.Buffer], ir.Buffer]
) -> dict[ir.Buffer, ir.Buffer]:
    """The changed forms of `buffer` and of its views."""
    views = (view for view, owner in block.owners.items() if owner is buffer and isinstance(view, ir.Buffer))
    return {each: change(each) for each in (buffer, *views)}


def _normalize_ranges(arguments: dict[str, Any]) -> Arguments:
    """The ranges become a map that gives each one's start and stop in turn, as a trace also prints them."""
    block, side, given = arguments["block"], arguments["buf_type"], arguments["gen_new_ranges"]
    if side not in ("read", "write"):
        raise ValueError(f'`buf_type` is "read" or "write", not {side!r}')
    rank = len(buffer_at(block, find_side(block, (side, arguments["buffer_index"]))).shape)

    def list_ends(*axes: ir.Var) -> Sequence[object]:
        ranges = given(*axes)
        if len(ranges) != rank:
            return list(ranges)
        return [
            end for each in ranges for end in (each if isinstance(each, list | tuple) else (each, each + 1))
        ]

    ends = read_index_map(
        list_ends if callable(given) else given, tuple(axis.var for axis in block.stmt.axes)
    )
    if len(ends.final) != 2 * rank:
        raise ValueError(f"`gen_new_ranges` must give an index or a (start, stop) for each of {rank} axes")
    return {"gen_new_ranges": ends}


@instruction("AnnotateBufferAccess", "block", normalize=_normalize_ranges)
def annotate_buffer_access(
    block: BlockCursor, buffer_index: int, buf_type: str, gen_new_ranges: IndexMap
) -> Edit:
    """Declare the region that a block reads or writes, by its axes. What it accesses still counts."""
    stmt, facts = block.stmt, one_instance(block)[1]
    check_operands(gen_new_ranges, block, block)
    ends = [facts.simplify(each) for each in gen_new_ranges.apply([axis.var for axis in stmt.axes])]
    ranges = [
        ir.Range(start) if facts.difference(stop, start) == 1 else ir.Range(*build.match_dtypes(start, stop))
        for start, stop in zip(ends[::2], ends[1::2], strict=True)
    ]
    regions, key = list(getattr(stmt, f"{buf_type}s")), f"explicit_{buf_type}_region"
    regions[buffer_index] = regions[buffer_index].replace(region=tuple(ranges))
    earlier = stmt.annotations.get(key)
    explicit = tuple(dict.fromkeys((*(earlier if isinstance(earlier, tuple) else ()), buffer_index)))
    changes = {f"{buf_type}s": regions, "annotations": {**stmt.annotations, key: explicit}}
    return Edit(block.replace(stmt.replace(**changes)))


@instruction("UnsafeHideBufferAccess", "block")
def unsafe_hide_buffer_access(block: BlockCursor, buf_type: str, buf_index_array: Sequence[int]) -> Edit:
    """Take regions out of what a block declares. What it accesses still counts."""
    hidden = {find_side(block, (buf_type, each))[1] for each in buf_index_array}
    if buf_type not in ("read", "write"):
        raise ScheduleError(f'`buf_type` is "read" or "write", not {buf_type!r}', block.stmt)
    kept = [each for at, each in enumerate(getattr(block.stmt, f"{buf_type}s")) if at not in hidden]
    return Edit(block.replace(block.stmt.replace(**{f"{buf_type}s": kept})))
