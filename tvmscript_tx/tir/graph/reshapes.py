"""Makes a view of each copy that keeps the order of its elements."""

from __future__ import annotations

from tvmscript_tx.tir.graph.dataflow import Dataflow
from tvmscript_tx.tir.graph.graph import Graph


def replace_reshapes(graph: Graph, flow: Dataflow) -> bool:
    """Gives whether there was one. If it gave a result, the step that made its operand now writes there."""
    kept = []
    for at, step in enumerate(flow.steps):
        if flow.may_sink[at] and step.form.is_reshape:
            (source,), (target,) = (map(graph.storage, each) for each in (step.reads, step.writes))
            view, owner = (target, source) if target in graph.temporaries else (source, target)
            if view in graph.temporaries:
                del graph.temporaries[view]
                graph.owners[view] = owner
                continue
        kept.append(step.stmt)
    has_changed, graph.steps = len(kept) < len(graph.steps), kept
    return has_changed
