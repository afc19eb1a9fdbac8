"""Operators that read what a tensor says of itself at run time: `x.ndim`, `x.shape[0]`, and so on."""

from __future__ import annotations

from collections.abc import Callable

from tvmscript_tx.ir.build import constant
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.expr import Call
from tvmscript_tx.ir.relax import TensorType
from tvmscript_tx.ir.types import PrimType, Type
from tvmscript_tx.relax.convert import to_expr, to_size
from tvmscript_tx.relax.op.language.table import Parts, operator, require, wrong


def _scalar_type(dtype: str) -> Callable[[Call], Type]:
    def infer(call: Call) -> Type:
        require(call, 0, TensorType, "a tensor")
        ndim = getattr(call.args[0].ty, "ndim", -1)
        for axis in map(constant, call.args[1:]):
            if axis is not None and (axis < 0 or 0 <= ndim <= axis):
                raise wrong(call, f"is asked for axis {axis} of {call.args[0].ty!r}")
        return PrimType(DType(dtype))

    return infer


def _field(tensor: object) -> Parts:
    """That field of the tensor's DLPack descriptor."""
    return Parts([to_expr(tensor)])


def _field_of_axis(tensor: object, axis: object) -> Parts:
    """That field of the tensor's DLPack descriptor, for one axis."""
    return Parts([to_expr(tensor), to_size(axis)])


_FIELDS = {
    "dtype_code": "uint8",
    "dtype_bits": "uint8",
    "dtype_lanes": "uint16",
    "ndim": "int32",
    "byte_offset": "uint64",
    "elem_offset": "uint64",
}
for _name, _dtype in _FIELDS.items():
    operator(f"inspect.tensor_{_name}", _scalar_type(_dtype))(_field)
for _name in ("shape_i", "stride_i"):
    operator(f"inspect.tensor_{_name}", _scalar_type("int64"))(_field_of_axis)
