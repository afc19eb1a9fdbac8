"""Adds the barriers that a kernel needs if it counts on the threads of a warp running in step.

On a GPU they all read before any of them writes. Here, one thread would see what the one before it wrote.
"""

from __future__ import annotations

from collections.abc import Iterable

from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import Access, collect_accesses
from tvmscript_tx.analysis.queries import variables_in
from tvmscript_tx.ir import build
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.traversal import Steps
from tvmscript_tx.tir.transform.gpu.threads import BARRIER, is_local, is_shared


def enforce_lockstep(program: ir.Stmt, threads: Iterable[ir.Var], owners: dict[ir.Var, ir.Var]) -> ir.Stmt:
    """`program`, which each of `threads` runs, with barriers before the stores that others would notice."""
    return ir.trampoline(_Lockstep(program, threads, owners).body(program, frozenset()))


class _Lockstep:
    def __init__(self, program: ir.Stmt, threads: Iterable[ir.Var], owners: dict[ir.Var, ir.Var]) -> None:
        self._threads, self._owners = frozenset(threads), owners
        self._read = {each.storage for each in self._find_reads(program)}
        self._depends = {thread: frozenset([thread]) for thread in self._threads}
        """The threads between which each variable may differ."""

    def _find_reads(self, root: ir.Stmt | ir.Expr) -> list[Access]:
        return [each for each in collect_accesses(root, owners=self._owners, once=True) if each.may_read]

    def _find_divergent_threads(self, *roots: ir.Node) -> frozenset[ir.Var]:
        """The threads between which `roots` may differ."""
        used = [var for root in roots for var in variables_in(root)]
        if any(map(is_local, used)):
            return self._threads
        return frozenset(thread for var in used for thread in self._depends.get(var, ()))

    def body(self, body: ir.Stmt | None, pinned: frozenset[ir.Var]) -> Steps[ir.Stmt]:
        """Of the threads in `pinned`, a condition such as `tx == 0` has picked one."""
        done = []
        for stmt in ir.statements(body):
            if isinstance(stmt, ir.Bind):
                self._depends[stmt.var] = self._find_divergent_threads(stmt.value)
            elif isinstance(stmt, ir.DeclBuffer):
                self._depends[stmt.buffer] = self._find_divergent_threads(stmt.data, stmt.buffer.ty)
            elif isinstance(stmt, ir.For | ir.While):
                if isinstance(stmt, ir.For):
                    self._depends[stmt.var] = self._find_divergent_threads(stmt.start)
                stmt = stmt.replace(body=(yield self.body(stmt.body, pinned)))
            elif isinstance(stmt, ir.IfThenElse):
                picked = pinned | self._find_divergent_threads(*ir.find(stmt.condition, ir.EQ))
                then_case = yield self.body(stmt.then_case, picked)
                else_case = stmt.else_case and (yield self.body(stmt.else_case, pinned))
                stmt = stmt.replace(then_case=then_case, else_case=else_case)
            elif isinstance(stmt, ir.BufferStore):
                stmt = self._store(stmt, pinned)
            done.append(stmt)
        return ir.sequence(*done)

    def _store(self, store: ir.BufferStore, pinned: frozenset[ir.Var]) -> ir.Stmt:
        owner = self._owners.get(store.buffer, store.buffer)
        differing = self._find_divergent_threads(store.buffer, *store.indices)
        if is_local(owner) or owner not in self._read:
            return store
        if not is_shared(owner):
            # Several threads write one element, which some of them may not have read yet.
            return ir.sequence(BARRIER, store) if self._threads - differing - pinned else store
        if differing and self._reads_neighbour(store, owner):
            value = build.variable("in_step", store.value.dtype)
            return ir.sequence(
                ir.Bind(store.value, value, span=store.span), BARRIER, store.replace(value=value)
            )
        return store

    def _reads_neighbour(self, store: ir.BufferStore, owner: ir.Var) -> bool:
        """Whether it reads another element of what it writes, as the step of a scan does."""
        written = ir.BufferLoad(store.buffer, store.indices, store.predicate)
        loads = (each.node for each in self._find_reads(store.value) if each.storage is owner)
        return not all(structural_equal(load, written) for load in loads)
