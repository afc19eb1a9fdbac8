"""`topi`'s reductions, scans, sorts and products."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from string import ascii_letters
from typing import Any

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.dtype import BOOL
from tvmscript_tx.relax.topi.elementwise import cast
from tvmscript_tx.relax.topi.library import name_function, run_operator
from tvmscript_tx.tir.te.tensor import Tensor


def _define_reduction(name: str, spelling: str) -> Callable[..., Any]:
    def apply(data: Tensor, axis: object = None, keepdims: bool = False) -> Any:
        is_logical = name != spelling and data.dtype != BOOL
        return run_operator(spelling, cast(data, BOOL) if is_logical else data, axis, keepdims)

    return name_function(name, apply)


def _define_search(name: str) -> Callable[..., Any]:
    def apply(data: Tensor, axis: object = None, keepdims: bool = False) -> Any:
        one = axis[0] if isinstance(axis, tuple | list) and len(axis) == 1 else axis
        return cast(run_operator(name, data, one, keepdims), "int32")

    return name_function(name, apply)


def _define_scan(name: str) -> Callable[..., Any]:
    def apply(data: Tensor, axis: object = None, dtype: object = None, exclusive: object = None) -> Any:
        return run_operator(name, data, axis, dtype or None, exclusive)

    return name_function(name, apply)


FUNCTIONS = {
    **{name: _define_reduction(name, name) for name in ("sum", "prod", "max", "min")},
    "all": _define_reduction("all", "min"),
    "any": _define_reduction("any", "max"),
    **{name: _define_search(name) for name in ("argmax", "argmin")},
    **{name: _define_scan(name) for name in ("cumsum", "cumprod")},
}


def collapse_sum(data: Tensor, target_shape: object) -> Any:
    return run_operator("collapse_sum_to", data, target_shape)


def sort(data: Tensor, axis: int = -1, is_ascend: bool = True) -> Any:
    return run_operator("sort", data, axis, not is_ascend)


def argsort(data: Tensor, *, axis: int = -1, is_ascend: bool = True, dtype: str = "float32") -> Any:
    return cast(run_operator("argsort", data, axis, not is_ascend, "int64"), dtype)


def topk(
    data: Tensor,
    k: int = 1,
    axis: int = -1,
    ret_type: str = "both",
    is_ascend: bool = False,
    dtype: str = "int64",
) -> Any:
    return run_operator("topk", data, k, axis, ret_type, not is_ascend, dtype)


def einsum(subscripts: str, *operand: Tensor) -> Any:
    return run_operator("einsum", operand, subscripts)


def contract(name: str, subscripts: str, *operands: Tensor, dtype: object = None) -> Any:
    """A sum of products in one block called `name`, of the operands converted to `dtype`."""
    wanted = dtype or operands[0].dtype
    converted = [each if each.dtype == wanted else cast(each, wanted) for each in operands]
    return run_operator("einsum", converted, subscripts, stages={"einsum": name})


def matmul(a: Tensor, b: Tensor, transp_a: bool = False, transp_b: bool = False) -> Any:
    return contract("T_matmul", f"{'ki' if transp_a else 'ik'},{'jk' if transp_b else 'kj'}->ij", a, b)


def tensordot(a: Tensor, b: Tensor, axes: int | Sequence[int | Sequence[int]]) -> Any:
    pairs = (range(a.ndim - axes, a.ndim), range(axes)) if isinstance(axes, int) else axes
    left, right = ([each] if isinstance(each, int) else each for each in pairs)
    if len(left) != len(right):
        raise Mistake("wrong-arguments", "`tensordot` sums over as many axes of `a` as of `b`")
    first, second = ascii_letters[: a.ndim], list(ascii_letters[a.ndim : a.ndim + b.ndim])
    for own, other in zip(left, right, strict=True):
        second[other] = first[own]
    labels = first + "".join(second)
    kept = "".join(label for label in labels if labels.count(label) == 1)
    return contract("T_tensordot", f"{first},{''.join(second)}->{kept}", a, b)
