"""Element-wise stages: vectors along the rows of the result, and tiles where an operand lies across them."""

from __future__ import annotations

from itertools import pairwise

from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.stmt import AllocBuffer, Bind, Stmt, sequence
from tvmscript_tx.ir.traversal import find, substitute, with_fresh_definitions
from tvmscript_tx.schedule.context import Context
from tvmscript_tx.schedule.layout import blocks, merged, simplified, stride, without_divisions
from tvmscript_tx.schedule.loops import (
    cycles,
    in_vectors,
    lanes_for,
    local_array,
    serial,
    spread,
    unrolled,
    vector_loop,
    vectorized,
)
from tvmscript_tx.schedule.stage import Axis, Stage, always_evaluated, points, within

_ROW_BLOCK = 8192  # Elements. A longer row is shared among threads.
_BLOCK_BYTES = 2048  # Each side of a transposed block: long runs to read, and few enough rows to stay cached.
_MOST_EDGES = 4
_LONG_FORMULA = 12  # Cycles.
_INTERLEAVED = 4
_WIDEST_TILE = 8  # Two tiles of this many vectors fit the registers.


def schedule_map(stage: Stage, context: Context) -> tuple[Stmt, str]:
    """The loops of a flat stage without a reduction, and what was done."""
    if not stage.axes:
        return stage.store(), "one element"
    width = lanes_for(context.machine, stage.target, stage.value)
    stage = merged(without_divisions(stage, context.facts, stage.axes[-1], width), context.facts)
    row, side = stage.axes[-1], min(width, _WIDEST_TILE)
    across = crossing_axis(stage, side, context)
    if across is None:
        is_cut = context.may_fork and points(stage.axes[:-1]) < 64
        work = build.minimum(row.extent, _ROW_BLOCK) if is_cut else row.extent
        stage = _cut(stage, {row: _ROW_BLOCK} if is_cut else {})
        *outer, row = stage.axes
        body = sequence(*(_row(each, context) for each in _segments(stage, context)))
        how = f"vectors of {width}"
    else:
        block = _BLOCK_BYTES // stage.target.dtype.bytes
        while block > 8 * side and points(stage.axes) < 4 * context.machine.cores * block * block:
            block //= 2  # There would be too few blocks to share out.
        stage = stage._replace(axes=(*(axis for axis in stage.axes[:-1] if axis != across), across, row))
        work = build.product([build.minimum(across.extent, block), build.minimum(row.extent, block), 2])
        stage = _cut(stage, {across: block, row: block} if context.may_fork else {})
        *outer, across, row = stage.axes
        body, how = _tiles(stage, side, context), f"transposed in tiles of {side}x{side}"
    nest, parallel = spread(
        outer, build.ceildiv(build.mul(work, cycles(stage.value) + 2), width), body, context
    )
    return nest, how + ", in parallel" * parallel


def _row(stage: Stage, context: Context) -> Stmt:
    return in_vectors(stage.axes[-1], row_widths(stage, context), lambda lanes, *_: lanes(stage.store()))


def _segments(stage: Stage, context: Context) -> list[Stage]:
    """The row cut where a condition on it changes, as at the edges of padding, to need no masks."""
    row = stage.axes[-1]
    edges = set()
    for test in find(stage.value, e.Comparison):
        for margin in context.facts.inequalities(test) or ():
            slope = margin.terms.get((row.var,))
            if len(margin.terms) == 1 and slope in (1, -1):
                edges.add(-margin.constant if slope == 1 else margin.constant + 1)
    inner = sorted(edge for edge in edges if 0 < edge < (row.size or 0))
    if not 0 < len(inner) <= _MOST_EDGES or row.size is None:
        return [stage]
    parts = ((start, Axis.new(row.var.name, stop - start)) for start, stop in pairwise([0, *inner, row.size]))
    return [
        simplified(stage.replacing_axis(row, [part], build.add(part.var, start)), context.facts)
        for start, part in parts
    ]


def row_widths(stage: Stage, context: Context) -> list[int]:
    """The lanes to take at a step. A long formula is one chain, so several vectors of it are interleaved."""
    width = lanes_for(context.machine, stage.target, stage.value)
    is_long = cycles(stage.value) >= _LONG_FORMULA and stage.axes[-1].estimate >= 2 * _INTERLEAVED * width
    return [min(_INTERLEAVED * width, 64), width] if is_long and width < 64 else [width]


def _cut(stage: Stage, sizes: dict[Axis, int]) -> Stage:
    """Cuts the last axes into blocks, with the loops over blocks outside all the loops within one."""
    cuts = {axis: blocks(axis, size) for axis, size in sizes.items()}
    stage = stage.substituted({axis.var: cut.value for axis, cut in cuts.items()})
    kept = [axis for axis in stage.axes if axis not in cuts]
    return stage._replace(
        axes=(*kept, *(cut.outer for cut in cuts.values()), *(cut.inner for cut in cuts.values()))
    )


def _crossing_loads(stage: Stage, across: Axis, side: int, context: Context) -> list[BufferLoad]:
    """The loads that are contiguous along `across` and not along the row, and that always run."""
    facts = within(context.facts, stage.axes)
    certain = always_evaluated(stage.value)
    return [
        load
        for load in stage.loads()
        if load in certain
        and stride(load, stage.axes[-1], facts, side) not in (0, 1)
        and stride(load, across, facts, side) == 1
    ]


def crossing_axis(stage: Stage, side: int, context: Context) -> Axis | None:
    """The axis along which an operand that is strided along the row is contiguous."""
    if side < 2 or not stage.axes or stage.axes[-1].estimate < side:
        return None
    long_enough = (axis for axis in reversed(stage.axes[:-1]) if axis.estimate >= side)
    return next((axis for axis in long_enough if _crossing_loads(stage, axis, side, context)), None)


def _tiles(stage: Stage, side: int, context: Context) -> Stmt:
    """The last two axes: whole tiles through registers, then the two edges element by element."""
    across, row = stage.axes[-2:]
    down, along = (
        Axis.new(f"{axis.var.name}_tile", build.floordiv(axis.extent, side)) for axis in (across, row)
    )
    line, lane = Axis.new("line", side), Axis.new("lane", side)

    def at(across_offset: Expr, row_offset: Expr) -> dict[e.Var, Expr]:
        return {
            across.var: build.add(build.mul(down.var, side), across_offset),
            row.var: build.add(build.mul(along.var, side), row_offset),
        }

    fills: list[Stmt] = []
    turned: dict[Expr, Expr] = {}
    for load in _crossing_loads(stage, across, side, context):
        tile = local_array("tile", [side, side], load)
        fill = build.store(tile, [line.var, lane.var], substitute(load, at(lane.var, line.var)))
        lines = [
            build.load(tile, index, e.Ramp(build.as_expr(0), build.as_expr(1), side)) for index in range(side)
        ]
        fills += [
            AllocBuffer(tile),
            with_fresh_definitions(unrolled(line, vectorized(lane, fill))),
            _transposed(lines),
        ]
        turned[load] = build.load(tile, line.var, lane.var)
    store = substitute(stage.store(), {**turned, **at(line.var, lane.var)})
    each_line = unrolled if cycles(stage.value) <= 8 else lambda axis, body: serial([axis], body)
    whole = serial(
        [along, down] if context.may_fork else [down, along], *fills, each_line(line, vectorized(lane, store))
    )

    def edge(across_range: tuple[Expr, Expr], row_start: Expr) -> Stmt:
        rest = Axis.new(row.var.name, build.sub(row.extent, row_start))
        body = vector_loop(rest, side, substitute(stage.store(), {row.var: build.add(row_start, rest.var)}))
        return with_fresh_definitions(build.loop(across.var, across_range[1], body, start=across_range[0]))

    zero, covered = build.as_expr(0), build.mul(down.extent, side)
    return sequence(
        whole, edge((zero, covered), build.mul(along.extent, side)), edge((covered, across.extent), zero)
    )


def _transposed(lines: list[BufferLoad]) -> Stmt:
    """Transposes a square of vectors in place, by swapping ever larger blocks across its diagonal."""
    side = len(lines)
    steps: list[Stmt] = []

    def named(value: Expr) -> Expr:
        var = build.variable("lanes", value.dtype)
        steps.append(Bind(value, var))
        return var

    vectors = [named(line) for line in lines]
    for block in (1 << power for power in range(side.bit_length() - 1)):
        upper = [side + lane - block if lane & block else lane for lane in range(side)]
        lower = [side + lane if lane & block else lane + block for lane in range(side)]
        for first in (index for index in range(side) if not index & block):
            pair = (vectors[first], vectors[first + block])
            for index, order in (first, upper), (first + block, lower):
                vectors[index] = named(e.Shuffle(pair, tuple(map(build.as_expr, order))))
    return sequence(
        *steps,
        *(build.store(line.buffer, line.indices, new) for line, new in zip(lines, vectors, strict=True)),
    )
