"""Chooses how to tile a contraction, by a rough count of cycles for each way of doing it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tvmscript_tx.analysis.arithmetic import Facts
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.expr import Add, Binary, Call, Expr, FloatImm, IntImm, Mul, Var
from tvmscript_tx.ir.intrinsics import FMA
from tvmscript_tx.ir.traversal import find, substitute, walk
from tvmscript_tx.target.record import Target
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.layout import fuse_axes, stride
from tvmscript_tx.tir.autoschedule.loops import lanes_for
from tvmscript_tx.tir.autoschedule.matching import Side
from tvmscript_tx.tir.autoschedule.precomputation import is_no_larger
from tvmscript_tx.tir.autoschedule.stage import Axis, Reduction, Stage, assume_ranges, axes_used_by, points

# Cycles to move one vector's worth of elements, by how they lie.
_COPY, _TRANSPOSE = 3, 8
_GATHER_EACH = 2
_TYPICAL_ROWS = 64  # Of a product with weights, where their number is symbolic.


class Tiling(NamedTuple):
    """A register tile is `height` rows by `vectors` vectors of columns.

    The row operand is read an element at a time and broadcast; the column operand is packed into
    panels as wide as a tile. The stage's other spatial axes are batches.
    """

    rows: Side
    columns: Side
    height: int
    vectors: int
    lanes: int
    packs_rows: bool
    """The row operand is first copied, so that its terms lie together."""
    cycles: float
    """For one result."""
    is_prepacked: bool = False
    """Weights determine the column operand, and it is packed ahead."""
    mirror: Mapping[Var, Expr] | None = None
    """Exchanges rows and columns, if the sums are symmetric."""

    @property
    def width(self) -> int:
        return self.vectors * self.lanes


def choose_tiling(stage: Stage, rows: Side, columns: Side, context: Context) -> Tiling:
    return min(_tilings(stage, rows, columns, context), key=lambda tiling: tiling.cycles)


def _tilings(stage: Stage, row_side: Side, column_side: Side, context: Context) -> Iterator[Tiling]:
    assert stage.reduction is not None
    terms, facts = stage.reduction.axes, assume_ranges(context.facts, stage.all_axes)
    lanes = lanes_for(context.target, stage.reduction.accumulator, row_side.value, column_side.value)
    spare = _spare_registers(stage.reduction, (row_side, column_side), context.target)
    packs = _needs_packing(row_side, terms, facts)
    is_prepacked = can_prepack(column_side.value, stage, context)
    for columns in _suffixes(column_side):
        pack = 0 if is_prepacked else _move_cost(columns.value, columns.axes, terms, lanes, facts)
        for rows in _suffixes(row_side):
            m, n, k = points(rows.axes), points(columns.axes), points(terms)
            store = _move_cost(stage.target, columns.axes, rows.axes, lanes, facts)
            moving = store + k * (pack / m + packs * _TRANSPOSE / lanes / points(column_side.axes))
            for height, vectors in register_tiles(context.target, spare):
                down: float = -(-m // height)
                if is_prepacked and not all(axis.size for axis in rows.axes):
                    down = m / height * (1 + (height - 1) / 2 / _TYPICAL_ROWS)
                tiles = down * -(-n // (vectors * lanes))
                step = (streamed_step_cycles if is_prepacked else step_cycles)(
                    height, vectors, context.target
                )
                cost = tiles * (k * step + height * vectors + 10) / (m * n) + moving
                yield Tiling(rows, columns, height, vectors, lanes, packs, cost, is_prepacked)


def can_prepack(operand: Expr, stage: Stage, context: Context) -> bool:
    """Whether weights determine it, and it takes no more memory than they do: narrow ones stay narrow."""
    assert stage.reduction is not None
    if not all(axis.size for axis in stage.reduction.axes + axes_used_by(stage.axes, operand)):
        return False
    return context.weights.determine(operand, stage.all_axes) and is_no_larger(operand, stage.all_axes)


def even_share(extent: int, most: int, unit: int) -> int:
    """A multiple of `unit`, about `most` at the largest, that cuts `extent` into nearly equal parts."""
    units = -(-extent // unit)
    return -(-units // -(-units // max(1, most // unit))) * unit


def step_cycles(height: int, vectors: int, target: Target) -> float:
    """For one term of a register tile."""
    loads, updates = height + vectors, height * vectors
    return max(updates, loads, target.fewest_accumulators) / 2 + 0.05 * loads


def streamed_step_cycles(height: int, vectors: int, target: Target) -> float:
    """The same with operands from far: with no accumulator to spare, each late load stalls the pipes."""
    return max(step_cycles(height, vectors, target), 0.65 * target.fewest_accumulators)


def _suffixes(side: Side) -> list[Side]:
    """The side with fewer and fewer of its axes; the outer ones become batches."""
    return [side._replace(axes=side.axes[start:]) for start in range(len(side.axes))]


def _spare_registers(reduction: Reduction, sides: tuple[Side, Side], target: Target) -> int:
    """For the broadcast element, for a value on its way to an accumulator, and for each other operand."""
    operands = {side.value for side in sides} | {reduction.accumulator}
    update = reduction.update(reduction.accumulator)
    parts = [
        each
        for each in walk(update, lambda part: part not in operands and not isinstance(part, BufferLoad))
        if each not in operands
    ]
    others = sum(isinstance(each, BufferLoad | Var | IntImm | FloatImm) for each in parts)
    steps = [
        each.op if isinstance(each, Call) else type(each) for each in parts if isinstance(each, Binary | Call)
    ]
    is_fused = target.fma and reduction.accumulator.dtype.is_float and steps in ([Add, Mul], [FMA])
    return min(1 + (not is_fused) + others, target.registers // 2)


def register_tiles(target: Target, spare: int) -> Iterator[tuple[int, int]]:
    for vectors in range(1, 5):
        # Each row also takes a general register for its address.
        for height in range(1, min(8, (target.registers - spare - vectors) // vectors) + 1):
            yield height, vectors


def _needs_packing(rows: Side, terms: tuple[Axis, ...], facts: Facts) -> bool:
    if not isinstance(rows.value, BufferLoad):
        return True
    return min(abs(stride(rows.value, axis, facts)) for axis in terms) * rows.value.dtype.bytes >= 512


def _move_cost(
    value: Expr, along: tuple[Axis, ...], across: tuple[Axis, ...], lanes: int, facts: Facts
) -> float:
    """Cycles for one element of `value`, moved to or from a buffer in which `along` is contiguous."""

    def is_contiguous(access: BufferLoad, axes: tuple[Axis, ...]) -> bool:
        whole, values = fuse_axes(axes)
        return stride(substitute(access, values), whole, assume_ranges(facts, [whole]), lanes) in (0, 1)

    def cost(access: BufferLoad) -> float:
        if is_contiguous(access, along):
            return _COPY / lanes
        runs = (across[start:] for start in range(len(across)))
        if any(points(axes) >= lanes and is_contiguous(access, axes) for axes in runs):
            return _TRANSPOSE / lanes
        return _GATHER_EACH

    return sum(map(cost, find(value, BufferLoad)))
