"""The bindings of a block, as a graph."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from tvmscript_tx.ir.expr import Call, Var
from tvmscript_tx.ir.relax import Binding, MatchCast
from tvmscript_tx.ir.traversal import Steps, find, trampoline
from tvmscript_tx.relax.types import definable_sizes, find_variables


class BindingGraph:
    """Each binding is known by its variable. `is_movable` tells the calls that may change places."""

    def __init__(self, bindings: Sequence[Binding], is_movable: Callable[[Call], bool]) -> None:
        self.bindings = {binding.var: binding for binding in bindings}
        self.operands: dict[Var, list[Var]] = {}
        """The variables that a binding uses, in order and once each, whoever defines them."""
        self.predecessors: dict[Var, list[Var]] = {}
        """The bindings that must run first: for their values, their sizes or their effects."""
        self.successors: dict[Var, list[Var]] = {var: [] for var in self.bindings}
        self.effects = {b.var for b in bindings if not all(map(is_movable, find(b.value, Call)))}
        definers = {var: var for var in self.bindings}
        barrier: list[Var] = []
        since_barrier: list[Var] = []
        for var, binding in self.bindings.items():
            used = list(dict.fromkeys([*find(binding.value, Var), *find_variables(var.ty)]))
            earlier = [*(definers[each] for each in used if each in definers), *barrier]
            if var in self.effects:
                earlier, barrier, since_barrier = earlier + since_barrier, [var], []
            else:
                since_barrier.append(var)
            self.operands[var] = used
            self.predecessors[var] = [each for each in dict.fromkeys(earlier) if each is not var]
            for each in self.predecessors[var]:
                self.successors[each].append(var)
            if isinstance(binding, MatchCast):
                definers = dict.fromkeys(definable_sizes(binding.ty), var) | definers

    def sort(self, group_of: Callable[[Var], Iterable[Var]] = lambda var: (var,)) -> list[list[Var]]:
        """The groups, each after those that it needs, and otherwise in the order of their first bindings."""
        ordered: list[list[Var]] = []
        entered: set[Var] = set()

        def place(var: Var) -> Steps[None]:
            if var not in entered:
                entered.update(members := list(group_of(var)))
                for member in members:
                    for each in self.predecessors[member]:
                        yield place(each)
                ordered.append(members)

        for var in self.bindings:
            trampoline(place(var))
        return ordered
