"""Reductions that are not contractions: sums, maxima, matrix-vector products, pools and stencils."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import Buffer, BufferLoad
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.stmt import AllocBuffer, Bind, Stmt, sequence
from tvmscript_tx.ir.traversal import find, substitute, with_fresh_definitions
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.layout import (
    merge_axes,
    reorder_reduce_axes,
    split_axis,
    split_divided_axes,
    stride,
)
from tvmscript_tx.tir.autoschedule.loops import (
    TASK_CYCLES,
    Lanes,
    assign,
    cycles,
    distribute,
    lanes_for,
    local_array,
    serial_loops,
    strip_mine,
    unrolled_loop,
    vector_loop,
)
from tvmscript_tx.tir.autoschedule.precomputation import is_no_larger, lay_out_along
from tvmscript_tx.tir.autoschedule.stage import (
    Axis,
    Reduction,
    Stage,
    assume_ranges,
    axes_used_by,
    count,
    estimate,
    identity,
    points,
    row_major,
)
from tvmscript_tx.tir.autoschedule.summation import CHAIN, Carries, carry, split_into_chains

FEW_RESULTS = 1 << 14
"""Where their number is symbolic, the most results for which there are partial results."""

_ACCUMULATORS = 4  # Vectors in flight: enough to hide the latency of an addition.
_PARTS = 32  # Of a long reduction. It is a constant so that the bits of a sum do not depend on the threads.
_UNROLLED_TERMS = 16
_MOST_ROWS = 28
_SCALAR_SUMS = 8  # In flight.
_STREAMS = 4  # Rows that are reduced together, to keep the memory busy and share what they have in common.
_LONG_ROW = 256
_COLUMN_BYTES = 8192
_ROWS_AT_ONCE = 4
_STREAMED_CHAIN = 2 * CHAIN  # A carry costs more where the accumulators are in memory.
_SHUFFLING = {2: 0.3, 3: 0.6, 4: 0.8}  # What these strides cost, next to a gather.


def prepare_reduction(stage: Stage, context: Context) -> Stage:
    """The stage with its reduce axes in memory order, where it is free to choose, and merged."""
    reduction = _reduction(stage)
    stage = split_divided_axes(stage, context.facts, next(reversed(stage.axes), None), _width(stage, context))
    if not reduction.ordered and not axes_used_by(stage.all_axes, *(axis.extent for axis in stage.all_axes)):
        stage = reorder_reduce_axes(stage, _reduction(stage).term, context.facts)
    return merge_axes(_lay_out_weights(stage, context), context.facts)


def _lay_out_weights(stage: Stage, context: Context) -> Stage:
    """Where the data lies along the results, as channels do under a window, so will the weights."""
    if not stage.axes or not context.weights.storages:
        return stage
    last, facts = stage.axes[-1], assume_ranges(context.facts, stage.all_axes)
    steps = {load: stride(load, last, facts) for load in find(_reduction(stage).term, BufferLoad)}
    if 1 not in steps.values():
        return stage
    across = (load for load, step in steps.items() if step > 1 and is_no_larger(load, stage.all_axes))
    copies = {load: lay_out_along(last, load, stage, context) for load in across}
    return stage.map_operands(lambda each: substitute(each, copies))


def vector_axis(stage: Stage, context: Context) -> Axis | None:
    """The axis along which the terms cost least as vectors."""
    reduction, width = _reduction(stage), _width(stage, context)
    facts, terms = assume_ranges(context.facts, stage.all_axes), points(reduction.axes)

    def gather_cost(axis: Axis) -> float:
        strides = [stride(load, axis, facts) for load in find(reduction.term, BufferLoad)]
        return sum(width * _SHUFFLING.get(step, 1) for step in strides if step not in (0, 1))

    def cost(axis: Axis) -> float:
        vector = cycles(reduction.term) + 1 + gather_cost(axis)
        if axis in stage.axes and terms > _LONG_ROW:  # Each addition waits for the one before it.
            vector = max(vector, _ACCUMULATORS / -(-axis.estimate // width))
        each = vector * -(-axis.estimate // width) / axis.estimate
        if axis in reduction.axes:
            return each + (10 + cycles(stage.value)) / terms
        return each + (1 if stride(stage.target, axis, facts) == 1 else width) / width / terms

    fixed = axes_used_by(stage.axes, *(axis.extent for axis in reduction.axes))
    candidates = [
        *(a for a in reversed(stage.axes) if a not in fixed),
        *(() if reduction.ordered else reduction.axes[-1:]),
    ]
    best = min(candidates, key=cost, default=None)
    if best is None or best not in stage.axes or terms <= _UNROLLED_TERMS:
        return best
    is_wasteful = gather_cost(best) > 0 or 2 * best.estimate <= width
    return None if is_wasteful and cost(best) > max(1, (cycles(reduction.term) - 1) / 2) else best


def rfactor(stage: Stage, context: Context) -> tuple[Buffer, Stage, Stage] | None:
    """For a long reduction with few results: a buffer of partial results, their stage, and their join."""
    reduction, axis = _reduction(stage), vector_axis(stage, context)
    if reduction.ordered or reduction.combine is None or not reduction.axes or axis is None:
        return None
    units = points(stage.axes) // (
        min(axis.estimate, _COLUMN_BYTES // reduction.accumulator.dtype.bytes) if axis in stage.axes else 1
    )
    first, width = reduction.axes[0], _width(stage, context)
    is_long = points(stage.all_axes) // width >= 4 * TASK_CYCLES or (first.size is None and not stage.axes)
    if units >= 8 or not is_long or points(reduction.axes) < 8 * _PARTS:
        return None
    step = width * _ACCUMULATORS if first == axis else 1
    least = -(-TASK_CYCLES * width // 2 // (points(stage.all_axes) // first.estimate))
    length = build.mul(build.ceildiv(build.maximum(build.ceildiv(first.extent, _PARTS), least), step), step)
    cut = split_axis(first, length, max(least, first.estimate // _PARTS))
    axes = (cut.outer, *stage.axes)
    size = (cut.outer.size or _PARTS) * (build.constant(count(stage.axes)) or FEW_RESULTS)
    accumulators = build.new_buffer(f"{stage.name}_parts", [size], reduction.accumulator.dtype)
    part = reduction._replace(
        axes=(cut.inner, *reduction.axes[1:]),
        init=identity(reduction.combine, reduction.accumulator.dtype),
        term=substitute(reduction.term, {first.var: cut.value}),
    )
    parts = stage._replace(
        axes=axes,
        target=build.load(accumulators, row_major(axes)),
        value=reduction.accumulator,
        reduction=part,
    )
    joined = reduction._replace(axes=(cut.outer,), term=parts.target, ordered=True)
    return accumulators, parts, stage._replace(reduction=joined)


def schedule_reduction(stage: Stage, context: Context) -> tuple[Stmt, str]:
    """The loops of a prepared stage, and what was done."""
    reduction, axis, width = _reduction(stage), vector_axis(stage, context), _width(stage, context)
    varying = axes_used_by(stage.axes, *(each.extent for each in reduction.axes))
    lengths = (
        each.estimate if axes_used_by(varying, each.extent) else each.extent for each in reduction.axes
    )
    work = build.product([cycles(reduction.term) + 1, *lengths])
    if axis is not None and axis in stage.axes:
        streams = _streams(stage, axis, context)
        size = _COLUMN_BYTES // reduction.accumulator.dtype.bytes if streams else 64 * width
        outer = [each for each in stage.axes if each != axis]
        if context.may_fork and points(outer) < context.target.cores:
            step = _ACCUMULATORS * width
            size = min(size, -(-axis.estimate // (context.target.cores * step)) * step)
        cut = split_axis(axis, size)
        work = build.floordiv(build.mul(work, build.minimum(axis.extent, size)), width)
        stage, outer = stage.replace_axis(axis, [cut.inner], cut.value), [*outer, cut.outer]
        carries, chain = split_into_chains(_reduction(stage), _STREAMED_CHAIN if streams else CHAIN)
        stage = stage._replace(reduction=chain)
        if streams:
            body = _reduce_by_rows(stage, carries, cut.inner, width, size)
        else:
            body = _reduce_in_registers(stage, carries, cut.inner, width)
        how = f"vectors of {width} results, accumulated " + ("row by row" if streams else "in registers")
    else:
        together = _SCALAR_SUMS if axis is None else _STREAMS if points(reduction.axes) >= _LONG_ROW else 1
        if not stage.axes or stage.axes[-1] in varying or stage.axes[-1].estimate < 2 * together:
            together = 1
        carries, chain = split_into_chains(reduction, CHAIN, 1 if axis is None else 2 * width)
        code = (
            partial(_reduce_in_order, carries)
            if axis is None
            else partial(_reduce_along_terms, carries, width)
        )
        outer, body = _unroll_and_jam(stage._replace(reduction=chain), together, code)
        work = build.floordiv(build.mul(work, together), 1 if axis is None else width)
        how = (
            "reduced in the order written"
            if axis is None
            else f"reduced in vectors of {width} along its terms"
        )
    nest, parallel = distribute(outer, build.add(work, 10), body, context)
    return nest, how + ", in parallel" * parallel


def _unroll_and_jam(
    stage: Stage, together: int, code: Callable[[list[Stage]], Stmt]
) -> tuple[list[Axis], Stmt]:
    """The outer axes and the body, with `code` given neighbouring results to interleave."""
    if together == 1:
        return list(stage.axes), code([stage])
    *outer, last = stage.axes
    cut = split_axis(last, together)
    first = build.mul(cut.outer.var, together)
    whole = code([stage.substitute({last.var: build.add(first, each)}) for each in range(together)])
    if cut.inner.size is None:
        rest = serial_loops([cut.inner], code([stage.substitute({last.var: cut.value})]))
        whole = build.when(
            build.le(build.add(first, together), last.extent), whole, with_fresh_definitions(rest)
        )
    return [*outer, cut.outer], whole


def _reduction(stage: Stage) -> Reduction:
    assert stage.reduction is not None
    return stage.reduction


def _width(stage: Stage, context: Context) -> int:
    return lanes_for(context.target, _reduction(stage).term)


def _streams(stage: Stage, axis: Axis, context: Context) -> bool:
    """Whether the terms are more long rows than the processor can fetch from at once."""
    reduction, facts = _reduction(stage), assume_ranges(context.facts, stage.all_axes)
    steps = {load: stride(load, axis, facts) for load in find(reduction.term, BufferLoad)}
    if axis.estimate < 16 * _width(stage, context) or not set(steps.values()) <= {0, 1}:
        return False
    along = [load for load, step in steps.items() if step]
    apart = [each for each in reduction.axes if any(abs(stride(load, each, facts)) > 16 for load in along)]
    return points(apart) > _MOST_ROWS


def _update(reduction: Reduction, cell: BufferLoad, term: Expr | None = None) -> Stmt:
    return assign(cell, reduction.update(cell, term))


def accumulate(
    starts: dict[BufferLoad, Expr], carries: Carries, updates: Stmt, lanes: Lanes = sequence
) -> Stmt:
    """Declares and starts the accumulators, and leaves their results in them. `updates` runs one chain."""
    declared = sequence(*(AllocBuffer(each.buffer) for each in starts))
    if not carries.axes:
        return sequence(declared, lanes(sequence(*map(assign, starts, starts.values()))), updates)
    sums = {each: each.replace(buffer=each.buffer.replace(name="sums")) for each in starts}
    return sequence(
        declared,
        *(AllocBuffer(each.buffer) for each in sums.values()),
        lanes(sequence(*map(assign, sums.values(), starts.values()), *(assign(each, -0.0) for each in sums))),
        carries.loops(updates, lanes(sequence(*map(carry, sums, sums.values())))),
        lanes(sequence(*(assign(each, build.add(accumulator, each)) for each, accumulator in sums.items()))),
    )


def _reduce_in_order(carries: Carries, stages: list[Stage]) -> Stmt:
    """One scalar accumulator for each result."""
    accumulators = [
        (stage, build.load(local_array("acc", [], _reduction(stage).accumulator))) for stage in stages
    ]
    updates = serial_loops(
        _reduction(stages[0]).axes,
        *(_update(_reduction(stage), accumulator) for stage, accumulator in accumulators),
    )
    return sequence(
        accumulate(
            {accumulator: _reduction(stage).init for stage, accumulator in accumulators}, carries, updates
        ),
        *(stage.store(accumulator) for stage, accumulator in accumulators),
    )


def _reduce_along_terms(carries: Carries, width: int, stages: list[Stage]) -> Stmt:
    """For each result, each lane reduces its own share of the terms, and the lanes are then combined."""
    reductions = [_reduction(stage) for stage in stages]
    first, wide = reductions[0], width * (_ACCUMULATORS if len(stages) == 1 else 2)
    *outer, axis = first.axes
    widths = [wide, width] if axis.estimate >= 2 * wide else [width]
    accumulators = [{each: local_array("acc", [each], first.accumulator) for each in widths} for _ in stages]
    assert first.combine is not None
    start = identity(first.combine, first.accumulator.dtype)
    starts = {load_vector(buffer): start for own in accumulators for buffer in own.values()}

    def step(lanes: Lanes, lane: Var, each: int) -> Stmt:
        pairs = zip(reductions, accumulators, strict=True)
        return lanes(sequence(*(_update(reduction, build.load(own[each], lane)) for reduction, own in pairs)))

    steps = [
        accumulate(starts, carries, serial_loops(outer, strip_mine(axis, widths, step, exact_tail=False)))
    ]
    for stage, reduction, own in zip(stages, reductions, accumulators, strict=True):
        halvings, value = combine_lanes(load_vector(own[widths[0]]), first.combine, own)
        accumulator = first.accumulator.replace()
        steps += [
            *halvings,
            Bind(first.combine(reduction.init, value), accumulator),
            stage.store(accumulator),
        ]
    return with_fresh_definitions(sequence(*steps))


def combine_lanes(
    value: Expr, combine: type[e.Binary], narrower: dict[int, Buffer]
) -> tuple[list[Stmt], Expr]:
    """Bindings, and then all lanes of `value` combined. A `narrower` accumulator joins on the way."""
    steps: list[Stmt] = []
    while (lanes := value.dtype.lanes) > 1:
        steps.append(Bind(value, var := build.variable("lanes", value.dtype)))
        halves = (range(lanes // 2), range(lanes // 2, lanes))
        value = combine(*(e.Shuffle((var,), tuple(map(build.as_expr, half))) for half in halves))
        if lanes // 2 in narrower:
            value = combine(value, load_vector(narrower[lanes // 2]))
    return steps, value


def load_vector(buffer: Buffer) -> BufferLoad:
    return build.load(buffer, e.Ramp(build.as_expr(0), build.as_expr(1), estimate(buffer.shape[0])))


def _reduce_in_registers(stage: Stage, carries: Carries, axis: Axis, width: int) -> Stmt:
    """A few vectors of results at a time, each from its first value to its store."""
    reduction = _reduction(stage)
    rolled = list(reduction.axes)
    flat: list[Axis] = []
    while rolled and rolled[-1].size and points([rolled[-1], *flat]) <= _UNROLLED_TERMS:
        flat.insert(0, rolled.pop())

    def step(lanes: Lanes, lane: Var, each: int) -> Stmt:
        accumulator = build.load(local_array("acc", [each], reduction.accumulator), lane)
        update = lanes(_update(reduction, accumulator))
        for inner in reversed(flat):
            update = unrolled_loop(inner, update)
        accumulation = accumulate({accumulator: reduction.init}, carries, serial_loops(rolled, update), lanes)
        return sequence(accumulation, lanes(stage.store(accumulator)))

    # The processor overlaps short chains of additions by itself.
    is_long = bool(rolled or carries.axes)
    widths = [width * _ACCUMULATORS, width] if is_long else [width]
    return strip_mine(axis, widths, step, exact_tail=not is_long)


def _reduce_by_rows(stage: Stage, carries: Carries, axis: Axis, width: int, size: int) -> Stmt:
    """A block of results that stays in the cache while whole rows of terms stream past, a few at once."""
    reduction = _reduction(stage)
    accumulator = build.load(local_array("acc", [size], reduction.accumulator), axis.var)
    *outer, rows = reduction.axes
    groups = Axis.new(rows.var.name, build.floordiv(rows.extent, _ROWS_AT_ONCE))
    first = build.mul(groups.var, _ROWS_AT_ONCE)
    terms = [substitute(reduction.term, {rows.var: build.add(first, row)}) for row in range(_ROWS_AT_ONCE)]
    one_row = vector_loop(axis, width, _update(reduction, accumulator))
    left_over = build.loop(rows.var, rows.extent, one_row, start=build.mul(groups.extent, _ROWS_AT_ONCE))
    lanes = partial(vector_loop, axis, width)
    several_rows = lanes(sequence(*(_update(reduction, accumulator, term) for term in terms)))
    updates = serial_loops(outer, serial_loops([groups], several_rows), left_over)
    return sequence(
        accumulate({accumulator: reduction.init}, carries, updates, lanes), lanes(stage.store(accumulator))
    )
