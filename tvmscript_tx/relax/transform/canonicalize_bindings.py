"""Removes the variables and the symbolic sizes that are only other names."""

from __future__ import annotations

from collections.abc import Collection

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.relax import (
    Binding,
    Constant,
    DataflowBlock,
    DataflowVar,
    Function,
    MatchCast,
    SeqExpr,
    ShapeExpr,
    Tuple,
    TupleGetItem,
)
from tvmscript_tx.ir.traversal import find, walk
from tvmscript_tx.ir.types import TupleType, Type
from tvmscript_tx.passes import Pass, PassContext
from tvmscript_tx.relax.analysis.effects import find_overwritten
from tvmscript_tx.relax.expr_functor.expr_mutator import PyExprMutator
from tvmscript_tx.relax.relations import Fit, fit, match_sizes
from tvmscript_tx.relax.rewriting import rewrite_with
from tvmscript_tx.relax.substitution import Substitution
from tvmscript_tx.relax.transform import function_pass


def CanonicalizeBindings() -> Pass:
    """Uses `x` for `y` after `y = x`, a cast that changes nothing, or an item of a known tuple.

    Constants move to their uses, and only what a dataflow block's successors use stays its output.
    """
    return function_pass(canonicalize_bindings, opt_level=1, name="CanonicalizeBindings")


def canonicalize_bindings(function: Function, module: IRModule, context: PassContext) -> Function:
    function = rewrite_with(_SizeCanonicalizer(function), function)
    return rewrite_with(_AliasRemover(function, find_overwritten(function, module)), function)


class _SizeCanonicalizer(Substitution):
    """Replaces a size that a cast defines by the one in its operand's type."""

    def __init__(self, function: Function) -> None:
        super().__init__({})
        parts = walk(function, lambda part: not isinstance(part, Type | ShapeExpr))
        self._used_as_values = {part for part in parts if isinstance(part, Var)}

    def visit_match_cast_(self, binding: MatchCast) -> None:
        actual = self.visit_expr(binding.value).ty
        sizes = match_sizes([(binding.ty, actual)])
        # For a size that has a value already, the cast is a check, which must stay.
        new = {var: size for var, size in sizes.items() if not self._normaliser.is_in_scope(var)}
        if self._used_as_values.isdisjoint(new):
            self.values = new | self.values
        if fit(wanted := self._visit_type(binding.ty), actual) is Fit.NEVER:
            message = f"with the sizes that earlier casts fix, {actual!r} can never be cast to {wanted!r}"
            raise Mistake("type-mismatch", message, span=binding.span)
        super().visit_match_cast_(binding)

    def visit_seq_expr_(self, op: SeqExpr) -> Expr:
        outer = self.values
        result = super().visit_seq_expr_(op)
        self.values = outer
        return result


class _AliasRemover(PyExprMutator):
    def __init__(self, function: Function, overwritten: Collection[Var]) -> None:
        super().__init__()
        self._originals: dict[Var, Var] = {}
        self._values: dict[Expr, Expr] = {}
        self._names: dict[Var, str] = {}
        self._overwritten = overwritten
        for binding in find(function, Binding):
            self._record(binding)
        self._private = self._find_private(function)

    def _record(self, binding: Binding) -> None:
        var, value = binding.var, self._look_through_tuples(binding.value)
        if isinstance(binding, MatchCast):
            adds_nothing = structural_equal(binding.ty, value.ty)
        else:
            adds_nothing = fit(var.ty, value.ty) is Fit.ALWAYS
        if isinstance(value, Var) and adds_nothing:
            self._originals[var] = original = self._originals.get(value, value)
            if isinstance(original, DataflowVar) and not isinstance(var, DataflowVar):
                self._names.setdefault(original, var.name)
        else:
            self._values[var] = value if adds_nothing else var

    def _original(self, expr: Expr) -> Expr:
        return self._originals.get(expr, expr) if isinstance(expr, Var) else expr

    def _value(self, expr: Expr) -> Expr:
        return self._values.get(original := self._original(expr), original)

    def _look_through_tuples(self, value: Expr) -> Expr:
        """An item of a literal tuple is that field, and all the items of a parameter are that parameter."""
        if isinstance(value, TupleGetItem) and isinstance(whole := self._value(value.tuple_value), Tuple):
            return whole.fields[value.index]
        if isinstance(value, Tuple) and value.fields:
            sources = {
                self._value(item.tuple_value)
                if isinstance(item, TupleGetItem) and item.index == index
                else None
                for index, item in enumerate(map(self._value, value.fields))
            }
            source = sources.pop()
            if not sources and isinstance(source, Var) and isinstance(source.ty, TupleType):
                return source if len(source.ty.fields) == len(value.fields) else value
        return value

    def _find_private(self, function: Function) -> set[Var]:
        """The variables that no code but their own dataflow block will use."""
        homes = {each.var: block for block in find(function, DataflowBlock) for each in block.bindings}
        private = set(homes)
        for sequence in find(function, SeqExpr):
            places = [(block, each) for block in sequence.blocks for each in block.bindings]
            for block, part in (*places, (None, sequence.body)):
                if isinstance(part, Binding) and part.var in self._originals:
                    continue
                for var in walk(part, lambda inner: not isinstance(inner, SeqExpr)):
                    if isinstance(var, Var) and homes.get(used := self._originals.get(var, var)) is not block:
                        private.discard(used)
        return private

    def visit_binding(self, binding: Binding) -> None:
        if binding.var not in self._originals:
            super().visit_binding(binding)

    def visit_var_def(self, var: Var) -> Var:
        new, kind = super().visit_var_def(var), DataflowVar if var in self._private else Var
        return new if type(new) is kind else kind(self._names.get(var, var.name), new.ty, span=var.span)

    def visit_var_(self, op: Var) -> Expr:
        var = self._originals.get(op, op)
        becomes_output = var in self._names and var not in self._private
        if isinstance(value := self._value(var), Constant) and not (
            becomes_output or var in self._overwritten
        ):
            return value
        return super().visit_var_(var)

    visit_dataflow_var_ = visit_var_
