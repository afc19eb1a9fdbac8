"""Steps that merge a stage into its consumers, or into its producer, so that a buffer is no longer needed."""

from __future__ import annotations

from collections.abc import Iterator

from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import READ, WRITE, collect_accesses
from tvmscript_tx.analysis.arithmetic import conjuncts, has_effect
from tvmscript_tx.analysis.regions import accessed_regions
from tvmscript_tx.ir import build
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.traversal import Rules, with_fresh_definitions
from tvmscript_tx.tir.schedule.blocks import (
    check_complete_block,
    check_complete_or_reduction_block,
    footprint,
)
from tvmscript_tx.tir.schedule.boxes import Box, contains, predicate_of
from tvmscript_tx.tir.schedule.cursor import BlockCursor, Edit
from tvmscript_tx.tir.schedule.errors import ScheduleError
from tvmscript_tx.tir.schedule.instruction import instruction
from tvmscript_tx.tir.schedule.inverses import invert
from tvmscript_tx.tir.schedule.scopes import BlockScope, edit, shared_loops
from tvmscript_tx.tir.schedule.sweeps import instances, one_instance, sweeps


@instruction("ComputeInline", "block")
def compute_inline(block: BlockCursor) -> Edit:
    """Compute a block's one store wherever its result is read."""
    scope, store = BlockScope(block), _only_store(block)
    buffer = store.buffer
    scope.check_not_output(block, buffer)
    check_complete_block(block)
    scope.check_movable(block)
    readers = scope.readers(buffer)
    for reader in readers:
        _check_scalar_accesses(reader, buffer)
        if not scope.precedes(block, reader):
            raise ScheduleError(f"{reader} reads `{buffer.name}` before {block} writes it", reader.stmt)

    def compute(load: ir.BufferLoad) -> ir.Expr:
        if load.buffer is not buffer:
            return load
        return with_fresh_definitions(store.value, _instance_at(block, store, load))

    changes = scope.removal(block)
    changes |= {each.stmt: _rewrite_stage(each.stmt, buffer, {ir.BufferLoad: compute}) for each in readers}
    function = scope.rebuild(edit(scope.body, changes), free=buffer)
    scope.check_inputs_kept(block, function, [each.stmt for each in readers])
    return Edit(function)


@instruction("ReverseComputeInline", "block")
def reverse_compute_inline(block: BlockCursor) -> Edit:
    """Compute a block's one store where its producer computes the element that it reads."""
    scope, store = BlockScope(block), _only_store(block)
    check_complete_block(block)
    scope.check_movable(block)
    buffer, producer = _only_producer(scope, block)
    loads = [each for each in ir.find(store, ir.BufferLoad) if each.buffer is buffer]
    if not loads or not all(structural_equal(each.indices, loads[0].indices) for each in loads):
        raise ScheduleError(f"{block} does not read exactly one element of `{buffer.name}`", store)
    is_copy = store.value is loads[0]
    if not is_copy and buffer in footprint(producer.stmt).reads:
        raise ScheduleError(
            f"{producer} accumulates in `{buffer.name}`; use `reverse_compute_at`", producer.stmt
        )
    _check_output_unused(scope, block, producer, store.buffer)
    domain = _check_covered(block, producer, loads[0])
    facts = one_instance(producer)[1]
    conditions: list[ir.Expr] = []

    def redirect(access: ir.BufferLoad | ir.BufferStore) -> ir.Node:
        if access.buffer is not buffer:
            return access
        axes = _instance_at(block, loads[0], access)
        if isinstance(access, ir.BufferLoad):
            return ir.BufferLoad(store.buffer, tuple(ir.substitute(each, axes) for each in store.indices))
        value = ir.Var("value", access.value.ty)
        merged = with_fresh_definitions(store, {**axes, **dict.fromkeys(loads, value)})
        merged = ir.substitute(merged, {value: access.value})
        needed = predicate_of(_is_instance(axes, domain, loads[0], access), facts)
        if (
            needed is not None
            and producer.stmt.init is None
            and isinstance(producer.stmt.body, ir.BufferStore)
        ):
            conditions.extend(conjuncts(needed))
            return merged
        return build.when(build.or_true(needed), merged)

    merged = _rewrite_stage(producer.stmt, buffer, {ir.BufferLoad: redirect, ir.BufferStore: redirect})
    changes = {producer.stmt: _restrict(producer, merged, conditions), **scope.removal(block)}
    return Edit(scope.rebuild(edit(scope.body, changes), free=buffer))


def _only_store(block: BlockCursor) -> ir.BufferStore:
    stmt = block.stmt
    if stmt.init is not None:
        raise ScheduleError(
            f"{block} is a reduction, which cannot be inlined; move it to a loop instead", stmt
        )
    if not isinstance(stmt.body, ir.BufferStore) or stmt.alloc_buffers or stmt.match_buffers:
        raise ScheduleError(f"{block} cannot be inlined, as its body is not a single store", stmt)
    if has_effect(stmt.body):
        raise ScheduleError(
            f"{block} cannot be inlined, as it makes a call that may have an effect", stmt.body
        )
    _check_scalar_accesses(block, stmt.body.buffer)
    return stmt.body


def _check_scalar_accesses(block: BlockCursor, buffer: ir.Buffer) -> None:
    for access in (each for each in collect_accesses(block.stmt) if each.storage is buffer):
        if access.kind not in (READ, WRITE):
            raise ScheduleError(
                f"`{buffer.name}` must stay in memory: it is {access.kind.value}", access.node
            )
        if access.element.predicate is not None or any(
            each.dtype.is_vector for each in access.element.indices
        ):
            raise ScheduleError(f"`{buffer.name}` must stay in memory: it is accessed by lanes", access.node)


def _instance_at(
    block: BlockCursor, own: ir.BufferLoad | ir.BufferStore, other: ir.BufferLoad | ir.BufferStore
) -> dict[ir.Var, ir.Expr]:
    """The axes of the instance of `block` whose access `own` is of the same element as `other`."""
    if (axes := invert(block, own.indices, other.indices)) is None:
        raise ScheduleError(f"the axes of {block} do not follow from its indices of `{own.buffer.name}`", own)
    return axes


def _rewrite_stage(stage: ir.Block, buffer: ir.Buffer, rules: Rules) -> ir.Block:
    """`stage` after `rules`, with new regions for each block that declared `buffer`."""

    def declare(block: ir.Block) -> ir.Block:
        was_written = any(each.buffer is buffer for each in block.writes)
        if not was_written and not any(each.buffer is buffer for each in block.reads):
            return block
        reads, writes = accessed_regions(block)
        return block.replace(reads=reads, writes=writes if was_written else block.writes)

    return ir.rewrite(stage, {**rules, ir.Block: declare})


def _only_producer(scope: BlockScope, block: BlockCursor) -> tuple[ir.Buffer, BlockCursor]:
    produced = [each for each in footprint(block.stmt).reads if scope.writers(each)]
    if len(produced) != 1:
        names = " and ".join(f"`{each.name}`" for each in produced) or "nothing"
        raise ScheduleError(f"{block} needs one producer, but other blocks write {names} for it", block.stmt)
    [buffer], producer = produced, scope.writers(produced[0])[0]
    scope.check_not_output(producer, buffer)
    scope.check_plain_flow((), [buffer])
    check_complete_or_reduction_block(producer)
    for reader in scope.readers(buffer):
        if reader.stmt not in (block.stmt, producer.stmt):
            raise ScheduleError(f"{reader} also reads `{buffer.name}`", reader.stmt)
    if not scope.is_final(buffer, producer, block):
        raise ScheduleError(f"{producer} may write `{buffer.name}` after {block} has read it", producer.stmt)
    _check_scalar_accesses(producer, buffer)
    _check_scalar_accesses(block, buffer)
    return buffer, producer


def _check_output_unused(
    scope: BlockScope, block: BlockCursor, producer: BlockCursor, output: ir.Buffer
) -> None:
    for reader in scope.readers(output):
        is_before = scope.precedes(reader, producer) and not shared_loops(reader, producer)
        is_after = scope.precedes(block, reader) and (
            scope.is_local(output) or not shared_loops(reader, producer)
        )
        if not (is_before or is_after):
            raise ScheduleError(
                f"{reader} reads `{output.name}`, which would be written earlier", reader.stmt
            )


def _check_covered(block: BlockCursor, producer: BlockCursor, load: ir.BufferLoad) -> Box:
    """The box of the instances of `block`, each of which reads an element that `producer` writes."""
    own, facts = instances(block), block.facts
    domain = own.outer_box(())
    if not contains(own.inner_box(()), domain, facts):
        raise ScheduleError(
            f"{block} may skip some of its instances, which its producer would not", block.stmt
        )
    read = sweeps([block], load.buffer, READ)[0]
    needed = read._replace(guards=own.guards, limits=read.reach(())).outer_box(())
    # An element that is always read, and may not be written, has no value that a step could change.
    is_always_read = any(len(each.guards) == len(own.guards) for each in sweeps([block], load.buffer, READ))
    writes = sweeps([producer], load.buffer, WRITE)
    boxes = (each.outer_box(()) if is_always_read else each.inner_box(()) for each in writes)
    if not any(contains(each, needed, facts) for each in boxes):
        raise ScheduleError(
            f"{producer} does not write all of `{load.buffer.name}` that {block} indexes", load
        )
    return domain


def _is_instance(
    axes: dict[ir.Var, ir.Expr], domain: Box, load: ir.BufferLoad, store: ir.BufferStore
) -> Iterator[ir.Expr]:
    """The conditions on which `axes` are those of an instance that loads what `store` writes."""
    for value, span in zip(axes.values(), domain, strict=True):
        yield from (build.le(each.to_expr(value.dtype), value) for each in (span.first, *span.floors))
        yield from (build.lt(value, (each + 1).to_expr(value.dtype)) for each in (span.last, *span.ceilings))
    for index, written in zip(load.indices, store.indices, strict=True):
        yield build.eq(ir.substitute(index, axes), written)


def _restrict(producer: BlockCursor, merged: ir.Block, conditions: list[ir.Expr]) -> ir.Block:
    """`merged` with `conditions`, which are on its axes, added to its predicate."""
    bindings = {axis.var: axis.value for axis in merged.axes if axis.value is not None}
    old, facts = build.or_true(merged.predicate), producer.facts
    added = predicate_of(
        (facts.simplify(ir.substitute(c, bindings)) for c in conditions), facts.assuming(old)
    )
    return merged if added is None else merged.replace(predicate=build.all_of([old, *conjuncts(added)]))
