"""The checks of sizes, and what is known once they have passed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import inf
from typing import NamedTuple

from tvmscript_tx.analysis.polynomial import Monomial, Polynomial, remove_factors
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.dtype import BOOL, INT32, INT64
from tvmscript_tx.ir.operators import NativeIntrinsic, Op, define_operator
from tvmscript_tx.ir.stmt import Assert, Stmt
from tvmscript_tx.ir.traversal import children
from tvmscript_tx.ir.types import type_of_dtype

MOST_ELEMENTS = 1 << 48
"""In one buffer. It is more than an address space holds, and leaves int64 room for tiles and padding."""


def _define_check(name: str, doc: str) -> Op:
    return define_operator(
        f"tirx.tx.{name}", NativeIntrinsic(f"tx.{name}", doc, lambda _: type_of_dtype(BOOL)), __name__
    )


STEP_FITS = _define_check("step_fits", "Whether the outermost sum, product or cast of a size does not wrap.")
COUNT_FITS = _define_check(
    "count_fits", "Whether the first argument bounds the magnitude of every product of some of the others."
)


def is_size_check(stmt: Stmt) -> bool:
    condition = stmt.condition if isinstance(stmt, Assert) else None
    return isinstance(condition, e.Call) and condition.op in (STEP_FITS, COUNT_FITS)


def steps_of(size: e.Expr) -> Iterator[e.Expr]:
    """The operations of a size that may overflow, innermost first.

    What lies under a remainder or a bit operation is a hash, which is meant to wrap.
    """
    stack, seen = [(size, False)], set()
    while stack:
        part, is_entered = stack.pop()
        if is_entered:
            if isinstance(part, e.Add | e.Sub | e.Mul | e.Cast):
                yield part
        elif isinstance(part, _STEPS) and part not in seen:
            seen.add(part)
            operands = [each for each in children(part) if isinstance(each, e.Expr)]
            if all(each.dtype in (INT32, INT64) for each in (part, *operands)):
                stack += [(part, True), *((each, False) for each in reversed(operands))]


_STEPS = e.Add | e.Sub | e.Mul | e.FloorDiv | e.Div | e.Min | e.Max | e.Cast


class Capacity(NamedTuple):
    """No product of some of the extents is larger in magnitude than `limit`."""

    limit: int
    extents: tuple[dict[Monomial, tuple[int, int]], ...]
    """For each, the monomials that it bounds: each is at most such a fraction of `max(abs(extent), 1)`."""


class CheckedSizes:
    """What the checks on the way to one place have established. It remembers what it works out."""

    __slots__ = ("_bounds", "capacities", "margins")

    def __init__(self, capacities: tuple[Capacity, ...] = (), margins: tuple[Polynomial, ...] = ()) -> None:
        self.capacities = capacities
        self.margins = margins
        """How far sizes are from the ends of their dtypes. None is negative."""
        self._bounds: dict[Monomial, dict[Monomial, float]] = {}

    def with_capacity(self, capacity: Capacity) -> CheckedSizes:
        return CheckedSizes((*self.capacities, capacity), self.margins)

    def with_margins(self, margins: Sequence[Polynomial]) -> CheckedSizes:
        return CheckedSizes(self.capacities, (*margins, *self.margins))

    def bounds(self, monomial: Monomial) -> dict[Monomial, float]:
        """Ways to bound a product: the factors that are left over, and the most that the others come to."""
        if monomial not in self._bounds:
            found = self._bounds[monomial] = {}
            for limit, extents in self.capacities:
                rest, numerator, denominator = monomial, limit, 1
                for extent in extents:
                    for part, (above, below) in extent.items():
                        if (left := remove_factors(rest, part)) is not None:
                            rest, numerator, denominator = left, numerator * above, denominator * below
                            break
                if rest is not monomial:
                    found[rest] = min(found.get(rest, inf), numerator // denominator)
        return self._bounds[monomial]
