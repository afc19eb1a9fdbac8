"""Replaces what patterns match, again and again until nothing changes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import cast

from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.expr import Call, Expr, Var
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.relax import Binding, BindingBlock, Function, If, VarBinding
from tvmscript_tx.ir.relax_operator import is_computation
from tvmscript_tx.ir.traversal import find, rewrite, substitute
from tvmscript_tx.passes import PassContext, Sequential
from tvmscript_tx.relax.analysis.effects import make_effect_test
from tvmscript_tx.relax.convert import to_expr
from tvmscript_tx.relax.dpl.context import Matcher, PatternContext
from tvmscript_tx.relax.dpl.pattern import DFPattern, OrPattern
from tvmscript_tx.relax.expr_functor.expr_mutator import PyExprMutator
from tvmscript_tx.relax.fusion.graph import BindingGraph
from tvmscript_tx.relax.transform.canonicalize_bindings import CanonicalizeBindings
from tvmscript_tx.relax.transform.dead_code_elimination import DeadCodeElimination
from tvmscript_tx.relax.transform.eliminate_common_subexpr import EliminateCommonSubexpr

Values = dict[Var, Expr]
_MOST_ROUNDS = 1000


def rewrite_call(
    pattern: DFPattern, rewriter: Callable[[Expr, dict[DFPattern, Expr]], Expr | None], func: Function
) -> Function:
    """Replaces each value that matches by `rewriter(value, matches)`.

    If that gives the value itself, the next of the pattern's alternatives is tried.
    """

    def replace(value: Expr, values: Values) -> Expr | None:
        for alternative, enclosing in _list_alternatives(pattern):
            if (matches := alternative.extract_matched_expr(value, values)) is not None:
                result = rewriter(value, matches | dict.fromkeys(enclosing, matches[alternative]))
                if result is not None and result is not value:
                    return result
        return None

    def find_replacements(bindings: Sequence[Binding]) -> Values:
        values: Values = {}
        replacements: Values = {}
        for binding in bindings:
            if isinstance(binding, VarBinding):
                if (result := replace(binding.value, values)) is None:
                    values[binding.var] = binding.value
                else:
                    replacements[binding.var] = result
        return replacements

    return _rewrite_to_fixed_point(func, find_replacements)


def _list_alternatives(
    pattern: DFPattern, *enclosing: DFPattern
) -> Iterator[tuple[DFPattern, Sequence[DFPattern]]]:
    if isinstance(pattern, OrPattern):
        yield from _list_alternatives(pattern.left, pattern, *enclosing)
        yield from _list_alternatives(pattern.right, pattern, *enclosing)
    else:
        yield pattern, enclosing


def rewrite_bindings(
    ctx: PatternContext, rewriter: Callable[[dict[Matcher, Var], Values], Mapping[Var, Expr]], func: Function
) -> Function:
    """For each match of the context's graph, `rewriter(matches, values)` gives some variables new values."""

    def find_replacements(bindings: Sequence[Binding]) -> Values:
        replacements: Values = {}
        while matches := ctx.match_bindings(bindings):
            values = {binding.var: binding.value for binding in bindings}
            if not (found := rewriter(matches, values)):
                break
            if strangers := [var for var in found if var not in values]:
                raise ValueError(
                    f"the rewriter gives a value to `{strangers[0]!r}`, which the block does not bind"
                )
            replacements |= found
            bindings = [binding for binding in bindings if binding.var not in found]
        return replacements

    return _rewrite_to_fixed_point(func, find_replacements)


def _rewrite_to_fixed_point(
    function: Function, find_replacements: Callable[[Sequence[Binding]], Values]
) -> Function:
    if not isinstance(function, Function):
        raise TypeError(f"a pattern rewrites a Relax function, not a {type(function).__name__}")
    for _ in range(_MOST_ROUNDS):
        rewritten = _rewrite_once(function, find_replacements)
        if structural_equal(rewritten, function):
            return function
        function = rewritten
    raise ValueError(
        f"the rewriter still changes `{function.name}` after {_MOST_ROUNDS} rounds; "
        "it must not give what its pattern matches again"
    )


def _rewrite_once(function: Function, find_replacements: Callable[[Sequence[Binding]], Values]) -> Function:
    is_movable = make_effect_test(IRModule.from_expr(function))
    old_values: Values = {}

    def is_plain(binding: Binding) -> bool:
        return not isinstance(binding.value, If) and all(map(is_movable, find(binding.value, Call)))

    def rewrite_run(run: list[Binding]) -> list[Binding]:
        if not (replacements := find_replacements(run)):
            return run
        # A match holds values, which their variables already stand for.
        variables = {
            each.value: each.var
            for each in run
            if is_computation(each.value) and each.var not in replacements
        }
        old_values.update({each.var: each.value for each in run if each.var in replacements})
        new = {var: substitute(to_expr(value), variables) for var, value in replacements.items()}
        graph = BindingGraph([each.replace(value=new.get(each.var, each.value)) for each in run], is_movable)
        return [graph.bindings[var] for (var,) in graph.sort()]

    def rewrite_block(block: BindingBlock) -> BindingBlock:
        """No match reaches across an effect or a branch."""
        runs = groupby(block.bindings, is_plain)
        bindings = tuple(each for plain, run in runs for each in (rewrite_run(list(run)) if plain else run))
        return block if bindings == block.bindings else block.replace(bindings=bindings)

    raw = rewrite(function, {BindingBlock: rewrite_block})
    return function if raw is function else _tidy(_Retyper(old_values).visit_expr(raw))


class _Retyper(PyExprMutator):
    """Normalises the new values, and passes a change of type on to their variables."""

    def __init__(self, old_values: Values) -> None:
        super().__init__()
        self._old_values = old_values

    def visit_var_binding_(self, binding: VarBinding) -> None:
        old = self._old_values.get(binding.var)
        if old is None:
            super().visit_var_binding_(binding)
            return
        value = self.visit_expr(binding.value)
        var = binding.var if structural_equal(value.ty, old.ty) else self.with_type(binding.var, value.ty)
        self.set_var_remap(binding.var, var)
        self.builder_.emit_normalized(binding.replace(var=var, value=value))


def _tidy(function: Expr) -> Function:
    """Drops the aliases, the repeats and the dead bindings that a rewrite leaves."""
    passes = Sequential([CanonicalizeBindings(), EliminateCommonSubexpr(), DeadCodeElimination(["main"])])
    assert isinstance(function, Function)
    module = IRModule().with_functions({"main": function})
    with PassContext():  # The caller's instruments watch its own passes.
        while not structural_equal(tidied := passes(module), module):
            module = tidied
    return cast(Function, module["main"])
