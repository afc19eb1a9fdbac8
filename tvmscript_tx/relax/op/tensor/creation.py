"""Operators that make a tensor from a shape and a few numbers."""

from __future__ import annotations

import math
from collections.abc import Callable

from tvmscript_tx.analysis.arithmetic import SIZE_FACTS
from tvmscript_tx.ir import intrinsics
from tvmscript_tx.ir.dtype import BOOL, FLOAT32, FLOAT64, INT64, DType
from tvmscript_tx.ir.expr import FloatImm, Var
from tvmscript_tx.ir.relax_operator import OpPattern
from tvmscript_tx.ir.traversal import find
from tvmscript_tx.relax.convert import to_expr
from tvmscript_tx.relax.op.entry import Entry
from tvmscript_tx.relax.op.operands import Result, Shaped, TensorInfo
from tvmscript_tx.relax.op.parameters import Integer
from tvmscript_tx.relax.op.table import define, operator
from tvmscript_tx.tir.te.emitter import Emitter, Tensor, fill
from tvmscript_tx.tir.te.term import (
    ONE,
    ZERO,
    Index,
    Term,
    apply,
    as_index,
    insert_at,
    replace_at,
    select,
    size,
)


class Filled(Entry):
    op_pattern = OpPattern.ELEMWISE

    dtype: DType
    value: int

    def infer(self, shape: Shaped) -> Result:
        return shape.of(self.dtype)

    def lower(self, emit: Emitter, shape: Shaped) -> Tensor:
        return fill(self.value, self.dtype, shape.shape)


class FilledLike(Entry):
    op_pattern = OpPattern.ELEMWISE

    dtype: DType | None = None
    value: int

    def infer(self, x: TensorInfo) -> Result:
        return x.of(self.dtype or x.dtype)

    def lower(self, emit: Emitter, x: Tensor) -> Tensor:
        return fill(self.value, self.out_type, x.shape)


define("zeros", Filled, "A tensor of zeros.", value=0)
define("ones", Filled, "A tensor of ones.", value=1)
define("zeros_like", FilledLike, "Zeros in the shape of x.", value=0)
define("ones_like", FilledLike, "Ones in the shape of x.", value=1)


@operator("full")
class Full(Entry):
    """A tensor whose elements all equal a tensor without axes."""

    op_pattern = OpPattern.BROADCAST

    dtype: DType | None = None

    def infer(self, shape: Shaped, fill_value: TensorInfo) -> Result:
        self.require_rank(fill_value, 0, "fill_value")
        return shape.of(self.dtype or fill_value.dtype)

    def lower(self, emit: Emitter, shape: Shaped, fill_value: Tensor) -> Tensor:
        return emit.compute(self.name, shape.shape, lambda at: fill_value[()].astype(self.out_type))


@operator("full_like")
class FullLike(Entry):
    """`full` in the shape of x, and by default in its dtype."""

    op_pattern = OpPattern.ELEMWISE

    dtype: DType | None = None

    def infer(self, x: TensorInfo, fill_value: TensorInfo) -> Result:
        self.require_rank(fill_value, 0, "fill_value")
        return x.of(self.dtype or x.dtype)

    def lower(self, emit: Emitter, x: Tensor, fill_value: Tensor) -> Tensor:
        return emit.compute(self.name, x.shape, lambda at: fill_value[()].astype(self.out_type))


@operator("arange")
class Arange(Entry):
    """`start`, `start + step`, ... up to but not including `end`; given one number, from 0 to that."""

    op_pattern = OpPattern.INJECTIVE

    dtype: DType | None = None

    def complete(self, operands: dict[str, object]) -> None:
        if operands["end"] is None:
            operands["start"], operands["end"] = 0, operands["start"]
        if self.dtype is None:
            whole = all(to_expr(operands[name]).dtype.is_integer for name in ("start", "end", "step"))
            self.dtype = INT64 if whole else FLOAT32

    def infer(self, start: Term, end: Term | None = None, step: Term = ONE) -> Result:
        if end is None:
            start, end = ZERO, start
        self.require(step.ne(0), "`step` is zero")
        return TensorInfo([self._count(start, end, step)], self.dtype or INT64)

    def _count(self, start: Term, end: Term, step: Term) -> Term:
        if not any(each.dtype.is_float for each in (start, end, step)):
            count = range_length(size(start), size(end), size(step))
            # `arange(n)` has the size `n`, as scripts annotate it, and a negative `n` is refused.
            as_sizes = SIZE_FACTS.with_sizes(list(find(count.expr, Var)))
            return count if as_sizes.proves((count >= 0).expr) else count.max(0)
        first, last, stride = (each.astype(FLOAT64) for each in (start, end, step))
        numbers = [each.expr.value for each in (first, last, stride) if isinstance(each.expr, FloatImm)]
        if len(numbers) < 3:
            return size(apply(intrinsics.CEIL, (last - first) / stride)).max(0)
        if numbers[2] == 0 or not math.isfinite(steps := (numbers[1] - numbers[0]) / numbers[2]):
            raise self.wrong("the range has no end")
        return size(min(max(math.ceil(steps), 0), INT64.limits[1]))

    def lower(self, emit: Emitter, start: Term, end: Term | None = None, step: Term = ONE) -> Tensor:
        dtype = FLOAT64 if start.dtype.is_float or step.dtype.is_float else INT64
        first = (ZERO if end is None else start).astype(dtype)
        return emit.compute(
            self.name,
            self.out_shape,
            lambda at: (first + at[0].astype(dtype) * step.astype(dtype)).astype(self.out_type),
        )


def range_length(start: Term, stop: Term, step: Term) -> Term:
    """The length of Python's `range`, except that it may be negative where that is empty."""
    if start.value is not None and stop.value is not None and step.value:
        # The distance between two int64s need not be one.
        return size(min(max(-((start.value - stop.value) // step.value), 0), INT64.limits[1]))
    if step.value is not None and abs(step.value) < 2**31:  # The form in which TVM writes the size.
        return (stop - start if step.value > 0 else start - stop).ceildiv(abs(step.value))
    return select(step > 0, (stop - start - 1) // step.max(1), (stop - start + 1) // step.min(-1)) + 1


def _diagonal(entry: Entry, emit: Emitter, k: Term) -> Tensor:
    return emit.compute(entry.name, entry.out_shape, lambda at: (at[1] - at[0]).eq(k).astype(entry.out_type))


@operator("eye")
class Eye(Entry):
    """A matrix of `n` rows and `m` columns, with ones on the diagonal `k` places above the main one."""

    op_pattern = OpPattern.INJECTIVE

    dtype: DType = FLOAT32

    def complete(self, operands: dict[str, object]) -> None:
        if operands["m"] is None:
            operands["m"] = operands["n"]

    def infer(self, n: Integer, m: Integer | None = None, k: Integer = ZERO) -> Result:
        return TensorInfo((n, n if m is None else m), self.dtype)

    def lower(self, emit: Emitter, n: Term, m: Term | None = None, k: Term = ZERO) -> Tensor:
        return _diagonal(self, emit, k)


@operator("eye_like")
class EyeLike(Entry):
    """`eye` in the shape of the matrix x."""

    op_pattern = OpPattern.INJECTIVE

    dtype: DType | None = None

    def infer(self, x: TensorInfo, k: Integer = ZERO) -> Result:
        return TensorInfo(self.require_rank(x, 2, "x"), self.dtype or x.dtype)

    def lower(self, emit: Emitter, x: Tensor, k: Term = ZERO) -> Tensor:
        return _diagonal(self, emit, k)


class Triangle(Entry):
    op_pattern = OpPattern.INJECTIVE

    keeps: Callable[[Term, Term], Term]

    def infer(self, x: TensorInfo, k: Integer = ZERO) -> Result:
        if x.ndim in (0, 1):
            raise self.mismatch(f"`x` must have two axes or more, and its shape is {x}")
        return x

    def lower(self, emit: Emitter, x: Tensor, k: Term = ZERO) -> Tensor:
        return emit.compute(self.name, x.shape, lambda at: select(self.keeps(at[-1] - at[-2], k), x[at], 0))


define("tril", Triangle, "Zeroes what is above the diagonal `k` of the last two axes.", keeps=Term.__le__)
define("triu", Triangle, "Zeroes what is below the diagonal `k` of the last two axes.", keeps=Term.__ge__)


@operator("hamming_window")
class HammingWindow(Entry):
    """`alpha - beta * cos(2 pi i / period)`, whose period is the size, less one unless `periodic`."""

    op_pattern = OpPattern.INJECTIVE

    dtype: DType

    def infer(self, window_size: Integer, periodic: Term, alpha: Term, beta: Term) -> Result:
        result = TensorInfo([window_size], self.dtype)
        self.floats(result, "dtype")
        return result

    def lower(self, emit: Emitter, window_size: Term, periodic: Term, alpha: Term, beta: Term) -> Tensor:
        period = select(periodic.astype(BOOL), window_size, window_size - 1).astype(FLOAT64)

        def element(at: Index) -> Term:
            wave = apply(intrinsics.COS, at[0].astype(FLOAT64) * math.tau / period)
            value = alpha.astype(FLOAT64) - beta.astype(FLOAT64) * wave
            return select(window_size.eq(1), 1.0, value).astype(self.dtype)

        return emit.compute(self.name, self.out_shape, element)


@operator("one_hot")
class OneHot(Entry):
    """A new axis of length `depth`, with `on_value` at each index and `off_value` elsewhere."""

    op_pattern = OpPattern.INJECTIVE

    depth: int
    axis: int = -1

    def settle(self) -> None:
        self.at_least(1, depth=self.depth)

    def infer(self, indices: TensorInfo, on_value: Term, off_value: Term) -> Result:
        self.integers(indices)
        dtype = self.common_dtype(TensorInfo((), on_value.dtype), TensorInfo((), off_value.dtype))
        if indices.ndim < 0:
            return TensorInfo(None, dtype)
        return TensorInfo(
            insert_at(indices.shape, self.axis_of(self.axis, indices.ndim + 1), size(self.depth)), dtype
        )

    def lower(self, emit: Emitter, indices: Tensor, on_value: Term, off_value: Term) -> Tensor:
        axis = self.axis % (indices.ndim + 1)
        return emit.compute(
            self.name,
            self.out_shape,
            lambda at: select(as_index(indices[replace_at(at, axis)]).eq(at[axis]), on_value, off_value),
        )
