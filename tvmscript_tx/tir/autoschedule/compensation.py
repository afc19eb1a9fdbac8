"""Makes the float sums of the reduction blocks that stay in place accurate, without moving a loop.

A buffer beside each accumulator holds what has not yet been added to it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

from tvmscript_tx.analysis.arithmetic import NO_FACTS, has_effect
from tvmscript_tx.analysis.queries import (
    child_statements,
    defined_in,
    inner_statements,
    is_statement,
    trip_count,
)
from tvmscript_tx.ir import build
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.buffer import Buffer, BufferLoad
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.traversal import find, free_vars, rewrite, substitute
from tvmscript_tx.tir.autoschedule.loops import assign, serial_loops
from tvmscript_tx.tir.autoschedule.memory import Memory
from tvmscript_tx.tir.autoschedule.stage import Axis
from tvmscript_tx.tir.autoschedule.summation import CHAIN, accumulator_dtype, carry, match_addend

_Sources = dict[Var, frozenset[Var]]
"""For each named value, the loop variables, buffers and parameters that it is computed from."""


class _Update(NamedTuple):
    """A store in a reduction block, with what is around it."""

    store: s.BufferStore
    block: s.Block
    loops: tuple[s.For, ...]
    sources: _Sources

    def depends_on(self, *values: Expr | None) -> frozenset[Var]:
        return _depends_on(self.sources, *values)


def compensate_sums(body: s.Stmt, may_overlap: bool) -> s.Stmt:
    """`body` with each long float sum of a block compensated. If arguments `may_overlap`, none is put off."""
    made: set[s.Stmt] = set()
    for store in [update.store for update in _updates(body) if _match_sum(update.store)]:
        update = next((each for each in _updates(body) if each.store is store), None)
        if update and (found := _compensate(update, body, may_overlap, made)):
            body = rewrite(body, replacing=dict([found]), enter=is_statement)
    return body


def _depends_on(sources: _Sources, *values: Expr | None) -> frozenset[Var]:
    variables = (var for value in values if value is not None for var in free_vars(value))
    return frozenset(each for var in variables for each in sources.get(var, (var,)))


def _updates(body: s.Stmt) -> Iterator[_Update]:
    """The stores of reduction blocks, but for those in a plain loop of the block's own or on GPU threads."""
    sources: _Sources = {}
    stack: list[tuple[s.Stmt, tuple[s.For, ...], s.Block | None]] = [(body, (), None)]
    while stack:
        stmt, loops, block = stack.pop()
        below = child_statements(stmt)
        if isinstance(stmt, s.LaunchThread) or (isinstance(stmt, s.For) and stmt.thread):
            continue
        if isinstance(stmt, s.For | s.While):
            loops, block = (*loops, stmt) if isinstance(stmt, s.For) else loops, None
        elif isinstance(stmt, s.Bind):
            sources[stmt.var] = _depends_on(sources, stmt.value)
        elif isinstance(stmt, s.Block):
            sources.update((axis.var, _depends_on(sources, axis.value)) for axis in stmt.axes)
            block, below = stmt if _reduce_values(stmt) else None, [stmt.body]
        elif isinstance(stmt, s.BufferStore) and block:
            yield _Update(stmt, block, loops, sources)
        stack += [(each, loops, block) for each in reversed(below)]


def _reduce_values(block: s.Block) -> list[Expr | None]:
    return [axis.value for axis in block.axes if axis.kind is s.AxisKind.REDUCE]


def _match_sum(store: s.BufferStore) -> tuple[BufferLoad, Expr] | None:
    accumulator = BufferLoad(store.buffer, store.indices, span=store.span)
    if (
        store.predicate is not None
        or accumulator.dtype.is_vector
        or accumulator.dtype.bits < 16
        or has_effect(accumulator)
    ):
        return None

    def is_accumulator(load: BufferLoad) -> bool:
        pairs = zip(load.indices, accumulator.indices, strict=True)
        return load.predicate is None and all(
            structural_equal(a, b) or NO_FACTS.equal(a, b) for a, b in pairs
        )

    own = [
        load for load in find(store.value, BufferLoad) if load.buffer is store.buffer and is_accumulator(load)
    ]
    term = match_addend(substitute(store.value, dict.fromkeys(own, accumulator)), accumulator)
    return (
        None
        if term is None
        else (accumulator, build.cast(term, accumulator_dtype(term.dtype, accumulator.dtype)))
    )


def _reduce_loops(update: _Update) -> Sequence[s.For]:
    """The loops from the outermost one that the sum runs over; none if the sum is short."""
    reduced, indexed = (
        update.depends_on(*_reduce_values(update.block)),
        update.depends_on(*update.store.indices),
    )
    loops = [loop for loop in update.loops if loop.var in reduced]
    loops = [loop for loop in loops if loop.var not in indexed] or loops[-1:]
    trips = [trip_count(loop) for loop in loops]
    longest = CHAIN if update.store.buffer.dtype.bits >= 32 else 1
    if None not in trips and prod(each or 0 for each in trips) <= longest:
        return ()
    return update.loops[update.loops.index(loops[0]) :]


def _is_tiled(update: _Update, loops: Sequence[s.For]) -> bool:
    """Whether its author has put a tile of results inside the sum, which a carry would slow many times."""
    inner, every = {loop.var for loop in loops}, {loop.var for loop in update.loops}
    spatial = (axis.value for axis in update.block.axes if axis.kind is not s.AxisKind.REDUCE)
    return any(loop.kind in (s.ForKind.VECTORIZED, s.ForKind.UNROLLED) for loop in loops) or any(
        value is not None and len(own := every.intersection(free_vars(value))) > 1 and own & inner
        for value in spatial
    )


def _compensate(
    update: _Update, body: s.Stmt, may_overlap: bool, made: set[s.Stmt]
) -> tuple[s.For, s.Stmt] | None:
    """The loop of the sum and what replaces it. The stores that this makes join `made`."""
    found, buffer = _match_sum(update.store), update.store.buffer
    if found is None or not (loops := _reduce_loops(update)):
        return None
    (accumulator, term), outermost, memory = found, loops[0], Memory(body)
    defined = defined_in(outermost)
    written = memory.written_storage(outermost)
    changing = defined | {each for each in find(outermost, Buffer) if memory.storage(each) in written}
    moving = [at for at, index in enumerate(accumulator.indices) if update.depends_on(index) & changing]
    kinds = {loop.kind for loop in loops}
    if _is_tiled(update, loops) if moving else kinds - {s.ForKind.SERIAL, s.ForKind.UNROLLED}:
        return None
    if buffer in defined or outermost.kind is s.ForKind.PARALLEL or _is_aliased(buffer, outermost, memory):
        return None
    pending = build.new_buffer(f"{buffer.name}_pending", [buffer.shape[at] for at in moving], term.dtype)

    def pending_element(indices: Sequence[Expr]) -> BufferLoad:
        return build.load(pending, *(indices[at] for at in moving))

    partial = pending_element(accumulator.indices)
    step = carry(partial, accumulator)
    due: dict[Var, s.Bind] = {}  # Bound in the loop, since the block may not see the loop's variable.
    if moving:  # A bad index is reported for the buffer that the author knows.
        first: s.Stmt | None = s.Bind(accumulator, build.variable("checked", accumulator.dtype))
    else:
        first = None
        if not may_overlap and _can_defer_carry(update, term, memory):
            loop = loops[-1]
            is_due = build.eq(build.floormod(loop.var, CHAIN), CHAIN - 1)
            is_due = build.any_of([is_due, build.eq(loop.var, build.sub(loop.stop, 1))])
            due[loop.var] = s.Bind(is_due, build.variable("due", is_due.dtype))
            step = build.when(due[loop.var].var, step)
    new = s.sequence(first, assign(partial, build.add(partial, term)), step)
    made.update(inner_statements(new))

    def restart(store: s.BufferStore) -> Node:
        if store.buffer is not buffer or store in made or _match_sum(store):
            return store
        return s.sequence(store, assign(pending_element(store.indices), -0.0))

    def bind_due(loop: s.For) -> Node:
        return loop.replace(body=s.sequence(due[loop.var], loop.body)) if loop.var in due else loop

    axes = [Axis.new("i", size) for size in pending.shape]
    return outermost, s.sequence(
        s.AllocBuffer(pending),
        serial_loops(axes, assign(build.load(pending, *(axis.var for axis in axes)), -0.0)),
        rewrite(
            outermost,
            {s.BufferStore: restart, s.For: bind_due},
            replacing={update.store: new},
            enter=is_statement,
        ),
    )


def _is_aliased(buffer: Buffer, outermost: s.For, memory: Memory) -> bool:
    """Whether `outermost` may change the buffer other than by scalar stores to it."""
    stores = [each for each in find(outermost, s.BufferStore) if each.buffer is buffer]
    if any(each.value.dtype.is_vector for each in stores):
        return True
    rest = rewrite(outermost, replacing={each: s.Evaluate(each.value) for each in stores})
    return memory.storage(buffer) in memory.written_storage(rest)


def _can_defer_carry(update: _Update, term: Expr, memory: Memory) -> bool:
    """Whether the update runs in every turn of its loop, and nothing there looks at the accumulator."""
    loop, block = update.loops[-1], update.block
    if (
        loop.body is not block
        or block.body is not update.store
        or block.predicate is not None
        or loop.step is not None
    ):
        return False
    reads = memory.accessed_storage(term) | memory.accessed_storage(loop.stop)
    return not (has_effect(term) or has_effect(loop.stop) or reads & memory.written_storage(loop))
