"""Recognises a thin product, of a few rows and a matrix, and chooses how to read that matrix in place."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tvmscript_tx.analysis.arithmetic import Facts
from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.traversal import find, substitute, walk
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.layout import address, fuse_axes, merge_axes, simplify_stage
from tvmscript_tx.tir.autoschedule.stage import (
    Axis,
    Reduction,
    Stage,
    assume_ranges,
    axes_used_by,
    estimate,
    points,
)

MOST_ROWS = 32
_FEWEST_COLUMNS = 16
_FEWEST_TERMS = 16
_SPACINGS = (1, 2, 4)
_DECODED_TERMS = 32  # At a step along the terms, so that they share a group's scale.
_RUN = 32  # Elements that must lie together.
_LATENCY = 4  # Cycles of a multiply-add.
_LANE_SUM = 4  # Cycles to add up the lanes of an accumulator.


class ThinProduct(NamedTuple):
    """A stage with one reduce axis, whose other axes than `rows` and `columns` are batches."""

    stage: Stage
    rows: Axis
    columns: Axis
    terms: Axis
    matrix: BufferLoad

    @property
    def reduction(self) -> Reduction:
        assert self.stage.reduction is not None
        return self.stage.reduction

    @property
    def is_encoded(self) -> bool:
        """Whether an element of the matrix takes fewer bits in memory than in the sum."""
        is_packed = any(find(self.matrix, e.FloorDiv)) and self.matrix.dtype.is_integer
        return is_packed or self.matrix.dtype.bits < self.reduction.accumulator.dtype.bits

    def vectors_in_step(self, lanes: Lanes) -> int:
        """Along the terms."""
        return max(lanes.spacing, _DECODED_TERMS // lanes.length * self.is_encoded)

    def with_rows(self, most: int) -> ThinProduct:
        """For a call that is known to have no more rows."""
        rows = self.rows._replace(estimate=most)
        return self._replace(stage=self.stage.replace_axis(self.rows, [rows], rows.var), rows=rows)

    def row_operands(self) -> list[Expr]:
        """The largest parts of the term that read memory anew for each term, and that all columns share."""

        def is_shared(part: Node) -> bool:
            return self.columns.var not in walk(part) and self.reduction.accumulator not in walk(part)

        parts = walk(self.reduction.term, lambda part: not (is_shared(part) or isinstance(part, _OPAQUE)))
        return [
            each
            for each in parts
            if isinstance(each, Expr)
            and is_shared(each)
            and any(axes_used_by([self.terms], load) for load in find(each, BufferLoad))
        ]


_OPAQUE = BufferLoad | e.Choice | e.And | e.Or | e.Let  # What is inside may not always be evaluated.


class Lanes(NamedTuple):
    """A vector takes `length` elements of an axis, `spacing` apart: one from each of so many packed words."""

    length: int
    spacing: int

    def position(self, vector: Expr | int, lane: Expr) -> Expr:
        """Where a lane lies, from the start of the first vector."""
        group, offset = build.floordiv(vector, self.spacing), build.floormod(vector, self.spacing)
        return build.add(build.mul(build.add(build.mul(group, self.length), lane), self.spacing), offset)


class ThinTiling(NamedTuple):
    """A register tile is `height` rows by `width` accumulators."""

    product: ThinProduct
    along_terms: bool
    """The lanes of an accumulator are terms of one result. Otherwise they are neighbouring results."""
    lanes: Lanes
    height: int
    width: int
    cycles: float
    """For one result."""


def match_thin_product(stage: Stage, facts: Facts) -> ThinProduct | None:
    """It may have any number of rows: whether they are few enough is the caller's to say."""
    if not stage.reduction or not stage.reduction.axes or points(stage.reduction.axes) < _FEWEST_TERMS:
        return None
    if len(_direct_loads(stage.reduction.term)) < 2 or points(stage.axes) < _FEWEST_COLUMNS:
        return None
    if axes_used_by(stage.all_axes, *(axis.extent for axis in stage.all_axes)):
        return None
    stage = merge_axes(stage, facts)
    assert stage.reduction is not None
    if any(axis.size is None or axis.size % 8 for axis in stage.reduction.axes[1:]):
        return None  # Groups of terms are whole vectors; the window of a convolution is not.
    terms, places = fuse_axes(stage.reduction.axes)
    loads = [each for each in _direct_loads(stage.reduction.term) if axes_used_by(stage.reduction.axes, each)]
    if not loads:
        return None
    matrix = max(loads, key=lambda load: _weigh(load, stage))
    own = axes_used_by(stage.axes, matrix)
    shared = [axis for axis in own if not all(axes_used_by([axis], load) for load in loads)]
    columns = max(shared, key=lambda axis: axis.estimate, default=None)
    if columns is None or columns.estimate < _FEWEST_COLUMNS:
        return None
    rows, row_places = fuse_axes([axis for axis in stage.axes if axis not in own])
    axes = (*(axis for axis in own if axis != columns), rows, columns)
    stage = stage._replace(axes=axes, reduction=stage.reduction._replace(axes=(terms,)))
    stage = simplify_stage(stage.substitute(places | row_places), facts)
    assert stage.reduction is not None
    same = [each for each in _direct_loads(stage.reduction.term) if each.buffer is matrix.buffer]
    matrix = max(same, key=lambda load: _weigh(load, stage), default=matrix)
    is_matrix = axes_used_by([rows, columns, terms], matrix) == (columns, terms)
    return ThinProduct(stage, rows, columns, terms, matrix) if same and is_matrix else None


def _weigh(load: BufferLoad, stage: Stage) -> tuple[int, bool, int]:
    """Greatest for the matrix. An axis of unknown length is more likely to be the rows than a long one is."""
    used = axes_used_by(stage.all_axes, load)
    spanned = points(axis if axis.size else axis._replace(estimate=MOST_ROWS) for axis in used)
    return spanned, stage.axes[-1] in used, estimate(build.product(load.buffer.shape)) * load.dtype.bytes


def _direct_loads(value: Expr) -> list[BufferLoad]:
    """Without those from a table, whose index is itself loaded."""
    return [each for each in find(value, BufferLoad) if len(list(find(each, BufferLoad))) == 1]


def choose_thin_tiling(product: ThinProduct, context: Context) -> ThinTiling | None:
    """None if the matrix has no axis along which it is read in whole vectors."""
    return min(_tilings(product, context), key=lambda tiling: tiling.cycles, default=None)


def _tilings(product: ThinProduct, context: Context) -> Iterator[ThinTiling]:
    reduction, registers = product.reduction, context.target.registers
    m, n, k = (axis.estimate for axis in (product.rows, product.columns, product.terms))
    decoding = _count_decoding_steps(product)
    room = registers - 1 - min(decoding, 3) - (not reduction.accumulator.dtype.is_float)
    for along_terms in (False, True) if reduction.combine and not reduction.ordered else (False,):
        lanes = _choose_lanes(product, product.terms if along_terms else product.columns, context)
        if lanes is None:
            continue
        for height in range(1, min(m, 8) + 1):
            for width in range(1, 5) if along_terms else range(lanes.spacing, 5, lanes.spacing):
                if height * width + (min(height, width) if along_terms else width) > room:
                    continue
                arithmetic = max(height * width / 2, (height * width + decoding * width) / 3)
                step = max(arithmetic, (height + width) / 2, _LATENCY) + 0.1 * (height + width)
                if along_terms:
                    left_over = k % (product.vectors_in_step(lanes) * lanes.length) * (2 + decoding) / 2
                    each = step * k / lanes.length / width + height * (_LANE_SUM + left_over)
                else:
                    ragged = n % (width * lanes.length) * 2 / n
                    each = (step + height * width / 16) * k / lanes.length / width * (1 + ragged)
                yield ThinTiling(product, along_terms, lanes, height, width, each * -(-m // height) / m)


def _count_decoding_steps(product: ThinProduct) -> int:
    """The operations on a vector of the matrix that all rows share."""
    parts = walk(product.reduction.term, lambda part: not isinstance(part, BufferLoad))
    steps = sum(
        isinstance(each, e.Binary | e.Cast | e.Call | e.Choice)
        and any(axes_used_by([product.columns], load) for load in find(each, BufferLoad))
        for each in parts
    )
    return max(steps - 1, 0)


def _distance(load: BufferLoad, axis: Axis, stage: Stage, steps: int) -> int:
    """About how many elements lie between the first that `load` reads and that so many steps on."""
    origin = {each.var: build.const(0, INT64) for each in stage.all_axes}
    ends = (origin, origin | {axis.var: build.const(steps, INT64)})
    first, last = (estimate(substitute(address(load), each)) for each in ends)
    return abs(last - first)


def _choose_lanes(product: ThinProduct, axis: Axis, context: Context) -> Lanes | None:
    """Vectors along `axis` for which each load of a column's own is one element, or contiguous ones."""
    loads = [each for each in _direct_loads(product.reduction.term) if axes_used_by([product.columns], each)]
    most = context.target.vector_bits // max(32, product.reduction.accumulator.dtype.bits)
    group, lane = build.variable("group"), build.variable("lane")

    def is_dense(lanes: Lanes) -> bool:
        step = lanes.length * lanes.spacing
        facts = assume_ranges(context.facts, product.stage.all_axes).with_range(lane, 0, lanes.length)
        facts = facts.with_range(group, 0, build.floordiv(axis.extent, step))
        place = {axis.var: build.add(build.mul(group, step), lanes.position(lanes.spacing - 1, lane))}
        for load in loads:
            moves = facts.residue(substitute(address(load), place)).coefficient(lane)
            is_scale = load.buffer is not product.matrix.buffer  # Read seldom, so it may take shuffles.
            if moves is None or moves.value not in (0, 1, lanes.spacing if is_scale else 1):
                return False
        return True

    along = [each for each in loads if each.buffer is product.matrix.buffer]
    if any(_distance(each, axis, product.stage, _RUN) > _RUN for each in along):
        return None

    counts = (most, most // 2) if most > 8 else (most,)
    candidates = (Lanes(count, spacing) for count in counts for spacing in _SPACINGS)
    return next(filter(is_dense, candidates), None)
