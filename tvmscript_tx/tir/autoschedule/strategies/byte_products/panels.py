"""Packs a matrix of bytes into panels, in which four terms of a column share a word."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import Buffer, BufferLoad
from tvmscript_tx.ir.dtype import INT32, DType
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.intrinsics import REINTERPRET
from tvmscript_tx.ir.stmt import AllocBuffer, Stmt, sequence
from tvmscript_tx.ir.traversal import find, substitute, with_fresh_definitions
from tvmscript_tx.ir.types import type_of_dtype
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.layout import simplify_indices, stride
from tvmscript_tx.tir.autoschedule.loops import assign, serial_loops, vectorized_loop
from tvmscript_tx.tir.autoschedule.stage import Axis, assume_ranges, count, row_major
from tvmscript_tx.tir.autoschedule.strategies.byte_products.matching import INT8, ByteProduct
from tvmscript_tx.tir.autoschedule.strategies.byte_products.planning import BytePlan
from tvmscript_tx.tir.autoschedule.strategies.dot_products import join_fields
from tvmscript_tx.tir.autoschedule.strategies.reductions import combine_lanes

ONES = 0x01010101
_INT16 = DType("int16")


def load_lanes(buffer: Buffer, start: Expr | int, lanes: int) -> BufferLoad:
    first = build.as_expr(start)
    return build.load(buffer, e.Ramp(first, build.const(1, first.dtype), lanes))


def splat(value: Expr | int, like: DType) -> Expr:
    return e.Broadcast(build.cast(value, like.element), like.lanes)


def reinterpret(value: Expr, element: DType) -> Expr:
    """The same bits, as however many such elements they make."""
    dtype = element.with_lanes(value.dtype.bits * value.dtype.lanes // element.bits)
    return build.call(REINTERPRET, value, ty=type_of_dtype(dtype))


def widen_bytes(values: Expr, odd: int, signed: bool) -> Expr:
    """The even or the odd bytes of a vector, in 16 bits each."""
    pairs = reinterpret(values, _INT16 if signed else DType("uint16"))
    eight = splat(8, pairs.dtype)
    return e.ShiftRight(pairs if odd else e.ShiftLeft(pairs, eight), eight)


class Panels(NamedTuple):
    """Signed bytes, and what the product must know of them. Terms past the end are zeros."""

    words: Buffer
    """By panel, word and column."""
    sums: Buffer | None
    """Of each column, if the other factor has a zero point."""
    peaks: Buffer | None
    """For each panel, the largest magnitude of the sum of a pair of terms, if such sums may saturate."""
    first: Expr
    """The first panel of the task."""

    @property
    def buffers(self) -> list[Buffer]:
        return [each for each in (self.words, self.sums, self.peaks) if each is not None]


class Packer:
    def __init__(self, product: ByteProduct, plan: BytePlan, context: Context, needs_sums: bool) -> None:
        self.product, self.plan, self.context, self.needs_sums = product, plan, context, needs_sums
        self.words = Axis.new("word", build.ceildiv(product.terms.extent, 4))
        self.lane = Axis.new("lane", plan.width)

    def pack_ahead(self, first: Expr) -> Panels:
        """Has all panels of the weights computed ahead. The task starts at panel `first` of its batch."""
        product, memory = self.product, self.context.memory
        panel = Axis.new("panel", build.ceildiv(product.columns.extent, self.plan.width))
        axes = [*product.batches, panel]
        stored = self._allocate(count(axes), "global")
        sums, peaks = (each and memory.flat_view(each) for each in (stored.sums, stored.peaks))
        first = substitute(row_major(axes), {panel.var: first})
        panels = Panels(memory.flat_view(stored.words), sums, peaks, first)
        column = build.add(build.mul(panel.var, self.plan.width), self.lane.var)
        fill = self._store_word(panels, row_major(axes), self._clamp(column), axes)
        nest = serial_loops(
            axes, serial_loops([self.words, self.lane], fill), self._measure(panels, row_major(axes))
        )
        self.context.weights.compute_ahead(stored.buffers, nest)
        return panels

    def pack_block(self, start: Expr, columns: Axis, outer: Sequence[Axis]) -> tuple[Panels, Stmt]:
        """The panels of so many columns from `start` on, in buffers of the task's own."""
        product, width = self.product, self.plan.width
        panels = self._allocate(self.plan.block_columns // width, "local")
        facts = assume_ranges(self.context.facts, product.stage.all_axes)
        steps = {stride(each, product.columns, facts) for each in find(product.matrix.value, BufferLoad)}
        every = Axis.new("panel", build.ceildiv(columns.extent, width))
        whole = Axis.new("panel", build.floordiv(columns.extent, width) if steps <= {0, 1} else 0)
        rest = Axis.new("panel", build.sub(every.extent, whole.extent))

        def column(panel: Expr) -> Expr:
            return build.total([start, build.mul(panel, width), self.lane.var])

        in_vectors = self._store_word(panels, whole.var, column(whole.var), [*outer, whole])
        later = build.add(whole.extent, rest.var)
        one_by_one = self._store_word(panels, later, self._clamp(column(later)), [*outer, rest])
        loops = (
            serial_loops([self.words, whole], vectorized_loop(self.lane, in_vectors)),
            serial_loops([rest, self.lane, self.words], one_by_one),
            serial_loops([every], self._measure(panels, every.var)),
        )
        return panels, sequence(*map(AllocBuffer, panels.buffers), *map(with_fresh_definitions, loops))

    def _allocate(self, panels: Expr | int, scope: str) -> Panels:
        def new(name: str, *sizes: Expr | int) -> Buffer:
            return build.new_buffer(name, [build.product([panels, *sizes])], INT32, scope)

        return Panels(
            new("packed", self.words.extent, self.plan.width),
            new("column_sums", self.plan.width) if self.needs_sums else None,
            new("panel_peaks") if self.plan.may_saturate else None,
            build.as_expr(0),
        )

    def position(self, panel: Expr | int, word: Expr, column: Expr | int) -> Expr:
        return build.add(
            build.mul(build.add(build.mul(panel, self.words.extent), word), self.plan.width), column
        )

    def _clamp(self, column: Expr) -> Expr:
        return build.minimum(column, build.sub(self.product.columns.extent, 1))

    def _store_word(self, panels: Panels, panel: Expr, column: Expr, outer: Sequence[Axis]) -> Stmt:
        product, flips = self.product, self.product.matrix.shift_into(INT8) != 0
        fields = []
        for field in range(4):
            term = build.add(build.mul(self.words.var, 4), field)
            value = substitute(product.matrix.value, {product.terms.var: term, product.columns.var: column})
            fields.append(
                build.conditional(build.lt(term, product.terms.extent), build.cast(value, INT32), 128 * flips)
            )
        word = join_fields(fields)
        word = build.binary(e.BitXor, word, INT32.wrap(128 * ONES)) if flips else word
        facts = assume_ranges(self.context.facts, [*outer, self.words, self.lane])
        target = build.load(panels.words, self.position(panel, self.words.var, self.lane.var))
        return assign(target, simplify_indices(word, facts))

    def _measure(self, panels: Panels, panel: Expr) -> Stmt:
        """Fills the sums and the peak of one panel."""
        plan, lanes = self.plan, self.plan.lanes
        vector, word = Axis.new("vector", plan.vectors), Axis.new("word", self.words.extent)
        words = load_lanes(panels.words, self.position(panel, word.var, build.mul(vector.var, lanes)), lanes)
        before: list[Stmt] = []
        start, update, after = [], [], []
        if panels.sums is not None:
            sums = load_lanes(
                panels.sums, build.mul(build.add(build.mul(panel, plan.vectors), vector.var), lanes), lanes
            )
            start.append(assign(sums, splat(0, sums.dtype)))
            update.append(assign(sums, build.call(plan.op, sums, splat(ONES, sums.dtype), words)))
        if panels.peaks is not None:
            even, odd = (widen_bytes(words, each, True) for each in range(2))
            peak = load_lanes(build.new_buffer("peak", [2 * lanes], _INT16, "local"), 0, 2 * lanes)
            pair, zero = e.Add(even, odd), splat(0, peak.dtype)
            before += [AllocBuffer(peak.buffer), assign(peak, zero)]
            update.append(assign(peak, e.Max(peak, e.Max(pair, e.Sub(zero, pair)))))
            steps, largest = combine_lanes(peak, e.Max, {})
            after += [*steps, assign(build.load(panels.peaks, panel), build.cast(largest, INT32))]
        if not update:
            return sequence()
        return sequence(*before, serial_loops([vector], *start, serial_loops([word], *update)), *after)
