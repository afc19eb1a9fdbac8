"""Calls a Relax function that is one native function. It needs no IR, so it can come from a cache."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.runtime.jit import NativeFunction
from tvmscript_tx.runtime.relax.overwriting import separate_arguments
from tvmscript_tx.runtime.relax.values import Array, allocate_bytes, as_array, copy_array, numpy_dtype

_ONLY_ARRAYS = {np.ndarray}
_LARGEST_REUSED = 32 << 20  # Bytes.


class CallPlan(NamedTuple):
    """What a caller does around the native function, which takes the arguments and then the new results."""

    source: str
    """Python that defines `find_shapes(args)` and `gather(arrays)`; see `relax.lowering.call_plan`."""
    dtypes: tuple[str, ...]
    """Of the new results."""
    overwritten: tuple[int, ...]
    """The positions of the arguments that it changes in place."""
    returned: tuple[int, ...]
    """The positions of the arguments that are also results."""


class DirectFunction:
    """`load_careful` compiles the version for empty reductions. `check` raises if an argument is wrong."""

    def __init__(
        self,
        name: str,
        plan: CallPlan,
        native: NativeFunction,
        load_careful: Callable[[], NativeFunction],
        check: Callable[[Sequence[object]], object],
    ) -> None:
        self.__name__, self._plan, self._native, self._check = name, plan, native, check
        self._load_careful = cache(load_careful)
        names: dict[str, Any] = {}
        exec(plan.source, names)
        self._find_shapes, self._gather = names["find_shapes"], names["gather"]
        self._allocators = [_make_allocator(numpy_dtype(DType(each))) for each in plan.dtypes]

    def __call__(self, *args: object, may_share: bool = False) -> object:
        """With `may_share`, a result that is an argument, as that of an in-place call is, is not copied."""
        plan = self._plan
        try:
            arrays: list[Any] = [*args] if {*map(type, args)} == _ONLY_ARRAYS else [*map(as_array, args)]
            shapes, has_empty_axis = self._find_shapes(*arrays)
            if plan.overwritten:
                separate_arguments(arrays, plan.overwritten)
            arrays += [allocate(shape) for allocate, shape in zip(self._allocators, shapes)]  # noqa: B905
            (self._load_careful() if has_empty_axis else self._native)(*arrays)
        except Exception as error:
            failure = error
        else:
            for position in () if may_share else plan.returned:
                arrays[position] = copy_array(arrays[position])
            return self._gather(arrays)
        try:
            self._check(args)  # If an argument is at fault, this says so in the function's own terms.
            raise failure
        finally:
            del failure  # Its traceback holds this frame, and so the arrays.

    def __repr__(self) -> str:
        return f"<Relax function {self.__name__}>"


def _count_unshared_references() -> int:
    memory = np.empty(1)
    return sys.getrefcount(memory)


_UNSHARED = _count_unshared_references()


def _make_allocator(dtype: np.dtype[np.generic]) -> Callable[[tuple[int, ...]], Array]:
    """Makes the arrays of one result, in the memory of an earlier one if the caller has dropped that.

    New memory is slow to touch: the C library hands large blocks back to the system. Two blocks are kept,
    as a result is often the next call's argument.
    """
    itemsize, ndarray, prod, getrefcount = dtype.itemsize, np.ndarray, math.prod, sys.getrefcount
    blocks: list[tuple[Array, int, int]] = []

    def allocate(shape: tuple[int, ...]) -> Array:
        size = prod(shape) * itemsize
        try:
            memory, offset, capacity = blocks.pop(0)  # No other thread has it until it is put back.
        except IndexError:
            pass
        else:
            if getrefcount(memory) == _UNSHARED:
                if size <= capacity <= 2 * size:
                    array = ndarray(shape, dtype, memory, offset)
                    blocks.append((memory, offset, capacity))
                    return array
            elif not blocks:
                blocks.append((memory, offset, capacity))
        capacity = size + size // 8 if size <= _LARGEST_REUSED else size  # A cache of keys grows.
        memory, offset = allocate_bytes(capacity)
        array = ndarray(shape, dtype, memory, offset)
        if size <= _LARGEST_REUSED and len(blocks) < 2:
            blocks.append((memory, offset, capacity))
        return array

    return allocate
