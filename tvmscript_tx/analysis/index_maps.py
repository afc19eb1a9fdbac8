"""What an index map does to a box: the shape of its image, its inverse, and the padding that it leaves."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from itertools import product
from math import prod

from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import SIZE_FACTS, Facts, is_index
from tvmscript_tx.analysis.iterators import Counter, IteratorMap, Sum, exact_quotient
from tvmscript_tx.analysis.polynomial import Polynomial
from tvmscript_tx.ir import build
from tvmscript_tx.ir.index_map import IndexMap
from tvmscript_tx.ir.operands import as_expr

_MOST_POINTS = 1 << 18  # A map that cannot be solved is tried on each point of a box up to this size.


def map_indices(index_map: IndexMap, indices: Sequence[object]) -> list[ir.Expr]:
    return [SIZE_FACTS.simplify(each) for each in index_map.apply([as_expr(each) for each in indices])]


def map_shape(index_map: IndexMap, shape: Sequence[object]) -> list[ir.Expr]:
    return list(_map_box(index_map, shape).shape)


def invert_map(index_map: IndexMap, shape: Sequence[object]) -> tuple[IndexMap, ir.Expr]:
    if (found := _map_box(index_map, shape).invert()) is None:
        raise ValueError("the map is not made of splits, fusions and shifts that keep all indices apart")
    return found


def are_equivalent(a: IndexMap, b: IndexMap) -> bool:
    same_ranks = (len(a.initial), len(a.final)) == (len(b.initial), len(b.final))
    return same_ranks and all(map(SIZE_FACTS.equal, a.final, b.apply(a.initial)))


def _map_box(index_map: IndexMap, shape: Sequence[object]) -> MappedShape:
    extents = [as_expr(each) for each in shape]
    return MappedShape(index_map, extents, SIZE_FACTS.with_sizes(extents))


class MappedShape:
    """`index_map` over the indices of `extents`, in their dtypes. `ValueError` if its image has no shape."""

    def __init__(self, index_map: IndexMap, extents: Sequence[ir.Expr], facts: Facts) -> None:
        if len(extents) != len(index_map.initial):
            raise ValueError(f"the map takes {len(index_map.initial)} indices, not {len(extents)}")
        self._map, self._outer = index_map, facts
        self.loops = [
            build.loop(build.variable(var.name, extent.dtype), extent)
            for var, extent in zip(index_map.initial, extents, strict=True)
        ]
        self.indices = index_map.apply([each.var for each in self.loops])
        if (not self.indices and extents) or not all(map(is_index, self.indices)):
            raise ValueError("the map must give one or more integers")
        for division in (each for index in self.indices for each in ir.find(index, ir.Binary)):
            if isinstance(division, build.DIVISIONS) and build.constant(division.b) is None:
                self._outer = self._outer.assuming(build.gt(division.b, 0))
        self.facts = reduce(Facts.with_loop, self.loops, self._outer)
        self.shape = tuple(map(self._extent, self.indices))

    def _extent(self, index: ir.Expr) -> ir.Expr:
        """As in TVM, a remainder spans its whole divisor, and the last tile of a fused axis is whole."""
        facts, varying = self.facts, {each.var for each in self.loops}
        remainders = {}
        for each in ir.find(index, ir.FloorMod):
            if varying.isdisjoint(ir.free_vars(each.b)) and facts.proves(build.gt(each.b, 0)):
                remainders[each] = var = build.variable("remainder", each.dtype)
                facts = facts.with_range(var, 0, each.b)
        varying.update(remainders.values())
        value = facts.polynomial(ir.substitute(index, remainders))
        first, last = (facts.extreme(value, varying, side) for side in (-1, 1))
        if first is None or last is None or not last.is_transparent:
            if (points := self._points) is None:
                raise ValueError(f"the range of the index {index!r} cannot be worked out")
            column = [each[self.indices.index(index)] for each in points]
            first, last = Polynomial(min(column, default=0)), Polynomial(max(column, default=-1))
        if not facts.known.is_non_negative(first):
            raise ValueError(f"the index {index!r} may be negative, or overflow its {index.dtype}")
        extent = last + 1
        if (digits := IteratorMap(self.loops, self._outer).parse(index)) and digits.terms:
            tiles = digits.terms[0][0].extent * digits.terms[0][1]
            extent = tiles if facts.known.is_non_negative(tiles - extent) else extent
        return extent.to_expr(index.dtype)

    def is_injective(self) -> bool | None:
        """Whether no two points have one image. None if that could not be decided."""
        if self._inverse is not None:
            return True
        return None if self._points is None else len(set(self._points)) == len(self._points)

    def has_padding(self) -> bool:
        """For a map that keeps points apart: whether its shape may hold more than their images."""
        return not self._outer.equal(
            build.product(self.shape), build.product(each.stop for each in self.loops)
        )

    def invert(self) -> tuple[IndexMap, ir.Expr] | None:
        """The map back, and the condition on its indices under which they are no point's image."""
        if (inverse := self._inverse) is None:
            return None
        return inverse, build.any_of(self._padding_conditions(inverse) if self.has_padding() else ())

    @cached_property
    def _inverse(self) -> IndexMap | None:
        axes = [build.variable(f"axis{at}", each.dtype) for at, each in enumerate(self.shape)]
        variables = [each.var for each in self.loops]
        if (given := self._map.inverse_index_map) is not None and self._undoes(given):
            return IndexMap(tuple(axes), tuple(given.apply(axes)))
        if (solved := solve_indices(self.loops, self.indices, axes, self._outer)) is None:
            return None
        facts = self._facts_of_image(axes)
        return IndexMap(tuple(axes), tuple(facts.simplify(solved[var]) for var in variables))

    def _undoes(self, inverse: IndexMap) -> bool:
        if (len(inverse.initial), len(inverse.final)) != (len(self.indices), len(self.loops)):
            return False
        back = inverse.apply(self.indices)
        if all(self.facts.equal(value, loop.var) for value, loop in zip(back, self.loops, strict=True)):
            return True
        points = self._evaluate(back)
        return points is not None and points == self._evaluate([each.var for each in self.loops])

    def _facts_of_image(self, axes: Sequence[ir.Var]) -> Facts:
        return reduce(Facts.with_loop, map(build.loop, axes, self.shape), self._outer)

    def _padding_conditions(self, inverse: IndexMap) -> Iterator[ir.Expr]:
        facts = self._facts_of_image(inverse.initial)
        for index, loop in zip(inverse.final, self.loops, strict=True):
            if not facts.proves(build.ge(index, 0)):
                yield build.lt(index, 0)
            if not facts.proves(build.lt(index, loop.stop)):
                yield _past_end(index, loop.stop, facts)
        for axis, image in zip(inverse.initial, self._map.apply(inverse.final), strict=True):
            if not facts.proves(build.eq(axis, image)):
                yield build.ne(axis, facts.simplify(image))

    @cached_property
    def _points(self) -> list[tuple[int, ...]] | None:
        return self._evaluate(self.indices)

    def _evaluate(self, indices: Sequence[ir.Expr]) -> list[tuple[int, ...]] | None:
        """Their values at each point, if the box is small and constant, and they are plain arithmetic."""
        extents = [each.stop.value for each in self.loops if isinstance(each.stop, ir.IntImm)]
        if len(extents) < len(self.loops) or prod(extents) > _MOST_POINTS:
            return None
        points = list(product(*map(range, extents)))
        columns = {loop.var: [point[at] for point in points] for at, loop in enumerate(self.loops)}

        def combine(node: ir.Expr, parts: list[list[int]]) -> list[int]:
            if isinstance(node, ir.IntImm):
                return [node.value] * len(points)
            if isinstance(node, ir.Binary):
                return list(map(node.dtype.wrap, map(_MEANINGS[type(node)], *parts)))
            return columns[node]  # type: ignore[index]

        try:
            return list(zip(*(ir.fold(each, combine) for each in indices), strict=True))
        except (KeyError, ZeroDivisionError, ValueError):
            return None


_MEANINGS = {**build.INTEGER_MEANINGS, ir.ShiftLeft: int.__lshift__, ir.ShiftRight: int.__rshift__}


def _past_end(index: ir.Expr, extent: ir.Expr, facts: Facts) -> ir.Expr:
    """`index >= extent`; as TVM writes it, by tile and place in the tile, if only the last tile crosses."""
    tile = max(facts.polynomial(index).terms.values(), default=1)
    number, last = (facts.simplify(build.floordiv(each, max(tile, 1))) for each in (index, extent))
    if tile <= 1 or not facts.proves(build.le(number, last)):
        return build.ge(index, extent)
    place, end = (facts.simplify(build.floormod(each, tile)) for each in (index, extent))
    return build.all_of([build.eq(number, last), build.ge(place, end)])


def solve_indices(
    loops: Sequence[ir.For], indices: Sequence[ir.Expr], element: Sequence[ir.Expr], facts: Facts
) -> dict[ir.Var, ir.Expr] | None:
    """The iteration of `loops` in which `indices` are `element`. None unless each iteration has its own."""
    if not all(map(is_index, (*indices, *element))):
        return None
    iterators, inside = IteratorMap(loops, facts), reduce(Facts.with_loop, loops, facts)
    back = _solve(loops, iterators, indices, indices, inside)
    if back is None:
        return None
    units = {each.var: each.start for each in loops if inside.difference(each.stop, each.start) == 1}
    if not all(inside.proves(ir.substitute(build.eq(value, var), units)) for var, value in back.items()):
        return None
    return _solve(loops, iterators, indices, element, inside)


def _solve(
    loops: Sequence[ir.For],
    iterators: IteratorMap,
    indices: Sequence[ir.Expr],
    element: Sequence[ir.Expr],
    facts: Facts,
) -> dict[ir.Var, ir.Expr] | None:
    """Takes each index apart into its digits, and joins the digits of each loop."""
    digits: dict[Counter, list[tuple[Polynomial, ir.Expr]]] = {}

    def take_apart(index: Sum, value: ir.Expr) -> None:
        terms = [term for term in index.terms if term[0].extent != 1] or index.terms[:1]
        base, above = index.base.to_expr(value.dtype), None
        sign = -1 if terms and facts.known.sign(terms[0][1]) == -1 else 1
        value = build.sub(value, base) if sign > 0 else build.sub(base, value)
        for digit, scale in terms:
            part = build.floordiv(value, (scale * sign).to_expr(value.dtype))
            if above is not None:
                part = build.floormod(
                    part, (exact_quotient(above, scale) or digit.extent).to_expr(part.dtype)
                )
            digits.setdefault(digit.counter, []).append((digit.lower, part))
            above = scale

    def join(counter: Counter) -> ir.Expr:
        parts = sorted(digits.pop(counter), key=lambda each: (len(each[0].terms), each[0].constant))
        return build.total(build.mul(part, lower.to_expr(part.dtype)) for lower, part in parts)

    for index, value in zip(map(iterators.parse, indices), element, strict=True):
        if index is None:
            return None
        take_apart(index, value)
    while fused := next((each for each in digits if isinstance(each.value, Sum)), None):
        assert isinstance(fused.value, Sum)
        take_apart(fused.value, join(fused))
    offsets = {counter.value: join(counter) for counter in list(digits)}
    return {
        each.var: build.cast(build.add(offsets.get(each.var, 0), each.start), each.var.dtype)
        for each in loops
    }
