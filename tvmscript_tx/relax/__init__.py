"""Relax for those who write passes: its nodes, its operators, `BlockBuilder`, and visitors and mutators.

The names are TVM's, so that a pass written for `tvm.relax` runs after a change of imports.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from tvmscript_tx.diagnostics import Span
from tvmscript_tx.ir.expr import Call, Expr, GlobalVar, StringImm, Var
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.operators import Op, define_on_demand
from tvmscript_tx.ir.overloading import MEANINGS
from tvmscript_tx.ir.relax import (
    AnyType,
    Binding,
    BindingBlock,
    Constant,
    DataflowBlock,
    DataflowVar,
    DataTypeImm,
    DeviceMesh,
    DTensorType,
    ExternFunc,
    Function,
    If,
    MatchCast,
    PackedFuncType,
    SeqExpr,
    ShapeExpr,
    ShapeType,
    TensorType,
    Tuple,
    TupleGetItem,
    VarBinding,
    VDevice,
)
from tvmscript_tx.ir.types import FuncType, PrimType, TupleType, Type
from tvmscript_tx.relax.packed import register_func

if TYPE_CHECKING:
    from tvmscript_tx.relax import analysis, dpl, expr_functor, op, transform
    from tvmscript_tx.relax.block_builder import BlockBuilder
    from tvmscript_tx.relax.expr_functor import ExprFunctor, PyExprMutator, PyExprVisitor, mutator, visitor
    from tvmscript_tx.relax.op.language.calls import (
        call_dps_packed,
        call_pure_packed,
        call_tir,
        call_tir_inplace,
    )
    from tvmscript_tx.relax.op.language.literals import const, prim_value

__all__ = [
    "AnyType",
    "Binding",
    "BindingBlock",
    "BlockBuilder",
    "Call",
    "Constant",
    "DTensorType",
    "DataTypeImm",
    "DataflowBlock",
    "DataflowVar",
    "DeviceMesh",
    "Expr",
    "ExprFunctor",
    "ExternFunc",
    "FuncType",
    "Function",
    "GlobalVar",
    "IRModule",
    "If",
    "MatchCast",
    "Op",
    "PackedFuncType",
    "PrimType",
    "PyExprMutator",
    "PyExprVisitor",
    "SeqExpr",
    "ShapeExpr",
    "ShapeType",
    "Span",
    "StringImm",
    "TensorType",
    "Tuple",
    "TupleGetItem",
    "TupleType",
    "Type",
    "VDevice",
    "Var",
    "VarBinding",
    "analysis",
    "call_dps_packed",
    "call_pure_packed",
    "call_tir",
    "call_tir_inplace",
    "const",
    "dpl",
    "expr_functor",
    "mutator",
    "op",
    "prim_value",
    "register_func",
    "transform",
    "visitor",
]

_HOMES = {
    "op": ("call_dps_packed", "call_pure_packed", "call_tir", "call_tir_inplace", "const", "prim_value"),
    "block_builder": ("BlockBuilder",),
    "expr_functor": ("ExprFunctor", "PyExprMutator", "PyExprVisitor", "mutator", "visitor"),
}
"""The modules of the names that load on first use. Any other in `__all__` is itself a module."""


def _apply_overload(name: str, *operands: object) -> object:
    from tvmscript_tx.relax import relations, substitution
    from tvmscript_tx.relax.op.overloading import apply_overload

    if name in ("bind_params", "bind_symbolic_vars", "is_base_of"):  # The methods of nodes.
        return getattr(relations if name == "is_base_of" else substitution, name)(*operands)
    return apply_overload(name, *operands)


def _apply_to_tensors(name: str, *operands: object) -> object:
    from tvmscript_tx.relax import topi

    return getattr(topi, name)(*operands)


def _define_operators() -> None:
    from tvmscript_tx.relax.op.registry import list_spellings

    list_spellings()


MEANINGS["relax"], MEANINGS["te"] = _apply_overload, _apply_to_tensors
define_on_demand("relax", _define_operators)


def __getattr__(name: str) -> object:
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = value = getattr(import_module(f"{__name__}.{home}"), name)
            return value
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")


def __dir__() -> list[str]:
    return __all__
