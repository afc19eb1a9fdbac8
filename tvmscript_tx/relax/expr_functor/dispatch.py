"""Dispatch on the class of a Relax node, and the means to do so at any depth."""

from __future__ import annotations

from collections.abc import Callable
from functools import update_wrapper
from types import MethodType
from typing import Generic, TypeVar

from tvmscript_tx.ir.expr import Call, Expr, GlobalVar, StringImm, Var
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.operators import Op
from tvmscript_tx.ir.relax import (
    Binding,
    BindingBlock,
    Constant,
    DataflowBlock,
    DataflowVar,
    DataTypeImm,
    ExternFunc,
    Function,
    If,
    MatchCast,
    SeqExpr,
    ShapeExpr,
    Tuple,
    TupleGetItem,
    VarBinding,
)
from tvmscript_tx.ir.traversal import Steps, trampoline

_Self = TypeVar("_Self")
_Node = TypeVar("_Node")
_Result = TypeVar("_Result")
_Class = TypeVar("_Class", bound=type)

_METHODS: dict[str, dict[type, str]] = {
    "expression": {
        Constant: "visit_constant_",
        Tuple: "visit_tuple_",
        DataflowVar: "visit_dataflow_var_",
        Var: "visit_var_",
        ShapeExpr: "visit_shape_expr_",
        ExternFunc: "visit_extern_func_",
        GlobalVar: "visit_global_var_",
        Function: "visit_function_",
        Call: "visit_call_",
        SeqExpr: "visit_seq_expr_",
        If: "visit_if_",
        Op: "visit_op_",
        TupleGetItem: "visit_tuple_getitem_",
        StringImm: "visit_string_imm_",
        DataTypeImm: "visit_data_type_imm_",
        Expr: "visit_expr_fallback_",
    },
    "binding": {VarBinding: "visit_var_binding_", MatchCast: "visit_match_cast_"},
    "block": {DataflowBlock: "visit_dataflow_block_", BindingBlock: "visit_binding_block_"},
    "variable": {DataflowVar: "visit_dataflow_var_def_", Var: "visit_var_def_"},
}


def method_name(role: str, node: object) -> str:
    """The method that takes `node` as an expression, a binding, a block or a variable."""
    for base in type(node).__mro__:
        if base in _METHODS[role]:
            return _METHODS[role][base]
    raise TypeError(f"Invalid type: expected a Relax {role}, not {type(node).__name__}")


_STEPS: dict[object, Callable[..., Steps[object]]] = {}


def stepwise(steps: Callable[[_Self, _Node], Steps[_Result]]) -> Callable[[_Self, _Node], _Result]:
    """An ordinary method from one that makes its calls with `yield call_stepwise(...)`.

    Such methods call each other on an explicit stack, so only a subclass's own methods use Python's.
    """

    def method(self: _Self, node: _Node) -> _Result:
        return trampoline(steps(self, node))

    _STEPS[update_wrapper(method, steps)] = steps
    return method


def call_stepwise(method: Callable[[_Node], object], node: _Node) -> Steps[object]:
    """The steps of `method(node)`."""
    if isinstance(method, MethodType) and (steps := _STEPS.get(method.__func__)):
        return steps(method.__self__, node)
    return _at_once(method, node)


def _at_once(method: Callable[[_Node], object], node: _Node) -> Steps[object]:
    yield from ()
    return method(node)


def visitor(cls: _Class) -> _Class:
    """Marks a subclass of `PyExprVisitor`. It works unmarked too; `cls._cls` is the class itself."""
    setattr(cls, "_cls", cls)  # noqa: B010
    return cls


def mutator(cls: _Class) -> _Class:
    """Marks a subclass of `PyExprMutator`. It works unmarked too; `cls._cls` is the class itself."""
    return visitor(cls)


class ExprFunctor(Generic[_Result]):
    """Dispatches each node to the method for its class. A subclass defines those that it will meet."""

    def visit_expr(self, expr: Expr) -> _Result:
        """Call the method for this class of expression; `visit_expr_fallback_` for scalar arithmetic."""
        return self._dispatch("expression", expr)

    def visit_binding(self, binding: Binding) -> _Result:
        return self._dispatch("binding", binding)

    def visit_binding_block(self, block: BindingBlock) -> _Result:
        return self._dispatch("block", block)

    def visit_var_def(self, var: Var) -> _Result:
        return self._dispatch("variable", var)

    def _dispatch(self, role: str, node: Node) -> _Result:
        method: Callable[[Node], _Result] = getattr(self, method_name(role, node))
        return method(node)

    def _refuse_unhandled(self, op: Node) -> _Result:
        raise NotImplementedError(f"{type(self).__name__} has no method for a {type(op).__name__}")

    visit_constant_ = visit_tuple_ = visit_dataflow_var_ = visit_var_ = visit_shape_expr_ = _refuse_unhandled
    visit_extern_func_ = visit_global_var_ = visit_function_ = visit_call_ = visit_seq_expr_ = (
        _refuse_unhandled
    )
    visit_if_ = visit_op_ = visit_tuple_getitem_ = visit_string_imm_ = visit_data_type_imm_ = (
        _refuse_unhandled
    )
    visit_expr_fallback_ = visit_var_binding_ = visit_match_cast_ = _refuse_unhandled
    visit_binding_block_ = visit_dataflow_block_ = visit_var_def_ = visit_dataflow_var_def_ = (
        _refuse_unhandled
    )
