"""The values that loops give to the axes of blocks."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx import ir
from tvmscript_tx.analysis.iterators import IteratorMap
from tvmscript_tx.tir.schedule.cursor import BlockCursor, LoopCursor, identity_of, locate
from tvmscript_tx.tir.schedule.errors import ScheduleError


def bindings_of(block: ir.Block) -> list[ir.Expr]:
    return [axis.value for axis in block.axes if axis.value is not None]


def iterator_map(block: BlockCursor, loops: Sequence[LoopCursor] | None = None) -> IteratorMap:
    """How to read the block's bindings over `loops`: by default, all those around it in its scope."""
    loops = block.loops if loops is None else loops
    return IteratorMap([each.stmt for each in loops], block.facts, block.stmt.predicate)


def check_affine_bindings(block: BlockCursor, loops: Sequence[LoopCursor] | None = None) -> None:
    if not iterator_map(block, loops).is_affine(bindings_of(block.stmt)):
        raise ScheduleError(
            f"the axes of {block} are not bound as splitting and fusing its loops would bind them", block.stmt
        )


def covers_domain_once(block: BlockCursor) -> bool:
    """Whether the loops of its scope run each instance of the block's domain exactly once."""
    box, facts = iterator_map(block).box(bindings_of(block.stmt)), block.facts
    between = block.ancestors[len(block.scope_root.ancestors) + 1 :]
    if box is None or not all(isinstance(each, ir.For | ir.Seq | ir.AttrStmt) for each in between):
        return False
    domains = (axis.domain for axis in block.stmt.axes)
    return all(
        start == facts.polynomial(domain.start)
        and (extent == 1 if domain.stop is None else start + extent == facts.polynomial(domain.stop))
        for (start, extent), domain in zip(box, domains, strict=True)
    )


def simplify_bindings(
    function: ir.PrimFunc, within: ir.For | ir.Block, preserve_unit_iters: bool = True
) -> ir.PrimFunc:
    """`function` with TVM's forms for the bindings of the outermost blocks that have axes in `within`."""
    place = locate(function, identity_of(within))
    assert place is not None
    around = [each.stmt for each in place.loops]
    changes: dict[ir.Node, ir.Node] = {}
    for block in (place, *place.descendants()):
        path = block.ancestors[len(place.ancestors) :]
        if isinstance(block, BlockCursor) and not any(isinstance(s, ir.Block) and s.axes for s in path):
            loops = [*around, *(each for each in path if isinstance(each, ir.For))]
            stmt, iterators = block.stmt, IteratorMap(loops, block.facts, block.stmt.predicate)
            if stmt.axes and stmt.realized:
                values = iterators.simplify(bindings_of(stmt), preserve_unit_iters)
                axes = [axis.replace(value=value) for axis, value in zip(stmt.axes, values, strict=True)]
                changes[stmt] = stmt.replace(axes=axes)
    return place.replace(ir.rewrite(place.stmt, replacing=changes, enter=lambda s: isinstance(s, ir.Stmt)))
