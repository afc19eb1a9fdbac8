"""The normal form of index arithmetic: a polynomial with integer coefficients over atoms."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import reduce
from typing import NamedTuple

from tvmscript_tx.ir import build
from tvmscript_tx.ir.dtype import INT32, INT64, DType
from tvmscript_tx.ir.expr import Add, Binary, Cast, Expr, IntImm, Mul, Sub, Var
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.traversal import free_vars, walk


class Compound(NamedTuple):
    """An atom that is `FloorDiv`, `FloorMod`, `Min` or `Max` of two polynomials.

    As a `Cast`, it is `a` wrapped to a signed integer of `b` bits.
    """

    kind: type[Binary | Cast]
    a: Polynomial
    b: Polynomial


Atom = Expr | Compound
"""An expression as an atom is a variable, or is opaque and equal only to itself."""
Monomial = tuple[Atom, ...]


class Polynomial:
    """`constant` plus a multiple of each monomial in `terms`. Equal polynomials compare equal."""

    __slots__ = ("_hash", "_variables", "constant", "terms")

    def __init__(self, constant: int = 0, terms: dict[Monomial, int] | None = None) -> None:
        self.constant = constant
        self.terms = terms or {}
        self._hash: int | None = None
        self._variables: dict[Var, None] | None = None

    @staticmethod
    def atom(atom: Atom) -> Polynomial:
        return Polynomial(0, {(atom,): 1})

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int):
            return not self.terms and self.constant == other
        return isinstance(other, Polynomial) and self.constant == other.constant and self.terms == other.terms

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash((self.constant, frozenset(self.terms.items())) if self.terms else self.constant)
        return self._hash

    def __repr__(self) -> str:
        return f"Polynomial({self.to_expr(INT64)!r})"

    def __add__(self, other: Polynomial | int) -> Polynomial:
        if isinstance(other, int):
            return Polynomial(self.constant + other, self.terms)
        if not other.terms:
            return self + other.constant
        terms = dict(self.terms)
        for monomial, factor in other.terms.items():
            if total := terms.get(monomial, 0) + factor:
                terms[monomial] = total
            else:
                del terms[monomial]
        return Polynomial(self.constant + other.constant, terms)

    def __neg__(self) -> Polynomial:
        return self * -1

    def __sub__(self, other: Polynomial | int) -> Polynomial:
        return self + -other

    def __mul__(self, other: Polynomial | int) -> Polynomial:
        if isinstance(other, int):
            terms = {monomial: factor * other for monomial, factor in self.terms.items()} if other else {}
            return Polynomial(self.constant * other, terms)
        if not other.terms or not self.terms:
            return other * self.constant if other.terms else self * other.constant
        result = self * other.constant + Polynomial(0, other.terms) * self.constant
        for left, left_factor in self.terms.items():
            for right, right_factor in other.terms.items():
                result += Polynomial(0, {tuple(sorted(left + right, key=_order)): left_factor * right_factor})
        return result

    @property
    def value(self) -> int | None:
        """The constant, if that is all there is."""
        return None if self.terms else self.constant

    @property
    def only_atom(self) -> Atom | None:
        """The atom, if the polynomial is exactly one."""
        if self.constant == 0 and len(self.terms) == 1:
            [(monomial, factor)] = self.terms.items()
            if factor == 1 and len(monomial) == 1:
                return monomial[0]
        return None

    @property
    def unwrapped(self) -> Polynomial:
        """What wraps to it, if it is one wrapped value; otherwise itself."""
        atom = self.only_atom
        return atom.a if isinstance(atom, Compound) and atom.kind is Cast else self

    def atoms(self) -> Iterator[Atom]:
        """The factors of its terms, without those inside a compound."""
        return (atom for monomial in self.terms for atom in monomial)

    def leaves(self) -> Iterator[Expr]:
        """The variables and opaque expressions, at any depth."""
        for atom in self.atoms():
            if isinstance(atom, Compound):
                yield from atom.a.leaves()
                yield from atom.b.leaves()
            else:
                yield atom

    @property
    def is_transparent(self) -> bool:
        """Whether it depends on variables alone, and so has the same value wherever they do."""
        return all(isinstance(leaf, Var) for leaf in self.leaves())

    @property
    def variables(self) -> dict[Var, None]:
        """Every variable that it depends on, as an ordered set."""
        if self._variables is None:
            self._variables = {var: None for leaf in self.leaves() for var in free_vars(leaf)}
        return self._variables

    def partition(self, chosen: Callable[[Monomial, int], bool]) -> tuple[Polynomial, Polynomial]:
        """The chosen terms, and the others with the constant."""
        picked = {monomial: factor for monomial, factor in self.terms.items() if chosen(monomial, factor)}
        others = {monomial: factor for monomial, factor in self.terms.items() if monomial not in picked}
        return Polynomial(0, picked), Polynomial(self.constant, others)

    def divide(self, monomial: Monomial, factor: int = 1) -> tuple[Polynomial, Polynomial]:
        """`(q, r)` such that this is `q * factor * monomial + r`, with all that divides exactly in `q`."""
        quotient, rest = Polynomial(), {}
        for own, own_factor in self.terms.items():
            left = remove_factors(own, monomial) if own_factor % factor == 0 else None
            if left is None:
                rest[own] = own_factor
            else:
                quotient += Polynomial(0, {left: own_factor // factor}) if left else own_factor // factor
        return quotient, Polynomial(self.constant, rest)

    def coefficient(self, var: Var) -> Polynomial | None:
        """How much it grows when `var` grows by one; None if that depends on `var`."""
        if var not in self.variables:
            return Polynomial()
        quotient, rest = self.divide((var,))
        return None if var in quotient.variables or var in rest.variables else quotient

    def to_expr(self, dtype: DType) -> Expr:
        """As it would be written by hand: the largest strides first, and subtractions last."""
        ordered = sorted(self.terms.items(), key=lambda term: (term[1] < 0, -len(term[0]), -abs(term[1])))
        leads = not ordered or ordered[0][1] < 0
        result = build.const(self.constant, dtype) if leads else None
        for monomial, factor in ordered:
            term = reduce(build.mul, (_atom_expr(atom, dtype) for atom in monomial))
            if abs(factor) != 1:
                term = Mul(term, build.const(abs(factor), dtype))
            result = term if result is None else (Add if factor > 0 else Sub)(result, term)
        assert result is not None
        if leads or not self.constant:
            return result
        return (Add if self.constant > 0 else Sub)(result, build.const(abs(self.constant), dtype))


def remove_factors(monomial: Monomial, factors: Monomial) -> Monomial | None:
    left = list(monomial)
    for factor in factors:
        if factor not in left:
            return None
        left.remove(factor)
    return tuple(left)


def _order(atom: Atom) -> tuple[bool, str, int]:
    """Where a factor stands in its monomial. Hashes vary between runs, so they only part lookalikes."""
    return isinstance(atom, Var), _spelling(atom), hash(atom)


def _spelling(atom: Atom) -> str:
    if isinstance(atom, Var):
        return atom.name
    if not isinstance(atom, Compound):
        return " ".join(map(_word, walk(atom)))
    operands = (
        (
            sorted((factor, *map(_spelling, monomial)) for monomial, factor in each.terms.items()),
            each.constant,
        )
        for each in (atom.a, atom.b)
    )
    return str((atom.kind.__name__, *operands))


def _word(part: Node) -> str:
    return (
        part.name
        if isinstance(part, Var)
        else str(part.value)
        if type(part) is IntImm
        else type(part).__name__
    )


def _atom_expr(atom: Atom, dtype: DType) -> Expr:
    if isinstance(atom, Compound):
        if issubclass(atom.kind, Binary):
            return atom.kind(atom.a.to_expr(dtype), atom.b.to_expr(dtype))
        return build.cast(atom.a.to_expr(INT32 if atom.b == INT32.bits else INT64), dtype)
    return build.cast(atom, dtype)
