"""Warns of a result, a loop's variable or a parameter that nothing uses."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

from tvmscript_tx import ir
from tvmscript_tx.analysis.paths import Guard
from tvmscript_tx.analysis.queries import distinct_nodes, inner_statements
from tvmscript_tx.analysis.warnings.findings import note_at, warning
from tvmscript_tx.analysis.warnings.survey import (
    OPAQUE,
    Site,
    Survey,
    is_discarded,
    is_init_guard,
    is_same,
    is_thread,
    span_of,
)
from tvmscript_tx.diagnostics import NOWHERE, Diagnostic
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.traversal import children, free_vars


def find_unused_results(survey: Survey) -> Iterator[Diagnostic]:
    for storage in survey.allocations:
        sites = survey.by_storage.get(storage, [])
        stores = [each for each in sites if each.is_store]
        if not stores or storage in survey.exposed or is_discarded(storage):
            continue
        feeding = {load for each in stores for load in each.own_loads}
        uses = [each for each in sites if not each.is_store and each not in feeding]
        last = stores[-1]
        is_for_output = bool(storage.ty.shape if isinstance(storage, ir.Buffer) else ()) and _lacks_result(
            survey
        )
        if not uses and (
            is_for_output or any(_computes(each) and not _copies_input(each) for each in stores)
        ):
            message = f"`{storage.name}` is computed, but nothing uses it"
            yield warning("unused-result", message, last, _advise(survey, storage))
        elif uses and _is_too_late(last, uses[-1]):
            message = f"`{storage.name}` is written after its last use"
            advice = "move this before that use, or remove it"
            yield warning("unused-result", message, last, advice, note_at(uses[-1], "the last use is here"))
    yield from _find_unused_bindings(survey)


def _computes(store: Site) -> bool:
    """Whether it stores a result of the data, and not a filler or what is left of a call."""
    sources = store.value_sources - {store.storage}
    survey = store.survey
    is_of_data = not survey.by_storage.keys().isdisjoint(sources) or survey.tests_data(store.nest)
    return is_of_data and OPAQUE not in sources


def _copies_input(store: Site) -> bool:
    """No result depends on whether such a copy is used. TVM's fusion leaves them of a batch norm."""
    value, indices = store.value, store.node.indices
    if not isinstance(value, ir.BufferLoad) or value.buffer not in store.survey.inputs:
        return False
    return bool(indices) and len(value.indices) == len(indices) and all(map(is_same, value.indices, indices))


def _lacks_result(survey: Survey) -> bool:
    """Whether it changes nothing that its caller could see, although it has a buffer to spare."""
    has_effect = (
        survey.exposed or survey.has_jumps or any(isinstance(each, ir.Evaluate) for each in survey.block_of)
    )
    is_local = all(each.storage in survey.allocations for each in survey.stores)
    return is_local and not has_effect and bool(_untouched_parameters(survey))


def find_dead_stores(survey: Survey) -> Iterator[Diagnostic]:
    """The next thing that happens to a result is that another store replaces it."""
    for sites in survey.plain.values():
        for first, second in pairwise(sites):
            if first.is_store and second.is_store and _is_replaced(first, second, sites):
                message = f"`{first}` is overwritten before anything uses it"
                advice = "store one of them elsewhere, choose between them with `else`, or add with `+=`"
                yield warning(
                    "overwritten-result", message, first, advice, note_at(second, "it is overwritten here")
                )


def _is_replaced(first: Site, second: Site, sites: Sequence[Site]) -> bool:
    survey, shared = first.survey, first.shared_nest(second)
    if first.init_of or first.span == second.span or survey.has_jumps or survey.has_thread_numbers:
        return False
    rest, filling = second.nest[len(shared) :], second.filling_loops
    if rest:
        is_covered = filling is not None and set(rest) == set(filling)
    else:
        is_covered = first.is_same_element(second) and survey.by_storage.keys().isdisjoint(
            first.index_sources
        )
    if not is_covered or second.node.predicate is not None or any(map(is_thread, first.loops)):
        return False
    # In a loop of its own, an earlier load sees the store of the iteration before.
    own = [each for each in first.nest[len(shared) :] if not isinstance(each, Guard)]
    is_seen = any(
        own[0] in each.nest for each in sites if own and not each.is_store and each not in first.own_loads
    )
    return not is_seen and _computes(first)


def _is_too_late(store: Site, use: Site) -> bool:
    survey = store.survey
    if store.position < use.position or survey.has_thread_numbers or not store.value.dtype.is_float:
        return False
    allocated = len(survey.scope_of(survey.allocations[store.storage].path).nest)
    is_repeated = any(not isinstance(each, Guard) for each in store.shared_nest(use)[allocated:])
    return (
        not is_repeated
        and not any(map(is_thread, store.loops))
        and (_computes(store) or bool(store.own_loads))
    )


def _advise(survey: Survey, result: ir.Var) -> str:
    if outputs := _untouched_parameters(survey):
        return f"if it is the result, store it into `{outputs[-1].name}`, which nothing writes"
    return f"store it into a parameter, or remove it; if that is meant, call it `_{result.name}`"


def _find_unused_bindings(survey: Survey) -> Iterator[Diagnostic]:
    bindings = [each for each in survey.block_of if isinstance(each, ir.Bind) and not is_discarded(each.var)]
    if not bindings:
        return
    used = distinct_nodes(*(part for stmt in survey.block_of if stmt is not None for part in _operands(stmt)))
    data = set(survey.by_storage)
    for binding in (each for each in bindings if each.var.dtype.kind != "handle"):
        sources = survey.sources(binding.value)
        if OPAQUE in sources or data.isdisjoint(sources):
            continue
        data.add(binding.var)
        if binding.var not in used:
            message = f"this value of `{binding.var.name}` is computed, but nothing uses it"
            yield warning("unused-result", message, binding.span or NOWHERE, _advise(survey, binding.var))


def _operands(stmt: ir.Stmt) -> Sequence[ir.Node]:
    if isinstance(stmt, ir.Bind):
        return [stmt.value]
    return [each for each in children(stmt) if not isinstance(each, ir.Stmt)]


def _untouched_parameters(survey: Survey) -> list[ir.Buffer]:
    """The buffers that the body ignores, and that are not there to give a size."""
    touched = {each.storage for each in survey.accesses}
    params = survey.function.params
    untouched = [each for each in params if isinstance(each, ir.Buffer) and each not in touched]
    if not untouched:
        return []
    given = {var for each in params if each not in untouched for var in (each, *free_vars(each.ty))}
    return [each for each in untouched if not is_discarded(each) and given.issuperset(free_vars(each.ty))]


def find_unused_parameters(survey: Survey) -> Iterator[Diagnostic]:
    """Only where another buffer seems to have taken its place: a kernel may have to take more."""
    for param in _untouched_parameters(survey):
        if (site := _find_stand_in(survey, param)) is not None:
            yield warning(
                "unused-parameter",
                f"nothing reads or writes `{param.name}`",
                span_of(param, site),
                f"use it or remove it; if that is meant, call it `_{param.name}`",
                note_at(site, f"was `{param.name}` meant for `{site.node.buffer.name}` here?"),
            )


def _find_stand_in(survey: Survey, param: ir.Buffer) -> Site | None:
    """An access of a parameter of the same shape, which does the work of two."""
    params = [each for each in survey.function.params if isinstance(each, ir.Buffer)]
    for other in (each for each in reversed(params) if structural_equal(each.shape, param.shape)):
        sites = survey.by_storage.get(other, [])
        stores = [each for each in sites if each.is_store]
        is_alike = other.dtype is param.dtype
        if stores and param is params[-1]:
            fills = [each for each in stores if each.filling_loops and not (each.accumulator or each.init_of)]
            if is_alike and (not sites[0].is_store or len(fills) > 1):
                return stores[-1]
        elif stores and other is params[-1] and not sites[0].is_store:
            return sites[0]
        elif len(sites) > 1 and not stores and is_alike and param.dtype.is_float:
            return sites[-1]
    return None


def find_unused_loops(survey: Survey) -> Iterator[Diagnostic]:
    for loop, sites in survey.by_loop.items():
        if is_thread(loop) or is_discarded(loop.var) or any(loop.var in each.index_sources for each in sites):
            continue
        stores = [each for each in sites if each.is_store and loop in each.outliving_loops]
        if not stores or not stores[0].may_repeat(loop) or _is_used(survey, loop, sites):
            continue
        read = {each.storage for each in sites if not each.is_store}
        carried = [each for each in stores if each.storage in read and each.init_of is None]
        if carried and not all(_sums_one_term(each, loop) for each in carried):
            continue
        store = (carried or stores)[0]
        name = survey.name_at(loop, store)
        effect = "adds the same term" if carried else "does the same work"
        yield warning(
            "unused-variable",
            f"`{name}` is not used, so every iteration {effect}",
            span_of(loop, store),
            f"use `{name}` in an index; to repeat on purpose, call the loop's variable `_{loop.var.name}`",
            note_at(store, f"`{store}` is written here"),
        )


def _is_used(survey: Survey, loop: ir.For, sites: Sequence[Site]) -> bool:
    """Whether its variable, or a call, may make one iteration differ from another."""
    if survey.may_end_early(loop) or any(isinstance(each, ir.Evaluate) for each in inner_statements(loop)):
        return True
    for site in sites:
        nest = (each for each in site.inside(loop) if not is_init_guard(each))
        sources = survey.control_sources(nest) | (site.value_sources if site.is_store else site.index_sources)
        if loop.var in sources or OPAQUE in sources or site.storage in survey.exposed:
            return True
    return False


def _sums_one_term(store: Site, loop: ir.For) -> bool:
    """Whether it adds up elements that stay the same, of a buffer that has an axis as long as the loop."""
    survey, value, total = store.survey, store.value, store.accumulator
    if (
        total is None
        or not isinstance(value, ir.Add | ir.Max | ir.Min)
        or total.node not in (value.a, value.b)
    ):
        return False
    terms = [each for each in survey.operands(store) if each is not total]
    if any(each.storage in survey.varying(loop) for each in terms):
        return False
    if any(axis.kind is ir.AxisKind.REDUCE and survey.loop_of(axis.var) is loop for axis in store.axes):
        return bool(terms)
    # An element-wise sum that is repeated has a loop of its own for each axis.
    return any(
        survey.facts.equal(size, loop.stop) and (own is None or loops.count(own) > 1)
        for each in terms
        for loops in [[survey.loop_of(index) for index in each.node.indices]]
        for size, own in zip(each.node.buffer.shape, loops, strict=True)
    )
