"""Where the stage that fills or empties a cache goes among the other stages of a scope."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.tir.schedule.cursor import BlockCursor
from tvmscript_tx.tir.schedule.errors import ScheduleError
from tvmscript_tx.tir.schedule.instruction import Arguments
from tvmscript_tx.tir.schedule.operands import find_side
from tvmscript_tx.tir.schedule.scopes import BlockScope, edit, find_carried, shared_loops


def normalize_read_index(arguments: dict[str, Any]) -> Arguments:
    return {"read_buffer_index": find_side(arguments["block"], arguments["read_buffer_index"], ("read",))[1]}


def normalize_write_index(arguments: dict[str, Any]) -> Arguments:
    side = find_side(arguments["block"], arguments["write_buffer_index"], ("write",))
    return {"write_buffer_index": side[1]}


class Place(NamedTuple):
    """Before or after a statement, within the loops that have the variables `loops`."""

    anchor: ir.Stmt
    loops: list[ir.Var]
    is_after: bool = False


def only_writer(scope: BlockScope, buffer: ir.Buffer) -> BlockCursor | None:
    writers = scope.writers(buffer)
    if len(writers) > 1:
        raise ScheduleError(
            f"both {writers[0]} and {writers[1]} write `{buffer.name}`, and a cache needs one writer",
            writers[1].stmt,
        )
    return next(iter(writers), None)


def place_between(scope: BlockScope, writer: BlockCursor, reader: BlockCursor) -> Place:
    """Just before the reader, within all the loops that are around both."""
    route, other = scope.route(reader), scope.route(writer)
    depth = next(at for at, stmt in enumerate(route) if stmt not in other)
    if not isinstance(route[depth - 1], ir.Seq):
        raise ScheduleError(f"{writer} and {reader} are in different branches", route[depth - 1])
    return Place(route[depth], [each.var for each in route[:depth] if isinstance(each, ir.For)])


def place_of_write_back(
    scope: BlockScope, writer: BlockCursor, buffer: ir.Buffer, readers: Sequence[BlockCursor]
) -> Place:
    """As late as `readers`, which go on reading `buffer` itself, allow."""
    place = Place(ir.statements(scope.body)[-1], [], is_after=True)
    if later := [each for each in readers if scope.precedes(writer, each)]:
        place = place_between(scope, writer, later[0])
    for reader in (each for each in readers if len(shared_loops(each, writer)) > len(place.loops)):
        if found := find_carried(buffer, reader, writer):
            raise ScheduleError(f"{reader} needs `{buffer.name}` before its copy: {found}", reader.stmt)
    return place


def insert_stages(
    scope: BlockScope,
    cache: ir.Buffer,
    users: Mapping[ir.Stmt, ir.Stmt],
    stages: Sequence[tuple[Place, ir.Stmt]],
) -> ir.PrimFunc:
    """The function that allocates `cache`, has the new forms of its `users`, and each stage in its place."""
    changes = dict(users)
    for place, stage in stages:
        anchor = changes.get(place.anchor) or edit(place.anchor, users)
        changes[place.anchor] = ir.sequence(anchor, stage) if place.is_after else ir.sequence(stage, anchor)
    return scope.rebuild(edit(scope.body, changes), allocate=[cache])


def block_in(stage: ir.Stmt) -> ir.Block:
    return next(ir.find(stage, ir.Block))
