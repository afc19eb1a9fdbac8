"""Whether the iterations of a parallel, vectorised or thread-bound loop may run at the same time."""

from __future__ import annotations

from functools import reduce

from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import ALLOCATE, READ, WRITE, Access, collect_accesses
from tvmscript_tx.analysis.arithmetic import SIZE_FACTS
from tvmscript_tx.analysis.dependence import Dependence, find_carried_dependence, find_dependence_across
from tvmscript_tx.analysis.layouts import is_compact
from tvmscript_tx.analysis.paths import Path, entry_facts
from tvmscript_tx.analysis.queries import (
    defined_in,
    is_statement,
    may_return,
    own_jumps,
    variables_in,
)
from tvmscript_tx.ir import build
from tvmscript_tx.tir.schedule.accumulators import find_accumulators
from tvmscript_tx.tir.schedule.blocks import footprint
from tvmscript_tx.tir.schedule.cursor import LoopCursor, cursors_in
from tvmscript_tx.tir.schedule.errors import ScheduleError
from tvmscript_tx.tir.transform.blocks import lower_blocks
from tvmscript_tx.tir.transform.coverage import is_self_contained
from tvmscript_tx.tir.transform.gpu.threads import is_local, is_shared, is_thread_loop

_CONCURRENT = (ir.ForKind.PARALLEL, ir.ForKind.VECTORIZED, ir.ForKind.THREAD_BINDING)


def check_concurrent_loops(before: ir.PrimFunc, after: ir.PrimFunc) -> None:
    """Refuse a step after which a loop's iterations would race: the one that marks it, or a later one.

    A mark that could not be proved before the step either is its author's word, and stays so.
    """
    marked = [each for each in cursors_in(after) if isinstance(each, LoopCursor) and _mark(each.stmt)]
    earlier = {each.stmt.var: each for each in cursors_in(before) if isinstance(each, LoopCursor)}
    for loop in marked:
        old = earlier.get(loop.stmt.var)
        if (old is not None and _is_untouched(old, loop)) or (race := _find_race(loop)) is None:
            continue
        if old is None or _mark(old.stmt) != _mark(loop.stmt) or _find_race(old) is None:
            raise race


def _is_untouched(old: LoopCursor, new: LoopCursor) -> bool:
    """Whether a step left alone the loop's whole nest, and the uses of the buffers that it writes."""
    nests = (next(s for s in (*loop.ancestors, loop.stmt) if isinstance(s, ir.For)) for loop in (old, new))
    if next(nests) is not next(nests):
        return False
    written = footprint(new.stmt).writes
    uses = ([each for each in ir.find(loop.function, ir.Buffer) if each in written] for loop in (old, new))
    return next(uses) == next(uses)


def _mark(loop: ir.For) -> str | None:
    return loop.thread or loop.kind.value if loop.kind in _CONCURRENT else None


def _find_race(loop: LoopCursor) -> ScheduleError | None:
    stmt = loop.stmt
    if ir.Break in own_jumps(stmt.body) or may_return(stmt):
        return ScheduleError(f"{loop} cannot be {_mark(stmt)}: a `break` or a `return` ends it early", stmt)
    if stmt.thread is not None:
        return _find_race_of_threads(loop, stmt.thread)
    exempt: set[ir.Var] = set()
    stmt, owners = _with_plain_views(loop)
    while (found := find_carried_dependence(stmt, loop.facts, owners, exempt)) is not None:
        # The compiler gives each iteration its own copy of such a temporary.
        if not _is_private(loop, found.source.storage):
            return _refusal(loop, found)
        exempt.add(found.source.storage)
    return None


def _with_plain_views(loop: LoopCursor) -> tuple[ir.For, dict[ir.Var, ir.Var]]:
    """The loop and the owners. A part of a compact buffer has distinct elements, whatever its strides."""
    matches = (m for each in loop.ancestors if isinstance(each, ir.Block) for m in each.match_buffers)
    plain = {
        each.buffer: each.buffer.replace(ty=each.buffer.ty.replace(strides=(), elem_offset=None))
        for each in matches
        if is_compact(each.source.buffer)
    }
    return ir.substitute(loop.stmt, plain), loop.owners | {
        new: loop.owners[old] for old, new in plain.items()
    }


def _find_race_of_threads(loop: LoopCursor, tag: str) -> ScheduleError | None:
    stmt, is_block = loop.stmt, tag.startswith("blockIdx")
    around = [each for each in loop.ancestors if isinstance(each, ir.For) and is_thread_loop(each)]
    twins = [] if tag.startswith(("vthread", "cthread")) else [each for each in around if each.thread == tag]
    for twin in twins:
        # Both are one thread, so only work that every iteration of the outer loop repeats can be shared out.
        written = (each.storage for each in collect_accesses(stmt, owners=loop.owners) if each.may_write)
        if is_block or twin.var in variables_in(stmt) or not all(map(is_shared, written)):
            message = f"{loop} is within the loop `{twin.var.name}`, and both would be the one `{tag}`"
            return ScheduleError(message, stmt)
    exempt = find_accumulators(loop) if tag.startswith("threadIdx") else set()
    while (found := find_carried_dependence(stmt, loop.facts, loop.owners, exempt)) is not None:
        storage = found.source.storage
        has_copies = is_local(storage) or (is_block and is_shared(storage))
        if not (_is_private(loop, storage) and (has_copies or _is_rewritten_alike(loop, storage))):
            return _refusal(loop, found)
        exempt.add(storage)
    return None if twins or not around else _find_race_in_kernel(loop, tag, around[0], exempt)


def _find_race_in_kernel(
    loop: LoopCursor, tag: str, kernel: ir.For, exempt: set[ir.Var]
) -> ScheduleError | None:
    """No barrier parts the blocks of a kernel, and none makes one thread's local memory another's."""
    place = next(each for each in cursors_in(loop.function) if each.stmt is kernel)
    loops = [each for each in place.descendants() if isinstance(each, LoopCursor) and each.stmt.thread == tag]
    thread = build.variable(tag)

    def run_one_thread(each: ir.For) -> ir.Stmt:
        if each.thread != tag:
            return each
        return ir.substitute(each.body, {each.var: build.add(each.start, build.cast(thread, each.var.dtype))})

    body = ir.rewrite(kernel, {ir.For: run_one_thread}, enter=is_statement)
    count = reduce(build.maximum, (build.sub(each.stmt.stop, each.stmt.start) for each in loops))
    facts = place.facts.with_range(thread, 0, count)
    while (found := find_dependence_across([thread], body, facts, loop.owners, exempt)) is not None:
        storage = found.source.storage
        is_apart = tag.startswith("blockIdx") or is_local(storage)
        if is_apart and not any(_is_private(each, storage) for each in loops):
            return _refusal(loop, found)
        exempt.add(storage)
    return None


def _refusal(loop: LoopCursor, found: Dependence) -> ScheduleError:
    message = (
        f"the iterations of {loop} cannot run at once, as {_mark(loop.stmt)}: {found}, by another iteration"
    )
    return ScheduleError(message, found.sink)


def _is_private(loop: LoopCursor, storage: ir.Var) -> bool:
    """Whether a block allocates `storage`, only `loop` uses it, and an iteration reads what it wrote."""
    if not any(isinstance(each, ir.Block) and storage in each.alloc_buffers for each in loop.ancestors):
        return False
    function = lower_blocks(loop.function, checked=False)
    accesses = collect_accesses(function.body, entry_facts(function, SIZE_FACTS))
    accesses = [each for each in accesses if each.storage is storage and each.kind is not ALLOCATE]
    if not all(each.buffer is storage and each.kind in (READ, WRITE) for each in accesses):
        return False

    def find_home(access: Access) -> Path | None:
        paths = access.path.prefixes()
        return next((p for p in paths if isinstance(p.step, ir.For) and p.step.var is loop.stmt.var), None)

    home, *others = {*map(find_home, accesses)} or {None}
    return home is not None and not others and is_self_contained(accesses, home)


def _is_rewritten_alike(loop: LoopCursor, storage: ir.Var) -> bool:
    """Whether an element always gets the same value, so that it does no harm if threads both write it."""
    stores = [each for each in ir.find(loop.stmt, ir.BufferStore) if each.buffer is storage]
    if len(stores) != 1 or storage in variables_in(stores[0].value):
        return False
    varying = defined_in(loop.stmt) - set(stores[0].indices)
    return varying.isdisjoint(variables_in(stores[0].value))
