"""Recognises the associative operator of a reduction block, so that its terms can be grouped anew."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.analysis.queries import variables_in
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.tir.schedule.cursor import BlockCursor
from tvmscript_tx.tir.schedule.errors import ScheduleError

Values = Sequence[ir.Expr]
Combiner = Callable[[Values, Values], Values]

_IDENTITIES: dict[type, int | None] = {ir.Add: 0, ir.Mul: 1, ir.Min: None, ir.Max: None}
"""None where the operator is idempotent, so that every part may start from any one constant."""


class Reduction(NamedTuple):
    """`buffers[indices]` begin as `starts`, and each instance makes them `combine(them, terms)`."""

    buffers: Sequence[ir.Buffer]
    indices: tuple[ir.Expr, ...]
    starts: Values
    terms: Values
    combine: Combiner

    @property
    def accumulators(self) -> list[ir.BufferLoad]:
        return [ir.BufferLoad(each, self.indices) for each in self.buffers]

    def init(self, at: ir.Node) -> ir.Stmt:
        return self._store(self.starts, at)

    def update(self, at: ir.Node) -> ir.Stmt:
        values = self.combine(self.accumulators, self.terms)
        if len(values) == 1:
            return self._store(values, at)
        names = [ir.Var(f"v_{each.name}", value.ty) for each, value in zip(self.buffers, values, strict=True)]
        return ir.sequence(*map(ir.Bind, values, names), self._store(names, at))

    def _store(self, values: Values, at: ir.Node) -> ir.Stmt:
        pairs = zip(self.buffers, values, strict=True)
        return ir.sequence(
            *(ir.BufferStore(each, self.indices, value, span=at.span) for each, value in pairs)
        )


def match_reduction(block: BlockCursor) -> Reduction:
    stmt = block.stmt
    starts, updates = _stores(ir.statements(stmt.init)), _updates(stmt.body)
    if (
        not starts
        or not updates
        or starts.keys() != updates.keys()
        or stmt.alloc_buffers
        or stmt.match_buffers
    ):
        raise ScheduleError(f"{block} does not start and update each of its results by one plain store", stmt)
    buffers, first = list(updates), next(iter(updates.values()))
    for store in (*starts.values(), *updates.values()):
        if not structural_equal((store.indices, store.buffer.shape), (first.indices, first.buffer.shape)):
            raise ScheduleError(f"the results of {block} differ in their shapes or indices", store)
    constants, values = [starts[each].value for each in buffers], [updates[each].value for each in buffers]
    accumulators = [ir.BufferLoad(each, first.indices) for each in buffers]
    for combine, terms in _candidates(accumulators, constants, values):
        is_separate = all(variables_in(each).isdisjoint(buffers) for each in terms)
        is_constant = not any(map(variables_in, constants))
        if is_separate and is_constant and structural_equal(combine(accumulators, terms), values):
            return Reduction(buffers, first.indices, constants, terms, combine)
    raise ScheduleError(
        f"{block} is not a sum from 0, a product from 1, a minimum, a maximum, an argmin or an argmax", first
    )


def _stores(stmts: Sequence[ir.Stmt]) -> dict[ir.Buffer, ir.BufferStore] | None:
    stores = {
        each.buffer: each for each in stmts if isinstance(each, ir.BufferStore) and each.predicate is None
    }
    return stores if len(stores) == len(stmts) else None


def _updates(body: ir.Stmt) -> dict[ir.Buffer, ir.BufferStore] | None:
    """The stores with their values. Several must all be bound first, so that each reads the old results."""
    parts = ir.statements(body)
    binds = [each for each in parts if isinstance(each, ir.Bind)]
    stores = _stores(parts[len(binds) :])
    if stores is None or (not binds and len(stores) == 1):
        return stores
    by_value = {store.value: store for store in stores.values()}
    names = {each.var for each in binds}
    if (
        len(binds) != len(stores)
        or by_value.keys() != names
        or any(names & variables_in(b.value) for b in binds)
    ):
        return None
    return {by_value[each.var].buffer: by_value[each.var].replace(value=each.value) for each in binds}


def _candidates(accumulators: Values, starts: Values, values: Values) -> Iterator[tuple[Combiner, Values]]:
    """Operators, each with its terms, that the new `values` may be the result of."""
    operations = [
        value
        for value, start in zip(values, starts, strict=True)
        if isinstance(value, ir.Binary)
        and type(value) in _IDENTITIES
        and _IDENTITIES[type(value)] in (None, getattr(start, "value", start))
    ]
    if len(operations) == len(values):
        is_left = [structural_equal(each.a, own) for each, own in zip(operations, accumulators, strict=True)]

        def separately(x: Values, y: Values) -> Values:
            parts = zip(operations, is_left, x, y, strict=True)
            return [type(each)(a, b) if left else type(each)(b, a) for each, left, a, b in parts]

        yield separately, [each.b if left else each.a for each, left in zip(operations, is_left, strict=True)]
    if len(choices := [each for each in values if isinstance(each, ir.Choice)]) == len(values) == 2:
        for key in range(2):
            if isinstance(test := choices[key].condition, ir.LT | ir.LE | ir.GT | ir.GE):
                for tie in None, ir.LT, ir.GT:
                    combine = _keep_best(type(choices[key]), key, type(test), tie)
                    yield combine, [each.false_value for each in choices]


def _keep_best(
    choose: type[ir.Choice], key: int, is_better: type[ir.Comparison], tie: type[ir.Comparison] | None
) -> Combiner:
    """Keeps the pair whose part `key` is better; `tie` compares the other parts of pairs that are as good."""

    def combine(x: Values, y: Values) -> Values:
        tests: list[ir.Expr] = [is_better(x[key], y[key])] * 2
        if tie is not None:
            tests[1 - key] = ir.Or(tests[key], ir.And(ir.EQ(x[key], y[key]), tie(x[1 - key], y[1 - key])))
        return list(map(choose, tests, x, y))

    return combine
