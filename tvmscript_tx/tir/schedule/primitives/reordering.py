"""Steps that change the order of loops, and of a block's axes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from operator import index
from typing import SupportsIndex

from tvmscript_tx import ir
from tvmscript_tx.analysis.dependence import find_reorder_dependence
from tvmscript_tx.analysis.queries import is_pure, may_return, own_jumps, variables_in
from tvmscript_tx.tir.schedule.accumulators import find_accumulators
from tvmscript_tx.tir.schedule.bindings import check_affine_bindings
from tvmscript_tx.tir.schedule.cursor import BlockCursor, Edit, LoopCursor
from tvmscript_tx.tir.schedule.errors import ScheduleError
from tvmscript_tx.tir.schedule.instruction import instruction
from tvmscript_tx.tir.schedule.nests import check_fixed_bounds, check_only_child


@instruction("Reorder", "*ordered_loops")
def reorder(*ordered_loops: LoopCursor) -> Edit | None:
    """Put loops of one nest in this order, in the places that they hold now."""
    if len(ordered_loops) < 2:
        return None
    chain = _chain(ordered_loops)
    moved, arriving = {each.stmt for each in ordered_loops}, iter(ordered_loops)
    order = [next(arriving) if each.stmt in moved else each for each in chain]
    _check_bounds(chain, order)
    for block in chain[-1].child_blocks:
        for axis in block.stmt.axes:
            if axis.kind not in (ir.AxisKind.SPATIAL, ir.AxisKind.REDUCE):
                message = f"`{axis.var.name}` of {block} is a {axis.kind.value} axis, which keeps its order"
                raise ScheduleError(message, block.stmt)
        check_affine_bindings(block, block.loops[len(chain[0].loops) :])
    _check_dependences(chain, [each.stmt.var for each in order])
    body = chain[-1].stmt.body
    for loop in reversed(order):
        body = loop.stmt.replace(body=body)
    return Edit(chain[0].replace(body))


def _check_bounds(chain: list[LoopCursor], order: list[LoopCursor]) -> None:
    old, new = [each.stmt for each in chain], [each.stmt for each in order]
    for position, loop in enumerate(order):
        header = loop.stmt.replace(body=ir.sequence())
        for inner in order[position + 1 :]:
            if inner.stmt.var in variables_in(header):
                raise ScheduleError(f"the bounds of {loop} depend on {inner}, so it stays inside", loop.stmt)
        check_fixed_bounds(loop, within=chain[0])
        if not is_pure(header) and not set(old[: old.index(loop.stmt)]) <= set(new[:position]):
            raise ScheduleError(f"the bounds of {loop} read memory, so it cannot move outward", loop.stmt)


def _check_dependences(chain: list[LoopCursor], order: list[ir.Var]) -> None:
    top, nest = chain[0], [each.stmt for each in chain]
    if ir.Break in own_jumps(nest[-1].body) or may_return(top.stmt):
        raise ScheduleError(f"a `break` or a `return` ends {chain[-1]} early, so its order stays", nest[-1])
    found = find_reorder_dependence(nest, order, top.facts, top.owners)
    if found is not None and (accumulators := find_accumulators(top, order)):
        found = find_reorder_dependence(nest, order, top.facts, top.owners, accumulators)
    if found is not None:
        raise ScheduleError(f"the new order could reverse a dependence: {found}", found.sink)


def _chain(loops: Sequence[LoopCursor]) -> list[LoopCursor]:
    """The loops from the outermost of `loops` to the innermost, with those between."""
    innermost = max(loops, key=lambda each: len(each.ancestors))
    nest = [*innermost.loops, innermost]
    places = {each.stmt: position for position, each in enumerate(nest)}
    for position, loop in enumerate(loops):
        if any(loop.stmt is each.stmt for each in loops[:position]):
            raise ScheduleError(f"{loop} is given twice", loop.stmt)
        if loop.stmt not in places:
            raise ScheduleError(f"{loop} and {innermost} are not in one nest of one block", loop.stmt)
    chain = nest[min(places[each.stmt] for each in loops) :]
    for outer, inner in pairwise(chain):
        check_only_child(outer, inner)
    return chain


@instruction("ReorderBlockIterVar", "block", "new_order")
def reorder_block_iter_var(block: BlockCursor, new_order: Sequence[SupportsIndex]) -> Edit:
    """List a block's axes in another order: `new_order` holds their present positions."""
    stmt, positions = block.stmt, [index(each) for each in new_order]
    if sorted(positions) != list(range(len(stmt.axes))):
        raise ScheduleError(f"{positions} is not an order of the {len(stmt.axes)} axes of {block}", stmt)
    axes = [stmt.axes[each] for each in positions]
    for position, axis in enumerate(axes):
        for later in axes[position + 1 :]:
            if later.var in variables_in(axis):
                raise ScheduleError(f"the axis `{axis.var.name}` depends on `{later.var.name}`", stmt)
    return Edit(block.replace(stmt.replace(axes=axes)))
