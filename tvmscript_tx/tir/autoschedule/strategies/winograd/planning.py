"""Decides whether Winograd's method pays, and how to cut its work, by a rough count of cycles."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf, prod
from typing import NamedTuple

from tvmscript_tx.target.record import Target
from tvmscript_tx.tir.autoschedule.loops import lanes_for
from tvmscript_tx.tir.autoschedule.stage import points
from tvmscript_tx.tir.autoschedule.strategies.tiling import register_tiles, step_cycles, streamed_step_cycles
from tvmscript_tx.tir.autoschedule.strategies.winograd.matching import TAPS, Convolution
from tvmscript_tx.tir.autoschedule.strategies.winograd.transforms import POSITIONS, TILE

_MOST_TILES = 64  # In a region.
_MOST_CHANNELS = 1024  # A thread's buffers grow with them.
_LARGEST_SHARED = 16 << 20  # Bytes.
_WORTHWHILE = 0.9  # Of the cycles of the direct sum.
# Cycles for one vector: to copy it, and to transform a tile of each kind.
_COPY, _IMAGE_TILE, _WEIGHT_TILE, _RESULT_TILE = 5, 24, 40, 24
_SHARED_IMAGE = 1.1  # It is read from the caches of other cores.
_MEMORY_BYTES = 4  # What a core gets from memory in a cycle, while the others do too.


class Region(NamedTuple):
    """A box of tiles that are transformed and multiplied together."""

    images: int
    down: int
    along: int


class Plan(NamedTuple):
    """A register tile is `height` tiles of the image by a panel of `vectors` vectors of filters."""

    region: Region
    height: int
    vectors: int
    lanes: int
    shares_weights: bool
    """All weights are transformed first, and a task takes a region. Otherwise the image, and a panel."""

    @property
    def width(self) -> int:
        return self.vectors * self.lanes


class Cycles(NamedTuple):
    """The cost of each step."""

    region: int
    panel: int
    product: int
    """Of one region with one panel."""


def plan_convolution(convolution: Convolution, target: Target) -> Plan | None:
    """None where the direct sum is as fast. That choice decides the bits, so it ignores the threads."""
    if points(convolution.channels) > _MOST_CHANNELS:
        return None
    plans = list(_plans(convolution, target))
    results = points(convolution.stage.axes) // points(convolution.batches) * _count_images(convolution)
    terms = TAPS * TAPS * points(convolution.channels)
    weights = terms * points(convolution.filters + convolution.groups)
    copies = results if convolution.has_fixed_weights else results + weights
    direct = (results * terms / 2 + copies * _COPY) / lanes_for(target, convolution.image)
    least = min((_total_cycles(convolution, plan, target, 1) for plan in plans), default=inf)
    if least > _WORTHWHILE * max(direct, _fetch_cycles(convolution, TAPS * TAPS)):
        return None
    return min(plans, key=lambda plan: _total_cycles(convolution, plan, target, target.cores))


def _fetch_cycles(convolution: Convolution, positions: int) -> float:
    """A model's weights come from memory on each call, while the products are taken."""
    weights = positions * points(convolution.channels + convolution.filters + convolution.groups)
    return weights * convolution.image.dtype.bytes / _MEMORY_BYTES if convolution.has_fixed_weights else 0


def count_cycles(convolution: Convolution, plan: Plan, target: Target) -> Cycles:
    channels, region, tiles = points(convolution.channels), plan.region, prod(plan.region)
    pixels = region.images * (TILE * region.down + TAPS - 1) * (TILE * region.along + TAPS - 1)
    count_step = streamed_step_cycles if convolution.has_fixed_weights else step_cycles
    step = count_step(plan.height, plan.vectors, target)
    kernel = channels * step + plan.height * plan.vectors + 10
    fetch = channels * plan.vectors  # The panel comes from a far cache, once for each region.
    return Cycles(
        -(-channels // plan.lanes) * (pixels * _COPY + tiles * _IMAGE_TILE),
        0 if convolution.has_fixed_weights else channels * plan.vectors * _WEIGHT_TILE,
        int(POSITIONS * (-(-tiles // plan.height) * kernel + fetch) + tiles * plan.vectors * _RESULT_TILE),
    )


def _count_images(convolution: Convolution) -> int:
    """A batch of unknown size is planned for one image."""
    return points(convolution.batches) if all(axis.size for axis in convolution.batches) else 1


def _tile_counts(convolution: Convolution) -> Region:
    down, along = (-(-axis.estimate // TILE) for axis in (convolution.y, convolution.x))
    return Region(_count_images(convolution), down, along)


def _total_cycles(convolution: Convolution, plan: Plan, target: Target, cores: int) -> float:
    cost, groups = count_cycles(convolution, plan, target), points(convolution.groups)
    regions = prod(
        -(-whole // part) for whole, part in zip(_tile_counts(convolution), plan.region, strict=True)
    )
    panels = -(-points(convolution.filters) // plan.width)
    region_rounds, panel_rounds = (-(-groups * tasks // cores) for tasks in (regions, panels))
    products = region_rounds * panels if plan.shares_weights else panel_rounds * regions
    total = region_rounds * cost.region + panel_rounds * cost.panel + products * cost.product
    if not convolution.has_fixed_weights:
        return total
    fetch = _fetch_cycles(convolution, POSITIONS)
    return max(total, fetch) if plan.shares_weights else max(_SHARED_IMAGE * total, fetch / cores)


def _plans(convolution: Convolution, target: Target) -> Iterator[Plan]:
    """The smaller operand is the shared one. Weights that are transformed ahead are shared at no cost."""
    lanes, tiles = lanes_for(target, convolution.image), prod(_tile_counts(convolution))
    is_static = convolution.y.size and convolution.x.size
    filters = points(convolution.filters)
    shares_weights = filters <= tiles or not is_static
    shared = (filters if shares_weights else tiles) * points(convolution.channels + convolution.groups)
    fits = POSITIONS * shared * convolution.image.dtype.bytes <= _LARGEST_SHARED
    for choice in dict.fromkeys([shares_weights] * fits + [True] * convolution.has_fixed_weights):
        for region in _regions(convolution):
            for height, vectors in register_tiles(target, spare=1 if target.fma else 2):
                yield Plan(region, height, vectors, lanes, choice)


def _regions(convolution: Convolution) -> Iterator[Region]:
    """Rows of tiles that are as long as may be, then more and more rows, and then whole images."""
    whole = _tile_counts(convolution)
    longest = _MOST_TILES // (2 if convolution.x.size else 4)  # An unknown width may be small.
    along = -(-whole.along // -(-whole.along // longest))
    most_rows = min(whole.down, _MOST_TILES // along)
    for down in range(1 if convolution.y.size else most_rows, most_rows + 1):
        yield Region(1, down, along)
    for images in range(2, min(whole.images, _MOST_TILES // (whole.down * whole.along)) + 1):
        yield Region(images, whole.down, along)
