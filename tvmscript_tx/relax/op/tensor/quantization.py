"""Conversion between floats and scaled integers, with one scale in all or one for each slice of an axis."""

from __future__ import annotations

from tvmscript_tx.ir import intrinsics
from tvmscript_tx.ir.dtype import FLOAT32, FLOAT_FORMATS, INT32, INT64, DType
from tvmscript_tx.ir.relax_operator import OpPattern
from tvmscript_tx.relax.op.entry import Entry
from tvmscript_tx.relax.op.operands import Result, TensorInfo
from tvmscript_tx.relax.op.table import operator
from tvmscript_tx.relax.op.tensor.arithmetic import saturate
from tvmscript_tx.tir.te.emitter import Emitter, Tensor
from tvmscript_tx.tir.te.term import Index, Term, apply, product


class Scaled(Entry):
    op_pattern = OpPattern.BROADCAST

    axis: int = -1
    out_dtype: DType

    def infer(self, data: TensorInfo, scale: TensorInfo, zero_point: TensorInfo) -> Result:
        self.floats(scale, "scale")
        for name, each in ("scale", scale), ("zero_point", zero_point):
            if data.ndim >= 0 and each.ndim >= 0 and product(each.shape).value != 1:
                self.require_shape(each, [data.shape[self.axis_of(self.axis, data.ndim)]], name)
        return data.of(self.out_dtype)

    def lower(self, emit: Emitter, data: Tensor, scale: Tensor, zero_point: Tensor) -> Tensor:
        def of_slice(x: Tensor, at: Index) -> Term:
            return x[[0] * x.ndim] if product(x.shape).value == 1 else x[at[self.axis]]

        def element(at: Index) -> Term:
            value = self.convert(data[at], of_slice(scale, at).widen(), of_slice(zero_point, at))
            if self.out_dtype.is_float and self.out_dtype.bits < 32:
                largest = FLOAT_FORMATS[self.out_dtype].largest
                value = value.clamp(-largest, largest)
            return saturate(value, self.out_dtype)

        return emit.compute(self.name, data.shape, element)

    def convert(self, value: Term, scale: Term, zero_point: Term) -> Term:
        raise NotImplementedError


@operator("quantize")
class Quantize(Scaled):
    """`round(data / scale) + zero_point`, limited to the range of `out_dtype`."""

    out_dtype: DType = DType("int8")

    def convert(self, value: Term, scale: Term, zero_point: Term) -> Term:
        scaled = value.astype(scale.dtype) / scale
        rounded = scaled if self.out_dtype.is_float else apply(intrinsics.ROUND, scaled)
        return rounded + zero_point.astype(scale.dtype)


@operator("dequantize")
class Dequantize(Scaled):
    """`(data - zero_point) * scale`."""

    out_dtype: DType = FLOAT32

    def convert(self, value: Term, scale: Term, zero_point: Term) -> Term:
        whole = INT32 if max(value.dtype.bits, zero_point.dtype.bits) < 32 else INT64
        exact = scale.dtype if value.dtype.is_float or zero_point.dtype.is_float else whole
        return (value.astype(exact) - zero_point.astype(exact)).astype(scale.dtype) * scale
