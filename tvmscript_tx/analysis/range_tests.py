"""Tests before a loop which show that a comparison holds in all its iterations.

A test is a polynomial that must not be negative.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence

from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import Facts
from tvmscript_tx.analysis.polynomial import Compound, Polynomial
from tvmscript_tx.ir import build
from tvmscript_tx.ir.dtype import INT32, INT64

_LIMITS = tuple(1 << bits for bits in (62, 48, 40, 30, 20, 15))
"""The bounds that a test may put on its variables, so that its own arithmetic cannot overflow."""


def all_pass(tests: Iterable[Polynomial]) -> ir.Expr:
    """The condition that no test is negative. It computes each only if those before it have passed."""

    def passes(test: Polynomial) -> ir.Expr:
        varying = test - test.constant
        if (-varying).only_atom is not None:  # `limit - n` may overflow, and `n <= limit` cannot.
            return build.le((-varying).to_expr(INT64), test.constant)
        return build.ge(varying.to_expr(INT64), -test.constant)

    return build.all_of(map(passes, tests))


def derive_tests(
    less: Polynomial, more: Polynomial, inner: Collection[ir.Var], facts: Facts, outside: Facts
) -> list[Polynomial] | None:
    """Tests free of `inner` which show that `less <= more`, and that neither overflows an int64.

    `facts` hold at the comparison, and `outside` at the tests. None if there are none that could pass.
    """
    if not (less.is_transparent and more.is_transparent):
        return None
    for atom in (*less.atoms(), *more.atoms()):
        if (
            isinstance(atom, Compound)
            and atom.kind is ir.Cast
            and any(var in inner for var in atom.a.variables)
        ):
            # A sum that may wrap is the plain sum, once tests show that it does not.
            most = Polynomial(INT32.limits[1] if atom.b == INT32.bits else _LIMITS[0] // 2)
            pairs = (-most, atom.a), (atom.a, most), (_unwrap(less, atom), _unwrap(more, atom))
            found = [derive_tests(low, high, inner, facts, outside) for low, high in pairs]
            return None if None in found else [test for tests in found for test in tests or ()]
    gap = more - less

    def count_inner(polynomial: Polynomial) -> int:
        return sum(var in inner for var in polynomial.variables)

    # Under `if i < n`, `A[i]` needs only `n <= len(A)`, however far the loop over `i` goes.
    for guard in facts.known.non_negative:
        if count_inner(gap - guard) < count_inner(gap):
            gap -= guard
    least = facts.extreme(gap, inner, -1)
    ends = [facts.extreme(each, inner, side) for each in (less, more) for side in (-1, 1)]
    computed = [each for each in (*ends, least) if each is not None]
    if least is None or len(computed) <= len(ends) or outside.known.interval(least)[1] < 0:
        return None
    if (limits := _limit_variables(computed, outside)) is None:
        return None
    tests = (*limits, *(divisor - 1 for divisor in _find_divisors(least)), least)
    return [each for each in tests if outside.known.interval(each)[0] < 0]


def _unwrap(polynomial: Polynomial, wrapped: Compound) -> Polynomial:
    factor, rest = polynomial.divide((wrapped,))
    return factor * wrapped.a + rest


def _limit_variables(polynomials: Sequence[Polynomial], facts: Facts) -> list[Polynomial] | None:
    """Tests that keep the variables so small that no part of `polynomials` overflows an int64."""
    ranges: dict[ir.Expr, tuple[int, int]] = {}
    for var in (leaf for each in polynomials for leaf in each.leaves()):
        (low, high), (least, greatest) = facts.known.interval(Polynomial.atom(var)), var.dtype.limits
        ranges[var] = int(max(low, least)), int(min(high, greatest))
    for limit in (1 << 63, *_LIMITS):
        sizes = {var: min(limit, max(-low, high, 1)) for var, (low, high) in ranges.items()}
        sums = (each for each in polynomials if not isinstance(each.only_atom, ir.Var))
        if all(_bound_magnitude(each, sizes) <= INT64.limits[1] for each in sums):
            wide = (Polynomial.atom(var) for var, (low, high) in ranges.items() if max(-low, high) > limit)
            return [test for each in wide for test in (-each + limit, each + limit)]
    return None


def _bound_magnitude(polynomial: Polynomial, sizes: dict[ir.Expr, int]) -> int:
    """At least the absolute value of `polynomial` and of every part of it."""
    magnitude = abs(polynomial.constant)
    for monomial, factor in polynomial.terms.items():
        term = abs(factor)
        for atom in monomial:
            if isinstance(atom, Compound):
                term *= max(1, _bound_magnitude(atom.a, sizes), _bound_magnitude(atom.b, sizes))
            else:
                term *= sizes[atom]
        magnitude += term
    return magnitude


def _find_divisors(polynomial: Polynomial) -> Iterator[Polynomial]:
    """Those that are not constants, innermost first."""
    for atom in polynomial.atoms():
        if isinstance(atom, Compound):
            yield from _find_divisors(atom.a)
            yield from _find_divisors(atom.b)
            if atom.kind in (ir.FloorDiv, ir.FloorMod) and atom.b.value is None:
                yield atom.b
