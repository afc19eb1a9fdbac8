"""Steps that add and remove the annotations of a block or a loop."""

from __future__ import annotations

from tvmscript_tx.ir.function import canonical_attrs
from tvmscript_tx.tir.schedule.cursor import BlockCursor, Edit, LoopCursor
from tvmscript_tx.tir.schedule.errors import ScheduleError
from tvmscript_tx.tir.schedule.instruction import instruction


@instruction("Annotate", "block_or_loop", "ann_val")
def annotate(block_or_loop: BlockCursor | LoopCursor, ann_key: str, ann_val: object) -> Edit:
    """Add an annotation. One that is there already stays as it is."""
    stmt = block_or_loop.stmt
    annotations = {**canonical_attrs({ann_key: ann_val}), **stmt.annotations}
    return Edit(block_or_loop.replace(stmt.replace(annotations=annotations)))


@instruction("Unannotate", "block_or_loop")
def unannotate(block_or_loop: BlockCursor | LoopCursor, ann_key: str) -> Edit:
    """Remove an annotation."""
    stmt, [key] = block_or_loop.stmt, canonical_attrs({ann_key: None})
    if key not in stmt.annotations:
        raise ScheduleError(f'{block_or_loop} has no annotation "{ann_key}"', stmt)
    annotations = {name: value for name, value in stmt.annotations.items() if name != key}
    return Edit(block_or_loop.replace(stmt.replace(annotations=annotations)))
