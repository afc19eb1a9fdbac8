"""Drops the bindings that nothing needs."""

from __future__ import annotations

from collections.abc import Callable
from typing import overload

from tvmscript_tx.ir.expr import Call, Expr, Var
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.relax import Binding, Function, If, MatchCast, SeqExpr, as_sequence
from tvmscript_tx.ir.traversal import Steps, find, trampoline, walk
from tvmscript_tx.relax.inference import is_pure
from tvmscript_tx.relax.normaliser import merge_blocks


@overload
def remove_all_unused(function: Function) -> Function: ...
@overload
def remove_all_unused(function: SeqExpr) -> SeqExpr: ...
def remove_all_unused(function: Function | SeqExpr) -> Function | SeqExpr:
    """`function` without the pure bindings whose variables are not used; itself if it has none.

    A `match_cast` stays, since it checks its operand and may define sizes.
    """
    if isinstance(function, Function):
        return remove_unused(function, is_pure)
    return trampoline(_Sweep(is_pure).sequence(function))


def remove_unused(function: Function, may_go: Callable[[Call], bool]) -> Function:
    """`remove_all_unused`, where `may_go` says which calls can be dropped."""
    body: Expr = trampoline(_Sweep(may_go).sequence(as_sequence(function.body)))
    return function if body is function.body else function.replace(body=body)


class _Sweep:
    """Goes backwards, so that every use of a variable is met before its binding."""

    def __init__(self, may_go: Callable[[Call], bool]) -> None:
        self.may_go = may_go
        self.used: set[Var] = set()

    def use(self, *nodes: Node) -> None:
        self.used.update(var for each in nodes for var in find(each, Var))

    def sequence(self, sequence: SeqExpr) -> Steps[SeqExpr]:
        self.use(sequence.body)
        blocks = []
        for block in reversed(sequence.blocks):
            kept = []
            for binding in reversed(block.bindings):
                if (swept := (yield from self.binding(binding))) is not None:
                    kept.append(swept)
            bindings = tuple(reversed(kept))
            if bindings:
                blocks.append(block if bindings == block.bindings else block.replace(bindings=bindings))
        blocks.reverse()
        return sequence if tuple(blocks) == sequence.blocks else sequence.replace(blocks=merge_blocks(blocks))

    def binding(self, binding: Binding) -> Steps[Binding | None]:
        value = binding.value
        if binding.var not in self.used and not _has_effect(binding, self.may_go):
            return None
        self.use(binding.var.ty)
        if isinstance(value, Function):
            self.use(*(param.ty for param in value.params))
            body = yield self.sequence(as_sequence(value.body))
            value = value if body is value.body else value.replace(body=body)
        elif isinstance(value, If):
            first = yield self.sequence(as_sequence(value.true_branch))
            second = yield self.sequence(as_sequence(value.false_branch))
            self.use(value.cond)
            if (first, second) != (value.true_branch, value.false_branch):
                value = value.replace(true_branch=first, false_branch=second)
        else:
            self.use(value)
        return binding if value is binding.value else binding.replace(value=value)


def _has_effect(binding: Binding, may_go: Callable[[Call], bool]) -> bool:
    """Defining a function has none, whatever calling it does."""
    parts = walk(binding, lambda part: not isinstance(part, Function))
    return any(isinstance(part, MatchCast) or (isinstance(part, Call) and not may_go(part)) for part in parts)
