"""The step that takes the filling of a border out of a block that pads."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import READ, WRITE, whole_axis
from tvmscript_tx.analysis.arithmetic import Facts, conjuncts, has_effect
from tvmscript_tx.analysis.polynomial import Polynomial
from tvmscript_tx.analysis.queries import defined_in, is_pure, trip_count, variables_in
from tvmscript_tx.ir import build
from tvmscript_tx.ir.traversal import with_fresh_definitions
from tvmscript_tx.tir.schedule.bindings import bindings_of
from tvmscript_tx.tir.schedule.blocks import check_complete_block
from tvmscript_tx.tir.schedule.boxes import contains, nest, predicate_of
from tvmscript_tx.tir.schedule.cursor import BlockCursor, Edit, LoopCursor
from tvmscript_tx.tir.schedule.errors import ScheduleError
from tvmscript_tx.tir.schedule.indexing import simplify_accesses
from tvmscript_tx.tir.schedule.instruction import instruction
from tvmscript_tx.tir.schedule.inverses import axis_loops
from tvmscript_tx.tir.schedule.scopes import BlockScope, edit, shared_loops, variables_of
from tvmscript_tx.tir.schedule.sweeps import one_instance, sweeps


@instruction("DecomposePadding", "block", "loop")
def decompose_padding(block: BlockCursor, loop: LoopCursor) -> Edit:
    """Make two blocks of `out = T.if_then_else(inside, value, constant)`.

    One fills `out` with the constant, before `loop`. The other stores the value, and runs only inside.
    """
    stmt, store, scope = block.stmt, block.stmt.body, BlockScope(block)
    if not isinstance(store, ir.BufferStore) or not isinstance(choice := store.value, ir.Choice):
        raise ScheduleError(f"{block} is not one store of a `T.if_then_else`", stmt)
    if not isinstance(choice.false_value, ir.IntImm | ir.FloatImm) or has_effect(store):
        raise ScheduleError(f"{block} does not pad with a constant, or it has an effect", store)
    depth = _check_fill_moves(block, loop, store, choice.condition)
    if one_instance(block)[1].proves(choice.condition):
        raise ScheduleError(f"{block} has no padding: its condition always holds", store)
    loops = [each.stmt for each in block.loops]
    fill = stmt.replace(name=f"{stmt.name}_pad_const", body=store.replace(value=choice.false_value), reads=())
    fill = _drop_units(fill.replace(identity=None), loops[:depth])
    plain = [each.replace(kind=ir.ForKind.SERIAL, thread=None, annotations={}) for each in loops[depth:]]
    own = len(loops)  # The loops from here on hold only the block.
    while own > depth and loops[own - 1].body is (*loops, stmt)[own]:
        own -= 1
    inside = _narrow(block, stmt.replace(body=store.replace(value=choice.true_value)), choice.condition, own)
    rest = edit(loop.stmt, {(*loops, stmt)[own]: inside})
    return Edit(
        scope.rebuild(
            edit(scope.body, {loop.stmt: ir.sequence(with_fresh_definitions(nest(plain, fill)), rest)})
        ),
        fill,
    )


def _check_fill_moves(block: BlockCursor, loop: LoopCursor, store: ir.BufferStore, condition: ir.Expr) -> int:
    """Nothing can tell that the block's elements are filled before `loop`, whose depth this gives."""
    stmt, scope, depth = block.stmt, BlockScope(block), len(loop.loops)
    if not any(each.stmt is loop.stmt for each in block.loops):
        raise ScheduleError(f"{loop} is not around {block}", loop.stmt)
    check_complete_block(block)
    scope.check_movable(block)
    route = block.ancestors[len(loop.ancestors) :]
    headers = [each.stmt.replace(body=ir.sequence()) for each in block.loops[depth:]]
    moved = [*headers, *bindings_of(stmt), build.or_true(stmt.predicate), condition, *store.indices]
    unknown = defined_in(loop.stmt) - {each.var for each in (*headers, *axis_loops(stmt))}
    if (
        stmt.init
        or stmt.match_buffers
        or not all(isinstance(each, ir.For | ir.Seq) for each in route)
        or not all(is_pure(each) and unknown.isdisjoint(variables_in(each)) for each in moved)
    ):
        raise ScheduleError(f"where {block} writes is not known before {loop}", stmt)
    [writes] = sweeps([block], store.buffer, WRITE)
    for reader in (each for each in scope.readers(store.buffer) if loop.stmt in each.ancestors):
        fixed = variables_of(shared_loops(block, reader))
        reads = (each.outer_box(fixed) for each in sweeps([reader], store.buffer, READ))
        if not scope.precedes(block, reader) or not all(
            contains(writes.inner_box(fixed), each, reader.facts) for each in reads
        ):
            raise ScheduleError(f"{reader} may see `{store.buffer.name}` filled too early", reader.stmt)
    return depth


def _narrow(block: BlockCursor, stmt: ir.Block, condition: ir.Expr, own: int) -> ir.Stmt:
    """`stmt` in the loops from `own` on, with those and its axes cut to where `condition` holds."""
    facts, around = one_instance(block)[1], [each.stmt for each in block.loops]
    margins = [margin for part in conjuncts(condition) for margin in facts.inequalities(part) or ()]
    loops = {each.var: each for each in around[own:]}
    bounds = {
        var for each in loops.values() for var in variables_in(each.replace(body=ir.sequence())) - {each.var}
    }
    axes, shifts, counts = [], {}, dict[ir.Var, ir.Expr]()
    for axis, whole in zip(stmt.axes, axis_loops(stmt), strict=True):
        start, stop = _clip(whole, margins, facts)
        extent, value = facts.simplify(build.sub(stop, start)), axis.var if axis.value is None else axis.value
        shifts[axis.var] = build.add(axis.var, start)
        loop = loops.get(value) if isinstance(value, ir.Var) and value not in (*bounds, *counts) else None
        if (
            loop
            and loop.step is None
            and facts.equal(loop.start, whole.start)
            and facts.equal(loop.stop, whole.stop)
        ):
            loops[loop.var] = loop.replace(
                start=build.const(0, loop.var.dtype), stop=build.cast(extent, loop.var.dtype)
            )
            counts[loop.var] = build.add(loop.var, build.cast(start, loop.var.dtype))
        axes.append(axis.replace(domain=whole_axis(extent), value=build.sub(value, start)))
    outer = (block.loops[own] if loops else block).facts
    inner = reduce(Facts.with_loop, loops.values(), outer)
    bound = ir.substitute(
        condition, {axis.var: axis.var if axis.value is None else axis.value for axis in stmt.axes}
    )
    parts = [*conjuncts(bound), *conjuncts(build.or_true(stmt.predicate))]
    predicate = predicate_of((ir.substitute(each, counts) for each in parts), inner)
    axes = [
        axis.replace(
            value=inner.simplify(ir.substitute(axis.var if axis.value is None else axis.value, counts))
        )
        for axis in axes
    ]
    new = ir.substitute(stmt.replace(axes=()), shifts).replace(axes=axes, predicate=predicate)
    return nest(list(loops.values()), _drop_units(simplify_accesses(new, inner), around[:own]))


def _clip(axis: ir.For, margins: Sequence[Polynomial], facts: Facts) -> tuple[ir.Expr, ir.Expr]:
    """The start and the stop of the values of an axis for which no margin is negative."""
    first, last, atom = (
        facts.polynomial(axis.start),
        facts.polynomial(axis.stop) - 1,
        Polynomial.atom(axis.var),
    )
    holds = facts.known.is_non_negative
    for margin in margins:
        low, high = atom - margin, margin + atom
        if low.value is not None and holds(low - first):
            first = low
        elif ((high - last).value is not None or high.value is not None) and holds(last - high):
            last = high
    return first.to_expr(axis.var.dtype), (last + 1).to_expr(axis.var.dtype)


def _drop_units(block: ir.Block, loops: Sequence[ir.For]) -> ir.Block:
    """As in TVM, an axis that is bound to one of `loops` with one iteration is bound to its value."""
    units: dict[object, ir.Expr] = {each.var: each.start for each in loops if trip_count(each) == 1}
    return block.replace(axes=[axis.replace(value=units.get(axis.value, axis.value)) for axis in block.axes])
