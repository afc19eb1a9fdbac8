"""Steps that only find blocks and loops."""

from __future__ import annotations

from tvmscript_tx.diagnostics import nearest
from tvmscript_tx.ir.function import PrimFunc
from tvmscript_tx.tir.schedule.blocks import consumers, is_output_block, producers
from tvmscript_tx.tir.schedule.cursor import BlockCursor, LoopCursor, cursors_in
from tvmscript_tx.tir.schedule.errors import ScheduleError
from tvmscript_tx.tir.schedule.instruction import instruction

GET_BLOCK, GET_CLASSIC_BLOCK = "GetSBlock", "GetBlock"


@instruction(GET_BLOCK, pure=True)
def get_sblock(name: str, func_name: str) -> None:
    """The form of this step in a trace. `Schedule` takes it itself, as it needs the whole module."""


@instruction(GET_CLASSIC_BLOCK, pure=True)
def get_block(name: str, func_name: str) -> None:
    """The same in the classic spelling, which a trace keeps."""


def find_block(function: PrimFunc, name: str) -> BlockCursor:
    blocks = [each for each in cursors_in(function) if isinstance(each, BlockCursor)]
    found = [each for each in blocks if each.stmt.name == name]
    if len(found) > 1:
        raise ScheduleError(f'{len(found)} blocks are named "{name}"; give each its own name', found[1].stmt)
    if not found:
        names = [each.stmt.name for each in blocks]
        guess = nearest(name, names)
        advice = f'did you mean "{guess}"?' if guess else f"its blocks are: {', '.join(names) or 'none'}"
        raise ScheduleError(f'`{function.name}` has no block "{name}"; {advice}', function)
    return found[0]


@instruction("GetLoops", "block", pure=True, gives_list=True)
def get_loops(block: BlockCursor) -> list[LoopCursor]:
    """The loops around a block within its scope, outermost first."""
    return block.loops


@instruction("GetChildBlocks", "block_or_loop", pure=True, gives_list=True)
def get_child_blocks(block_or_loop: BlockCursor | LoopCursor) -> list[BlockCursor]:
    """The outermost blocks within a block or a loop."""
    return block_or_loop.child_blocks


@instruction("GetProducers", "block", pure=True, gives_list=True)
def get_producers(block: BlockCursor) -> list[BlockCursor]:
    """The earlier blocks of its scope that write what a block reads or writes."""
    return producers(block)


@instruction("GetConsumers", "block", pure=True, gives_list=True)
def get_consumers(block: BlockCursor) -> list[BlockCursor]:
    """The later blocks of its scope that read or write what a block writes."""
    return consumers(block)


@instruction("GetOutputBlocks", "scope_block", pure=True, gives_list=True)
def get_output_blocks(scope_block: BlockCursor) -> list[BlockCursor]:
    """The blocks within a block that write a buffer which outlives their own scope."""
    blocks = (each for each in scope_block.descendants() if isinstance(each, BlockCursor))
    return [each for each in blocks if is_output_block(each)]
