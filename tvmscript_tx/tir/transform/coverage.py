"""Proves that a load reads an element which a store wrote earlier in the same iteration of a loop.

The iteration of the store is guessed, by solving its indices for its loop variables. The guess is
then proved, so a poor one costs an optimisation and never a result.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import Facts, is_index
from tvmscript_tx.analysis.division import floor_divide, floor_modulo
from tvmscript_tx.analysis.polynomial import Atom, Compound, Polynomial
from tvmscript_tx.analysis.queries import inner_statements, is_pure, variables_in
from tvmscript_tx.ir import build
from tvmscript_tx.tir.transform.scopes import Scope

# Each load is tried against only the nearest stores before it, so that the work stays linear.
_MOST_CANDIDATES = 8


class Access(NamedTuple):
    node: ir.BufferLoad | ir.BufferStore
    scope: Scope


def is_self_contained(accesses: Sequence[Access], loop: Scope) -> bool:
    """Whether no value passes from one iteration to another through the buffer that all these access."""
    assert isinstance(loop.entry, ir.For)
    if any(isinstance(each, ir.Break | ir.Continue) for each in inner_statements(loop.entry)):
        return False
    stores: list[Access] = []
    for access in accesses:
        if not all(map(is_index, access.node.indices)):
            return False
        if isinstance(access.node, ir.BufferStore):
            stores.append(access)
        elif not any(
            _covers(store, access, loop) for store in [*stores[:1], *stores[1:][-_MOST_CANDIDATES:]]
        ):
            return False
    return True


def _covers(store: Access, load: Access, loop: Scope) -> bool:
    if store.node.predicate is not None or not all(map(is_pure, store.node.indices)):
        return False
    path, shared = store.scope.path(loop), set(load.scope.path(loop))
    facts = load.scope.facts
    for index, size in zip(load.node.indices, load.node.buffer.shape, strict=True):
        facts = facts.assuming(build.all_of([build.ge(index, 0), build.lt(index, size)]))
    guess = _guess(store, load, path, shared, facts)
    values: dict[ir.Var, ir.Expr] = {}
    for scope in path:
        entry = scope.entry
        header = _header(entry)
        # What the load is inside too holds for the store, as long as both mean the same iteration.
        is_moved = isinstance(entry, ir.For) and entry.var in guess
        is_same = not values or all(
            is_pure(each) and values.keys().isdisjoint(variables_in(each)) for each in header
        )
        if scope in shared and is_same and not is_moved:
            continue
        if isinstance(entry, ir.Bind):
            values[entry.var] = (
                ir.substitute(entry.value, values) if is_pure(entry.value) else entry.var.replace()
            )
        elif isinstance(entry, ir.While) or not all(map(is_pure, header)):
            return False
        elif isinstance(entry, ir.For):
            start, stop = ir.substitute(entry.start, values), ir.substitute(entry.stop, values)
            value = guess.get(entry.var, entry.var if scope in shared else None) or start
            values[entry.var] = value
            if entry.step or not facts.proves(build.all_of([build.le(start, value), build.lt(value, stop)])):
                return False
            if scope in shared and not facts.proves(build.le(value, entry.var)):
                return False
        elif not facts.proves(ir.substitute(entry, values)):
            return False
    written = (ir.substitute(index, values) for index in store.node.indices)
    return all(facts.equal(mine, theirs) for mine, theirs in zip(written, load.node.indices, strict=True))


def _header(entry: ir.Node) -> list[ir.Expr]:
    """The expressions that decide whether, and with which values, a scope is entered."""
    if isinstance(entry, ir.For):
        return [entry.start, entry.stop]
    if isinstance(entry, ir.While):
        return [entry.condition]
    assert isinstance(entry, ir.Bind | ir.Expr)
    return [entry.value if isinstance(entry, ir.Bind) else entry]


def _guess(
    store: Access, load: Access, path: list[Scope], shared: set[Scope], facts: Facts
) -> dict[ir.Var, ir.Expr | None]:
    """Values for the store's loop variables, with None for a loop's start."""
    own = store.scope.facts
    written = [own.polynomial(index) for index in store.node.indices]
    loops = [(scope, scope.entry.var) for scope in path if isinstance(scope.entry, ir.For)]
    unknown = {var for scope, var in loops if scope not in shared}
    solved = _solve(
        list(zip(written, map(facts.polynomial, load.node.indices), strict=True)), unknown, own, facts
    )
    guess: dict[ir.Var, ir.Expr | None] = {var: value.to_expr(var.dtype) for var, value in solved.items()}
    # A store that only some iterations of a shared loop make is, as a rule, made by the first.
    conditions = [each.entry for each in path if each not in shared and isinstance(each.entry, ir.Expr)]
    tested = {var for condition in conditions for var in variables_in(condition)}
    for scope, var in loops:
        if scope in shared and var in tested and not any(var in index.variables for index in written):
            guess[var] = None
    return guess


def _solve(
    equations: list[tuple[Polynomial, Polynomial]], unknown: set[ir.Var], own: Facts, facts: Facts
) -> dict[ir.Var, Polynomial]:
    """Read each left side as a number whose digits are unknowns, or parts of a fused unknown."""
    solved: dict[ir.Var, Polynomial] = {}
    while equations:
        fused: dict[Polynomial, Polynomial] = {}
        for left, right in equations:
            digits, rest = left.partition(
                lambda monomial, factor: (
                    len(monomial) == 1
                    and factor > 0
                    and not unknown.isdisjoint(Polynomial.atom(monomial[0]).variables)
                )
            )
            least = {atom: _least(own, atom) for atom in digits.atoms()}
            remaining = right - rest - sum(factor * least[atom] for (atom,), factor in digits.terms.items())
            for (atom,), factor in sorted(digits.terms.items(), key=lambda term: -term[1]):
                digit = floor_divide(facts.known, remaining, Polynomial(factor)) + least[atom]
                remaining = floor_modulo(facts.known, remaining, Polynomial(factor))
                if isinstance(atom, ir.Var):
                    solved.setdefault(atom, digit)
                elif (part := _part_of_fused(atom)) is not None:
                    fused[part[0]] = fused.get(part[0], Polynomial()) + digit * part[1]
        equations = list(fused.items())
    return solved


def _least(facts: Facts, atom: Atom) -> int:
    low = facts.known.interval(Polynomial.atom(atom))[0]
    return low if isinstance(low, int) else 0


def _part_of_fused(atom: Atom | None) -> tuple[Polynomial, int] | None:
    """For a digit such as `f // 10 % 5`, the whole `f` and the digit's weight, 10."""
    whole, weight = None, 1
    while isinstance(atom, Compound) and atom.kind in (ir.FloorDiv, ir.FloorMod) and atom.b.value:
        weight *= atom.b.value if atom.kind is ir.FloorDiv else 1
        whole, atom = atom.a, atom.a.only_atom
    return None if whole is None else (whole, weight)
