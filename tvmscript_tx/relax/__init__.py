"""Relax for those who write passes: its nodes, its operators, `BlockBuilder`, and visitors and mutators.

The names are TVM's, so that a pass written for `tvm.relax` runs after a change of imports.
"""

from tvmscript_tx.diagnostics import Span
from tvmscript_tx.dialects.relax import overloads
from tvmscript_tx.dialects.relax.language.calls import (
    call_dps_packed,
    call_pure_packed,
    call_tir,
    call_tir_inplace,
)
from tvmscript_tx.dialects.relax.language.literals import const, prim_value
from tvmscript_tx.graph.block_builder import BlockBuilder
from tvmscript_tx.graph.functor import ExprFunctor, mutator, visitor
from tvmscript_tx.graph.mutator import PyExprMutator
from tvmscript_tx.graph.visitor import PyExprVisitor
from tvmscript_tx.ir.expr import Call, Expr, GlobalVar, StringImm, Var
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.operators import Op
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
from tvmscript_tx.relax import analysis, expr_functor, op
from tvmscript_tx.runtime.relax.packed import register_func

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
    "expr_functor",
    "mutator",
    "op",
    "prim_value",
    "register_func",
    "visitor",
]

overloads.install()
