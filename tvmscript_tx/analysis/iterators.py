"""Quasi-affine maps of loops: indices that splitting and fusing give, read as sums of the loops' digits."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import Facts, conjuncts, is_index
from tvmscript_tx.analysis.division import floor_divide
from tvmscript_tx.analysis.polynomial import Polynomial
from tvmscript_tx.ir import build

ZERO, ONE = Polynomial(0), Polynomial(1)


class Counter(NamedTuple):
    """A loop's variable less its start, or a sum that is divided as a whole. It lies in `range(extent)`."""

    value: ir.Var | Sum
    extent: Polynomial

    @property
    def whole(self) -> Digit:
        return Digit(self, ONE, self.extent, is_top=True)


class Digit(NamedTuple):
    """`counter // lower % extent`. The top digit needs no remainder."""

    counter: Counter
    lower: Polynomial
    extent: Polynomial
    is_top: bool

    @property
    def is_whole(self) -> bool:
        return self.is_top and self.lower == 1

    @property
    def variables(self) -> set[ir.Var]:
        value = self.counter.value
        return value.variables if isinstance(value, Sum) else {value}


Term = tuple[Digit, Polynomial]


class Sum(NamedTuple):
    """Digits, each times its scale, and a `base` in which no loop occurs."""

    terms: tuple[Term, ...]
    base: Polynomial = ZERO

    @property
    def variables(self) -> set[ir.Var]:
        return {var for digit, _ in self.terms for var in digit.variables}

    @property
    def span(self) -> Polynomial:
        """How far it gets past its base, if no scale is negative."""
        return sum(((digit.extent - 1) * scale for digit, scale in self.terms), ZERO)

    @property
    def is_dense(self) -> bool:
        """Whether its terms, largest first, count up from the base with no gap and no repeat."""
        expected = ONE
        for digit, scale in reversed(self.terms):
            if digit.extent != 1 and scale != expected:
                return False
            expected *= digit.extent
        return True

    def scale(self, factor: Polynomial) -> Sum:
        return Sum(tuple((digit, scale * factor) for digit, scale in self.terms), self.base * factor)


class _NotAffineError(Exception):
    pass


class IteratorMap:
    """Reads indices over `loops`, where `predicate` holds. Other variables count as constants.

    Indices are taken not to overflow.
    """

    def __init__(self, loops: Sequence[ir.For], facts: Facts, predicate: ir.Expr | None = None) -> None:
        self._facts, self._variables = facts, {loop.var for loop in loops}
        self._starts: dict[ir.Var, Polynomial] = {}
        self.counters: dict[ir.Var, Counter] = {}
        self.is_rectangular = True
        for loop in loops:
            self._add_loop(loop)
        self._bounded: list[Counter] = []  # Sums that the predicate keeps below their natural extent.
        parts = () if predicate is None else conjuncts(predicate)
        self._is_fully_read = all([self._add_bound(part) for part in sorted(parts, key=_size)])  # noqa: C419

    def parse(self, value: ir.Expr) -> Sum | None:
        """`value` with its terms from the largest scale down; None if it is not quasi-affine."""
        try:
            return self._normalize(self._parse(value))
        except _NotAffineError:
            return None

    def simplify(self, values: Sequence[ir.Expr], preserve_unit_iters: bool = True) -> list[ir.Expr]:
        """The forms that TVM gives to a block's bindings. They stay as they are unless all are affine."""
        sums = self._parse_all(values)
        if sums is None or not self.is_rectangular or not all(map(self._has_no_gaps, sums)):
            return list(values)
        if not all(_are_disjoint(digits) for digits in _digits_by_counter(sums).values()):
            return list(values)
        return [
            self._to_expr(each, value.dtype, preserve_unit_iters)
            for each, value in zip(sums, values, strict=True)
        ]

    def is_affine(self, values: Sequence[ir.Expr]) -> bool:
        """Whether each value counts in steps of one, by digits of its own. Tiles may overlap."""
        sums = self._parse_all(values)
        return (
            sums is not None
            and all(self._has_no_gaps(each) and _step(each) == 1 for each in sums)
            and all(_are_disjoint(digits) for digits in _digits_by_counter(sums).values())
        )

    def box(self, values: Sequence[ir.Expr]) -> list[tuple[Polynomial, Polynomial]] | None:
        """The start and extent of each value, if together they take each point of that box exactly once."""
        sums = self._parse_all(values)
        if sums is None or not (self.is_rectangular and self._is_fully_read):
            return None
        used = _digits_by_counter(sums)
        needed = [each for each in (*self.counters.values(), *self._bounded) if each.extent != 1]
        if not all(each in used for each in needed) or not all(each.is_dense for each in sums):
            return None
        for counter, digits in used.items():
            inner = counter.value
            if isinstance(inner, Sum) and not (inner.is_dense and inner.base == 0):
                return None
            if (
                not _are_disjoint(digits)
                or reduce(Polynomial.__mul__, (each.extent for each in digits)) != counter.extent
            ):
                return None
        if any(each.extent == 1 and each not in used for each in self._bounded):
            return None
        return [(each.base, each.span + 1) for each in sums]

    def cover(self, values: Sequence[ir.Expr]) -> list[tuple[Polynomial, Polynomial]] | None:
        """The start and extent of each value in a box of which they take each point, once or more."""
        sums = self._parse_all(values)
        if sums is None or not (self.is_rectangular and self._is_fully_read):
            return None
        if not all(self._holds(each.extent - 1) for each in (*self.counters.values(), *self._bounded)):
            return None
        reached = list(sums)
        for counter in reversed(self._bounded):  # A condition must not tie together digits that are used.
            if counter not in _digits_by_counter(reached):
                reached.append(Sum(((counter.whole, ONE),)))
        used, full = _digits_by_counter(reached), {}
        direct = {digit for each in sums for digit, _ in each.terms}
        for counter, digits in used.items():
            inner = counter.value
            if isinstance(inner, Sum) and not (
                inner.base == 0 and _step(inner) == 1 and self._has_no_gaps(inner)
            ):
                return None
            if not _are_disjoint(digits):
                return None
            for digit in digits:
                if digit.is_top and len(digits) == 1:
                    continue
                if not self._holds(counter.extent - digit.lower * digit.extent):
                    if not digit.is_top or digit not in direct:
                        return None
                    # Its last value may come without all those of the digits below.
                    full[digit] = digit._replace(
                        extent=floor_divide(self._facts.known, counter.extent, digit.lower)
                    )
        sums = [
            self._count_up(Sum(tuple((full.get(d, d), s) for d, s in each.terms), each.base)) for each in sums
        ]
        if not all(self._has_no_gaps(each) and _step(each) == 1 for each in sums):
            return None
        return [(each.base, each.span + 1) for each in sums]

    def _count_up(self, value: Sum) -> Sum:
        """A sum with the same values, in which no digit counts down."""
        down = Sum(tuple(term for term in value.terms if not self._holds(term[1])))
        terms = ((digit, -scale if (digit, scale) in down.terms else scale) for digit, scale in value.terms)
        return Sum(tuple(term for term in terms if term[0].extent != 1), value.base + down.span)

    def find_determined_loops(self, values: Sequence[ir.Expr]) -> set[ir.Var]:
        """The loops whose iteration follows from `values`, and from the predicate."""
        known: set[Digit] = set()
        sums = [each for each in map(self.parse, values) if each is not None]
        for each in sums:
            unit = [(digit, scale) for digit, scale in each.terms if digit.extent != 1]
            for position, (digit, scale) in enumerate(unit):
                rest = Sum(tuple(unit[position + 1 :]))
                if not all(self._holds(s) for _, s in rest.terms) or not self._holds(scale - rest.span - 1):
                    break
                known.add(digit)
            known |= {digit for digit, _ in each.terms if digit.extent == 1}
            while _join_digits(scales := {digit: digit.lower for digit in known}):
                known = set(scales)
            inner = (digit.counter.value for digit in known if digit.is_whole)
            sums += [value for value in inner if isinstance(value, Sum) and value not in sums]
        return {var for var, counter in self.counters.items() if counter.whole in known}

    def _parse_all(self, values: Sequence[ir.Expr]) -> list[Sum] | None:
        sums = [each for each in map(self.parse, values) if each is not None]
        return sums if len(sums) == len(values) else None

    def _add_loop(self, loop: ir.For) -> None:
        facts, step = self._facts, 1 if loop.step is None else build.constant(loop.step)
        start, stop = facts.polynomial(loop.start), facts.polynomial(loop.stop)
        low, high = facts.extreme(start, self._variables, -1), facts.extreme(stop, self._variables, 1)
        self.is_rectangular &= step == 1 and (low, high) == (start, stop)
        if low is not None and high is not None and step is not None and step > 0:
            self._starts[loop.var], self.counters[loop.var] = low, Counter(loop.var, high - low)

    def _add_bound(self, condition: ir.Expr) -> bool:
        if self._facts.proves(condition):
            return True
        if not isinstance(condition, ir.LT | ir.LE | ir.GT | ir.GE) or not is_index(condition.a):
            return False
        small, large = (condition.a, condition.b)[:: 1 if isinstance(condition, ir.LT | ir.LE) else -1]
        value, limit = self.parse(small), self.parse(large)
        if value is None or limit is None or limit.terms or not value.terms or _step(value) != 1:
            return False
        extent = limit.base - value.base + int(isinstance(condition, ir.LE | ir.GE))
        if not all(self._holds(scale) for _, scale in value.terms):
            return False
        if self._holds(extent - value.span - 1):
            return True
        self._bounded.append(Counter(Sum(value.terms), extent))
        # A bound that may lie past the loops' end is true, but does not say how far they get.
        return self._holds(value.span + 1 - extent) or self._is_ceiling(value, extent)

    def _is_ceiling(self, value: Sum, extent: Polynomial) -> bool:
        """Whether one digit counts as many times as the others need to reach `extent`, as after a split."""
        for digit, _ in value.terms:
            others = exact_quotient(value.span + 1, digit.extent)
            if others is not None and digit.extent == self._ceiling(extent, others):
                return True
        return False

    def _parse(self, value: ir.Expr) -> Sum:
        if type(value) is ir.IntImm:
            return Sum((), Polynomial(value.value))
        if isinstance(value, ir.Var) and value in self.counters:
            return Sum(((self.counters[value].whole, ONE),), self._starts[value])
        if not is_index(value):
            raise _NotAffineError
        if self._variables.isdisjoint(ir.find(value, ir.Var)):
            if not (base := self._facts.polynomial(value)).is_transparent:
                raise _NotAffineError
            return Sum((), base)
        if isinstance(value, ir.Cast) and value.value.dtype.bits <= value.dtype.bits:
            return self._parse(value.value)
        if not isinstance(value, ir.Add | ir.Sub | ir.Mul | ir.FloorDiv | ir.FloorMod):
            raise _NotAffineError
        a, b = self._parse(value.a), self._parse(value.b)
        if isinstance(value, ir.Add | ir.Sub):
            b = b if isinstance(value, ir.Add) else b.scale(-ONE)
            return Sum(a.terms + b.terms, a.base + b.base)
        if isinstance(value, ir.Mul) and not (a.terms and b.terms):
            return a.scale(b.base) if a.terms else b.scale(a.base)
        if b.terms or b.base == 0:
            raise _NotAffineError
        return self._divide(self._normalize(a), b.base)[isinstance(value, ir.FloorMod)]

    def _divide(self, value: Sum, divisor: Polynomial) -> tuple[Sum, Sum]:
        """The quotient and the remainder."""
        if (whole := _divide_sum(value, divisor)) is not None:
            return whole, Sum(())
        carried = exact_quotient(value.base, divisor)
        value = value if carried is None else Sum(value.terms)
        if not value.terms or not all(map(self._holds, [value.base, *(scale for _, scale in value.terms)])):
            raise _NotAffineError
        step = _step(value)
        unit, rest = _divide_sum(value, step), exact_quotient(divisor, step)
        if unit is None or rest is None:
            unit, rest, step = value, divisor, ONE
        digit = unit.terms[0][0]
        if unit != Sum(((digit, ONE),)) or not (digit.is_top or exact_quotient(digit.extent, rest)):
            digit = Counter(unit, unit.base + unit.span + 1).whole
        high_extent = exact_quotient(digit.extent, rest)
        if high_extent is None and not self._holds(rest):
            raise _NotAffineError
        if digit.is_top and self._holds(rest - digit.extent):
            return Sum((), carried or ZERO), Sum(((digit, step),))
        high = digit._replace(
            lower=digit.lower * rest, extent=high_extent or self._ceiling(digit.extent, rest)
        )
        low = digit._replace(extent=rest, is_top=False)
        return Sum(((high, ONE),), carried or ZERO), Sum(((low, step),))

    def _normalize(self, value: Sum) -> Sum:
        scales: dict[Digit, Polynomial] = {}
        for digit, scale in value.terms:
            scales[digit] = scales.get(digit, ZERO) + scale
        scales = {digit: scale for digit, scale in scales.items() if scale != 0}
        while _join_digits(scales):
            pass
        for counter in self._bounded:
            assert isinstance(counter.value, Sum)
            terms = counter.value.terms
            least, own = terms[-1]
            factor = exact_quotient(scales.get(least, ZERO), own) or ZERO
            if all(scales.get(digit) == scale * factor for digit, scale in terms):
                scales = {digit: scale for digit, scale in scales.items() if digit not in dict(terms)}
                scales[counter.whole] = scales.get(counter.whole, ZERO) + factor
        return Sum(tuple(sorted(scales.items(), key=_weight, reverse=True)), value.base)

    def _has_no_gaps(self, value: Sum) -> bool:
        unit, reach = _divide_sum(Sum(value.terms), _step(value)), ONE
        if unit is None:
            return False
        for digit, scale in reversed(unit.terms):
            if (
                digit.extent != 1
                and scale != reach
                and not (self._holds(scale) and self._holds(reach - scale))
            ):
                return False
            reach += (digit.extent - 1) * scale
        return True

    def _to_expr(self, value: Sum, dtype: ir.DType, preserve_unit_iters: bool) -> ir.Expr:
        step = _step(value)
        if len(value.terms) > 1 and step != 1 and (unit := _divide_sum(Sum(value.terms), step)):
            value = Sum(((Counter(unit, unit.span + 1).whole, step),), value.base)
        result, base = build.const(0, dtype), value.base
        for digit, scale in value.terms:
            source = digit.counter.value
            if isinstance(source, Sum):
                term = self._to_expr(source, dtype, preserve_unit_iters)
            elif digit.counter.extent == 1 and not preserve_unit_iters:
                continue
            elif digit.is_whole:
                term, base = build.cast(source, dtype), base - self._starts[source] * scale
            else:
                term = build.sub(build.cast(source, dtype), self._starts[source].to_expr(dtype))
            if not digit.is_top:
                term = build.floormod(term, (digit.lower * digit.extent).to_expr(dtype))
            term = build.floordiv(term, digit.lower.to_expr(dtype))
            result = build.add(result, build.mul(term, scale.to_expr(dtype)))
        return build.add(result, base.to_expr(dtype))

    def _ceiling(self, a: Polynomial, b: Polynomial) -> Polynomial:
        return floor_divide(self._facts.known, a + b - 1, b)

    def _holds(self, margin: Polynomial) -> bool:
        return self._facts.known.is_non_negative(margin)


def exact_quotient(a: Polynomial, b: Polynomial) -> Polynomial | None:
    """`a / b`, if that is plainly a polynomial."""
    if b == 0 or a == b:
        return None if b == 0 else ONE
    monomial, factor = max(b.terms.items(), key=lambda term: len(term[0]), default=((), b.constant))
    quotient = a.divide(monomial, factor)[0] + (0 if monomial else a.constant // factor)
    return quotient if quotient * b == a else None


def _divide_sum(value: Sum, divisor: Polynomial) -> Sum | None:
    parts = [exact_quotient(each, divisor) for each in (value.base, *(scale for _, scale in value.terms))]
    if len(exact := [each for each in parts if each is not None]) < len(parts):
        return None
    return Sum(tuple(zip((digit for digit, _ in value.terms), exact[1:], strict=True)), exact[0])


def _step(value: Sum) -> Polynomial:
    return value.terms[-1][1] if value.terms else ONE


def _weight(term: Term) -> tuple[tuple[int, int], bool]:
    return _magnitude(term[1]), term[0].extent != 1


def _magnitude(scale: Polynomial) -> tuple[int, int]:
    sizes = ((len(monomial), abs(factor)) for monomial, factor in scale.terms.items())
    return max(sizes, default=(0, abs(scale.constant)))


def _size(condition: ir.Expr) -> int:
    return len(set(ir.find(condition, ir.Var)))


def _join_digits(scales: dict[Digit, Polynomial]) -> bool:
    """Make one of two neighbouring digits, as in `x // 4 * 4 + x % 4`."""
    for low, scale in scales.items():
        for high in () if low.is_top else scales:
            neighbours = high is not low and high[:2] == (low.counter, low.lower * low.extent)
            if neighbours and scales[high] == scale * low.extent:
                del scales[low], scales[high]
                joined = high._replace(lower=low.lower, extent=low.extent * high.extent)
                joined = joined.counter.whole if joined.is_whole else joined
                scales[joined] = scales.get(joined, ZERO) + scale
                return True
    return False


def _digits_by_counter(sums: Iterable[Sum]) -> dict[Counter, list[Digit]]:
    used: dict[Counter, list[Digit]] = {}
    pending = list(sums)
    for each in pending:
        for digit, _ in each.terms:
            if digit.counter not in used and isinstance(digit.counter.value, Sum):
                pending.append(digit.counter.value)
            used.setdefault(digit.counter, []).append(digit)
    return used


def _are_disjoint(digits: Sequence[Digit]) -> bool:
    def is_below(low: Digit, high: Digit) -> bool:
        return not low.is_top and exact_quotient(high.lower, low.lower * low.extent) is not None

    return all(a.extent == 1 or is_below(a, b) or is_below(b, a) for a, b in _pairs(digits))


def _pairs(digits: Sequence[Digit]) -> Iterator[tuple[Digit, Digit]]:
    return ((a, b) for position, a in enumerate(digits) for b in digits[:position])
