"""Contractions with weights, which are packed ahead in the order in which the micro-kernels read them.

A task owns a chunk of rows and a block of a few panels. It goes through the terms a chain at a time, runs the
tile down all its rows for each panel, and meanwhile fetches the next from memory. Threads take different rows
where there are enough, so that each reads what it wrote in the last product. Rows and columns past the edge
repeat the last one, so one layout and one kernel serve any number of rows.
"""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx.ir import build
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.expr import Expr, Mul, Var
from tvmscript_tx.ir.stmt import AllocBuffer, Bind, ForKind, Stmt, sequence
from tvmscript_tx.ir.traversal import free_vars, substitute, with_fresh_definitions
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.layout import fuse_axes, split_axis
from tvmscript_tx.tir.autoschedule.loops import (
    assign,
    distribute,
    lanes_for,
    local_array,
    serial_loops,
    vector_loop,
    vectorized_loop,
)
from tvmscript_tx.tir.autoschedule.matching import Side
from tvmscript_tx.tir.autoschedule.precomputation import precompute
from tvmscript_tx.tir.autoschedule.stage import Axis, Stage, axes_used_by, count, points, row_major
from tvmscript_tx.tir.autoschedule.strategies.contractions import (
    CHAIN,
    FEW_TERMS,
    block_depth,
    emit_copy,
    emit_map,
)
from tvmscript_tx.tir.autoschedule.strategies.prefetching import prefetch
from tvmscript_tx.tir.autoschedule.strategies.thin_tiling import ThinProduct
from tvmscript_tx.tir.autoschedule.strategies.tiling import Tiling, can_prepack
from tvmscript_tx.tir.autoschedule.summation import carry, is_free_sum, split_axes

_BLOCK_VECTORS = 12  # One row then has enough accumulators, and reads enough streams, for all of a block.
_ONE_ROW_VECTORS = 2
_MOST_ROWS = 128
_FEW_CORES = 4  # Memory keeps up with smaller chunks for so few, which then end closer together.
_ROWS_FOR_A_CORE = (
    12  # Times the cores, in a chunk. With fewer, memory could not bring each core all weights.
)
_BLOCK_OVERHEAD = 0.25  # Panels.
_LARGE = 256 << 10  # Bytes of weights, whose time counts even with one row.


def schedule_weight_product(stage: Stage, tiling: Tiling, context: Context) -> tuple[Stmt, str]:
    """The loops of a flat contraction whose column operand weights determine, and what was done."""
    task = _Task(stage, tiling, context)
    nest, parallel = distribute(task.outer, task.work(), task.body(), context)
    how = f"contraction in {tiling.height}x{tiling.width} tiles, its weights packed ahead"
    return sequence(*task.sizes, nest), how + ", in parallel" * parallel


def tile_one_row(product: ThinProduct, context: Context) -> tuple[Stage, Tiling] | None:
    """For a single row times weights that can be packed ahead."""
    stage, term = product.stage, product.reduction.term
    if product.rows.size != 1 or not isinstance(term, Mul) or product.reduction.combine is None:
        return None
    matrix, row = (term.a, term.b) if axes_used_by([product.columns], term.a) else (term.b, term.a)
    if axes_used_by([product.columns], row) or not can_prepack(matrix, stage, context):
        return None
    lanes = lanes_for(context.target, product.reduction.accumulator, row, matrix)
    sides = Side(row, (product.rows,)), Side(matrix, (product.columns,))
    return stage, Tiling(*sides, 1, _ONE_ROW_VECTORS, lanes, not isinstance(row, BufferLoad), 0, True)


def _count_chunks(rows: Expr, most: int, cores: int) -> Expr:
    """Of up to `most` rows each, and the same number for each core if the rows are not too few."""
    is_many = build.ge(rows, cores * cores * _ROWS_FOR_A_CORE)
    return build.select(
        is_many, build.mul(build.ceildiv(rows, cores * most), cores), build.ceildiv(rows, most)
    )


def _choose_panels(panels: int, tasks: int, vectors: int, cores: int) -> int:
    """How many make a block, so that the last core ends soonest. Each block is so many `tasks`."""

    def duration(size: int) -> float:
        return -(-tasks * -(-panels // size) // cores) * (size + _BLOCK_OVERHEAD)

    return min(range(max(1, _BLOCK_VECTORS // vectors), 0, -1), key=duration)


class _Task:
    """The code for one batch, chunk of rows and block of columns."""

    def __init__(self, stage: Stage, tiling: Tiling, context: Context) -> None:
        assert stage.reduction is not None
        self.stage, self.tiling, self.reduction = stage, tiling, stage.reduction
        self.rows, row_values = fuse_axes(tiling.rows.axes)
        self.columns, column_values = fuse_axes(tiling.columns.axes)
        self.fused = row_values | column_values
        batches = [axis for axis in stage.axes if axis not in tiling.rows.axes + tiling.columns.axes]
        cores = context.target.cores if context.may_fork else 1
        sharers = -(-cores // points(axis for axis in batches if axis.size))
        most = _MOST_ROWS // 2 if 1 < cores <= _FEW_CORES else _MOST_ROWS
        self.most_rows = min(most, (self.rows.size or most) + tiling.height - 1)
        self.most_rows -= self.most_rows % tiling.height
        self.sizes: list[Stmt] = []
        chunks = self._name(_count_chunks(self.rows.extent, self.most_rows, sharers), "chunks", self.sizes)
        self.chunk = Axis.new("chunk", chunks, cores)
        tasks = points(axis for axis in (*batches, self.chunk) if axis.size)
        self.panels = _choose_panels(-(-self.columns.estimate // tiling.width), tasks, tiling.vectors, cores)
        self.block_size = self.panels * tiling.width
        self.block = split_axis(self.columns, self.block_size)
        self.outer = [*batches, self.chunk, self.block.outer]
        self.names: list[Stmt] = []
        self.first_row, self.row = self._cut_rows()
        self.depth = block_depth(self.reduction.axes, CHAIN)
        self.chains = split_axes(self.reduction.axes, self.depth)
        self.is_long = is_free_sum(self.reduction) and points(self.reduction.axes) > FEW_TERMS
        self.is_one_step = points(self.chains.outer) == 1 and not free_vars(self.reduction.init)
        self.context = context.inside([*self.outer, *self.chains.outer])
        if isinstance(self.first_row, Var):
            facts = self.context.facts.with_range(self.first_row, 0, self.rows.extent)
            self.context = self.context._replace(facts=facts)
        self.results = local_array("results", [self.most_rows * self.block_size], self.reduction.accumulator)
        self.packed_rows = local_array("packed_rows", [self.most_rows * self.depth], tiling.rows.value)
        self.panel, self.lane = Axis.new("panel", self.panels), Axis.new("lane", tiling.width)
        self.weight = self._pack_weights(batches, context)

    @staticmethod
    def _name(value: Expr, name: str, bindings: list[Stmt]) -> Expr:
        if build.constant(value) is not None:
            return value
        bindings.append(Bind(value, var := build.variable(name)))
        return var

    def _cut_rows(self) -> tuple[Expr, Axis]:
        """The chunk's first row, and an axis over its rows. Chunks differ by one tile at most."""
        height, extent = self.tiling.height, self.rows.extent
        if self.chunk.size == 1:
            return build.const(0, INT64), Axis.new("row", extent)
        tiles = build.ceildiv(extent, height)
        if self.rows.size and self.chunk.size and self.rows.size % (height * self.chunk.size) == 0:
            length = self.rows.size // self.chunk.size
            return build.mul(self.chunk.var, length), Axis.new("row", length)
        start, stop = (
            build.mul(build.floordiv(build.mul(at, tiles), build.maximum(self.chunk.extent, 1)), height)
            for at in (self.chunk.var, build.add(self.chunk.var, 1))
        )
        first = self._name(start, "first_row", self.names)
        rows = self._name(build.sub(build.minimum(stop, extent), first), "rows", self.names)
        return first, Axis.new("row", rows, self.most_rows)

    def _pack_weights(self, batches: Sequence[Axis], context: Context) -> BufferLoad:
        """The load of the column operand, in terms of `panel` and `lane`."""
        operand = self.tiling.columns.value
        offset = build.add(build.mul(self.panel.var, self.tiling.width), self.lane.var)
        places = {self.columns.var: substitute(self.block.value, {self.block.inner.var: offset})}
        places |= self.chains.places
        lasts = {axis.var: build.sub(axis.extent, 1) for axis in (self.columns, *self.reduction.axes)}
        clamped = {var: build.minimum(place, lasts[var]) for var, place in places.items()}
        whole = [axis._replace(extent=build.const(axis.estimate, INT64)) for axis in self.chains.inner]
        axes = [*axes_used_by(batches, operand), self.block.outer, *self.chains.outer, self.panel]
        value = substitute(substitute(operand, self.fused), clamped)
        return precompute(f"{self.stage.name}_panels", [*axes, *whole, self.lane], value, context)

    def work(self) -> Expr:
        rows = build.add(build.minimum(self.rows.extent, self.most_rows), 8)  # Memory takes as long as a few.
        updates = build.product([rows, self.block_size, build.add(count(self.reduction.axes), 8)])
        return build.floordiv(updates, 2 * self.tiling.lanes)

    def body(self) -> Stmt:
        tiling, reduction = self.tiling, self.reduction
        result = total = self._result(self.row.var, self.block.inner.var)
        buffers, start, step = [self.results], [], [self._choose_kernel()]
        if tiling.packs_rows:
            buffers.append(self.packed_rows)
            axes, value = [self.row, *self.chains.inner], self._localise(tiling.rows.value)
            step.insert(0, emit_map(self.stage, axes, self._row_element(self.row.var), value, self.context))
        if self.is_long:
            total = result.replace(buffer=self.results.replace(name="sums"))
            buffers.append(total.buffer)
            step.append(self._each_result(carry(result, total)))
        if not self.is_one_step:
            is_constant = not free_vars(reduction.init)
            start.append(self._clear(reduction.init if is_constant and not self.is_long else -0.0))
            if self.is_long or not is_constant:
                start.append(self._copy(total, reduction.init))
        finish = self._copy(self.stage.target, substitute(self.stage.value, {reduction.accumulator: total}))
        steps = serial_loops(self.chains.outer, *step)
        return sequence(*self.names, *map(AllocBuffer, buffers), *start, steps, finish)

    def _clear(self, value: Expr | float) -> Stmt:
        """Fills whole tiles. What lies past an edge is not stored, but must hold no slow subnormal."""
        height = self.tiling.height
        slot = Axis.new("slot", build.mul(build.ceildiv(self.row.extent, height), height * self.block_size))
        return vector_loop(slot, self.tiling.lanes, assign(build.load(self.results, slot.var), value))

    def _each_result(self, body: Stmt) -> Stmt:
        row = vector_loop(self.block.inner, self.tiling.lanes, body)
        return with_fresh_definitions(serial_loops([self.row], row))

    def _localise(self, value: Expr, row: Expr | None = None) -> Expr:
        """`value` in terms of the position within the chunk, the block and the chain."""
        row = build.add(self.first_row, self.row.var if row is None else row)
        places = {self.columns.var: self.block.value, self.rows.var: row, **self.chains.places}
        return substitute(substitute(value, self.fused), places)

    def _result(self, row: Expr, column: Expr) -> BufferLoad:
        return build.load(self.results, build.add(build.mul(row, self.block_size), column))

    def _row_element(self, row: Expr) -> BufferLoad:
        return build.load(self.packed_rows, build.add(build.mul(row, self.depth), self._step()))

    def _step(self) -> Expr:
        """The number of the current term in its chain."""
        return row_major([a._replace(extent=build.const(a.estimate, INT64)) for a in self.chains.inner])

    def _copy(self, target: BufferLoad, value: Expr) -> Stmt:
        axes, placed = [self.row, self.block.inner], self._localise(target)
        return emit_copy(self.stage, axes, placed, self._localise(value), self.tiling.lanes, self.context)

    def _choose_kernel(self) -> Stmt:
        """One row reads the panels side by side, as memory gives several streams faster than one."""
        size = points([self.columns, *self.reduction.axes]) * self.weight.dtype.bytes
        may_be_one = self.rows.size == 1 or (self.rows.size is None and size >= _LARGE)
        if not may_be_one:
            return self._sum_panels()
        one = self._sum_tile(build.const(0, INT64), 1, self.panel)
        if self.rows.size == 1:
            return one
        return build.when(build.eq(self.rows.extent, 1), one, self._sum_panels())

    def _sum_panels(self) -> Stmt:
        height, width = self.tiling.height, self.tiling.width
        names: list[Stmt] = []
        tile = Axis.new("tile", self._name(build.ceildiv(self.row.extent, height), "tiles", names))
        panels = self.panel._replace(extent=build.ceildiv(self.block.inner.extent, width))
        # Between them, the tiles of a panel go through the next one.
        pace = self._name(build.ceildiv(width, build.maximum(tile.extent, 1)), "pace", names)
        first = {axis.var: build.const(0, INT64) for axis in (*self.chains.inner, self.lane)}
        following = substitute(self.weight.indices[0], {**first, panels.var: build.add(panels.var, 1)})
        covered = build.mul(build.add(build.mul(tile.var, self.depth), self._step()), pace)
        fetch = prefetch(self.weight.buffer, build.add(following, covered))
        kernel = self._sum_tile(build.mul(tile.var, height), height, Axis.new("once", 1), fetch)
        return sequence(*names, serial_loops([panels, tile], kernel))

    def _sum_tile(self, first_line: Expr, height: int, side_by_side: Axis, fetch: Stmt | None = None) -> Stmt:
        """One chain of terms for a tile. The code generator unrolls it, so each pass sees one accumulator."""
        tiling, reduction = self.tiling, self.reduction
        line, vector = Axis.new("line", height), Axis.new("vector", tiling.vectors)
        lane, cells = Axis.new("lane", tiling.lanes), [line, side_by_side, vector]
        accumulators = local_array("acc", [count([*cells, lane])], reduction.accumulator)
        accumulator = build.load(accumulators, row_major([*cells, lane]))
        row = in_chunk = build.add(first_line, line.var)
        in_panel = row_major([vector, lane])
        result = self._result(in_chunk, build.add(build.mul(self.panel.var, tiling.width), in_panel))
        if height > 1 and (self.rows.size is None or self.rows.size % height):
            row = build.minimum(in_chunk, build.sub(self.row.extent, 1))
        operands = {tiling.columns.value: substitute(self.weight, {self.lane.var: in_panel})}
        if tiling.packs_rows:
            operands[tiling.rows.value] = self._row_element(row)
        term = self._localise(substitute(reduction.term, operands), row)
        restarts = is_free_sum(reduction) and not self.is_one_step

        def each_cell(target: BufferLoad, value: Expr | float) -> Stmt:
            nest = vectorized_loop(lane, assign(target, value))
            return with_fresh_definitions(serial_loops(cells, nest, kind=ForKind.UNROLLED))

        update = each_cell(accumulator, reduction.update(accumulator, term))
        return sequence(
            AllocBuffer(accumulators),
            each_cell(accumulator, -0.0 if restarts else reduction.init if self.is_one_step else result),
            with_fresh_definitions(serial_loops(self.chains.inner, sequence(fetch, update))),
            each_cell(result, build.add(result, accumulator) if restarts else accumulator),
        )
