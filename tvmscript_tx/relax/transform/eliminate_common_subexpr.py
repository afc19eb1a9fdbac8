"""Computes once what a function computes several times."""

from __future__ import annotations

from collections.abc import Collection, Hashable

from tvmscript_tx.ir.equality import structural_equal, structural_hash
from tvmscript_tx.ir.expr import Call, Expr, Var
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.relax import (
    Binding,
    BindingBlock,
    DataflowBlock,
    DataflowVar,
    Function,
    MatchCast,
    SeqExpr,
    VarBinding,
)
from tvmscript_tx.ir.relax_operator import Trait, has_trait
from tvmscript_tx.ir.traversal import find
from tvmscript_tx.passes import Pass, PassContext
from tvmscript_tx.relax.analysis.effects import contains_impure_call, find_overwritten
from tvmscript_tx.relax.analysis.variables import free_vars
from tvmscript_tx.relax.expr_functor.expr_mutator import PyExprMutator
from tvmscript_tx.relax.relations import Fit, fit
from tvmscript_tx.relax.rewriting import rewrite_with
from tvmscript_tx.relax.transform import function_pass


def EliminateCommonSubexpr(call_only: bool = False) -> Pass:
    """Binds a repeated pure value, or with `call_only` a repeated call, to the variable of the first.

    A value stays apart if it, or one of its operands, may be overwritten.
    """

    def transform(function: Function, module: IRModule, context: PassContext) -> Function:
        return rewrite_with(_Eliminator(call_only, find_overwritten(function, module)), function)

    return function_pass(transform, opt_level=1, name="EliminateCommonSubexpr")


class _Eliminator(PyExprMutator):
    def __init__(self, call_only: bool, overwritten: Collection[Var]) -> None:
        super().__init__()
        self._call_only, self._overwritten = call_only, overwritten
        self._available: dict[Hashable, tuple[Binding, ...]] = {}

    def visit_binding(self, binding: Binding) -> None:
        if (value := self.visit_expr(binding.value)) is not binding.value:
            binding = binding.replace(value=value)
        if (key := self._make_key(binding)) is not None:
            earlier = self._available.get(key, ())
            self._available[key] = (*earlier, binding)
            if first := next((each.var for each in earlier if _can_replace(each, binding)), None):
                self.set_var_remap(binding.var, first)
                binding = VarBinding(binding.var, first, span=binding.span)
        self.builder_.emit_normalized(binding)

    def _make_key(self, binding: Binding) -> Hashable | None:
        """What equal values have in common; None for one that must be computed anew."""
        value = binding.value
        if (self._call_only and not isinstance(value, Call)) or contains_impure_call(value):
            return None
        if any(has_trait(call, Trait.ALLOCATES | Trait.OVERWRITES) for call in find(value, Call)):
            return None
        operands = free_vars(value)
        if any(var in self._overwritten for var in (binding.var, *operands)):
            return None
        return structural_hash(value), *map(id, operands)

    def visit_dataflow_block_(self, block: DataflowBlock) -> BindingBlock:
        remapped = dict(self._remapped)
        result = super().visit_dataflow_block_(block)
        self._remapped = remapped
        self._available = {
            key: tuple(each for each in bindings if not isinstance(each.var, DataflowVar))
            for key, bindings in self._available.items()
        }
        return result

    def visit_seq_expr_(self, op: SeqExpr) -> Expr:
        outer = dict(self._available)
        result = super().visit_seq_expr_(op)
        self._available = outer
        return result

    def visit_function_(self, op: Function) -> Expr:
        """A local function captures nothing that it did not."""
        outer = self._available, self._remapped
        self._available, self._remapped = {}, {}
        result = super().visit_function_(op)
        self._available, self._remapped = outer
        return result


def _can_replace(earlier: Binding, later: Binding) -> bool:
    casts = [each.ty if isinstance(each, MatchCast) else None for each in (earlier, later)]
    is_equal = structural_equal((earlier.value, casts[0]), (later.value, casts[1]))
    return is_equal and fit(later.var.ty, earlier.var.ty) is Fit.ALWAYS
