"""Operators that copy elements to other places: transposing, joining, repeating and reversing."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Literal

from tvmscript_tx.analysis.arithmetic import SIZE_FACTS
from tvmscript_tx.ir import build
from tvmscript_tx.ir.expr import Expr, FloorMod, Var
from tvmscript_tx.ir.relax_operator import OpPattern
from tvmscript_tx.ir.tir_extras import IndexMap
from tvmscript_tx.ir.traversal import rewrite, substitute
from tvmscript_tx.relax.op.entry import Entry, Ints
from tvmscript_tx.relax.op.operands import Result, Shaped, TensorInfo, unknown_shape, unknown_size
from tvmscript_tx.relax.op.table import operator
from tvmscript_tx.tir.te.emitter import Emitter, Tensor
from tvmscript_tx.tir.te.term import (
    ZERO,
    Index,
    Shape,
    Term,
    all_of,
    as_index,
    constant,
    if_then_else,
    insert_at,
    is_equal,
    overlaid,
    pick_axes,
    product,
    replace_at,
    select,
    size,
    sum_of,
)


@operator("permute_dims")
class PermuteDims(Entry):
    """Puts the axes in the given order, or reverses them."""

    op_pattern = OpPattern.INJECTIVE

    axes: Ints | None = None

    def _order(self, ndim: int) -> Ints:
        return tuple(reversed(range(ndim))) if self.axes is None else self.axes_of(self.axes, ndim)

    def infer(self, x: TensorInfo) -> Result:
        ndim = x.ndim if self.axes is None else len(self.axes)
        if ndim < 0:
            return x.with_shape(None)
        if x.ndim not in (-1, ndim):
            raise self.mismatch(f"`axes` has {ndim} entries, and the shape {x} has {x.ndim}")
        return x.with_shape(pick_axes(self.require_rank(x, ndim, "x"), self._order(ndim)))

    def lower(self, emit: Emitter, x: Tensor) -> Tensor:
        order = self._order(x.ndim)
        if list(order) == sorted(order):
            return x
        return emit.compute("transpose", self.out_shape, lambda at: x[overlaid(at, order, at)])


@operator("broadcast_to")
class BroadcastTo(Entry):
    """Repeats a tensor along new leading axes and along those of length one."""

    op_pattern = OpPattern.BROADCAST

    def infer(self, x: TensorInfo, shape: Shaped) -> Result:
        self.require_broadcast_to(x, shape, "x")
        return shape.of(x.dtype)

    def lower(self, emit: Emitter, x: Tensor, shape: Shaped) -> Tensor:
        return emit.compute(self.name, shape.shape, lambda at: x.broadcast_at(at, shape.shape))


def _one_of(position: Term, starts: Sequence[Term], values: Sequence[Term]) -> Term:
    """The value of the last piece that starts at or before `position`, found by halving."""
    if len(values) == 1:
        return values[0]
    half = len(values) // 2
    before = _one_of(position, starts[:half], values[:half])
    after = _one_of(position, starts[half:], values[half:])
    return if_then_else(position < starts[half], before, after)


class Joining(Entry):
    op_pattern = OpPattern.INJECTIVE

    def shapes(self, tensors: Sequence[TensorInfo]) -> list[Shape] | None:
        """The shape of each tensor, if the rank of any is known."""
        if not tensors:
            raise self.wrong("there are no tensors to join")
        ndim = next((x.ndim for x in tensors if x.ndim >= 0), -1)
        return (
            None if ndim < 0 else [self.require_rank(x, ndim, f"tensors[{n}]") for n, x in enumerate(tensors)]
        )

    def unify_size(self, shapes: Sequence[Shape], axis: int) -> Term:
        extent = shapes[0][axis]
        for shape in shapes[1:]:
            extent = self.same(
                extent, shape[axis], f"the sizes of axis {axis}", Shaped(shapes[0]), Shaped(shape)
            )
        return extent


@operator("concat")
class Concat(Joining):
    """Joins tensors along an axis; with `axis=None`, vectors along their only one."""

    axis: int | None = 0

    def infer(self, tensors: Sequence[TensorInfo]) -> Result:
        shapes, dtype = self.shapes(tensors), self.common_dtype(*tensors)
        if shapes is None:
            return TensorInfo(None, dtype)
        ndim = len(shapes[0])
        joined = self.axis_of(self.axis or 0, ndim)
        if self.axis is None:
            self.require_rank(Shaped(shapes[0]), 1, "tensors[0]")
        length = sum_of(shape[joined] for shape in shapes)
        return TensorInfo(
            (length if axis == joined else self.unify_size(shapes, axis) for axis in range(ndim)), dtype
        )

    def lower(self, emit: Emitter, tensors: Sequence[Tensor]) -> Tensor:
        axis = (self.axis or 0) % tensors[0].ndim
        tensors = [x for x in tensors if x.shape[axis].value != 0] or tensors[:1]
        if len(tensors) == 1:
            return tensors[0]
        starts = list(accumulate((x.shape[axis] for x in tensors[:-1]), initial=ZERO))

        def element(at: Index) -> Term:
            pieces = [
                x[replace_at(at, axis, at[axis] - start)] for x, start in zip(tensors, starts, strict=True)
            ]
            return _one_of(at[axis], starts, pieces)

        return emit.compute(self.name, self.out_shape, element)


@operator("stack")
class Stack(Joining):
    """Joins tensors of one shape along a new axis."""

    axis: int | None = 0

    def infer(self, tensors: Sequence[TensorInfo]) -> Result:
        shapes, dtype = self.shapes(tensors), self.common_dtype(*tensors)
        if shapes is None:
            return TensorInfo(None, dtype)
        shape = [self.unify_size(shapes, axis) for axis in range(len(shapes[0]))]
        return TensorInfo(
            insert_at(shape, self.axis_of(self.axis or 0, len(shape) + 1), size(len(tensors))), dtype
        )

    def lower(self, emit: Emitter, tensors: Sequence[Tensor]) -> Tensor:
        axis, starts = (self.axis or 0) % len(self.out_shape), [size(n) for n in range(len(tensors))]
        return emit.compute(
            self.name,
            self.out_shape,
            lambda at: _one_of(at[axis], starts, [x[replace_at(at, axis)] for x in tensors]),
        )


@operator("meshgrid")
class MeshGrid(Entry):
    """For each vector, its values along its own axis of the grid that they all span."""

    op_pattern = OpPattern.INJECTIVE

    indexing: Literal["ij", "xy"] | None = "ij"

    def _axes(self, count: int) -> Ints:
        return (1, 0, *range(2, count)) if self.indexing == "xy" and count > 1 else tuple(range(count))

    def infer(self, tensors: Sequence[TensorInfo]) -> Result:
        lengths = [self.require_rank(x, 1, f"tensors[{n}]")[0] for n, x in enumerate(tensors)]
        if not lengths:
            raise self.wrong("there are no vectors")
        grid = TensorInfo(pick_axes(lengths, self._axes(len(lengths))), self.common_dtype(*tensors))
        return [grid] * len(lengths)

    def lower(self, emit: Emitter, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        def spread(x: Tensor, axis: int) -> Tensor:
            return emit.compute(self.name, self.out_shape, lambda at: x[at[axis]])

        return tuple(map(spread, tensors, self._axes(len(tensors))))


@operator("repeat")
class Repeat(Entry):
    """Repeats each element along an axis, or along the flattened tensor."""

    op_pattern = OpPattern.INJECTIVE

    repeats: int
    axis: int | None = None

    def settle(self) -> None:
        self.at_least(0, repeats=self.repeats)

    def infer(self, data: TensorInfo) -> Result:
        if data.ndim < 0:
            return data.with_shape(unknown_shape(1) if self.axis is None else None)
        shape = (product(data.shape),) if self.axis is None else data.shape
        axis = self.axis_of(self.axis or 0, len(shape))
        return data.with_shape(replace_at(shape, axis, self.scale_size(shape[axis], self.repeats)))

    def lower(self, emit: Emitter, data: Tensor) -> Tensor:
        x = emit.view(data, [product(data.shape)]) if self.axis is None else data
        axis = (self.axis or 0) % x.ndim
        return emit.compute(
            self.name, self.out_shape, lambda at: x[replace_at(at, axis, at[axis] // max(self.repeats, 1))]
        )


@operator("tile")
class Tile(Entry):
    """Repeats the whole tensor along each axis; `repeats` and the shape are aligned at their ends."""

    op_pattern = OpPattern.INJECTIVE

    repeats: Ints

    def settle(self) -> None:
        self.at_least(0, repeats=self.repeats)

    def infer(self, data: TensorInfo) -> Result:
        if data.ndim < 0:
            return data.with_shape(None)
        pairs = itertools.zip_longest(reversed(data.shape), reversed(self.repeats), fillvalue=1)
        return data.with_shape(reversed([self.scale_size(size(extent), count) for extent, count in pairs]))

    def lower(self, emit: Emitter, data: Tensor) -> Tensor:
        new = len(self.out_shape) - data.ndim

        def element(at: Index) -> Term:
            axes = zip(at[new:], data.shape, self.out_shape[new:], strict=True)
            return data[[index if is_equal(own, full) else index % own for index, own, full in axes]]

        return emit.compute(self.name, self.out_shape, element)


@operator("flip")
class Flip(Entry):
    """Reverses a tensor along one axis."""

    op_pattern = OpPattern.INJECTIVE

    axis: int

    def infer(self, data: TensorInfo) -> Result:
        if data.ndim >= 0:
            self.axis_of(self.axis, data.ndim)
        return data

    def lower(self, emit: Emitter, data: Tensor) -> Tensor:
        axis = self.axis % data.ndim
        return emit.compute(
            self.name, data.shape, lambda at: data[replace_at(at, axis, data.shape[axis] - 1 - at[axis])]
        )


@operator("reverse_sequence")
class ReverseSequence(Entry):
    """Reverses the first `seq_lengths[b]` elements of each sequence `b` of a batch."""

    seq_axis: int = 1
    batch_axis: int = 0

    def infer(self, data: TensorInfo, seq_lengths: TensorInfo) -> Result:
        self.integers(seq_lengths, "seq_lengths")
        if data.ndim >= 0:
            _, batch = self.axes_of((self.seq_axis, self.batch_axis), data.ndim)
            self.require_shape(seq_lengths, [data.shape[batch]], "seq_lengths")
        return data

    def lower(self, emit: Emitter, data: Tensor, seq_lengths: Tensor) -> Tensor:
        axis = self.seq_axis % data.ndim

        def element(at: Index) -> Term:
            length = as_index(seq_lengths[at[self.batch_axis]]).clamp(0, data.shape[axis])
            return data[replace_at(at, axis, select(at[axis] < length, length - 1 - at[axis], at[axis]))]

        return emit.compute(self.name, data.shape, element)


@operator("layout_transform")
class LayoutTransform(Entry):
    """Moves each element to `index_map(*index)`; places that get none hold `pad_value`, or zero."""

    op_pattern = OpPattern.INJECTIVE

    index_map: IndexMap
    pad_value: int | float | None = None
    axis_separators: Ints | None = None
    input_axis_separators: Ints | None = None

    def settle(self) -> None:
        self.axis_separators = self.axis_separators or None
        self.input_axis_separators = self.input_axis_separators or None

    def _map_index(self, at: Sequence[Term]) -> Index:
        values = {param: index.expr for param, index in zip(self.index_map.initial, at, strict=True)}
        return tuple(size(Term(substitute(result, values))) for result in self.index_map.final)

    def infer(self, x: TensorInfo) -> Result:
        shape = self.require_rank(x, len(self.index_map.initial), "x")
        at = [Term(build.variable("i")) for _ in shape]
        ranges = {index.expr: extent for index, extent in zip(at, shape, strict=True)}
        return x.with_shape(self._extent(index.expr, ranges) for index in self._map_index(at))

    def _extent(self, index: Expr, ranges: Mapping[Expr, Term]) -> Term:
        """One more than the greatest value of `index`. A remainder spans its whole divisor."""
        whole = rewrite(index, {FloorMod: lambda remainder: build.sub(remainder.b, 1)})
        facts, variables = SIZE_FACTS, [var for var in ranges if isinstance(var, Var)]
        for var in variables:
            facts = facts.with_range(var, ZERO.expr, ranges[var].expr)
        bounds = facts.bounds(whole, variables)
        if bounds is not None:
            return size(Term(bounds[1])) + 1
        if self.lowering:
            raise self.wrong("the range of `index_map` cannot be worked out", code="not-constant")
        return unknown_size()

    def lower(self, emit: Emitter, x: Tensor) -> Tensor:
        result = emit.compute(self.name, self.out_shape, lambda at: constant(self.pad_value or 0, x.dtype))
        with emit.grid(x.shape) as at:
            target = self._map_index(at)
            inside = all_of(map(Term.within, target, result.shape))
            emit.check(
                inside, "IndexError", "R.layout_transform: `index_map` gives an index outside the result"
            )
            emit.assign(result[target], x[at])
        return result
