"""A graph's root block, taken apart into memory and steps."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable

from tvmscript_tx import ir
from tvmscript_tx.analysis.call_graph import find_reachable
from tvmscript_tx.analysis.queries import is_plain_block
from tvmscript_tx.ir.function import GRAPH

NO_EMPTY_REDUCTIONS = "tx.no_empty_reductions"
"""Annotates a graph that runs only where its kernels' tests for an empty reduction fail."""


class Graph:
    """Every view is of a whole tensor, and its owner is not itself a view."""

    def __init__(self, root: ir.Block) -> None:
        self._root = root
        self.has_no_empty_reductions = NO_EMPTY_REDUCTIONS in root.annotations
        self.temporaries = dict.fromkeys(root.alloc_buffers)
        self.owners: dict[ir.Buffer, ir.Buffer] = {}
        self.constants: list[ir.AllocConst] = []
        self.steps: list[ir.Stmt] = []
        for stmt in ir.statements(root.body):
            if isinstance(stmt, ir.DeclBuffer) and isinstance(stmt.data, ir.BufferData):
                self.owners[stmt.buffer] = self.storage(stmt.data.buffer)
            elif isinstance(stmt, ir.AllocConst):
                self.constants.append(stmt)
            else:
                self.steps.append(stmt)

    def storage(self, buffer: ir.Buffer) -> ir.Buffer:
        """The parameter, temporary or constant whose memory `buffer` is."""
        while buffer in self.owners:
            buffer = self.owners[buffer]
        return buffer

    def keep_only(self, used: Iterable[ir.Buffer]) -> None:
        """Drop the views and temporaries that `used` does not need."""
        storages = {each: self.storage(each) for each in used}
        needed = set(storages.values())
        self.owners = {view: owner for view, owner in storages.items() if view is not owner}
        self.temporaries = {each: None for each in self.temporaries if each in needed}

    def to_block(self) -> ir.Block:
        views = (ir.DeclBuffer(ir.BufferData(self.storage(view)), view) for view in self.owners)
        body = ir.sequence(*self.constants, *views, *self.steps)
        return self._root.replace(alloc_buffers=tuple(self.temporaries), body=body)


def edit_graphs(function: ir.PrimFunc, edit: Callable[[Graph], None]) -> ir.PrimFunc:
    """An exported function has two graphs under an `if`: the second serves empty reductions."""

    def visit(stmt: ir.Stmt) -> ir.Stmt:
        if isinstance(stmt, ir.Seq):
            return ir.sequence(*map(visit, stmt.stmts))
        if isinstance(stmt, ir.IfThenElse) and stmt.else_case is not None:
            return stmt.replace(then_case=visit(stmt.then_case), else_case=visit(stmt.else_case))
        if isinstance(stmt, ir.Block) and is_plain_block(stmt):
            edit(graph := Graph(stmt))
            return graph.to_block()
        return stmt

    return function.replace(body=visit(function.body)) if GRAPH in function.attrs else function


def called_kernel(step: ir.Stmt, module: ir.IRModule) -> tuple[ir.Call, str, ir.PrimFunc] | None:
    """For a step that calls a function with an argument for each parameter: the call, its name and it."""
    if not isinstance(step, ir.Evaluate) or not isinstance(call := step.value, ir.Call):
        return None
    if not isinstance(call.op, ir.GlobalVar):
        return None
    kernel = module.functions.get(call.op.name)
    if not isinstance(kernel, ir.PrimFunc) or len(kernel.params) != len(call.args):
        return None
    return call, call.op.name, kernel


def remove_uncalled(module: ir.IRModule, names: Collection[str]) -> ir.IRModule:
    """`module` without those of the functions `names` that are private, and that nothing calls any more."""
    if not names:
        return module
    kept = [
        name for name, each in module.functions.items() if name not in names or "global_symbol" in each.attrs
    ]
    return module.replace(functions=find_reachable(module, kept))
