"""Chooses the order of the axes of temporaries: channels last, across convolutions.

A convolution's weights supply one axis of its result, the channels. With that axis innermost, a register tile
is stored as it stands, and a window reads whole runs of channels, whatever its stride and padding. The choice
spreads through every block that passes the channels on, so only the first block and the last convert.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from tvmscript_tx.analysis.arithmetic import SIZE_FACTS, has_effect
from tvmscript_tx.analysis.layouts import is_compact
from tvmscript_tx.analysis.queries import variables_in
from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.buffer import Buffer, BufferData, BufferLoad, BufferRegion
from tvmscript_tx.ir.function import PrimFunc
from tvmscript_tx.ir.traversal import Rules, children, find, rewrite, walk
from tvmscript_tx.tir.graph.graph import Graph, edit_graphs

T = TypeVar("T")
_Access = BufferLoad | s.BufferStore
_FEWEST_CHANNELS = 8
"""Fewer, as a picture's colours are, would leave most lanes of a vector empty."""


class _Nest(NamedTuple):
    """Loops around a block that stores one value, or one reduction, at each point."""

    loops: list[s.For]
    block: s.Block
    store: s.BufferStore
    loads: list[BufferLoad]
    """Of the other buffers."""

    def variables(self, kind: s.AxisKind) -> set[e.Var]:
        """Those of the axes of one kind that have more than one point."""
        axes = (axis for axis in self.block.axes if axis.kind is kind)
        return {axis.var for axis in axes if build.constant(axis.domain.stop) != 1}

    @property
    def accesses(self) -> list[_Access]:
        return [self.store, *self.loads]

    def uses(self, buffers: Container[Buffer]) -> bool:
        regions = (*self.block.reads, *self.block.writes)
        return any(each.buffer in buffers for each in (*self.accesses, *regions))

    @property
    def is_product(self) -> bool:
        return len(self.loads) > 1 and self.block.init is not None


def choose_layouts(function: PrimFunc) -> PrimFunc:
    return edit_graphs(function, lambda graph: _put_channels_last(graph, function.weights))


def _put_channels_last(graph: Graph, bound: Iterable[e.Var]) -> None:
    if not any(map(_has_window, graph.steps)):
        return
    nests = [_match_nest(step) for step in graph.steps]
    plain = [nest for nest in nests if nest]
    weights = _find_weights(graph, bound, plain)
    others = (step for step, nest in zip(graph.steps, nests, strict=True) if not nest)
    pinned = weights | {graph.storage(each) for step in others for each in find(step, Buffer)}
    aliases = {each: [each] for each in graph.temporaries if each not in pinned and is_compact(each)}
    for view in graph.owners:
        if graph.storage(view) in aliases:
            aliases[view] = aliases[graph.storage(view)]
            aliases[view].append(view)
    seeds = (seed for nest in plain if nest.is_product for seed in _find_channels(nest, weights))
    moves = {
        buffer: axis
        for buffer, axis in _spread_channels(seeds, plain, aliases).items()
        if any(build.constant(size) != 1 for size in buffer.shape[axis + 1 :])
    }
    moved = {
        buffer: buffer.replace(ty=buffer.ty.replace(shape=_move_last(buffer.shape, axis)))
        for buffer, axis in moves.items()
    }
    graph.temporaries = {moved.get(each, each): None for each in graph.temporaries}
    graph.owners = {moved.get(view, view): moved.get(owner, owner) for view, owner in graph.owners.items()}
    graph.steps = [
        _permute_nest(nest, moves, moved) if nest and nest.uses(moves) else step
        for step, nest in zip(graph.steps, nests, strict=True)
    ]


def _has_window(stmt: s.Stmt) -> bool:
    """Whether it reduces over several axes. A transformer has no such block, and costs only this test."""
    while isinstance(stmt, s.For):
        stmt = stmt.body
    return isinstance(stmt, s.Block) and sum(axis.kind is s.AxisKind.REDUCE for axis in stmt.axes) > 1


def _match_nest(stmt: s.Stmt) -> _Nest | None:
    """None too if it may reach memory other than by loads and stores of single elements."""
    loops = []
    while isinstance(stmt, s.For) and stmt.kind is s.ForKind.SERIAL:
        loops.append(stmt)
        stmt = stmt.body
    if (
        not isinstance(stmt, s.Block)
        or stmt.alloc_buffers
        or stmt.match_buffers
        or stmt.predicate is not None
    ):
        return None
    store, init = stmt.body, stmt.init or stmt.body
    if not (isinstance(store, s.BufferStore) and isinstance(init, s.BufferStore)):
        return None
    loads: dict[BufferLoad, None] = {}
    for part in walk(s.sequence(stmt.init, store)):
        if isinstance(part, BufferData | BufferRegion) or (isinstance(part, e.Call) and _may_escape(part)):
            return None
        if isinstance(part, _Access) and any(index.dtype.is_vector for index in part.indices[-1:]):
            return None
        if isinstance(part, _Access) and part.buffer is store.buffer:
            if not all(map(_is_same_index, part.indices, store.indices)):
                return None
        elif isinstance(part, _Access):
            if not isinstance(part, BufferLoad):
                return None
            loads[part] = None
    bounds = [each for loop in loops for each in (loop.start, loop.stop)]
    bounds += (each for axis in stmt.axes for each in (axis.value, axis.domain.stop) if each is not None)
    if any(children(each) and any(find(each, Buffer)) for each in bounds):
        return None
    return _Nest(loops, stmt, store, list(loads))


def _may_escape(call: e.Call) -> bool:
    return has_effect(call) or call.dtype.kind == "handle" or any(isinstance(a, Buffer) for a in call.args)


def _is_same_index(a: e.Expr, b: e.Expr) -> bool:
    return a is b or (build.constant(a) is not None and build.constant(a) == build.constant(b))


def _find_weights(graph: Graph, bound: Iterable[e.Var], nests: Iterable[_Nest]) -> set[e.Var]:
    """The bound weights and the constants, with their views and what is computed from them alone."""
    weights = {*bound, *(each.buffer for each in graph.constants)}
    for nest in nests:
        if all(graph.storage(load.buffer) in weights for load in nest.loads):
            weights.add(graph.storage(nest.store.buffer))
    return weights | {view for view in graph.owners if graph.storage(view) in weights}


def _find_channels(nest: _Nest, weights: set[e.Var]) -> Iterator[tuple[Buffer, int]]:
    """If it is a convolution: the axis of the channels in its result, and in the image that it reads."""
    spatial, reduced = nest.variables(s.AxisKind.SPATIAL), nest.variables(s.AxisKind.REDUCE)
    kernel = {var for load in nest.loads if load.buffer in weights for var in variables_in(load)}
    images = [load for load in nest.loads if load.buffer not in weights]
    if len(kernel & spatial) != 1 or not images:
        return
    [channel] = kernel & spatial
    axis = _find_axis(nest.store, channel)
    if axis is None or (axis == len(nest.store.indices) - 1 and not _has_window(nest.block)):
        return  # A linear layer, which is no reason to change what lies around it.
    if _has_many(nest.store.buffer, axis):
        yield nest.store.buffer, axis
    for image in images:
        for at, index in enumerate(image.indices):
            used = variables_in(index)
            is_channel = used & spatial <= {channel} and used & (reduced | spatial)
            if is_channel and _has_many(image.buffer, at):
                yield image.buffer, at


def _has_many(buffer: Buffer, axis: int) -> bool:
    return (build.constant(buffer.shape[axis]) or 0) >= _FEWEST_CHANNELS


def _find_axis(access: _Access, var: e.Var) -> int | None:
    """The one axis whose index depends on `var`."""
    axes = [
        at
        for at, index in enumerate(access.indices)
        if index is var or (children(index) and var in walk(index))
    ]
    return axes[0] if len(axes) == 1 else None


def _spread_channels(
    seeds: Iterable[tuple[Buffer, int]], nests: Iterable[_Nest], aliases: Mapping[Buffer, list[Buffer]]
) -> dict[Buffer, int]:
    """The axis of the channels in each buffer that they reach. The nearest convolution decides.

    `aliases` gives, for each buffer that is free to change, all those of its storage.
    """
    users: dict[Buffer, list[tuple[_Nest, _Access]]] = defaultdict(list)
    for nest in (each for each in nests if not each.is_product):
        for access in nest.accesses:
            users[access.buffer].append((nest, access))
    channels: dict[Buffer, int] = {}
    waiting = deque(seeds)
    while waiting:
        reached, at = waiting.popleft()
        if reached in channels or reached not in aliases:
            continue
        axes = {
            each: axis for each in aliases[reached] if (axis := _match_axis(reached, at, each)) is not None
        }
        if len(axes) == len(aliases[reached]):
            channels |= axes
            for buffer, axis in axes.items():
                for nest, access in users[buffer]:
                    waiting += _follow_axis(nest, access, axis)
    return channels


def _match_axis(buffer: Buffer, axis: int, view: Buffer) -> int | None:
    """The axis of `view` that is `axis` of `buffer`, unless the view splits it or joins it to another."""
    if view is buffer:
        return axis

    def spans(shape: Sequence[e.Expr], at: int) -> list[e.Expr]:
        return [build.product(part) for part in (shape[at:], shape[at + 1 :])]

    wanted = spans(buffer.shape, axis)
    matches = (
        at for at in range(len(view.shape)) if all(map(SIZE_FACTS.equal, spans(view.shape, at), wanted))
    )
    return next(matches, None) if is_compact(view) and view.dtype == buffer.dtype else None


def _follow_axis(nest: _Nest, access: _Access, axis: int) -> Iterator[tuple[Buffer, int]]:
    """The axes of the nest's buffers that move together with one axis of `access`."""
    moving = nest.variables(s.AxisKind.SPATIAL) | nest.variables(s.AxisKind.REDUCE)
    used = moving & variables_in(access.indices[axis])
    if len(used) == 1 and _find_axis(access, var := used.pop()) == axis:
        for other in nest.accesses:
            if other is not access and (at := _find_axis(other, var)) is not None:
                yield other.buffer, at


def _move_last(items: Sequence[T], at: int) -> tuple[T, ...]:
    return (*items[:at], *items[at + 1 :], items[at])


def _permute_nest(nest: _Nest, moves: Mapping[Buffer, int], moved: Mapping[Buffer, Buffer]) -> s.Stmt:
    def permute_access(access: _Access) -> _Access:
        if access.buffer not in moves:
            return access
        return access.replace(
            buffer=moved[access.buffer], indices=_move_last(access.indices, moves[access.buffer])
        )

    def permute_region(box: BufferRegion) -> BufferRegion:
        if box.buffer not in moves:
            return box
        return box.replace(buffer=moved[box.buffer], region=_move_last(box.region, moves[box.buffer]))

    rules: Rules = {BufferLoad: permute_access, s.BufferStore: permute_access, BufferRegion: permute_region}
    block, loops = nest.block, nest.loops
    spatial = [axis.var for axis in block.axes if axis.kind is s.AxisKind.SPATIAL]
    if (
        nest.store.buffer in moves
        and _is_box(nest)
        and list(map(id, nest.store.indices)) == list(map(id, spatial))
    ):
        axis, rank = moves[nest.store.buffer], len(spatial)
        loops = [*_move_last(loops[:rank], axis), *loops[rank:]]
        block = block.replace(axes=(*_move_last(block.axes[:rank], axis), *block.axes[rank:]))
    stmt: s.Stmt = block
    for loop in reversed(loops):
        stmt = loop if loop.body is stmt else loop.replace(body=stmt)
    return rewrite(stmt, rules)


def _is_box(nest: _Nest) -> bool:
    """Whether each axis is a loop whose bounds depend on no other, with the spatial ones first."""
    loops, axes = nest.loops, nest.block.axes
    if len(loops) != len(axes) or any(
        axis.value is not loop.var for loop, axis in zip(loops, axes, strict=True)
    ):
        return False
    is_spatial = [axis.kind is s.AxisKind.SPATIAL for axis in axes]
    own = {loop.var for loop in loops} | {axis.var for axis in axes}
    bounds = (each for loop in loops for each in (loop.start, loop.stop, loop.step) if each is not None)
    is_fixed = all(isinstance(each, e.IntImm) or own.isdisjoint(variables_in(each)) for each in bounds)
    return is_fixed and is_spatial == sorted(is_spatial, reverse=True)
