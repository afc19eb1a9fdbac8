"""Groups calls of kernels by their patterns.

A binding joins its immediate post-dominator, together with all that lies between the two. So a group has one
result, and computes nothing twice.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.relax import Binding, DataflowVar, Function, MatchCast, TensorType, TupleGetItem
from tvmscript_tx.ir.relax_operator import OpPattern
from tvmscript_tx.passes import Pass, PassContext, module_pass
from tvmscript_tx.relax.fusion.graph import BindingGraph
from tvmscript_tx.relax.fusion.kernel_calls import analyse_call, find_kernel
from tvmscript_tx.relax.fusion.outlining import Group, Values, outline_groups
from tvmscript_tx.relax.types import leaves

_MOST_MEMBERS = 256


def FuseOps(fuse_opt_level: int = -1) -> Pass:
    """Moves each group of kernel calls into a `Primitive` function, for `FuseTIR` to merge.

    It reads the `op_pattern` that `AnnotateTIROpPattern` gives. At level 0 nothing is fused, and -1 stands
    for the context's level. The context's `relax.FuseOps.max_depth` limits the size of a group.
    """

    def transform(module: IRModule, context: PassContext) -> IRModule:
        if (context.opt_level if fuse_opt_level == -1 else fuse_opt_level) == 0:
            return module
        limit = context.config.get("relax.FuseOps.max_depth", _MOST_MEMBERS)
        if not isinstance(limit, int):
            raise TypeError(f"`relax.FuseOps.max_depth` is a number of operators, not {limit!r}")
        weights = _find_weights(module)

        def partition(graph: BindingGraph, values: Values) -> list[Group]:
            patterns = {var: _classify(binding, module, weights) for var, binding in graph.bindings.items()}
            return _Partition(graph, patterns, limit).find_groups()

        return outline_groups(module, partition, list(module))

    return module_pass(transform, name="FuseOps")


def _find_weights(module: IRModule) -> set[Expr]:
    functions = (each for each in module.functions.values() if isinstance(each, Function))
    annotated = (each for each in functions if "num_input" in each.attrs)
    return {param for each in annotated for param in each.params[int(each.attrs["num_input"]) :]}


def _classify(binding: Binding, module: IRModule, weights: set[Expr]) -> OpPattern:
    value = binding.value
    if isinstance(binding, MatchCast):
        return OpPattern.OPAQUE
    if isinstance(value, TupleGetItem):
        # Weights are unpacked first, so a group that held an item would move to the start.
        are_tensors = all(isinstance(ty, TensorType) for ty in leaves(value.ty))
        return OpPattern.INJECTIVE if are_tensors and value.tuple_value not in weights else OpPattern.OPAQUE
    kernel = find_kernel(value, module)
    pattern = OpPattern(int(kernel.attrs.get("op_pattern", OpPattern.OPAQUE))) if kernel else OpPattern.OPAQUE
    if pattern is not OpPattern.OPAQUE:
        with suppress(Mistake):  # What `FuseTIR` could not merge stays alone.
            analyse_call(value, module)
            return pattern
    return OpPattern.OPAQUE


class _Partition:
    def __init__(self, graph: BindingGraph, patterns: dict[Var, OpPattern], limit: int) -> None:
        self._graph, self._patterns, self._limit = graph, patterns, limit
        self._positions = {var: position for position, var in enumerate(graph.bindings)}
        self._leaders = {var: var for var in graph.bindings}
        self._members = {var: [var] for var in graph.bindings}
        self._group_patterns = dict(patterns)  # A leader has its group's, and any other member its own.
        self._post_dominators: dict[Var, Var | None] = {}
        for var in reversed(graph.bindings):
            self._post_dominators[var] = self._find_post_dominator(var)

    def _find_post_dominator(self, var: Var) -> Var | None:
        """The first binding that lies on every path from `var`. An output of the block has none."""
        front = set(self._graph.successors[var]) if isinstance(var, DataflowVar) else set()
        while len(front) > 1:
            front.remove(first := min(front, key=self._positions.__getitem__))
            if (later := self._post_dominators[first]) is None:
                return None
            front.add(later)
        return front.pop() if front else None

    def find_groups(self) -> list[Group]:
        # Maps and what follows a product go first, so that data movement does not take them from it.
        self._join_all(OpPattern.ELEMWISE, OpPattern.BROADCAST, OpPattern.OUT_ELEMWISE_FUSABLE)
        self._join_all(OpPattern.ELEMWISE, OpPattern.BROADCAST, OpPattern.INJECTIVE)
        groups = (members for members in self._members.values() if members[1:])
        return [Group(sorted(members, key=self._positions.__getitem__)) for members in groups]

    def _join_all(self, *patterns: OpPattern) -> None:
        for var, sink in reversed(self._post_dominators.items()):
            if (
                sink is None
                or self._leaders[var] is self._leaders[sink]
                or self._group_patterns[var] not in patterns
            ):
                continue
            between = list(self._find_between(var, sink))
            leaders = dict.fromkeys(self._leaders[each] for each in (sink, var, *between))
            if sum(len(self._members[each]) for each in leaders) <= self._limit and self._can_join(
                var, between, sink
            ):
                self._join(*leaders)

    def _find_between(self, source: Var, sink: Var) -> Iterator[Var]:
        pending, seen = [source], {sink}
        while pending:
            for var in self._graph.successors[pending.pop()]:
                if var not in seen:
                    seen.add(var)
                    pending.append(var)
                    yield var

    def _can_join(self, source: Var, between: list[Var], sink: Var) -> bool:
        pattern = self._group_patterns[source]
        readers = max(self._patterns[var] for var in (*between, sink))
        middle = max(
            (self._group_patterns[self._leaders[var]] for var in between), default=OpPattern.ELEMWISE
        )
        end = self._group_patterns[self._leaders[sink]]
        if pattern is OpPattern.OUT_ELEMWISE_FUSABLE:
            return readers is OpPattern.ELEMWISE and max(middle, end) <= OpPattern.BROADCAST
        if pattern is OpPattern.INJECTIVE:
            return max(middle, end) <= OpPattern.INJECTIVE
        return readers <= OpPattern.COMM_REDUCE and middle <= OpPattern.INJECTIVE and end < OpPattern.TUPLE

    def _join(self, leader: Var, *others: Var) -> None:
        for other in others:
            if self._group_patterns[other] is OpPattern.OUT_ELEMWISE_FUSABLE:
                self._group_patterns[leader] = OpPattern.OUT_ELEMWISE_FUSABLE
            members = self._members.pop(other)
            self._members[leader] += members
            self._leaders |= dict.fromkeys(members, leader)
