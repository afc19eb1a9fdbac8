"""How small and how large a polynomial can be, given the ranges of its variables."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import reduce
from math import inf
from typing import NamedTuple

from tvmscript_tx.analysis.polynomial import Atom, Compound, Monomial, Polynomial
from tvmscript_tx.analysis.sizes import CheckedSizes
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.build import constant
from tvmscript_tx.ir.dtype import INT32, INT64, DType
from tvmscript_tx.ir.expr import Expr, Var

Interval = tuple[float, float]
"""The least and the greatest value: integers, or infinite."""

_PROOF_STEPS = 60  # Enough for tiled loops with guards; a proof that needs more is given up.


class Limits(NamedTuple):
    """What is known of one variable. The ends are inclusive, and use only variables of a lower rank."""

    low: Polynomial | None
    high: Polynomial | None
    interval: Interval
    rank: int


class Knowledge:
    """Ranges of variables, and polynomials that are not negative. It remembers what it works out."""

    __slots__ = (
        "_fitting",
        "_intervals",
        "_proved",
        "_ranks",
        "_remembers",
        "limits",
        "non_negative",
        "sizes",
    )

    def __init__(
        self,
        limits: dict[Var, Limits],
        non_negative: tuple[Polynomial, ...],
        sizes: CheckedSizes | None,
        remembers: bool = True,
    ) -> None:
        self.limits, self.non_negative = limits, non_negative
        self.sizes = sizes
        """None where every value is a size, which is checked elsewhere and so has no end to reach."""
        self._remembers = remembers  # Not where it lives as long as the process, and would keep IR alive.
        self._intervals: dict[Atom, Interval] = {}
        self._ranks: dict[Compound, float] = {}
        self._proved: dict[Polynomial, bool] = {}
        self._fitting: dict[Polynomial, bool] = {}

    def with_limits(self, var: Var, limits: Limits) -> Knowledge:
        return Knowledge({**self.limits, var: limits}, self.non_negative, self.sizes)

    def _own(self) -> Knowledge:
        return self if self._remembers else Knowledge(self.limits, self.non_negative, self.sizes)

    def range_of(self, dtype: DType) -> Interval:
        """Of an integer of which nothing else is known."""
        return (-inf, inf) if self.sizes is None and dtype in (INT32, INT64) else dtype.limits

    def interval(self, polynomial: Polynomial) -> Interval:
        own = self._own()
        low: float = polynomial.constant
        high: float = polynomial.constant
        for monomial, factor in polynomial.terms.items():
            least, most = (
                own._cached_interval(monomial[0]) if len(monomial) == 1 else own._of_product(monomial)
            )
            if factor < 0:
                least, most = most, least
            low, high = low + least * factor, high + most * factor
        return low, high

    def _of_product(self, monomial: Monomial) -> Interval:
        return self._clamp(monomial, reduce(_product, map(self._cached_interval, monomial)))

    def _clamp(self, monomial: Monomial, interval: Interval) -> Interval:
        """Narrow the interval of a product by the sizes that are checked."""
        if self.sizes is None or not self.sizes.capacities:
            return interval
        low, high = interval
        for rest, bound in self.sizes.bounds(monomial).items():
            least, most = reduce(_product, map(self._cached_interval, rest), (-bound, bound))
            low, high = max(low, least), min(high, most)
        return low, high

    def fits(self, polynomial: Polynomial, dtype: DType) -> bool:
        """True only if it is proved to be a value of `dtype`."""
        own, (least, greatest) = self._own(), dtype.limits
        low, high = own.interval(polynomial)
        if self.sizes is None:
            return not (-inf < low < least or greatest < high < inf)
        return (low >= least or own._has_margin(polynomial - least)) and (
            high <= greatest or own._has_margin(-polynomial + greatest)
        )

    def _has_margin(self, margin: Polynomial) -> bool:
        assert self.sizes is not None
        proved = self._fitting.get(margin)
        if proved is None:
            margins = self.sizes.margins
            attempts = dict.fromkeys(((), margins, self.non_negative + margins))
            proved = self._fitting[margin] = margin in margins or any(
                _Proof(self).non_negative(margin, assumed) for assumed in attempts
            )
        return proved

    def _cached_interval(self, atom: Atom) -> Interval:
        found = self._intervals.get(atom)
        if found is None:
            found = self._intervals[atom] = self._clamp((atom,), self._atom_interval(atom))
        return found

    def _atom_interval(self, atom: Atom) -> Interval:
        if isinstance(atom, Var) and atom in self.limits:
            return self.limits[atom].interval
        if not isinstance(atom, Compound):
            return self._opaque_interval(atom)
        if atom.kind is e.Cast:
            return (INT32 if atom.b == INT32.bits else INT64).limits
        (a_low, a_high), (b_low, b_high) = self.interval(atom.a), self.interval(atom.b)
        if atom.kind is e.Min:
            return min(a_low, b_low), min(a_high, b_high)
        if atom.kind is e.Max:
            return max(a_low, b_low), max(a_high, b_high)
        if b_low < 0:
            most = max(-b_low, b_high) - 1 if atom.kind is e.FloorMod else max(-a_low, a_high)
            return -most, most
        b_low = max(b_low, 1)  # A division by zero gives no value.
        if atom.kind is e.FloorMod:
            return 0, max(0, min(b_high - 1, a_high) if a_low >= 0 else b_high - 1)
        ends = [_quotient(a, b) for a in (a_low, a_high) for b in (b_low, max(b_low, b_high))]
        return min(ends), max(ends)

    def _opaque_interval(self, value: Expr) -> Interval:
        while isinstance(value, e.Cast) and _holds_every_value(value, value.value):
            value = value.value
        if isinstance(value, e.BitAnd):
            masks = [
                mask for mask in (constant(value.a), constant(value.b)) if mask is not None and mask >= 0
            ]
            if masks:
                return 0, min(masks)
        return self.range_of(value.dtype)

    def is_non_negative(self, polynomial: Polynomial) -> bool:
        """True only if it is proved."""
        own = self._own()
        proved = own._proved.get(polynomial)
        if proved is None:
            proved = own._proved[polynomial] = _Proof(own).non_negative(polynomial, own.non_negative)
        return proved

    def innermost(self, atoms: Collection[Atom]) -> Atom | None:
        """The atom to replace by its bound first: no other's bound brings it back."""
        own = self._own()
        ranked = [(own._rank(atom), index, atom) for index, atom in enumerate(atoms)]
        best = max(ranked, default=None, key=lambda entry: entry[:2])
        return best[2] if best and best[0] >= 0 else None

    def _rank(self, atom: Atom) -> float:
        if isinstance(atom, Compound):
            if atom not in self._ranks:
                inner = (self._rank(each) for part in (atom.a, atom.b) for each in part.atoms())
                self._ranks[atom] = max([0, *inner]) + 0.001  # Just outside what it holds.
            return self._ranks[atom]
        return self.limits[atom].rank if isinstance(atom, Var) and atom in self.limits else -1

    def sign(self, polynomial: Polynomial) -> int | None:
        """1 if it is never negative, -1 if it is never positive."""
        low, high = self.interval(polynomial)
        return 1 if low >= 0 else -1 if high <= 0 else None


class _Proof:
    """Replaces atoms by their worst cases, innermost first, until an interval settles the matter."""

    def __init__(self, knowledge: Knowledge) -> None:
        self.knowledge = knowledge
        self.steps_left = _PROOF_STEPS

    def non_negative(self, goal: Polynomial, assumed: tuple[Polynomial, ...]) -> bool:
        low, high = self.knowledge.interval(goal)
        self.steps_left -= 1
        if low >= 0 or high < 0 or self.steps_left < 0:
            return low >= 0
        for index, fact in enumerate(assumed):
            for rest in _remainders(goal, fact):
                if self.non_negative(rest, assumed[:index] + assumed[index + 1 :]):
                    return True
        atom = self.knowledge.innermost(list(goal.atoms()))
        if atom is None:
            return False
        return any(all(self.non_negative(each, assumed) for each in way) for way in self._ways(goal, atom))

    def _ways(self, goal: Polynomial, atom: Atom) -> Iterator[list[Polynomial]]:
        """Lists of goals without `atom`. If all of any one list hold, so does `goal`."""
        factor, rest = goal.divide((atom,))
        sign = self.knowledge.sign(factor)
        if sign is None or atom in factor.atoms():
            return
        if isinstance(atom, Var):
            limits = self.knowledge.limits[atom]
            if (worst := limits.low if sign > 0 else limits.high) is not None:
                yield [factor * worst + rest]
        elif isinstance(atom, Compound) and atom.kind in (e.Min, e.Max):
            cases = [factor * atom.a + rest, factor * atom.b + rest]
            yield from [cases] if (atom.kind is e.Min) == (sign > 0) else ([case] for case in cases)
        elif isinstance(atom, Compound) and atom.kind is not e.Cast and self.knowledge.sign(atom.b) == 1:
            if atom.kind is e.FloorDiv:
                # Multiplied through by the divisor; an integer above -1 is not negative.
                worst = atom.a - atom.b + 1 if sign > 0 else atom.a
                yield [factor * worst + rest * atom.b + atom.b - 1]
            elif sign > 0:
                yield [rest]
            else:
                yield [factor * (atom.b - 1) + rest]
                yield [atom.a, factor * atom.a + rest]
        worst_number = self.knowledge.interval(Polynomial.atom(atom))[sign < 0]
        if abs(worst_number) != inf:
            yield [factor * int(worst_number) + rest]


def _remainders(goal: Polynomial, fact: Polynomial) -> Iterator[Polynomial]:
    """`goal` less the multiple of `fact` that cancels their first common term."""
    for monomial, factor in fact.terms.items():
        own = goal.terms.get(monomial, 0)
        if own * factor > 0:
            yield goal * abs(factor) - fact * abs(own) + (abs(factor) - 1)
            return


def _product(a: Interval, b: Interval) -> Interval:
    ends = [x * y if x and y else 0 for x in a for y in b]
    return min(ends), max(ends)


def _quotient(a: float, b: float) -> float:
    if abs(a) == inf:
        return a
    return (0 if a >= 0 else -1) if b == inf else a // b


def _holds_every_value(wide: Expr, narrow: Expr) -> bool:
    if not (narrow.dtype.is_integer or narrow.dtype.is_bool):
        return False
    return wide.dtype.limits[0] <= narrow.dtype.limits[0] and narrow.dtype.limits[1] <= wide.dtype.limits[1]
