"""Counts the floating-point operations that one call of a TensorIR function performs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from tvmscript_tx.analysis.arithmetic import SIZE_FACTS, Facts
from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.buffer import Buffer, BufferRegion
from tvmscript_tx.ir.function import IRModule, PrimFunc
from tvmscript_tx.ir.intrinsics import FMA, REINTERPRET
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.operators import Effect, Op
from tvmscript_tx.ir.traversal import Steps, children, trampoline


def facts_from_values(numbers: Mapping[e.Var, int]) -> Facts:
    """The facts that each of these variables has its number."""
    facts = SIZE_FACTS
    for var, number in numbers.items():
        facts = facts.with_value(var, e.IntImm(var.dtype, number))
    return facts


def count_flops(function: PrimFunc, sizes: Mapping[e.Var, int], module: IRModule | None = None) -> int | None:
    """The count for these sizes and scalar arguments; None if it depends on the data.

    Each arithmetic operation, `min`, `max` and mathematical function counts once for each lane. Of two
    branches the costlier counts, and a loop counts as its middle iteration does, that many times.
    """
    try:
        return trampoline(_Counter(module).count(function.body, facts_from_values(sizes)))
    except _Uncountable:
        return None


class _Uncountable(Exception):
    pass


class _Counter:
    def __init__(self, module: IRModule | None) -> None:
        self._module = module
        self._callers: list[str] = []

    def count(self, node: Node | None, facts: Facts) -> Steps[int]:
        operations: int = 0
        match node:
            case None | e.Var() | BufferRegion():
                pass
            case s.Seq():
                for stmt in node.stmts:
                    operations += yield self.count(stmt, facts)
                    facts = facts.with_value(stmt.var, stmt.value) if isinstance(stmt, s.Bind) else facts
            case s.For():
                operations = yield self._count_loop(
                    node.body, facts, node.var, (node.start, node.stop, 1 if node.step is None else node.step)
                )
            case s.LaunchThread():
                operations = yield self._count_loop(node.body, facts, node.var, (0, node.extent, 1))
            case s.While():
                if (yield self._count_all(children(node), facts)):
                    raise _Uncountable
            case s.IfThenElse(then_case=a, else_case=b) | e.Choice(true_value=a, false_value=b):
                operations = max((yield self.count(a, facts)), (yield self.count(b, facts)))
                operations += yield self.count(node.condition, facts)
            case s.Block():
                for axis in node.axes:
                    facts = facts if axis.value is None else facts.with_value(axis.var, axis.value)
                operations = yield self.count(node.body, facts)
            case e.Call(op=e.GlobalVar(name=name)):
                operations = (yield self._call(name, node.args, facts)) + (
                    yield self._count_all(node.args, facts)
                )
            case _:
                operations = _own_operations(node) + (yield self._count_all(children(node), facts))
        return operations

    def _count_all(self, nodes: Iterable[Node], facts: Facts) -> Steps[int]:
        operations = 0
        for node in nodes:
            operations += yield self.count(node, facts)
        return operations

    def _count_loop(
        self, body: s.Stmt, facts: Facts, var: e.Var, bounds: Iterable[e.Expr | int]
    ) -> Steps[int]:
        start, stop, step = (facts.polynomial(bound).value for bound in bounds)
        if start is None or stop is None or not step:
            if (yield self.count(body, facts)):
                raise _Uncountable
            return 0
        iterations = range(start, stop, step)
        if not iterations:
            return 0
        middle = build.const(iterations[len(iterations) // 2], var.dtype)
        each: int = yield self.count(body, facts.with_value(var, middle))
        return each * len(iterations)

    def _call(self, name: str, args: Iterable[e.Expr], facts: Facts) -> Steps[int]:
        callee = self._module.functions.get(name) if self._module else None
        if not isinstance(callee, PrimFunc) or name in self._callers:
            raise _Uncountable
        pairs: list[tuple[e.Expr, e.Expr]] = []
        for param, arg in zip(callee.params, args, strict=False):
            if isinstance(param, Buffer) and isinstance(arg, Buffer):
                pairs += zip(param.shape, arg.shape, strict=False)
            else:
                pairs.append((param, arg))
        numbers = ((var, facts.polynomial(value).value) for var, value in pairs)
        known = {var: number for var, number in numbers if isinstance(var, e.Var) and number is not None}
        self._callers.append(name)
        operations: int = yield self.count(callee.body, facts_from_values(known))
        self._callers.pop()
        return operations


def _own_operations(node: Node) -> int:
    if isinstance(node, e.Binary) and node.dtype.is_float:
        return node.dtype.lanes
    if isinstance(node, e.Call) and isinstance(node.op, Op) and node.dtype.is_float:
        computes = node.op is not REINTERPRET and node.op.definition.effect is Effect.PURE
        return computes * (2 if node.op is FMA else 1) * node.dtype.lanes
    return 0
