"""Matrix products, convolutions and their kin: packed panels, cache blocks and a micro-kernel.

A task owns a block of columns and a chunk of rows. It packs its columns once, runs the tile over a
strip of rows into a small buffer, and stores that strip through the stage's epilogue; a short sum may go
straight to its target. Rows past the edge repeat the last one and columns past it are zeros, so one kernel
serves every size. Every buffer has a constant size. Each result takes its terms in order, so a plain loop's
sum keeps its bits; a block's long sum is taken in chains.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import lcm
from typing import NamedTuple

from tvmscript_tx.ir import build
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.expr import Expr, Mul, Var
from tvmscript_tx.ir.stmt import AllocBuffer, Bind, Stmt, sequence
from tvmscript_tx.ir.traversal import free_vars, substitute, with_fresh_definitions
from tvmscript_tx.target.record import Target
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.layout import (
    AxisSplit,
    fuse_axes,
    simplify_indices,
    simplify_stage,
    split_axis,
    stride,
)
from tvmscript_tx.tir.autoschedule.loops import (
    assign,
    cycles,
    distribute,
    local_array,
    serial_loops,
    unrolled_loop,
    vector_loop,
    vectorized_loop,
)
from tvmscript_tx.tir.autoschedule.stage import Axis, Stage, assume_ranges, count, points, row_major
from tvmscript_tx.tir.autoschedule.strategies.elementwise import schedule_elementwise
from tvmscript_tx.tir.autoschedule.strategies.prefetching import prefetch_rows
from tvmscript_tx.tir.autoschedule.strategies.tiling import Tiling, even_share
from tvmscript_tx.tir.autoschedule.summation import Chains, carry, is_free_sum, split_axes

_MOST_COLUMNS = 256
_FEWEST_ROWS = 96  # For each packing of the columns, which costs about as much as a few rows.
_TASKS_FOR_A_CORE = 6
_UNROLLED_STEPS = 4
_SHORT_EPILOGUE = 6  # Cycles. It is repeated for each accumulator of a tile.
CHAIN = 256  # Terms between two visits of a tile to memory. Fewer would cost speed.
FEW_TERMS = 32 * CHAIN  # So few chains are added up without a carry.


class _Blocking(NamedTuple):
    """The sizes of the cache blocks."""

    columns: int
    chunk_rows: int
    strip_rows: int
    depth: int
    """The most terms in one block."""
    has_all_terms: bool


def schedule_contraction(stage: Stage, tiling: Tiling, context: Context) -> tuple[Stmt, str]:
    """The loops of a flat contraction, and what was done."""
    task = _Task(stage, tiling, context)
    nest, parallel = distribute(task.outer, task.work(), task.body(), context)
    how = f"contraction in {tiling.height}x{tiling.width} tiles, packing {task.blocking.columns} columns"
    return nest, how + ", with one half mirrored" * bool(task.mirror) + ", in parallel" * parallel


def emit_map(whole: Stage, axes: Sequence[Axis], target: Expr, value: Expr, context: Context) -> Stmt:
    """An element-wise step within the loops of `whole`."""
    assert isinstance(target, BufferLoad)
    stage = simplify_stage(Stage(whole.name, tuple(axes), target, value, span=whole.span), context.facts)
    return with_fresh_definitions(schedule_elementwise(stage, context)[0])


def emit_copy(
    whole: Stage, axes: Sequence[Axis], target: Expr, value: Expr, lanes: int, context: Context
) -> Stmt:
    """The same, in vectors along whichever axis suits `target`."""
    facts = assume_ranges(context.facts, axes)
    placed = simplify_indices(target, facts)  # It joins the digits of a fused axis again.
    assert isinstance(placed, BufferLoad)
    ordered = sorted(axes, key=lambda axis: stride(placed, axis, facts, lanes) == 1)
    return emit_map(whole, ordered, placed, value, context)


def _end(position: Expr, axis: Axis) -> Expr:
    """The position just after the last point of `axis`."""
    return substitute(position, {axis.var: axis.extent})


def block_depth(terms: Sequence[Axis], most: int) -> int:
    """Up to `most` terms: whole inner axes, and an even share of the next."""
    depth = 1
    for axis in reversed(terms):
        if axis.size is None:
            # An inner axis may turn out too short to be a chain, so then each block is one.
            return most // depth * depth if axis is terms[0] else max(depth, min(most, CHAIN))
        if depth * axis.size > most:
            return depth * even_share(axis.size, most // depth, 1)
        depth *= axis.estimate
    return depth


def _choose_blocking(
    rows: Axis, columns: Axis, terms: Sequence[Axis], batches: int, tiling: Tiling, target: Target
) -> _Blocking:
    room = target.l2 // 2 // tiling.columns.value.dtype.bytes  # Elements of the packed block.
    wanted = target.cores * _TASKS_FOR_A_CORE if target.cores > 1 else 1
    widest = min(_MOST_COLUMNS, max(4 * tiling.width, columns.estimate * batches // wanted))
    depth = points(terms)
    has_all_terms = all(axis.size is not None for axis in terms) and depth * 2 * tiling.width <= room
    if not has_all_terms:
        depth = block_depth(terms, max(1, room // (4 * tiling.width)))

    widest, most_chunks = max(1, min(widest, room // depth)), max(1, rows.estimate // _FEWEST_ROWS)
    if batches * most_chunks * -(-columns.estimate // widest) < 2 * target.cores:
        widest = columns.estimate * batches * most_chunks // (2 * target.cores)
    block = even_share(columns.estimate, widest, tiling.width)

    tasks = batches * -(-columns.estimate // block)
    chunks = min(most_chunks, -(-wanted // tasks))
    if tasks * chunks % 2 and tasks * chunks < 2 * wanted and rows.estimate >= 4 * tiling.height:
        chunks += 1  # A few tasks of an odd number would leave a core idle at the end.
    strip = lcm(tiling.height, 8) * (2 if tiling.height in (4, 8) else 1)  # Whole tiles of both kinds.
    most_rows = -(-rows.estimate // chunks) + strip - 1 if rows.size else 4 * _FEWEST_ROWS
    if has_all_terms:
        return _Blocking(block, even_share(rows.estimate, most_rows, strip), strip, depth, True)
    # The accumulators of all the task's rows wait in the cache for the next block of terms.
    strip = even_share(rows.estimate, min(most_rows, room // 2 // block), strip)
    return _Blocking(block, strip, strip, depth, False)


class _Task:
    """The code for one batch, block of columns and chunk of rows."""

    def __init__(self, stage: Stage, tiling: Tiling, context: Context) -> None:
        assert stage.reduction is not None
        self.tiling, self.stage, self.reduction = tiling, stage, stage.reduction
        self.rows, row_values = fuse_axes(tiling.rows.axes)
        self.columns, column_values = fuse_axes(tiling.columns.axes)
        self.fused = row_values | column_values
        batches = [axis for axis in stage.axes if axis not in tiling.rows.axes + tiling.columns.axes]
        self.blocking = sizes = _choose_blocking(
            self.rows, self.columns, self.reduction.axes, points(batches), tiling, context.target
        )
        self.mirror = tiling.mirror if sizes.columns < self.columns.estimate else None
        self.names: dict[Var, Stmt] = {}
        self.block, self.chunk = (
            self._split(self.columns, sizes.columns),
            self._split(self.rows, sizes.chunk_rows),
        )
        self.strip = self._split(self.chunk.inner, sizes.strip_rows, sizes.chunk_rows)
        self.row = substitute(self.chunk.value, {self.chunk.inner.var: self.strip.value})
        self.outer = [*batches, self.block.outer, self.chunk.outer]
        self.shares: list[Stmt] = []
        self.steps = {} if sizes.has_all_terms else self._split_terms()
        self.terms = tuple(
            self.steps[axis].inner if axis in self.steps else axis for axis in self.reduction.axes
        )
        self.context = context.inside(
            [*self.outer, self.strip.outer, *(cut.outer for cut in self.steps.values())]
        )
        self.packed = local_array("packed", [sizes.depth * sizes.columns], tiling.columns.value)
        self.packed_rows = local_array("packed_rows", [sizes.strip_rows * sizes.depth], tiling.rows.value)
        self.results = local_array("results", [sizes.strip_rows * sizes.columns], self.reduction.accumulator)
        self.panels = Axis.new("panel", build.ceildiv(self.block.inner.extent, tiling.width))

    def _split_terms(self) -> dict[Axis, AxisSplit]:
        """The reduce axes that are cut. Each gets the share of a block that those inside it leave."""
        cuts: dict[Axis, AxisSplit] = {}
        share = build.const(self.blocking.depth, INT64)
        for axis in reversed(self.reduction.axes):
            fixed = build.constant(share)
            if fixed is None:
                self.shares.append(Bind(share, share := build.variable("share")))
            if fixed == 1:
                cuts[axis] = AxisSplit(axis, Axis.new("once", 1), axis.var)
                continue
            if fixed is None or axis.size is None or axis.size > fixed:
                cuts[axis] = self._split(axis, share)
            share = build.floordiv(share, build.maximum(build.minimum(axis.extent, share), 1))
        return dict(reversed(cuts.items()))

    def _split(self, axis: Axis, size: Expr | int, most: int | None = None) -> AxisSplit:
        """Blocks whose length has a name, which keeps the indices short. `axis` is at `most` so long."""
        if most is not None and most <= (build.constant(size) or 0):
            return AxisSplit(Axis.new("once", 1), axis, axis.var)
        cut = split_axis(axis, size)
        if cut.inner.size is not None:
            return cut
        length, var = cut.inner.extent, build.variable(f"{axis.var.name}_count")
        factor, unit = (length.a, length.b) if isinstance(length, Mul) else (length, build.as_expr(1))
        self.names[cut.outer.var] = Bind(factor, var)
        return cut._replace(inner=cut.inner._replace(extent=build.mul(var, unit)))

    def _block_loop(self, cut: AxisSplit, *body: Stmt | None) -> Stmt:
        return serial_loops([cut.outer], sequence(self.names.get(cut.outer.var), *body))

    def work(self) -> Expr:
        sizes = self.blocking
        rows, columns = (
            build.minimum(self.rows.extent, sizes.chunk_rows),
            build.minimum(self.columns.extent, sizes.columns),
        )
        updates = build.product([build.add(rows, 8), columns, build.add(count(self.reduction.axes), 8)])
        return build.floordiv(updates, 2 * self.tiling.lanes)

    def body(self) -> Stmt:
        is_constant = not self.steps and not free_vars(self.reduction.init)
        result = self._result(self.strip.inner.var, self.block.inner.var)
        start = () if is_constant else (self._copy(result, self.reduction.init),)
        value = substitute(self.stage.value, {self.reduction.accumulator: result})
        store = self._store_from_registers() if is_constant else None
        pack, tiles, finish = (
            self._pack_panels(),
            self._micro_kernels(is_constant, store),
            None if store is not None else self._copy(self.stage.target, value),
        )
        if self.tiling.packs_rows:
            tiles = sequence(self._pack_rows(), tiles)
        strip = sequence(*start, self._depth_loops(sequence(pack, tiles)) if self.steps else tiles, finish)
        if self.mirror:
            strip = self._mirror_strip(strip, self.mirror, result)
        loops = sequence(None if self.steps else pack, self._block_loop(self.strip, strip))
        if self.mirror:
            loops = build.when(
                build.gt(_end(self.chunk.value, self.chunk.inner), self._first_column()), loops
            )
        lengths = (self.names.get(cut.outer.var) for cut in (self.block, self.chunk))
        buffers = [
            self.packed,
            *[self.results] * (store is None),
            *[self.packed_rows] * self.tiling.packs_rows,
        ]
        return sequence(*lengths, *self.shares, *map(AllocBuffer, buffers), loops)

    def _store_from_registers(self) -> Stmt | None:
        """The store of one result of a strip, where a tile is one chain and whole vectors of the target.

        With so few terms, a copy through `results` would be much of the time.
        """
        row, column, size = self.strip.inner, self.block.inner, self.columns.size
        if (
            self._is_cut
            or self.mirror
            or size is None
            or size % self.tiling.width
            or cycles(self.stage.value) > _SHORT_EPILOGUE
        ):
            return None
        stage = Stage(
            self.stage.name, (row, column), self.stage.target, self.stage.value, span=self.stage.span
        )
        stage = simplify_stage(stage.map_expressions(self._localise), self.context.facts)
        facts = assume_ranges(self.context.facts, stage.axes)
        if stride(stage.target, column, facts) != 1 or not all(
            self.context.memory.is_flat(access.buffer) and stride(access, column, facts) in (0, 1)
            for access in stage.accesses()
        ):
            return None
        return build.when(
            build.TRUE if self._has_whole_tiles else build.lt(row.var, row.extent), stage.store()
        )

    @property
    def _has_whole_tiles(self) -> bool:
        return self.rows.size is not None and self.rows.size % self.tiling.height == 0

    def _rows_overlap(self, term: Axis) -> bool:
        """Whether one row's next term is plainly the next row's. Unrolled, LLVM would hold it and spill."""
        rows, facts = self.tiling.rows, assume_ranges(self.context.facts, self.stage.all_axes)
        if self.tiling.packs_rows or not self._has_whole_tiles or not isinstance(rows.value, BufferLoad):
            return False
        return stride(rows.value, term, facts) == stride(rows.value, rows.axes[-1], facts)

    @property
    def _is_cut(self) -> bool:
        """Whether a block of terms is summed in several chains."""
        return is_free_sum(self.reduction) and self.blocking.depth > CHAIN

    def _first_column(self) -> Expr:
        return substitute(self.block.value, {self.block.inner.var: build.const(0, INT64)})

    def _mirror_strip(self, strip: Stmt, mirror: Mapping[Var, Expr], result: BufferLoad) -> Stmt:
        """Skips a strip above the diagonal, and stores one below it there too, transposed."""
        turned, last = self.stage.substitute(mirror), _end(self.row, self.strip.inner)
        copy = self._copy(turned.target, substitute(turned.value, {self.reduction.accumulator: result}))
        is_below = build.gt(last, _end(self.block.value, self.block.inner))
        return build.when(build.gt(last, self._first_column()), sequence(strip, build.when(is_below, copy)))

    def _depth_loops(self, step: Stmt) -> Stmt:
        """Runs `step` for each block of terms. In a very long sum, each is then carried into the result."""
        is_long = (
            build.gt(count(self.reduction.axes), FEW_TERMS) if is_free_sum(self.reduction) else build.FALSE
        )
        result = self._result(self.strip.inner.var, self.block.inner.var)
        accumulator = result.replace(buffer=self.results.replace(name="sums"))

        def each_result(body: Stmt) -> Stmt:
            nest = serial_loops([self.strip.inner], vector_loop(self.block.inner, self.tiling.lanes, body))
            return build.when(is_long, with_fresh_definitions(nest))

        may_be_long = build.constant(is_long) != 0
        nest = sequence(step, each_result(carry(result, accumulator)) if may_be_long else None)
        for cut in reversed(self.steps.values()):
            nest = self._block_loop(cut, nest)
        if not may_be_long:
            return nest
        start = each_result(sequence(assign(accumulator, result), assign(result, -0.0)))
        return sequence(
            AllocBuffer(accumulator.buffer), start, nest, each_result(assign(result, accumulator))
        )

    def _localise(self, value: Expr, row: Expr | None = None) -> Expr:
        """`value` in terms of the position within the strip, the block and the block of terms."""
        places = {self.columns.var: self.block.value, self.rows.var: self.row if row is None else row}
        places |= {axis.var: cut.value for axis, cut in self.steps.items()}
        return substitute(substitute(value, self.fused), places)

    def _result(self, row: Expr, column: Expr) -> BufferLoad:
        return build.load(self.results, build.add(build.mul(row, self.blocking.columns), column))

    def _panel_element(self, panel: Expr, lane: Expr) -> BufferLoad:
        step = row_major(self.terms)
        return build.load(
            self.packed,
            build.add(
                build.mul(build.add(build.mul(panel, self.blocking.depth), step), self.tiling.width), lane
            ),
        )

    def _row_element(self, row: Expr) -> BufferLoad:
        return build.load(
            self.packed_rows, build.add(build.mul(row, self.blocking.depth), row_major(self.terms))
        )

    def _copy(self, target: BufferLoad, value: Expr) -> Stmt:
        """Stores `value` at each point of a strip."""
        axes, placed = [self.strip.inner, self.block.inner], self._localise(target)
        return emit_copy(self.stage, axes, placed, self._localise(value), self.tiling.lanes, self.context)

    def _pack_panels(self) -> Stmt:
        column, width = self.block.inner, self.tiling.width
        target = self._panel_element(build.floordiv(column.var, width), build.floormod(column.var, width))
        source = self._localise(self.tiling.columns.value)
        ahead = prefetch_rows(source, self.terms, column, self.context)
        if ahead:
            inside = self.context.inside(self.terms)
            copy = serial_loops(self.terms, ahead, emit_map(self.stage, [column], target, source, inside))
        else:
            copy = emit_map(self.stage, [*self.terms, column], target, source, self.context)
        lane = Axis.new("lane", width)
        edge = self._panel_element(build.sub(self.panels.extent, 1), lane.var)
        zeros = serial_loops(self.terms, vectorized_loop(lane, assign(edge, 0)))
        is_ragged = build.ne(build.floormod(column.extent, width), 0)
        if self.columns.size is not None and self.columns.size % width == 0:
            return copy
        return sequence(build.when(is_ragged, with_fresh_definitions(zeros)), copy)

    def _pack_rows(self) -> Stmt:
        row, value = self.strip.inner, self._localise(self.tiling.rows.value)
        return emit_map(self.stage, [row, *self.terms], self._row_element(row.var), value, self.context)

    def _micro_kernels(self, is_constant: bool, store: Stmt | None) -> Stmt:
        """The micro-kernel for each tile of a strip. An accumulator is one vector: LLVM spills odd sizes."""
        tiling, reduction = self.tiling, self.reduction
        tiles = Axis.new("tile", build.ceildiv(self.strip.inner.extent, tiling.height))
        lane = Axis.new("lane", tiling.lanes)
        declared: list[Stmt] = []
        firsts, starts, updates, ends = [], [], [], []
        restarts = self._is_cut or (is_free_sum(reduction) and bool(self.steps))
        chains = split_axes(self.terms, CHAIN) if self._is_cut else Chains((), self.terms, {})
        for line in range(tiling.height):
            in_strip = build.add(build.mul(tiles.var, tiling.height), line)
            row = substitute(self.row, {self.strip.inner.var: in_strip})
            operands: dict[Expr, BufferLoad] = {}
            if tiling.packs_rows:
                last, var = build.sub(self.strip.inner.extent, 1), build.variable("row")
                declared.append(Bind(build.minimum(in_strip, last), var))
                operands[tiling.rows.value] = self._row_element(var)
            elif not self._has_whole_tiles:
                last, var = build.sub(self.rows.extent, 1), build.variable("row")
                declared.append(Bind(build.minimum(row, last), var))
                row = var
            for vector in range(tiling.vectors):
                accumulator = build.load(
                    local_array(f"acc{line}{vector}", [tiling.lanes], reduction.accumulator), lane.var
                )
                in_panel = build.add(lane.var, vector * tiling.lanes)
                in_block = build.add(build.mul(self.panels.var, tiling.width), in_panel)
                result = self._result(in_strip, in_block)
                packed = {tiling.columns.value: self._panel_element(self.panels.var, in_panel)}
                term = substitute(
                    self._localise(substitute(reduction.term, packed | operands), row), chains.places
                )
                declared.append(AllocBuffer(accumulator.buffer))
                updates.append(assign(accumulator, reduction.update(accumulator, term)))
                if restarts:
                    firsts.append(assign(result, reduction.init))
                    starts.append(assign(accumulator, -0.0))
                    ends.append(assign(result, build.add(result, accumulator)))
                elif store is not None:
                    place = {self.strip.inner.var: in_strip, self.block.inner.var: in_block}
                    starts.append(assign(accumulator, reduction.init))
                    ends.append(substitute(store, {**place, reduction.accumulator: accumulator}))
                else:
                    starts.append(assign(accumulator, reduction.init if is_constant else result))
                    ends.append(assign(result, accumulator))
        start, update, end = (
            with_fresh_definitions(vectorized_loop(lane, *each)) for each in (starts, updates, ends)
        )
        first = (
            with_fresh_definitions(vectorized_loop(lane, *firsts)) if restarts and is_constant else sequence()
        )
        *outer, inner = chains.inner
        is_short = inner.size is not None and inner.size <= _UNROLLED_STEPS and not self._rows_overlap(inner)
        steps = unrolled_loop(inner, update) if is_short else serial_loops([inner], update)
        return serial_loops(
            [tiles, self.panels],
            *declared,
            first,
            serial_loops(chains.outer, start, serial_loops(outer, steps), end),
        )
