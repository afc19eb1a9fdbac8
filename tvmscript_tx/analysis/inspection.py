"""Questions that programs ask of TensorIR, with the signatures of `tvm.tir.analysis`."""

from __future__ import annotations

from collections.abc import Iterable

from tvmscript_tx.analysis.flops import count_flops
from tvmscript_tx.analysis.verify import verify, verify_module
from tvmscript_tx.diagnostics import Mistake, ScriptError
from tvmscript_tx.ir.expr import Var
from tvmscript_tx.ir.function import IRModule, PrimFunc
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.stmt import Stmt
from tvmscript_tx.ir.traversal import free_vars
from tvmscript_tx.ir.types import UNIT_TYPE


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


def estimate_tir_flops(stmt_or_mod: Stmt | IRModule) -> float:
    """The floating-point operations of a statement, or of one call of each kernel in a module."""
    if isinstance(stmt_or_mod, IRModule):
        kernels = (each for each in stmt_or_mod.functions.values() if isinstance(each, PrimFunc))
        counts = [count_flops(each, {}, stmt_or_mod) for each in kernels]
    else:
        counts = [count_flops(PrimFunc((), UNIT_TYPE, stmt_or_mod), {})]
    if None in counts:
        raise ValueError("the count depends on symbolic sizes or on data; `specialize` gives sizes values")
    return float(sum(filter(None, counts)))
