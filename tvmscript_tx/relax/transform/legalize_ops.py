"""Gives each operator a TensorIR kernel of its own, for people and passes to schedule and to fuse."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tvmscript_tx.ir.expr import Call, Expr
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.operators import Op
from tvmscript_tx.ir.relax import Constant, Function, ShapeExpr, ShapeType, TensorType
from tvmscript_tx.ir.types import PrimType, Type
from tvmscript_tx.passes import Pass, PassContext, module_pass
from tvmscript_tx.relax.block_builder import BlockBuilder
from tvmscript_tx.relax.expr_functor.expr_mutator import PyExprMutator
from tvmscript_tx.relax.op.lowering import definition_of
from tvmscript_tx.relax.op.tensor.arithmetic import Binary
from tvmscript_tx.relax.topi.library import inline, lower_to_tensors
from tvmscript_tx.relax.topi.names import name_kernel
from tvmscript_tx.relax.types import leaves, shape_values

Legalize = Callable[[BlockBuilder, Call], Expr]


def LegalizeOps(
    customize_legalize_map: Mapping[str, Legalize] | None = None,
    skip_ops: Iterable[str] | None = None,
    enable_warning: bool = False,
) -> Pass:
    """Replaces each tensor operator by a `call_tir`. Equal kernels are shared.

    Operators are named as in `"relax.add"`. One whose shapes are not known stays, and still runs.
    """
    custom, skipped = dict(customize_legalize_map or {}), set(skip_ops or ())

    def transform(module: IRModule, context: PassContext) -> IRModule:
        legalizer = _Legalizer(module, custom, skipped, enable_warning)
        for global_var, function in module.functions_items():
            if isinstance(function, Function):
                legalizer.builder_.update_func(global_var, legalizer.visit_expr(function))  # type: ignore[arg-type]
        return legalizer.builder_.get()

    return module_pass(transform, name="LegalizeOps")


class _Legalizer(PyExprMutator):
    def __init__(
        self, module: IRModule, custom: Mapping[str, Legalize], skipped: set[str], warns: bool
    ) -> None:
        super().__init__(module)
        self._custom, self._skipped, self._warns = custom, skipped, warns

    def visit_call_(self, op: Call) -> Expr:
        call = self.visit_expr_post_order(op)
        if not isinstance(call, Call) or not isinstance(call.op, Op) or call.op.name in self._skipped:
            return call
        name, definition = call.op.name, definition_of(call)
        if name not in self._custom and (definition is None or isinstance(call.ty, PrimType)):
            return call
        if all(map(_is_known, (call.ty, *(arg.ty for arg in call.args)))):
            if name in self._custom:
                return self._apply_custom(self._custom[name], call)
            if definition is not None and definition.method("lower"):
                return legalize_call(self.builder_, call)
        if self._warns:
            warnings.warn(f"`{name}` has no kernel for these operands, and stays as it is", stacklevel=1)
        return call

    def _apply_custom(self, legalize: Legalize, call: Call) -> Expr:
        """A rule may emit and give other operators, which are legalised in turn."""
        builder = self.builder_
        if builder.current_block_is_dataflow():
            builder._begin_dataflow_block()
        else:
            builder._begin_binding_block()
        result = builder.normalize(legalize(builder, call))
        for binding in builder._end_block().bindings:
            self.visit_binding(binding)
        return call if result is call else self.visit_expr(result)


def _is_known(ty: Type) -> bool:
    return all(
        shape_values(leaf) is not None and (isinstance(leaf, ShapeType) or leaf.dtype is not None)
        for leaf in leaves(ty)
        if isinstance(leaf, TensorType | ShapeType)
    ) and all(isinstance(leaf, TensorType | ShapeType | PrimType) for leaf in leaves(ty))


def legalize_call(builder: BlockBuilder, call: Call) -> Expr:
    """`call` of a library operator as a `call_tir` of the same type."""
    definition = definition_of(call)
    assert definition is not None
    args: list[object] = list(call.args)
    if issubclass(definition.cls, Binary):  # As in TVM, one scalar constant becomes part of the kernel.
        for position, arg in reversed(list(enumerate(call.args))):
            if isinstance(arg, Constant) and not arg.tensor_ty.ndim:
                args[position] = inline(arg)
                break

    def lower(*values: Any) -> object:
        pairs = zip(call.args, values, strict=True)
        return lower_to_tensors(
            call, [ShapeExpr(x) if isinstance(arg.ty, ShapeType) else x for arg, x in pairs]
        )

    made = builder.call_te(lower, *args, primfunc_name_hint=name_kernel(definition))
    return made.replace(ty_args=(call.ty,), ty=call.ty, span=call.span)
