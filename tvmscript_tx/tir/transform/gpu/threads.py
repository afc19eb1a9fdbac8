"""What the passes on kernels share."""

from __future__ import annotations

from tvmscript_tx import ir
from tvmscript_tx.analysis.queries import inner_statements, is_call, is_statement
from tvmscript_tx.ir import build, intrinsics

BARRIER = ir.Evaluate(build.call(intrinsics.STORAGE_SYNC, ir.StringImm("shared")))


def is_barrier(stmt: ir.Stmt) -> bool:
    return isinstance(stmt, ir.Evaluate) and is_call(stmt.value, intrinsics.STORAGE_SYNC)


def has_barrier(stmt: ir.Stmt) -> bool:
    return any(map(is_barrier, inner_statements(stmt)))


def is_thread_loop(node: ir.Node) -> bool:
    return isinstance(node, ir.For) and node.kind is ir.ForKind.THREAD_BINDING


def outermost_thread_loops(root: ir.Node) -> list[ir.For]:
    nodes = ir.walk(root, lambda each: is_statement(each) and not is_thread_loop(each))
    return [each for each in nodes if isinstance(each, ir.For) and is_thread_loop(each)]


def is_shared(buffer: ir.Var) -> bool:
    return isinstance(buffer, ir.Buffer) and buffer.ty.scope.startswith(("shared", "warp"))


def is_local(buffer: ir.Var) -> bool:
    return (
        isinstance(buffer, ir.Buffer) and not is_shared(buffer) and not buffer.ty.scope.startswith("global")
    )
