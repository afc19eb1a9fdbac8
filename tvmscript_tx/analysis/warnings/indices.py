"""Warns of an index that is the variable of the wrong loop."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tvmscript_tx import ir
from tvmscript_tx.analysis.queries import trip_count
from tvmscript_tx.analysis.warnings.findings import warning
from tvmscript_tx.analysis.warnings.reductions import reduced_loops
from tvmscript_tx.analysis.warnings.survey import Site, Survey, spell
from tvmscript_tx.diagnostics import Diagnostic, Fix
from tvmscript_tx.ir import build


def find_wrong_indices(survey: Survey) -> Iterator[Diagnostic]:
    """An index is the variable of one loop, where the shape or the result calls for another's."""
    for site in survey.sites:
        if site.node.buffer is not site.storage:
            continue
        loops = [survey.loop_of(index) for index in site.node.indices]
        for axis, loop in enumerate(loops):
            if loop is not None and (found := _find_better_loop(site, axis, loop, loops)):
                yield _describe_index(site, axis, loop, found, loops)
                break


def _find_better_loop(site: Site, axis: int, loop: ir.For, loops: Sequence[ir.For | None]) -> ir.For | None:
    survey, shape = site.survey, site.node.buffer.shape
    is_repeated = loops.count(loop) > 1
    if survey.runs_over(loop, shape[axis]) and not is_repeated:
        return None
    fitting = [each for each in site.loops if each is not loop and survey.runs_over(each, shape[axis])]
    if not fitting or build.constant(shape[axis]) == 1 or site.is_limited_by(loop):
        return None
    unused = [each for each in fitting if each.var not in site.index_sources]
    if survey.runs_over(loop, shape[axis]):
        # A diagonal is suspect if the result then is the same all along one of its own axes.
        statement = site.access.statement
        if site.is_store or not isinstance(statement, ir.BufferStore) or loops.index(loop) == axis:
            return None
        ignored = survey.sources(*statement.indices) - survey.sources(statement.value)
        if (store := survey.store_of[statement]).accumulator:
            terms = (each.node for each in survey.operands(store) if each is not store.accumulator)
            ignored = store.index_sources - survey.sources(*terms)
        return next((each for each in unused if each.var in ignored and not site.is_limited_by(each)), None)
    if not survey.runs_over(loop, loop.stop) or survey.is_triangular(loop):
        return None
    for other in (each for each in fitting if each in loops):
        size = shape[loops.index(other)]
        if survey.runs_over(loop, size) and not site.is_limited_by(other):
            return other
    if (
        not unused
        or site.storage not in survey.plain
        or (trip_count(loop) is None) != (trip_count(unused[-1]) is None)
    ):
        return None
    sites = (each for each in survey.by_storage[site.storage] if each.node.buffer is site.storage)
    peers = [survey.loop_of(each.node.indices[axis]) for each in sites]
    is_covered = any(survey.runs_over(each, shape[axis]) for each in peers)
    # The axis may be filled in parts, scratch may be oversized, and an input may serve twice.
    if None in peers or site.storage in (survey.inputs if is_covered else survey.allocations):
        return None
    return None if site.init_of or _reads_first_rows(site, axis, loops, unused[-1]) else unused[-1]


def _reads_first_rows(site: Site, axis: int, loops: Sequence[ir.For | None], other: ir.For) -> bool:
    """A table, as of positions, may have spare rows, and serve every iteration of a loop as long as it."""
    survey, statement = site.survey, site.access.statement
    if axis > 0 or len(loops) < 2 or loops[0] in loops[1:] or site.storage not in survey.inputs:
        return False
    return not isinstance(statement, ir.BufferStore) or other not in reduced_loops(survey.store_of[statement])


def _describe_index(
    site: Site, axis: int, loop: ir.For, better: ir.For, loops: Sequence[ir.For | None]
) -> Diagnostic:
    survey, buffer = site.survey, site.node.buffer
    used, meant = survey.name_at(loop, site), survey.name_at(better, site)
    indices = list(map(spell, site.node.indices))
    if better in loops:
        indices[loops.index(better)] = indices[axis]
    indices[axis] = meant
    mended = f"{buffer.name}[{', '.join(indices)}]"
    if survey.runs_over(loop, buffer.shape[axis]):
        message = f"`{site}` repeats `{used}`, and the result does not depend on `{meant}`"
        advice = f"write `{meant}` for one of them"
        return warning("wrong-index", message, site, advice)
    where = f"axis {axis}" if len(indices) > 1 else f"`{buffer.name}`"
    message = (
        f"in `{site}`, `{used}` runs to {spell(loop.stop)}, "
        f"but {where} has size {spell(buffer.shape[axis])}, which is what `{meant}` runs to"
    )
    return warning(
        "wrong-index", message, site, f"did you mean `{mended}`?", (), Fix.replace(str(site), mended)
    )
