"""Division, remainder, minimum and maximum of polynomials, in their simplest form."""

from __future__ import annotations

from collections.abc import Iterator
from math import gcd, inf

from tvmscript_tx.analysis.bounds import Knowledge
from tvmscript_tx.analysis.polynomial import Atom, Compound, Polynomial
from tvmscript_tx.ir import expr as e


def floor_divide(known: Knowledge, a: Polynomial, b: Polynomial) -> Polynomial:
    divisor = b.value
    if divisor is None or divisor <= 0:
        exact = _divide_by_symbol(known, a, b)
        return exact[0] if exact else _compound(e.FloorDiv, a, b)
    whole, rest, settled = _reduce(known, a, divisor)
    if settled:
        return whole
    if split := _common_factor(known, rest, divisor):
        factor, upper, _ = split
        return whole + floor_divide(known, upper, Polynomial(divisor // factor))
    inner, size = _by_constant((rest - rest.constant).only_atom)
    if inner and inner.kind is e.FloorDiv:
        return whole + floor_divide(known, inner.a + rest.constant * size, b * size)
    if inner and inner.kind is e.FloorMod and size % divisor == 0 and rest.constant == 0:
        return whole + floor_modulo(known, floor_divide(known, inner.a, b), Polynomial(size // divisor))
    return whole + _compound(e.FloorDiv, rest, b)


def floor_modulo(known: Knowledge, a: Polynomial, b: Polynomial) -> Polynomial:
    divisor = b.value
    if divisor is None or divisor <= 0:
        exact = _divide_by_symbol(known, a, b)
        return exact[1] if exact else _compound(e.FloorMod, a, b)
    _, rest, settled = _reduce(known, a, divisor)
    if settled:
        return rest
    if split := _common_factor(known, rest, divisor):
        factor, upper, lower = split
        return floor_modulo(known, upper, Polynomial(divisor // factor)) * factor + lower
    for monomial, factor in rest.terms.items():
        inner, size = _by_constant(monomial[0] if len(monomial) == 1 else None)
        if inner and inner.kind is e.FloorMod and size * factor % divisor == 0:
            return floor_modulo(known, rest + (inner.a - Polynomial.atom(inner)) * factor, b)
    return _compound(e.FloorMod, rest, b)


def ceiling_forms(known: Knowledge, a: Polynomial, b: Polynomial) -> Iterator[Polynomial]:
    """Ways to write the ceiling of `a / b` for a positive `b`. They overflow at opposite ends of a dtype."""
    yield floor_divide(known, a + b - 1, b)
    yield floor_divide(known, a - 1, b) + 1


def extremum(known: Knowledge, kind: type[e.Binary | e.Cast], a: Polynomial, b: Polynomial) -> Polynomial:
    """`Min` or `Max` of the two."""
    if known.is_non_negative(b - a):
        return a if kind is e.Min else b
    if known.is_non_negative(a - b):
        return b if kind is e.Min else a
    return _compound(kind, a, b)


def recombine_digits(known: Knowledge, polynomial: Polynomial) -> Polynomial:
    """Joins the digits of a split index again: `x // 8 * 8 + x % 8` is `x`."""
    while (joined := _join_two_digits(known, polynomial)) is not None:
        polynomial = joined
    return polynomial


def _join_two_digits(known: Knowledge, polynomial: Polynomial) -> Polynomial | None:
    remainders = [
        (atom, Polynomial(0, {monomial: factor}).divide((atom,))[0])
        for monomial, factor in polynomial.terms.items()
        for atom in monomial
        if isinstance(atom, Compound) and atom.kind is e.FloorMod
    ]
    for low, weight in remainders:
        quotient = floor_divide(known, low.a, low.b)
        candidates = [(quotient, low.a)]
        for high, _ in remainders:
            if high.a == quotient and known.interval(low.b)[0] > 0 and known.interval(high.b)[0] > 0:
                candidates.append((Polynomial.atom(high), floor_modulo(known, low.a, low.b * high.b)))
        for upper, whole in candidates:
            joined = polynomial + (whole - upper * low.b - Polynomial.atom(low)) * weight
            if _count_compounds(joined) < _count_compounds(polynomial):
                return joined
    return None


def _count_compounds(polynomial: Polynomial) -> int:
    atoms = (atom for atom in polynomial.atoms() if isinstance(atom, Compound))
    return sum(1 + _count_compounds(atom.a) + _count_compounds(atom.b) for atom in atoms)


def _compound(kind: type[e.Binary | e.Cast], a: Polynomial, b: Polynomial) -> Polynomial:
    return Polynomial.atom(Compound(kind, a, b))


def _by_constant(atom: Atom | None) -> tuple[Compound | None, int]:
    """The atom and its second operand, if that is a positive constant."""
    if isinstance(atom, Compound) and (size := atom.b.value) is not None and size > 0:
        return atom, size
    return None, 0


def _reduce(known: Knowledge, a: Polynomial, divisor: int) -> tuple[Polynomial, Polynomial, bool]:
    """`(q, r, settled)` with `a == q * divisor + r`; if settled, `r` is the remainder."""
    whole, rest = a.divide((), divisor)
    low, high = known.interval(rest)
    settled = -inf < low <= high < inf and low // divisor == high // divisor
    moved = int(low // divisor) if settled else rest.constant // divisor
    if not settled and abs(rest.constant) < divisor:
        moved = 0  # Keeps `(i - 1) // 2` as it was written.
    return whole + moved, rest - moved * divisor, settled


def _common_factor(
    known: Knowledge, a: Polynomial, divisor: int
) -> tuple[int, Polynomial, Polynomial] | None:
    """`(f, upper, lower)` with `a == upper * f + lower` and `0 <= lower < f`, for a factor of `divisor`."""
    for factor in sorted({gcd(divisor, each) for each in a.terms.values()} - {1, divisor}, reverse=True):
        upper, lower, settled = _reduce(known, a, factor)
        if settled:
            return factor, upper, lower
    return None


def _divide_by_symbol(known: Knowledge, a: Polynomial, b: Polynomial) -> tuple[Polynomial, Polynomial] | None:
    """The quotient and the remainder where they can be read off, as in `(i * n + j) // n`."""
    whole, rest = Polynomial(), a
    if b.constant == 0 and len(b.terms) == 1:
        whole, rest = a.divide(*next(iter(b.terms.items())))
    return (whole, rest) if known.is_non_negative(rest) and known.is_non_negative(b - rest - 1) else None
