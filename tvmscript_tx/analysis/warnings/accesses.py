"""Lists a function's loads and stores, each with the loops, bindings and conditions that lead to it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tvmscript_tx.analysis.scalars import scalars_as_bindings
from tvmscript_tx.diagnostics import NOWHERE, Span
from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.buffer import Buffer, BufferLoad
from tvmscript_tx.ir.function import PrimFunc
from tvmscript_tx.ir.intrinsics import ADDRESS_OF
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.traversal import children


class Guard(NamedTuple):
    """What follows runs only if `condition` holds; None if the condition cannot be stated."""

    condition: e.Expr | None


class Path:
    """One step on the way to an access, and the steps before it."""

    __slots__ = ("before", "step")

    def __init__(self, before: Path | None, step: s.For | s.Bind | Guard) -> None:
        self.before, self.step = before, step


def steps_of(path: Path | None) -> list[s.For | s.Bind | Guard]:
    """The steps, outermost first."""
    steps = []
    while path is not None:
        steps.append(path.step)
        path = path.before
    return steps[::-1]


class Access(NamedTuple):
    node: BufferLoad | s.BufferStore
    path: Path | None
    span: Span


class Accesses(NamedTuple):
    listed: list[Access]
    """In the order of the text."""

    allocated: dict[Buffer, Span | None]

    escaped: set[Buffer]
    """The buffers that something else may read or write: through a pointer, a view or a call."""


def distinct_nodes(*roots: e.Expr | None) -> set[Node]:
    """The nodes of some expressions. A part that they share is entered once, however often it occurs."""
    found: set[Node] = set()
    stack: list[Node] = [root for root in roots if root is not None]
    while stack:
        if (node := stack.pop()) not in found:
            found.add(node)
            stack += children(node)
    return found


def accesses_in(function: PrimFunc) -> Accesses:
    """A mutable scalar that no loop or branch assigns counts as bindings."""
    found = Accesses([], {}, set())
    stack: list[tuple[Node, Path | None, Span]] = [
        (scalars_as_bindings(function.body), None, function.span or NOWHERE)
    ]
    seen: set[Node] = set()  # In one statement: Python that builds an expression may share its parts.
    while stack:
        node, path, outer = stack.pop()
        if isinstance(node, s.Stmt):
            seen.clear()
        elif node in seen:
            continue
        seen.add(node)
        here = node.span or outer
        match node:
            case Buffer():
                found.escaped.add(node)
                continue
            case e.Var() | e.IntImm() | e.FloatImm():
                continue
            case BufferLoad() | s.BufferStore():
                found.listed.append(Access(node, path, here))
            case s.AllocBuffer():
                found.allocated[node.buffer] = node.buffer.span or node.span
            case s.Block():
                found.allocated.update((buffer, buffer.span) for buffer in node.alloc_buffers)
                found.escaped.update(match.source.buffer for match in node.match_buffers)
        stack += [(part, inner, here) for part, inner in _parts(node, path)][::-1]
    return found


def _parts(node: Node, path: Path | None) -> Iterator[tuple[Node, Path | None]]:
    """What `node` evaluates, each with its own path. A buffer among them is one that escapes."""
    match node:
        case BufferLoad() | s.BufferStore():
            inner = path if node.predicate is None else Path(path, Guard(None))
            yield from ((part, inner) for part in children(node) if part is not node.buffer)
        case s.Seq():
            for stmt in node.stmts:
                yield stmt, path
                path = Path(path, stmt) if type(stmt) is s.Bind else path
        case s.For():
            yield from ((bound, path) for bound in (node.start, node.stop, node.step) if bound is not None)
            yield node.body, Path(path, node)
        case s.LaunchThread():
            zero = build.const(0, node.var.dtype)
            yield s.For(zero, node.extent, None, node.var, node.body, s.ForKind.THREAD_BINDING), path
        case s.While():
            yield node.condition, Path(path, Guard(None))
            yield node.body, Path(path, Guard(None))
        case s.IfThenElse():
            yield from _branches(node.condition, node.then_case, node.else_case, path)
        case e.Choice():
            yield from _branches(node.condition, node.true_value, node.false_value, path)
        case e.And() | e.Or():
            # Operand by operand, so that a long chain is not assumed again for each of its links.
            for each in _chained(node):
                yield each, path
                path = Path(path, Guard(each if isinstance(node, e.And) else e.Not(each)))
        case e.Let():
            yield node.value, path
            yield node.body, Path(path, s.Bind(node.value, node.var))
        case s.Block():
            yield from _block_parts(node, path)
        case e.Call():
            yield from ((part, path) for argument in node.args for part in _argument_parts(node, argument))
        case s.AllocBuffer():
            yield from ((size, path) for size in node.buffer.shape)
        case _:
            yield from ((part, path) for part in children(node))


def _chained(chain: e.Binary) -> list[e.Expr]:
    operands = [chain.b]
    while isinstance(chain.a, type(chain)):
        chain = chain.a
        operands.append(chain.b)
    return [chain.a, *reversed(operands)]


def _branches(
    condition: e.Expr, if_true: Node, if_false: Node | None, path: Path | None
) -> Iterator[tuple[Node, Path | None]]:
    yield condition, path
    yield if_true, Path(path, Guard(condition))
    if if_false is not None:
        yield if_false, Path(path, Guard(e.Not(condition)))


def _block_parts(block: s.Block, path: Path | None) -> Iterator[tuple[Node, Path | None]]:
    if block.predicate is not None:
        yield block.predicate, path
        path = Path(path, Guard(block.predicate))
    for axis in block.axes:
        if axis.value is not None:
            yield axis.value, path
        path = Path(path, Guard(None) if axis.value is None else s.Bind(axis.value, axis.var))
    if block.init is not None:
        reduced = (axis for axis in block.axes if axis.kind is s.AxisKind.REDUCE)
        first = build.all_of(build.binary(e.EQ, axis.var, axis.domain.start) for axis in reduced)
        yield block.init, Path(path, Guard(first))
    yield block.body, path


def _argument_parts(call: e.Call, argument: e.Expr) -> list[Node]:
    # A device's intrinsic may take an element as the place to write to; those all return nothing.
    is_place = call.op is ADDRESS_OF or call.dtype.kind in ("void", "handle")
    return children(argument) if is_place and isinstance(argument, BufferLoad) else [argument]
