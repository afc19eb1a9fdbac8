"""The fully connected layer, which passes of 2022 match as one operator. Later TVM writes `R.linear`."""

from __future__ import annotations

from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.relax_operator import OpPattern
from tvmscript_tx.relax.op.entry import Entry
from tvmscript_tx.relax.op.operands import Result, TensorInfo
from tvmscript_tx.relax.op.table import operator
from tvmscript_tx.tir.te.emitter import Emitter, Tensor
from tvmscript_tx.tir.te.term import Index, Term, working_dtype


@operator("nn.dense")
class Dense(Entry):
    """The product of `data` and the transposed matrix `weight`, as in the Relax of 2022."""

    op_pattern = OpPattern.OUT_ELEMWISE_FUSABLE

    out_dtype: DType | None = None

    def infer(self, data: TensorInfo, weight: TensorInfo) -> Result:
        dtype = self.out_dtype or self.common_dtype(data, weight)
        units, inner = self.require_rank(weight, 2, "weight")
        if data.ndim == 0:
            raise self.mismatch("`data` needs an axis", "use `R.multiply` to scale")
        if data.ndim < 0:
            return TensorInfo(None, dtype)
        self.same(data.shape[-1], inner, "the last dimensions", data, weight)
        return TensorInfo((*data.shape[:-1], units), dtype)

    def lower(self, emit: Emitter, data: Tensor, weight: Tensor) -> Tensor:
        dtype = working_dtype(self.out_type)

        def term(at: Index, inner: Index) -> Term:
            return data[(*at[:-1], *inner)].astype(dtype) * weight[(at[-1], *inner)].astype(dtype)

        return emit.convert(emit.reduce(self.name, self.out_shape, data.shape[-1:], term), self.out_type)
