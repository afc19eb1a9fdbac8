"""Contractions: matrix products and Einstein summation."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.relax_operator import OpPattern
from tvmscript_tx.relax.op.entry import Entry
from tvmscript_tx.relax.op.operands import Result, Shaped, TensorInfo
from tvmscript_tx.relax.op.registry import apply_operator
from tvmscript_tx.relax.op.table import operator, shorthand
from tvmscript_tx.tir.te.emitter import Emitter, Tensor, broadcast_index
from tvmscript_tx.tir.te.term import ONE, Index, Shape, Term, product_of, working_dtype


@operator("matmul")
class MatMul(Entry):
    """The matrix product, with NumPy's rules for vectors and for broadcasting the leading axes."""

    op_pattern = OpPattern.OUT_ELEMWISE_FUSABLE

    out_dtype: DType | None = None

    def infer(self, x1: TensorInfo, x2: TensorInfo) -> Result:
        dtype = self.out_dtype or self.common_dtype(x1, x2)
        if 0 in (x1.ndim, x2.ndim):
            raise self.mismatch(
                f"the shapes are {x1} and {x2}, and each needs an axis", "use `R.multiply` to scale"
            )
        if x1.ndim < 0 or x2.ndim < 0:
            return TensorInfo(None, dtype)
        self.same(x1.shape[-1], x2.shape[max(x2.ndim - 2, 0)], "the inner dimensions", x1, x2)
        batch = self.broadcast(Shaped(x1.shape[:-2]), Shaped(x2.shape[:-2]))
        return TensorInfo((*batch.shape, *x1.shape[-2:-1], *x2.shape[1:][-1:]), dtype)

    def lower(self, emit: Emitter, x1: Tensor, x2: Tensor) -> Tensor:
        batch = self.out_shape[: max(x1.ndim, x2.ndim, 2) - 2]
        dtype = working_dtype(self.out_type)

        def term(at: Index, inner: Index) -> Term:
            first, second = (broadcast_index(at[: len(batch)], batch, x.shape[:-2]) for x in (x1, x2))
            row = (at[len(batch)],) if x1.ndim > 1 else ()
            column = (at[-1],) if x2.ndim > 1 else ()
            return x1[(*first, *row, *inner)].astype(dtype) * x2[(*second, *inner, *column)].astype(dtype)

        return emit.convert(emit.reduce(self.name, self.out_shape, x1.shape[-1:], term), self.out_type)


@shorthand("linear")
def linear(data: Expr, weight: Expr, bias: Expr | None = None, out_dtype: str | None = None) -> Expr:
    """The product of `data` and the transposed `weight`, plus `bias`."""
    result = apply_operator("matmul", data, apply_operator("permute_dims", weight), out_dtype=out_dtype)
    return result if bias is None else apply_operator("add", result, bias)


@operator("outer")
class Outer(Entry):
    """The product of each element of one vector with each of another."""

    op_pattern = OpPattern.BROADCAST

    def infer(self, x1: TensorInfo, x2: TensorInfo) -> Result:
        return TensorInfo(
            (*self.require_rank(x1, 1, "x1"), *self.require_rank(x2, 1, "x2")), self.common_dtype(x1, x2)
        )

    def lower(self, emit: Emitter, x1: Tensor, x2: Tensor) -> Tensor:
        return emit.compute(self.name, self.out_shape, lambda at: x1[at[0]] * x2[at[1]])


Labels = list[str]


@operator("einsum")
class Einsum(Entry):
    """A sum of products in Einstein's notation, as NumPy reads it."""

    op_pattern = OpPattern.OUT_ELEMWISE_FUSABLE

    subscripts: str

    def infer(self, operands: Sequence[TensorInfo]) -> Result:
        dtype = self.common_dtype(*operands) if operands else None
        if any(x.ndim < 0 for x in operands):
            return TensorInfo(None, dtype)
        inputs, output = self._labels([x.ndim for x in operands])
        sizes = self._sizes(inputs, [x.shape for x in operands])
        return TensorInfo((sizes[label] for label in output), dtype)

    def lower(self, emit: Emitter, operands: Sequence[Tensor]) -> Tensor:
        inputs, output = self._labels([x.ndim for x in operands])
        sizes = self._sizes(inputs, [x.shape for x in operands])
        summed = [label for label in sizes if label not in output]

        def term(at: Index, over: Index) -> Term:
            index = dict(zip(output + summed, at + over, strict=True))
            return product_of(
                x.broadcast_at([index[label] for label in labels], [sizes[label] for label in labels]).widen()
                for x, labels in zip(operands, inputs, strict=True)
            )

        result = emit.reduce(self.name, self.out_shape, [sizes[label] for label in summed], term)
        return emit.convert(result, self.out_type)

    def _labels(self, ranks: Sequence[int]) -> tuple[list[Labels], Labels]:
        """The labels of each operand's axes, and of the result's. Those of `...` count from the end."""
        left, arrow, right = self.subscripts.replace(" ", "").partition("->")
        parts = left.split(",")
        if len(parts) != len(ranks):
            raise self.wrong(
                f"{self.subscripts!r} describes {len(parts)} operand(s), and there are {len(ranks)}"
            )
        inputs = [
            self._expand(part, rank - len(part.replace("...", "")))
            for part, rank in zip(parts, ranks, strict=True)
        ]
        for part, labels, rank in zip(parts, inputs, ranks, strict=True):
            if len(labels) != rank:
                raise self.mismatch(f"{part!r} does not describe an operand of rank {rank}")
        used = [label for labels in inputs for label in labels]
        if not arrow:
            right = "..." + "".join(
                sorted(label for label in used if label.isalpha() and used.count(label) == 1)
            )
        output = self._expand(right, len({label for label in used if not label.isalpha()}))
        if len(set(output)) != len(output) or not set(output) <= set(used):
            raise self.wrong(f"each label of the result {right!r} must be an operand's, and be there once")
        return inputs, output

    def _expand(self, part: str, elided: int) -> Labels:
        before, dots, after = part.partition("...")
        if not all(label.isascii() and label.isalpha() for label in before + after):
            raise self.wrong(f"{part!r} must be letters, with at most one `...`")
        return [*before, *map(str, range(-elided if dots else 0, 0)), *after]

    def _sizes(self, inputs: Sequence[Labels], shapes: Sequence[Shape]) -> dict[str, Term]:
        sizes: dict[str, Term] = {}
        for labels, shape in zip(inputs, shapes, strict=True):
            for label, extent in zip(labels, shape, strict=True):
                known = sizes.get(label, ONE)
                if label.isalpha() and not {known.value, extent.value} & {1, None}:
                    self.same(known, extent, f"the sizes of `{label}`", *map(Shaped, shapes))
                (sizes[label],) = self.broadcast(Shaped([known]), Shaped([extent])).shape
        return sizes
