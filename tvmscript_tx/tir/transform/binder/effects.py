"""What the binder must know of a function's body: what it writes, and whether it may take long."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from tvmscript_tx.analysis.queries import child_statements
from tvmscript_tx.ir import build as b
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir import intrinsics
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.buffer import Buffer, BufferLoad
from tvmscript_tx.ir.dtype import FLOAT64, HANDLE
from tvmscript_tx.ir.function import IRModule, PrimFunc
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.operators import Effect, Op
from tvmscript_tx.ir.traversal import children, fold, walk

LONG_WORK = 20_000
"""Statements executed. Below this, releasing the GIL and taking it back would be felt."""

_Place = tuple[str, e.Var]  # A buffer or a pointer, and the function that has it.


def written_parameters(module: IRModule, name: str) -> set[e.Var]:
    """The buffers and pointers of `module[name]` that it may write, through any view or callee."""
    bases: defaultdict[_Place, list[_Place]] = defaultdict(list)
    pending: list[_Place] = []
    for owner, function in module.functions.items():
        for node in walk(function):
            for view, pointer in find_views(module, owner, node):
                bases[view] += [(owner, var) for var in find_pointees(pointer)]
            pending += [
                (owner, var) for pointer in find_written_pointers(node) for var in find_pointees(pointer)
            ]
    written = set()
    while pending:
        if (place := pending.pop()) not in written:
            written.add(place)
            pending += bases[place]
    return {var for owner, var in written if owner == name}


def find_views(module: IRModule, owner: str, node: Node) -> Iterator[tuple[_Place, e.Expr]]:
    """Each name that `node` gives to existing memory, with the expression for that memory."""
    if isinstance(node, s.DeclBuffer):
        yield (owner, node.buffer), node.data
    elif isinstance(node, s.MatchBuffer):
        yield (owner, node.buffer), node.source.buffer
    elif isinstance(node, s.Bind | e.Let):
        yield (owner, node.var), node.value
    elif isinstance(node, e.Call) and (callee := _callee(module, node)) is not None:
        assert isinstance(node.op, e.GlobalVar)
        for param, argument in zip(callee.params, node.args, strict=False):
            yield (node.op.name, param), argument


def find_written_pointers(node: Node) -> Sequence[e.Expr]:
    """What `node` stores to, and the pointers that it lets out of sight."""
    if isinstance(node, s.BufferStore):
        return node.buffer, node.value
    if isinstance(node, s.Return) and node.value is not None:
        return (node.value,)
    if isinstance(node, e.Call) and isinstance(node.op, Op) and node.op is not intrinsics.PREFETCH:
        to_integer = node.op is intrinsics.REINTERPRET and node.dtype != HANDLE
        return node.args if to_integer or node.op.definition.effect is Effect.OPAQUE else ()
    return ()


def find_pointees(pointer: e.Expr) -> Iterator[e.Var]:
    """The buffers and pointers whose memory `pointer` may be in. None, if it is a number."""
    pending: list[Node] = [pointer]
    while pending:
        node = pending.pop()
        if isinstance(node, Buffer):
            yield node
        elif isinstance(node, e.Expr) and node.dtype == HANDLE:
            if isinstance(node, e.Var):
                yield node
            elif isinstance(node, e.Call) and node.op is intrinsics.ADDRESS_OF:
                pending += [each.buffer if isinstance(each, BufferLoad) else each for each in node.args]
            else:
                pending += children(node)


def _callee(module: IRModule, call: e.Call) -> PrimFunc | None:
    callee = module.functions.get(call.op.name) if isinstance(call.op, e.GlobalVar) else None
    return callee if isinstance(callee, PrimFunc) else None


def is_long(module: IRModule, name: str, known: Collection[e.Var]) -> e.Expr:
    """A condition on the variables in `known`, which is false only where `module[name]` ends soon."""
    function = module[name]
    assert isinstance(function, PrimFunc)
    for node in walk(function.body):
        if isinstance(node, s.While | s.LaunchThread) or (isinstance(node, e.Call) and _is_open_ended(node)):
            return b.TRUE
        if isinstance(node, s.For) and not all(_is_simple(bound, known) for bound in (node.start, node.stop)):
            return b.TRUE
    fixed, varying = fold(function.body, _work, child_statements)
    if fixed >= LONG_WORK or varying is None:
        return b.as_expr(fixed >= LONG_WORK)
    return b.ge(varying, float(LONG_WORK - fixed))


def _is_open_ended(call: e.Call) -> bool:
    return not isinstance(call.op, Op) or call.op in (intrinsics.CALL_EXTERN, intrinsics.CALL_PURE_EXTERN)


def _is_simple(bound: e.Expr, known: Collection[e.Var]) -> bool:
    """Whether the binder can compute `bound` too, with no risk of an error."""
    return all(
        isinstance(node, e.IntImm | e.Add | e.Sub | e.Mul | e.Min | e.Max | e.Cast)
        or (isinstance(node, e.FloorDiv | e.FloorMod) and bool(b.constant(node.b)))
        or node in known
        for node in walk(bound)
    )


def _work(statement: s.Stmt, parts: list[tuple[int, e.Expr | None]]) -> tuple[int, e.Expr | None]:
    """The statements executed: a number, plus a float64 that depends on the arguments."""
    fixed, varying = 1 + sum(count for count, _ in parts), None
    for _, part in parts:
        if part is not None:
            varying = part if varying is None else b.add(varying, part)
    if not isinstance(statement, s.For):
        return fixed, varying
    distance = b.sub(statement.stop, statement.start)
    if (turns := b.constant(distance)) is not None:
        varying = None if varying is None else b.mul(varying, float(abs(turns)))
        return min(fixed * abs(turns), LONG_WORK), varying
    each = b.const(fixed, FLOAT64) if varying is None else b.add(varying, float(fixed))
    return 0, b.mul(b.call(intrinsics.FABS, b.cast(distance, FLOAT64)), each)
