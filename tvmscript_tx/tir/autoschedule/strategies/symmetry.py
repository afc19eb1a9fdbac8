"""Recognises a product of a matrix with its own transpose, of whose sums only half need computing."""

from __future__ import annotations

from tvmscript_tx.analysis.arithmetic import Facts
from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.traversal import free_vars, rewrite, substitute
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.stage import Stage, assume_ranges, points, unproved_accesses
from tvmscript_tx.tir.autoschedule.strategies.tiling import Tiling

_FEWEST_TERMS = 32  # With fewer, storing results transposed costs more than computing them.


def find_mirror(stage: Stage, tiling: Tiling, context: Context) -> dict[Var, Expr] | None:
    """The exchange of rows and columns, if it leaves every bit of a sum as it is."""
    reduction, rows, columns = stage.reduction, tiling.rows, tiling.columns
    if reduction is None or len(rows.axes) != len(columns.axes) or points(reduction.axes) < _FEWEST_TERMS:
        return None
    term, facts = reduction.term, assume_ranges(context.facts, stage.all_axes)
    if not (isinstance(term, e.Mul | e.Add) and {term.a, term.b} == {rows.value, columns.value}):
        return None
    mirror: dict[Var, Expr] = {}
    for row, column in zip(rows.axes, columns.axes, strict=True):
        if not facts.equal(row.extent, column.extent):
            return None
        mirror |= {row.var: column.var, column.var: row.var}
    # Results near the diagonal are stored twice, so nothing may read them.
    storage = context.memory.storage
    if not mirror.keys().isdisjoint(free_vars(reduction.init)) or any(
        storage(load.buffer) is storage(stage.target.buffer) for load in stage.loads()
    ):
        return None
    is_symmetric = _are_equal(substitute(rows.value, mirror), columns.value, facts)
    return mirror if is_symmetric and not unproved_accesses(stage, context.facts) else None


def _are_equal(a: Expr, b: Expr, facts: Facts) -> bool:
    """Whether they are the same but for the spelling of their indices."""
    seen: dict[object, BufferLoad] = {}

    def share(load: BufferLoad) -> BufferLoad:
        indices = (facts.polynomial(build.cast(each, INT64)) for each in load.indices)
        return seen.setdefault((load.buffer, *indices), load)

    return structural_equal(rewrite(a, {BufferLoad: share}), rewrite(b, {BufferLoad: share}))
