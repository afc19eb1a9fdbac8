"""Warns of an index that is sure to leave its buffer, its block's declared regions, or its axis's domain."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import conjuncts, is_index
from tvmscript_tx.analysis.paths import Guard
from tvmscript_tx.analysis.warnings.findings import note_at, warning
from tvmscript_tx.analysis.warnings.survey import Site, Survey, is_same, span_of, spell
from tvmscript_tx.analysis.warnings.witnesses import (
    Witnesses,
    corners,
    describe_iterations,
    is_inside,
    is_outside,
    spell_value,
)
from tvmscript_tx.diagnostics import Diagnostic
from tvmscript_tx.ir import build


def find_overruns(survey: Survey) -> Iterator[Diagnostic]:
    """At most one warning for each buffer in each line."""
    witnesses, for_any_data = Witnesses(survey), Witnesses(survey, may_pass=lambda test: True)
    reported = set()
    for site in survey.sites:
        key = site.node.buffer, site.span.line
        if key not in reported and (
            found := _overrun(site, witnesses, for_any_data) or _undeclared(site, witnesses)
        ):
            reported.add(key)
            yield found
    for axis, sites in survey.by_axis.items():
        if found := _leaves_domain(axis, sites[-1], witnesses):
            yield found


def _is_plainly_within(survey: Survey, index: ir.Expr, start: ir.Expr | int, stop: ir.Expr) -> bool:
    """The quick way out for nearly every index."""
    if type(index) is type(stop) is ir.IntImm:
        return build.constant(start) == 0 <= index.value < stop.value
    loop = survey.loop_of(index)
    if loop is None or loop.step is not None or not build.constant(loop.start) == build.constant(start) == 0:
        return False
    return loop.stop is stop or (type(stop) is type(loop.stop) is ir.IntImm and loop.stop.value <= stop.value)


def _moving_loops(site: Site, *values: ir.Node) -> list[ir.For]:
    sources = site.survey.sources(*values)
    return [loop for loop in site.loops if loop.var in sources]


def _overrun(site: Site, witnesses: Witnesses, for_any_data: Witnesses) -> Diagnostic | None:
    buffer = site.node.buffer
    for axis, (index, size) in enumerate(zip(site.node.indices, buffer.shape, strict=False)):
        if _is_plainly_within(site.survey, index, 0, size) or not is_index(size):
            continue
        # A vector that is longer than a row is meant to run on into the next ones.
        spans_rows = axis > 0 and index.dtype.lanes > (build.constant(size) or index.dtype.lanes)
        lanes = _outer_lanes(index)[: 1 if spans_rows else 2]
        for lane in (each for each in lanes if not is_inside(site.path.facts, each, 0, size)):
            loops = _moving_loops(site, lane)
            search = for_any_data if _tests_other_data(site, loops) else witnesses
            for corner in corners(loops):
                if (facts := search.reach(site, corner)) and is_outside(facts, lane, 0, size):
                    where = f"axis {axis} has" if len(buffer.shape) > 1 else "it has"
                    return warning(
                        "buffer-overrun",
                        f"`{buffer.name}` is {site.access.kind.value} at index {spell_value(facts, lane)}, "
                        f"but {where} size {spell_value(facts, size)}",
                        site,
                        f"correct `{site}` or the loop's range, or guard the access with an `if`",
                        describe_iterations(facts, loops),
                    )
            if _is_guarded_one_too_far(site, lane, size, loops):
                message = (
                    f"the condition around `{site}` lets the index be {spell(size)}, which is past the end"
                )
                return warning("buffer-overrun", message, site, "write `<` for `<=`")
    return None


def _is_guarded_one_too_far(site: Site, index: ir.Expr, size: ir.Expr, loops: Sequence[ir.For]) -> bool:
    """Whether only `index <= size` limits it. Some sizes fill the last tile, so there is no one witness."""
    survey, facts = site.survey, site.path.facts
    if not loops or any(map(survey.may_end_early, site.loops)) or build.constant(size) is not None:
        return False
    guards = [each for each in site.nest if not isinstance(each, ir.For)]
    if not all(isinstance(each, Guard) and each.condition is not None for each in guards):
        return False
    parts = (
        part
        for each in guards
        if isinstance(each, Guard)
        for part in conjuncts(build.or_true(each.condition))
    )
    tests = [each for each in parts if any(loop.var in survey.sources(each) for loop in loops)]
    if len(tests) != 1 or not isinstance(test := tests[0], ir.LE) or not is_index(test.a):
        return False
    return facts.polynomial(test.b) - facts.polynomial(test.a) == facts.polynomial(size) - facts.polynomial(
        index
    )


def _tests_other_data(site: Site, loops: Sequence[ir.For]) -> bool:
    """Whether the data that its conditions test is the same all through `loops`, and so guards no index."""
    survey = site.survey
    sources = survey.control_sources(each for each in site.nest if survey.tests_data([each]))
    return bool(loops and sources) and all(sources.isdisjoint(survey.varying(loop)) for loop in loops)


def _outer_lanes(index: ir.Expr) -> list[ir.Expr]:
    if isinstance(index, ir.Ramp) and not index.scalable and is_index(index.base):
        return [index.base, build.add(index.base, build.mul(index.stride, index.lanes - 1))]
    return [index] if is_index(index) else []


def _undeclared(site: Site, witnesses: Witnesses) -> Diagnostic | None:
    """A block that declares nothing makes no claim. What it writes, it may read."""
    block, buffer, indices = site.survey.block_of[site.access.statement], site.node.buffer, site.node.indices
    if block is None or not block.axes or not (block.writes if site.is_store else block.reads):
        return None
    declared = block.writes if site.is_store else block.reads + block.writes
    boxes = [each.region for each in declared if each.buffer is buffer]
    if block.init is not None and not site.is_store and any(each.buffer is buffer for each in block.writes):
        return None  # No read of an accumulator is listed.
    if any(all(map(_is_just, box, indices)) for box in boxes) or site.indices is None:
        return None
    allocation = site.survey.allocations.get(buffer)
    if site.storage is not buffer or (
        allocation and len(site.survey.scope_of(allocation.path).axes) >= len(site.axes)
    ):
        return None
    if boxes and (_is_in_choice(site) or not _is_sure_to_leave(site, boxes, witnesses)):
        return None
    neighbours = site.survey.by_axis[block.axes[0]] if not boxes and not site.is_store else ()
    if any(buffer in each.index_sources for each in neighbours):  # TVM leaves out tables of indices.
        return None
    name = "T.writes" if site.is_store else "T.reads"
    message = f"`{site}` is {site.access.kind.value}, but the block's `{name}` does not cover it"
    advice = f"correct the access, or add it to `{name}`; without `{name}`, the regions are inferred"
    listed = ", ".join(f"`{spell(each)}`" for each in declared if each.buffer is buffer)
    notes = note_at(block, f"this block declares {listed or f'no part of `{buffer.name}`'}")
    return warning("undeclared-access", message, site, advice, notes)


def _is_in_choice(load: Site) -> bool:
    """Of a buffer that both sides of an `if_then_else` read, TVM itself may declare only one part."""
    statement = load.access.statement
    return isinstance(statement, ir.BufferStore) and load.nest != load.survey.store_of[statement].nest


def _is_just(axis: ir.Range, index: ir.Expr) -> bool:
    return axis.stop is None and is_same(axis.start, index)


def _is_sure_to_leave(site: Site, boxes: Sequence[Sequence[ir.Range]], witnesses: Witnesses) -> bool:
    if not all(is_index(axis.start) for box in boxes for axis in box):
        return False
    doubts = []
    for box in boxes:
        ends = [(index, a.start, build.stop_of(a)) for index, a in zip(site.node.indices, box, strict=True)]
        doubts.append([each for each in ends if not is_inside(site.path.facts, *each)])
        if not doubts[-1]:
            return False
    loops = _moving_loops(site, *(value for box in doubts for ends in box for value in ends))
    reached = filter(None, (witnesses.reach(site, corner) for corner in corners(loops)))
    return any(all(any(is_outside(facts, *ends) for ends in box) for box in doubts) for facts in reached)


def _leaves_domain(axis: ir.BlockAxis, site: Site, witnesses: Witnesses) -> Diagnostic | None:
    var, start, stop = axis.var, axis.domain.start, build.stop_of(axis.domain)
    if _is_plainly_within(site.survey, var, start, stop) or not is_index(var):
        return None
    # TVM itself prints domains that depend on other axes, and does not keep to them.
    if _moving_loops(site, start, stop) or is_inside(site.path.facts, var, start, stop):
        return None
    loops = _moving_loops(site, var)
    for corner in corners(loops):
        if (facts := witnesses.reach(site, corner)) and is_outside(facts, var, start, stop):
            return warning(
                "axis-range",
                f"`{var.name}` is bound to {spell_value(facts, var)}, "
                f"but its domain is `range({spell(start)}, {spell(stop)})`",
                span_of(axis, site),
                "correct the domain or the loop's range, or skip those iterations with `T.where`",
                describe_iterations(facts, loops),
            )
    return None
