"""Steps that take a reduction apart: into its start and updates, or into partial results and a total."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import whole_axis
from tvmscript_tx.analysis.arithmetic import conjuncts, has_effect
from tvmscript_tx.analysis.queries import defined_in, is_pure, variables_in
from tvmscript_tx.analysis.regions import accessed_regions
from tvmscript_tx.ir import build
from tvmscript_tx.ir.traversal import free_vars, with_fresh_definitions
from tvmscript_tx.tir.schedule.blocks import axes_of, check_reduction_block, footprint
from tvmscript_tx.tir.schedule.boxes import nest, predicate_of
from tvmscript_tx.tir.schedule.cursor import BlockCursor, Edit, LoopCursor
from tvmscript_tx.tir.schedule.errors import ScheduleError
from tvmscript_tx.tir.schedule.indexing import point_of
from tvmscript_tx.tir.schedule.instruction import instruction
from tvmscript_tx.tir.schedule.reducers import Reduction, match_reduction
from tvmscript_tx.tir.schedule.scopes import (
    BlockScope,
    bound_variables,
    check_independent,
    edit,
    facts_with_terms,
    find_across,
    reduces_whole_domain,
    reducing_loops,
    runs_once,
)

SPATIAL, REDUCE = ir.AxisKind.SPATIAL, ir.AxisKind.REDUCE


@instruction("DecomposeReduction", "block", "loop")
def decompose_reduction(block: BlockCursor, loop: LoopCursor) -> Edit:
    """Make a reduction's `init` a block of its own, just before `loop`."""
    scope, stmt = BlockScope(block), block.stmt
    if not any(each.stmt is loop.stmt for each in block.loops):
        raise ScheduleError(f"{loop} is not one of the loops of {block}", loop.stmt)
    check_reduction_block(block)
    assert stmt.init is not None
    loops, reducing = block.loops[len(loop.loops) :], reducing_loops(block)
    if len(reducing) > len(loops):
        raise ScheduleError(
            f"{reducing[0]} is a reduction loop of {block}, and is around {loop}", reducing[0].stmt
        )
    if not runs_once(block, loops):
        raise ScheduleError(f"{loop} may start a result of {block} more than once", loop.stmt)
    check_independent(block)
    start = _start_block(block, loops)
    _check_hoistable(scope, block, loops, start)
    _check_unread_before_start(scope, block, loops)

    spatial = bound_variables(stmt, SPATIAL)
    kept = [each.stmt for each in loops if each.stmt.var in spatial]
    renamed = {each.var: each.var.replace(name=f"{each.var.name}_init") for each in kept}
    stage = with_fresh_definitions(ir.substitute(nest(kept, start), renamed))
    read = {region.buffer for region in stmt.reads}
    reads = (*(region for region in stmt.writes if region.buffer not in read), *stmt.reads)
    update = stmt.replace(name=f"{stmt.name}_update", init=None, reads=reads)
    changes: dict[ir.Stmt, ir.Stmt] = {loop.stmt: ir.sequence(stage, edit(loop.stmt, {stmt: update}))}
    return Edit(scope.rebuild(edit(scope.body, changes)), start)


def _start_block(block: BlockCursor, loops: Sequence[LoopCursor]) -> ir.Block:
    """A block of the `init`, for where those of `loops` that no spatial axis uses are at their starts."""
    stmt, spatial = block.stmt, bound_variables(block.stmt, SPATIAL)
    assert stmt.init is not None
    starts = _starts([each.stmt for each in loops if each.stmt.var not in spatial])
    at_start = {**starts, **_starts([each.stmt for each in loops])}
    for axis in axes_of(stmt, REDUCE):
        if axis.value is None or not block.facts.equal(
            ir.substitute(axis.value, at_start), axis.domain.start
        ):
            raise ScheduleError(
                f"the reduce axis `{axis.var.name}` does not begin where its domain does", stmt
            )
        starts[axis.var] = axis.domain.start
    used = variables_in(stmt.init)
    if private := [each for each in stmt.alloc_buffers if each in used]:
        raise ScheduleError(
            f"the `init` of {block} uses `{private[0].name}`, which the block allocates", stmt
        )
    start = stmt.replace(
        name=f"{stmt.name}_init",
        axes=axes_of(stmt, SPATIAL),
        predicate=_predicate_at(block, starts),
        alloc_buffers=(),
        match_buffers=[each for each in stmt.match_buffers if each.buffer in used],
        init=None,
        body=stmt.init,
        identity=None,
    )
    start = ir.substitute(start, starts)
    reads = footprint(start.replace(reads=(), writes=())).reads
    return start.replace(reads=[each for each in accessed_regions(start)[0] if each.buffer in reads])


def _starts(loops: Sequence[ir.For]) -> dict[ir.Var, ir.Expr]:
    starts: dict[ir.Var, ir.Expr] = {}
    for loop in loops:
        starts[loop.var] = ir.substitute(loop.start, starts)
    return starts


def _predicate_at(block: BlockCursor, starts: dict[ir.Var, ir.Expr]) -> ir.Expr | None:
    """What is left of the predicate with these values."""
    facts = facts_with_terms(block)
    parts = conjuncts(build.or_true(block.stmt.predicate))
    moved = ((each, ir.substitute(each, starts)) for each in parts)
    return predicate_of((old if new is old else block.facts.simplify(new) for old, new in moved), facts)


def _check_hoistable(
    scope: BlockScope, block: BlockCursor, loops: Sequence[LoopCursor], part: ir.Block
) -> None:
    """`part` of `block` does the same in a copy of `loops` that runs before them."""
    outermost = loops[0].stmt
    for stmt in block.ancestors[len(loops[0].ancestors) :]:
        if not isinstance(stmt, ir.For | ir.Seq):
            raise ScheduleError(f"{block} does not run in every iteration of {loops[0]}", stmt)
    bare = nest([each.stmt for each in loops], part)
    inputs = footprint(bare).reads
    scope.check_plain_flow(inputs, footprint(block.stmt).writes)
    inner = defined_in(outermost)
    for var in free_vars(bare):
        if var in inner:
            raise ScheduleError(f"{block} uses `{var.name}`, which is defined within {loops[0]}", block.stmt)
    for buffer in inputs:
        for writer in scope.writers(buffer):
            if outermost in writer.ancestors and writer.stmt is not block.stmt:
                raise ScheduleError(
                    f"{writer} writes `{buffer.name}` for {block} within {loops[0]}", writer.stmt
                )
    spatial, facts = bound_variables(block.stmt, SPATIAL), facts_with_terms(block)
    for loop in (each for each in loops if each.stmt.var not in spatial):
        if not facts.proves(build.lt(loop.stmt.start, loop.stmt.stop)):
            raise ScheduleError(f"{loop} may have no iterations, and then {block} does not start", loop.stmt)


def _check_unread_before_start(scope: BlockScope, block: BlockCursor, loops: Sequence[LoopCursor]) -> None:
    """No other block within `loops` reads what an accumulator held before its `init`."""
    for buffer in (each for each in footprint(block.stmt).writes if not scope.is_local(each)):
        for reader in scope.readers(buffer):
            if reader.stmt is block.stmt or loops[0].stmt not in reader.ancestors:
                continue
            shared = [each.stmt for each in loops if each.stmt in reader.ancestors]
            spatial = [each.var for each in shared if each.var in bound_variables(block.stmt, SPATIAL)]
            if scope.precedes(reader, block) or find_across(spatial, shared[-1].body, block.facts, [buffer]):
                raise ScheduleError(
                    f"{reader} may read `{buffer.name}` before {block} starts it", reader.stmt
                )


@instruction("RFactor", "loop")
def rfactor(loop: LoopCursor, factor_axis: int) -> Edit:
    """Give each iteration of a reduction loop a partial result, along `factor_axis` of a new buffer.

    A new block computes those, and the old one combines them.
    """
    scope, block = BlockScope(loop), _check_factorable(loop)
    stmt, loops = block.stmt, [each.stmt for each in block.loops]
    reduction = match_reduction(block)
    _check_hoistable(scope, block, block.loops, stmt)
    check_independent(block)
    rank = len(reduction.indices)
    if not -rank - 1 <= factor_axis <= rank:
        raise ScheduleError(f"`factor_axis` must be from {-rank - 1} to {rank}, not {factor_axis}", stmt)
    at = factor_axis % (rank + 1)
    partials = [
        ir.Buffer(
            f"{each.name}.rf",
            ir.BufferType(
                (*each.shape[:at], loop.stmt.stop, *each.shape[at:]), each.dtype, scope=each.ty.scope
            ),
            span=each.span,
        )
        for each in reduction.buffers
    ]
    factor = _axis_of(loop.stmt, SPATIAL)
    indices = (*reduction.indices[:at], factor.var, *reduction.indices[at:])
    first = _partial_block(block, loop.stmt, factor, reduction._replace(buffers=partials, indices=indices))

    reduced = bound_variables(stmt, REDUCE)
    dropped = [each for each in loops if each.var in reduced and each is not loop.stmt]
    terms = [ir.BufferLoad(each, indices) for each in partials]
    second = _with_reduction(stmt, reduction._replace(terms=terms)).replace(
        axes=[factor.replace(kind=REDUCE), *axes_of(stmt, SPATIAL)],
        predicate=_predicate_at(block, _starts(dropped)),
        reads=[point_of(each, indices) for each in partials],
    )
    unwrap = {each.var for each in dropped}
    rest = ir.rewrite(
        loops[0], {ir.For: lambda each: each.body if each.var in unwrap else each}, replacing={stmt: second}
    )
    changes: dict[ir.Stmt, ir.Stmt] = {
        loops[0]: ir.sequence(with_fresh_definitions(nest(loops, first)), rest)
    }
    return Edit(scope.rebuild(edit(scope.body, changes), allocate=partials), first)


def _check_factorable(loop: LoopCursor) -> BlockCursor:
    """The reduction that `loop` belongs to."""
    if len(blocks := loop.child_blocks) != 1:
        raise ScheduleError(f"{loop} must hold one block, and holds {len(blocks)}", loop.stmt)
    [block] = blocks
    check_reduction_block(block)
    spatial, reduced = bound_variables(block.stmt, SPATIAL), bound_variables(block.stmt, REDUCE)
    if loop.stmt.kind is not ir.ForKind.SERIAL:
        raise ScheduleError(f"{loop} is {loop.stmt.kind.value}; factor it before you mark it", loop.stmt)
    if loop.stmt.var in spatial:
        raise ScheduleError(f"{loop} is a spatial loop of {block}, and has nothing to reduce", loop.stmt)
    reducing = reducing_loops(block)
    if loop.stmt.var not in reduced and build.constant(loop.stmt.stop) != 1:
        raise ScheduleError(f"no reduce axis of {block} uses {loop}", loop.stmt)
    inner = defined_in(block.scope_root.stmt.body)
    for each in (*reducing, loop):
        stmt = each.stmt
        if stmt.var in spatial & reduced:
            raise ScheduleError(f"{each} is used by both spatial and reduce axes of {block}", stmt)
        if stmt.body is not block.stmt and not isinstance(stmt.body, ir.For):
            raise ScheduleError(f"{each} holds more than {block}", stmt)
        is_plain = (
            build.constant(stmt.start) == 0 and stmt.step is None and not variables_in(stmt.stop) & inner
        )
        if stmt.var not in spatial and not (is_plain and is_pure(stmt.stop)):
            raise ScheduleError(f"{each} does not count from zero to a fixed end", stmt)
    if not reduces_whole_domain(block):
        raise ScheduleError(f"the loops of {block} may not run each term of its reduction once", block.stmt)
    if has_effect(block.stmt):
        raise ScheduleError(f"{block} makes a call that may have an effect", block.stmt)
    return block


def _axis_of(loop: ir.For, kind: ir.AxisKind) -> ir.BlockAxis:
    return ir.BlockAxis(kind, whole_axis(loop.stop), loop.var, loop.var.replace(name=f"v{loop.var.name}"))


def _partial_block(block: BlockCursor, loop: ir.For, factor: ir.BlockAxis, reduction: Reduction) -> ir.Block:
    """Each reduce axis that uses `loop` gives way to one axis for each of its loops."""
    stmt, loops = block.stmt, {each.stmt.var: each.stmt for each in block.loops}
    axes, axis_vars, values = [factor], {loop.var: factor.var}, {}
    for axis in stmt.axes:
        if axis.kind is SPATIAL or axis.value is None or loop.var not in variables_in(axis.value):
            axes.append(axis)
            continue
        for var in (each for each in free_vars(axis.value) if each in loops and each not in axis_vars):
            axes.append(_axis_of(loops[var], REDUCE))
            axis_vars[var] = axes[-1].var
        values[axis.var] = build.cast(ir.substitute(axis.value, axis_vars), axis.var.dtype)
    written = footprint(stmt).writes
    partial = _with_reduction(stmt, reduction).replace(
        name=f"{stmt.name}_rf",
        axes=axes,
        reads=[each for each in stmt.reads if each.buffer not in written],
        identity=None,
    )
    if not axes_of(partial, REDUCE):
        pairs = zip(reduction.buffers, reduction.terms, strict=True)
        stores = (ir.BufferStore(buffer, reduction.indices, term, span=stmt.span) for buffer, term in pairs)
        partial = partial.replace(init=None, body=ir.sequence(*stores))
    return ir.substitute(partial, values)


def _with_reduction(block: ir.Block, reduction: Reduction) -> ir.Block:
    writes = [point_of(each, reduction.indices) for each in reduction.buffers]
    return block.replace(init=reduction.init(block), body=reduction.update(block), writes=writes)
