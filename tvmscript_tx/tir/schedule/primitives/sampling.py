"""Steps that choose numbers at random, or as a `decision` says."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum
from math import isqrt, prod
from operator import index
from random import Random
from typing import NamedTuple, SupportsFloat, SupportsIndex

from tvmscript_tx import ir
from tvmscript_tx.analysis.queries import trip_count, variables_in
from tvmscript_tx.tir.schedule.blocks import axes_of, consumers
from tvmscript_tx.tir.schedule.cursor import BlockCursor, LoopCursor
from tvmscript_tx.tir.schedule.errors import ScheduleError
from tvmscript_tx.tir.schedule.instruction import InstructionKind, instruction
from tvmscript_tx.tir.schedule.primitives.inlining import compute_inline, reverse_compute_inline
from tvmscript_tx.tir.schedule.primitives.locality import compute_at


class Sample(NamedTuple):
    """What a sampling primitive gives."""

    outputs: object
    decision: object
    """What makes the step give the same outputs again."""


@instruction("SampleCategorical", pure=True)
def sample_categorical(
    candidates: Sequence[SupportsIndex],
    probs: Sequence[SupportsFloat],
    decision: int | None = None,
    *,
    generator: Random,
) -> Sample:
    """One of `candidates`. The decision is its position."""
    if not candidates or len(candidates) != len(probs):
        raise ScheduleError(f"there are {len(candidates)} candidates, and {len(probs)} probabilities")
    if min(map(float, probs)) < 0 or not sum(map(float, probs)) > 0:
        raise ScheduleError("no probability may be negative, and one must be more than zero")
    if decision is None:
        [decision] = generator.choices(range(len(candidates)), [float(each) for each in probs])
    if not 0 <= (decision := index(decision)) < len(candidates):
        raise ScheduleError(f"the decision {decision} is not the position of a candidate")
    return Sample(index(candidates[decision]), decision)


@instruction("SamplePerfectTile", "loop", pure=True, gives_list=True)
def sample_perfect_tile(
    loop: LoopCursor,
    n: int,
    max_innermost_factor: int = 16,
    decision: Sequence[int] | None = None,
    *,
    generator: Random,
) -> Sample:
    """`n` factors whose product is the loop's extent. A `max_innermost_factor` of -1 sets no limit."""
    extent = _tiled_extent(loop, n, decision)
    if max_innermost_factor < 1 and max_innermost_factor != -1:
        raise ScheduleError(f"no factor of {loop} can be at most {max_innermost_factor}", loop.stmt)
    if not extent:
        return _untiled(n)
    if decision is None:
        limit = extent if max_innermost_factor == -1 or n == 1 else max_innermost_factor
        decision = _draw_factors(extent, n, generator, lambda factors: factors[-1] <= limit)
    return Sample(*[_fit_factors(extent, decision)] * 2)


@instruction("SamplePartitionedTile", "loop", pure=True, gives_list=True)
def sample_partitioned_tile(
    loop: LoopCursor,
    n: int,
    partition_pos: int = 0,
    innerpart_factor: int = 1,
    decision: Sequence[int] | None = None,
    *,
    generator: Random,
) -> Sample:
    """As `sample_perfect_tile`; `innerpart_factor` divides the product of those from `partition_pos` on."""
    extent = _tiled_extent(loop, n, decision)
    if not 0 <= partition_pos < n or innerpart_factor < 1:
        raise ScheduleError(f"{n} factors have no part from {partition_pos} that {innerpart_factor} divides")
    if not extent or extent % innerpart_factor:
        return _untiled(n)

    def is_partitioned(factors: Sequence[int]) -> bool:
        return prod(factors[partition_pos:]) % innerpart_factor == 0

    factors = _fit_factors(extent, decision or _draw_factors(extent, n, generator, is_partitioned))
    if not is_partitioned(factors):
        factors = _fit_factors(extent, [innerpart_factor if at == partition_pos else 1 for at in range(n)])
    return Sample(factors, factors)


def _tiled_extent(loop: LoopCursor, n: int, decision: Sequence[int] | None) -> int | None:
    if n < 1 or (decision is not None and (len(decision) != n or any(each < 1 for each in decision[1:]))):
        raise ScheduleError(
            f"{loop} cannot be tiled by {decision or n}: give `n` positive factors", loop.stmt
        )
    return trip_count(loop.stmt)


def _untiled(n: int) -> Sample:
    """For a loop of unknown extent. `split` infers the first factor."""
    return Sample([None, *[1] * (n - 1)], [-1, *[1] * (n - 1)])


def _draw_factors(extent: int, n: int, generator: Random, accept: Callable[[list[int]], bool]) -> list[int]:
    """Each accepted factorisation is as likely as any other."""
    powers = []
    for prime in range(2, isqrt(extent) + 1):
        count = 0
        while extent % prime == 0:
            extent, count = extent // prime, count + 1
        powers += [(prime, count)] * bool(count)
        if prime * prime > extent:
            break
    while True:
        factors = [1] * n
        for prime, count in [*powers, (extent, 1)]:
            # Stars and bars: the prime's copies, with a bar between each two factors.
            for earlier, place in enumerate(sorted(generator.sample(range(count + n - 1), count))):
                factors[place - earlier] *= prime
        if accept(factors):
            return factors


def _fit_factors(extent: int, decision: Sequence[int]) -> list[int]:
    """A decision for another extent keeps its inner factors, as far as they divide this one."""
    factors: list[int] = []
    for factor in map(index, decision[:0:-1]):
        factors.insert(0, extent if extent % factor else factor)
        extent //= factors[0]
    return [extent, *factors]


class Location(Enum):
    """Where a block can be computed besides under a loop. Each value is the decision that chooses it."""

    INLINE = -2
    ROOT = -1

    def apply(self, kind: InstructionKind, block: object) -> object:
        """Take a step that was given this in the place of a loop."""
        inline = {"ComputeAt": compute_inline, "ReverseComputeAt": reverse_compute_inline}.get(kind.name)
        if inline is None or not isinstance(block, BlockCursor):
            raise ScheduleError(f"`{kind.method}` needs a loop, and the sampled location is not one")
        return inline(block) if self is Location.INLINE else None


@instruction("SampleComputeLocation", "block", pure=True)
def sample_compute_location(block: BlockCursor, decision: int | None = None, *, generator: Random) -> Sample:
    """A place for `compute_at`: inline, where the block is, or a loop around its consumers."""
    places: dict[int, object] = {}
    if _is_legal(compute_inline, block):
        places[Location.INLINE.value] = Location.INLINE
    places[Location.ROOT.value] = Location.ROOT
    for depth, loop in enumerate(_useful_loops(block)):
        if trip_count(loop.stmt) != 1 and _is_legal(compute_at, block, loop, True):
            places[depth] = loop
    if decision is None:
        decision = generator.choice(list(places))
    decision = max((each for each in places if each <= decision), default=Location.ROOT.value)
    return Sample(places[decision], decision)


def _useful_loops(block: BlockCursor) -> list[LoopCursor]:
    """Those around all its consumers, through the first run of reduce loops if a spatial one follows it."""
    readers = consumers(block)
    nests = zip(*(each.loops for each in readers), strict=False)
    loops = [level[0] for level in nests if all(each.stmt is level[0].stmt for each in level)]
    axes = (axis for each in readers for axis in axes_of(each.stmt, ir.AxisKind.REDUCE))
    reduced = {var for axis in axes for var in variables_in(axis)}
    kinds = "".join(
        "-" if trip_count(each.stmt) == 1 else "R" if each.stmt.var in reduced else "S" for each in loops
    )
    first = kinds.find("R")
    return loops if first < 0 else loops[: max(first, kinds.find("S", first))]


def _is_legal(step: Callable[..., object], *arguments: object) -> bool:
    try:
        step(*arguments)
    except ScheduleError:
        return False
    return True
