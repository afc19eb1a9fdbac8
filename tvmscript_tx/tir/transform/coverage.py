"""Proves that a load reads an element which a store wrote earlier in the same iteration of a loop.

The iteration of the store is guessed, by solving its indices for its loop variables. The guess is
then proved, so a poor one costs an optimisation and never a result.
"""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import Access
from tvmscript_tx.analysis.arithmetic import Facts, is_index
from tvmscript_tx.analysis.division import floor_divide, floor_modulo
from tvmscript_tx.analysis.paths import Guard, Path, operands_of
from tvmscript_tx.analysis.polynomial import Atom, Compound, Polynomial
from tvmscript_tx.analysis.queries import inner_statements, is_pure, variables_in
from tvmscript_tx.ir import build

# Each load is tried against only the nearest stores before it, so that the work stays linear.
_MOST_CANDIDATES = 8


def is_self_contained(accesses: Sequence[Access], loop: Path) -> bool:
    """Whether no value passes from one iteration to another through the buffer that all these access."""
    assert isinstance(loop.step, ir.For)
    if any(isinstance(each, ir.Break | ir.Continue) for each in inner_statements(loop.step)):
        return False
    stores: list[Access] = []
    for access in accesses:
        if not all(map(is_index, access.element.indices)):
            return False
        if isinstance(access.element, ir.BufferStore):
            stores.append(access)
        elif not any(
            _covers(store, access, loop) for store in [*stores[:1], *stores[1:][-_MOST_CANDIDATES:]]
        ):
            return False
    return True


def _covers(store: Access, load: Access, loop: Path) -> bool:
    if store.element.predicate is not None or not all(map(is_pure, store.element.indices)):
        return False
    prefixes, shared = store.path.prefixes(loop), set(load.path.prefixes(loop))
    facts = load.path.facts
    for index, size in zip(load.element.indices, load.element.buffer.shape, strict=True):
        facts = facts.assuming(build.all_of([build.ge(index, 0), build.lt(index, size)]))
    guess = _guess(store, load, prefixes, shared, facts)
    values: dict[ir.Var, ir.Expr] = {}
    for path in prefixes:
        step = path.step
        header = operands_of(step)
        # What the load is inside too holds for the store, as long as both mean the same iteration.
        is_moved = isinstance(step, ir.For) and step.var in guess
        is_same = not values or all(
            is_pure(each) and values.keys().isdisjoint(variables_in(each)) for each in header
        )
        if path in shared and is_same and not is_moved:
            continue
        if isinstance(step, ir.Bind):
            values[step.var] = (
                ir.substitute(step.value, values) if is_pure(step.value) else step.var.replace()
            )
        elif isinstance(step, ir.While) or not all(map(is_pure, header)):
            return False
        elif isinstance(step, ir.For):
            start, stop = ir.substitute(step.start, values), ir.substitute(step.stop, values)
            value = guess.get(step.var, step.var if path in shared else None)
            value = start if value is None else value
            values[step.var] = value
            if step.step is not None or not facts.proves(
                build.all_of([build.le(start, value), build.lt(value, stop)])
            ):
                return False
            if path in shared and not facts.proves(build.le(value, step.var)):
                return False
        elif step.condition is None or not facts.proves(ir.substitute(step.condition, values)):
            return False
    written = (ir.substitute(index, values) for index in store.element.indices)
    return all(facts.equal(mine, theirs) for mine, theirs in zip(written, load.element.indices, strict=True))


def _guess(
    store: Access, load: Access, prefixes: list[Path], shared: set[Path], facts: Facts
) -> dict[ir.Var, ir.Expr | None]:
    """Values for the store's loop variables, with None for a loop's start."""
    own = store.path.facts
    written = [own.polynomial(index) for index in store.element.indices]
    loops = [(path, path.step.var) for path in prefixes if isinstance(path.step, ir.For)]
    unknown = {var for path, var in loops if path not in shared}
    solved = _solve(
        list(zip(written, map(facts.polynomial, load.element.indices), strict=True)), unknown, own, facts
    )
    guess: dict[ir.Var, ir.Expr | None] = {var: value.to_expr(var.dtype) for var, value in solved.items()}
    # A store that only some iterations of a shared loop make is, as a rule, made by the first.
    guards = [each.step for each in prefixes if each not in shared and isinstance(each.step, Guard)]
    tested = {var for guard in guards for each in operands_of(guard) for var in variables_in(each)}
    for path, var in loops:
        if path in shared and var in tested and not any(var in index.variables for index in written):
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
