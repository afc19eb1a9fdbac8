"""Mutable scalars, and the bindings that can stand for them, which index arithmetic sees through."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from tvmscript_tx import ir
from tvmscript_tx.analysis.queries import inner_statements, is_statement
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir.traversal import children, defined_by


def plain_scalars(body: ir.Stmt) -> set[ir.Buffer]:
    """The local buffers of one element that are only loaded and stored whole: no pointer reaches them."""
    scalars = set(_allocated_scalars(inner_statements(body)))
    for part in ir.walk(body) if scalars else ():
        if isinstance(part, ir.Call) and part.op in (intrinsics.ADDRESS_OF, intrinsics.THREAD_ALLREDUCE):
            scalars.difference_update(ir.find(part, ir.Buffer))
        elif not (isinstance(part, ir.AllocBuffer) or _is_whole_access(part)):
            scalars.difference_update(children(part))
    return scalars


def _allocated_scalars(stmts: Iterable[ir.Stmt]) -> Iterator[ir.Buffer]:
    for buffer in (each.buffer for each in stmts if isinstance(each, ir.AllocBuffer)):
        if buffer.ty.scope == "local" and all(build.constant(size) == 1 for size in buffer.shape):
            yield buffer


def _is_whole_access(part: ir.Node) -> bool:
    if not isinstance(part, ir.BufferLoad | ir.BufferStore):
        return False
    return part.predicate is None and all(build.constant(index) == 0 for index in part.indices)


def promote_to_bindings(body: ir.Stmt) -> ir.Stmt:
    """Make a binding of each assignment to a plain scalar, unless a loop or a branch assigns it too."""
    stmts = list(inner_statements(body))
    stores = _count_stores(stmts)
    scalars: set[ir.Buffer] = set()
    for sequence in (each.stmts for each in stmts if isinstance(each, ir.Seq)):
        here = _count_stores(sequence)
        scalars.update(each for each in _allocated_scalars(sequence) if here[each] == stores[each])
    if scalars:
        scalars &= plain_scalars(body)

    def bind(sequence: ir.Seq) -> ir.Stmt:
        own = scalars.intersection(_allocated_scalars(sequence.stmts))
        return _bind_scalars(sequence, own) if own else sequence

    return ir.rewrite(body, {ir.Seq: bind}, enter=is_statement) if scalars else body


def _count_stores(stmts: Iterable[ir.Stmt]) -> Counter[ir.Buffer]:
    return Counter(each.buffer for each in stmts if isinstance(each, ir.BufferStore))


def _bind_scalars(sequence: ir.Seq, scalars: set[ir.Buffer]) -> ir.Stmt:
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
