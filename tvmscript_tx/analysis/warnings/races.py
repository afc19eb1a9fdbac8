"""Warns of a parallel loop whose iterations all write the same element of a parameter."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tvmscript_tx.analysis.accesses import Access
from tvmscript_tx.analysis.paths import Guard, Step
from tvmscript_tx.analysis.queries import distinct_nodes
from tvmscript_tx.diagnostics import NOWHERE, Diagnostic, Note
from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.function import PrimFunc
from tvmscript_tx.ir.intrinsics import LIKELY
from tvmscript_tx.ir.node import Node


def find_races(function: PrimFunc, accesses: Sequence[Access]) -> Iterator[Diagnostic]:
    """At most one warning for each loop and parameter, at the last of the stores."""
    stores = [(each.node, each) for each in accesses if isinstance(each.node, s.BufferStore)]
    constant = set(function.params) - {each.storage for each in accesses if each.may_write}
    changing: set[Node] = {each.buffer for each in accesses if each.buffer not in constant}
    found = {}
    for store, access in stores:
        steps = access.path.steps() if store.buffer in function.params and store.predicate is None else []
        for depth, loop in enumerate(steps):
            if not (isinstance(loop, s.For) and _is_parallel(loop)):
                continue
            if _is_shared(store, steps[depth + 1 :], {loop.var, *changing}):
                found[loop, store.buffer] = access.span or NOWHERE
    for (loop, buffer), span in found.items():
        yield Diagnostic(
            "parallel-race",
            f"iterations of the parallel loop `{loop.var.name}` write the same element of `{buffer.name}`",
            span,
            "make that loop serial, or give each iteration an element of its own and combine them afterwards",
            (Note("the loop is here", loop.span),) if loop.span else (),
            "warning",
        )


def _is_parallel(loop: s.For) -> bool:
    if loop.kind is not s.ForKind.PARALLEL:
        return False
    start, stop, step = build.constant(loop.start), build.constant(loop.stop), build.constant(loop.step)
    return start is None or stop is None or abs(stop - start) > abs(step or 1)


def _is_shared(store: s.BufferStore, steps: Sequence[Step], varying: set[Node]) -> bool:
    """Whether several iterations write one element, where `varying` may differ between them."""

    def varies(*values: e.Expr | None) -> bool:
        nodes = distinct_nodes(*values)
        return any(node in varying or (isinstance(node, e.Call) and node.op is not LIKELY) for node in nodes)

    for step in steps:
        match step:
            case s.For() if varies(step.start, step.step):
                varying.add(step.var)
            case s.Bind() if varies(step.value):
                varying.add(step.var)
            case s.While():
                return False
            case Guard(condition) if condition is None or varies(condition):
                # `if i == 0:` picks one writer, and `if A[i] > 0: found[0] = 1` does no harm. Counting does.
                tests_data = any(isinstance(node, BufferLoad) for node in distinct_nodes(condition))
                if not (tests_data and store.buffer in distinct_nodes(store.value)):
                    return False
    return not varies(*store.indices)
