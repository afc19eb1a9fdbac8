"""Mutable scalars, and the bindings that can stand for them, which index arithmetic sees through."""

from __future__ import annotations

from collections import Counter

from tvmscript_tx import ir
from tvmscript_tx.analysis.queries import inner_statements, is_statement
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir.traversal import children, defined_by


def plain_scalars(body: ir.Stmt) -> set[ir.Buffer]:
    """The local buffers of one element that are only loaded and stored whole: no pointer reaches them."""
    allocated = (each.buffer for each in inner_statements(body) if isinstance(each, ir.AllocBuffer))
    scalars = set(filter(_is_scalar, allocated))
    for part in ir.walk(body) if scalars else ():
        if isinstance(part, ir.Call) and part.op in (intrinsics.ADDRESS_OF, intrinsics.THREAD_ALLREDUCE):
            scalars.difference_update(ir.find(part, ir.Buffer))
        elif not (isinstance(part, ir.AllocBuffer) or _is_whole_access(part)):
            scalars.difference_update(children(part))
    return scalars


def _is_scalar(buffer: ir.Buffer) -> bool:
    return buffer.ty.scope == "local" and all(build.constant(each) == 1 for each in buffer.shape)


def _is_whole_access(part: ir.Node) -> bool:
    if not isinstance(part, ir.BufferLoad | ir.BufferStore):
        return False
    return part.predicate is None and all(build.constant(index) == 0 for index in part.indices)


def scalars_as_bindings(body: ir.Stmt) -> ir.Stmt:
    """Make a binding of each assignment to a plain scalar, unless a loop or a branch assigns it too."""
    scalars = plain_scalars(body)
    if not scalars:
        return body
    stores = Counter(each.buffer for each in inner_statements(body) if isinstance(each, ir.BufferStore))

    def bound(sequence: ir.Seq) -> ir.Stmt:
        here = Counter(each.buffer for each in sequence.stmts if isinstance(each, ir.BufferStore))
        allocated = (each.buffer for each in sequence.stmts if isinstance(each, ir.AllocBuffer))
        own = {each for each in allocated if each in scalars and here[each] == stores[each]}
        return _with_bindings(sequence, own) if own else sequence

    return ir.rewrite(body, {ir.Seq: bound}, enter=is_statement)


def _with_bindings(sequence: ir.Seq, scalars: set[ir.Buffer]) -> ir.Stmt:
    latest: dict[ir.Buffer, ir.Var] = {}
    read_unassigned: set[ir.Buffer] = set()
    redefined: dict[ir.Var, ir.Var] = {}

    def value_of(load: ir.BufferLoad) -> ir.Expr:
        if load.buffer in scalars and load.buffer not in latest:
            read_unassigned.add(load.buffer)
        return latest.get(load.buffer, load)

    stmts: list[ir.Stmt] = []
    for stmt in sequence.stmts:
        new = ir.rewrite(stmt, {ir.BufferLoad: value_of}, replacing=redefined)
        # A buffer whose shape reads a scalar becomes a new one, in the later statements too.
        pairs = zip(defined_by(stmt), defined_by(new), strict=True)
        redefined |= {before: after for before, after in pairs if before is not after}
        if isinstance(new, ir.BufferStore) and new.buffer in scalars:
            var = latest[new.buffer] = ir.Var(new.buffer.name, ir.BufferLoad(new.buffer, new.indices).ty)
            new = ir.Bind(new.value, var, span=stmt.span)
        stmts.append(new)
    gone = scalars - read_unassigned
    return ir.sequence(
        *(each for each in stmts if not (isinstance(each, ir.AllocBuffer) and each.buffer in gone))
    )
