"""The operators of the language that Python runs, and the packed functions of TVM's virtual machine."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.expr import Call, Var
from tvmscript_tx.ir.packed import dtype_code
from tvmscript_tx.ir.relax import TensorType
from tvmscript_tx.relax.op.language.run_time import formatted
from tvmscript_tx.relax.op.lowering import numpy_function
from tvmscript_tx.relax.op.overloading import apply_operator
from tvmscript_tx.runtime.relax.values import Array, ShapeValue, allocate, copied, numpy_dtype

_BYTE = np.dtype(np.uint8)


def truth(condition: object) -> bool:
    if isinstance(condition, np.ndarray) and condition.size != 1:
        raise ValueError(f"a condition is a single value, but this has the shape {condition.shape}")
    if not isinstance(condition, np.ndarray | int):
        raise TypeError(f"a condition is a bool, but this is {condition!r}")
    return bool(condition)


def _print(text: str, *values: object) -> tuple[()]:
    print(formatted(text, values))
    return ()


def _assert(condition: object, text: str, *values: object) -> tuple[()]:
    if not truth(condition):
        raise AssertionError(formatted(text, values) or "Assertion Failed")
    return ()


def _tensor_to_shape(vector: Array) -> ShapeValue:
    if vector.ndim != 1 or vector.dtype.kind not in "iu":
        raise TypeError(
            f"a shape is made from a vector of integers, not from {vector.dtype} of shape {vector.shape}"
        )
    return ShapeValue(vector.tolist())


def _storage(shape: ShapeValue, element_size: int = 1) -> Array:
    return allocate((math.prod(shape) * element_size,), _BYTE)


def _placed(memory: Array, offset: int, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Array:
    if offset < 0 or min(shape, default=0) < 0 or offset + math.prod(shape) * dtype.itemsize > memory.nbytes:
        raise ValueError(
            f"{dtype} of shape {tuple(shape)} does not fit at byte {offset} of {memory.nbytes} bytes"
        )
    return np.ndarray(shape, dtype, memory.reshape(-1).view(_BYTE), offset)


def _in_storage(storage: Array, offset: int, shape: ShapeValue, dtype: str, device: int) -> Array:
    return _placed(storage, offset, shape, numpy_dtype(DType(dtype)))


def _view(data: Array, shape: object, dtype: object, offset: object) -> Array:
    """An operand that the script leaves out is an empty tuple."""
    return _placed(
        data,
        offset if isinstance(offset, int) else 0,
        shape if isinstance(shape, ShapeValue) else data.shape,
        numpy_dtype(DType(dtype)) if isinstance(dtype, str) and dtype != "void" else data.dtype,
    )


def _checked_axis(x: Array, axis: int) -> int:
    if not 0 <= axis < x.ndim:
        raise IndexError(f"a tensor of rank {x.ndim} has no axis {axis}")
    return axis


def _of_tensor(function: Callable[..., object]) -> Callable[..., object]:
    """`function`, refusing a first operand that is no tensor, as one of type `R.Any` may be."""

    def checked(x: object, *others: object) -> object:
        if not isinstance(x, np.ndarray):
            raise Mistake("type-mismatch", f"expected a tensor, but found a value of type {type(x).__name__}")
        return function(x, *others)

    return checked


_ON_TENSORS: dict[str, Callable[..., object]] = {
    "shape_of": lambda x: ShapeValue(x.shape),
    "tensor_to_shape": _tensor_to_shape,
    "memory.view": _view,
    "inspect.tensor_ndim": lambda x: x.ndim,
    "inspect.tensor_shape_i": lambda x, axis: x.shape[_checked_axis(x, axis)],
    "inspect.tensor_stride_i": lambda x, axis: math.prod(x.shape[_checked_axis(x, axis) + 1 :]),
    "inspect.tensor_dtype_code": lambda x: dtype_code(DType(x.dtype.name)) & 0xFF,
    "inspect.tensor_dtype_bits": lambda x: 8 * x.itemsize,
    "inspect.tensor_dtype_lanes": lambda x: 1,
    # NumPy moves an array's pointer, and keeps no offset.
    **dict.fromkeys(("inspect.tensor_byte_offset", "inspect.tensor_elem_offset"), lambda x: 0),
}

PRIMITIVES: dict[str, Callable[..., object]] = {
    **{name: _of_tensor(function) for name, function in _ON_TENSORS.items()},
    "print": _print,
    "assert_op": _assert,
    "null_value": lambda: None,
    "shape_to_tensor": lambda shape: np.array(shape, np.int64),
    "builtin.alloc_tensor": lambda shape, dtype, device, scope: allocate(shape, numpy_dtype(DType(dtype))),
    "memory.alloc_storage": lambda size, device, scope, dtype: _storage(size),
    "vm.alloc_storage": lambda shape, device, dtype, scope: _storage(shape, DType(dtype).bytes),
    **dict.fromkeys(("memory.alloc_tensor", "vm.alloc_tensor"), _in_storage),
    **dict.fromkeys(("memory.kill_storage", "memory.kill_tensor", "vm.kill_object"), lambda value: ()),
}


def _numpy_operator(spelling: str) -> Callable[..., object]:
    """The packed function that TVM lowers an operator to: it takes the tensor, and then the attributes."""

    def run(x: Array, *attributes: object) -> object:
        call = apply_operator(spelling, Var("x", TensorType()), *attributes)
        assert isinstance(call, Call)
        return numpy_function(call)(x)

    return run


BUILTINS: dict[str, Callable[..., object]] = {
    "vm.builtin.copy": lambda value: copied(value) if isinstance(value, np.ndarray) else value,
    "vm.builtin.reshape": lambda x, shape: x.reshape(shape),
    "vm.builtin.shape_of": PRIMITIVES["shape_of"],
    "vm.builtin.tensor_to_shape": PRIMITIVES["tensor_to_shape"],
    "relax.run.unique": _numpy_operator("unique"),
    "relax.run.nonzero": _numpy_operator("nonzero"),
    "relax.run.print": _print,
    "relax.run.assert_op": _assert,
    "relax.run.shape_to_tensor": PRIMITIVES["shape_to_tensor"],
}
