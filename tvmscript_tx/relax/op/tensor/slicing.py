"""Operators that take or replace a regular part of a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from tvmscript_tx.analysis.arithmetic import SIZE_FACTS
from tvmscript_tx.ir.relax_operator import OpPattern
from tvmscript_tx.relax.op.entry import Entry, Ints
from tvmscript_tx.relax.op.operands import Result, TensorInfo, unknown_shape, unknown_size
from tvmscript_tx.relax.op.parameters import Integer
from tvmscript_tx.relax.op.table import operator
from tvmscript_tx.relax.op.tensor.creation import range_length
from tvmscript_tx.tir.te.emitter import Emitter, Tensor
from tvmscript_tx.tir.te.term import (
    ONE,
    ZERO,
    Index,
    Shape,
    Term,
    if_then_else,
    overlaid,
    replace_at,
    select,
    size,
)

if TYPE_CHECKING:
    from tvmscript_tx.relax.op.arrays import Array

_ENDLESS = 2**62  # Frontends write the largest int64 for a slice with no end.
_LONGEST_AXIS = 2**48  # Of a tensor that fits in memory.


class Slice(NamedTuple):
    start: Term
    length: Term
    step: Term


def python_slice(begin: Term, end: Term, step: Term, extent: Term) -> Slice:
    """What `[begin:end:step]` takes from an axis of length `extent`."""
    facts = SIZE_FACTS.with_sizes([extent.expr])
    least, greatest = select(step < 0, size(-1), ZERO), select(step < 0, extent - 1, extent)

    def clamp(index: Term) -> Term:
        if index.value is not None and abs(index.value) >= _ENDLESS:
            return greatest if index.value > 0 else least
        return select(index < 0, (index + extent).max(least), index.min(greatest))

    start = clamp(begin)
    length = range_length(start, clamp(end), step).max(0)
    if abs(step.value or 0) >= _LONGEST_AXIS:  # It is never taken, and would overflow in an address.
        step = ONE
    return Slice(Term(facts.simplify(start.expr)), Term(facts.simplify(length.expr)), step)


@operator("strided_slice")
class StridedSlice(Entry):
    """`[begin:end:stride]` along each of `axes`. With `assume_inbound`, no bound needs limiting."""

    op_pattern = OpPattern.INJECTIVE

    assume_inbound: bool = False

    def infer(
        self,
        x: TensorInfo,
        axes: Sequence[Integer],
        begin: Sequence[Integer],
        end: Sequence[Integer],
        strides: Sequence[Integer] | None = None,
    ) -> Result:
        for name, values in ("begin", begin), ("end", end), ("strides", strides):
            if values is not None and len(values) != len(axes):
                raise self.wrong(f"`axes` has {len(axes)} entries, and `{name}` has {len(values)}")
        if x.ndim < 0:
            return x.with_shape(None)
        if any(axis.value is None for axis in axes):
            if self.lowering:
                raise self.wrong("`axes` must be constants", code="not-constant")
            return x.with_shape(unknown_shape(x.ndim))
        slices = self._slices(x.shape, axes, begin, end, strides)
        return x.with_shape(overlaid(x.shape, slices, (each.length for each in slices.values())))

    def _slices(
        self,
        shape: Shape,
        axes: Sequence[Term],
        begin: Sequence[Term],
        end: Sequence[Term],
        strides: Sequence[Term] | None,
    ) -> dict[int, Slice]:
        numbers = self.axes_of((axis.value or 0 for axis in axes), len(shape))
        bounds = zip(numbers, begin, end, strides or [ONE] * len(axes), strict=True)
        return {axis: self._slice(first, last, step, shape[axis]) for axis, first, last, step in bounds}

    def _slice(self, begin: Term, end: Term, step: Term, extent: Term) -> Slice:
        self.require(step.ne(0), "a stride is zero")
        limited = python_slice(begin, end, step, extent)
        # Constants that count from the end, or go past it, keep that meaning.
        plain = all(bound.value is None or 0 <= bound.value < _ENDLESS for bound in (begin, end))
        if not self.assume_inbound or not plain or limited.length.value is not None:
            return limited
        length = range_length(begin, end, step)
        inside = begin.within(extent) & (begin + (length - 1) * step).within(extent)
        problem = "`assume_inbound` is set, but ", begin, ":", end, " is outside an axis of length ", extent
        self.require((length <= 0) | inside, *problem)
        return Slice(begin, length, step)

    def lower(
        self,
        emit: Emitter,
        x: Tensor,
        axes: Sequence[Term],
        begin: Sequence[Term],
        end: Sequence[Term],
        strides: Sequence[Term] | None = None,
    ) -> Tensor:
        slices = self._slices(x.shape, axes, begin, end, strides)

        def element(at: Index) -> Term:
            return x[
                overlaid(at, slices, (at[axis] * each.step + each.start for axis, each in slices.items()))
            ]

        return emit.compute(self.name, self.out_shape, element)


@operator("dynamic_strided_slice")
class DynamicStridedSlice(Entry):
    """Python's `[begin:end:stride]` along every axis, with the bounds in tensors."""

    def infer(self, x: TensorInfo, begin: TensorInfo, end: TensorInfo, strides: TensorInfo) -> Result:
        for name, bounds in ("begin", begin), ("end", end), ("strides", strides):
            self.integers(bounds, name)
            self.require_shape(bounds, [size(x.ndim) if x.ndim >= 0 else unknown_size()], name)
        return x.with_shape(unknown_shape(x.ndim) if x.ndim >= 0 else None)

    def evaluate(self, x: Array, begin: Array, end: Array, strides: Array) -> Array:
        slices = tuple(map(slice, begin.tolist(), end.tolist(), strides.tolist()))
        return (x[slices] if slices else x).copy()


@operator("split")
class Split(Entry):
    """Cuts an axis at the given indices, or into that many parts, the last of which may be shorter."""

    op_pattern = OpPattern.INJECTIVE

    indices_or_sections: int | Ints
    axis: int = 0

    def settle(self) -> None:
        if isinstance(self.indices_or_sections, int):
            self.at_least(1, indices_or_sections=self.indices_or_sections)

    def _parts(self, extent: Term) -> list[Slice]:
        if isinstance(count := self.indices_or_sections, int):
            length = extent.ceildiv(count)
            rest = extent - length * (count - 1)
            self.require(rest >= 0, "an axis of length ", extent, f" cannot be cut into {count} parts")
            return [Slice(length * part, length if part < count - 1 else rest, ONE) for part in range(count)]
        cuts = [0, *count, _ENDLESS]
        return [python_slice(size(start), size(stop), ONE, extent) for start, stop in pairwise(cuts)]

    def infer(self, x: TensorInfo) -> Result:
        if x.ndim < 0:
            parts = [x.with_shape(None) for _ in self._parts(unknown_size())]
        else:
            axis = self.axis_of(self.axis, x.ndim)
            parts = [
                x.with_shape(replace_at(x.shape, axis, part.length)) for part in self._parts(x.shape[axis])
            ]
        return parts if len(parts) > 1 else x

    def lower(self, emit: Emitter, x: Tensor) -> Tensor | tuple[Tensor, ...]:
        axis = self.axis % x.ndim

        def cut(result: TensorInfo, part: Slice) -> Tensor:
            start = part.start.simplify()
            return emit.compute(self.name, result.shape, lambda at: x[replace_at(at, axis, at[axis] + start)])

        return tuple(map(cut, self.results, self._parts(x.shape[axis]))) if len(self.results) > 1 else x


@operator("slice_scatter")
class SliceScatter(Entry):
    """A copy with `[start:end:step]` along one axis replaced by `src`."""

    op_pattern = OpPattern.INJECTIVE

    axis: int = 0

    def infer(
        self, input_tensor: TensorInfo, src: TensorInfo, start: Integer, end: Integer, step: Integer
    ) -> Result:
        self.require(step > 0, "`step` must be positive, and is ", step)
        if input_tensor.ndim >= 0:
            shape, axis = input_tensor.shape, self.axis_of(self.axis, input_tensor.ndim)
            self.require_shape(
                src, replace_at(shape, axis, python_slice(start, end, step, shape[axis]).length), "src"
            )
        return input_tensor.of(self.common_dtype(input_tensor, src))

    def lower(
        self, emit: Emitter, input_tensor: Tensor, src: Tensor, start: Term, end: Term, step: Term
    ) -> Tensor:
        axis = self.axis % src.ndim
        part = python_slice(start, end, step, input_tensor.shape[axis])

        def element(at: Index) -> Term:
            offset = at[axis] - part.start
            inside = (offset % part.step).eq(0) & (offset // part.step).within(src.shape[axis])
            return if_then_else(inside, src[replace_at(at, axis, offset // part.step)], input_tensor[at])

        return emit.compute(self.name, input_tensor.shape, element)
