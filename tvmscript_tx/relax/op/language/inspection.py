"""Operators that read what a tensor says of itself at run time: `x.ndim`, `x.shape[0]`, and so on."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from tvmscript_tx.ir.build import constant
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.expr import Call
from tvmscript_tx.ir.packed import dtype_code
from tvmscript_tx.ir.relax import TensorType
from tvmscript_tx.ir.relax_operator import Trait
from tvmscript_tx.ir.types import PrimType, Type
from tvmscript_tx.relax.convert import to_expr, to_size
from tvmscript_tx.relax.interpreter import CallSite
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


def _run_field(read: Callable[[Any], int], site: CallSite, tensor: object) -> int:
    return read(site.interpreter.expect_tensor(tensor))


def _sizes_from(site: CallSite, tensor: object, axis: object) -> tuple[Any, ...]:
    run = site.interpreter
    sizes, first = tuple(run.shape_of(run.expect_tensor(tensor))), run.to_integer(axis)
    if not 0 <= first < len(sizes):
        raise run.fail(IndexError(f"a tensor of rank {len(sizes)} has no axis {first}"))
    return sizes[first:]


_FIELDS: dict[str, tuple[str, Callable[[Any], int]]] = {
    "dtype_code": ("uint8", lambda array: dtype_code(DType(array.dtype.name)) & 0xFF),
    "dtype_bits": ("uint8", lambda array: 8 * array.itemsize),
    "dtype_lanes": ("uint16", lambda array: 1),
    "ndim": ("int32", lambda array: array.ndim),
    # NumPy moves an array's pointer, and keeps no offset.
    "byte_offset": ("uint64", lambda array: 0),
    "elem_offset": ("uint64", lambda array: 0),
}
for _name, (_dtype, _read) in _FIELDS.items():
    operator(
        f"inspect.tensor_{_name}",
        _scalar_type(_dtype),
        run=partial(_run_field, _read),
        traits=Trait.INTERPRETED,
    )(_field)
operator("inspect.tensor_shape_i", _scalar_type("int64"), run=lambda *args: _sizes_from(*args)[0])(
    _field_of_axis
)
operator(
    "inspect.tensor_stride_i",
    _scalar_type("int64"),
    run=lambda *args: math.prod(_sizes_from(*args)[1:]),
    traits=Trait.INTERPRETED,
)(_field_of_axis)
