"""A walk over Relax, in the order that it runs, for subclasses to hook into."""

from __future__ import annotations

from collections.abc import Iterable

from tvmscript_tx.diagnostics import Span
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
from tvmscript_tx.ir.traversal import Steps, children
from tvmscript_tx.relax.expr_functor.dispatch import call_stepwise, method_name, stepwise
from tvmscript_tx.relax.types import expressions_in


class PyExprVisitor:
    """Visits every part of an expression. An override that wants the parts visited calls `super()`."""

    @stepwise
    def visit_expr(self, expr: Expr) -> Steps[None]:
        yield call_stepwise(getattr(self, method_name("expression", expr)), expr)

    @stepwise
    def visit_binding(self, binding: Binding) -> Steps[None]:
        yield call_stepwise(getattr(self, method_name("binding", binding)), binding)

    @stepwise
    def visit_binding_block(self, block: BindingBlock) -> Steps[None]:
        yield call_stepwise(getattr(self, method_name("block", block)), block)

    def visit_var_def(self, var: Var) -> None:
        """Called where a variable is defined; `visit_var_` is called where it is used."""
        getattr(self, method_name("variable", var))(var)

    def visit_span(self, span: Span) -> None:
        """Called with the position of each expression and definition that has one."""

    def _visit_position(self, node: Node) -> None:
        if node.span is not None:
            self.visit_span(node.span)

    def _visit_parts(self, whole: Node, parts: Iterable[Expr]) -> Steps[None]:
        self._visit_position(whole)
        for part in parts:
            yield call_stepwise(self.visit_expr, part)

    # Leaves

    def visit_constant_(self, op: Constant) -> None:
        self._visit_position(op)

    def visit_var_(self, op: Var) -> None:
        self._visit_position(op)

    def visit_dataflow_var_(self, op: DataflowVar) -> None:
        """The use of a dataflow variable comes here, and not to `visit_var_`."""
        self._visit_position(op)

    def visit_global_var_(self, op: GlobalVar) -> None:
        self._visit_position(op)

    def visit_extern_func_(self, op: ExternFunc) -> None:
        self._visit_position(op)

    def visit_op_(self, op: Op) -> None:
        self._visit_position(op)

    def visit_string_imm_(self, op: StringImm) -> None:
        self._visit_position(op)

    def visit_data_type_imm_(self, op: DataTypeImm) -> None:
        self._visit_position(op)

    def visit_var_def_(self, var: Var) -> None:
        self._visit_position(var)

    def visit_dataflow_var_def_(self, var: DataflowVar) -> None:
        """Unless overridden, the definition of a dataflow variable goes to `visit_var_def_` too."""
        self.visit_var_def_(var)

    # Expressions with parts

    @stepwise
    def visit_tuple_(self, op: Tuple) -> Steps[None]:
        return self._visit_parts(op, op.fields)

    @stepwise
    def visit_tuple_getitem_(self, op: TupleGetItem) -> Steps[None]:
        return self._visit_parts(op, [op.tuple_value])

    @stepwise
    def visit_shape_expr_(self, op: ShapeExpr) -> Steps[None]:
        return self._visit_parts(op, op.values)

    @stepwise
    def visit_call_(self, op: Call) -> Steps[None]:
        stated = [each for ty in op.ty_args for each in expressions_in(ty)]
        return self._visit_parts(op, [op.op, *stated, *op.args])

    @stepwise
    def visit_if_(self, op: If) -> Steps[None]:
        return self._visit_parts(op, [op.cond, op.true_branch, op.false_branch])

    @stepwise
    def visit_expr_fallback_(self, op: Expr) -> Steps[None]:
        """Scalar arithmetic, and any other expression without a method of its own."""
        return self._visit_parts(op, [each for each in children(op) if isinstance(each, Expr)])

    @stepwise
    def visit_function_(self, op: Function) -> Steps[None]:
        self._visit_position(op)
        for param in op.params:
            self.visit_var_def(param)
        yield call_stepwise(self.visit_expr, op.body)

    @stepwise
    def visit_seq_expr_(self, op: SeqExpr) -> Steps[None]:
        self._visit_position(op)
        for block in op.blocks:
            yield call_stepwise(self.visit_binding_block, block)
        yield call_stepwise(self.visit_expr, op.body)

    # Bindings and blocks

    @stepwise
    def visit_var_binding_(self, binding: VarBinding) -> Steps[None]:
        yield call_stepwise(self.visit_expr, binding.value)
        self.visit_var_def(binding.var)

    @stepwise
    def visit_match_cast_(self, binding: MatchCast) -> Steps[None]:
        for part in (binding.value, *expressions_in(binding.ty)):
            yield call_stepwise(self.visit_expr, part)
        self.visit_var_def(binding.var)

    @stepwise
    def visit_binding_block_(self, block: BindingBlock) -> Steps[None]:
        for binding in block.bindings:
            yield call_stepwise(self.visit_binding, binding)

    @stepwise
    def visit_dataflow_block_(self, block: DataflowBlock) -> Steps[None]:
        for binding in block.bindings:
            yield call_stepwise(self.visit_binding, binding)
