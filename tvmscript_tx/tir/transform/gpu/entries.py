"""Respells the newest generation's kernels, which ask for their threads' numbers, as launches of threads."""

from __future__ import annotations

from tvmscript_tx import ir
from tvmscript_tx.analysis.queries import inner_statements, is_call, is_statement, variables_in
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir.tir_extras import ScopeIds
from tvmscript_tx.ir.traversal import defined_by

_TAGS = {"cta_id": "blockIdx", "thread_id": "threadIdx"}


def lower_device_entries(function: ir.PrimFunc) -> ir.PrimFunc:
    """What is left of a device's hierarchy, such as warps and clusters, is refused by the next pass."""
    return ir.rewrite(function, {ir.AttrStmt: _launch, ir.Evaluate: _lower_thread_return}, enter=is_statement)


def _launch(entry: ir.AttrStmt) -> ir.Stmt:
    """Every thread runs the whole of a `T.device_entry`, so the launches go around it."""
    if entry.key != "tirx.device_entry":
        return entry
    inner = {var for each in inner_statements(entry) for var in defined_by(each)}
    queries: dict[str, ScopeIds] = {}
    for stmt in ir.statements(entry.body):
        if (
            isinstance(stmt, ScopeIds)
            and stmt.extents
            and not any(inner & variables_in(each) for each in stmt.extents)
        ):
            queries.setdefault(stmt.query, stmt)
    launches = [(tag, queries[query]) for query, tag in _TAGS.items() if query in queries]
    body = ir.sequence(
        *(each for each in ir.statements(entry.body) if all(each is not ids for _, ids in launches))
    )
    for tag, ids in reversed(launches):
        for axis, var, extent in zip("xyz", ids.vars, ids.extents, strict=False):
            body = ir.LaunchThread(f"{tag}.{axis}", build.cast(extent, var.dtype), var, body, span=ids.span)
    return body


def _lower_thread_return(stmt: ir.Evaluate) -> ir.Stmt:
    return ir.Return(None, span=stmt.span) if is_call(stmt.value, intrinsics.THREAD_RETURN) else stmt
