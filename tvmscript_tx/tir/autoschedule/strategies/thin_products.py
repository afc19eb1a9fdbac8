"""Products of a few rows and a matrix that is read in place, once, and decoded in registers.

Packing such a matrix would cost as much as the product. A task owns a block of columns, sums into a small
buffer, and stores that through the stage's epilogue. Rows past the edge repeat the last one.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from tvmscript_tx.ir import build
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.expr import Expr, FloorDiv, Var
from tvmscript_tx.ir.stmt import AllocBuffer, Bind, Stmt, sequence
from tvmscript_tx.ir.traversal import find, substitute, with_fresh_definitions
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.decoding import simplify_positions
from tvmscript_tx.tir.autoschedule.layout import AxisSplit, simplify_stage, split_axis, stride
from tvmscript_tx.tir.autoschedule.loops import (
    assign,
    distribute,
    local_array,
    serial_loops,
    unrolled_loop,
    vector_loop,
    vectorized_loop,
)
from tvmscript_tx.tir.autoschedule.stage import (
    Axis,
    Stage,
    assume_ranges,
    axes_used_by,
    count,
    identity,
    points,
    row_major,
)
from tvmscript_tx.tir.autoschedule.strategies.elementwise import schedule_elementwise
from tvmscript_tx.tir.autoschedule.strategies.prefetching import is_large
from tvmscript_tx.tir.autoschedule.strategies.reductions import accumulate, combine_lanes, load_vector
from tvmscript_tx.tir.autoschedule.strategies.thin_tiling import ThinTiling
from tvmscript_tx.tir.autoschedule.summation import carry, is_free_sum, split_into_chains

_CHAIN = 256  # Additions in a row, as in a contraction.
_LARGEST_COPY = 16 << 20  # Bytes.
_DOT_COLUMNS = 24  # Of a task: whole tiles of any width, and whole vectors for the epilogue.
_DECODED_ROWS = 8  # At a step down the matrix, so that each shift of a word is a constant.
_STREAMS = 8  # Rows of a large matrix that are read side by side. More would evict one another.


def schedule_thin_product(tiling: ThinTiling, context: Context) -> tuple[Stmt, str]:
    """The loops, and what was done. The product has no more rows than its axis estimates."""
    task = (_DotTask if tiling.along_terms else _BroadcastTask)(tiling, context)
    body = task.body()
    nest, parallel = distribute(task.outer, task.work(), body, context)
    width = tiling.width * (1 if tiling.along_terms else tiling.lanes.length)
    how = f"thin product in {tiling.height}x{width} tiles, its matrix "
    how += "decoded in registers" if tiling.product.is_encoded else "read in place"
    return sequence(*task.ahead, nest), how + ", in parallel" * parallel


class _Task:
    """The code for one batch and block of columns."""

    def __init__(self, tiling: ThinTiling, context: Context, block_size: int) -> None:
        product = self.product = tiling.product
        self.tiling, self.reduction, self.context = tiling, product.reduction, context
        self.block, self.block_size = split_axis(product.columns, block_size), block_size
        self.outer = [*product.stage.axes[:-2], self.block.outer]
        self.tiles = Axis.new("tile", build.ceildiv(product.rows.extent, tiling.height))
        self.lane = Axis.new("lane", tiling.lanes.length)
        height = -(-product.rows.estimate // tiling.height) * tiling.height
        self.results = local_array("results", [height * block_size], self.reduction.accumulator)
        self.ahead: list[Stmt] = []
        """What runs once, before all tasks."""

    def body(self) -> Stmt:
        raise NotImplementedError

    def work(self) -> Expr:
        product = self.product
        columns = build.minimum(product.columns.extent, self.block_size)
        updates = build.product([build.add(product.rows.extent, 2), columns, product.terms.extent])
        return build.floordiv(updates, 2 * self.tiling.lanes.length)

    def _result(self, row: Expr, column: Expr) -> BufferLoad:
        return build.load(self.results, build.add(build.mul(row, self.block_size), column))

    def _tile_rows(self) -> tuple[list[Expr], list[Expr], list[Stmt]]:
        """For each line of a tile, its row of the results and the row that it reads."""
        first = build.mul(self.tiles.var, self.tiling.height)
        lines = [build.add(first, line) for line in range(self.tiling.height)]
        return lines, *_clamp(lines, self.product.rows, self.tiling.height)

    def _copy(self, target: BufferLoad, value: Expr) -> Stmt:
        """Stores `value` at each of the task's results."""
        context, axes = self.context.inside(self.outer), (self.product.rows, self.block.inner)
        stage = Stage(self.product.stage.name, axes, target, value, span=self.product.stage.span)
        stage = simplify_stage(stage.substitute({self.product.columns.var: self.block.value}), context.facts)
        return with_fresh_definitions(schedule_elementwise(stage, context)[0])

    def _finish(self, result: Expr) -> Stmt:
        stage = self.product.stage
        return self._copy(stage.target, substitute(stage.value, {self.reduction.accumulator: result}))

    def _pack_rows(self, terms: Sequence[Axis], place: Expr, suits: Callable[[BufferLoad], bool]) -> Expr:
        """The term at `place`, which runs over `terms`. An operand is copied unless it `suits`."""
        product = self.product
        copies: dict[Expr, Expr] = {product.terms.var: place}
        for operand in product.row_operands():
            axes = (*axes_used_by(product.stage.axes, operand), *terms)
            is_bounded = all(axis.size or axis == product.rows for axis in axes)
            is_small = is_bounded and points(axes) * operand.dtype.bytes <= _LARGEST_COPY
            if not is_small or (isinstance(operand, BufferLoad) and suits(operand)):
                continue
            buffer = build.new_buffer(f"{product.stage.name}_rows", [points(axes)], operand.dtype)
            element = copies[operand] = build.load(buffer, row_major(axes))
            value = substitute(operand, {product.terms.var: place})
            producer = Stage(buffer.name, axes, element, value, span=product.stage.span)
            fill = schedule_elementwise(simplify_stage(producer, self.context.facts), self.context)[0]
            has_results = build.gt(count(product.stage.axes), 0)
            self.ahead += [AllocBuffer(buffer), build.when(has_results, with_fresh_definitions(fill))]
        return substitute(self.reduction.term, copies)


def _clamp(positions: list[Expr], axis: Axis, unit: int) -> tuple[list[Expr], list[Stmt]]:
    """The positions in a tile of `unit`, with those past the end of `axis` at its last, and their names."""
    if unit == 1 or (axis.size is not None and axis.size % unit == 0):
        return positions, []
    names = [build.variable(axis.var.name) for _ in positions]
    last = build.sub(axis.extent, 1)
    return [*names], [Bind(build.minimum(at, last), var) for at, var in zip(positions, names, strict=True)]


class _DotTask(_Task):
    """Each column's terms lie together. An accumulator holds parts of one result, added up at the end."""

    def __init__(self, tiling: ThinTiling, context: Context) -> None:
        super().__init__(tiling, context, _DOT_COLUMNS)
        lanes = tiling.lanes
        self.vectors = tiling.product.vectors_in_step(lanes)
        self.step = self.vectors * lanes.length
        self.steps = Axis.new("step", build.floordiv(tiling.product.terms.extent, self.step))

    def body(self) -> Stmt:
        product, tiling, reduction = self.product, self.tiling, self.reduction
        assert reduction.combine is not None
        panels = Axis.new("panel", build.ceildiv(self.block.inner.extent, tiling.width))
        own = [build.add(build.mul(panels.var, tiling.width), each) for each in range(tiling.width)]
        wanted = [substitute(self.block.value, {self.block.inner.var: each}) for each in own]
        columns, column_names = _clamp(wanted, product.columns, tiling.width)
        lines, rows, row_names = self._tile_rows()
        pairs = [(line, each) for line in range(tiling.height) for each in range(tiling.width)]
        if tiling.width > tiling.height:  # The shorter side's operands stay in registers.
            pairs.sort(key=lambda pair: pair[1])
        places: list[dict[Var, Expr]] = [
            {product.rows.var: rows[line], product.columns.var: columns[each]} for line, each in pairs
        ]
        results = [self._result(lines[line], own[each]) for line, each in pairs]
        tile = sequence(*row_names, self._sum_vectors(places, results))
        nest = serial_loops([panels], *column_names, serial_loops([self.tiles], tile))
        result = self._result(product.rows.var, self.block.inner.var)
        finish = self._finish(reduction.combine(reduction.init, result))
        return sequence(AllocBuffer(self.results), nest, self._add_last_terms(result), finish)

    def _sum_vectors(self, places: list[dict[Var, Expr]], results: list[BufferLoad]) -> Stmt:
        reduction, lane = self.reduction, self.lane
        assert reduction.combine is not None
        cells = [local_array("acc", [lane.extent], reduction.accumulator) for _ in places]
        updates, loop = [], reduction._replace(axes=(self.steps,), term=self.steps.var)
        carries, chain = split_into_chains(loop, _CHAIN // self.vectors)
        for term in self._vector_terms():
            for cell, place in zip(cells, places, strict=True):
                accumulator = build.load(cell, lane.var)
                own = substitute(term, {**place, self.steps.var: chain.term})
                updates.append(assign(accumulator, reduction.update(accumulator, own)))
        vectors = (updates[at : at + len(cells)] for at in range(0, len(updates), len(cells)))
        step = (with_fresh_definitions(vectorized_loop(lane, *each)) for each in vectors)
        start = identity(reduction.combine, reduction.accumulator.dtype)
        code = [
            accumulate({load_vector(each): start for each in cells}, carries, serial_loops(chain.axes, *step))
        ]
        for cell, result in zip(cells, results, strict=True):
            steps, total = combine_lanes(load_vector(cell), reduction.combine, {})
            code += [*steps, assign(result, total)]
        return sequence(*code)

    def _vector_terms(self) -> list[Expr]:
        """The term for each vector of a step."""
        product, lanes = self.product, self.tiling.lanes
        vector = Axis.new("vector", self.vectors)
        axes = (self.steps, vector, self.lane)
        facts = assume_ranges(self.context.facts, (*product.stage.all_axes, *axes))
        place = build.add(build.mul(self.steps.var, self.step), lanes.position(vector.var, self.lane.var))
        term = self._pack_rows(
            axes, place, lambda load: stride(load, product.terms, facts) * lanes.spacing == 1
        )
        return [
            simplify_positions(substitute(term, {vector.var: build.const(each, INT64)}), facts)
            for each in range(self.vectors)
        ]

    def _add_last_terms(self, result: BufferLoad) -> Stmt:
        """Those that fill no whole step."""
        terms, reduction = self.product.terms, self.reduction
        rest = Axis.new(terms.var.name, build.floormod(terms.extent, self.step))
        if rest.size == 0:
            return sequence()
        place = {
            terms.var: build.add(build.mul(self.steps.extent, self.step), rest.var),
            self.product.columns.var: self.block.value,
        }
        update = assign(result, reduction.update(result, substitute(reduction.term, place)))
        return with_fresh_definitions(serial_loops([self.product.rows, rest, self.block.inner], update))


class _BroadcastTask(_Task):
    """Each term's columns lie together. A few rows of the matrix at a time stream past the results."""

    def __init__(self, tiling: ThinTiling, context: Context) -> None:
        product, target = tiling.product, context.target
        self.width = tiling.width * tiling.lanes.length
        room = target.l2 // 8 // (product.rows.estimate * product.reduction.accumulator.dtype.bytes)
        panels = -(-product.columns.estimate // self.width)
        wanted = -(-target.cores // points(product.stage.axes[:-2])) if context.may_fork else 1
        blocks = -(-panels // max(room // self.width, 4))
        blocks = -(-blocks // wanted) * wanted
        super().__init__(tiling, context, -(-panels // blocks) * self.width)
        term = product.reduction.term
        runs = sum(load.buffer is product.matrix.buffer for load in find(term, BufferLoad))
        is_packed = any(axes_used_by([product.terms], each) for each in find(term, FloorDiv))
        self.unrolled = Axis.new("row", _DECODED_ROWS if is_packed else 1)
        self.steps = Axis.new("step", build.floordiv(product.terms.extent, self.unrolled.extent))
        self.depth = _STREAMS // runs if is_large(product.matrix.buffer, context) else _CHAIN

    def body(self) -> Stmt:
        product, reduction = self.product, self.reduction
        result = self._result(product.rows.var, self._slot(self.block.inner.var))
        per_step = self.unrolled.estimate
        chains = split_axis(self.steps, _CHAIN // per_step)
        passes = split_axis(chains.inner, max(1, self.depth // per_step))
        passes = passes._replace(value=substitute(chains.value, {chains.inner.var: passes.value}))
        chain = serial_loops([passes.outer], self._whole_panels(passes), self._last_columns(passes))
        start, last = self._copy(result, reduction.init), self._last_terms()
        if not is_free_sum(reduction) or chains.outer.size == 1:
            nest = serial_loops([chains.outer], chain)
            return sequence(AllocBuffer(self.results), start, nest, last, self._finish(result))
        sums, slot = self.results.replace(name="sums"), Axis.new("slot", self.block_size)
        partial = self._result(product.rows.var, slot.var)

        def each_slot(*body: Stmt) -> Stmt:
            row = vector_loop(slot, self.lane.estimate, sequence(*body))
            return with_fresh_definitions(serial_loops([product.rows], row))

        total = partial.replace(buffer=sums)
        return sequence(
            AllocBuffer(self.results),
            AllocBuffer(sums),
            each_slot(assign(partial, 0)),  # Slots past the last column must hold no slow subnormal.
            start,
            each_slot(assign(total, partial), assign(partial, -0.0)),
            serial_loops([chains.outer], chain, each_slot(carry(partial, total))),
            last,
            self._finish(build.add(result.replace(buffer=sums), result)),
        )

    def _slot(self, column: Expr) -> Expr:
        """Where a column of the block is among the results, which hold each vector's lanes together."""
        lanes, spacing = self.tiling.lanes
        if spacing == 1:
            return column
        group, within = build.floordiv(column, lanes * spacing), build.floormod(column, lanes * spacing)
        vector = build.add(build.mul(group, spacing), build.floormod(column, spacing))
        return build.add(build.mul(vector, lanes), build.floordiv(within, spacing))

    def _whole_panels(self, passes: AxisSplit) -> Stmt:
        product, tiling, reduction, lane = self.product, self.tiling, self.reduction, self.lane
        panels = Axis.new("panel", build.floordiv(self.block.inner.extent, self.width))
        first = build.mul(panels.var, self.width)
        place = row_major([self.steps, self.unrolled])
        term = self._pack_rows([self.steps, self.unrolled], place, lambda _: True)
        axes = (*product.stage.all_axes, self.block.outer, panels, lane, self.steps, self.unrolled)
        facts = assume_ranges(self.context.facts, axes)

        def column(vector: int, at: Expr) -> Mapping[Var, Expr]:
            inner = build.add(first, tiling.lanes.position(vector, at))
            return {product.columns.var: substitute(self.block.value, {self.block.inner.var: inner})}

        terms = [
            simplify_positions(substitute(term, column(v, lane.var)), facts) for v in range(tiling.width)
        ]
        lines, rows, declared = self._tile_rows()
        starts, updates, ends = [], [], []
        for line, row in zip(lines, rows, strict=True):
            for vector, own in enumerate(terms):
                accumulator = build.load(local_array("acc", [lane.extent], reduction.accumulator), lane.var)
                result = self._result(line, build.total([first, vector * lane.estimate, lane.var]))
                own = substitute(own, {product.rows.var: row, self.steps.var: passes.value})
                declared.append(AllocBuffer(accumulator.buffer))
                starts.append(assign(accumulator, result))
                updates.append(assign(accumulator, reduction.update(accumulator, own)))
                ends.append(assign(result, accumulator))
        start, update, end = (
            with_fresh_definitions(vectorized_loop(lane, *each)) for each in (starts, updates, ends)
        )
        steps = serial_loops([passes.inner], unrolled_loop(self.unrolled, update))
        return serial_loops([panels, self.tiles], *declared, start, steps, end)

    def _last_columns(self, passes: AxisSplit) -> Stmt:
        """Those that fill no whole panel."""
        size, length = self.product.columns.size, self.block.inner.extent
        if size is not None and size % self.width == 0:
            return sequence()
        rest = Axis.new("column", build.floormod(length, self.width))
        term = build.add(build.mul(passes.value, self.unrolled.extent), self.unrolled.var)
        loops = self._update_results(
            [passes.inner, self.unrolled], term, rest, build.sub(length, rest.extent)
        )
        return build.when(build.gt(rest.extent, 0), loops)

    def _last_terms(self) -> Stmt:
        """Those that fill no whole step."""
        extent, per_step = self.product.terms.extent, self.unrolled.estimate
        rest = Axis.new("term", build.floormod(extent, per_step) if per_step > 1 else 0)
        term = build.add(build.sub(extent, rest.extent), rest.var)
        return sequence() if rest.size == 0 else self._update_results([rest], term, self.block.inner, 0)

    def _update_results(self, terms: Sequence[Axis], term: Expr, columns: Axis, first: Expr | int) -> Stmt:
        """Adds some terms to some of the results, in memory."""
        product, column = self.product, build.add(first, columns.var)
        result = self._result(product.rows.var, self._slot(column))
        place = {
            product.terms.var: term,
            product.columns.var: substitute(self.block.value, {self.block.inner.var: column}),
        }
        update = assign(result, self.reduction.update(result, substitute(self.reduction.term, place)))
        row = (
            serial_loops([columns], update)
            if product.is_encoded
            else vector_loop(columns, self.lane.estimate, update)
        )
        return with_fresh_definitions(serial_loops([*terms, product.rows], row))
