"""Warns of a loop whose iterations run at once, although two of them are sure to meet at an element."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import Facts
from tvmscript_tx.analysis.dependence import are_disjoint_across
from tvmscript_tx.analysis.polynomial import Compound
from tvmscript_tx.analysis.queries import trip_count
from tvmscript_tx.analysis.warnings.findings import note_at, warning
from tvmscript_tx.analysis.warnings.survey import Site, Survey, is_thread
from tvmscript_tx.analysis.warnings.witnesses import FIRST, LAST, SECOND, Iterations, Witnesses, corners
from tvmscript_tx.diagnostics import Diagnostic
from tvmscript_tx.ir import build
from tvmscript_tx.ir.equality import structural_equal

_MOST_SITES = 12  # Of one buffer in one loop.
_KINDS = {
    ir.ForKind.PARALLEL: ("parallel-race", "parallel"),
    ir.ForKind.THREAD_BINDING: ("parallel-race", "thread"),
    ir.ForKind.VECTORIZED: ("vector-race", "vectorised"),
}


class _Instance(NamedTuple):
    site: Site
    facts: Facts


def find_races(survey: Survey) -> Iterator[Diagnostic]:
    """At most one warning for each loop and buffer."""
    witnesses = Witnesses(survey, may_pass=lambda test: _is_free_test(survey, test))
    for loop in (each for each in survey.by_loop if each.kind in _KINDS):
        for sites in _shared_groups(survey, loop):
            if pair := _find_clash(loop, sites, witnesses) or _find_tally(loop, sites):
                store, other = pair
                last = next(each for each in reversed(sites) if each.is_store and each.is_same_element(store))
                yield _describe(loop, last, other)


def _is_free_test(survey: Survey, test: ir.Expr) -> bool:
    """A local integer may be a copy of an index, which picks one iteration."""
    storages = (each for each in survey.sources(test) if each in survey.allocations)
    return all(each.dtype.is_float for each in storages)


def _shared_groups(survey: Survey, loop: ir.For) -> Iterator[list[Site]]:
    """Accesses of one buffer, some of them stores, that nothing orders between the iterations of `loop`."""
    groups: dict[ir.Var, list[Site]] = defaultdict(list)
    for site in survey.by_loop[loop]:
        groups[site.storage].append(site)
    for storage, sites in groups.items():
        stores = [each for each in sites if each.is_store]
        if not stores or storage not in survey.plain or loop not in stores[0].outliving_loops:
            continue
        if is_thread(loop):
            # Barriers order the statements, and a thread has a copy of its own of much that is allocated.
            if storage in survey.function.params:
                yield from ([*each.own_loads, each] for each in stores if not _is_collective(loop, each))
        elif not _is_sunk(survey, storage, sites) and stores[0].may_repeat(loop):
            yield sites[-_MOST_SITES:]


def _is_collective(loop: ir.For, store: Site) -> bool:
    """Whether the threads reduce together, or another loop stands for the same ones."""
    reduced = (axis.var for axis in store.axes if axis.kind is ir.AxisKind.REDUCE)
    is_rebound = sum(is_thread(each) and each.thread == loop.thread for each in store.loops) > 1
    return (is_rebound and loop.thread is not None) or loop.var in store.survey.sources(*reduced)


def _is_sunk(survey: Survey, storage: ir.Var, sites: Sequence[Site]) -> bool:
    """Whether a block's buffer is used in the loop alone, so that lowering allocates it there."""
    allocation = survey.allocations.get(storage)
    is_of_block = allocation is not None and isinstance(allocation.node, ir.Block)
    return is_of_block and len(sites) == len(survey.by_storage[storage])


def _find_clash(loop: ir.For, sites: Sequence[Site], witnesses: Witnesses) -> tuple[Site, Site] | None:
    """A store, and an access of its element in another iteration."""
    survey, sites = (
        sites[0].survey,
        [each for each in sites if each.element is not None and each.init_of is None],
    )
    if not any(each.is_store for each in sites) or _has_own_index(loop, sites):
        return None
    varying = {
        loop.var,
        *(step.var for each in sites for step in each.inside(loop) if isinstance(step, ir.For)),
    }
    if are_disjoint_across([each.access for each in sites], [loop.var], varying):
        return None
    outer = sites[0].loops[: sites[0].loops.index(loop)]
    iterations = dict.fromkeys([FIRST, SECOND, LAST, *_distances(loop, sites)])
    met: dict[object, list[_Instance]] = defaultdict(list)
    for end, site, iteration in product((FIRST, LAST) if outer else (FIRST,), sites, iterations):
        inner = [each for each in site.loops[len(outer) + 1 :] if each.var in site.index_sources]
        for corner in [*corners(inner, (LAST, SECOND, FIRST)), *_overlaps(loop, inner, site)]:
            facts = witnesses.reach(site, {**dict.fromkeys(outer, end), loop: iteration, **corner})
            if facts is None:
                continue
            place = tuple(map(facts.polynomial, [*(each.var for each in outer), *(site.indices or ())]))
            instance = _Instance(site, facts)
            for other in met[place]:
                if _clashes(survey, loop, other, instance):
                    return (site, other.site) if site.is_store else (other.site, site)
            met[place].append(instance)
    return None


def _has_own_index(loop: ir.For, sites: Sequence[Site]) -> bool:
    """The quick way out for most loops: on some axis, every index is the loop's variable."""
    axes = zip(*(each.indices or () for each in sites), strict=True)
    return any(all(sites[0].survey.loop_of(index) is loop for index in axis) for axis in axes)


def _distances(loop: ir.For, sites: Sequence[Site]) -> Iterator[int]:
    """How many iterations apart two accesses would meet that differ by a constant, or that wrap around."""
    store = next(each for each in sites if each.is_store)
    for atom in (atom for index in store.element or () for atom in index.atoms()):
        if isinstance(atom, Compound) and atom.kind is ir.FloorMod and atom.b.value:
            yield abs(atom.b.value)
    for site in sites:
        for mine, theirs in zip(store.element or (), site.element or (), strict=True):
            step, gap = mine.coefficient(loop.var), (mine - theirs).value
            if gap and step is not None and step.value:
                yield abs(gap // step.value)


def _overlaps(loop: ir.For, inner: Sequence[ir.For], site: Site) -> Iterator[Iterations]:
    """Where an inner loop has gone as far as one step of `loop`, as it can if their tiles overlap."""
    for index, other in product(site.element or (), inner):
        step, inner_step = index.coefficient(loop.var), index.coefficient(other.var)
        if step is not None and inner_step is not None and step.value and inner_step.value:
            yield {other: abs(step.value // inner_step.value)}


def _clashes(survey: Survey, loop: ir.For, a: _Instance, b: _Instance) -> bool:
    """Whether the result depends on which of two instances at one element runs first."""
    gap = b.facts.polynomial(loop.var) - a.facts.polynomial(loop.var)
    stores = [each for each in (a, b) if each.site.is_store]
    if gap == 0 or not stores:
        return False
    if any(survey.tests_data(each.site.inside(loop)) for each in stores):
        # Many iterations may raise a flag, and a search may have one hit.
        return len(stores) == 1 and bool(stores[0].site.value_sources) and _is_misordered(loop, a, b)
    if len(stores) == 1 or a.site.own_loads:
        return _is_misordered(loop, a, b)
    is_harmless = structural_equal(a.facts.simplify(a.site.value), b.facts.simplify(b.site.value))
    return not is_harmless and _is_misordered(loop, a, b)


def _is_misordered(loop: ir.For, a: _Instance, b: _Instance) -> bool:
    """A vector's lanes take each step together, so a later lane may depend on a step that came before."""
    if loop.kind is not ir.ForKind.VECTORIZED:
        return True
    shared = [
        each.var for each in a.site.shared_nest(b.site) if isinstance(each, ir.For) and each is not loop
    ]
    if any(a.facts.polynomial(var) != b.facts.polynomial(var) for var in shared):
        return False
    gap = (b.facts.polynomial(loop.var) - a.facts.polynomial(loop.var)) * (build.constant(loop.step) or 1)
    earlier, later = (a, b) if next(iter(gap.terms.values()), gap.constant) > 0 else (b, a)
    return earlier.site.position >= later.site.position


def _find_tally(loop: ir.For, sites: Sequence[Site]) -> tuple[Site, Site] | None:
    """An update of an element that the data picks, as in a histogram. Such an index is meant to repeat."""
    for store in (each for each in sites if each.is_store and each.element is None and each.accumulator):
        survey, count = store.survey, trip_count(loop)
        picks = [survey.sources(index) for index in store.node.indices]
        by_data = [not survey.inputs.isdisjoint(each & survey.by_storage.keys()) for each in picks]
        if not any(by_data) or any(
            loop.var in each for each, data in zip(picks, by_data, strict=True) if not data
        ):
            continue
        if store.indices is None or any(_adds_loop(store, index, loop) for index in store.indices):
            continue
        if any(
            loop.var in survey.control_sources([each])
            for each in store.inside(loop)
            if isinstance(each, ir.For)
        ):
            continue
        size = build.constant(build.product(store.region.buffer.shape))
        is_count = store.value_sources <= store.index_sources | {store.storage}
        if is_count or (size is not None and count is not None and size < count):
            return store, store.accumulator or store
    return None


def _adds_loop(store: Site, index: ir.Expr, loop: ir.For) -> bool:
    """Whether the loop's variable is a term of the index, beside what is read from memory."""
    return any(atom is loop.var for atom in store.path.ranges.polynomial(index).atoms())


def _describe(loop: ir.For, store: Site, other: Site) -> Diagnostic:
    (code, kind), name = _KINDS[loop.kind], store.node.buffer.name
    subject = f"the {kind} loop `{loop.var.name}`"
    notes = note_at(loop, "the loop is here")
    if other.is_store or store.is_same_element(other):
        message = f"`{store}` is the same element in several iterations of {subject}, which write it at once"
        advice = (
            "make that loop serial, or give each iteration an element of its own and combine them afterwards"
        )
        first = next(each for each in store.survey.by_loop[loop] if each.storage is store.storage)
        if first.is_store and not first.init_of and store.storage in store.survey.allocations:
            advice = (
                f"make that loop serial, or define `{name}` inside it, so that each iteration has its own"
            )
    else:
        message = f"`{store}` is written by one iteration of {subject} while another reads it as `{other}`"
        advice = "make that loop serial, or write the results to a second buffer"
    if other.span != store.span:
        notes += note_at(other, f"`{other}` is {other.access.kind.value} here")
    return warning(code, message, store, advice, notes)
