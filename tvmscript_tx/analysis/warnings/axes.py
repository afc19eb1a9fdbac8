"""Warns of a block whose axes are not of the kinds that its body shows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import is_index
from tvmscript_tx.analysis.queries import trip_count
from tvmscript_tx.analysis.warnings.findings import note_at, warning
from tvmscript_tx.analysis.warnings.survey import Site, Survey, is_same, is_thread, span_of, spell
from tvmscript_tx.diagnostics import NOWHERE, Diagnostic, Fix
from tvmscript_tx.ir import build

_SPATIAL, _REDUCE = ir.AxisKind.SPATIAL, ir.AxisKind.REDUCE


def find_wrong_axes(survey: Survey) -> Iterator[Diagnostic]:
    """At most one warning for each block."""
    for block in survey.blocks:
        sites = survey.by_axis.get(block.axes[0], []) if block.axes else []
        stores = [each for each in sites if each.is_store]
        wrong = {axis: site for axis in block.axes if (site := _contradict_kind(block, axis, stores))}
        if wrong:
            yield _describe(block, wrong)
        elif block.init is not None and not _has_reduction(survey, block):
            yield warning(
                "init-without-reduction",
                "this block has no reduce axis, so its `T.init()` runs before every instance",
                block.init_span or block.span or NOWHERE,
                'declare the axis that is summed over with `T.axis.reduce` or "R", or remove `T.init()`',
                note_at(block, "the block is here"),
            )
        elif block.init is not None:
            yield from filter(None, (_skips_init(axis, stores) for axis in block.axes))


def _has_reduction(survey: Survey, block: ir.Block) -> bool:
    """Its own or, as `blockize` leaves it, an inner block's. Or one of extent one, which TVM drops."""
    if any(axis.kind is _REDUCE for axis in block.axes):
        return True
    if not block.axes:
        return not any(each.loops for each in survey.stores if each.init_of is block)
    sites = survey.by_axis.get(block.axes[0], [])
    if any(axis.kind is _REDUCE for each in sites for axis in each.axes[each.axes.index(block.axes[0]) :]):
        return True
    written = {each.storage for each in sites if each.is_store}
    operands = (each.node for each in sites if each.storage not in written)
    return any(each.accumulator for each in sites if each.is_store) and any(
        build.constant(index) == 0 and build.constant(size) == 1
        for load in operands
        if len(load.indices) > 1
        for index, size in zip(load.indices, load.buffer.shape, strict=True)
    )


def _contradict_kind(block: ir.Block, axis: ir.BlockAxis, stores: Sequence[Site]) -> Site | None:
    """A store that shows the axis to be of the other kind."""
    if axis.kind is _SPATIAL:
        suspects = (each for each in stores if axis.var not in each.index_sources)
        return next((each for each in suspects if _sums_over(block, axis, each, stores)), None)
    if axis.kind is not _REDUCE or not stores:
        return None
    if block.init is not None:
        starts = (each for each in stores if each.init_of is block and axis.var in each.index_sources)
        return next((each for each in starts if _moving_loops(axis, each)), None)
    is_map = all(
        any(index is axis.var for index in each.node.indices)
        and all(map(each.is_same_element, each.own_loads))
        for each in stores
    )
    return stores[0] if is_map and len(stores) == 1 and _moving_loops(axis, stores[0]) else None


def _moving_loops(axis: ir.BlockAxis, store: Site) -> list[ir.For]:
    """The loops that change the axis while the buffer of `store` lasts."""
    if not is_index(axis.var) or not store.path.facts.polynomial(axis.var).terms:
        return []
    sources = store.survey.sources(axis.var)
    return [loop for loop in store.outliving_loops if loop.var in sources and store.may_repeat(loop)]


def _sums_over(block: ir.Block, axis: ir.BlockAxis, store: Site, stores: Sequence[Site]) -> bool:
    survey = store.survey
    if (own := survey.loop_of(axis.var)) is not None and trip_count(own) == 1:
        return False
    loops = [loop for loop in _moving_loops(axis, store) if loop.var not in store.index_sources]
    if store.storage not in survey.plain or not survey.by_storage.keys().isdisjoint(store.index_sources):
        return False
    if not loops or (store.storage in survey.allocations and all(map(is_thread, loops))):
        return False
    if store.init_of is block:
        updates = (each for each in stores if each is not store and each.is_same_element(store))
        return any(axis.var in each.value_sources | survey.control_sources(each.nest) for each in updates)
    if store.accumulator is None or axis.var not in store.value_sources:
        return False
    # Any other use in the loop may start the total anew, or take it as it runs.
    uses = (each for each in survey.by_storage[store.storage] if loops[-1] in each.loops)
    return all(each is store or each in store.own_loads or each.init_of is block for each in uses)


def _describe(block: ir.Block, wrong: dict[ir.BlockAxis, Site]) -> Diagnostic:
    axis, store = next(iter(wrong.items()))
    if axis.kind is _SPATIAL:
        message = f"`{axis.var.name}` is a spatial axis, but `{store}` is reduced over it"
        old, new = "spatial", "reduce"
    else:
        message = (
            f"`{axis.var.name}` is a reduce axis, but `{store}` is another element for each of its values"
        )
        old, new = "reduce", "spatial"
    advice = f'declare it with `T.axis.{new}`, or with "{new[0].upper()}" in `T.axis.remap`'
    if len(together := [each for each in block.axes if each.span == axis.span]) > 1:
        old, new = (
            '"' + "".join("RS"[(each.kind is _SPATIAL) != (each in flipped)] for each in together) + '"'
            for flipped in ((), wrong)
        )
        advice = f"write {new} for {old}"
    notes = note_at(store, f"`{store}` is written here")
    return warning("wrong-axis-kind", message, span_of(axis, store), advice, notes, Fix.replace(old, new))


def _skips_init(axis: ir.BlockAxis, stores: Sequence[Site]) -> Diagnostic | None:
    """A reduce axis never is at the start of its domain, and nothing else starts the total."""
    if axis.kind is not _REDUCE or not stores or not is_index(axis.var):
        return None
    store, loop = stores[0], stores[0].survey.loop_of(axis.var)
    if loop is not None and is_same(loop.start, axis.domain.start):
        return None
    if not store.path.ranges.proves(ir.GT(axis.var, axis.domain.start)):
        return None
    if any(each.position < store.position for each in store.survey.by_storage[store.storage]):
        return None
    return warning(
        "axis-range",
        f"`{axis.var.name}` is never {spell(axis.domain.start)}, the start of its domain, "
        "so `T.init()` never runs",
        span_of(axis, store),
        "start the loop and the domain at the same value",
        note_at(stores[-1], "it accumulates here"),
    )
