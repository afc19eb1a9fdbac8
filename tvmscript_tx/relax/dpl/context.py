"""Patterns that form a graph: which uses which, and the search for them among a block's bindings."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import NamedTuple, Protocol

from tvmscript_tx.ir.expr import Call, Expr, Var
from tvmscript_tx.ir.relax import Binding, BindingBlock, VarBinding
from tvmscript_tx.ir.traversal import find
from tvmscript_tx.ir.types import PrimType
from tvmscript_tx.relax.relations import Fit, size_fit
from tvmscript_tx.relax.types import shape_values


class Matcher(Protocol):
    def match(self, expr: Expr, var2val: Mapping[Var, Expr] | None = None) -> bool: ...


class Edge(NamedTuple):
    producer: Matcher
    consumer: Matcher
    position: int
    """Which of the consumer's operands the producer is; -1 for any."""
    is_only_use: bool


class PatternContext:
    """Within `with`, collects how patterns use each other. `incremental` adds to the one around it."""

    def __init__(self, incremental: bool = False) -> None:
        self.edges: list[Edge] = list(self.current().edges) if incremental else []
        self.same_shapes: list[Sequence[Matcher]] = list(self.current().same_shapes) if incremental else []

    def __enter__(self) -> PatternContext:
        _ENTERED.set((*_ENTERED.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _ENTERED.set(_ENTERED.get()[:-1])

    @staticmethod
    def current() -> PatternContext:
        """The innermost context that has been entered."""
        if not (entered := _ENTERED.get()):
            raise ValueError("there is no pattern context; put this in `with PatternContext():`")
        return entered[-1]

    def match_dfb(self, dfb: BindingBlock) -> dict[Matcher, Var] | None:
        """A different variable of the block for each pattern, such that every relation holds; or None."""
        return self.match_bindings(dfb.bindings)

    def match_bindings(self, bindings: Sequence[Binding]) -> dict[Matcher, Var] | None:
        return next(_Search(self, bindings).extend({}), None) or None


_ENTERED: ContextVar[tuple[PatternContext, ...]] = ContextVar("pattern_contexts", default=())


def find_context() -> PatternContext:
    """The current context. Outside one, relations between patterns go to one that nobody keeps."""
    return PatternContext.current() if _ENTERED.get() else PatternContext()


class _Search:
    def __init__(self, context: PatternContext, bindings: Sequence[Binding]) -> None:
        self._edges, self._same_shapes = context.edges, context.same_shapes
        ends = (end for edge in self._edges for end in (edge.producer, edge.consumer))
        self._patterns = list(dict.fromkeys([*ends, *(each for same in self._same_shapes for each in same)]))
        self._values = {each.var: each.value for each in bindings if isinstance(each, VarBinding)}
        self._operands: dict[Var, list[Var]] = {}
        self._users: dict[Var, list[Var]] = {}
        for user, value in self._values.items():
            self._operands[user] = [var for var in find(value, Var) if not isinstance(var.ty, PrimType)]
            for var in dict.fromkeys(self._operands[user]):
                self._users.setdefault(var, []).append(user)

    def extend(self, chosen: dict[Matcher, Var]) -> Iterator[dict[Matcher, Var]]:
        if len(chosen) == len(self._patterns):
            yield chosen
            return
        pattern, candidates = self._choose_next(chosen)
        for var in candidates:
            is_match = var not in chosen.values() and pattern.match(var, self._values)
            if is_match and self._is_consistent(extended := chosen | {pattern: var}):
                yield from self.extend(extended)

    def _choose_next(self, chosen: Mapping[Matcher, Var]) -> tuple[Matcher, Sequence[Var]]:
        """A neighbour of a pattern that has its variable comes first, since it has few candidates."""
        for producer, consumer, *_ in self._edges:
            if producer in chosen and consumer not in chosen:
                return consumer, self._users.get(chosen[producer], ())
            if consumer in chosen and producer not in chosen:
                return producer, self._operands.get(chosen[consumer], ())
        return next(each for each in self._patterns if each not in chosen), list(self._users | self._operands)

    def _is_consistent(self, chosen: Mapping[Matcher, Var]) -> bool:
        edges = (edge for edge in self._edges if edge.producer in chosen and edge.consumer in chosen)
        return all(self._holds(edge, chosen[edge.producer], chosen[edge.consumer]) for edge in edges) and all(
            _have_one_shape([chosen[each] for each in same if each in chosen]) for same in self._same_shapes
        )

    def _holds(self, edge: Edge, producer: Var, consumer: Var) -> bool:
        users = self._users.get(producer, [])
        if consumer not in users or (edge.is_only_use and len(users) > 1):
            return False
        value = self._values[consumer]
        is_argument = isinstance(value, Call) and producer in value.args
        operands = value.args if isinstance(value, Call) and is_argument else self._operands[consumer]
        return edge.position < 0 or producer in operands[edge.position : edge.position + 1]


def _have_one_shape(variables: Sequence[Var]) -> bool:
    shapes = [shape_values(var.ty) for var in variables]
    return all(are_same_sizes(shapes[0], shape) for shape in shapes)


def are_same_sizes(a: Sequence[Expr] | None, b: Sequence[Expr] | None) -> bool:
    """Whether both are known, and proved equal."""
    if a is None or b is None or len(a) != len(b):
        return False
    return all(fit is Fit.ALWAYS for fit in map(size_fit, a, b))
