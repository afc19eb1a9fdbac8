"""Warns of a reduction that loses its total, keeps it in two places, or starts it from the wrong value."""

from __future__ import annotations

from collections.abc import Iterator

from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import conjuncts
from tvmscript_tx.analysis.paths import Guard
from tvmscript_tx.analysis.warnings.findings import note_at, warning
from tvmscript_tx.analysis.warnings.survey import OPAQUE, Site, Survey, is_thread
from tvmscript_tx.analysis.warnings.witnesses import FIRST, LAST, Witnesses
from tvmscript_tx.diagnostics import Diagnostic, Fix
from tvmscript_tx.ir.dtype import FLOAT_FORMATS, DType
from tvmscript_tx.ir.equality import structural_equal

Operation = type[ir.Binary]
_NOUNS: dict[Operation, str] = {
    ir.Add: "sum",
    ir.Mul: "product",
    ir.Max: "maximum",
    ir.Min: "minimum",
    ir.And: "conjunction",
    ir.Or: "disjunction",
    ir.BitAnd: "intersection of bits",
}
_DEEPEST_TERM = 6


def find_broken_reductions(survey: Survey) -> Iterator[Diagnostic]:
    for sites in survey.plain.values():
        stores = [each for each in sites if each.is_store]
        for count, store in enumerate(stores):
            if not (loops := reduced_loops(store)):
                continue
            found = next(filter(None, (_overwrites(store, loop) for loop in reversed(loops))), None)
            if found is None and count:
                found = _starts_elsewhere(stores[:count], store) or _starts_wrongly(stores[:count], store)
            if found is not None:
                yield found
    yield from _find_stray_inits(survey)


def reduced_loops(store: Site) -> list[ir.For]:
    """The loops whose iterations store different values into one element."""
    return [
        loop
        for loop in store.outliving_loops
        if loop.var not in store.index_sources
        and (varying := store.survey.varying(loop)).isdisjoint(store.index_sources)
        and not varying.isdisjoint(store.value_sources - {store.storage})
        and store.may_repeat(loop)
    ]


def _overwrites(store: Site, loop: ir.For) -> Diagnostic | None:
    survey = store.survey
    sites = [each for each in survey.by_storage[store.storage] if loop in each.loops]
    loads = [each for each in sites if not each.is_store]
    if store.accumulator and not any(
        each.is_store and each.init_of is None for each in sites if each is not store
    ):
        return None  # The quick way out for a sound reduction.
    if is_thread(loop) or survey.may_end_early(loop):
        return None
    if not _runs_every_time(store, loop) and (loads or not _runs_twice(store, loop)):
        return None
    lasting = [each for each in survey.by_loop[loop] if each.is_store and loop in each.outliving_loops]
    stored = {each.storage for each in lasting}
    carried = {
        each.storage
        for each in lasting
        if not (stored.isdisjoint(each.value_sources) and _runs_every_time(each, loop))
    }
    if not (carried | survey.exposed | {OPAQUE}).isdisjoint(store.value_sources - {store.storage}):
        return None  # It may be a copy of a running total.
    name, counter = store.node.buffer.name, survey.name_at(loop, store)
    message = f"`{store}` is overwritten in each iteration of `{counter}`, so only the last one counts"
    notes = note_at(loop, "the loop is here")
    if not loads:
        advice = (
            f"to accumulate, write `{store} += ...`; to keep every result, index `{name}` with `{counter}`"
        )
        return warning(
            "overwritten-result",
            message,
            store,
            advice,
            notes,
            Fix.replace("=", "+=") if _is_sum(store) else None,
        )
    if all(each in store.own_loads and store.is_other_element(each) for each in loads):
        advice = f"it reads `{loads[0]}`; to accumulate, read `{store}`"
        return warning("overwritten-result", message, store, advice, notes)
    reset = sites[0]
    only_feeds_itself = all(
        store.is_same_element(each) and (each.is_store or _feeds(each, store.storage)) for each in sites
    )
    is_on_the_way = len(reset.shared_nest(store)) == len(reset.nest)
    if only_feeds_itself and reset.is_store and reset is not store and is_on_the_way:
        message = f"`{reset}` starts anew in each iteration of `{counter}`, so only the last one counts"
        advice = f"move this before the loop over `{counter}`"
        return warning("overwritten-result", message, reset, advice, note_at(store, "it accumulates here"))
    return None


def _is_sum(store: Site) -> bool:
    """Whether its element was started at zero."""
    earlier = (each for each in store.survey.by_storage[store.storage] if each.position < store.position)
    return any(each.is_store and _number(each.value) == 0 for each in earlier)


def _runs_every_time(site: Site, loop: ir.For) -> bool:
    survey = site.survey
    return survey.varying(loop).isdisjoint(survey.control_sources(site.inside(loop)))


def _runs_twice(store: Site, loop: ir.For) -> bool:
    """Whether its conditions, as of padding or of a split, let two iterations store one element."""
    witnesses = Witnesses(store.survey, may_pass=lambda test: False)
    first, last = (witnesses.reach(store, {loop: end}) for end in (FIRST, LAST))
    if first is None or last is None or store.indices is None:
        return False
    outer = (each.var for each in store.loops[: store.loops.index(loop)])
    is_one = all(first.polynomial(each) == last.polynomial(each) for each in (*outer, *store.indices))
    return is_one and first.polynomial(loop.var) != last.polynomial(loop.var)


def _feeds(load: Site, storage: ir.Var) -> bool:
    statement = load.access.statement
    return isinstance(statement, ir.BufferStore) and statement.buffer is load.node.buffer is storage


def _starts_elsewhere(earlier: list[Site], update: Site) -> Diagnostic | None:
    """Every store before an update only starts an element beside it, and none starts the update's own."""
    for start in earlier:
        inner = update.loops[len(start.loops) :]
        is_beside = start.loops == update.loops[: len(start.loops)] and start.axes == update.axes
        is_start = start.init_of is not None or (not start.value_sources and bool(start.loops))
        if (
            not (is_beside and is_start)
            or start.is_same_element(update)
            or not start.is_other_element(update)
        ):
            return None
        if any(loop.var in update.index_sources for loop in inner):
            return None
    start = earlier[-1]
    later = (each for each in update.survey.by_storage[update.storage] if each.position > start.position)
    if any(each.is_store and each.is_same_element(start) for each in later):
        return None
    message = f"the reduction starts `{start}`, but accumulates into `{update}`"
    advice = "give both the same indices"
    notes = note_at(update, "it accumulates here")
    return warning("wrong-accumulator", message, start, advice, notes, Fix.replace(str(start), str(update)))


def _find_stray_inits(survey: Survey) -> Iterator[Diagnostic]:
    """A block's `init` sets only buffers that its body leaves alone, or holds the update too."""
    for block in (each for each in survey.blocks if each.init is not None and each.axes):
        stores = [each for each in survey.by_axis.get(block.axes[0], ()) if each.is_store]
        starts = [each for each in stores if each.init_of is block]
        updates = [each for each in stores if each.init_of is not block]
        started = {each.storage for each in starts}
        if starts and updates and started.isdisjoint(survey.exposed.union(each.storage for each in updates)):
            message = f"the reduction starts `{starts[0]}`, but accumulates into `{updates[0]}`"
            notes = note_at(updates[0], "it accumulates here")
            yield warning("wrong-accumulator", message, starts[0], "give both the same buffer", notes)
        elif starts and not updates and starts[-1].accumulator:
            message = f"`{starts[-1]}` accumulates under `T.init()`, which runs only for the first term"
            yield warning("wrong-accumulator", message, starts[-1], "indent this line less")


def _starts_wrongly(earlier: list[Site], update: Site) -> Diagnostic | None:
    survey, start = update.survey, earlier[-1]
    if (first := _number(start.value)) is None or (combination := _combination(update)) is None:
        return None
    if start.value.dtype is not update.value.dtype:
        return None
    (operation, term), dtype = combination, update.value.dtype.element
    if (operation, first) == (ir.Add, 0):
        return None
    # A test of the data may choose the start, or keep the terms to one sign.
    is_choice = update.accumulator is None and isinstance(update.nest[-1], Guard)
    if survey.tests_data(start.nest) or (
        first == 0 and operation is not ir.Mul and survey.tests_data(update.nest[: -1 if is_choice else None])
    ):
        return None
    is_cleared = len(earlier) == 1 and all(map(survey.loop_of, start.node.indices))
    if not (is_cleared or start.is_same_element(update)):
        return None
    others = (
        each
        for each in survey.by_storage[update.storage]
        if each.is_store and each.position > update.position
    )
    if any(loop in each.loops for each in others for loop in reduced_loops(update)):
        return None
    trouble = _judge_start(survey, operation, first, term, dtype)
    if (operation, first) == (ir.Add, 1) and start.init_of is not None:
        trouble = "it is one too large"
    if trouble is None:
        return None
    identity = _spell_identity(operation, dtype)
    shown = "the largest value" if first >= _limits(dtype)[1] > 1 else f"{first:g}"
    shown = "the lowest value" if first <= _limits(dtype)[0] < 0 else shown
    message = f"the {_NOUNS[operation]} in `{start}` starts from {shown}, so {trouble}"
    notes = note_at(update, "it accumulates here")
    return warning("wrong-identity", message, start, f"start from `{identity}`", notes)


def _number(value: ir.Expr) -> float | None:
    while isinstance(value, ir.Broadcast | ir.Cast):
        value = value.value
    return value.value if isinstance(value, ir.IntImm | ir.FloatImm) else None


def _limits(dtype: DType) -> tuple[float, float]:
    return (-FLOAT_FORMATS[dtype].largest, FLOAT_FORMATS[dtype].largest) if dtype.is_float else dtype.limits


def _combination(update: Site) -> tuple[Operation, ir.Expr] | None:
    """How a store combines its element with a term: by an operator, or by a choice after a comparison."""
    survey = update.survey

    def resolve(value: ir.Expr) -> ir.Expr:
        while isinstance(value, ir.Var) and value in survey.values:
            value = survey.values[value]
        return value

    totals = {
        each.node
        for each in survey.by_storage[update.storage]
        if not each.is_store and each.loops == update.loops and each.is_same_element(update)
    }
    value = resolve(update.value)
    if isinstance(value, ir.Binary) and type(value) in _NOUNS:
        for total, term in (value.a, value.b), (value.b, value.a):
            if resolve(total) in totals and update.storage not in survey.sources(term):
                return type(value), term
    if isinstance(value, ir.Choice) and resolve(value.false_value) in totals:
        tests, term = conjuncts(value.condition), value.true_value
    elif isinstance(value, ir.Choice) and resolve(value.true_value) in totals:
        tests, term = conjuncts(value.condition, holds=False), value.false_value
    elif isinstance(guard := update.nest[-1], Guard) and guard.condition is not None:
        tests, term = conjuncts(guard.condition), value
    else:
        return None
    for test in map(resolve, tests):
        is_negated = isinstance(test, ir.Not)
        test = test.a if isinstance(test, ir.Not) else test
        if isinstance(test, ir.LT | ir.LE | ir.GT | ir.GE):
            for total, other, side in (test.b, test.a, ir.GT | ir.GE), (test.a, test.b, ir.LT | ir.LE):
                if resolve(total) in totals and structural_equal(resolve(other), resolve(term)):
                    return ir.Max if isinstance(test, side) != is_negated else ir.Min, term
    return None


def _judge_start(
    survey: Survey, operation: Operation, first: float, term: ir.Expr, dtype: DType
) -> str | None:
    """What goes wrong, if anything, when a reduction starts from `first`."""
    least, greatest = _limits(dtype)
    is_stuck = {
        ir.Mul: first == 0,
        ir.And: first == 0,
        ir.BitAnd: first == 0,
        ir.Or: first == 1,
        ir.Max: first >= greatest,
        ir.Min: first <= least,
        ir.Add: dtype.is_float and not least < first < greatest,
    }
    if is_stuck[operation]:
        return "no element can change it"
    if first == 0 and operation is ir.Min:
        return "it is zero if all the elements are positive"
    if (
        first == 0
        and operation is ir.Max
        and dtype.is_float
        and _may_be_negative(survey, term, _DEEPEST_TERM)
    ):
        return "it is zero if all the elements are negative"
    return None


def _may_be_negative(survey: Survey, term: ir.Expr, depth: int) -> bool:
    """Whether it is made of inputs by sums and products. The greatest gain, a difference, may be none."""
    parts: list[ir.Expr] = []
    if isinstance(term, ir.BufferLoad):
        if term.buffer in survey.inputs:
            return _limits(term.dtype.element)[0] < 0
        parts = [
            each.value for each in survey.plain.get(term.buffer, ()) if each.is_store and each.value_sources
        ]
        parts = parts if len(parts) == 1 else []
    elif isinstance(term, ir.Var):
        parts = [survey.values[term]] if term in survey.values else []
    elif isinstance(term, ir.Cast):
        parts = [term.value]
    elif isinstance(term, ir.Add | ir.Mul | ir.Div) and not structural_equal(term.a, term.b):
        parts = [term.a, term.b]
    return depth > 0 and any(_may_be_negative(survey, each, depth - 1) for each in parts)


def _spell_identity(operation: Operation, dtype: DType) -> str:
    if dtype.is_bool:
        return str(operation in (ir.Mul, ir.And, ir.BitAnd, ir.Min))
    if operation in (ir.Max, ir.Min):
        return f'T.{"min" if operation is ir.Max else "max"}_value("{dtype}")'
    return f"~T.{dtype}(0)" if operation is ir.BitAnd else f"T.{dtype}({int(operation is ir.Mul)})"
