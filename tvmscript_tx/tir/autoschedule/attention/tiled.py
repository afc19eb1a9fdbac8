"""Attention for many queries: one pass over blocks of keys, with an online softmax.

A task owns some panels of queries. The queries lie along the lanes, so a row's peak and total need no
shuffles, and keys and values are only broadcast. Each block of keys is copied once for all the panels. When
a block raises a row's peak, what the row has summed so far is scaled down to match.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf
from typing import NamedTuple

from tvmscript_tx.analysis.queries import always_evaluated
from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.stmt import AllocBuffer, Bind, Stmt, sequence
from tvmscript_tx.ir.traversal import find, substitute, with_fresh_definitions
from tvmscript_tx.target.record import LINE_BYTES, Target
from tvmscript_tx.tir.autoschedule.attention.masks import Mask
from tvmscript_tx.tir.autoschedule.attention.matching import Attention
from tvmscript_tx.tir.autoschedule.attention.softmax import shift_of, spoil, underflow, weight
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.layout import fuse_axes, simplify_stage, split_axis, stride
from tvmscript_tx.tir.autoschedule.loops import (
    assign,
    distribute,
    local_array,
    serial_loops,
    unrolled_loop,
    vectorized_loop,
)
from tvmscript_tx.tir.autoschedule.stage import Axis, Stage, assume_ranges, axes_used_by, points, row_major
from tvmscript_tx.tir.autoschedule.strategies.elementwise import schedule_elementwise
from tvmscript_tx.tir.autoschedule.strategies.tiling import step_cycles
from tvmscript_tx.tir.autoschedule.summation import carry, split_axes

_KEYS_IN_A_BLOCK = 128
_BLOCKS_IN_A_SPAN = 64  # So few blocks are added up without a carry.
_LONGEST_CHAIN = 256
_MOST_ROWS = 256
_FEWEST_PANELS = 4  # For each copy of the keys and values.
_TASKS_FOR_A_CORE = 4
_EXPONENTIAL_REGISTERS = 8  # For each vector of a softmax, with its share of the constants.
_SPILLING = 1.08  # What all of an attention then costs, where the softmax has fewer.


class Skipping(NamedTuple):
    """A mask, and a bound on the scores that it hides: NaN if they must be computed all the same."""

    mask: Mask
    ceiling: Expr


class _Tile(NamedTuple):
    """In registers: some `keys`, or some `features` of the result, by `vectors` vectors of queries."""

    keys: int
    features: int
    vectors: int


def schedule_tiled(
    attention: Attention, rows: Sequence[Axis], skipping: Skipping | None, context: Context
) -> tuple[Stmt, str]:
    """The loops of a flat attention whose keys and values are the same along `rows`, and what was done."""
    task = _Task(attention, rows, skipping, context)
    nest, parallel = distribute(task.outer, task.work(), task.body(), context)
    how = f"attention with an online softmax, in {task.tile.keys}x{task.width} tiles"
    return nest, how + ", skipping masked ones" * bool(skipping) + ", in parallel" * parallel


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def _clamp(line: Expr, lines: Axis, height: int) -> Expr:
    is_whole = lines.size is not None and lines.size % height == 0
    return line if is_whole else build.minimum(line, build.sub(lines.extent, 1))


def _choose_tile(rows: int, keys: int, features: int, lanes: int, target: Target) -> _Tile:
    def cycles(lines: int, height: int, vectors: int) -> float:
        step = step_cycles(height, vectors, target)
        return step * _round_up(lines, height) / lines / (height * vectors)

    def fit(vectors: int) -> tuple[float, _Tile]:
        heights = range(1, min(9, (target.registers - (1 if target.fma else 2)) // vectors))
        best = [min((cycles(lines, each, vectors), each) for each in heights) for lines in (keys, features)]
        cost = sum(each for each, _ in best) * _round_up(rows, vectors * lanes)
        cost *= _SPILLING if vectors * _EXPONENTIAL_REGISTERS > target.registers else 1
        return cost, _Tile(best[0][1], best[1][1], vectors)

    return min(map(fit, range(1, 5)), key=lambda each: each[0])[1]


class _Task:
    """The code for one batch and one chunk of queries."""

    def __init__(
        self, attention: Attention, rows: Sequence[Axis], skipping: Skipping | None, context: Context
    ) -> None:
        self.attention, self.skipping, target = attention, skipping, context.target
        self.rows, row_values = fuse_axes(rows)
        self.features, feature_values = fuse_axes(attention.features)
        self.lanes = target.vector_bits // attention.dtype.bits
        keys = min(_KEYS_IN_A_BLOCK, attention.keys.estimate)
        self.tile = _choose_tile(self.rows.estimate, keys, self.features.estimate, self.lanes, target)
        self.width = self.tile.vectors * self.lanes
        batches = [axis for axis in attention.axes if axis not in rows]
        self.most_panels = self._count_panels(points(batches), target)
        self.chunk = Axis.new("chunk", build.ceildiv(self.rows.extent, self.most_panels * self.width))
        self.outer = [*batches, self.chunk]
        self.block_size = _round_up(keys if attention.keys.size else _KEYS_IN_A_BLOCK, self.tile.keys)

        # Under a causal mask the last queries take longest, so they go first.
        order = build.sub(build.sub(self.chunk.extent, 1), self.chunk.var) if skipping else self.chunk.var
        chunk_start = build.mul(order, self.most_panels * self.width)
        self.panels_here = build.minimum(
            build.ceildiv(build.sub(self.rows.extent, chunk_start), self.width), self.most_panels
        )
        self.panel = Axis.new("panel", build.variable("panels"), self.most_panels)
        panel_start = build.add(chunk_start, build.mul(self.panel.var, self.width))
        self.is_ragged = self.rows.size is None or self.rows.size % self.width != 0
        left = build.minimum(build.sub(self.rows.extent, panel_start), self.width)
        self.row = Axis.new("row", left if self.is_ragged else self.width, self.width)
        self.block_start, self.key = build.variable("first_key"), build.variable("key")
        self.fused = row_values | feature_values
        self.places = {
            self.rows.var: build.add(panel_start, self.row.var),
            attention.keys.var: build.add(self.block_start, self.key),
        }
        self.context = context.inside([*self.outer, self.panel])

        def array(name: str, *shape: Expr | int) -> BufferLoad:
            return build.load(local_array(name, shape, attention.weighted), *[0] * len(shape))

        panels, depth, features = self.most_panels, attention.depth.extent, self.features.extent
        # A line more keeps the rows of a block from falling into the same few sets of the cache.
        padding = LINE_BYTES // attention.dtype.bytes
        self.queries = array("queries", panels, depth, self.width).buffer
        self.keys = array("keys", self.block_size, depth).buffer
        self.values = array("values", self.block_size, build.add(features, padding)).buffer
        self.scores = array("scores", self.block_size, self.width).buffer
        self.peaks = array("peaks", panels, self.width).buffer
        self.decay = array("decay", self.width).buffer
        self.highest = array("highest", self.width).buffer
        # After the weighted values comes the total of the weights, which is scaled and carried as they are.
        self.lines = Axis.new("line", build.add(features, 1))
        self.sums = array("sums", panels, self.lines.extent, self.width).buffer
        self.limits = local_array("limits", [panels, 2], self.key)
        self.floors = array("floors", panels).buffer

    def _count_panels(self, batches: int, target: Target) -> int:
        row_bytes = (self.attention.depth.estimate + self.features.estimate) * self.attention.dtype.bytes
        panels = -(-self.rows.estimate // self.width)
        most = min(_MOST_ROWS, target.l2 // 2 // row_bytes) // self.width
        if target.cores > 1:
            most = min(most, panels * batches // (target.cores * _TASKS_FOR_A_CORE))
        most = max(most, min(_FEWEST_PANELS, -(-panels * batches // target.cores)), 1)
        return -(-panels // -(-panels // most))

    def work(self) -> Expr:
        rows = build.minimum(build.add(self.rows.extent, self.width), self.most_panels * self.width)
        terms = build.add(build.add(self.attention.depth.extent, self.features.extent), 24)
        return build.floordiv(build.product([rows, self.attention.keys.extent, terms]), 2 * self.lanes)

    def _localize(self, value: Expr) -> Expr:
        """`value` in terms of the positions within a panel and a block of keys."""
        return substitute(substitute(value, self.fused), self.places)

    def _copy(self, axes: Sequence[Axis], target: Expr, value: Expr) -> Stmt:
        assert isinstance(target, BufferLoad)
        stage = simplify_stage(Stage("copy", tuple(axes), target, value), self.context.facts)
        facts = assume_ranges(self.context.facts, axes)
        order = sorted(axes, key=lambda axis: stride(stage.target, axis, facts, self.lanes) == 1)
        return with_fresh_definitions(
            schedule_elementwise(stage._replace(axes=tuple(order)), self.context)[0]
        )

    def _across_panel(self, body: Callable[[Expr], Stmt]) -> Stmt:
        """`body(row)` for the whole width of a panel. The rows past the last query are never stored."""
        vector, lane = Axis.new("vector", self.tile.vectors), Axis.new("lane", self.lanes)
        return unrolled_loop(vector, vectorized_loop(lane, body(row_major([vector, lane]))))

    def _each_panel(self, *body: Stmt | None) -> Stmt:
        return with_fresh_definitions(serial_loops([self.panel], sequence(*body)))

    def _each_line(self, body: Callable[[Expr], Stmt]) -> Stmt:
        return with_fresh_definitions(serial_loops([self.lines], self._across_panel(body)))

    def _peak(self, row: Expr) -> BufferLoad:
        return build.load(self.peaks, self.panel.var, row)

    def _sum(self, line: Expr, row: Expr) -> BufferLoad:
        return build.load(self.sums, self.panel.var, line, row)

    def body(self) -> Stmt:
        assert isinstance(self.panel.extent, e.Var)
        buffers = [self.queries, self.keys, self.values, self.scores, self.peaks, self.decay, self.sums]
        return sequence(
            Bind(self.panels_here, self.panel.extent),
            *map(AllocBuffer, buffers + [self.limits, self.floors] * bool(self.skipping)),
            self._each_panel(self._start_panel(), self.skipping and self._find_limits(self.skipping.mask)),
            self._all_blocks(),
            self._each_panel(self._store_panel()),
        )

    def _start_panel(self) -> Stmt:
        attention, depth = self.attention, self.attention.depth
        first_peak = self._localize(attention.first_peak)

        def query(row: Expr) -> BufferLoad:
            return build.load(self.queries, self.panel.var, depth.var, row)

        zeros = with_fresh_definitions(
            serial_loops([depth], self._across_panel(lambda row: assign(query(row), 0)))
        )
        return sequence(
            build.when(build.lt(self.row.extent, self.width), zeros),
            self._copy([depth, self.row], query(self.row.var), self._localize(attention.query)),
            self._across_panel(
                lambda row: assign(self._peak(row), substitute(first_peak, {self.row.var: row}))
            ),
            self._each_line(lambda row: assign(self._sum(self.lines.var, row), 0)),
        )

    def _limit(self, end: int) -> BufferLoad:
        return build.load(self.limits, self.panel.var, end)

    def _find_limits(self, mask: Mask) -> Stmt:
        """The range of the keys that any query of a panel sees."""
        first, stop = self._limit(0), self._limit(1)
        widen = sequence(
            assign(first, build.minimum(first, self._localize(mask.first))),
            assign(stop, build.maximum(stop, self._localize(mask.stop))),
        )
        return sequence(
            assign(first, self.attention.keys.extent),
            assign(stop, 0),
            with_fresh_definitions(serial_loops([self.row], widen)),
            self._update_floor(),
        )

    def _update_floor(self) -> Stmt:
        floor = build.load(self.floors, self.panel.var)
        lower = assign(floor, build.minimum(floor, self._peak(self.row.var)))
        return sequence(
            assign(floor, inf),
            with_fresh_definitions(serial_loops([self.row], lower)),
            assign(floor, shift_of(floor)),
        )

    def _all_blocks(self) -> Stmt:
        """Every block of keys. In a very long row, each span of blocks is carried into the one before."""
        blocks = Axis.new("block", build.ceildiv(self.attention.keys.extent, self.block_size))
        if blocks.size is not None and blocks.size <= _BLOCKS_IN_A_SPAN:
            return serial_loops([blocks], self._one_block(blocks.var))
        spans, line = split_axis(blocks, _BLOCKS_IN_A_SPAN), self.lines.var
        carried, carried_peaks = self.sums.replace(name="carried"), self.peaks.replace(name="carried_peaks")

        def earlier(row: Expr) -> BufferLoad:
            return self._sum(line, row).replace(buffer=carried)

        def earlier_peak(row: Expr) -> BufferLoad:
            return self._peak(row).replace(buffer=carried_peaks)

        def carry_span(row: Expr) -> Stmt:
            decayed = build.mul(earlier(row), build.load(self.decay, row))
            return sequence(assign(earlier(row), decayed), carry(self._sum(line, row), earlier(row)))

        start = self._each_panel(
            self._across_panel(lambda row: assign(earlier_peak(row), self._peak(row))),
            self._each_line(lambda row: assign(earlier(row), 0)),
        )
        step = self._each_panel(
            self._across_panel(lambda row: self._raise_peak(earlier_peak(row), self._peak(row), row)),
            self._each_line(carry_span),
        )
        end = self._each_panel(self._each_line(lambda row: assign(self._sum(line, row), earlier(row))))
        is_long = build.gt(blocks.extent, _BLOCKS_IN_A_SPAN)
        span = serial_loops([spans.inner], self._one_block(spans.value))
        return sequence(
            *map(AllocBuffer, (carried, carried_peaks)),
            build.when(is_long, start),
            serial_loops([spans.outer], span, build.when(is_long, step)),
            build.when(is_long, end),
        )

    def _raise_peak(self, peak: BufferLoad, higher: Expr, row: Expr) -> Stmt:
        decay = weight(peak, shift_of(higher))
        return sequence(assign(build.load(self.decay, row), decay), assign(peak, higher))

    def _one_block(self, number: Expr) -> Stmt:
        attention, size = self.attention, self.block_size
        length, wanted = build.variable("keys_here"), build.variable("keys_seen")
        start = sequence(
            Bind(build.mul(number, size), self.block_start),
            Bind(build.minimum(build.sub(attention.keys.extent, self.block_start), size), length),
        )
        block = Axis(self.key, length, size)
        copies = sequence(
            *(
                self._copy([block, axis], build.load(buffer, self.key, axis.var), self._localize(source))
                for buffer, axis, source in (
                    (self.keys, attention.depth, attention.key),
                    (self.values, self.features, attention.value),
                )
            )
        )
        if self.skipping is None:
            return sequence(start, copies, self._each_panel(self._attend(block)))
        # A hidden key may be left out once its weight is sure to be zero for every query of the panel.
        margin = build.sub(self.skipping.ceiling, build.load(self.floors, self.panel.var))
        is_behind = build.le(build.add(self.block_start, length), self._limit(0))
        visible = build.select(
            is_behind, 0, build.minimum(build.sub(self._limit(1), self.block_start), length)
        )
        is_copied = build.load(local_array("is_copied", [], self.key))
        step = sequence(
            build.when(build.eq(is_copied, 0), sequence(copies, assign(is_copied, 1))),
            self._attend(block._replace(extent=wanted)),
            self._update_floor(),
        )
        return sequence(
            start,
            AllocBuffer(is_copied.buffer),
            assign(is_copied, 0),
            self._each_panel(
                Bind(build.select(build.lt(margin, underflow(attention.dtype)), visible, length), wanted),
                build.when(build.gt(wanted, 0), step),
            ),
        )

    def _attend(self, block: Axis) -> Stmt:
        """Adds one block of keys to one panel of queries."""
        features = self.features

        def add_weighted(line: Expr, row: Expr, addend: Expr) -> Stmt:
            is_whole = features.size is not None and features.size % self.tile.features == 0
            is_inside = build.TRUE if is_whole else build.lt(line, features.extent)
            return build.when(is_inside, self._add_to_sum(line, row, addend))

        weighted = self._multiply(
            features,
            self.tile.features,
            block,
            lambda feature: build.load(self.values, block.var, feature),
            lambda row: self._score(block.var, row),
            add_weighted,
        )
        steps = self._find_scores(block), self._softmax(block), weighted
        return sequence(AllocBuffer(self.highest), *map(with_fresh_definitions, steps))

    def _score(self, key: Expr, row: Expr) -> BufferLoad:
        return build.load(self.scores, key, row)

    def _find_scores(self, block: Axis) -> Stmt:
        """Those of a panel, and the highest of each query so far."""
        attention, depth = self.attention, self.attention.depth
        score, chains = self._localize(attention.score), split_axes((depth,), _LONGEST_CHAIN)
        place, loads = chains.places.get(depth.var, depth.var), list(find(score, BufferLoad))

        def raise_highest(key: Expr, row: Expr) -> Stmt:
            # A NaN need not reach the peak: it reaches the total through its own weight.
            highest, cell = build.load(self.highest, row), self._score(key, row)
            return assign(highest, build.select(build.gt(highest, cell), highest, cell))

        def store_score(line: Expr, row: Expr, product: Expr) -> Stmt:
            key = _clamp(line, block, self.tile.keys)  # A line past the edge stores the last one again.
            value = substitute(score, {attention.product: product, block.var: key, self.row.var: row})
            return sequence(assign(self._score(key, row), value), raise_highest(key, row))

        def store_product(line: Expr, row: Expr, product: Expr) -> Stmt:
            cell = self._score(line, row)
            return assign(cell, build.add(cell, product) if chains.outer else product)

        def multiply(finish: Callable[[Expr, Expr, Expr], Stmt]) -> Stmt:
            return self._multiply(
                block,
                self.tile.keys,
                chains.inner[0],
                lambda key: build.load(self.keys, key, place),
                lambda row: build.load(self.queries, self.panel.var, place, row),
                finish,
            )

        def each_key(body: Callable[[Expr], Stmt], keys: Axis = block) -> Stmt:
            return with_fresh_definitions(serial_loops([keys], self._across_panel(body)))

        start = self._across_panel(lambda row: assign(build.load(self.highest, row), self._peak(row)))
        # The lanes past the last query must load nothing of their own.
        is_shared = not axes_used_by([self.row], *loads) and always_evaluated(score).issuperset(loads)
        if is_shared and not chains.outer:
            return sequence(start, multiply(store_score))
        cell, padded = self._score(block.var, self.row.var), Axis.new("key", self.block_size)
        return sequence(
            each_key(lambda row: assign(self._score(padded.var, row), 0), padded) if chains.outer else None,
            serial_loops(chains.outer, multiply(store_product)),
            self._copy([block, self.row], cell, substitute(score, {attention.product: cell})),
            start,
            each_key(lambda row: raise_highest(block.var, row)),
        )

    def _add_to_sum(self, line: Expr, row: Expr, addend: Expr) -> Stmt:
        old = self._sum(line, row)
        return assign(old, build.add(build.mul(old, build.load(self.decay, row)), addend))

    def _multiply(
        self,
        lines: Axis,
        height: int,
        terms: Axis,
        scalar: Callable[[Expr], Expr],
        vector: Callable[[Expr], Expr],
        finish: Callable[[Expr, Expr, Expr], Stmt],
    ) -> Stmt:
        """The micro-kernel: gives `finish` each sum over `terms` of `scalar(line) * vector(row)`.

        The lines of the last tile that are past the edge repeat the last one.
        """
        tiles, offset = Axis.new("tile", build.ceildiv(lines.extent, height)), Axis.new("line", height)
        line = row_major([tiles, offset])
        accumulators = local_array("acc", [height, self.width], self.attention.weighted)

        def each_cell(body: Callable[[Expr, BufferLoad], Stmt]) -> Stmt:
            cells = self._across_panel(lambda row: body(row, build.load(accumulators, offset.var, row)))
            return with_fresh_definitions(unrolled_loop(offset, cells))

        factor = scalar(_clamp(line, lines, height))
        update = each_cell(lambda row, cell: assign(cell, build.add(cell, build.mul(factor, vector(row)))))
        return serial_loops(
            [tiles],
            AllocBuffer(accumulators),
            each_cell(lambda _, cell: assign(cell, 0)),
            serial_loops([terms], update),
            each_cell(lambda row, cell: finish(line, row, cell)),
        )

    def _softmax(self, block: Axis) -> Stmt:
        """Turns a panel's scores into weights, and brings its peaks and totals up to date."""
        shifts, totals = (self.highest.replace(name=name) for name in ("shift", "total"))

        def restart(row: Expr) -> Stmt:
            highest = build.load(self.highest, row)
            return sequence(
                self._raise_peak(self._peak(row), highest, row),
                build.store(shifts, [row], shift_of(highest)),
                build.store(totals, [row], 0),
            )

        def weigh(row: Expr) -> Stmt:
            cell, total = self._score(block.var, row), build.load(totals, row)
            weighed = assign(cell, weight(cell, build.load(shifts, row)))
            return sequence(weighed, assign(total, build.add(total, cell)))

        return sequence(
            *map(AllocBuffer, (shifts, totals)),
            self._across_panel(restart),
            serial_loops([block], self._across_panel(weigh)),
            self._across_panel(
                lambda row: self._add_to_sum(self.features.extent, row, build.load(totals, row))
            ),
        )

    def _store_panel(self) -> Stmt:
        attention, row = self.attention, self.row.var
        peak, lines = self._peak(row), (self.features.var, self.features.extent)
        weighted, total = (spoil(self._sum(line, row), peak, attention.keys) for line in lines)
        result = substitute(
            self._localize(attention.result),
            {attention.weighted: weighted, attention.total: total, attention.peak: peak},
        )
        # Computed along the lanes in which the sums lie, and only then turned.
        if axes_used_by([self.features], *find(self._localize(attention.result), BufferLoad)) or (
            attention.target.dtype != attention.dtype
        ):
            return self._copy([self.row, self.features], self._localize(attention.target), result)
        cell = self._sum(self.features.var, row)
        return sequence(
            self._copy([self.features, self.row], cell, result),
            self._copy([self.row, self.features], self._localize(attention.target), cell),
        )
