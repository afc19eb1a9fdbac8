"""Simplifying and proving things about indices and sizes.

Only int32 and int64 are reasoned about, and they wrap. Sums and products may be rearranged freely, as that
is exact modulo 2 ** bits. Any other use of a value needs bounds which prove that it has not wrapped. Those
come from dtypes, loops, conditions and the checks of sizes. Floats, unsigned and narrow integers are never
rearranged.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from math import inf
from typing import NamedTuple

from tvmscript_tx.analysis.bounds import Interval, Knowledge, Limits
from tvmscript_tx.analysis.division import (
    ceiling_forms,
    extremum,
    floor_divide,
    floor_modulo,
    recombine_digits,
)
from tvmscript_tx.analysis.polynomial import Atom, Compound, Polynomial
from tvmscript_tx.analysis.sizes import COUNT_FITS, STEP_FITS, Capacity, CheckedSizes, steps_of
from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import Buffer
from tvmscript_tx.ir.dtype import INT32, INT64, DType
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.intrinsics import LIKELY
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.operators import Effect, Op
from tvmscript_tx.ir.stmt import For
from tvmscript_tx.ir.traversal import children, find, fold, with_children

# Past these, a part of an expression is treated as opaque, so that the work stays linear.
_MOST_TERMS = 48
_MOST_LEAVES = 96
_MOST_ASSUMPTIONS = 24
_DEEPEST = 12
_DEEPEST_CEILING = 4

_PIECEWISE = e.FloorDiv | e.FloorMod | e.Div | e.Mod | e.Min | e.Max
_OPPOSITES: dict[type, type[e.Comparison]] = {
    e.LT: e.GE,
    e.GE: e.LT,
    e.LE: e.GT,
    e.GT: e.LE,
    e.EQ: e.NE,
    e.NE: e.EQ,
}


def is_index(value: Node) -> bool:
    return isinstance(value, Expr) and value.dtype in (INT32, INT64) and not isinstance(value, Buffer)


def has_effect(root: Node) -> bool:
    """Whether evaluating `root` may do more than read memory."""
    calls = find(root, e.Call)
    return any(not isinstance(call.op, Op) or call.op.definition.effect is Effect.OPAQUE for call in calls)


def conjuncts(condition: Expr, holds: bool = True) -> Iterator[Expr]:
    """Conditions that together say that `condition` holds, or that it does not."""
    stack = [(condition, holds)]
    while stack:
        part, holds = stack.pop()
        if isinstance(part, e.Not):
            stack.append((part.a, not holds))
        elif isinstance(part, e.Binary) and type(part) is (e.And if holds else e.Or):
            stack += [(part.b, holds), (part.a, holds)]
        elif isinstance(part, e.Call) and part.op is LIKELY:
            stack.append((part.args[0], holds))
        elif holds:
            yield part
        elif isinstance(part, e.Comparison) and not part.a.dtype.is_float:
            yield _OPPOSITES[type(part)](part.a, part.b)
        else:
            yield build.negation(part)


class Facts(NamedTuple):
    """What is known about the variables at one place in a program. Adding to it gives new facts."""

    known: Knowledge
    values: dict[Var, Polynomial]

    def with_range(self, var: Var, start: Expr | int, stop: Expr | int) -> Facts:
        """`start <= var < stop`."""
        return self._with_limits(var, self.polynomial(start), self.polynomial(stop) - 1)

    def with_loop(self, loop: For) -> Facts:
        """What holds in the body of `loop`."""
        start, stop = self.polynomial(loop.start), self.polynomial(loop.stop)
        step = self.polynomial(1 if loop.step is None else loop.step)
        sign = self.known.sign(step)
        if sign is None:
            return self._with_limits(loop.var, None, None)
        last = stop - sign
        if step.value and (distance := (stop - start).value) is not None:
            last = start + (max(0, -(-distance // step.value)) - 1) * step.value
        low, high = (start, last) if sign > 0 else (last, start)
        return self._with_limits(loop.var, low, high, direction=sign)

    def with_value(self, var: Var, value: Expr) -> Facts:
        """`var` is `value`, which `simplify` puts in its place unless it reads memory."""
        if not is_index(var):
            return self
        polynomial = self.polynomial(value)
        if polynomial.is_transparent:
            return Facts(self.known, {**self.values, var: polynomial})
        return self._with_limits(var, polynomial, polynomial)

    def with_binding(self, var: Var, value: Expr) -> Facts:
        """As `with_value`, but a value that is more than shifts and sums keeps its name."""
        polynomial = self.polynomial(value) if is_index(var) else Polynomial()
        compounds = (atom for atom in polynomial.atoms() if isinstance(atom, Compound))
        if any(atom.kind in (e.Min, e.Max, e.Cast) or atom.b.value is None for atom in compounds):
            return self._with_limits(var, polynomial, polynomial)
        return self.with_value(var, value)

    def with_sizes(self, sizes: Iterable[Expr]) -> Facts:
        """None of `sizes` overflows or is negative."""
        facts = self
        for size in sizes:
            if is_index(size) and type(size) is not e.IntImm:
                for step in steps_of(size):
                    facts = facts._with_exact_step(step)
                facts = facts._assume(facts.polynomial(size))
        return facts

    def assuming(self, condition: Expr) -> Facts:
        """`condition` holds. What it says of memory is left out, as a store may change that."""
        facts = self
        for part in conjuncts(condition):
            if isinstance(part, e.Call) and part.op is STEP_FITS:
                facts = facts._with_exact_step(part.args[0])
            elif isinstance(part, e.Call) and part.op is COUNT_FITS:
                facts = facts._with_count(build.constant(part.args[0]) or 0, part.args[1:])
            for polynomial in facts.inequalities(part) or ():
                facts = facts._assume(polynomial)
        return facts

    def _unwrap_step(self, step: Expr) -> Polynomial | None:
        """What a sum, a product or a cast would be if it did not wrap."""
        if isinstance(step, e.Cast):
            return self.polynomial(step.value)
        if not isinstance(step, e.Add | e.Sub | e.Mul):
            return None
        return _ring_operation(step, self.polynomial(step.a), self.polynomial(step.b))

    def step_fits(self, step: Expr) -> bool:
        """True only if a sum, a product or a cast is sure not to wrap."""
        value = self._unwrap_step(step)
        return value is not None and self.known.fits(value, step.dtype)

    def _with_exact_step(self, step: Expr) -> Facts:
        value, (least, greatest) = self._unwrap_step(step), step.dtype.limits
        if value is None or not value.is_transparent or self.known.sizes is None:
            return self
        low, high = self.known.interval(value)
        facts = self
        for margin in [value - least] * (low < least) + [-value + greatest] * (high > greatest):
            if [*map(len, margin.terms)] == [1] and isinstance(next(margin.atoms()), Var):
                facts = facts._assume(margin)
            elif (sizes := facts.known.sizes) and margin not in sizes.margins:
                facts = facts._with_checked(sizes.with_margins([margin]))
        return facts

    def _with_count(self, limit: int, extents: Sequence[Expr]) -> Facts:
        known, bounded = self.known, []
        for extent in map(self.polynomial, extents):
            terms = (Polynomial(0, {monomial: factor}) for monomial, factor in extent.terms.items())
            if extent.value is not None:
                limit //= max(abs(extent.value), 1)
            elif extent.is_transparent and (len(extent.terms) == 1 or all(known.sign(t) == 1 for t in terms)):
                excess = 1 + abs(extent.constant)
                bounded.append({monomial: (excess, abs(factor)) for monomial, factor in extent.terms.items()})
        if known.sizes is None or not bounded:
            return self
        return self._with_checked(known.sizes.with_capacity(Capacity(limit, tuple(bounded))))

    def _with_checked(self, sizes: CheckedSizes) -> Facts:
        return Facts(Knowledge(self.known.limits, self.known.non_negative, sizes), self.values)

    def _with_limits(
        self, var: Var, low: Polynomial | None, high: Polynomial | None, direction: int = 0
    ) -> Facts:
        """A variable that counts in a `direction` stops short of that end of its dtype."""
        if not is_index(var):
            return self
        known, values = self
        if var in known.limits or var in values:  # It is defined anew, so what was known of it has ended.
            limits = {each: old for each, old in known.limits.items() if not _mentions(old, var)}
            kept = tuple(fact for fact in known.non_negative if var not in fact.variables)
            known = Knowledge(limits, kept, known.sizes)
            values = {
                each: old for each, old in values.items() if each is not var and var not in old.variables
            }
        least, greatest = known.range_of(var.dtype)
        interval = (
            max(least + (direction < 0), -inf if low is None else known.interval(low)[0]),
            min(greatest - (direction > 0), inf if high is None else known.interval(high)[1]),
        )
        low, high = (end if end is not None and end.is_transparent else None for end in (low, high))
        rank = 1 + max((each.rank for each in known.limits.values()), default=0)
        return Facts(known.with_limits(var, Limits(low, high, interval, rank)), values)

    def _assume(self, fact: Polynomial) -> Facts:
        known = self.known
        if not fact.is_transparent or known.interval(fact)[0] >= 0 or fact in known.non_negative:
            return self
        [(monomial, factor), *others] = fact.terms.items() or [((), 0)]
        if others or len(monomial) != 1 or not isinstance(var := monomial[0], Var):
            assumed = (fact, *known.non_negative[:_MOST_ASSUMPTIONS])
            return Facts(Knowledge(known.limits, assumed, known.sizes), self.values)
        old = known.limits.get(var, Limits(None, None, known.range_of(var.dtype), 0))
        low, high = old.interval
        if factor > 0:
            low = max(low, -(fact.constant // factor))
        else:
            high = min(high, fact.constant // -factor)
        if low > high:  # The code is unreachable; anything is true of it, but nothing need be said.
            return self
        return Facts(known.with_limits(var, old._replace(interval=(low, high))), self.values)

    def polynomial(self, value: Expr | int) -> Polynomial:
        """The normal form of an integer expression, which has exactly its value."""
        residue = self.residue(value)
        return residue if isinstance(value, int | e.IntImm | Var) else self._exact(residue, value.dtype)

    def residue(self, value: Expr | int) -> Polynomial:
        """The normal form of an integer expression before it wraps: the same modulo 2 ** bits."""
        if isinstance(value, int):
            return Polynomial(value)
        if type(value) is e.IntImm:
            return Polynomial(value.value)
        result = fold(value, self._combine, _parts)
        return (
            self._recombine(result, value.dtype) if isinstance(result, Polynomial) else Polynomial.atom(value)
        )

    def _exact(self, residue: Polynomial, dtype: DType) -> Polynomial:
        if not residue.terms:
            return Polynomial(dtype.wrap(residue.constant))
        if isinstance(residue.only_atom, Expr) or self.known.fits(residue, dtype):
            return residue
        return Polynomial.atom(Compound(e.Cast, residue, Polynomial(dtype.bits)))

    def _recombine(self, polynomial: Polynomial, dtype: DType) -> Polynomial:
        joined = recombine_digits(self.known, polynomial)
        return joined if joined is polynomial or self.is_computable(joined, dtype) else polynomial

    def is_computable(self, polynomial: Polynomial, dtype: DType, given: Collection[Polynomial] = ()) -> bool:
        """Whether no operand of a division, `min` or `max` in it wraps in `dtype`. Those `given` do not."""
        compounds = (
            each for each in polynomial.atoms() if isinstance(each, Compound) and each.kind is not e.Cast
        )
        return all(
            operand in given
            or (self.known.fits(operand, dtype) and self.is_computable(operand, dtype, given))
            for atom in compounds
            for operand in (atom.a, atom.b)
        )

    def simplify(self, value: Expr) -> Expr:
        """The same value, with its index arithmetic in normal form and provable conditions decided."""
        if type(value) is e.IntImm or (type(value) is Var and value not in self.values) or has_effect(value):
            return value
        result = self._materialize(value, fold(value, self._combine, _parts))
        assert isinstance(result, Expr)
        return result

    def inequalities(self, condition: Expr) -> list[Polynomial] | None:
        """Polynomials that are all non-negative exactly when a comparison of indices holds."""
        if not isinstance(condition, e.Comparison) or not is_index(condition.a):
            return None
        a, b = self.polynomial(condition.a), self.polynomial(condition.b)
        return _inequalities(type(condition), b - a)

    def proves(self, condition: Expr) -> bool:
        """True only if `condition` is sure to hold."""
        for part in conjuncts(condition):
            goals = self.inequalities(part)
            if goals is None:
                if build.constant(self.simplify(part)) != 1:
                    return False
            elif not all(map(self.known.is_non_negative, goals)):
                return False
        return True

    def difference(self, a: Expr | int, b: Expr | int) -> int | None:
        """`a - b`, if that is a constant."""
        return 0 if a is b else (self.polynomial(a) - self.polynomial(b)).value

    def equal(self, a: Expr | int, b: Expr | int) -> bool:
        """True only if the two are sure to be equal."""
        if isinstance(a, Expr) and isinstance(b, Expr) and a.dtype is b.dtype:
            return a is b or self.residue(a) == self.residue(b)
        return self.difference(a, b) == 0

    def interval(self, value: Expr) -> Interval:
        return self.known.interval(self.polynomial(value))

    def bounds(self, value: Expr, over: Collection[Var]) -> tuple[Expr, Expr] | None:
        """Expressions at most and at least `value`, whatever the variables in `over` are."""
        polynomial = self.polynomial(value)
        least, greatest = self.extreme(polynomial, over, -1), self.extreme(polynomial, over, 1)
        if least is None or greatest is None:
            return None
        dtype = value.dtype if is_index(value) else INT64
        if not all(
            self.known.fits(end, dtype) and self.is_computable(end, dtype) for end in (least, greatest)
        ):
            return None
        return least.to_expr(dtype), greatest.to_expr(dtype)

    def extreme(self, polynomial: Polynomial, over: Collection[Var], side: int) -> Polynomial | None:
        """A bound that is free of `over` and reads no memory: above if `side` is 1, below if -1."""
        while varying := [atom for atom in polynomial.atoms() if _varies(atom, over)]:
            atom = self.known.innermost(varying) or varying[0]
            factor, rest = polynomial.divide((atom,))
            sign = self.known.sign(factor)
            if sign is None or (atom in factor.atoms() and self.known.sign(Polynomial.atom(atom)) != 1):
                return None
            bound = self._atom_extreme(atom, over, side * sign)
            if bound is None:
                return None
            polynomial = factor * bound + rest
        return polynomial

    def _atom_extreme(self, atom: Atom, over: Collection[Var], side: int) -> Polynomial | None:
        known = self.known
        number = known.interval(Polynomial.atom(atom))[side > 0]
        bound: Polynomial | None = None
        if isinstance(atom, Var) and atom in known.limits:
            bound = known.limits[atom].high if side > 0 else known.limits[atom].low
        elif isinstance(atom, Compound) and atom.kind is not e.Cast:
            a, b = self.extreme(atom.a, over, side), self.extreme(atom.b, over, side)
            if atom.kind in (e.Min, e.Max) and a is not None and b is not None:
                bound = extremum(known, atom.kind, a, b)
            elif atom.kind is (e.Min if side > 0 else e.Max):
                bound = b if a is None else a
            elif b == atom.b and known.sign(atom.b) == 1:
                if atom.kind is e.FloorDiv and a is not None:
                    bound = floor_divide(known, a, atom.b)
                elif atom.kind is e.FloorMod and side > 0 and atom.b.value is None:
                    bound = atom.b - 1
        if bound is None and abs(number) >= INT32.limits[1]:
            return None  # It says no more than a dtype does.
        if abs(number) != inf and (bound is None or bound.value is not None):
            return Polynomial(int(number))
        return bound

    def _combine(self, original: Node, parts: list[Polynomial | Node]) -> Polynomial | Node:
        if isinstance(original, Var):
            return self.values.get(original) or Polynomial.atom(original) if is_index(original) else original
        if type(original) is e.IntImm:
            return Polynomial(original.value) if is_index(original) else original
        operands = [part for part in parts if isinstance(part, Polynomial)]
        if parts and len(operands) == len(parts):
            result = self._arithmetic(original, operands)
            if result is not None:
                return result
        below = _parts(original)
        done = {old: self._materialize(old, new) for old, new in zip(below, parts, strict=True)}
        rebuilt = _fold_conditions(with_children(original, lambda each: done.get(each, each)))
        if not isinstance(rebuilt, Expr) or not is_index(rebuilt):
            return rebuilt
        if isinstance(original, e.Choice) and type(done[original.condition]) is e.IntImm:
            return parts[1 if rebuilt is done[original.true_value] else 2]
        return Polynomial(rebuilt.value) if type(rebuilt) is e.IntImm else Polynomial.atom(rebuilt)

    def _arithmetic(self, original: Node, operands: list[Polynomial]) -> Polynomial | Node | None:
        if isinstance(original, e.Add | e.Sub | e.Mul):
            return self._ceiling(original, operands[0]) or _ring_operation(original, *operands)
        if not isinstance(original, e.Cast | e.Comparison | _PIECEWISE):
            return None
        dtype = (original.value if isinstance(original, e.Cast) else original.a).dtype
        operands = [self._exact(self._recombine(each, dtype), dtype) for each in operands]
        if isinstance(original, e.Cast):
            return operands[0] if is_index(original) and self._survives_cast(operands[0], original) else None
        a, b = operands
        if not isinstance(original, e.Comparison):
            return self._piecewise(original, a, b)
        gap = recombine_digits(self.known, b - a)
        for holds, form in (build.TRUE, type(original)), (build.FALSE, _OPPOSITES[type(original)]):
            if self._compares(form, gap):
                return holds
        return None

    def _survives_cast(self, value: Polynomial, cast: e.Cast) -> bool:
        if cast.dtype.bits >= cast.value.dtype.bits:
            return True
        is_bounded = inf not in map(abs, self.known.interval(value))
        return is_bounded and self.known.fits(value, cast.dtype) and self.is_computable(value, cast.dtype)

    def _piecewise(self, original: e.Binary, a: Polynomial, b: Polynomial) -> Polynomial | None:
        """A quotient, a remainder, a minimum or a maximum, given the exact values of its operands."""
        known, kind = self.known, type(original)
        if (
            len(a.terms) + len(b.terms) > _MOST_TERMS
            or max(_depth(a), _depth(b)) >= _DEEPEST
            or sum(1 for part in (a, b) for _ in part.leaves()) > _MOST_LEAVES
        ):
            return None
        if kind is e.Min or kind is e.Max:
            return extremum(known, kind, a, b)
        if kind in (e.Div, e.Mod) and not (known.is_non_negative(a) and known.is_non_negative(b)):
            return None
        is_quotient = kind in (e.FloorDiv, e.Div)
        result = (floor_divide if is_quotient else floor_modulo)(known, a, b)
        if not self.is_computable(result, original.dtype, given=(a, b)):
            result = Polynomial.atom(Compound(e.FloorDiv if is_quotient else e.FloorMod, a, b))
        return _within(result, original)

    def _ceiling(self, value: Expr, quotient: Polynomial) -> Polynomial | None:
        """What `build.ceiling_quotient` writes, as one division where that cannot overflow."""
        operands = build.ceiling_operands(value)
        if operands is None or not quotient.is_transparent or _depth(quotient) >= _DEEPEST_CEILING:
            return None
        a, b = map(self.polynomial, operands)
        forms = ceiling_forms(self.known, a, b) if self.known.sign(b) == 1 else ()
        return next((form for form in forms if self.is_computable(form, value.dtype)), None)

    def _compares(self, kind: type[e.Comparison], gap: Polynomial) -> bool:
        goals = _inequalities(kind, gap)
        if goals is None:
            return self.known.is_non_negative(gap - 1) or self.known.is_non_negative(-gap - 1)
        return all(map(self.known.is_non_negative, goals))

    def _materialize(self, original: Node, result: Polynomial | Node) -> Node:
        if not isinstance(result, Polynomial):
            return result
        assert isinstance(original, Expr)
        return (
            original
            if type(original) is e.IntImm
            else self._recombine(result, original.dtype).to_expr(original.dtype)
        )


NO_FACTS = Facts(Knowledge({}, (), CheckedSizes(), remembers=False), {})
SIZE_FACTS = Facts(Knowledge({}, (), None, remembers=False), {})
"""For shapes and for diagnostics, never for a program's data. A size is a true integer: if it overflows, the
function that uses it raises."""


def _ring_operation(original: Expr, a: Polynomial, b: Polynomial) -> Polynomial | None:
    """A sum, a difference or a product, which is the same whether or not its operands have wrapped."""
    if len(a.terms) + len(b.terms) > _MOST_TERMS:
        return None
    if not isinstance(original, e.Mul):
        return a + b if isinstance(original, e.Add) else a - b
    if len(a.terms) * len(b.terms) > _MOST_TERMS or max(map(len, [(), *a.terms, *b.terms])) >= _DEEPEST:
        return None
    return _within(a * b, original)


def _parts(parent: Node) -> list[Node]:
    # A `Let` hides a variable's definition, and a call's types hold no arithmetic of the program.
    if isinstance(parent, e.Call):
        return list(parent.args)
    return [] if isinstance(parent, e.Let) else children(parent)


def _within(polynomial: Polynomial, original: Node) -> Polynomial | None:
    """The polynomial, unless one of its numbers is too large to be written in the dtype of `original`."""
    assert isinstance(original, Expr)
    numbers = (polynomial.constant, *polynomial.terms.values())
    return polynomial if max(map(abs, numbers)) <= original.dtype.limits[1] else None


def _fold_conditions(value: Node) -> Node:
    """`value` without the parts that a constant condition leaves out."""
    if isinstance(value, e.And | e.Or):
        absorbing = int(isinstance(value, e.Or))
        return (
            value.b if build.constant(value.b) == absorbing else build.binary(type(value), value.a, value.b)
        )
    if isinstance(value, e.Not):
        return build.negation(value.a) if type(value.a) is e.IntImm else value
    if isinstance(value, e.Choice) and type(value.condition) is e.IntImm:
        return value.true_value if value.condition.value else value.false_value
    if isinstance(value, e.Cast) and type(value.value) is e.IntImm:
        return build.cast(value.value, value.dtype)
    return value


def _inequalities(kind: type[e.Comparison], gap: Polynomial) -> list[Polynomial] | None:
    """For `a <kind> b`, where `gap` is `b - a`."""
    if kind is e.NE:
        return None
    if kind is e.EQ:
        return [gap, -gap]
    return [(gap if kind in (e.LT, e.LE) else -gap) - int(kind in (e.LT, e.GT))]


def _depth(polynomial: Polynomial) -> int:
    inner = (
        max(_depth(atom.a), _depth(atom.b)) + 1 for atom in polynomial.atoms() if isinstance(atom, Compound)
    )
    return max(inner, default=0)


def _mentions(limits: Limits, var: Var) -> bool:
    return any(end is not None and var in end.variables for end in (limits.low, limits.high))


def _varies(atom: Atom, over: Collection[Var]) -> bool:
    polynomial = Polynomial.atom(atom)
    return not polynomial.is_transparent or any(var in over for var in polynomial.variables)
