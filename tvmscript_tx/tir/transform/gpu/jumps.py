"""Replaces jumps by flags. A thread cannot jump over a barrier, but it can sit out what follows."""

from __future__ import annotations

from tvmscript_tx import ir
from tvmscript_tx.analysis.queries import own_jumps
from tvmscript_tx.ir import build
from tvmscript_tx.ir.dtype import BOOL
from tvmscript_tx.ir.traversal import Steps


def skip_to_end(body: ir.Stmt, jump: type[ir.Return | ir.Continue]) -> ir.Stmt:
    """`body`, in which each `jump` that would leave it goes to its end instead."""
    flag = _flag()
    guarded, jumps = ir.trampoline(_guard_body(body, jump, flag))
    return ir.sequence(*_raise_flag(flag), guarded) if jumps else body


def remove_jumps(loop: ir.For | ir.While) -> ir.Stmt:
    """`loop` with no `break` or `continue` of its own."""
    if ir.Break not in own_jumps(loop.body):
        return loop.replace(body=skip_to_end(loop.body, ir.Continue))
    flag = _flag()
    body, _ = ir.trampoline(_guard_body(loop.body, ir.Break, flag))
    return ir.sequence(*_raise_flag(flag), _guard_loop(flag, loop, skip_to_end(body, ir.Continue)))


def _flag() -> ir.Buffer:
    return build.new_buffer("running", (), BOOL, "local")


def _raise_flag(flag: ir.Buffer) -> list[ir.Stmt]:
    return [ir.AllocBuffer(flag), build.store(flag, (), build.TRUE)]


def _guard_loop(flag: ir.Buffer, loop: ir.For | ir.While, body: ir.Stmt) -> ir.Stmt:
    if isinstance(loop, ir.While):
        return loop.replace(condition=ir.And(build.load(flag), loop.condition), body=body)
    return loop.replace(body=ir.IfThenElse(build.load(flag), body))


def _guard_body(body: ir.Stmt | None, jump: type, flag: ir.Buffer) -> Steps[tuple[ir.Stmt, bool]]:
    """`body` with each jump lowering `flag`, and whether there was any."""
    done: list[tuple[ir.Stmt, bool]] = []
    for stmt in ir.statements(body):
        jumps = isinstance(stmt, jump)
        if jumps:
            stmt = build.store(flag, (), build.FALSE)
        elif isinstance(stmt, ir.IfThenElse):
            then_case, in_then = yield _guard_body(stmt.then_case, jump, flag)
            else_case, in_else = yield _guard_body(stmt.else_case, jump, flag)
            stmt, jumps = stmt.replace(then_case=then_case, else_case=else_case), in_then or in_else
        elif isinstance(stmt, ir.AttrStmt):
            inner, jumps = yield _guard_body(stmt.body, jump, flag)
            stmt = stmt.replace(body=inner)
        elif isinstance(stmt, ir.For | ir.While) and jump is ir.Return:
            inner, jumps = yield _guard_body(stmt.body, jump, flag)
            stmt = _guard_loop(flag, stmt, inner) if jumps else stmt
        done.append((stmt, jumps))
    rest: list[ir.Stmt] = []
    for stmt, jumps in reversed(done):
        if jumps and rest:
            rest = [ir.IfThenElse(build.load(flag), ir.sequence(*reversed(rest)))]
        rest.append(stmt)
    return ir.sequence(*reversed(rest)), any(jumps for _, jumps in done)
