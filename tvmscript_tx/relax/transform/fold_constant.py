"""Computes at compile time what depends on no argument."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping

import tvmscript_tx
from tvmscript_tx.ir import build
from tvmscript_tx.ir.expr import Call, Expr, IntImm, Var
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.relax import (
    BindingBlock,
    Constant,
    Function,
    SeqExpr,
    TensorType,
    Tuple,
    TupleGetItem,
    VarBinding,
)
from tvmscript_tx.ir.relax_operator import Trait, has_trait
from tvmscript_tx.ir.traversal import find, walk
from tvmscript_tx.passes import Pass, PassContext
from tvmscript_tx.relax.analysis.dead_code import remove_unused
from tvmscript_tx.relax.analysis.effects import make_effect_test
from tvmscript_tx.relax.convert import const
from tvmscript_tx.relax.expr_functor.expr_mutator import PyExprMutator
from tvmscript_tx.relax.transform import function_pass
from tvmscript_tx.relax.types import leaves, shape_values

_SMALL_TENSOR = 4096  # Bytes. A larger result is folded only if its operands are as large.

Compile = Callable[[Function], Callable[[], object]]


def FoldConstant(compile: Compile | None = None) -> Pass:
    """Replaces each operator on constants by its result, and drops what that leaves unused.

    `compile` makes a callable of a function without parameters. The compiler is built on this package, so
    it passes itself in; a user's pipeline gets the public `tx.compile`.
    """

    def transform(function: Function, module: IRModule, context: PassContext) -> Function:
        if function.attrs.get("SkipOptimization"):
            return function
        with PassContext():  # The caller's instruments watch its own module, and not this compilation.
            folded = _fold(function, compile or tvmscript_tx.compile)
        return function if folded is function else remove_unused(folded, make_effect_test(module))

    return function_pass(transform, name="FoldConstant")


class _Rebinder(PyExprMutator):
    """Gives some variables other values of the same types."""

    def __init__(self, values: Mapping[Var, Expr]) -> None:
        super().__init__()
        self._values = values

    def visit_var_binding_(self, binding: VarBinding) -> None:
        if binding.var in self._values:
            self.builder_.emit_normalized(binding.replace(value=self._values[binding.var]))
        else:
            super().visit_var_binding_(binding)


def _fold(function: Function, compile: Compile) -> Function:
    known: dict[Var, VarBinding] = {}
    for binding in find(function, VarBinding):
        if _is_foldable(binding, known):
            known[binding.var] = binding
    if not any(isinstance(binding.value, Call) for binding in known.values()):
        return function
    outside = walk(function, lambda node: not (isinstance(node, VarBinding) and node.var in known))
    used = [node for node in dict.fromkeys(outside) if isinstance(node, Var) and node in known]
    needed = [
        var for var in used if isinstance(var.ty, TensorType) and not isinstance(known[var].value, Constant)
    ]
    result = Tuple(tuple(needed))
    body = SeqExpr((BindingBlock(tuple(known.values())),), result)
    constants = Function((), body, result.ty, name=function.name, span=function.span)
    try:
        arrays = compile(constants.with_attr("SkipOptimization", True))()
    except (ArithmeticError, IndexError, ValueError):
        return function  # The error is left for the call that reaches it.
    assert isinstance(arrays, tuple)
    values = [const(array, array.dtype) for array in arrays]
    folded = _Rebinder(dict(zip(needed, values, strict=True))).visit_expr(function)
    assert isinstance(folded, Function)
    return folded


def _is_foldable(binding: VarBinding, known: Collection[Var]) -> bool:
    value = binding.value
    if (size := _count_bytes(binding.var)) is None or not all(var in known for var in find(value, Var)):
        return False
    if not isinstance(value, Call):
        return isinstance(value, Constant | Var | Tuple | TupleGetItem)
    # An operator without tensor operands, such as `zeros`, is cheaper to compute where it is used.
    operands = sum(_count_bytes(arg) or 0 for arg in value.args)
    is_local = has_trait(value, Trait.COMPUTES) and not has_trait(value, Trait.DISTRIBUTED)
    return is_local and operands > 0 and size <= max(operands, _SMALL_TENSOR)


def _count_bytes(value: Expr) -> int | None:
    """The size of a tensor or of a tuple of them, if it is a constant."""
    size = 0
    for ty in leaves(value.ty):
        sizes = shape_values(ty) if isinstance(ty, TensorType) else None
        if sizes is None or ty.dtype is None or not isinstance(count := build.product(sizes), IntImm):
            return None
        size += count.value * ty.dtype.bytes
    return size
