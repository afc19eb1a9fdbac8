"""Puts mutable scalars in the forms that extraction reads: names where they can be, and else innermost."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx.ir import build
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.buffer import Buffer, BufferLoad
from tvmscript_tx.ir.expr import Call, Expr
from tvmscript_tx.ir.intrinsics import ADDRESS_OF, THREAD_ALLREDUCE
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.traversal import children, defined_by, find, rewrite, walk

_LONGEST_BODY = 200  # Statements. The work grows with their square.


def with_plain_scalars(body: s.Stmt) -> s.Stmt:
    scalars = {each.buffer for each in find(body, s.AllocBuffer) if _is_scalar(each.buffer)}
    for part in walk(body) if scalars else ():
        if isinstance(part, Call) and part.op in (ADDRESS_OF, THREAD_ALLREDUCE):
            scalars.difference_update(find(part, Buffer))
        elif not (isinstance(part, s.AllocBuffer) or _is_whole_access(part)):
            scalars.difference_update(children(part))

    def simplified(sequence: s.Seq) -> s.Stmt:
        stmts = list(sequence.stmts)
        own = [each for each in stmts if isinstance(each, s.AllocBuffer) and each.buffer in scalars]
        for allocation in own if len(stmts) <= _LONGEST_BODY else ():
            rest = [each for each in stmts if each is not allocation]
            stmts = _as_names(allocation.buffer, rest) or _moved_inward(allocation, rest) or stmts
        return sequence if tuple(stmts) == sequence.stmts else s.sequence(*stmts)

    return (
        rewrite(body, {s.Seq: simplified}, enter=lambda part: isinstance(part, s.Stmt)) if scalars else body
    )


def _is_scalar(buffer: Buffer) -> bool:
    return buffer.ty.scope == "local" and all(build.constant(each) == 1 for each in buffer.shape)


def _is_whole_access(part: Node) -> bool:
    if not isinstance(part, BufferLoad | s.BufferStore):
        return False
    return part.predicate is None and all(build.constant(index) == 0 for index in part.indices)


def _mentions(part: Node, scalar: Buffer) -> bool:
    return scalar in walk(part)


def _overwrites(stmt: s.Stmt, scalar: Buffer) -> bool:
    return isinstance(stmt, s.BufferStore) and stmt.buffer is scalar and not _mentions(stmt.value, scalar)


def _as_names(scalar: Buffer, stmts: Sequence[s.Stmt]) -> list[s.Stmt] | None:
    """A binding for each assignment, if none is inside a loop or a branch."""
    current: Expr | None = None
    changes: dict[Node, Node] = {}
    result = []
    for stmt in stmts:
        if _mentions(stmt, scalar):
            stores = [each for each in find(stmt, s.BufferStore) if each.buffer is scalar]
            if stores not in ([], [stmt]) or (current is None and not _overwrites(stmt, scalar)):
                return None
            changes |= {each: current for each in find(stmt, BufferLoad) if current and each.buffer is scalar}
        # A buffer whose shape reads the scalar becomes a new one, in the later statements too.
        changed = rewrite(stmt, replacing=changes) if changes else stmt
        if changed is not stmt:
            pairs = zip(defined_by(stmt), defined_by(changed), strict=True)
            changes |= {old: new for old, new in pairs if old is not new}
        if isinstance(changed, s.BufferStore) and changed.buffer is scalar:
            current = var = build.variable(scalar.name, scalar.dtype)
            changed = s.Bind(changed.value, var, span=stmt.span)
        result.append(changed)
    return result


def _moved_inward(allocation: s.AllocBuffer, stmts: Sequence[s.Stmt]) -> list[s.Stmt] | None:
    """The allocation inside the one nest that uses it, if each iteration there starts by overwriting it."""
    scalar = allocation.buffer
    *earlier, nest = [stmt for stmt in stmts if _mentions(stmt, scalar)] or [s.NOTHING]
    unread = [
        each
        for each in earlier
        if isinstance(each, s.BufferStore) and not any(map(_may_act, walk(each.value)))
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
        if len(users) > 1 or not isinstance(loop, s.For) or loop.kind is not s.ForKind.SERIAL:
            return None
        if any(_mentions(bound, scalar) for bound in (loop.start, loop.stop, loop.step) if bound):
            return None
        body = loop.body
    inside = _as_names(scalar, s.statements(body)) or [allocation, body]
    moved = rewrite(nest, replacing={body: s.sequence(*inside)})
    return [moved if stmt is nest else stmt for stmt in stmts if stmt not in unread]


def _may_act(part: Node) -> bool:
    """Whether it may raise or have an effect, so that a value made of it cannot be dropped."""
    return isinstance(part, (Call, BufferLoad, *build.DIVISIONS))
