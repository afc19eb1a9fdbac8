"""Recognises attention by how its stages read each other, however they are cut, reshaped or transposed.

Four reductions follow one another: the products of queries and keys, the peak of each row of scores, the
total of its exponentials, and the sum of the weighted values. Every stage between them is expanded into
the last one, in whose axes the four are then compared.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from math import inf
from typing import NamedTuple

from tvmscript_tx.analysis.queries import always_evaluated, is_call, may_fail, variables_in
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import Buffer, BufferLoad
from tvmscript_tx.ir.dtype import INT64, DType
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.traversal import find, free_vars, rewrite, substitute
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.layout import (
    address,
    coordinates,
    reshape_indices,
    simplify_indices,
    stride,
)
from tvmscript_tx.tir.autoschedule.loops import cycles
from tvmscript_tx.tir.autoschedule.stage import (
    LARGEST_EXPRESSION,
    Axis,
    Reduction,
    Stage,
    assume_ranges,
    axes_used_by,
    count,
    row_major,
    tree_size,
    unproved_accesses,
)
from tvmscript_tx.tir.autoschedule.summation import is_free_sum

_LONGEST_CHAIN = 24  # Stages.
_CHEAP_MASK = 8  # Cycles. A mask that costs more is read from its buffer.
_NARROWEST_ROUNDING = 16  # Bits. A rounding to fewer is a quantisation, which its author means.


class Attention(NamedTuple):
    """`target` is `result` of `weighted`, the sum over `keys` of `exp(score - peak) * value`."""

    stages: tuple[Stage, ...]
    """Those that it stands for, in order."""
    axes: tuple[Axis, ...]
    """One row of scores at each point."""
    features: tuple[Axis, ...]
    """The axes of the result along which only `value` changes."""
    keys: Axis
    depth: Axis
    query: Expr
    key: Expr
    product: Var
    """The sum over `depth` of `query * key`."""
    score: Expr
    """In terms of `product`."""
    first_peak: Expr
    value: Expr
    weighted: Var
    peak: Var
    total: Var
    """The sum over `keys` of `exp(score - peak)`."""
    target: BufferLoad
    result: Expr
    """In terms of `weighted`, `peak` and `total`."""

    @property
    def dtype(self) -> DType:
        return self.weighted.dtype

    @property
    def operands(self) -> tuple[Expr, ...]:
        return self.query, self.key, self.score, self.first_peak, self.value, self.result

    def accesses(self) -> list[BufferLoad]:
        return [self.target, *(load for each in self.operands for load in find(each, BufferLoad))]

    def map_expressions(self, change: Callable[[Expr], Expr]) -> Attention:
        query, key, score, first_peak, value, result = map(change, self.operands)
        target = change(self.target)
        assert isinstance(target, BufferLoad)
        return self._replace(
            query=query,
            key=key,
            score=score,
            first_peak=first_peak,
            value=value,
            result=result,
            target=target,
        )


class _Mismatch(Exception):
    """The stages compute something else."""


def _require(condition: object) -> None:
    if not condition:
        raise _Mismatch


def match_attention(
    stages: Sequence[Stage], first: int, private: set[Buffer], context: Context
) -> Attention | None:
    """The attention that starts with `stages[first]`. It may run in the place of its last stage."""
    try:
        return _Matcher(stages, _find_chain(stages, first, private, context), context).match()
    except _Mismatch:
        return None


def _find_chain(stages: Sequence[Stage], first: int, private: set[Buffer], context: Context) -> list[int]:
    """The stages that depend on the first, up to the fourth reduction. No other uses their temporaries."""
    storage = context.memory.storage

    def reads(stage: Stage) -> set[Buffer]:
        return {storage(load.buffer) for load in stage.loads()}

    chain: list[int] = []
    temporaries: set[Buffer] = set()
    awaited = [e.Add, e.Max, e.Add, e.Add]
    for index in range(first, len(stages)):
        stage = stages[index]
        if chain and temporaries.isdisjoint(reads(stage)):
            continue
        chain.append(index)
        if reduction := stage.reduction:
            _require(reduction.combine is awaited.pop(0) and len(reduction.axes) == 1)
            _require(reduction.combine is e.Max or is_free_sum(reduction))
        if not awaited:
            break
        temporaries.add(storage(stage.target.buffer))
        _require(stages[first].reduction and temporaries <= private and len(chain) < _LONGEST_CHAIN)
    _require(not awaited)
    last = stages[chain[-1]]
    inputs = {each for index in chain for each in reads(stages[index])} - temporaries
    written = storage(last.target.buffer)
    _require(written not in temporaries and all(written not in reads(stages[index]) for index in chain[:-1]))
    for index, stage in enumerate(stages):
        if index in chain:
            _require(not unproved_accesses(stage, context.facts))
            _require(not axes_used_by(stage.all_axes, *(axis.extent for axis in stage.all_axes)))
            continue
        target = storage(stage.target.buffer)
        _require(target not in temporaries and temporaries.isdisjoint(reads(stage)))
        readers = (stages[each] for each in chain if each < index < chain[-1])
        _require(target not in inputs or all(target not in reads(reader) for reader in readers))
    return chain


class _Use(NamedTuple):
    """One result of a reduction, and a variable that stands for its accumulator."""

    point: dict[Var, Expr]
    accumulator: Var


class _Factor(NamedTuple):
    value: Expr
    divides: bool = False


class _Matcher:
    def __init__(self, stages: Sequence[Stage], chain: list[int], context: Context) -> None:
        self.stages, self.chain, self.context = stages, chain, context
        self.last = stages[chain[-1]]
        self.facts = assume_ranges(context.facts, self.last.all_axes)
        self.uses: dict[int, _Use] = {}
        self.temporaries = {self._written(index) for index in chain[:-1]}

    def _written(self, index: int) -> Buffer:
        return self.context.memory.storage(self.stages[index].target.buffer)

    def _reduction(self, index: int) -> Reduction:
        reduction = self.stages[index].reduction
        assert reduction is not None
        return reduction

    def _producer(self, load: BufferLoad, reader: int) -> int | None:
        storage = self.context.memory.storage(load.buffer)
        return next((index for index in reversed(range(reader)) if self._written(index) is storage), None)

    def _is_mask(self, index: int | None, depth: int = 0) -> bool:
        """Whether a stage computes a little from positions alone, so that it need not be stored."""
        if index is None or depth > 2:
            return False
        stage = self.stages[index]
        return (
            not stage.reduction
            and sum(self._written(other) is self._written(index) for other in range(len(self.stages))) == 1
            and cycles(stage.value) <= _CHEAP_MASK
            and not may_fail(stage.value)
            and not unproved_accesses(stage, self.context.facts)
            and all(self._is_mask(self._producer(load, index), depth + 1) for load in stage.loads())
        )

    def _expand(self, value: Expr, reader: int) -> Expr:
        """`value`, as the stage `reader` sees it, without the temporaries and masks that it loads."""

        def expand_load(load: BufferLoad) -> Expr:
            index = self._producer(load, reader)
            is_temporary = self.context.memory.storage(load.buffer) in self.temporaries
            if not is_temporary and not self._is_mask(index):
                return load
            if index is not None:
                stage = self.stages[index]
                if (point := _locate(stage, load, self.context)) is not None:
                    point = {var: self.facts.simplify(build.cast(at, INT64)) for var, at in point.items()}
                    values = dict(point)
                    if stage.reduction:
                        values[stage.reduction.accumulator] = self._use(index, point)
                    return self._expand(substitute(stage.value, values), index)
            _require(not is_temporary)
            return load

        expanded = rewrite(value, {BufferLoad: expand_load})
        _require(tree_size(expanded) <= LARGEST_EXPRESSION)
        return simplify_indices(expanded, self.facts)

    def _use(self, index: int, point: dict[Var, Expr]) -> Var:
        """Each reduction is read at one point only."""
        use = self.uses.setdefault(index, _Use(point, self._reduction(index).accumulator.replace()))
        _require(all(self.facts.equal(at, use.point[var]) for var, at in point.items()))
        return use.accumulator

    def _is_in_range(self, index: int) -> bool:
        """Whether a reduction has the result that is used, even where a guard skips that use."""
        point = self.uses[index].point
        return all(
            self.facts.proves(build.ge(point[axis.var], 0))
            and self.facts.proves(build.lt(point[axis.var], axis.extent))
            for axis in self.stages[index].axes
        )

    def _term(self, index: int, axis: Axis) -> Expr:
        """The term, at `axis`, of the result of a reduction that is used."""
        reduction = self._reduction(index)
        _require(index in self.uses and not free_vars(reduction.init))
        _require(self.facts.equal(reduction.axes[0].extent, axis.extent))
        places = {**self.uses[index].point, reduction.axes[0].var: axis.var}
        return self._expand(substitute(reduction.term, places), index)

    def _mask_scores(self, is_seen: Expr, score: Expr, first_peak: Expr, keys: Axis) -> tuple[Expr, Expr]:
        """For a mask on the exponentials, as TVM's legalised attention has: the same as a mask on the scores.

        A hidden score must be a constant, which still counts toward the peak of a row that has one.
        """
        margins = self.facts.inequalities(is_seen)
        if not (isinstance(score, e.Choice) and isinstance(score.false_value, e.FloatImm) and margins):
            raise _Mismatch
        _require(structural_equal(score.condition, is_seen) and score.dtype == first_peak.dtype)
        _require(all(each.is_transparent and each.coefficient(keys.var) is not None for each in margins))
        ends = (build.const(0, INT64), build.sub(keys.extent, 1))
        sees_all = build.all_of(substitute(is_seen, {keys.var: end}) for end in ends)
        raised = build.maximum(first_peak, score.false_value)
        return (
            build.choose(type(score), is_seen, score.true_value, -inf),
            build.select(build.any_of([build.le(keys.extent, 0), sees_all]), first_peak, raised),
        )

    def match(self) -> Attention:
        products, peaks, totals, sums = (index for index in self.chain if self.stages[index].reduction)
        last, weighting = self.last, self._reduction(sums)
        keys, dtype = weighting.axes[0], weighting.accumulator.dtype
        depth = Axis.new("depth", self._reduction(products).axes[0].extent)
        self.facts = assume_ranges(self.facts, [depth])
        term, first, epilogue = (
            self._expand(each, sums) for each in (weighting.term, weighting.init, last.value)
        )
        power, highest = _strip_roundings(self._term(totals, keys)), self._term(peaks, keys)
        agreement = self._term(products, depth)
        product, peak, total = (self.uses[index].accumulator for index in (products, peaks, totals))
        _require(all(each.dtype.bits <= dtype.bits for each in (product, peak, total)))
        # Queries and keys are read at every point, so padded scores would read past their ends.
        _require(product in always_evaluated(term) or self._is_in_range(products))

        score, shift = _match_power(power)
        _require(shift is peak and structural_equal(_strip_widening(score), _strip_widening(highest)))
        first_peak = self._reduction(peaks).init
        if isinstance(power, e.Choice):
            score, first_peak = self._mask_scores(power.condition, score, first_peak, keys)
        _require(_uses(score, product) and not _uses(score, peak, total) and not may_fail(score))
        _require(not any(_uses(each, product) for each in (first, epilogue, agreement)))
        of_rows = (at for index in (peaks, totals) for at in self.uses[index].point.values())
        _require(not any(_uses(at, keys.var) for at in of_rows))

        factors = list(_factorize(term, lambda part: _uses(part, product, peak, total)))
        weights = [each for each in factors if _uses(each.value, product)]
        _require(len(weights) == 1 and not weights[0].divides)
        _require(structural_equal(_strip_roundings(weights[0].value), power))
        norms = [each for each in factors if each not in weights and _uses(each.value, peak, total)]
        _require(not any(_uses(each.value, keys.var) for each in norms))
        value = _multiply([each for each in factors if each not in weights + norms], dtype)

        def is_mixed(part: Expr) -> bool:
            return len({_uses(load, keys.var) for load in find(part, BufferLoad)}) > 1

        sides = list(_factorize(agreement, is_mixed))
        query, key = (
            _multiply([each for each in sides if _uses(each.value, keys.var) == wanted], dtype)
            for wanted in (False, True)
        )
        axes = axes_used_by(last.axes, query, key, score)
        features = tuple(axis for axis in last.axes if axis not in axes)
        _require(features and axes_used_by(features, value) == features and _uses(key, keys.var))

        own_product, own_peak, own_total, weighted = (
            build.variable(name, dtype) for name in ("product", "peak", "total", "weighted")
        )

        def finish(index: int, terms: Expr) -> Expr:
            init = self._reduction(index).init
            is_zero = isinstance(init, e.FloatImm) and init.value == 0
            return build.cast(terms if is_zero else build.add(build.cast(init, dtype), terms), init.dtype)

        # With no keys there is nothing to normalise, and 0 / 0 must not appear.
        normalized = build.add(first, _multiply([_Factor(weighted), *norms], dtype))
        accumulated = build.select(self.facts.simplify(build.gt(keys.extent, 0)), normalized, first)
        result = substitute(
            substitute(epilogue, {weighting.accumulator: accumulated}),
            {peak: build.cast(own_peak, peak.dtype), total: finish(totals, own_total)},
        )
        return Attention(
            stages=tuple(self.stages[index] for index in self.chain),
            axes=axes,
            features=features,
            keys=keys,
            depth=depth,
            query=query,
            key=key,
            product=own_product,
            score=build.cast(substitute(score, {product: finish(products, own_product)}), dtype),
            first_peak=build.cast(first_peak, dtype),
            value=value,
            weighted=weighted,
            peak=own_peak,
            total=own_total,
            target=last.target,
            result=result,
        )


def _locate(stage: Stage, element: BufferLoad, context: Context) -> dict[Var, Expr] | None:
    """The point at which a stage stores `element`, also if it fills its buffer under another shape."""
    if (point := coordinates(stage, stage.target, element, context)) is not None:
        return point
    facts, memory = assume_ranges(context.facts, stage.axes), context.memory
    axes = sorted(stage.axes, key=lambda axis: -stride(stage.target, axis, facts))
    if not (
        all(memory.is_plain(each.buffer) for each in (stage.target, element))
        and facts.equal(count(axes), build.product(element.buffer.shape))
        and facts.equal(build.cast(address(stage.target), INT64), build.cast(row_major(axes), INT64))
    ):
        return None
    indices = reshape_indices(element, [axis.extent for axis in axes], facts)
    return {axis.var: index for axis, index in zip(axes, indices, strict=True)}


def _uses(value: Expr, *variables: Var) -> bool:
    return not variables_in(value).isdisjoint(variables)


def _match_power(power: Expr) -> tuple[Expr, Expr]:
    """The score and the peak in `exp(score - peak)`, which a mask may turn into zero."""
    if (
        isinstance(power, e.Choice)
        and isinstance(power.false_value, e.FloatImm)
        and not power.false_value.value
    ):
        power = _strip_roundings(power.true_value)
    if isinstance(power, e.Call) and is_call(power, intrinsics.EXP):
        difference = _strip_roundings(power.args[0])
        if isinstance(difference, e.Sub):
            return difference.a, _strip_roundings(difference.b)
    raise _Mismatch


def _strip_widening(value: Expr) -> Expr:
    while (
        isinstance(value, e.Cast) and value.value.dtype.is_float and value.value.dtype.bits < value.dtype.bits
    ):
        value = value.value
    return value


def _strip_roundings(value: Expr) -> Expr:
    while isinstance(value, e.Cast) and all(
        each.is_float and each.bits >= _NARROWEST_ROUNDING for each in (value.dtype, value.value.dtype)
    ):
        value = value.value
    return value


def _factorize(value: Expr, is_open: Callable[[Expr], bool], divides: bool = False) -> Iterator[_Factor]:
    """The factors of a product, of which only the parts that are open are taken apart."""
    inner = _strip_roundings(value)
    if is_open(value) and isinstance(inner, e.Mul | e.Div):
        yield from _factorize(inner.a, is_open, divides)
        yield from _factorize(inner.b, is_open, divides != isinstance(inner, e.Div))
    else:
        yield _Factor(value, divides)


def _multiply(factors: Sequence[_Factor], dtype: DType) -> Expr:
    result: Expr | None = None
    for value, divides in sorted(factors, key=lambda factor: factor.divides):
        factor = build.cast(value, dtype)
        if divides:
            result = build.div(result or 1, factor)
        else:
            result = factor if result is None else build.mul(result, factor)
    return result or build.const(1, dtype)
