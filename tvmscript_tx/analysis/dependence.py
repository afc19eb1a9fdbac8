"""Data dependence: whether two accesses, one of them a write, can touch the same element.

Each question is answered by None where no dependence is proved, and otherwise by the two accesses. Distinct
parameters are taken not to overlap. What a call does besides using its arguments is for `has_effect` to say.

The last two tests are for a loop whose kind promises independence, which stands unless it is plainly false.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import combinations_with_replacement, islice, product
from typing import NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import ALLOCATE, Access, Owners, collect_accesses, last_of
from tvmscript_tx.analysis.arithmetic import NO_FACTS, Facts, conjuncts, is_index
from tvmscript_tx.analysis.division import floor_divide, floor_modulo
from tvmscript_tx.analysis.layouts import is_compact
from tvmscript_tx.analysis.paths import Guard, Path
from tvmscript_tx.analysis.polynomial import Atom, Compound, Polynomial
from tvmscript_tx.analysis.queries import defined_in, inner_statements, is_pure, variables_in
from tvmscript_tx.ir import build
from tvmscript_tx.ir.dtype import INT32, INT64

_MOST_PAIRS = 256  # For one buffer. Past that, a dependence is assumed.
_MOST_PAIRS_FOR_A_PROOF = 16  # Once one is possible, a proved one only makes a better message.
_MOST_COMPARED_ACCESSES = 64

Subscript = list[tuple[Polynomial, Path]]
"""The first and the last index of several accesses along one axis, each with the path to its access."""


class Dependence(NamedTuple):
    """`sink` may touch an element after `source` did, and one of them writes it."""

    source: Access
    sink: Access
    is_proved: bool = False
    """They do, if the loops run far enough. Otherwise it could only not be ruled out."""

    @property
    def kind(self) -> str:
        """A read after a write is "flow", a write after a read "anti", and two writes "output"."""
        return "anti" if not self.source.may_write else "output" if self.sink.may_write else "flow"

    def __str__(self) -> str:
        first, then = (
            each.kind.value + (f" in line {each.span.line}" if each.span and each.span.line else "")
            for each in (self.source, self.sink)
        )
        verb = "is" if self.is_proved else "may be"
        return f"an element of `{self.source.buffer.name}` that is {first} {verb} {then} afterwards"


def find_carried_dependence(
    loop: ir.For, facts: Facts, owners: Owners | None = None, ignore: Collection[ir.Var] = ()
) -> Dependence | None:
    """A dependence between two iterations of `loop`, around which `facts` hold. None: they may run at once.

    `owners` is as for `collect_accesses`. The storages in `ignore`, such as accumulators, are left out.
    """
    return find_dependence_across([loop.var], loop.body, facts.with_loop(loop), owners, ignore)


def find_reorder_dependence(
    nest: Sequence[ir.For],
    order: Sequence[ir.Var],
    facts: Facts,
    owners: Owners | None = None,
    ignore: Collection[ir.Var] = (),
) -> Dependence | None:
    """A dependence that could be reversed if the loops of `nest`, outermost first, ran in `order`."""
    for loop in nest:
        facts = facts.with_loop(loop)
    old, new = [loop.var for loop in nest], list(order)
    while old and old[0] is new[0]:
        del old[0], new[0]
    for group in _group_by_storage(nest[-1].body, facts, owners, ignore):
        # Only the loops that carry a dependence must keep their order.
        varying = defined_in(nest[-1].body).union(old)
        carried = {var: found for var in old if (found := _search(group, [var], varying))}
        if [*carried] != [var for var in new if var in carried]:
            return max(carried.values(), key=lambda each: each.is_proved)
    return None


def find_dependence_across(
    variables: Sequence[ir.Var],
    body: ir.Stmt,
    facts: Facts,
    owners: Owners | None = None,
    ignore: Collection[ir.Var] = (),
) -> Dependence | None:
    """A dependence between two runs of `body` that differ in one of `variables`, whose ranges `facts` has."""
    varying = defined_in(body).union(variables)
    found = (_search(group, variables, varying) for group in _group_by_storage(body, facts, owners, ignore))
    return next(filter(None, found), None)


def find_dependence_between(
    first: ir.Stmt, second: ir.Stmt, facts: Facts, owners: Owners | None = None
) -> Dependence | None:
    """A dependence of `second` on `first`, which runs before it. None: they may change places."""
    varying = defined_in(first) | defined_in(second)
    sources, sinks = (
        [each for each in collect_accesses(stmt, facts, owners) if each.may_read or each.may_write]
        for stmt in (first, second)
    )
    for pair in product(sources, sinks):
        if pair[0].storage is pair[1].storage and any(each.may_write for each in pair):
            subscripts = _subscripts(pair, varying)
            if not any(_is_disjoint(each, varying) for each in subscripts):
                is_same = all(each[0][0] == each[2][0] for each in subscripts)
                return Dependence(*pair, is_same and _is_exact(pair, subscripts))
    return None


def is_injective(indices: Sequence[ir.Expr], variables: set[ir.Var], facts: Facts) -> bool:
    """Whether the affine ones among `indices` give each point of `variables` an element of its own."""
    subscripts = []
    for exact in map(facts.polynomial, indices):
        # Wrapping keeps values apart that are this close.
        moving, _ = exact.unwrapped.partition(lambda monomial, _: not variables.isdisjoint(monomial))
        is_wide = isinstance(wrap := exact.only_atom, Compound) and wrap.b == INT64.bits
        index = exact.unwrapped if facts.known.fits(moving, INT64 if is_wide else INT32) else exact
        if index.is_transparent and all(index.coefficient(var) is not None for var in variables):
            subscripts.append([(index, Path.start(facts))])
    return _equal_variables(subscripts, variables) == variables


def _group_by_storage(
    body: ir.Stmt, facts: Facts, owners: Owners | None, ignore: Collection[ir.Var]
) -> Iterator[list[Access]]:
    """The accesses of each storage that `body` writes and does not allocate."""
    groups: dict[ir.Var, list[Access]] = {}
    private = set(ignore)
    for access in collect_accesses(body, facts, owners):
        if access.kind is ALLOCATE:
            private.add(access.storage)
        elif access.storage not in private and (access.may_read or access.may_write):
            groups.setdefault(access.storage, []).append(access)
    return (group for group in groups.values() if any(each.may_write for each in group))


def are_disjoint_across(
    accesses: Sequence[Access], variables: Sequence[ir.Var], varying: set[ir.Var]
) -> bool:
    """Whether instances that differ in one of `variables` share no element, whatever else is `varying`."""
    return _equal_variables(_subscripts(accesses, varying), varying).issuperset(variables)


def _search(group: list[Access], variables: Sequence[ir.Var], varying: set[ir.Var]) -> Dependence | None:
    known = group[0].path.ranges.known
    variables = [var for var in variables if len(set(known.interval(Polynomial.atom(var)))) > 1]
    if not variables or are_disjoint_across(group, variables, varying):
        return None
    pairs = (pair for pair in combinations_with_replacement(group, 2) if any(a.may_write for a in pair))
    possible = None
    for count, pair in enumerate(islice(pairs, _MOST_PAIRS)):
        if possible and count >= _MOST_PAIRS_FOR_A_PROOF:
            break
        subscripts = _subscripts(pair, varying)
        if any(_is_disjoint(each, varying) for each in subscripts):
            continue
        equal, is_exact = _equal_variables(subscripts, varying), _is_exact(pair, subscripts)
        for var in (each for each in variables if each not in equal):
            if is_exact and (distance := _distance(subscripts, var, pair[0])):
                return Dependence(*(pair if distance > 0 else pair[::-1]), True)
            possible = possible or Dependence(*pair)
    return possible or next((Dependence(*pair) for pair in pairs), None)


def _subscripts(accesses: Sequence[Access], varying: set[ir.Var]) -> list[Subscript]:
    """One for each axis; none unless all see their storage through one compact buffer."""
    regions = [each.region for each in accesses]
    buffer = regions[0].buffer
    if buffer in varying or not is_compact(buffer) or any(each.buffer is not buffer for each in regions):
        return []
    return [
        [
            (access.path.ranges.polynomial(end), access.path)
            for axis, access in zip(axes, accesses, strict=True)
            for end in (axis.start, last_of(axis))
        ]
        for axes in zip(*(each.region for each in regions), strict=True)
        if all(is_index(axis.start) for axis in axes)
    ]


def _equal_variables(subscripts: Iterable[Subscript], varying: Collection[ir.Var]) -> set[ir.Var]:
    """Those of `varying` that must be equal in two instances whose subscripts are all equal.

    A subscript is read as a number, from its most significant digit down. Where the quotient and the
    remainder of a value are both known, as after loops were fused, that value is one more subscript.
    """
    pending, free = list(subscripts), set(varying)
    equal: dict[Atom, Subscript] = {}
    joined: set[Polynomial] = set()

    def is_known(value: Polynomial) -> bool:
        atoms = (Polynomial.atom(atom) for atom in value.atoms() if atom not in equal)
        return all(each.is_transparent and free.isdisjoint(each.variables) for each in atoms)

    progress = True
    while progress:
        progress = False
        for at, subscript in enumerate(pending):
            for atom in dict.fromkeys(subscript[0][0].atoms()):
                if (rest := _remove_digit(atom, subscript, free, atom in equal)) is not None:
                    pending[at], equal[atom], progress = rest, subscript, True
                    free -= {atom}
                    break
        for atom, subscript in equal.items():
            if (
                isinstance(atom, Compound)
                and atom.kind in (ir.FloorDiv, ir.FloorMod)
                and atom.a not in joined
            ):
                other = floor_modulo if atom.kind is ir.FloorDiv else floor_divide
                if is_known(atom.b) and is_known(other(subscript[0][1].ranges.known, atom.a, atom.b)):
                    joined.add(atom.a)
                    pending.append([(atom.a, path) for _, path in subscript])
                    progress = True
    return set(varying) - free


def _remove_digit(atom: Atom, subscript: Subscript, free: set[ir.Var], is_equal: bool) -> Subscript | None:
    """The subscript without `atom`, if the rest stays in a window that is no wider than its step."""
    digit = Polynomial.atom(atom)
    if not digit.is_transparent or not (is_equal or not free.isdisjoint(digit.variables)):
        return None
    splits = [index.divide((atom,)) for index, _ in subscript]
    step = splits[0][0]
    if not step.is_transparent or not free.isdisjoint(step.variables) or any(q != step for q, _ in splits):
        return None
    rest = [(offset, path) for (_, offset), (_, path) in zip(splits, subscript, strict=True)]
    if is_equal:
        return rest
    lows, known = _extremes(rest, free, -1), subscript[0][1].ranges.known
    width = -step if known.sign(step) == -1 else step

    def fits(highs: set[Polynomial]) -> bool:
        return bool(lows and highs) and all(
            known.is_non_negative(width - 1 - b + a) for a in lows for b in highs
        )

    if fits(_extremes(rest, free, 1)):
        return rest
    capped = [(_cap(index, path), path) for index, path in rest]
    return rest if capped != rest and fits(_extremes(capped, free, 1)) else None


def _cap(index: Polynomial, path: Path) -> Polynomial:
    """At least `index`: each sum in it that a guard keeps low, as after an uneven split, is at its limit."""
    conditions = (
        step.assumed for step in path.steps() if isinstance(step, Guard) and step.assumed is not None
    )
    parts = (part for condition in conditions for part in conjuncts(condition))
    margins = [each for part in parts for each in path.ranges.inequalities(part) or () if each.is_transparent]
    for margin in sorted(margins, key=lambda each: -len(each.terms)):
        scales = {divmod(index.terms.get(term, 0), -factor) for term, factor in margin.terms.items()}
        (scale, remainder), *others = scales or {(0, 0)}
        if scale > 0 and not remainder and not others:
            index += margin * scale
    return index


def _extremes(subscript: Subscript, varying: set[ir.Var], side: int) -> set[Polynomial]:
    """A bound for each index, above if `side` is 1 and below if -1; none unless all have one."""
    bounds = set()
    for index, facts in {
        (index, id(path.ranges)): (index, path.ranges) for index, path in subscript
    }.values():
        if (bound := facts.extreme(index, varying, side)) is None:
            return set()
        bounds.add(bound)
    return bounds


def _is_disjoint(pair: Subscript, varying: set[ir.Var]) -> bool:
    """Whether one of two accesses always lies before the other."""
    for before, after in (pair[1:2], pair[2:3]), (pair[3:], pair[:1]):
        ends = product(_extremes(before, varying, 1), _extremes(after, varying, -1))
        if any(pair[0][1].ranges.known.is_non_negative(start - end - 1) for end, start in ends):
            return True
    return False


def _is_exact(pair: Sequence[Access], subscripts: list[Subscript]) -> bool:
    """Whether both are loads or stores that no condition can skip, and `subscripts` say all of where."""
    buffer = pair[0].region.buffer
    return len(subscripts) == len(buffer.shape) and all(
        isinstance(each.node, ir.BufferLoad | ir.BufferStore)
        and each.node.predicate is None
        and each.region.buffer is buffer
        and not any(isinstance(step, Guard | ir.While) for step in each.path.steps())
        for each in pair
    )


def _distance(subscripts: list[Subscript], var: ir.Var, first: Access) -> int | None:
    """How much greater `var` is when the second of two accesses touches the element of the first."""
    distances = set()
    for (mine, _), _, (theirs, _), _ in subscripts:
        step, gap = mine.coefficient(var), (mine - theirs).value
        if step is None or gap is None or step.value is None or not mine.is_transparent:
            return None
        if gap % step.value if step.value else gap:
            return None
        distances |= {gap // step.value} if step.value else set()
    low, high = first.path.ranges.known.interval(Polynomial.atom(var))
    [distance, *others] = distances or {1}
    return distance if not others and abs(distance) <= high - low else None


def has_shared_accumulator(loop: ir.For) -> bool:
    """Whether every iteration writes the same elements of a buffer that it also reads, as a sum does."""
    own: set[ir.Var] = {loop.var}  # What may differ between iterations.
    suspects: set[ir.Buffer] = set()

    def is_own(*values: ir.Expr) -> bool:
        return not all(is_pure(value) and own.isdisjoint(variables_in(value)) for value in values)

    for stmt in inner_statements(loop.body):
        if isinstance(stmt, ir.AllocBuffer) or (isinstance(stmt, ir.DeclBuffer) and is_own(stmt.data)):
            own.add(stmt.buffer)
        elif (isinstance(stmt, ir.Bind) and is_own(stmt.value)) or (
            isinstance(stmt, ir.For) and is_own(stmt.start)
        ):
            own.add(stmt.var)
        elif isinstance(stmt, ir.BufferStore) and not is_own(stmt.buffer, *stmt.indices):
            suspects.add(stmt.buffer)
    return bool(suspects) and any(each.buffer in suspects for each in ir.find(loop.body, ir.BufferLoad))


def lanes_may_clash(body: ir.Stmt, lanes: int, private: Collection[ir.Buffer]) -> bool:
    """Whether a lane of the flat, vectorised `body` may touch what another one stores, outside `private`."""
    residue = cache(NO_FACTS.residue)

    def may_clash(mine: ir.Expr, theirs: ir.Expr) -> bool:
        if not isinstance(mine, ir.Ramp) or not (stride := build.constant(mine.stride)):
            return True
        is_ramp = isinstance(theirs, ir.Ramp) and build.constant(theirs.stride) == stride
        if theirs.dtype.is_vector and not is_ramp:
            return True
        first = theirs.base if isinstance(theirs, ir.Ramp) else theirs
        distance = 0 if first is mine.base else (residue(first) - residue(mine.base)).value
        if is_ramp:
            return bool(distance and distance % stride == 0 and abs(distance // stride) < lanes)
        return distance is not None and 0 <= distance // stride < lanes

    groups: dict[ir.Buffer, list[ir.BufferLoad | ir.BufferStore]] = {}
    for each in ir.walk(body):
        if isinstance(each, ir.BufferLoad | ir.BufferStore) and each.buffer not in private:
            groups.setdefault(each.buffer, []).append(each)
    return any(
        may_clash(store.indices[0], other.indices[0])
        for group in groups.values()
        for store in group
        if isinstance(store, ir.BufferStore)
        for other in group[:_MOST_COMPARED_ACCESSES]
        if other is not store
    )
