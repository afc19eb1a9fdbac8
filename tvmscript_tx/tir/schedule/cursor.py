"""Cursors: a loop or a block together with the way to it from its function."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

from tvmscript_tx.analysis.arithmetic import SIZE_FACTS, Facts
from tvmscript_tx.analysis.pointers import storage_owners
from tvmscript_tx.analysis.queries import child_statements
from tvmscript_tx.ir.buffer import Buffer
from tvmscript_tx.ir.expr import Var
from tvmscript_tx.ir.function import PrimFunc
from tvmscript_tx.ir.stmt import Block, For, Stmt
from tvmscript_tx.ir.traversal import find, rewrite, with_children
from tvmscript_tx.tir.schedule.errors import ScheduleError

S = TypeVar("S", For, Block)


def identity_of(stmt: For | Block) -> object:
    """What stays the same of a loop or a block while steps rebuild it."""
    return stmt.var if isinstance(stmt, For) else stmt.identity


class Cursor(Generic[S]):
    """A place in one version of a function. It is not valid in the function that a step gives."""

    def __init__(self, function: PrimFunc, ancestors: tuple[Stmt, ...], stmt: S) -> None:
        self.function = function
        self.ancestors = ancestors
        """Every statement around `stmt`, outermost first."""
        self.stmt: S = stmt

    def same_as(self, other: object) -> bool:
        return isinstance(other, Cursor) and other.function is self.function and other.stmt is self.stmt

    @cached_property
    def parent(self) -> LoopCursor | BlockCursor | None:
        """The nearest loop or block around this one."""
        for depth in reversed(range(len(self.ancestors))):
            if isinstance(stmt := self.ancestors[depth], For | Block):
                return _cursor(self.function, self.ancestors[:depth], stmt)
        return None

    @property
    def loops(self) -> list[LoopCursor]:
        """The loops between this statement and the block around it, outermost first."""
        loops, cursor = [], self.parent
        while isinstance(cursor, LoopCursor):
            loops.append(cursor)
            cursor = cursor.parent
        return loops[::-1]

    @property
    def scope_root(self) -> BlockCursor:
        """The nearest block around this statement."""
        root = (self.loops[0] if self.loops else self).parent
        if not isinstance(root, BlockCursor):
            raise ScheduleError(f"{self} is not inside a block, so it cannot be scheduled", self.stmt)
        return root

    @cached_property
    def facts(self) -> Facts:
        """The ranges of the sizes, loop variables and block axes that are defined around `stmt`.

        They are for indices, which are taken not to overflow.
        """
        buffers = (param for param in self.function.params if isinstance(param, Buffer))
        facts = SIZE_FACTS.with_sizes(size for buffer in buffers for size in buffer.shape)
        for stmt in self.ancestors:
            if isinstance(stmt, For):
                facts = facts.with_loop(stmt)
            elif isinstance(stmt, Block):
                for axis in stmt.axes:
                    if axis.domain.stop is not None:
                        facts = facts.with_range(axis.var, axis.domain.start, axis.domain.stop)
        return facts

    @cached_property
    def owners(self) -> dict[Var, Var]:
        """The storage of each view in the function."""
        return storage_owners(self.function)

    def can_use(self, var: Var) -> bool:
        """Whether `var` is a parameter, a size, a loop variable or a block axis that is defined here."""
        defined: set[Var] = set()
        for param in self.function.params:
            defined.update([param], find(param.ty, Var))
        for stmt in self.ancestors:
            if isinstance(stmt, For):
                defined.add(stmt.var)
            elif isinstance(stmt, Block):
                defined.update(axis.var for axis in stmt.axes)
        return var in defined

    def descendants(self, *, enter_blocks: bool = True) -> Iterator[LoopCursor | BlockCursor]:
        """The loops and blocks within `stmt`, in the order of the text."""
        return _cursors(
            self.function, (*self.ancestors, self.stmt), child_statements(self.stmt), enter_blocks
        )

    @property
    def child_blocks(self) -> list[BlockCursor]:
        """The blocks within `stmt` that no other block within it holds."""
        return [each for each in self.descendants(enter_blocks=False) if isinstance(each, BlockCursor)]

    def replace(self, new: Stmt) -> PrimFunc:
        """The function with `new` in the place of `stmt`."""
        old: Stmt = self.stmt
        for parent in reversed(self.ancestors):
            old, new = parent, _replace_child(parent, old, new)
        return self.function.replace(body=new)


class LoopCursor(Cursor[For]):
    def __str__(self) -> str:
        return f"the loop `{self.stmt.var.name}`"


class BlockCursor(Cursor[Block]):
    def __str__(self) -> str:
        return f'the block "{self.stmt.name}"'


class Edit(NamedTuple):
    """What a primitive gives."""

    function: PrimFunc
    outputs: For | Block | Sequence[For | Block] | None = None
    """The statements that the user gets handles to. Only their identities count."""


def cursors_in(function: PrimFunc) -> Iterator[LoopCursor | BlockCursor]:
    """Every loop and block, in the order of the text."""
    return _cursors(function, (), [function.body], enter_blocks=True)


def locate(function: PrimFunc, identity: object) -> LoopCursor | BlockCursor | None:
    return next((each for each in cursors_in(function) if identity_of(each.stmt) is identity), None)


def separate_identities(function: PrimFunc) -> PrimFunc:
    """`function` in which no two loops or blocks have one identity, as they may once code is copied."""
    while True:
        seen = set()
        for cursor in cursors_in(function):
            if (identity := identity_of(cursor.stmt)) in seen:
                break
            seen.add(identity)
        else:
            return function
        function = cursor.replace(_renew(cursor.stmt))


def _renew(stmt: For | Block) -> Stmt:
    if isinstance(stmt, Block):
        return stmt.replace(identity=None)
    return rewrite(stmt, replacing={stmt.var: Var(stmt.var.name, stmt.var.ty, span=stmt.var.span)})


def _replace_child(parent: Stmt, old: Stmt, new: Stmt) -> Stmt:
    """Only the last occurrence is replaced, should one node stand twice."""
    pending = [new, *[old] * (child_statements(parent).count(old) - 1)]
    rebuilt = with_children(parent, lambda child: pending.pop() if child is old else child)
    assert isinstance(rebuilt, Stmt)
    return rebuilt


def _cursor(function: PrimFunc, ancestors: tuple[Stmt, ...], stmt: For | Block) -> LoopCursor | BlockCursor:
    if isinstance(stmt, For):
        return LoopCursor(function, ancestors, stmt)
    return BlockCursor(function, ancestors, stmt)


def _cursors(
    function: PrimFunc, ancestors: tuple[Stmt, ...], stmts: list[Stmt], enter_blocks: bool
) -> Iterator[LoopCursor | BlockCursor]:
    stack = [(ancestors, stmt) for stmt in reversed(stmts)]
    while stack:
        ancestors, stmt = stack.pop()
        if isinstance(stmt, For | Block):
            yield _cursor(function, ancestors, stmt)
        if enter_blocks or not isinstance(stmt, Block):
            around = (*ancestors, stmt)
            stack += [(around, each) for each in reversed(child_statements(stmt))]
