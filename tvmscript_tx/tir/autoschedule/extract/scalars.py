"""Puts mutable scalars in the forms that extraction reads: names where they can be, and else innermost."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx.analysis.queries import is_statement
from tvmscript_tx.analysis.scalars import plain_scalars, promote_to_bindings
from tvmscript_tx.ir import build
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.buffer import Buffer, BufferLoad
from tvmscript_tx.ir.expr import Call
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.traversal import rewrite, walk

_LONGEST_BODY = 200  # Statements. The work grows with their square.


def promote_scalars(body: s.Stmt) -> s.Stmt:
    body = promote_to_bindings(body)
    scalars = plain_scalars(body)

    def sink(sequence: s.Seq) -> s.Stmt:
        stmts = list(sequence.stmts)
        own = [each for each in stmts if isinstance(each, s.AllocBuffer) and each.buffer in scalars]
        for allocation in own if len(stmts) <= _LONGEST_BODY else ():
            stmts = _sink_allocation(allocation, [each for each in stmts if each is not allocation]) or stmts
        return sequence if tuple(stmts) == sequence.stmts else s.sequence(*stmts)

    # A scalar that has moved into its loop may be assigned at the top of that loop only.
    return promote_to_bindings(rewrite(body, {s.Seq: sink}, enter=is_statement)) if scalars else body


def _mentions(part: Node, scalar: Buffer) -> bool:
    return scalar in walk(part)


def _overwrites(stmt: s.Stmt, scalar: Buffer) -> bool:
    return isinstance(stmt, s.BufferStore) and stmt.buffer is scalar and not _mentions(stmt.value, scalar)


def _sink_allocation(allocation: s.AllocBuffer, stmts: Sequence[s.Stmt]) -> list[s.Stmt] | None:
    """The allocation inside the one nest that uses it, if each iteration there starts by overwriting it."""
    scalar = allocation.buffer
    *earlier, nest = [stmt for stmt in stmts if _mentions(stmt, scalar)] or [s.NOTHING]
    unread = [
        each
        for each in earlier
        if isinstance(each, s.BufferStore) and not any(map(_may_have_effect, walk(each.value)))
    ]
    if (
        len(unread) < len(earlier)
        or not isinstance(nest, s.For)
        or not all(each.buffer is scalar for each in unread)
    ):
        return None
    body: s.Stmt = nest
    while True:
        users = [each for each in s.statements(body) if _mentions(each, scalar)]
        if _overwrites(users[0], scalar):
            break
        loop = users[0]
        if len(users) > 1 or not isinstance(loop, s.For) or loop.thread is not None:
            return None
        if any(_mentions(bound, scalar) for bound in (loop.start, loop.stop, loop.step) if bound is not None):
            return None
        body = loop.body
    moved = rewrite(nest, replacing={body: s.sequence(allocation, body)})
    return [moved if stmt is nest else stmt for stmt in stmts if stmt not in unread]


def _may_have_effect(part: Node) -> bool:
    """Whether it may raise or have an effect, so that a value made of it cannot be dropped."""
    return isinstance(part, (Call, BufferLoad, *build.DIVISIONS))
