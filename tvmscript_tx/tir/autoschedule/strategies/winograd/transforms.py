"""The three transforms of F(2x2, 3x3), each applied down a square and then along it."""

from __future__ import annotations

from collections.abc import Callable

from tvmscript_tx.ir import build
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.stmt import AllocBuffer, Stmt, sequence
from tvmscript_tx.tir.autoschedule.loops import assign, local_array, unrolled_loop
from tvmscript_tx.tir.autoschedule.stage import Axis

TILE = 2
"""The side of a tile of results."""
SIDE = 4
"""The side of a transformed tile."""
POSITIONS = SIDE * SIDE

Line = Callable[[int], Expr]
Element = Callable[[build.Operand, build.Operand], BufferLoad]


def image_transform(d: Line) -> list[Expr]:
    return [build.sub(d(0), d(2)), build.add(d(1), d(2)), build.sub(d(2), d(1)), build.sub(d(1), d(3))]


def weight_transform(g: Line) -> list[Expr]:
    ends = build.add(g(0), g(2))
    return [g(0), build.mul(build.add(ends, g(1)), 0.5), build.mul(build.sub(ends, g(1)), 0.5), g(2)]


def result_transform(m: Line) -> list[Expr]:
    return [build.add(m(0), build.add(m(1), m(2))), build.sub(build.sub(m(1), m(2)), m(3))]


def transform_square(
    transform: Callable[[Line], list[Expr]],
    side: int,
    source: Callable[[build.Operand, build.Operand], Expr],
    target: Element,
) -> Stmt:
    """Transforms a square of `side`. The last row and column are stored first, so others may replace them."""
    column = Axis.new("column", side)
    down = transform(lambda row: source(row, column.var))
    row, half = Axis.new("row", len(down)), local_array("half", [len(down) * side], down[0])

    def held(row: build.Operand, column: build.Operand) -> BufferLoad:
        return build.load(half, build.add(build.mul(row, side), column))

    upward = build.sub(len(down) - 1, row.var)
    along = transform(lambda column: held(upward, column))
    return sequence(
        AllocBuffer(half),
        unrolled_loop(column, *(assign(held(at, column.var), value) for at, value in enumerate(down))),
        unrolled_loop(row, *(assign(target(upward, at), along[at]) for at in reversed(range(len(along))))),
    )
