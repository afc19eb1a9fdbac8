"""The checks and the symbolic sizes of a function that TVM has lowered for its virtual machine.

The heap is an int64 tensor with a slot for each size. A `message` is TVM's note of what is checked.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tvmscript_tx.ir.dtype import VOID, DType
from tvmscript_tx.relax.interpreter import ShapeValue
from tvmscript_tx.relax.shape_heap import EQUALS, EQUALS_SLOT, LITERAL, SKIP, SLOT, STORE
from tvmscript_tx.runtime.relax.values import Array, our_dtype


def _describe(value: object) -> str:
    return "a tensor" if isinstance(value, np.ndarray) else f"a value of type {type(value).__name__}"


def _expect(value: object, holds: bool, wanted: str, message: str) -> None:
    if not holds:
        raise TypeError(f"{message}expected {wanted}, but got {_describe(value)}")


def _check_rank(found: int, rank: int, message: str) -> None:
    if rank not in (-1, found):
        raise ValueError(f"{message}expected {rank} dimensions, but got {found}")


def _check_slot(heap: Array | None, slot: int) -> Array:
    if not isinstance(heap, np.ndarray) or not 0 <= slot < heap.size:
        raise IndexError(f"the heap of sizes has no slot {slot}")
    return heap


def make_prim_value(heap: Array | None, code: int, operand: int) -> int:
    if code not in (LITERAL, SLOT):
        raise ValueError(f"no size is made by the code {code}")
    return operand if code == LITERAL else int(_check_slot(heap, operand)[operand])


def make_shape(heap: Array | None, rank: int, *pairs: int) -> ShapeValue:
    return ShapeValue(make_prim_value(heap, pairs[2 * axis], pairs[2 * axis + 1]) for axis in range(rank))


def _match_size(size: int, heap: Array | None, code: int, operand: int, subject: str) -> None:
    if code == STORE:
        _check_slot(heap, operand)[operand] = size
    elif code in (EQUALS, EQUALS_SLOT):
        if size != (expected := make_prim_value(heap, LITERAL if code == EQUALS else SLOT, operand)):
            raise ValueError(f"{subject} is {size}, where {expected} is expected")
    elif code != SKIP:
        raise ValueError(f"no size is matched by the code {code}")


def match_prim_value(value: int, heap: Array | None, code: int, operand: int, message: str = "") -> None:
    _match_size(value, heap, code, operand, f"{message}the value")


def match_shape(value: Any, heap: Array | None, rank: int, *rest: Any) -> None:
    message = "".join(rest[2 * rank :])
    _expect(value, isinstance(value, np.ndarray | tuple), "a tensor or a shape", message)
    shape = value.shape if isinstance(value, np.ndarray) else value
    _check_rank(len(shape), rank, message)
    for axis, size in enumerate(shape):
        _match_size(size, heap, rest[2 * axis], rest[2 * axis + 1], f"{message}shape[{axis}]")


def check_tensor_info(value: Any, rank: int, *rest: str | None) -> None:
    """The dtype before the message may be left out."""
    message, dtype = rest[-1] or "", DType(rest[0] or VOID) if rest[1:] else VOID
    _expect(value, isinstance(value, np.ndarray), "a tensor", message)
    _check_rank(value.ndim, rank, message)
    if dtype is not VOID and our_dtype(value.dtype) is not dtype:
        raise TypeError(f"{message}expected a tensor of {dtype}, but got one of {value.dtype}")


def check_shape_info(value: Any, rank: int, message: str = "") -> None:
    _expect(value, isinstance(value, tuple) and all(type(size) is int for size in value), "a shape", message)
    _check_rank(len(value), rank, message)


def check_tuple_info(value: object, length: int, message: str = "") -> None:
    _expect(value, isinstance(value, tuple) and len(value) == length, f"a tuple of {length}", message)


def check_prim_value_info(value: object, dtype: str, message: str = "") -> None:
    _expect(value, isinstance(value, int | float if DType(dtype).is_float else int), dtype, message)


def check_func_info(value: object, message: str = "") -> None:
    _expect(value, callable(value), "a function", message)


SHAPE_BUILTINS: dict[str, Callable[..., object]] = {
    "vm.builtin.alloc_shape_heap": lambda machine, slots: np.zeros(slots, np.int64),
    "vm.builtin.make_prim_value": make_prim_value,
    "vm.builtin.make_shape": make_shape,
    "vm.builtin.match_prim_value": match_prim_value,
    "vm.builtin.match_shape": match_shape,
    "vm.builtin.check_tensor_info": check_tensor_info,
    "vm.builtin.check_shape_info": check_shape_info,
    "vm.builtin.check_tuple_info": check_tuple_info,
    "vm.builtin.check_prim_value_info": check_prim_value_info,
    "vm.builtin.check_func_info": check_func_info,
}
