"""TVM's `topi`: operators on `te` tensors, each by the lowering of its Relax operator."""

from collections.abc import Callable
from typing import Any

from tvmscript_tx.relax.topi import elementwise, image, nn, reductions
from tvmscript_tx.relax.topi.elementwise import cast, clip, elemwise_sum, full, full_like, identity, where
from tvmscript_tx.relax.topi.reductions import argsort, collapse_sum, einsum, matmul, sort, tensordot, topk
from tvmscript_tx.relax.topi.transforms import (
    arange,
    broadcast_to,
    concatenate,
    expand_dims,
    flip,
    gather,
    one_hot,
    repeat,
    reshape,
    scatter_elements,
    split,
    squeeze,
    stack,
    strided_slice,
    take,
    tile,
    transpose,
    trilu,
)

_FAMILIES = elementwise.FUNCTIONS | reductions.FUNCTIONS

__all__ = [
    "arange", "argsort", "broadcast_to", "cast", "clip", "collapse_sum", "concatenate", "einsum",
    "elemwise_sum", "expand_dims", "flip", "full", "full_like", "gather", "identity", "image", "matmul", "nn",
    "one_hot", "repeat", "reshape", "scatter_elements", "sort", "split", "squeeze", "stack", "strided_slice",
    "take", "tensordot", "tile", "topk", "transpose", "trilu", "where",
]  # fmt: skip
__all__ += _FAMILIES


def __getattr__(name: str) -> Callable[..., Any]:
    if name not in _FAMILIES:
        raise AttributeError(f"`topi` has no `{name}`", name=name)
    return _FAMILIES[name]
