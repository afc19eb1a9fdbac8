"""Which steps of a graph give their results to which."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from functools import cache

from tvmscript_tx import ir
from tvmscript_tx.analysis.call_graph import find_reachable
from tvmscript_tx.tir.graph.forms import Forms, Kind
from tvmscript_tx.tir.graph.graph import Graph, called_kernel
from tvmscript_tx.tir.transform.binder.effects import written_parameters


class Dataflow:
    """Steps are known by their positions, and tensors by their storage."""

    def __init__(self, graph: Graph, forms: Forms, module: ir.IRModule, weights: Collection[ir.Var]) -> None:
        @cache
        def written_by(kernel: str) -> set[ir.Var]:
            return written_parameters(module.replace(functions=find_reachable(module, [kernel])), kernel)

        self.steps = [forms.describe(each) for each in graph.steps]
        self.reads = [dict.fromkeys(map(graph.storage, step.reads)) for step in self.steps]
        self.writes: list[dict[ir.Buffer, None]] = []
        for step in self.steps:
            written = step.writes
            if called := called_kernel(step.stmt, module):
                call, name, kernel = called
                passed = (
                    arg
                    for param, arg in zip(kernel.params, call.args, strict=True)
                    if param in written_by(name)
                )
                written = [buffer for arg in passed for buffer in ir.find(arg, ir.Buffer)]
            self.writes.append(dict.fromkeys(map(graph.storage, written)))
        writers: dict[ir.Buffer, list[int]] = defaultdict(list)
        readers: dict[ir.Buffer, list[int]] = defaultdict(list)
        for at in range(len(self.steps)):
            for table, storages in (writers, self.writes[at]), (readers, self.reads[at]):
                for storage in storages:
                    table[storage].append(at)
        self.writers = dict(writers)
        self.users = [
            sorted({user for storage in written for user in readers[storage] if user > at})
            for at, written in enumerate(self.writes)
        ]
        self.escapes = [any(each not in graph.temporaries for each in written) for written in self.writes]
        """Whether a step writes what the graph does not own."""
        self.may_sink = [
            step.form.kind is not Kind.OPAQUE
            and all(
                writers[each] == [at] and min(readers[each], default=at) >= at for each in self.writes[at]
            )
            and all(max(writers[each], default=at) <= at for each in self.reads[at])
            for at, step in enumerate(self.steps)
        ]
        """Whether a step would do the same at any later point before its first user."""
        self.weights = {*weights, *(each.buffer for each in graph.constants)}
        """With the temporaries that are made of them alone."""
        self.is_on_weights = [self._works_on_weights(at) for at in range(len(self.steps))]

    def _works_on_weights(self, at: int) -> bool:
        writes = self.writes[at]
        if self.escapes[at] or not self.may_sink[at]:
            return False
        if not all(isinstance(var, ir.Buffer) for var in self.steps[at].free):
            return False
        if not all(each in self.weights or each in writes for each in self.reads[at]):
            return False
        self.weights.update(writes)
        return True
