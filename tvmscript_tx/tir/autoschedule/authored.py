"""What the marks that an author has put on loops mean to the scheduler.

A parallel, vector or unrolled loop computes what the plain one does, so a nest that can be read as stages is
scheduled afresh. Here are the nests that must or should stay, and how far a parallel loop is believed.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from tvmscript_tx.analysis.accesses import ALLOCATE, Access, collect_accesses
from tvmscript_tx.analysis.arithmetic import NO_FACTS, Facts, is_index
from tvmscript_tx.analysis.paths import Path, operands_of
from tvmscript_tx.analysis.queries import (
    inner_statements,
    trip_count,
)
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.buffer import Buffer, BufferLoad
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.traversal import find, free_vars
from tvmscript_tx.target.record import Target
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.loops import lanes_for
from tvmscript_tx.tir.autoschedule.stage import estimate

_GPU_AXES = ("blockIdx", "threadIdx", "vthread", "cthread")
_UPDATES_IN_FLIGHT = 8  # Two multiply-adds start in each cycle, and each takes four.
_LEAST_SHARE_OF_PEAK = 0.5


def is_parallel(stmt: s.Stmt) -> bool:
    return isinstance(stmt, s.For) and stmt.kind is s.ForKind.PARALLEL


def is_pragma(stmt: s.Stmt) -> bool:
    return isinstance(stmt, s.AttrStmt) and stmt.key.startswith("pragma_")


def has_gpu_threads(nest: s.Stmt) -> bool:
    return any(
        isinstance(each, s.LaunchThread) or (isinstance(each, s.For) and each.thread is not None)
        for each in inner_statements(nest)
    )


def find_reason_to_keep(nest: s.Stmt, context: Context) -> str | None:
    """Why nothing in the nest should change, if there is a reason."""
    loops = [each for each in inner_statements(nest) if isinstance(each, s.For)]
    if any(s.FINAL in loop.annotations for loop in loops):
        return "it is scheduled already"
    if has_gpu_threads(nest) and not are_threads_loops(nest):
        return "its GPU threads may work together"
    if is_fully_tiled(nest, context.target, needs_threads=context.may_fork):
        return "its author has tiled it"
    return None


def are_threads_loops(nest: s.Stmt) -> bool:
    """Whether its thread bindings mean what plain loops would.

    They do not if a thread is named twice, or if a buffer's scope and not its place says who shares it.
    """
    if any(buffer.ty.scope.startswith(("shared", "warp")) for buffer in find(nest, Buffer)):
        return False
    for loop in (each for each in find(nest, s.For) if each.thread is not None):
        if not reaches_only_global_memory(loop):
            return False
        inner = (each.thread for each in find(loop.body, s.For))
        if loop.step is not None or not (loop.thread or "").startswith(_GPU_AXES) or loop.thread in inner:
            return False
    return True


def reaches_only_global_memory(loop: s.For) -> bool:
    """Of the buffers that are declared outside it."""
    return all(each.ty.scope.startswith("global") for each in free_vars(loop) if isinstance(each, Buffer))


def is_fully_tiled(nest: s.Stmt, target: Target, needs_threads: bool = True) -> bool:
    """Whether most of its cycles go to register tiles that run near the machine's peak."""
    loops = [each for each in inner_statements(nest) if isinstance(each, s.For)]
    if not any(loop.kind is s.ForKind.VECTORIZED for loop in loops):
        return False
    tiled = other = 0.0
    for access in collect_accesses(nest, NO_FACTS):
        if not isinstance(store := access.node, s.BufferStore):
            continue
        loops = [loop for loop in access.path.loops if trip_count(loop) != 1]
        is_shared = not needs_threads or any(map(is_parallel, loops))
        lanes = lanes_for(target, store.value)
        if is_shared and (cycles := _tile_cycles(store, loops, access.path, lanes, target)):
            tiled += cycles
        else:
            other += _operations(loops, lanes)
    return tiled > other


def _operations(loops: Sequence[s.For], lanes: int) -> int:
    """How many scalars or vectors a statement in `loops` computes."""
    trips = ((max(estimate(loop.extent), 1), loop.kind is s.ForKind.VECTORIZED) for loop in loops)
    return prod(-(-count // lanes) if is_vector else count for count, is_vector in trips)


def _tile_cycles(
    store: s.BufferStore, loops: Sequence[s.For], path: Path, lanes: int, target: Target
) -> float | None:
    """The cycles of all the runs of `store`, if it updates a good register tile.

    The tile is the loops inside the innermost one that keeps the same accumulators. It is good if it fits the
    registers, uses each loaded value more than once where the nest does, and keeps the multipliers busy.
    """
    facts = path.ranges

    def loops_of(indices: Sequence[Expr]) -> list[s.For]:
        values = (facts.polynomial(each).variables if is_index(each) else free_vars(each) for each in indices)
        used = {var for each in values for var in each}
        return [loop for loop in loops if loop.var in used]

    loads, results = list(find(store.value, BufferLoad)), loops_of(store.indices)
    terms = [loop for loop in loops if loop not in results]
    if not terms or not any(load.buffer is store.buffer for load in loads):
        return None
    tile = loops[loops.index(terms[-1]) + 1 :]
    vector = next((loop for loop in tile if loop.kind is s.ForKind.VECTORIZED), None)
    if vector is None or None in map(trip_count, tile) or not _is_contiguous(store.indices, vector, facts):
        return None
    fetches, updates = 0, _operations(tile, lanes)
    for load in (each for each in loads if each.buffer is not store.buffer):
        along = loops_of(load.indices)
        reusing = [loop for loop in results if loop not in along]
        if reusing and not any(loop in tile for loop in reusing):
            return None
        is_gather = vector in along and not _is_contiguous(load.indices, vector, facts)
        fetches += _operations([loop for loop in tile if loop in along], 1 if is_gather else lanes)
    step = max(updates, fetches, _UPDATES_IN_FLIGHT) / 2
    if updates > target.registers or updates / 2 < _LEAST_SHARE_OF_PEAK * step:
        return None
    return step * _operations(loops, lanes) / updates


def _is_contiguous(indices: Sequence[Expr], loop: s.For, facts: Facts) -> bool:
    steps = [facts.polynomial(each).coefficient(loop.var) if is_index(each) else None for each in indices]
    return steps[-1:] == [1] and all(step == 0 for step in steps[:-1])


def find_contested_storage(loop: s.For, context: Context) -> set[Var]:
    """What all the iterations may plainly write in the same place. Otherwise a parallel loop is believed."""
    accesses = collect_accesses(loop.body, context.facts, context.memory.owners)
    own = {each.storage for each in accesses if each.kind is ALLOCATE}
    return {each.storage for each in accesses if each.may_write and not _moves_with(each, loop.var)} - own


def privatize_scratch(loop: s.For, scratch: Sequence[Buffer], context: Context) -> s.For:
    """A parallel loop whose body allocates the contested ones of `scratch`, which nothing else may use."""
    contested = find_contested_storage(loop, context)
    own = tuple(each for each in scratch if each in contested)
    if not own:
        return loop
    return loop.replace(body=s.Block("", None, (), own, (), (), (), None, loop.body, span=loop.span))


def _moves_with(access: Access, var: Var) -> bool:
    moving = {var}
    for step in access.path.steps():
        if isinstance(step, s.For | s.Bind) and not moving.isdisjoint(free_vars(operands_of(step)[0])):
            moving.add(step.var)
    return any(not moving.isdisjoint(free_vars(axis.start)) for axis in access.region.region)
