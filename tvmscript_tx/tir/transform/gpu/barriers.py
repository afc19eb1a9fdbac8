"""Adds the barriers that a script may leave out: between a write of shared memory and another use of it.

One too many only makes the threads keep closer step, so buffers are told apart but elements are not.
"""

from __future__ import annotations

from typing import NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import ARGUMENT, collect_accesses
from tvmscript_tx.analysis.pointers import storage_owners
from tvmscript_tx.analysis.queries import is_statement
from tvmscript_tx.ir.traversal import Steps
from tvmscript_tx.tir.transform.gpu.threads import (
    BARRIER,
    is_barrier,
    is_shared,
    is_thread_loop,
    outermost_thread_loops,
)


class _Uses(NamedTuple):
    reads: frozenset[ir.Var] = frozenset()
    writes: frozenset[ir.Var] = frozenset()

    def join(self, other: _Uses) -> _Uses:
        return _Uses(self.reads | other.reads, self.writes | other.writes)

    def conflicts(self, other: _Uses) -> bool:
        return bool(self.writes & (other.reads | other.writes) or self.reads & other.writes)


def insert_barriers(function: ir.PrimFunc) -> ir.PrimFunc:
    owners = storage_owners(function)
    synchronized = {
        each: ir.trampoline(_body(each, _Uses(), owners))[0] for each in outermost_thread_loops(function)
    }
    return ir.rewrite(function, replacing=synchronized, enter=is_statement)


def _uses(owners: dict[ir.Var, ir.Var], *roots: ir.Stmt | ir.Expr | None) -> _Uses:
    accesses = (each for root in roots if root is not None for each in collect_accesses(root, owners=owners))
    shared = [each for each in accesses if is_shared(each.storage)]
    return _Uses(
        frozenset(each.storage for each in shared if each.may_read),
        frozenset(each.storage for each in shared if each.may_write and each.kind is not ARGUMENT),
    )


def _body(body: ir.Stmt | None, pending: _Uses, owners: dict[ir.Var, ir.Var]) -> Steps[tuple[ir.Stmt, _Uses]]:
    """`body` with barriers, and all that it uses. `pending` is what was used since the last barrier."""
    done, all_uses = [], _Uses()
    for stmt in ir.statements(body):
        stmt, uses = yield _statement(stmt, owners)
        if is_barrier(stmt):
            pending = _Uses()
        elif pending.conflicts(uses):
            done.append(BARRIER)
            pending = _Uses()
        done.append(stmt)
        pending, all_uses = pending.join(uses), all_uses.join(uses)
    return ir.sequence(*done), all_uses


def _statement(stmt: ir.Stmt, owners: dict[ir.Var, ir.Var]) -> Steps[tuple[ir.Stmt, _Uses]]:
    if isinstance(stmt, ir.IfThenElse):
        header = _uses(owners, stmt.condition)
        then_case, in_then = yield _body(stmt.then_case, header, owners)
        else_case, in_else = yield _body(stmt.else_case, header.join(in_then), owners)
        return stmt.replace(then_case=then_case, else_case=else_case), header.join(in_then).join(in_else)
    if not isinstance(stmt, ir.For | ir.While):
        return stmt, _uses(owners, stmt)
    header = (
        _uses(owners, stmt.condition)
        if isinstance(stmt, ir.While)
        else _uses(owners, stmt.start, stmt.stop, stmt.step)
    )
    body, inside = yield _body(stmt.body, header, owners)
    uses = header.join(inside)
    between_iterations = uses.reads & uses.writes and not is_thread_loop(stmt)
    return stmt.replace(body=ir.sequence(body, BARRIER) if between_iterations else body), uses
