"""`R`: the names of a Relax script, in every generation's spelling.

Besides those in `__all__`, each operator is here by its name: `R.add`, `R.nn.relu`, `R.call_tir`.
"""

from __future__ import annotations

import builtins as _builtins  # `R.str` hides the type.
import sys as _sys

from tvmscript_tx.builder.failures import OurFramesHidden as _OurFramesHidden
from tvmscript_tx.builder.failures import missing_member as _missing_member
from tvmscript_tx.dialects.relax.hooks import BUILDER as builder
from tvmscript_tx.dialects.relax.places import cpu, cuda, device, device_mesh
from tvmscript_tx.dialects.relax.statements import (
    dataflow,
    emit_te,
    func_attr,
    function,
    macro,
    match_cast,
    output,
)
from tvmscript_tx.dialects.relax.types import Any, Callable, DTensor, Prim, Shape, String, Tensor, Tuple
from tvmscript_tx.dialects.relax.values import for_scripts as _for_scripts
from tvmscript_tx.registry import constexpr
from tvmscript_tx.relax.op.registry import Namespace as _Namespace

__all__ = [
    "Any",
    "Callable",
    "DTensor",
    "Object",
    "Prim",
    "Shape",
    "String",
    "Tensor",
    "Tuple",
    "builder",
    "constexpr",
    "cpu",
    "cuda",
    "dataflow",
    "device",
    "device_mesh",
    "dist",
    "emit_te",
    "func_attr",
    "function",
    "macro",
    "match_cast",
    "output",
]

builder.namespace = _sys.modules[__name__]
Object = Any
dist = _Namespace("R.dist", "dist", _for_scripts, {"DTensor": DTensor, "device_mesh": device_mesh})
_OPERATORS = _Namespace("R", "", _for_scripts)


def __getattr__(name: _builtins.str) -> object:
    try:
        return getattr(_OPERATORS, name)
    except AttributeError:
        with _OurFramesHidden():
            raise _missing_member(__name__, name) from None


def __dir__() -> list[_builtins.str]:
    return sorted({*__all__, *dir(_OPERATORS)})
