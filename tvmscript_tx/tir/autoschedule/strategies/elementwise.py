"""Element-wise stages: vectors along the rows of the result, and tiles where an operand lies across them."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.stmt import AllocBuffer, Stmt, sequence
from tvmscript_tx.ir.traversal import find, substitute, walk, with_fresh_definitions
from tvmscript_tx.target.record import LINE_BYTES
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.layout import merge_axes, simplify_stage, split_axis, split_divided_axes
from tvmscript_tx.tir.autoschedule.loops import (
    cycles,
    distribute,
    lanes_for,
    local_array,
    serial_loops,
    strip_mine,
)
from tvmscript_tx.tir.autoschedule.stage import Axis, Stage, points, tree_size
from tvmscript_tx.tir.autoschedule.strategies.streaming import has_aligned_rows, has_long_rows, stream_row
from tvmscript_tx.tir.autoschedule.strategies.transposes import crossing_axis, transpose_tiles

_ROW_BLOCK = 8192  # Elements. A longer row is shared among threads.
_BLOCK_BYTES = 2048  # Each side of a transposed block: long runs to read, and few enough rows to stay cached.
_MOST_EDGES = 4  # Each may repeat the whole formula.
_SHORTEST_PIECE = 8
_LONG_FORMULA = 12  # Cycles.
_INTERLEAVED = 4
_WIDEST_TILE = 8  # Two tiles of this many vectors fit the registers.


def schedule_elementwise(stage: Stage, context: Context) -> tuple[Stmt, str]:
    """The loops of a flat stage without a reduction, and what was done."""
    if not stage.axes:
        return stage.store(), "one element"
    width = lanes_for(context.target, stage.target, stage.value)
    stage = merge_axes(split_divided_axes(stage, context.facts, stage.axes[-1], width), context.facts)
    side, streams = min(width, _WIDEST_TILE), stage.streams and has_long_rows(stage, context)
    across = crossing_axis(stage, side, context)
    if across is None:
        stage = stage._replace(streams=streams and has_aligned_rows(stage, context))
        outer, elements, body = _emit_rows(stage, context)
        how = f"vectors of {width}"
    else:
        stage = stage._replace(streams=streams and context.may_fork)
        outer, elements, body = _emit_blocks(stage, across, side, context)
        how = f"transposed in tiles of {side}x{side}"
    work = build.ceildiv(build.mul(elements, cycles(stage.value) + 2), width)
    nest, parallel = distribute(outer, work, body, context)
    return nest, how + ", stored past the caches" * stage.streams + ", in parallel" * parallel


class _Split(NamedTuple):
    """Outer loops, and a body that costs as much as so many elements."""

    outer: list[Axis]
    elements: Expr
    body: Stmt


def _emit_rows(stage: Stage, context: Context) -> _Split:
    row = stage.axes[-1]
    is_cut = context.may_fork and points(stage.axes[:-1]) < 64
    stage = _tile_axes(stage, {row: _ROW_BLOCK} if is_cut else {})
    body = sequence(*(_emit_row(each, context) for each in _partition_row(stage, context)))
    return _Split(
        list(stage.axes[:-1]), build.minimum(row.extent, _ROW_BLOCK) if is_cut else row.extent, body
    )


def _emit_blocks(stage: Stage, across: Axis, side: int, context: Context) -> _Split:
    row, size = stage.axes[-1], stage.target.dtype.bytes
    block = _BLOCK_BYTES // size
    while block > 8 * side and (
        points(stage.axes) < 4 * context.target.cores * block * block  # Too few blocks to share out.
        or (stage.streams and block * block * size > context.target.l2 // 2)
    ):
        block //= 2
    elements = build.product([build.minimum(across.extent, block), build.minimum(row.extent, block), 2])
    stage = stage._replace(axes=(*(axis for axis in stage.axes[:-1] if axis != across), across, row))
    stage = _tile_axes(stage, {across: block, row: block} if context.may_fork else {})
    *outer, across, row = stage.axes
    if not stage.streams:
        return _Split(outer, elements, transpose_tiles(stage, side, context))
    # A tile writes parts of many lines, which only a cache can gather. Padding spreads them over its sets.
    held = build.load(
        local_array("block", [block, block + LINE_BYTES // size], stage.target), across.var, row.var
    )
    fill = transpose_tiles(stage._replace(target=held, streams=False), side, context)
    rows = serial_loops([across], stream_row(stage._replace(value=held)))
    outer[-2:] = outer[-1], outer[-2]  # The next block goes on reading the same rows.
    return _Split(outer, elements, sequence(AllocBuffer(held.buffer), fill, with_fresh_definitions(rows)))


def _emit_row(stage: Stage, context: Context) -> Stmt:
    return strip_mine(stage.axes[-1], _row_widths(stage, context), lambda lanes, *_: lanes(stage.store()))


def _partition_row(stage: Stage, context: Context) -> list[Stage]:
    """The row cut where a condition on it changes, as in padding or a concatenation, to need no masks."""
    row = stage.axes[-1]
    edges: set[int] = set()
    holds_in: dict[Expr, range] = {}
    for test in find(stage.value, e.Comparison):
        margins = context.facts.inequalities(test) or ()
        for margin in margins:
            slope = margin.terms.get((row.var,))
            if len(margin.terms) == 1 and slope in (1, -1):
                edges.add(edge := -margin.constant if slope == 1 else margin.constant + 1)
                if len(margins) == 1:
                    holds_in[test] = range(edge, row.size or 0) if slope == 1 else range(edge)
    inner = sorted(edge for edge in edges if 0 < edge < (row.size or 0))
    if not inner or row.size is None or len(inner) > max(_MOST_EDGES, row.size // _SHORTEST_PIECE):
        return [stage]
    values = {start: _choose_arms(stage.value, holds_in, start) for start in (0, *inner)}
    if sum(map(tree_size, values.values())) > (_MOST_EDGES + 1) * tree_size(stage.value):
        return [stage]
    parts = ((start, Axis.new(row.var.name, stop - start)) for start, stop in pairwise([0, *inner, row.size]))
    return [
        simplify_stage(
            stage._replace(value=values[start]).replace_axis(row, [part], build.add(part.var, start)),
            context.facts,
        )
        for start, part in parts
    ]


def _choose_arms(value: Expr, holds_in: Mapping[Expr, range], position: int) -> Expr:
    """`value` at one position. It never enters an unused arm, of which a concatenation may have dozens."""
    arms: dict[Node, Expr] = {}

    def enter(part: Node) -> bool:
        arm = part
        while isinstance(arm, e.Conditional) and arm.condition in holds_in:
            arms[part] = arm = arm.true_value if position in holds_in[arm.condition] else arm.false_value
        return arm is part

    list(walk(value, enter))
    return substitute(value, arms)


def _row_widths(stage: Stage, context: Context) -> list[int]:
    """The lanes to take at a step. A long formula is one chain, so several vectors of it are interleaved."""
    width = lanes_for(context.target, stage.target, stage.value)
    is_long = cycles(stage.value) >= _LONG_FORMULA and stage.axes[-1].estimate >= 2 * _INTERLEAVED * width
    return [min(_INTERLEAVED * width, 64), width] if is_long and width < 64 else [width]


def _tile_axes(stage: Stage, sizes: dict[Axis, int]) -> Stage:
    """Cuts the last axes into blocks, with the loops over blocks outside all the loops within one."""
    cuts = {axis: split_axis(axis, size) for axis, size in sizes.items()}
    stage = stage.substitute({axis.var: cut.value for axis, cut in cuts.items()})
    kept = [axis for axis in stage.axes if axis not in cuts]
    return stage._replace(
        axes=(*kept, *(cut.outer for cut in cuts.values()), *(cut.inner for cut in cuts.values()))
    )
