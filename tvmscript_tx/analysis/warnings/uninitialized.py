"""Warns of a read of allocated memory that nothing has written yet."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import last_of
from tvmscript_tx.analysis.arithmetic import Facts, conjuncts, is_index
from tvmscript_tx.analysis.paths import Guard
from tvmscript_tx.analysis.queries import distinct_nodes
from tvmscript_tx.analysis.warnings.findings import note_at, warning
from tvmscript_tx.analysis.warnings.survey import Site, Survey, is_thread, spell
from tvmscript_tx.analysis.warnings.witnesses import LAST, Witnesses, describe_iterations
from tvmscript_tx.diagnostics import Diagnostic, Note

_MOST_SITES = 16  # The loads of one buffer that are tried, and the stores that it may have.


def find_uninitialized_reads(survey: Survey) -> Iterator[Diagnostic]:
    """At most one warning for each buffer."""
    witnesses = Witnesses(survey)
    for storage, allocation in survey.allocations.items():
        sites = survey.by_storage.get(storage, [])
        loads, stores = ([each for each in sites if each.is_store is kind] for kind in (False, True))
        if not loads or storage in survey.exposed:
            continue
        allocated = note_at(storage if storage.span else allocation.node, "it is allocated here")
        if not stores:
            message = f"`{storage.name}` is read, but nothing ever writes it"
            advice = "store into it first: new memory holds arbitrary values"
            yield warning("never-written", message, loads[0], advice, allocated)
        elif not any(each.accumulator is None and _may_precede(each, loads[0]) for each in stores):
            yield _describe(loads[0], stores, allocated)
        elif len(stores) == 1 and (load := _find_unguarded_load(stores[0], loads)):
            message = f"`{load}` is always read, but is written only if a test of the data passes"
            advice = "store a value under `else` too: new memory holds arbitrary values"
            yield warning(
                "read-before-write", message, load, advice, note_at(stores[0], "it is written here")
            )
        elif storage in survey.plain and len(stores) <= _MOST_SITES and not survey.has_thread_numbers:
            filled = next((each.position for each in stores if _fills(each)), len(survey.sites))
            early = [each for each in loads if each.position < filled][:_MOST_SITES]
            found = (_find_unwritten_element(each, stores, witnesses) for each in early)
            yield from [*filter(None, found)][:1]


def _may_precede(store: Site, load: Site) -> bool:
    if store.position < load.position or store.survey.has_thread_numbers:
        return True
    allocated = len(store.survey.scope_of(store.survey.allocations[store.storage].path).nest)
    shared = store.shared_nest(load)
    return any(isinstance(each, ir.For) and is_thread(each) for each in shared) or any(
        not isinstance(each, Guard) for each in shared[allocated:]
    )


def _find_unguarded_load(store: Site, loads: Sequence[Site]) -> Site | None:
    """A load under no condition, if the data decides each element's one chance to be stored."""
    survey = store.survey
    if not survey.tests_data(store.nest) or survey.has_jumps or store.storage not in survey.plain:
        return None
    if not store.filling_loops or set(store.filling_loops) != set(store.outliving_loops):
        return None
    if not survey.control_sources(store.nest).issuperset(each.var for each in store.filling_loops):
        return None  # A test that is the same for all may be a mode that the caller keeps to.
    for load in loads:
        is_plain = len(load.nest) == len(load.loops) and not any(map(survey.is_triangular, load.loops))
        statement = load.access.statement
        if is_plain and load.element is not None and isinstance(statement, ir.BufferStore):
            has_mask = any(isinstance(each, ir.Select) for each in distinct_nodes(statement.value))
            if not has_mask and load.node.predicate is None:
                return load
    return None


def _fills(store: Site) -> bool:
    """The quick way out for most buffers: a nest stores each element, with no condition."""
    survey, loops = store.survey, store.filling_loops
    if loops is None or any(isinstance(each, Guard) and each.init_of is None for each in store.nest):
        return False
    later = next((each for each in survey.by_storage[store.storage] if each.position > store.position), None)
    is_finished = later is None or not any(each in loops for each in store.shared_nest(later))
    return store.accumulator is None and (is_finished or store.init_of is not None)


def _find_unwritten_element(load: Site, stores: Sequence[Site], witnesses: Witnesses) -> Diagnostic | None:
    if load.element is None or any(_has_just_stored(each, load) for each in stores):
        return None
    # The last is the end of the first row, at which a transposed read is ahead of the stores.
    for at_last in dict.fromkeys([(), load.loops, load.loops[1:]]):
        facts = witnesses.reach(load, dict.fromkeys(at_last, LAST))
        if facts and not any(_may_have_stored(each, load, facts) for each in stores):
            loops = [each for each in load.loops if each.var in load.index_sources]
            element = ir.BufferLoad(load.region.buffer, tuple(map(facts.simplify, load.indices or ())))
            return _describe(load, stores, describe_iterations(facts, loops), spell(element))
    return None


def _has_just_stored(store: Site, load: Site) -> bool:
    is_on_the_way = len(store.shared_nest(load)) == len(store.nest)
    return store.position < load.position and is_on_the_way and store.is_same_element(load)


def _may_have_stored(store: Site, load: Site, facts: Facts) -> bool:
    """Whether `store` may have written the element before `load` reads it, which it does under `facts`."""
    if store.accumulator is not None:  # It leaves an arbitrary value arbitrary.
        return False
    steps, lasting = store.path.prefixes(), store.outliving_loops
    # While each loop around both is in its first iteration, nothing further down has run.
    for mine in load.path.prefixes():
        if not steps or steps[0] is not mine:
            if store.position > load.position:
                return False
            break
        loop = mine.step
        if isinstance(loop, ir.For) and (
            is_thread(loop) or (loop in lasting and not facts.equal(loop.var, loop.start))
        ):
            break
        del steps[0]
    else:
        if store.position > load.position:
            return False
    element = [facts.polynomial(index) for index in load.indices or ()]
    for step in (each.step for each in steps):
        if isinstance(step, ir.For):
            facts = facts.with_loop(step)
        elif isinstance(step, ir.Bind):
            facts = facts.with_value(step.var, step.value)
        elif isinstance(step, Guard) and step.condition is not None:
            if any(facts.proves(ir.Not(part)) for part in conjuncts(step.condition)):
                return False
            facts = facts.assuming(step.condition)
    return not any(
        facts.known.is_non_negative(gap - 1)
        for index, axis in zip(element, store.region.region, strict=True)
        if is_index(axis.start)
        for gap in (facts.polynomial(axis.start) - index, index - facts.polynomial(last_of(axis)))
    )


def _describe(load: Site, stores: Sequence[Site], notes: tuple[Note, ...], element: str = "") -> Diagnostic:
    name = load.node.buffer.name
    update = next((each for each in stores if each.accumulator is load), None)
    if update is not None and all(each.accumulator or each.position > load.position for each in stores):
        block = load.survey.block_of[update.access.statement]
        has_reduction = block is not None and any(axis.kind is ir.AxisKind.REDUCE for axis in block.axes)
        where = "under `with T.init():` in this block" if has_reduction else "before the loop"
        message = f"`{name}` accumulates from an arbitrary value, as nothing starts it"
        return warning("read-before-write", message, load, f"store its first value {where}", notes)
    store = next((each for each in stores if each.accumulator is None), stores[0])
    is_late = store.position > load.position
    return warning(
        "read-before-write",
        f"`{element or load}` is read before anything writes it",
        load,
        "store into it first: new memory holds arbitrary values",
        notes + note_at(store, "this store comes later" if is_late else "this store has not reached it"),
    )
