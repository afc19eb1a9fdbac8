"""Chooses the instruction, the register tile and the blocks of a product of bytes."""

from __future__ import annotations

from math import lcm
from typing import NamedTuple

from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.intrinsics import DOT_I8, DOT_U8_I8, DOT_U8_I8_SATURATING
from tvmscript_tx.ir.operators import Op
from tvmscript_tx.ir.traversal import find
from tvmscript_tx.target.dot_products import dot_instructions
from tvmscript_tx.target.record import Target
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.layout import stride
from tvmscript_tx.tir.autoschedule.stage import assume_ranges, points
from tvmscript_tx.tir.autoschedule.strategies.byte_products.matching import ByteProduct
from tvmscript_tx.tir.autoschedule.strategies.tiling import even_share, register_tiles, step_cycles

_FEWEST_TERMS = 32  # With fewer, the zero points cost more than they save.
_MOST_TERMS = 1 << 14  # All terms of a panel are packed at once.
_STRIP_ROWS = 48
_FEWEST_PANELS = 4  # For each copy of a row.
_MOST_COLUMNS = 192
_TASKS_FOR_A_CORE = 4
_BLOCKS_FOR_A_CORE = 2
_SHORT_TILE = 4  # Rows, where they may be few: a tile is computed whole.


class BytePlan(NamedTuple):
    """A task takes a block of panels through a chunk of rows, a strip at a time."""

    op: Op
    lanes: int
    vectors: int
    """Of a panel."""
    height: int
    wide_height: int
    """Of a tile of bytes that are widened to 16 bits, which needs fewer spare registers."""
    block_columns: int
    strip_rows: int
    chunk_rows: int

    @property
    def width(self) -> int:
        return self.vectors * self.lanes

    @property
    def may_saturate(self) -> bool:
        return self.op is DOT_U8_I8_SATURATING


def plan_byte_product(product: ByteProduct, context: Context) -> BytePlan | None:
    """None if the target has no instruction for bytes, or if packing would cost too much."""
    target, depth = context.target, product.terms.size
    lanes = target.vector_bits // 32
    ops = (op for op in (DOT_U8_I8, DOT_I8, DOT_U8_I8_SATURATING) if lanes in dot_instructions(target, op))
    op, facts = next(ops, None), assume_ranges(context.facts, product.stage.all_axes)
    if op is None or depth is None or not _FEWEST_TERMS <= depth <= _MOST_TERMS:
        return None
    steps = {stride(each, product.terms, facts) for each in find(product.row.value, BufferLoad)}
    if product.columns.estimate < 2 * lanes or not steps <= {0, 1}:
        return None
    height, vectors = _choose_tile(product, op, target)
    wide_height = height
    if op is DOT_U8_I8_SATURATING and product.rows.estimate > height:
        wide_height = max(each for each, across in register_tiles(target, 2) if across == vectors)

    width, unit, room = vectors * lanes, lcm(height, wide_height), target.l2 // 2 // depth
    rows, panels = product.rows.estimate, -(-product.columns.estimate // width)
    strip = even_share(rows, min(_STRIP_ROWS, room // 2), unit)
    # Any number of rows makes enough chunks where they are many, and where they are few, tasks should be too.
    tasks = _TASKS_FOR_A_CORE if product.rows.size or not product.has_weights else _BLOCKS_FOR_A_CORE
    wanted = -(-target.cores * tasks // points(product.batches))
    if product.has_weights and product.rows.size:
        wanted = -(-wanted // -(-rows // strip))
    most = min(min(_MOST_COLUMNS, room) // width, max(_FEWEST_PANELS, panels // wanted))
    block = even_share(panels, most, 1)
    chunk = strip
    if not product.has_weights:  # Each chunk packs its block anew.
        chunks = min(-(-wanted // -(-panels // block)), max(1, rows // (2 * _STRIP_ROWS)))
        chunk = -(-rows // chunks // strip) * strip
    return BytePlan(op, lanes, vectors, height, wide_height, block * width, strip, chunk)


def _choose_tile(product: ByteProduct, op: Op, target: Target) -> tuple[int, int]:
    lanes, rows, columns = target.vector_bits // 32, product.rows, product.columns.estimate

    def cost(tile: tuple[int, int]) -> float:
        height, vectors = tile
        step = step_cycles(height, vectors, target)
        if op is DOT_U8_I8_SATURATING:  # Two multiplications, and only an addition waits for the last step.
            step = height * vectors + 0.1 * (height + vectors) + 0.2 * (vectors % 2)
        return -(-rows.estimate // height) * -(-columns // (vectors * lanes)) * step

    tiles = register_tiles(target, 3 if op is DOT_U8_I8_SATURATING else 1)
    return min((each for each in tiles if rows.size or each[0] <= _SHORT_TILE), key=cost)
