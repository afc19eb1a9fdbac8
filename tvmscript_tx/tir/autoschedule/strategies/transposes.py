"""Where an operand lies across the rows of the result: square tiles, turned in registers."""

from __future__ import annotations

from tvmscript_tx.analysis.queries import always_evaluated
from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.stmt import AllocBuffer, Bind, Stmt, sequence
from tvmscript_tx.ir.traversal import substitute, with_fresh_definitions
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.decoding import simplify_positions
from tvmscript_tx.tir.autoschedule.layout import stride
from tvmscript_tx.tir.autoschedule.loops import (
    cycles,
    local_array,
    serial_loops,
    unrolled_loop,
    vector_loop,
    vectorized_loop,
)
from tvmscript_tx.tir.autoschedule.stage import Axis, Stage, assume_ranges


def _crossing_values(stage: Stage, across: Axis, side: int, context: Context) -> list[Expr]:
    """The loads that are contiguous along `across` and not along the row, and that always run.

    Where the value decodes narrow or packed elements, it is computed along `across` and turned as a whole.
    """
    facts = assume_ranges(context.facts, stage.axes)
    steps = {load: stride(load, across, facts, side) for load in stage.loads()}
    if set(steps.values()) <= {0, 1} and any(
        stride(load, stage.axes[-1], facts, side) not in (0, 1)
        and (load.dtype.bits < stage.value.dtype.bits or (load.dtype.is_integer and step == 0))
        for load, step in steps.items()
    ):
        return [stage.value]
    certain = always_evaluated(stage.value)
    return [
        load
        for load in stage.loads()
        if load in certain and stride(load, stage.axes[-1], facts, side) not in (0, 1) and steps[load] == 1
    ]


def crossing_axis(stage: Stage, side: int, context: Context) -> Axis | None:
    """The axis along which an operand that is strided along the row is contiguous."""
    if side < 2 or not stage.axes or stage.axes[-1].estimate < side:
        return None
    long_enough = (axis for axis in reversed(stage.axes[:-1]) if axis.estimate >= side)
    return next((axis for axis in long_enough if _crossing_values(stage, axis, side, context)), None)


def transpose_tiles(stage: Stage, side: int, context: Context) -> Stmt:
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
    for crossing in _crossing_values(stage, across, side, context):
        tile = local_array("tile", [side, side], crossing)
        facts = assume_ranges(context.facts, [*stage.axes, down, along, line, lane])
        value = simplify_positions(substitute(crossing, at(lane.var, line.var)), facts)
        fill = build.store(tile, [line.var, lane.var], value)
        lines = [
            build.load(tile, index, e.Ramp(build.as_expr(0), build.as_expr(1), side)) for index in range(side)
        ]
        fills += [
            AllocBuffer(tile),
            with_fresh_definitions(unrolled_loop(line, vectorized_loop(lane, fill))),
            _transpose(lines),
        ]
        turned[crossing] = build.load(tile, line.var, lane.var)
    store = substitute(stage.store(), {**turned, **at(line.var, lane.var)})
    each_line = unrolled_loop if cycles(stage.value) <= 8 else lambda axis, body: serial_loops([axis], body)
    whole = serial_loops(
        [along, down] if context.may_fork else [down, along],
        *fills,
        each_line(line, vectorized_loop(lane, store)),
    )

    def edge(across_range: tuple[Expr, Expr], row_start: Expr) -> Stmt:
        rest = Axis.new(row.var.name, build.sub(row.extent, row_start))
        body = vector_loop(rest, side, substitute(stage.store(), {row.var: build.add(row_start, rest.var)}))
        return with_fresh_definitions(build.loop(across.var, across_range[1], body, start=across_range[0]))

    zero, covered = build.as_expr(0), build.mul(down.extent, side)
    return sequence(
        whole, edge((zero, covered), build.mul(along.extent, side)), edge((covered, across.extent), zero)
    )


def _transpose(lines: list[BufferLoad]) -> Stmt:
    """Transposes a square of vectors in place, by swapping ever larger blocks across its diagonal."""
    side = len(lines)
    steps: list[Stmt] = []

    def bind(value: Expr) -> Expr:
        var = build.variable("lanes", value.dtype)
        steps.append(Bind(value, var))
        return var

    vectors = [bind(line) for line in lines]
    for block in (1 << power for power in range(side.bit_length() - 1)):
        upper = [side + lane - block if lane & block else lane for lane in range(side)]
        lower = [side + lane if lane & block else lane + block for lane in range(side)]
        for first in (index for index in range(side) if not index & block):
            pair = (vectors[first], vectors[first + block])
            for index, order in (first, upper), (first + block, lower):
                vectors[index] = bind(e.Shuffle(pair, tuple(map(build.as_expr, order))))
    return sequence(
        *steps,
        *(build.store(line.buffer, line.indices, new) for line, new in zip(lines, vectors, strict=True)),
    )
