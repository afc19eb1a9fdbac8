"""Steps that cut a loop into loops that follow each other, and that join such loops."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, combinations, pairwise

from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import READ, WRITE, collect_accesses
from tvmscript_tx.analysis.arithmetic import has_effect
from tvmscript_tx.analysis.dependence import find_dependence_across, find_dependence_between
from tvmscript_tx.analysis.queries import is_pure, may_return, own_jumps, variables_in
from tvmscript_tx.ir import build
from tvmscript_tx.ir.traversal import defined_by, with_fresh_definitions
from tvmscript_tx.tir.schedule.cursor import Edit, LoopCursor
from tvmscript_tx.tir.schedule.errors import ScheduleError
from tvmscript_tx.tir.schedule.instruction import instruction
from tvmscript_tx.tir.schedule.nests import check_only_child, check_plain_loop
from tvmscript_tx.tir.schedule.primitives.tiling import Factor, read_factors


@instruction("LoopPartition", "loop", "*factors", gives_list=True)
def loop_partition(loop: LoopCursor, factors: Sequence[Factor], preserve_unit_iters: bool = True) -> Edit:
    """Make a loop of each of these lengths. What is left takes the place of a None, or else comes last."""
    check_plain_loop(loop, from_zero=False)
    old, given = loop.stmt, read_factors(loop, factors)
    numbers = [build.constant(each) for each in (old.start, old.stop, *filter(None, given))]
    if len(known := [each for each in numbers if each is not None]) < len(numbers):
        raise ScheduleError(f"the bounds of {loop} and the lengths of its parts must be constants", old)
    start, stop, *lengths = known
    if sum(lengths) >= stop - start:
        raise ScheduleError(f"the parts must leave some of the {stop - start} iterations of {loop}", old)
    lengths.insert(given.index(None) if None in given else len(given), stop - start - sum(lengths))
    prefix = "_".join([*(each.stmt.name for each in loop.child_blocks[:1]), old.var.name])
    ends = pairwise(accumulate(lengths, initial=start))
    parts = [_copy_part(old, number, low, high) for number, (low, high) in enumerate(ends)]
    blocks = (_enclose(f"{prefix}{number}_partition", part) for number, part in enumerate(parts))
    return Edit(loop.replace(_enclose(f"{prefix}_common", ir.sequence(*blocks))), parts)


def _copy_part(loop: ir.For, number: int, start: int, stop: int) -> ir.For:
    var = ir.Var(f"{loop.var.name}{number}", loop.var.ty, span=loop.var.span)

    def narrow_block(block: ir.Block) -> ir.Block:
        block = block.replace(name=f"{block.name}_{var.name}", identity=None)
        # The domain of a reduce axis says where `init` runs, so it stays whole.
        own = [axis for axis in block.axes if axis.value is var and axis.kind is ir.AxisKind.SPATIAL]
        if not own:
            return block
        domain = ir.Range(*(build.const(each, own[0].var.dtype) for each in (start, stop)))
        axes = [axis.replace(domain=domain) if axis is own[0] else axis for axis in block.axes]
        domains: dict[ir.Expr, ir.Range] = {axis.var: axis.domain for axis in axes}

        def widen(region: ir.BufferRegion) -> ir.BufferRegion:
            uses = {
                each.element.indices if each.kind in (READ, WRITE) and each.buffer is region.buffer else None
                for each in collect_accesses(block)
                if each.storage is region.buffer
            }
            indices = uses.pop() if len(uses) == 1 else None
            if indices is None or not all(each in domains for each in indices):
                return region
            return region.replace(region=[_as_region(domains[each]) for each in indices])

        return block.replace(axes=axes, reads=map(widen, block.reads), writes=map(widen, block.writes))

    body = ir.rewrite(with_fresh_definitions(loop.body, {loop.var: var}), {ir.Block: narrow_block})
    return build.loop(var, stop, body, start=start).replace(span=loop.span)


def _as_region(domain: ir.Range) -> ir.Range:
    is_point = domain.stop is not None and build.constant(build.sub(domain.stop, domain.start)) == 1
    return ir.Range(domain.start) if is_point else domain


def _enclose(name: str, body: ir.Stmt) -> ir.Block:
    return ir.Block(name, None, (), (), (), (), (), None, body, span=body.span)


@instruction("Merge", "*loops")
def merge(*loops: LoopCursor) -> Edit:
    """Make one loop of several of the same extent, and so of the loops around them, where the last is."""
    if len({each.stmt for each in loops}) < max(len(loops), 2):
        raise ScheduleError("`merge` needs two or more different loops")
    levels = zip(*((*each.ancestors, each.stmt) for each in loops), strict=False)
    depth = next((at for at, level in enumerate(levels) if len(set(level)) > 1), 0)
    parent = loops[0].ancestors[depth - 1] if depth else None
    nests = [[each for each in (*loop.loops, loop) if len(each.ancestors) >= depth] for loop in loops]
    if not isinstance(parent, ir.Seq) or not all(nest and nest[0].stmt in parent.stmts for nest in nests):
        raise ScheduleError("the nests of the loops to merge must stand side by side", loops[-1].stmt)
    _check_alike(nests)
    variables = [ir.Var(f"{each.stmt.var.name}_m", each.stmt.var.ty) for each in nests[0]]
    bodies = [
        ir.substitute(
            nest[-1].stmt.body,
            {
                each.stmt.var: build.cast(var, each.stmt.var.dtype)
                for each, var in zip(nest, variables, strict=True)
            },
        )
        for nest in nests
    ]
    tops = [nest[0].stmt for nest in nests]
    place = parent.stmts.index(tops[-1])
    before, after = (
        [each for each in part if each not in tops] for part in (parent.stmts[:place], parent.stmts[place:])
    )
    _check_moves(nests[0][0], parent.stmts, [*before, *tops, *after])
    _check_interleaving(nests[0], variables, bodies)
    merged: list[ir.For] = []
    body = ir.sequence(*bodies)
    for var, old in zip(variables[::-1], nests[0][::-1], strict=True):
        merged.append(body := build.loop(var, old.stmt.stop, body).replace(span=old.stmt.span))
    function = loops[0].function
    return Edit(ir.rewrite(function, replacing={parent: ir.sequence(*before, body, *after)}), merged[0])


def _check_alike(nests: list[list[LoopCursor]]) -> None:
    for nest in nests:
        if len(nest) != len(nests[0]) or (nest is not nests[0] and nest[0].stmt is nests[0][0].stmt):
            raise ScheduleError(f"{nest[-1]} and {nests[0][-1]} are not as deep in two nests", nest[-1].stmt)
        for outer, inner in pairwise(nest):
            check_only_child(outer, inner)
        for loop, model in zip(nest, nests[0], strict=True):
            check_plain_loop(loop)
            if not loop.facts.equal(loop.stmt.stop, model.stmt.stop) or not is_pure(loop.stmt.stop):
                raise ScheduleError(f"{loop} and {model} may differ in extent", loop.stmt)
        if own_jumps(nest[-1].stmt.body) or may_return(nest[0].stmt):
            raise ScheduleError(f"{nest[-1]} has a `continue` or a `return`", nest[-1].stmt)


def _check_moves(place: LoopCursor, old: Sequence[ir.Stmt], new: Sequence[ir.Stmt]) -> None:
    for first, second in combinations(old, 2):
        if new.index(first) < new.index(second):
            continue
        if found := find_dependence_between(first, second, place.facts, place.owners):
            raise ScheduleError(f"merging would reverse a dependence: {found}", found.sink)
        is_needed = not isinstance(first, ir.For) and not variables_in(second).isdisjoint(defined_by(first))
        jumps = any(own_jumps(each) or may_return(each) for each in (first, second))
        if is_needed or jumps or (has_effect(first) and has_effect(second)):
            raise ScheduleError("merging would move this statement ahead of one that it must follow", second)


def _check_interleaving(nest: list[LoopCursor], variables: list[ir.Var], bodies: list[ir.Stmt]) -> None:
    facts, owners = nest[0].facts, nest[0].owners
    for var, loop in zip(variables, nest, strict=True):
        facts = facts.with_range(var, 0, loop.stmt.stop)
    for pair in combinations(bodies, 2):
        first, second = (
            {access.storage for access in collect_accesses(each, owners=owners)} for each in pair
        )
        if found := find_dependence_across(variables, ir.sequence(*pair), facts, owners, first ^ second):
            raise ScheduleError(f"merging could reverse a dependence between iterations: {found}", found.sink)
