"""Relax's operators as functions of `nn.Tensor`s. Most take a last argument `name`, for their result."""

from collections.abc import Callable
from typing import Any

from tvmscript_tx.nn.op import plain
from tvmscript_tx.nn.op.composite import (
    astype,
    conv1d,
    conv1d_transpose,
    conv2d,
    conv3d,
    empty,
    full,
    gelu,
    get_timestep_embedding,
    group_norm,
    interpolate,
    layer_norm,
    scaled_dot_product_attention,
    where,
)
from tvmscript_tx.nn.op.kernels import (
    debug_func,
    extern,
    print_,
    tensor_expr_op,
    tensor_ir_inplace_op,
    tensor_ir_op,
)
from tvmscript_tx.nn.op.sampling import (
    multinomial_from_uniform,
    renormalize_top_p_top_k_prob,
    sample_top_p_top_k_from_sorted_prob,
)
from tvmscript_tx.nn.tensor import IntExpr, Tensor, wrap_nested

__all__ = [
    "IntExpr", "Tensor", "astype", "conv1d", "conv1d_transpose", "conv2d", "conv3d", "debug_func", "empty",
    "extern", "full", "gelu", "get_timestep_embedding", "group_norm", "interpolate", "layer_norm",
    "multinomial_from_uniform", "print_", "renormalize_top_p_top_k_prob",
    "sample_top_p_top_k_from_sorted_prob", "scaled_dot_product_attention", "tensor_expr_op",
    "tensor_ir_inplace_op", "tensor_ir_op", "where", "wrap_nested",
]  # fmt: skip
__all__ += plain.SPELLINGS


def __getattr__(name: str) -> Callable[..., Any]:
    if name not in plain.SPELLINGS:
        advice = "`wrap_nested(relax.op.NAME(x._expr), name)` calls any operator of Relax"
        raise AttributeError(f"`nn.op` has no `{name}`; {advice}")
    return plain.wrap_operator(name)


def __dir__() -> list[str]:
    return __all__
