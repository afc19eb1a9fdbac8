"""Models written as Python classes, and traced into Relax. The names are those of `tvm.relax.frontend.nn`."""

from tvmscript_tx.nn import op, spec
from tvmscript_tx.nn.containers import ModuleDict, ModuleList, ParameterDict, ParameterList
from tvmscript_tx.nn.effects import Effect, IOEffect, KVCache
from tvmscript_tx.nn.layers import (
    GELU,
    Attention,
    Conv1D,
    Conv2D,
    Conv3D,
    ConvTranspose1D,
    Embedding,
    GroupNorm,
    Identity,
    LayerNorm,
    Linear,
    ReLU,
    RMSNorm,
    SiLU,
    TimestepEmbedding,
    Timesteps,
)
from tvmscript_tx.nn.module import Module
from tvmscript_tx.nn.mutator import Mutator
from tvmscript_tx.nn.subroutine import SubroutineMixin
from tvmscript_tx.nn.tensor import Object, Parameter, Tensor, get_default_dtype, set_default_dtype

__all__ = [
    "GELU", "Attention", "Conv1D", "Conv2D", "Conv3D", "ConvTranspose1D", "Effect", "Embedding", "GroupNorm",
    "IOEffect", "Identity", "KVCache", "LayerNorm", "Linear", "Module", "ModuleDict", "ModuleList", "Mutator",
    "Object", "Parameter", "ParameterDict", "ParameterList", "RMSNorm", "ReLU", "SiLU", "SubroutineMixin",
    "Tensor", "TimestepEmbedding", "Timesteps", "get_default_dtype", "op", "set_default_dtype", "spec",
]  # fmt: skip
