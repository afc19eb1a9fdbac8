"""`topi`'s operators that move elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvmscript_tx.ir.operands import as_expr
from tvmscript_tx.relax.topi.library import run_operator
from tvmscript_tx.tir.te.tensor import Tensor


def reshape(a: Tensor, newshape: object) -> Any:
    return run_operator("reshape", a, newshape)


def transpose(a: Tensor, axes: Sequence[int] | None = None) -> Any:
    return run_operator("permute_dims", a, axes)


def squeeze(a: Tensor, axis: object = None) -> Any:
    """Without `axis`, a symbolic size stays, even if it is 1 when the function runs."""
    units = [index for index, extent in enumerate(a.shape) if extent == 1]
    return run_operator("squeeze", a, units if axis is None else axis)


def expand_dims(a: Tensor, axis: int, num_newaxis: int = 1) -> Any:
    first = axis if axis >= 0 else axis - num_newaxis + 1
    return run_operator("expand_dims", a, list(range(first, first + num_newaxis)))


def broadcast_to(data: Tensor, shape: object) -> Any:
    return run_operator("broadcast_to", data, shape)


def concatenate(a_tuple: Sequence[Tensor], axis: int = 0) -> Any:
    return run_operator("concat", a_tuple, axis)


def stack(tensors: Sequence[Tensor], axis: int = 0) -> Any:
    return run_operator("stack", tensors, axis)


def split(ary: Tensor, indices_or_sections: object, axis: int = 0) -> Any:
    parts = run_operator("split", ary, indices_or_sections, axis)
    return parts if isinstance(parts, list) else [parts]


def strided_slice(
    a: Tensor,
    begin: Sequence[object],
    end: Sequence[object],
    strides: Sequence[object] | None = None,
    axes: Sequence[int] | None = None,
) -> Any:
    return run_operator("strided_slice", a, axes or list(range(len(begin))), begin, end, strides or None)


def take(a: Tensor, indices: Tensor, axis: int | None = None, *, mode: str = "fast") -> Any:
    return run_operator("take", reshape(a, [-1]) if axis is None else a, indices, axis or 0, mode)


def gather(data: Tensor, axis: int, indices: Tensor) -> Any:
    return run_operator("gather_elements", data, indices, axis)


def scatter_elements(
    data: Tensor, indices: Tensor, updates: Tensor, axis: int = 0, reduction: str = "update"
) -> Any:
    return run_operator("scatter_elements", data, indices, updates, axis, reduction)


def flip(a: Tensor, axis: int = 0) -> Any:
    return run_operator("flip", a, axis)


def tile(a: Tensor, reps: object) -> Any:
    return run_operator("tile", a, reps)


def repeat(a: Tensor, repeats: int, axis: int) -> Any:
    return run_operator("repeat", a, repeats, axis)


def trilu(data: Tensor, k: object, upper: bool) -> Any:
    return run_operator("triu" if upper else "tril", data, k)


def one_hot(indices: Tensor, on_value: Any, off_value: Any, depth: int, axis: int, dtype: object) -> Any:
    values = (as_expr(each).astype(dtype) for each in (on_value, off_value))
    return run_operator("one_hot", indices, *values, depth, axis)


def arange(start: object, stop: object = None, step: object = 1, dtype: object = "float32") -> Any:
    return run_operator("arange", start, stop, step, dtype)
