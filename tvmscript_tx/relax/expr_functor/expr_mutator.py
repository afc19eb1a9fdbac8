"""A rewrite of Relax, in the order that it runs, for subclasses to hook into."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar, cast

from tvmscript_tx.diagnostics import Span
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.expr import Call, Expr, GlobalVar, StringImm, Var
from tvmscript_tx.ir.function import IRModule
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
    as_sequence,
)
from tvmscript_tx.ir.relax_operator import is_computation
from tvmscript_tx.ir.traversal import Steps, children, substitute, trampoline, with_children
from tvmscript_tx.ir.types import MISSING_TYPE, MissingType, Type
from tvmscript_tx.relax.block_builder import BlockBuilder, normaliser_of
from tvmscript_tx.relax.expr_functor.dispatch import call_stepwise, method_name, stepwise
from tvmscript_tx.relax.inference import result_type
from tvmscript_tx.relax.normaliser import Normaliser
from tvmscript_tx.relax.relations import Fit, fit
from tvmscript_tx.relax.types import expressions_in

if TYPE_CHECKING:
    from typing_extensions import Self

_Var = TypeVar("_Var", bound=Var)


class PyExprMutator:
    """Rebuilds an expression from what its methods return, in normal form and with its types inferred anew.

    What does not change comes back as the same object. New bindings go to `builder_.emit`.
    """

    def __init__(self, mod: IRModule | None = None) -> None:
        self.builder_ = BlockBuilder(mod)
        self._remapped: dict[Var, Var] = {}

    def __new__(cls, *args: object, **keywords: object) -> Self:
        # Passes written for TVM need not call `super().__init__()`.
        self = super().__new__(cls)
        PyExprMutator.__init__(self)
        return self

    @property
    def _normaliser(self) -> Normaliser:
        return normaliser_of(self.builder_)

    @stepwise
    def visit_expr(self, expr: Expr) -> Steps[Expr]:
        name = method_name("expression", expr)
        result = yield call_stepwise(getattr(self, name), expr)
        if not isinstance(result, Expr):
            raise TypeError(f"`{name}` must return an expression, not {type(result).__name__}")
        if result is not expr and result.span is None and expr.span is not None and type(result) is Call:
            result = result.replace(span=expr.span)  # So that a later error still has a line.
        return self._normaliser.normalize(result)

    def visit_expr_post_order(self, expr: Expr) -> Expr:
        """`expr` with its parts rewritten, whatever this class does with `expr` itself."""
        default = getattr(PyExprMutator, method_name("expression", expr))
        return self._normaliser.normalize(default(self, expr))

    @stepwise
    def visit_binding(self, binding: Binding) -> Steps[None]:
        """Emit what takes the binding's place."""
        yield call_stepwise(getattr(self, method_name("binding", binding)), binding)

    @stepwise
    def visit_binding_block(self, block: BindingBlock) -> Steps[BindingBlock]:
        result: BindingBlock = yield call_stepwise(getattr(self, method_name("block", block)), block)
        return result

    def visit_var_def(self, var: Var) -> Var:
        """Called where a variable is defined; its uses then stand for the result."""
        result: Var = getattr(self, method_name("variable", var))(var)
        return result

    def visit_span(self, span: Span) -> Span:
        """A mutator keeps positions as they are, and never calls this."""
        raise NotImplementedError("a mutator does not rewrite positions")

    # What a pass can ask

    def set_var_remap(self, old_var: Var, new_var: Var) -> None:
        """Make the later uses of `old_var` use `new_var`."""
        self._remapped[old_var] = new_var

    def get_var_remap(self, var: Var) -> Var | None:
        """The variable that has replaced `var`, if one has."""
        return self._remapped.get(var)

    def lookup_binding(self, var: Var) -> Expr | None:
        """The rewritten value of a variable; None for a parameter or a `match_cast`."""
        if (value := self._normaliser.lookup_binding(var)) is not None:
            return value
        return self._normaliser.lookup_binding(self._remapped.get(var, var))

    def with_type(self, var: _Var, ty: Type) -> _Var:
        """`var` if that has the type `ty`, and otherwise a new variable of its name that has."""
        return var if var.ty is ty or structural_equal(var.ty, ty) else var.replace(ty=ty)

    def visit_with_new_scope(self, expr: Expr, params: Sequence[Var] | None = None) -> Expr:
        """`expr` rewritten as a `SeqExpr` that keeps the bindings emitted meanwhile to itself."""
        return trampoline(self._in_new_scope(expr, params))

    def _in_new_scope(self, expr: Expr, params: Sequence[Var] | None = None) -> Steps[SeqExpr]:
        normaliser = self._normaliser
        normaliser.begin_scope(params)
        normaliser.begin_scope()
        normaliser.begin_block()
        result = yield call_stepwise(self.visit_expr, expr)
        inner = as_sequence(normaliser.normalize(result))
        body = normaliser.normalize_argument(inner.body)
        sequence = normaliser.end_sequence([normaliser.end_block(), *inner.blocks], body, inner)
        normaliser.end_scope()
        return sequence

    def _visit_all(self, parts: Iterable[Expr]) -> Steps[tuple[Expr, ...]]:
        results = []
        for part in parts:
            results.append((yield call_stepwise(self.visit_expr, part)))
        return tuple(results)

    def _visit_type(self, ty: Type) -> Type:
        visited = ((old, self.visit_expr(old)) for old in expressions_in(ty))
        return substitute(ty, {old: new for old, new in visited if new is not old})

    # Leaves

    def visit_constant_(self, op: Constant) -> Expr:
        return op

    def visit_var_(self, op: Var) -> Expr:
        return self._remapped.get(op, op)

    def visit_dataflow_var_(self, op: DataflowVar) -> Expr:
        """The use of a dataflow variable comes here, and not to `visit_var_`."""
        return self._remapped.get(op, op)

    def visit_global_var_(self, op: GlobalVar) -> Expr:
        return op

    def visit_extern_func_(self, op: ExternFunc) -> Expr:
        return op

    def visit_op_(self, op: Op) -> Expr:
        return op

    def visit_string_imm_(self, op: StringImm) -> Expr:
        return op

    def visit_data_type_imm_(self, op: DataTypeImm) -> Expr:
        return op

    def visit_var_def_(self, var: Var) -> Var:
        return self.with_type(var, self._visit_type(var.ty))

    def visit_dataflow_var_def_(self, var: DataflowVar) -> Var:
        """Unless overridden, the definition of a dataflow variable goes to `visit_var_def_` too."""
        result = self.visit_var_def_(var)
        return (
            result
            if isinstance(result, DataflowVar)
            else DataflowVar(result.name, result.ty, span=result.span)
        )

    # Expressions with parts

    @stepwise
    def visit_tuple_(self, op: Tuple) -> Steps[Expr]:
        fields = yield from self._visit_all(op.fields)
        return op if fields == op.fields else op.replace(fields=fields)

    @stepwise
    def visit_tuple_getitem_(self, op: TupleGetItem) -> Steps[Expr]:
        whole = yield call_stepwise(self.visit_expr, op.tuple_value)
        return op if whole is op.tuple_value else op.replace(tuple_value=whole)

    @stepwise
    def visit_shape_expr_(self, op: ShapeExpr) -> Steps[Expr]:
        values = yield from self._visit_all(op.values)
        return op if values == op.values else op.replace(values=values)

    @stepwise
    def visit_call_(self, op: Call) -> Steps[Expr]:
        callee = yield call_stepwise(self.visit_expr, op.op)
        ty_args = tuple(map(self._visit_type, op.ty_args))
        args = yield from self._visit_all(op.args)
        if (callee, ty_args, args) == (op.op, op.ty_args, op.args):
            return op
        return op.replace(
            op=callee, args=args, ty_args=ty_args, ty=MISSING_TYPE if is_computation(op) else op.ty
        )

    @stepwise
    def visit_if_(self, op: If) -> Steps[Expr]:
        cond = yield call_stepwise(self.visit_expr, op.cond)
        first = yield self._in_new_scope(op.true_branch)
        second = yield self._in_new_scope(op.false_branch)
        is_same = (cond, first, second) == (op.cond, op.true_branch, op.false_branch)
        return op if is_same else If(cond, first, second, span=op.span)

    @stepwise
    def visit_expr_fallback_(self, op: Expr) -> Steps[Expr]:
        """Scalar arithmetic, and any other expression without a method of its own."""
        parts = [each for each in children(op) if isinstance(each, Expr)]
        results = yield from self._visit_all(parts)
        changes: dict[Node, Node] = dict(zip(parts, results, strict=True))
        return cast(Expr, with_children(op, lambda part: changes.get(part, part)))

    @stepwise
    def visit_function_(self, op: Function) -> Steps[Expr]:
        params = tuple(self._redefine(param, self.visit_var_def(param)) for param in op.params)
        body = yield self._in_new_scope(op.body, params)
        if (params, body) == (op.params, op.body):
            return op
        stated = op.ret_ty if params == op.params else self._visit_type(op.ret_ty)
        # A result that the pass has changed on purpose overrules the old annotation.
        still_holds = fit(stated, body.ty) >= Fit.UNKNOWN
        ret_ty = result_type(params, body.ty, stated if still_holds else None)
        return op.replace(params=params, body=body, ret_ty=ret_ty)

    @stepwise
    def visit_seq_expr_(self, op: SeqExpr) -> Steps[Expr]:
        self._normaliser.begin_scope()
        blocks = []
        for block in op.blocks:
            blocks.append((yield call_stepwise(self.visit_binding_block, block)))
        self._normaliser.begin_block()
        body = yield call_stepwise(self.visit_expr, op.body)
        body = self._normaliser.normalize_argument(body)
        blocks.append(self._normaliser.end_block())
        self._normaliser.end_scope()
        blocks = [block for block in blocks if block.bindings]
        return (
            op
            if (tuple(blocks), body) == (op.blocks, op.body)
            else SeqExpr(tuple(blocks), body, span=op.span)
        )

    # Bindings and blocks

    def _redefine(self, old: Var, new: Var) -> Var:
        if new is not old:
            self._remapped[old] = new
        return new

    @stepwise
    def visit_var_binding_(self, binding: VarBinding) -> Steps[None]:
        value = yield call_stepwise(self.visit_expr, binding.value)
        normalize = (
            self._normaliser.normalize_argument if isinstance(value, SeqExpr) else self._normaliser.normalize
        )
        value = normalize(value)
        var = self.visit_var_def(binding.var)
        if (var, value) == (binding.var, binding.value):
            self._normaliser.emit_normalized(binding)
            return
        # An annotation that says more than inference can still holds, if the inferred type has not changed.
        says_more = type(var.ty) is not MissingType and fit(var.ty, value.ty) is not Fit.ALWAYS
        if not (says_more and structural_equal(value.ty, binding.value.ty)):
            var = self.with_type(var, value.ty)
        if isinstance(value, Function) and var is not binding.var:
            value = substitute(value, {binding.var: var})  # It may call itself.
        self._normaliser.emit_normalized(binding.replace(var=self._redefine(binding.var, var), value=value))

    @stepwise
    def visit_match_cast_(self, binding: MatchCast) -> Steps[None]:
        value = self._normaliser.normalize_argument((yield call_stepwise(self.visit_expr, binding.value)))
        ty = self._visit_type(binding.ty)
        var = self._redefine(binding.var, self.with_type(self.visit_var_def(binding.var), ty))
        is_same = (var, value, ty) == (binding.var, binding.value, binding.ty)
        self._normaliser.emit_normalized(binding if is_same else binding.replace(var=var, value=value, ty=ty))

    @stepwise
    def visit_binding_block_(self, block: BindingBlock) -> Steps[BindingBlock]:
        return self._visit_bindings(block)

    @stepwise
    def visit_dataflow_block_(self, block: DataflowBlock) -> Steps[BindingBlock]:
        return self._visit_bindings(block)

    def _visit_bindings(self, block: BindingBlock) -> Steps[BindingBlock]:
        self._normaliser.begin_block(isinstance(block, DataflowBlock))
        for binding in block.bindings:
            yield call_stepwise(self.visit_binding, binding)
        rebuilt = self._normaliser.end_block()
        return block if rebuilt.bindings == block.bindings else block.replace(bindings=rebuilt.bindings)
