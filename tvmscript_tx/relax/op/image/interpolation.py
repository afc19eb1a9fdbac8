"""Reading an image between its pixels. Along each axis, a coordinate becomes a few weighted indices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tvmscript_tx.tir.te.emitter import Emitter, Tensor
from tvmscript_tx.tir.te.term import ZERO, Index, Term, floor, if_then_else, size, sum_of


class Tap(NamedTuple):
    position: Term
    weight: Term


def whole(coordinate: Term) -> Term:
    """A float without a fraction as an index. One that no index can hold, NaN included, lands far outside."""
    return if_then_else(abs(coordinate) < 2.0**40, size(coordinate), size(-(2**40)))


def linear_taps(coordinate: Term) -> list[Tap]:
    below = floor(coordinate)
    fraction = coordinate - below
    return [Tap(whole(below), 1 - fraction), Tap(whole(below) + 1, fraction)]


def cubic_taps(coordinate: Term, alpha: float) -> list[Tap]:
    """The taps of Keys's cubic convolution, whose kernel has slope `alpha` at distance one."""
    below = floor(coordinate)
    fraction = coordinate - below

    def near(distance: Term) -> Term:
        return ((alpha + 2) * distance - (alpha + 3)) * distance * distance + 1

    def far(distance: Term) -> Term:
        return (((distance - 5) * distance + 8) * distance - 4) * alpha

    weights = far(fraction + 1), near(fraction), near(1 - fraction), far(2 - fraction)
    return [Tap(whole(below) + offset, weight) for offset, weight in enumerate(weights, -1)]


def blend(taps: Sequence[Sequence[Tap]], pixel: Callable[[Index], Term], chosen: Index = ()) -> Term:
    """The weighted sum of the pixels at every choice of one tap for each axis."""
    if not taps:
        return pixel(chosen)
    return sum_of(blend(taps[1:], pixel, (*chosen, tap.position)) * tap.weight for tap in taps[0])


def tabulate(
    emit: Emitter, shape: Sequence[Term], taps: Callable[[Index], Sequence[Tap]]
) -> Callable[[Index], list[Tap]]:
    """`taps` computed once for each index of `shape`, so that every channel shares the work."""

    def table(number: int) -> tuple[Tensor, Tensor]:
        positions = emit.compute("tap", shape, lambda at: taps(at)[number].position)
        return positions, emit.compute("tap_weight", shape, lambda at: taps(at)[number].weight)

    tables = [table(number) for number in range(len(taps((ZERO,) * len(shape))))]
    return lambda at: [Tap(positions[at], weights[at]) for positions, weights in tables]
