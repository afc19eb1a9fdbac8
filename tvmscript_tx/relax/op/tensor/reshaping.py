"""Operators that give the same elements, in the same order, another shape. Their results are views."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx.ir.build import constant
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.relax import ShapeExpr, TensorType
from tvmscript_tx.ir.relax_operator import OpPattern, Trait
from tvmscript_tx.relax.convert import to_shape
from tvmscript_tx.relax.op.entry import Entry, Ints
from tvmscript_tx.relax.op.operands import (
    Result,
    Shaped,
    TensorInfo,
    shape_info,
    tensor_info,
    unknown_shape,
    unknown_size,
)
from tvmscript_tx.relax.op.table import operator
from tvmscript_tx.tir.te.emitter import Emitter, Tensor
from tvmscript_tx.tir.te.term import ONE, Term, is_equal, merge_axes, product, replace_at, without


class View(Entry):
    op_pattern = OpPattern.INJECTIVE
    traits = Trait.VIEW

    def lower(self, emit: Emitter, x: Tensor, *others: Shaped) -> Tensor:
        return emit.view(x, self.out_shape)


def _is_empty(shape: Sequence[Term]) -> bool:
    return any(extent.value == 0 for extent in shape)


@operator("reshape")
class Reshape(View):
    """The same elements in another shape. A size of -1 is what remains, and a literal 0 the operand's."""

    def complete(self, operands: dict[str, object]) -> None:
        x, shape = operands["x"], to_shape(operands["shape"])
        if isinstance(x, Expr) and isinstance(x.ty, TensorType) and isinstance(shape, ShapeExpr):
            resolved = self._resolve(tensor_info(x.ty), shape_info(shape), shape)
            # A size that has come out as 0 must not be read as a copy when the call is read again.
            written = resolved.of(None).to_type().shape or shape
            again = self._resolve(tensor_info(x.ty), resolved, written)
            if all(map(is_equal, resolved.shape, again.shape)):
                operands["shape"] = written

    def infer(self, x: TensorInfo, shape: Shaped) -> Result:
        target = self._resolve(x, shape, self.written[1] if self.written else None)
        if x.ndim >= 0 and target.ndim >= 0:
            self.same(product(x.shape), product(target.shape), "the numbers of elements", x, target)
        return target.of(x.dtype)

    def _resolve(self, x: TensorInfo, shape: Shaped, written: Expr | None) -> Shaped:
        """Only a 0 that the call itself writes is a copy: one that a variable holds is a size."""
        values = [extent.value for extent in shape.shape] if shape.ndim >= 0 else []
        literals = written.values if isinstance(written, ShapeExpr) else ()
        zeros = {axis for axis, each in enumerate(literals) if constant(each) == 0}
        values = [None if value == 0 and axis not in zeros else value for axis, value in enumerate(values)]
        special = [value for value in values if value is not None and value <= 0]
        if not special:
            return shape
        if min(special) < -1 or special.count(-1) > 1:
            raise self.wrong(f"{shape} is not a shape", "one size may be -1, and no other negative")
        if x.ndim < 0:
            return Shaped(unknown_shape(shape.ndim))
        sizes = [
            x.shape[axis] if values[axis] == 0 and axis < x.ndim else extent
            for axis, extent in enumerate(shape.shape)
        ]
        if -1 in special:
            axis = values.index(-1)
            sizes[axis] = self._infer_remainder(x, replace_at(sizes, axis), shape)
        elif _is_empty(x.shape) and not _is_empty(sizes):
            return shape  # The copies cannot be meant, so a 0 is itself.
        return Shaped(sizes)

    def _infer_remainder(self, x: TensorInfo, given: Sequence[Term], shape: Shaped) -> Term:
        factors, divisors = list(x.shape), []
        for extent in given:
            twin = next((factor for factor in factors if is_equal(factor, extent)), None)
            if twin is None:
                divisors.append(extent)
            else:
                factors.remove(twin)
        count, divisor = product(factors), product(divisors)
        if divisor.value == 0 or (count % divisor).value:
            raise self.mismatch(f"the {product(x.shape)} elements of {x} cannot have the shape {shape}")
        return count // divisor


@operator("flatten")
class Flatten(View):
    """All the elements as a vector."""

    def infer(self, x: TensorInfo) -> Result:
        return x.with_shape([product(x.shape) if x.ndim >= 0 else unknown_size()])


@operator("expand_dims")
class ExpandDims(View):
    """Inserts axes of length one, at these positions of the result."""

    axis: Ints

    def infer(self, x: TensorInfo) -> Result:
        if x.ndim < 0:
            return x.with_shape(None)
        axes = self.axes_of(self.axis, x.ndim + len(self.axis))
        return x.with_shape(merge_axes(x.shape, axes, [ONE] * len(axes)))


@operator("squeeze")
class Squeeze(View):
    """Removes those of the given axes, or of all the axes, that have length one."""

    axis: Ints | None = None

    def infer(self, x: TensorInfo) -> Result:
        if x.ndim < 0:
            return x.with_shape(None)
        axes = self.axes_of(self.axis, x.ndim)
        symbolic = [x.shape[axis] for axis in axes if x.shape[axis].value is None]
        if self.axis is None and symbolic:
            if self.lowering:
                problem = f"the rank of the result depends on whether {symbolic[0]} is 1"
                raise self.wrong(problem, "say which axes to remove with `axis=`", "not-constant")
            return x.with_shape(None)
        for extent in symbolic:
            self.require(extent.eq(1), "an axis of length ", extent, " cannot be removed")
        return x.with_shape(without(x.shape, [axis for axis in axes if x.shape[axis].value in (1, None)]))


@operator("size")
class Size(Entry):
    """The number of elements, as an int64 tensor without axes."""

    @staticmethod
    def respell(args: list[object], keywords: dict[str, object]) -> None:
        if "expr" in keywords:  # TVM's name.
            args.append(keywords.pop("expr"))

    def infer(self, x: TensorInfo) -> Result:
        return TensorInfo((), INT64)

    def lower(self, emit: Emitter, x: Tensor) -> Tensor:
        return Tensor(product(x.shape).expr)
