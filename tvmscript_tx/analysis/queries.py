"""Small questions about statements and expressions, which many passes ask."""

from __future__ import annotations

from collections.abc import Iterator

from tvmscript_tx import ir
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir.traversal import children, defined_by

_STATEMENTS = ir.Stmt, ir.PrimFunc
_JUMPS = ir.Break | ir.Continue
_IMPURE = ir.BufferLoad | ir.Call


def is_statement(node: ir.Node) -> bool:
    """As the `enter` of a walk or a rewrite, it leaves expressions out."""
    return isinstance(node, _STATEMENTS)


def child_statements(parent: ir.Node) -> list[ir.Stmt]:
    """The statements directly under `parent`."""
    return [each for each in children(parent) if isinstance(each, ir.Stmt)]


def inner_statements(root: ir.Node) -> Iterator[ir.Stmt]:
    """Every statement under `root`, and itself if it is one, parents first."""
    return ir.find(root, ir.Stmt)


def may_return(root: ir.Stmt) -> bool:
    return ir.contains(root, ir.Return)


def trip_count(loop: ir.For) -> int | None:
    """How many times the loop runs, if its bounds are constants."""
    start, stop = build.constant(loop.start), build.constant(loop.stop)
    step = 1 if loop.step is None else build.constant(loop.step)
    if start is None or stop is None or not step:
        return None
    return max(0, -((start - stop) // step))


def own_jumps(body: ir.Stmt) -> set[type]:
    """Which of `Break` and `Continue` in `body` belong to the loop around it."""
    if not ir.contains(body, _JUMPS):
        return set()
    nodes = ir.walk(body, lambda each: is_statement(each) and not isinstance(each, ir.For | ir.While))
    return {type(each) for each in nodes if isinstance(each, _JUMPS)}


def is_pure(root: ir.Node) -> bool:
    """Whether its value depends on variables alone, so that it may be computed again elsewhere."""
    if not ir.contains(root, _IMPURE):
        return True
    nodes = list(ir.walk(root))
    addressed = {
        each.args[0] for each in nodes if is_call(each, intrinsics.ADDRESS_OF) and isinstance(each, ir.Call)
    }
    for each in nodes:
        if isinstance(each, ir.BufferLoad) and each not in addressed:
            return False
        if isinstance(each, ir.Call) and not (
            isinstance(each.op, ir.Op) and each.op.definition.effect is ir.Effect.PURE
        ):
            return False
    return True


def is_call(node: ir.Node, op: ir.Op) -> bool:
    return isinstance(node, ir.Call) and node.op is op


def variables_in(root: ir.Node) -> set[ir.Var]:
    """The variables and buffers that occur in `root`, for tests of membership only."""
    return set(ir.find(root, ir.Var))


def defined_in(root: ir.Node) -> set[ir.Var]:
    """The variables and buffers that `root` defines."""
    return {var for each in ir.walk(root) if each.BINDERS for var in defined_by(each)}


def may_fail(value: ir.Node) -> bool:
    """Whether it divides an integer by something that may be zero."""
    divisions = (each for each in ir.find(value, ir.Binary) if isinstance(each, build.DIVISIONS))
    return any(not each.dtype.is_float and not build.constant(each.b) for each in divisions)


def always_evaluated(value: ir.Expr) -> set[ir.Node]:
    """The parts of `value` that no condition can skip."""
    found: set[ir.Node] = set()
    stack: list[ir.Node] = [value]
    while stack:
        found.add(part := stack.pop())
        stack += children(part)[: 1 if isinstance(part, ir.Conditional | ir.And | ir.Or) else None]
    return found


def is_speculatable(value: ir.Expr) -> bool:
    """Whether it may be computed even where the script would not: it is pure, and cannot fail."""
    return is_pure(value) and not may_fail(value)


def distinct_nodes(*roots: ir.Node | None) -> set[ir.Node]:
    """The nodes of some expressions. A part that they share is entered once, however often it occurs."""
    found: set[ir.Node] = set()
    stack = [root for root in roots if root is not None]
    while stack:
        if (node := stack.pop()) not in found:
            found.add(node)
            stack += children(node)
    return found


def is_plain_block(block: ir.Block) -> bool:
    """Whether it does nothing but allocate and run its body, as a function's root block does."""
    return not (block.axes or block.match_buffers) and block.init is None and block.predicate is None
