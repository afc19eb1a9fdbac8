"""Steps that move a stage into a loop, to compute there just the part that one iteration needs or allows."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import READ, WRITE, AccessKind, is_in_bounds, loads_and_stores
from tvmscript_tx.analysis.arithmetic import Facts
from tvmscript_tx.analysis.iterators import IteratorMap
from tvmscript_tx.ir import build
from tvmscript_tx.tir.schedule.accumulators import only_accumulates
from tvmscript_tx.tir.schedule.blocks import axes_of, check_complete_or_reduction_block, footprint, producers
from tvmscript_tx.tir.schedule.boxes import (
    Box,
    Interval,
    contains,
    domain_box,
    enclose_in_loops,
    hull,
    intersect,
    shape_box,
)
from tvmscript_tx.tir.schedule.cursor import BlockCursor, Edit, LoopCursor
from tvmscript_tx.tir.schedule.errors import ScheduleError
from tvmscript_tx.tir.schedule.instruction import instruction
from tvmscript_tx.tir.schedule.inverses import axis_loops, preimage
from tvmscript_tx.tir.schedule.scopes import (
    BlockScope,
    edit,
    find_carried,
    reduces_once,
    reduces_whole_domain,
    relocate,
    shared_loops,
    variables_of,
)
from tvmscript_tx.tir.schedule.sweeps import declared_sweeps, instance_sweeps, instances, one_instance, sweeps

_LAST, _FIRST = -1, -2


@instruction("ComputeAt", "block", "loop")
def compute_at(
    block: BlockCursor, loop: LoopCursor, preserve_unit_loops: bool = False, index: int = -1
) -> Edit:
    """Move a producer into a loop around its consumers, and compute there what one iteration reads.

    `index` is its position in the loop's body: -1 for the last that is legal, and -2 for the first.
    """
    scope, outputs = _check_move(block, loop), footprint(block.stmt).writes
    readers = {buffer: _others(scope.readers(buffer), block) for buffer in outputs}
    consumers = [each for group in readers.values() for each in group]
    for buffer in outputs:
        scope.check_not_output(block, buffer)
    _check_under(loop, consumers, f"`compute_at` requires all the consumers of {block}")
    if not scope.precedes(block, loop):
        raise ScheduleError(f"{block} comes after {loop}, so it produces nothing for it", block.stmt)
    if block.stmt.init is not None and not reduces_whole_domain(block):
        raise ScheduleError(f"the loops of {block} may not run each term of its reduction once", block.stmt)

    facts, domain = _facts_for(block, loop), _safe_domain(block)
    boxes = []
    for buffer, group in readers.items():
        if reads := [*declared_sweeps(group, buffer, READ), *sweeps(group, buffer, READ)]:
            wanted = hull((each.reach(_fixed_loops(loop, buffer)) for each in reads), facts)
            found = _instances_touching(block, buffer, WRITE, wanted, facts)
            limits = _instances_touching(block, buffer, WRITE, shape_box(buffer, facts), facts)
            boxes.append(
                intersect(_with_default(block, found, domain), _with_default(block, limits, domain), facts)
            )
    box = intersect(hull(boxes or [domain], facts), domain, facts)
    sources = [each for buffer in footprint(block.stmt).reads for each in scope.writers(buffer)]
    position = _position(loop, [each for each in sources if scope.precedes(each, block)], consumers, index)
    function = _move(scope, block, loop, box, position, preserve_unit_loops)
    scope.check_inputs_kept(block, function, [block.stmt])
    _check_order_of_terms(block, relocate(function, block.stmt))
    return Edit(function)


@instruction("ReverseComputeAt", "block", "loop")
def reverse_compute_at(
    block: BlockCursor, loop: LoopCursor, preserve_unit_loops: bool = False, index: int = -1
) -> Edit:
    """Move a consumer into a loop around its producers, and compute there what one iteration makes possible.

    `index` is its position in the loop's body: -1 for the last that is legal, and -2 for the first.
    """
    scope, (inputs, outputs) = _check_move(block, loop), footprint(block.stmt)
    sources = producers(block)
    _check_under(loop, sources, f"`reverse_compute_at` requires all the producers of {block}")
    if not scope.precedes(loop, block):
        raise ScheduleError(f"{block} comes before {loop}, so it consumes nothing of it", block.stmt)
    # Each iteration of the loops that are around both places has to do just what it did.
    shared = variables_of(shared_loops(block, loop))
    passed = [*loop.loops, loop][len(shared)]
    for buffer in outputs:
        for reader in scope.readers(buffer):
            if scope.precedes(passed, reader) and scope.precedes(reader, block):
                raise ScheduleError(f"{reader} reads `{buffer.name}` before {block} writes it", reader.stmt)
    facts, before = _facts_for(block, loop), instances(block)
    domain = before.outer_box(shared)
    if not contains(before.inner_box(shared), domain, facts) or not _has_each_term_once(block, len(shared)):
        raise ScheduleError(
            f"the loops of {block} may skip or repeat instances, as new ones would not", block.stmt
        )

    found: dict[ir.Var, Interval] = {}
    produced = [each for each in inputs if sweeps(sources, each, WRITE)]
    for buffer in produced:
        fixed = variables_of([*loop.loops, loop])
        boxes = (each.outer_box(fixed) for each in sweeps(sources, buffer, WRITE))
        written = [Interval(each.first, each.last) for each in hull(boxes, facts)]
        for var, span in _instances_touching(block, buffer, READ, written, facts).items():
            found[var] = span.join(found.get(var, span), facts)
    box = intersect(_with_default(block, found, domain), domain, facts)
    function = _move(scope, block, loop, box, _position(loop, sources, [], index), preserve_unit_loops)

    moved = relocate(function, block.stmt)
    if not contains(instances(moved).inner_box(shared), domain, facts):
        raise ScheduleError(
            f"what is written under {loop} may not lead to every instance of {block}", block.stmt
        )
    if not _has_each_term_once(moved, len(shared)):
        raise ScheduleError(f"{loop} could repeat terms of the reduction in {block}", block.stmt)
    _check_order_of_terms(block, moved)
    if not _is_renewed_by_each_write(block, produced):
        for buffer in produced:
            if dependence := find_carried(buffer, moved, relocate(function, sources[0].stmt), len(shared)):
                raise ScheduleError(
                    f"{block} needs results of other iterations than its own of {loop}: {dependence}",
                    block.stmt,
                )
    return Edit(function)


def _check_move(block: BlockCursor, loop: LoopCursor) -> BlockScope:
    scope = BlockScope(block)
    if loop.scope_root.stmt is not scope.root.stmt or scope.route(loop)[0] is not scope.body:
        raise ScheduleError(f"{block} and {loop} are not in the same block scope", loop.stmt)
    if loop.stmt in block.ancestors:
        raise ScheduleError(f'{loop} is an ancestor of block "{block.stmt.name}" already', loop.stmt)
    check_complete_or_reduction_block(block)
    scope.check_movable(block)
    return scope


def _others(blocks: Sequence[BlockCursor], block: BlockCursor) -> list[BlockCursor]:
    return [each for each in blocks if each.stmt is not block.stmt]


def _check_under(loop: LoopCursor, blocks: Sequence[BlockCursor], demand: str) -> None:
    for each in blocks:
        if loop.stmt not in each.ancestors:
            raise ScheduleError(f"{demand} to be under {loop}, and {each} is not", each.stmt)


def _facts_for(block: BlockCursor, loop: LoopCursor) -> Facts:
    """The ranges of the block's axes and of the loops around its new place."""
    facts = one_instance(block)[1]
    for each in (*loop.loops, loop):
        facts = facts.with_loop(each.stmt)
    return facts


def _fixed_loops(loop: LoopCursor, buffer: ir.Buffer) -> list[ir.Var]:
    """The loops down to `loop`, but for the threads that share `buffer` and so fill it together."""
    sharing = {"shared": ("threadIdx", "vthread"), "warp": ("threadIdx.x",)}.get(
        buffer.ty.scope.split(".")[0], ()
    )
    return [each.stmt.var for each in (*loop.loops, loop) if not (each.stmt.thread or "").startswith(sharing)]


def _safe_domain(block: BlockCursor) -> Box:
    """The instances that a producer may run: more than it does now only if they stay within their buffers."""
    instance, facts = one_instance(block)
    if all(is_in_bounds(each.element, each.path.facts) for each in loads_and_stores(instance, facts)):
        return domain_box(block.stmt, facts)
    own = instances(block)
    if not contains(own.inner_box(()), box := own.outer_box(()), facts):
        raise ScheduleError(f"{block} skips instances that could access what is outside a buffer", block.stmt)
    return box


def _instances_touching(
    block: BlockCursor, buffer: ir.Buffer, kind: AccessKind, wanted: Box, facts: Facts
) -> dict[ir.Var, Interval]:
    boxes = [each.reach(()) for each in instance_sweeps(block, buffer, kind)]
    return preimage(block, hull(boxes, facts), wanted, facts) if boxes else {}


def _with_default(block: BlockCursor, found: dict[ir.Var, Interval], domain: Box) -> Box:
    return [found.get(axis.var, whole) for axis, whole in zip(block.stmt.axes, domain, strict=True)]


def _position(
    loop: LoopCursor, after: Sequence[BlockCursor], before: Sequence[BlockCursor], index: int
) -> int:
    """Where in the loop's body the stage goes."""
    parts = ir.statements(loop.stmt.body)

    def holding(blocks: Sequence[BlockCursor]) -> list[int]:
        routes = {stmt for each in blocks for stmt in (*each.ancestors, each.stmt)}
        return [position for position, stmt in enumerate(parts) if stmt in routes]

    first, last = max(holding(after), default=-1) + 1, min(holding(before), default=len(parts))
    position = {_LAST: last, _FIRST: first}.get(index, index)
    if not first <= position <= last:
        raise ScheduleError(
            f"`index` must be -1, -2 or from {first} to {last} in {loop}, not {index}", loop.stmt
        )
    return position


def _move(
    scope: BlockScope, block: BlockCursor, loop: LoopCursor, box: Box, position: int, unit_loops: bool
) -> ir.PrimFunc:
    parts = list(ir.statements(loop.stmt.body))
    parts.insert(position, enclose_in_loops(block.stmt, box, _facts_for(block, loop), unit_loops=unit_loops))
    changes = {loop.stmt: loop.stmt.replace(body=ir.sequence(*parts)), **scope.removal(block)}
    return scope.rebuild(edit(scope.body, changes))


def _has_each_term_once(block: BlockCursor, skip: int) -> bool:
    return block.stmt.init is None or reduces_once(block, skip)


def _check_order_of_terms(block: BlockCursor, moved: BlockCursor) -> None:
    if not axes_of(block.stmt, ir.AxisKind.REDUCE) or (_is_in_order(block) and _is_in_order(moved)):
        return
    if not all(only_accumulates(block, each) for each in footprint(block.stmt).writes):
        raise ScheduleError(f"the terms of {block} may not commute, and their order could change", block.stmt)


def _is_in_order(block: BlockCursor) -> bool:
    """Whether its reduce axes count as digits do, the last one fastest."""
    position: ir.Expr = build.as_expr(0)
    for axis, loop in zip(block.stmt.axes, axis_loops(block.stmt), strict=True):
        if axis.kind is ir.AxisKind.REDUCE and axis.value is not None:
            position = build.add(build.mul(position, build.sub(loop.stop, loop.start)), axis.value)
    value = IteratorMap([each.stmt for each in block.loops], block.facts).parse(position)
    if value is None or not value.is_dense:
        return False
    counters = [digit.counter.value for digit, _ in value.terms if digit.extent != 1]
    return counters == [var for var in variables_of(block.loops) if var in counters]


def _is_renewed_by_each_write(block: BlockCursor, produced: Sequence[ir.Buffer]) -> bool:
    """Whether it maps elements one by one, so that running again after each write leaves the last results."""
    reads = [each.element for each in loads_and_stores(block.stmt) if each.storage in produced]
    axes = {axis.var for axis in block.stmt.axes}
    return (
        block.stmt.init is None
        and isinstance(block.stmt.body, ir.BufferStore)
        and not block.stmt.match_buffers
        and len(produced) == 1
        and all(set(each.indices) <= axes and each.indices == reads[0].indices for each in reads)
    )
