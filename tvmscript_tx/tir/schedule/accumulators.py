"""Finds the buffers that a nest only accumulates into, so that the order of its steps does not matter."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import VIEW, collect_accesses
from tvmscript_tx.analysis.dependence import find_dependence_across
from tvmscript_tx.analysis.iterators import IteratorMap, Sum
from tvmscript_tx.analysis.queries import inner_statements, trip_count, variables_in
from tvmscript_tx.ir import build
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.traversal import children
from tvmscript_tx.tir.schedule.bindings import bindings_of
from tvmscript_tx.tir.schedule.blocks import axes_of, footprint
from tvmscript_tx.tir.schedule.cursor import BlockCursor, LoopCursor

_COMMUTATIVE = (ir.Add, ir.Mul, ir.Min, ir.Max, ir.And, ir.Or, ir.BitAnd, ir.BitOr, ir.BitXor)


def find_accumulators(loop: LoopCursor, order: Sequence[ir.Var] = ()) -> set[ir.Var]:
    """The storages into which one reduction block under `loop` combines terms, and that nothing else uses.

    Each `init` is still first if `loop` and the loops that follow it run in `order`.
    """
    found: set[ir.Var] = set()
    for block in loop.child_blocks:
        if not axes_of(block.stmt, ir.AxisKind.REDUCE):
            continue
        rest = ir.rewrite(loop.stmt, replacing={block.stmt: ir.sequence()})
        others = {each.storage for each in collect_accesses(rest, owners=loop.owners)}
        written = {loop.owners.get(each, each) for each in footprint(block.stmt).writes} - others
        combined = {each for each in written if only_accumulates(block, each)}
        if combined and (block.stmt.init is None or _init_stays_first(block, len(loop.loops), order)):
            found |= combined
    return found


def only_accumulates(block: BlockCursor, storage: ir.Var) -> bool:
    """Whether outside its `init` it uses `storage` only as `x = x + term`, with one such operator."""
    stmt = block.stmt.replace(init=None)
    if any(isinstance(each, ir.Block) and each.init is not None for each in inner_statements(stmt)):
        return False
    accesses = collect_accesses(stmt, owners=block.owners)
    accesses = [each for each in accesses if each.storage is storage and each.kind is not VIEW]
    bound = {each.var: each.value for each in inner_statements(stmt) if isinstance(each, ir.Bind)}
    uses = [var for each in ir.walk(stmt) for var in children(each) if var in bound]
    once = {var: value for var, value in bound.items() if uses.count(var) == 2}  # Its binder is one of them.
    stores = [each.node for each in accesses if isinstance(each.node, ir.BufferStore)]
    updates = [_read_update(each, each.value, once) for each in stores]
    loads = [load for update in updates if update for load in update[1]]
    explained = {*stores, *loads}
    if sum(each in explained for each in ir.find(stmt, ir.BufferLoad)) > len(loads):
        return False  # One node stands both for the old value and within a term.
    operators = {operator for update in updates if update for operator in update[0]}
    if len(stores) > 1 and once:  # One update may come between another's load and its store.
        return False
    return all(updates) and len(operators) <= 1 and all(each.node in explained for each in accesses)


def _read_update(
    store: ir.BufferStore, value: ir.Expr, bound: dict[ir.Var, ir.Expr]
) -> tuple[set[type], list[ir.BufferLoad]] | None:
    """The operators between `value` and the stored element's old value, and the loads of that."""
    value = bound.get(value, value) if isinstance(value, ir.Var) else value
    if isinstance(value, ir.BufferLoad):
        same = value.buffer is store.buffer and all(map(structural_equal, value.indices, store.indices))
        return (set(), [value]) if same and value.predicate is None else None
    if isinstance(value, ir.Choice):
        a, b = (_read_update(store, each, bound) for each in (value.true_value, value.false_value))
        return a and b and (a[0] | b[0], a[1] + b[1])
    if isinstance(value, (*_COMMUTATIVE, ir.Sub)):
        a, b = (_read_update(store, each, bound) for each in (value.a, value.b))
        if (side := a or b) and not (a and b) and not (b and isinstance(value, ir.Sub)):
            return side[0] | {ir.Add if isinstance(value, ir.Sub) else type(value)}, side[1]
    return None


def _init_stays_first(block: BlockCursor, depth: int, order: Sequence[ir.Var]) -> bool:
    """Whether the `init` of each element runs at most once, before its terms, over the loops from `depth`."""
    stmt, facts = block.stmt, block.facts
    loops = [each.stmt for each in block.loops[depth:]]
    iterators = IteratorMap(loops, facts, stmt.predicate)
    spatial, reduced = axes_of(stmt, ir.AxisKind.SPATIAL), axes_of(stmt, ir.AxisKind.REDUCE)
    moving = {loop.var for loop in loops if trip_count(loop) != 1}
    if len(spatial) + len(reduced) < len(stmt.axes) or not iterators.is_rectangular:
        return False
    if not moving <= iterators.find_determined_loops(bindings_of(stmt)) or not _has_own_elements(block):
        return False
    old = [loop.var for loop in loops]
    new = [*order, *old[len(order) :]]
    for axis in reduced:
        value = None if axis.value is None else iterators.parse(facts.simplify(axis.value))
        if value is None or not facts.known.is_non_negative(value.base - facts.polynomial(axis.domain.start)):
            return False
        if not _counts_up(value, block):
            return False
        # A sum of loops that is cut into a spatial and a reduce part meets the first step in one order only.
        for digit, _ in value.terms:
            tangled = digit.variables & moving
            shared = any(
                not tangled.isdisjoint(
                    variables_in(facts.simplify(each.var if each.value is None else each.value))
                )
                for each in spatial
            )
            if shared and [var for var in old if var in tangled] != [var for var in new if var in tangled]:
                return False
    return True


def _counts_up(value: Sum, block: BlockCursor) -> bool:
    inner = (digit.counter.value for digit, _ in value.terms)
    return all(block.facts.known.is_non_negative(scale) for _, scale in value.terms) and all(
        each.base == 0 and _counts_up(each, block) for each in inner if isinstance(each, Sum)
    )


def _has_own_elements(block: BlockCursor) -> bool:
    """Whether instances that differ in a spatial axis share no element, and no reduce axis picks one."""
    stmt, facts = block.stmt, block.facts
    body: ir.Stmt = stmt.replace(axes=(), predicate=None, init=None, body=ir.sequence(stmt.init, stmt.body))
    for axis in stmt.axes:
        start, stop = (
            axis.domain.start,
            build.stop_of(axis.domain),
        )
        if axis.kind is ir.AxisKind.REDUCE:
            body = build.loop(axis.var, stop, body, start=start)
        else:
            facts = facts.with_range(axis.var, start, stop)
    reduced = {axis.var for axis in axes_of(stmt, ir.AxisKind.REDUCE)}
    own = footprint(stmt).writes
    for access in collect_accesses(stmt.replace(axes=()), owners=block.owners):
        if access.may_write and access.region.buffer in own and reduced & variables_in(access.region):
            return False
    spatial = [axis.var for axis in axes_of(stmt, ir.AxisKind.SPATIAL) if not _is_unit(axis)]
    return find_dependence_across(spatial, body, facts, block.owners) is None


def _is_unit(axis: ir.BlockAxis) -> bool:
    stop = axis.domain.stop
    return stop is None or build.constant(build.sub(stop, axis.domain.start)) == 1
