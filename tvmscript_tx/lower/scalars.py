"""Turns each mutable scalar that is assigned only once into a binding, which passes can see through."""

from __future__ import annotations

from collections import Counter
from itertools import pairwise

from tvmscript_tx import ir
from tvmscript_tx.ir import intrinsics
from tvmscript_tx.ir.stmt import NOTHING
from tvmscript_tx.lower.scopes import exposed_buffer, inner_statements, variables_in


def bind_unchanging_scalars(function: ir.PrimFunc) -> ir.PrimFunc:
    stmts = list(inner_statements(function))
    stores = Counter(each.buffer for each in stmts if isinstance(each, ir.BufferStore))
    definitions = {
        store.buffer: (allocation, store)
        for body in stmts
        if isinstance(body, ir.Seq)
        for allocation, store in pairwise(body.stmts)
        if isinstance(allocation, ir.AllocBuffer)
        and isinstance(store, ir.BufferStore)
        and store.buffer is allocation.buffer
        and not store.indices
        and store.predicate is None
        and stores[store.buffer] == 1
        and store.buffer.ty.scope == "local"
        and store.buffer not in variables_in(store.value)
    }
    if not definitions:
        return function
    for each in ir.walk(function):
        if isinstance(each, ir.BufferLoad) and each.predicate is not None:
            definitions.pop(each.buffer, None)
        elif (buffer := exposed_buffer(each)) is not None:
            definitions.pop(buffer, None)
        elif isinstance(each, ir.Call) and each.op is intrinsics.THREAD_ALLREDUCE:
            # It writes some of the elements that it is given.
            for target in ir.find(each, ir.Buffer):
                definitions.pop(target, None)
    names = {buffer: ir.Var(buffer.name, ir.BufferLoad(buffer, ()).ty) for buffer in definitions}

    def load(load: ir.BufferLoad) -> ir.Expr:
        return names.get(load.buffer, load)

    def store(store: ir.BufferStore) -> ir.Stmt:
        return ir.Bind(store.value, names[store.buffer], span=store.span) if store.buffer in names else store

    allocations = {allocation: NOTHING for allocation, _ in definitions.values()}
    return ir.rewrite(function, {ir.BufferLoad: load, ir.BufferStore: store}, replacing=allocations)
