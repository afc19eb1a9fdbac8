"""Questions that programs ask of TensorIR, with the signatures of `tvm.tir.analysis`."""

from __future__ import annotations

from collections.abc import Iterable

from tvmscript_tx.analysis.verify import verify, verify_module
from tvmscript_tx.diagnostics import Mistake, ScriptError
from tvmscript_tx.ir.expr import Var
from tvmscript_tx.ir.function import IRModule, PrimFunc
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.traversal import free_vars


def undefined_vars(node: Node, defs: Iterable[Var] | None = None) -> list[Var]:
    """The variables and buffers that `node` uses, and neither it nor `defs` defines."""
    defined = set(defs or ())
    return [var for var in free_vars(node) if var not in defined]


def verify_well_formed(obj: PrimFunc | IRModule, assert_mode: bool = True) -> bool:
    """Whether the TensorIR in `obj` is valid. With `assert_mode`, what is not raises."""
    try:
        if isinstance(obj, IRModule):
            verify_module(obj)
        else:
            verify(obj)
    except (Mistake, ScriptError):
        if assert_mode:
            raise
        return False
    return True
