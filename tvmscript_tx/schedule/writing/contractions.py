"""Matrix products, convolutions and their kin: packed panels, cache blocks and a register tile.

A task owns a block of columns and a chunk of rows. It packs its columns once, runs the tile over a
strip of rows into a small buffer, and stores that strip through the stage's epilogue. Rows past the
edge repeat the last one and columns past it are zeros, so one kernel serves every size. Each result
takes its terms in order, so even a plain loop's sum keeps its bits.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import lcm
from typing import NamedTuple

from tvmscript_tx.ir import build
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.expr import Expr, Mul, Var
from tvmscript_tx.ir.stmt import AllocBuffer, Bind, Stmt, sequence
from tvmscript_tx.ir.traversal import free_vars, substitute, with_fresh_definitions
from tvmscript_tx.schedule.context import Context
from tvmscript_tx.schedule.layout import Blocks, blocks, fused_axis, simplified, stride
from tvmscript_tx.schedule.loops import assign, local_array, serial, spread, unrolled, vectorized
from tvmscript_tx.schedule.machine import Machine
from tvmscript_tx.schedule.stage import Axis, Stage, count, points, row_major, within
from tvmscript_tx.schedule.writing.maps import schedule_map
from tvmscript_tx.schedule.writing.prefetching import fetching_rows_ahead
from tvmscript_tx.schedule.writing.tiling import Tiling

_MOST_COLUMNS = 256
_FEWEST_ROWS = 96  # For each packing of the columns, which costs about as much as a few rows.
_TASKS_FOR_A_CORE = 6
_UNROLLED_STEPS = 4


class _Blocking(NamedTuple):
    """The sizes of the cache blocks."""

    columns: int
    chunk_rows: int
    strip_rows: int
    steps: int | None
    """Of the outermost reduce axis in one block; None if all of it fits."""


def schedule_contraction(stage: Stage, tiling: Tiling, context: Context) -> tuple[Stmt, str]:
    """The loops of a flat contraction whose row operand is a load, and what was done."""
    task = _Task(stage, tiling, context)
    nest, parallel = spread(task.outer, task.work(), task.body(), context)
    how = f"contraction in {tiling.height}x{tiling.width} tiles, packing {task.blocking.columns} columns"
    return nest, how + ", in parallel" * parallel


def _even_share(total: int, most: int, unit: int) -> int:
    """A multiple of `unit`, about `most` at the largest, that cuts `total` into nearly equal parts."""
    units = -(-total // unit)
    return -(-units // -(-units // max(1, most // unit))) * unit


def _blocking(
    rows: Axis, columns: Axis, terms: Sequence[Axis], batches: int, tiling: Tiling, machine: Machine
) -> _Blocking:
    room = machine.l2 // 2 // tiling.columns.value.dtype.bytes  # Elements of the packed block.
    wanted = machine.cores * _TASKS_FOR_A_CORE if machine.cores > 1 else 1
    widest = min(_MOST_COLUMNS, max(4 * tiling.width, columns.estimate * batches // wanted))
    depth, steps = points(terms), None
    if any(axis.size is None for axis in terms) or depth * 2 * tiling.width > room:
        steps = max(1, room // (4 * tiling.width) // points(terms[1:]))
        steps = steps if terms[0].size is None else _even_share(terms[0].size, steps, 1)
        depth = steps * points(terms[1:])

    widest, most_chunks = max(1, min(widest, room // depth)), max(1, rows.estimate // _FEWEST_ROWS)
    if batches * most_chunks * -(-columns.estimate // widest) < 2 * machine.cores:
        widest = columns.estimate * batches * most_chunks // (2 * machine.cores)
    block = _even_share(columns.estimate, widest, tiling.width)

    tasks = batches * -(-columns.estimate // block)
    chunks = min(most_chunks, -(-wanted // tasks))
    if tasks * chunks % 2 and tasks * chunks < 2 * wanted and rows.estimate >= 4 * tiling.height:
        chunks += 1  # A few tasks of an odd number would leave a core idle at the end.
    strip = lcm(tiling.height, 8) * (2 if tiling.height in (4, 8) else 1)  # Whole tiles of both kinds.
    most_rows = -(-rows.estimate // chunks) + strip - 1 if rows.size else 4 * _FEWEST_ROWS
    if steps is None:
        return _Blocking(block, _even_share(rows.estimate, most_rows, strip), strip, None)
    # The totals of all the task's rows wait in the cache for the next block of terms.
    strip = _even_share(rows.estimate, min(most_rows, room // 2 // block), strip)
    return _Blocking(block, strip, strip, steps)


class _Task:
    """The code for one batch, block of columns and chunk of rows."""

    def __init__(self, stage: Stage, tiling: Tiling, context: Context) -> None:
        assert stage.reduction is not None
        self.tiling, self.stage, self.reduction = tiling, stage, stage.reduction
        self.rows, row_values = fused_axis(tiling.rows.axes)
        self.columns, column_values = fused_axis(tiling.columns.axes)
        self.fused = row_values | column_values
        batches = [axis for axis in stage.axes if axis not in tiling.rows.axes + tiling.columns.axes]
        self.blocking = sizes = _blocking(
            self.rows, self.columns, self.reduction.axes, points(batches), tiling, context.machine
        )
        self.names: dict[Var, Stmt] = {}
        self.block, self.chunk = (
            self._blocks(self.columns, sizes.columns),
            self._blocks(self.rows, sizes.chunk_rows),
        )
        self.strip = self._blocks(self.chunk.inner, sizes.strip_rows, sizes.chunk_rows)
        self.row = substitute(self.chunk.value, {self.chunk.inner.var: self.strip.value})
        self.outer = [*batches, self.block.outer, self.chunk.outer]
        first, *inner = self.reduction.axes
        self.steps = None if sizes.steps is None else self._blocks(first, sizes.steps)
        self.terms = (self.steps.inner, *inner) if self.steps else self.reduction.axes
        self.context = context.inside(
            [*self.outer, self.strip.outer, *([self.steps.outer] if self.steps else [])]
        )
        self.depth = build.product([sizes.steps or first.extent, count(inner)])
        self.packed = local_array("packed", [build.mul(self.depth, sizes.columns)], tiling.columns.value)
        self.results = local_array("results", [sizes.strip_rows * sizes.columns], self.reduction.total)
        self.panels = Axis.new("panel", build.ceildiv(self.block.inner.extent, tiling.width))

    def _blocks(self, axis: Axis, size: int, most: int | None = None) -> Blocks:
        """Blocks whose length has a name, which keeps the indices short. `axis` is at `most` so long."""
        if most is not None and most <= size:
            return Blocks(Axis.new("once", 1), axis, axis.var)
        cut = blocks(axis, size)
        if cut.inner.size is not None:
            return cut
        length, var = cut.inner.extent, build.variable(f"{axis.var.name}_count")
        factor, unit = (length.a, length.b) if isinstance(length, Mul) else (length, build.as_expr(1))
        self.names[cut.outer.var] = Bind(factor, var)
        return cut._replace(inner=cut.inner._replace(extent=build.mul(var, unit)))

    def _each(self, cut: Blocks, *body: Stmt) -> Stmt:
        return serial([cut.outer], sequence(self.names.get(cut.outer.var), *body))

    def work(self) -> Expr:
        sizes = self.blocking
        rows, columns = (
            build.minimum(self.rows.extent, sizes.chunk_rows),
            build.minimum(self.columns.extent, sizes.columns),
        )
        updates = build.product([build.add(rows, 8), columns, build.add(count(self.reduction.axes), 8)])
        return build.floordiv(updates, 2 * self.tiling.lanes)

    def body(self) -> Stmt:
        is_constant = self.steps is None and not free_vars(self.reduction.init)
        result = self._result(self.strip.inner.var, self.block.inner.var)
        start = () if is_constant else (self._copy(result, self.reduction.init),)
        value = substitute(self.stage.value, {self.reduction.total: result})
        pack, tiles, finish = self._pack(), self._tiles(is_constant), self._copy(self.stage.target, value)
        if self.steps:
            loops = self._each(self.strip, *start, self._each(self.steps, pack, tiles), finish)
        else:
            loops = sequence(pack, self._each(self.strip, *start, tiles, finish))
        lengths = (self.names.get(cut.outer.var) for cut in (self.block, self.chunk))
        return sequence(*lengths, AllocBuffer(self.packed), AllocBuffer(self.results), loops)

    def _placed(self, value: Expr, row: Expr | None = None) -> Expr:
        """`value` in terms of the position within the strip, the block and the block of terms."""
        places = {self.columns.var: self.block.value, self.rows.var: row or self.row}
        if self.steps:
            places[self.reduction.axes[0].var] = self.steps.value
        return substitute(substitute(value, self.fused), places)

    def _result(self, row: Expr, column: Expr) -> BufferLoad:
        return build.load(self.results, build.add(build.mul(row, self.blocking.columns), column))

    def _packed(self, panel: Expr, lane: Expr) -> BufferLoad:
        step = row_major(self.terms)
        return build.load(
            self.packed,
            build.add(build.mul(build.add(build.mul(panel, self.depth), step), self.tiling.width), lane),
        )

    def _map(self, axes: Sequence[Axis], target: Expr, value: Expr, context: Context | None = None) -> Stmt:
        assert isinstance(target, BufferLoad)
        context = context or self.context
        stage = simplified(
            Stage(self.stage.name, tuple(axes), target, value, span=self.stage.span), context.facts
        )
        return with_fresh_definitions(schedule_map(stage, context)[0])

    def _copy(self, target: BufferLoad, value: Expr) -> Stmt:
        """Stores `value` at each point of a strip, in vectors along whichever axis suits `target`."""
        axes = [self.strip.inner, self.block.inner]
        placed, facts = self._placed(target), within(self.context.facts, axes)
        assert isinstance(placed, BufferLoad)
        axes.sort(key=lambda axis: stride(placed, axis, facts, self.tiling.lanes) == 1)
        return self._map(axes, placed, self._placed(value))

    def _pack(self) -> Stmt:
        column, width = self.block.inner, self.tiling.width
        target = self._packed(build.floordiv(column.var, width), build.floormod(column.var, width))
        source = self._placed(self.tiling.columns.value)
        ahead = fetching_rows_ahead(source, self.terms, column, self.context)
        if ahead:
            inside = self.context.inside(self.terms)
            copy = serial(self.terms, ahead, self._map([column], target, source, inside))
        else:
            copy = self._map([*self.terms, column], target, source)
        lane = Axis.new("lane", width)
        edge = self._packed(build.sub(self.panels.extent, 1), lane.var)
        zeros = serial(self.terms, vectorized(lane, assign(edge, 0)))
        is_ragged = build.ne(build.floormod(column.extent, width), 0)
        if self.columns.size is not None and self.columns.size % width == 0:
            return copy
        return sequence(build.when(is_ragged, with_fresh_definitions(zeros)), copy)

    def _tiles(self, is_constant: bool) -> Stmt:
        """Every register tile of a strip. Each total is one machine vector: LLVM spills odd-sized ones."""
        tiling, reduction = self.tiling, self.reduction
        tiles = Axis.new("tile", build.ceildiv(self.strip.inner.extent, tiling.height))
        lane = Axis.new("lane", tiling.lanes)
        declared: list[Stmt] = []
        starts, updates, ends = [], [], []
        for line in range(tiling.height):
            in_strip = build.add(build.mul(tiles.var, tiling.height), line)
            row = substitute(self.row, {self.strip.inner.var: in_strip})
            if self.rows.size is None or self.rows.size % tiling.height:
                last, var = build.sub(self.rows.extent, 1), build.variable("row")
                declared.append(Bind(build.minimum(row, last), var))
                row = var
            for vector in range(tiling.vectors):
                total = build.load(
                    local_array(f"total{line}{vector}", [tiling.lanes], reduction.total), lane.var
                )
                in_panel = build.add(lane.var, vector * tiling.lanes)
                result = self._result(in_strip, build.add(build.mul(self.panels.var, tiling.width), in_panel))
                packed = {tiling.columns.value: self._packed(self.panels.var, in_panel)}
                term = self._placed(substitute(reduction.term, packed), row)
                declared.append(AllocBuffer(total.buffer))
                starts.append(assign(total, reduction.init if is_constant else result))
                updates.append(assign(total, reduction.updated(total, term)))
                ends.append(assign(result, total))
        start, update, end = (
            with_fresh_definitions(vectorized(lane, *each)) for each in (starts, updates, ends)
        )
        *outer, inner = self.terms
        is_short = inner.size is not None and inner.size <= _UNROLLED_STEPS
        steps = unrolled(inner, update) if is_short else serial([inner], update)
        return serial([tiles, self.panels], *declared, start, serial(outer, steps), end)
