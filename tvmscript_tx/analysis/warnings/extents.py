"""Warns of a loop that runs over nothing or over too little."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import last_of
from tvmscript_tx.analysis.arithmetic import conjuncts, is_index
from tvmscript_tx.analysis.paths import Guard
from tvmscript_tx.analysis.polynomial import Polynomial
from tvmscript_tx.analysis.queries import trip_count
from tvmscript_tx.analysis.warnings.findings import note_at, warning
from tvmscript_tx.analysis.warnings.survey import Site, Survey, span_of, spell
from tvmscript_tx.diagnostics import Diagnostic
from tvmscript_tx.ir import build

_WHOLE = Polynomial(), Polynomial()
"""What an index leaves out that reaches both ends."""


def find_empty_loops(survey: Survey) -> Iterator[Diagnostic]:
    for loop, sites in survey.by_loop.items():
        step = 1 if loop.step is None else build.constant(loop.step)
        if trip_count(loop) or not step or not is_index(loop.var):
            continue
        facts = sites[0].path.ranges if survey.values else survey.facts
        backward = (facts.polynomial(loop.start) - facts.polynomial(loop.stop)) * (1 if step > 0 else -1)
        start, stop = spell(loop.start), spell(loop.stop)
        if backward == 0:
            if all(_may_be_remainder(each, loop) for each in sites):
                continue
            advice = "the second argument is where the loop stops, not how often it runs"
        elif survey.is_triangular(loop) or not survey.facts.known.is_non_negative(backward):
            continue
        elif step > 0:
            advice = f"to count down, write `range({start}, {stop}, {-step})`; to count up, swap the bounds"
        else:
            advice = (
                f"a loop that counts down starts at its upper end: `range({stop} - 1, {start} - 1, {step})`"
            )
        message = f"this loop never runs: it counts {'up' if step > 0 else 'down'} from {start} to {stop}"
        yield warning("empty-loop", message, span_of(loop, sites[0]), advice)


def _may_be_remainder(site: Site, loop: ir.For) -> bool:
    """Whether an empty loop may be what is left of an axis after other loops, or all of an empty one."""
    survey, sizes = site.survey, list(map(build.constant, site.node.buffer.shape))
    own = [
        size for index, size in zip(site.node.indices, sizes, strict=True) if survey.loop_of(index) is loop
    ]
    if any(size and 0 < (build.constant(loop.start) or 0) < size for size in own):
        return False
    alike = (each for each in survey.by_storage[site.storage] if each.is_store is site.is_store)
    return 0 in sizes or any(loop not in each.loops for each in alike)


class _Sweep(NamedTuple):
    """How one index of an access moves with a loop."""

    site: Site
    axis: int
    stride: int
    before: Polynomial
    """The elements that it never reaches, at the side where the loop starts."""
    after: Polynomial
    is_tiled: bool
    """Whether inner loops fill each stride."""
    is_offset: bool
    """Whether a loop with a stride at least as long moves it too."""


def find_short_loops(survey: Survey) -> Iterator[Diagnostic]:
    """A loop that stops short of the end of every buffer that it indexes, where that looks like a slip."""
    reported: set[Site] = set()
    for loop, sites in survey.by_loop.items():
        moving = [each for each in sites if loop.var in each.index_sources]
        if loop.step is not None or not moving or any(_spans_an_axis(each, loop) for each in moving):
            continue
        if (
            trip_count(loop) == 0
            or survey.may_end_early(loop)
            or any(each.is_limited_by(loop) for each in moving)
        ):
            continue
        if survey.is_triangular(loop) or (sweeps := _list_sweeps(moving, loop)) is None:
            continue
        # A margin on both sides is a border that is left alone.
        if sweeps[-1].site in reported or all(each.before != 0 != each.after for each in sweeps):
            continue
        for side in "after", "before":
            gaps = [getattr(each, side) for each in sweeps]
            if _looks_short(loop, sweeps, gaps) and not any(_is_shared_out(each, loop) for each in sweeps):
                yield _describe_short(loop, sweeps[-1], gaps[-1], side == "after")
                reported.add(sweeps[-1].site)
                break


def _spans_an_axis(site: Site, loop: ir.For) -> bool:
    """The quick way out for nearly every loop."""
    survey = site.survey
    return build.constant(loop.start) == 0 and any(
        survey.loop_of(index) is loop and survey.facts.equal(loop.stop, size)
        for index, size in zip(site.node.indices, site.node.buffer.shape, strict=True)
    )


def _hull(site: Site, axis: int) -> tuple[Polynomial, Polynomial] | None:
    """How many elements an index leaves out, below and above."""
    if (ends := _ends(site, axis, {each.var for each in site.loops})) is None:
        return None
    return ends[0], site.path.ranges.polynomial(site.region.buffer.shape[axis]) - ends[1] - 1


def _ends(site: Site, axis: int, over: set[ir.Var]) -> tuple[Polynomial, Polynomial] | None:
    """The least and the greatest index, whatever the variables in `over` are."""
    if site.box is None:
        return None
    facts, (first, last) = site.path.ranges, (site.box[axis].start, last_of(site.box[axis]))
    low, high = (
        facts.extreme(facts.polynomial(first), over, -1),
        facts.extreme(facts.polynomial(last), over, 1),
    )
    return None if low is None or high is None else (low, high)


def _list_sweeps(sites: Sequence[Site], loop: ir.For) -> list[_Sweep] | None:
    """None if some index is not a multiple of the loop's variable, or reaches both ends."""
    sweeps = []
    for site in sites:
        if site.box is None or site.storage not in site.survey.plain:
            return None
        facts = site.path.ranges
        for axis, index in enumerate(each.start for each in site.box):
            position = facts.polynomial(index)
            # What an index reads from memory is an access of its own.
            if loop.var not in site.survey.sources(index) or not position.is_transparent:
                continue
            factor = position.coefficient(loop.var)
            if factor is None or not factor.value or (gaps := _hull(site, axis)) is None or gaps == _WHOLE:
                return None
            inner = {each.var for each in site.inside(loop) if isinstance(each, ir.For)}
            tile = _ends(site, axis, inner)
            is_tiled = tile is not None and tile[1] - tile[0] == abs(factor.value) - 1
            before, after = gaps if factor.value > 0 else gaps[::-1]
            is_offset = sum(abs(each) >= abs(factor.value) for each in position.terms.values()) > 1
            sweeps.append(_Sweep(site, axis, abs(factor.value), before, after, is_tiled, is_offset))
    return sweeps or None


def _looks_short(loop: ir.For, sweeps: Sequence[_Sweep], gaps: Sequence[Polynomial]) -> bool:
    """It lacks one iteration or a part of a tile, or runs to the size of another axis."""
    survey = sweeps[0].site.survey
    if any(gap.value is not None and gap.value <= 0 for gap in gaps):
        return False
    if all(each.site.storage in survey.allocations for each in sweeps):
        return False  # Scratch is often padded.
    # Windows, as of a pooling, often stop short of the end of what they read.
    is_window = all(not each.site.is_store and each.is_offset for each in sweeps)
    if not is_window and all(
        gap == each.stride or (each.is_tiled and (gap.value or each.stride) < each.stride)
        for each, gap in zip(sweeps, gaps, strict=True)
    ):
        return True
    if len(set(gaps)) > 1 or any(
        survey.loop_of(each.site.region.region[each.axis].start) is not loop for each in sweeps
    ):
        return False
    shape = sweeps[0].site.region.buffer.shape
    is_other_size = any(survey.facts.equal(loop.stop, each) for each in shape)
    return is_other_size and build.constant(loop.start) == 0 and trip_count(loop) != 1


def _is_shared_out(sweep: _Sweep, loop: ir.For) -> bool:
    """Whether another access may be there for the elements that this one leaves out."""
    site = sweep.site
    for other in site.survey.by_storage[site.storage]:
        if loop in other.loops and loop.var in site.survey.sources(other.region.region[sweep.axis]):
            continue
        if _hull(other, sweep.axis) != _WHOLE or (site.is_store and other.is_store):
            return True
    return False


def _describe_short(loop: ir.For, sweep: _Sweep, gap: Polynomial, stops_early: bool) -> Diagnostic:
    site, buffer = sweep.site, sweep.site.region.buffer
    where = f"axis {sweep.axis} of `{buffer.name}`" if len(buffer.shape) > 1 else f"`{buffer.name}`"
    size = spell(buffer.shape[sweep.axis])
    if gap.value is None:
        message = f"`{loop.var.name}` runs to {spell(loop.stop)}, but {where} has size {size}"
    else:
        message = f"the loop over `{loop.var.name}` misses {gap.value} of the {size} positions of {where}"
    if gap.value is not None and gap.value < sweep.stride:
        advice = "round the number of tiles up with `T.ceildiv`, and guard the last one"
    elif stops_early:
        count = site.path.ranges.polynomial(loop.stop) + (gap if sweep.stride == 1 else 1)
        advice = (
            f"a range leaves out its end: to cover them all, stop at {spell(count.to_expr(loop.var.dtype))}"
        )
    else:
        advice = "indices start at 0: start the loop earlier"
    notes = note_at(site, f"`{site}` is {site.access.kind.value} here")
    return warning("short-loop", message, span_of(loop, site), advice, notes)


def find_uncovered_axes(survey: Survey) -> Iterator[Diagnostic]:
    """The loops around a block never reach an end of an axis's domain, which is all of a buffer's axis."""
    for axis, sites in survey.by_axis.items():
        loop, stop = survey.loop_of(axis.var), build.stop_of(axis.domain)
        is_masked = any(isinstance(each, Guard) and each.init_of is None for each in sites[-1].nest)
        if (survey.runs_over(loop, stop) and not is_masked) or not _is_swept_plainly(axis, sites):
            continue
        site, var = next(each for each in reversed(sites) if each.is_store), axis.var
        if hole := _find_hole(axis, site):
            inner, stride = hole
            message = f"`{inner.var.name}` does not fill the stride of {stride}, so `{var.name}` skips values"
            advice = "make each stride the number of iterations of the loops below it"
            yield warning(
                "short-loop", message, span_of(axis, site), advice, note_at(inner, "the loop is here")
            )
            continue
        facts = site.path.facts
        room = facts.polynomial(stop) - facts.polynomial(var) - 1
        end = "last" if facts.known.is_non_negative(room - 1) else None
        if is_masked and facts.known.is_non_negative(room - 2):
            continue  # Only a mask that is off by one looks like a slip.
        if end is None and not is_masked and facts.known.is_non_negative(facts.polynomial(var) - 1):
            end = "first"
        if end is not None:
            yield warning(
                "short-loop",
                f"`{var.name}` never reaches the {end} of the {spell(stop)} values of its domain",
                span_of(loop or axis, site),
                "lengthen the loop; if a part is meant, give the axis that domain",
                note_at(axis, "the axis is here") if loop else (),
            )


def _find_hole(axis: ir.BlockAxis, site: Site) -> tuple[ir.For, int] | None:
    """Where the axis is made of a sum of split loops: one that falls short of the next stride."""
    value, survey = axis.value, site.survey
    while isinstance(value, ir.FloorDiv | ir.FloorMod):
        value = value.a
    if not isinstance(value, ir.Add):
        return None
    digits = []
    for (atom, *others), stride in survey.facts.polynomial(value).terms.items():
        loop = survey.loops.get(atom) if isinstance(atom, ir.Var) else None
        if others or stride < 0 or loop is None or loop.step is not None:
            return None
        if trip_count(loop) != 1:
            digits.append((stride, loop))
    digits.sort(key=lambda digit: digit[0])
    reach = 1
    for (stride, loop), (following, _) in pairwise(digits if digits and digits[0][0] == 1 else ()):
        if (count := trip_count(loop)) is None:
            break
        if (reach := reach + stride * (count - 1)) < following:
            return loop, following
    return None


def _is_swept_plainly(axis: ir.BlockAxis, sites: Sequence[Site]) -> bool:
    """Whether the axis is an index as it stands, and its block alone makes a result that needs all of it."""
    survey, var, stop = sites[0].survey, axis.var, build.stop_of(axis.domain)
    stores = [each for each in sites if each.is_store]
    if not stores or stores[-1].init_of or not is_index(var) or build.constant(axis.domain.start) != 0:
        return False
    if axis.kind is not ir.AxisKind.REDUCE and stores[0].storage not in survey.function.params:
        return False  # A schedule computes only as much of a temporary as is needed.
    if any(axis not in each.axes for each in survey.by_storage[stores[0].storage] if each.is_store):
        return False
    if 1 not in stores[-1].path.ranges.polynomial(var).terms.values():
        return False  # It takes every so many on purpose.
    own = survey.sources(var)
    loops = [each for each in stores[-1].loops if each.var in own]
    masks = (
        part
        for each in stores[-1].nest
        if isinstance(each, Guard) and each.init_of is None
        for part in conjuncts(build.or_true(each.condition))
    )
    if any(
        var in (mask := survey.sources(each)) or not (mask <= own or mask.isdisjoint(own)) for each in masks
    ):
        return False
    uses = [
        index is var and survey.facts.equal(size, stop)
        for site in sites
        for index, size in zip(site.node.indices, site.node.buffer.shape, strict=True)
        if var in survey.sources(index)
    ]
    return bool(loops and uses) and all(uses) and not any(survey.is_triangular(each) for each in loops)
