"""Writes the tasks of a product of bytes.

The micro-kernel sums `a * b` alone. Zero points join in the epilogue, through sums of rows and columns.

Without VNNI, x86's instruction for bytes saturates each sum of two products at 16 bits. So it takes a strip
and a panel only where their largest values prove that no such sum is too large. Others are widened first.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.dtype import INT32, INT64
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.intrinsics import DOT_I16, DOT_PRODUCTS
from tvmscript_tx.ir.operators import Op
from tvmscript_tx.ir.stmt import AllocBuffer, Bind, Stmt, sequence
from tvmscript_tx.ir.traversal import find, substitute, with_fresh_definitions
from tvmscript_tx.target.record import LINE_BYTES
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.layout import simplify_stage, split_axis, stride
from tvmscript_tx.tir.autoschedule.loops import assign, distribute, local_array, serial_loops
from tvmscript_tx.tir.autoschedule.stage import Axis, Stage, assume_ranges, axes_used_by
from tvmscript_tx.tir.autoschedule.strategies.byte_products.matching import INT8, ByteProduct
from tvmscript_tx.tir.autoschedule.strategies.byte_products.panels import (
    ONES,
    Packer,
    Panels,
    load_lanes,
    reinterpret,
    splat,
    widen_bytes,
)
from tvmscript_tx.tir.autoschedule.strategies.byte_products.planning import BytePlan
from tvmscript_tx.tir.autoschedule.strategies.elementwise import schedule_elementwise
from tvmscript_tx.tir.autoschedule.strategies.prefetching import prefetch
from tvmscript_tx.tir.autoschedule.strategies.reductions import combine_lanes

_LARGEST_PAIR = 2**15 - 1


def schedule_byte_product(product: ByteProduct, plan: BytePlan, context: Context) -> tuple[Stmt, str]:
    """The loops, and what was done."""
    task = _Task(product, plan, context)
    nest, parallel = distribute(task.outer, task.work(), task.body(), context)
    how = f"product of bytes in {plan.height}x{plan.width} tiles, its terms taken by dot-product instructions"
    how += ", its weights packed ahead" if product.has_weights else f", packing {plan.block_columns} columns"
    return nest, how + ", in parallel" * parallel


class _Kernel(NamedTuple):
    """An instruction, the loops over its terms, and how to load its operands for a row and for a column."""

    op: Op
    steps: Sequence[Axis]
    row_word: Callable[[Expr], Expr]
    matrix_words: Callable[[int], Expr]


class _Task:
    """The code for one batch, block of columns and chunk of rows."""

    def __init__(self, product: ByteProduct, plan: BytePlan, context: Context) -> None:
        self.product, self.plan = product, plan
        self.block = split_axis(product.columns, plan.block_columns)
        self.chunk = split_axis(product.rows, plan.chunk_rows)
        self.outer = [*product.batches, self.block.outer, self.chunk.outer]
        strips = (
            1
            if plan.chunk_rows == plan.strip_rows
            else build.ceildiv(self.chunk.inner.extent, plan.strip_rows)
        )
        self.strips = Axis.new("strip", strips)
        self.first_row = build.add(
            build.mul(self.chunk.outer.var, plan.chunk_rows), build.mul(self.strips.var, plan.strip_rows)
        )
        self.row_count = build.variable("row_count")
        self.rows = Axis.new("row", self.row_count, plan.strip_rows)
        self.context = context.inside([*self.outer, self.strips])

        self.byte = DOT_PRODUCTS[plan.op][0]
        self.row_zero = build.add(product.row.zero_point, product.row.shift_into(self.byte))
        self.matrix_zero = build.add(product.matrix.zero_point, product.matrix.shift_into(INT8))
        self.packer = Packer(product, plan, context, build.constant(self.row_zero) != 0)
        self.step = 4 * plan.lanes
        self.pitch = -(-product.terms.estimate // self.step) * self.step
        self.bytes = build.new_buffer("packed_rows", [plan.strip_rows * self.pitch], self.byte, "local")
        total = product.reduction.accumulator
        self.results = local_array("results", [plan.strip_rows * plan.block_columns], total)
        needs_sums = build.constant(self.matrix_zero) != 0
        self.row_sums = local_array("row_sums", [plan.strip_rows], total) if needs_sums else None
        self.row_peak = build.variable("row_peak", INT32)

    def work(self) -> Expr:
        product, plan = self.product, self.plan
        rows = build.add(build.minimum(product.rows.extent, plan.chunk_rows), plan.height)
        columns = build.minimum(product.columns.extent, plan.block_columns)
        return build.floordiv(build.product([rows, columns, product.terms.extent]), self.step)

    def body(self) -> Stmt:
        plan = self.plan
        if self.product.has_weights:
            first = build.mul(self.block.outer.var, plan.block_columns // plan.width)
            panels, pack = self.packer.pack_ahead(first), sequence()
        else:
            start = build.mul(self.block.outer.var, plan.block_columns)
            panels, pack = self.packer.pack_block(start, self.block.inner, self.outer)
        length = build.minimum(build.sub(self.product.rows.extent, self.first_row), plan.strip_rows)
        strip = Bind(length, self.row_count), self._pack_rows(), self._multiply(panels), self._finish(panels)
        buffers = (each for each in (self.bytes, self.results, self.row_sums) if each is not None)
        return sequence(pack, *map(AllocBuffer, buffers), serial_loops([self.strips], *strip))

    def _map(self, axes: Sequence[Axis], target: BufferLoad, value: Expr) -> Stmt:
        """Stores `value` for each row of the strip."""
        product = self.product
        stage = Stage(product.stage.name, (self.rows, *axes), target, value, span=product.stage.span)
        places = {
            product.rows.var: build.add(self.first_row, self.rows.var),
            product.columns.var: self.block.value,
        }
        stage = simplify_stage(stage.substitute(places), self.context.facts)
        return with_fresh_definitions(schedule_elementwise(stage, self.context)[0])

    def _row_bytes(self, row: Expr, term: Expr | int, lanes: int) -> BufferLoad:
        return load_lanes(self.bytes, build.add(build.mul(row, self.pitch), term), lanes)

    def _pack_rows(self) -> Stmt:
        """Copies the strip, with zeros after each row, and finds its sums and its largest value."""
        product, plan, row, terms = self.product, self.plan, self.rows, self.product.terms
        shift = build.const(self.byte.wrap(product.row.shift_into(self.byte)), self.byte)
        value = build.add(build.cast(product.row.value, self.byte), shift)
        copy = self._map(
            [terms], build.load(self.bytes, build.add(build.mul(row.var, self.pitch), terms.var)), value
        )
        if self.pitch != terms.size:
            last = self._row_bytes(row.var, self.pitch - self.step, self.step)
            copy = sequence(
                with_fresh_definitions(serial_loops([row], assign(last, splat(0, last.dtype)))), copy
            )

        vector = Axis.new("vector", self.pitch // self.step)
        values = self._row_bytes(row.var, build.mul(vector.var, self.step), self.step)
        before: list[Stmt] = []
        start: list[Stmt] = []
        update, end, after = [], [], []
        if self.row_sums is not None:
            sums = load_lanes(local_array("sums", [plan.lanes], self.row_peak), 0, plan.lanes)
            start += [AllocBuffer(sums.buffer), assign(sums, splat(0, sums.dtype))]
            update.append(
                assign(sums, build.call(plan.op, sums, reinterpret(values, INT32), splat(ONES, sums.dtype)))
            )
            steps, total = combine_lanes(sums, e.Add, {})
            end += [*steps, assign(build.load(self.row_sums, row.var), total)]
        if plan.may_saturate:
            peak = load_lanes(local_array("peak", [self.step], value), 0, self.step)
            before += [AllocBuffer(peak.buffer), assign(peak, splat(0, peak.dtype))]
            update.append(assign(peak, e.Max(peak, values)))
            steps, largest = combine_lanes(peak, e.Max, {})
            after += [*steps, Bind(build.cast(largest, INT32), self.row_peak)]
        scan = serial_loops([row], *start, serial_loops([vector], *update), *end)
        return sequence(copy, *before, with_fresh_definitions(scan) if update else None, *after)

    def _multiply(self, panels: Panels) -> Stmt:
        plan, words = self.plan, self.packer.words
        panel = Axis.new("panel", build.ceildiv(self.block.inner.extent, plan.width))
        number = build.add(panels.first, panel.var)

        def row_word(row: Expr) -> Expr:
            return reinterpret(self._row_bytes(row, build.mul(words.var, 4), 4), INT32)

        def matrix_words(column: Expr | int) -> Expr:
            return load_lanes(panels.words, self.packer.position(number, words.var, column), plan.lanes)

        tiles = self._tiles(_Kernel(plan.op, [words], row_word, matrix_words), plan.height, panel)
        if panels.peaks is None:
            return serial_loops([panel], tiles)
        fits = build.le(build.mul(self.row_peak, build.load(panels.peaks, number)), _LARGEST_PAIR)
        declarations, widened = self._multiply_widened(panel, matrix_words)
        return sequence(declarations, serial_loops([panel], build.when(fits, tiles, widened)))

    def _multiply_widened(self, panel: Axis, matrix_words: Callable[[Expr | int], Expr]) -> tuple[Stmt, Stmt]:
        """Declarations for a strip, and the tiles of a panel: first its even terms, and then its odd ones."""
        plan, words, lanes = self.plan, self.packer.words, self.plan.lanes
        half, row_words = Axis.new("half", 2), self.pitch // 4
        wide_rows = local_array("wide_rows", [plan.strip_rows * 2 * row_words], self.row_peak)
        wide_panel = local_array("wide_panel", [2 * words.estimate * plan.width], self.row_peak)
        is_widened = build.load(local_array("is_widened", [], build.TRUE))

        def row_position(row: Expr, half: Expr | int, word: Expr) -> Expr:
            return build.add(build.mul(build.add(build.mul(row, 2), half), row_words), word)

        def panel_words(half: Expr | int, column: Expr | int) -> BufferLoad:
            return load_lanes(wide_panel, self.packer.position(half, words.var, column), lanes)

        vector = Axis.new("vector", row_words // lanes)
        values = self._row_bytes(self.rows.var, build.mul(vector.var, self.step), self.step)
        fill_rows = (
            assign(
                load_lanes(wide_rows, row_position(self.rows.var, odd, build.mul(vector.var, lanes)), lanes),
                reinterpret(widen_bytes(values, odd, False), INT32),
            )
            for odd in range(2)
        )
        fill_panel = (
            assign(panel_words(odd, column), reinterpret(widen_bytes(matrix_words(column), odd, True), INT32))
            for column in range(0, plan.width, lanes)
            for odd in range(2)
        )
        kernel = _Kernel(
            DOT_I16,
            [half, words],
            lambda row: build.load(wide_rows, row_position(row, half.var, words.var)),
            lambda column: panel_words(half.var, column),
        )
        once = sequence(serial_loops([self.rows, vector], *fill_rows), assign(is_widened, build.TRUE))
        code = (
            build.when(build.negation(is_widened), once),
            serial_loops([words], *fill_panel),
            self._tiles(kernel, plan.wide_height, panel),
        )
        declarations = map(AllocBuffer, (wide_rows, wide_panel, is_widened.buffer))
        return sequence(*declarations, assign(is_widened, build.FALSE)), sequence(
            *map(with_fresh_definitions, code)
        )

    def _tiles(self, kernel: _Kernel, height: int, panel: Axis) -> Stmt:
        """With any number of rows, a single one gets a kernel of its own, as a decoder has no more."""
        whole = self._micro_kernel(kernel, height, panel)
        if self.product.rows.size is not None:
            return whole
        single = self._micro_kernel(kernel, 1, panel)
        return build.when(build.eq(self.row_count, 1), single, whole)

    def _micro_kernel(self, kernel: _Kernel, height: int, panel: Axis) -> Stmt:
        """The micro-kernel for each tile of a panel. Nothing reads the sums of the rows past the edge."""
        plan, lanes, (op, steps, row_word, matrix_words) = self.plan, self.plan.lanes, kernel
        tiles, dtype = Axis.new("tile", build.ceildiv(self.row_count, height)), INT32.with_lanes(lanes)
        columns = {at: build.variable("words", dtype) for at in range(0, plan.width, lanes)}
        updates: list[Stmt] = [Bind(matrix_words(at), words) for at, words in columns.items()]
        starts, ends = [], []
        for line in range(height):
            row, word = build.add(build.mul(tiles.var, height), line), build.variable("word", dtype)
            updates.append(Bind(splat(row_word(row), dtype), word))
            for at, words in columns.items():
                accumulator = load_lanes(local_array("acc", [lanes], self.row_peak), 0, lanes)
                place = build.total(
                    [build.mul(row, plan.block_columns), build.mul(panel.var, plan.width), at]
                )
                starts += [AllocBuffer(accumulator.buffer), assign(accumulator, splat(0, dtype))]
                updates.append(assign(accumulator, build.call(op, accumulator, word, words)))
                ends.append(assign(load_lanes(self.results, place, lanes), accumulator))
        starts += self._prefetch_results(tiles, height, panel)
        return with_fresh_definitions(serial_loops([tiles], *starts, serial_loops(steps, *updates), *ends))

    def _prefetch_results(self, tiles: Axis, height: int, panel: Axis) -> list[Stmt]:
        """Asks for the lines that the epilogue of a tile will touch, so that they come while it is summed."""
        product, facts = self.product, assume_ranges(self.context.facts, self.product.stage.all_axes)
        code = []
        line = Axis.new("line", height)
        row = build.total([self.first_row, build.mul(tiles.var, height), line.var])
        first = build.add(
            build.mul(self.block.outer.var, self.plan.block_columns), build.mul(panel.var, self.plan.width)
        )
        for access in (product.stage.target, *find(product.stage.value, BufferLoad)):
            if axes_used_by([product.rows], access) and stride(access, product.columns, facts) == 1:
                for column in range(0, self.plan.width, LINE_BYTES // access.dtype.bytes):
                    place = {product.rows.var: row, product.columns.var: build.add(first, column)}
                    code.append(prefetch(access.buffer, substitute(access.indices[0], place)))
        return [serial_loops([line], *code)] if code else []

    def _finish(self, panels: Panels) -> Stmt:
        """Stores the strip. The sum of `(a - x) * (b - y)` is that of `a * b - x * b - y * (a - x)`."""
        product, plan, column = self.product, self.plan, self.block.inner
        total: Expr = build.load(
            self.results, build.add(build.mul(self.rows.var, plan.block_columns), column.var)
        )
        if panels.sums is not None:
            place = build.add(build.mul(build.cast(panels.first, INT64), plan.width), column.var)
            total = build.sub(total, build.mul(self.row_zero, build.load(panels.sums, place)))
        if self.row_sums is not None:
            centred = build.sub(
                build.load(self.row_sums, self.rows.var), build.mul(self.row_zero, product.terms.estimate)
            )
            total = build.sub(total, build.mul(self.matrix_zero, centred))
        reduction = product.reduction
        value = substitute(product.stage.value, {reduction.accumulator: build.add(reduction.init, total)})
        return self._map([column], product.stage.target, value)
