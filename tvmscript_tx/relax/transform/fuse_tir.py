"""Turns each group of kernels into one kernel."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.expr import Call, Expr, GlobalVar, Var
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.relax import Function, Tuple, TupleGetItem
from tvmscript_tx.ir.traversal import find, rewrite, substitute
from tvmscript_tx.ir.types import PrimType
from tvmscript_tx.passes import Pass, PassContext, module_pass
from tvmscript_tx.relax.expr_functor.expr_mutator import PyExprMutator
from tvmscript_tx.relax.fusion.merging import MergedKernel, merge_kernels
from tvmscript_tx.relax.op.language.calls import call_tir, call_tir_inplace
from tvmscript_tx.relax.relations import match_sizes
from tvmscript_tx.relax.transform.canonicalize_bindings import CanonicalizeBindings
from tvmscript_tx.relax.transform.dead_code_elimination import DeadCodeElimination
from tvmscript_tx.relax.types import definable_sizes, with_sizes


def FuseTIR() -> Pass:
    """Replaces each `Primitive` Relax function by a TensorIR function, and drops what is then unused."""

    def transform(module: IRModule, context: PassContext) -> IRModule:
        module = CanonicalizeBindings()(module)
        groups = {name: merge_kernels(function, module) for name, function in _find_groups(module).items()}
        mutator = _CallKernels(module, groups)
        for name, group in groups.items():
            if group.outputs:
                kernel = group.kernel.replace(name=name)
                mutator.builder_.update_func(GlobalVar(name, kernel.ty), kernel)
        for var, function in module.functions_items():
            if isinstance(function, Function) and var.name not in groups:
                rewritten = mutator.visit_expr(function)
                assert isinstance(rewritten, Function)
                mutator.builder_.update_func(var, rewritten)
        return DeadCodeElimination()(mutator.builder_.get())

    return module_pass(transform, name="FuseTIR")


def _find_groups(module: IRModule) -> dict[str, Function]:
    """Those that the module calls, and does not also pass on as values."""
    uses = Counter(var.name for var in find(module, GlobalVar))
    calls = Counter(call.op.name for call in find(module, Call) if isinstance(call.op, GlobalVar))
    return {
        str(name): function
        for name, function in module.functions.items()
        if isinstance(function, Function)
        and function.attrs.get("Primitive")
        and 0 < calls[name] == uses[name]
    }


class _CallKernels(PyExprMutator):
    def __init__(self, module: IRModule, groups: Mapping[str, MergedKernel]) -> None:
        super().__init__(module)
        self._module, self._groups = module, groups

    def visit_call_(self, op: Call) -> Expr:
        call = self.visit_expr_post_order(op)
        if not isinstance(op.op, GlobalVar) or op.op.name not in self._groups:
            return call
        group, function = self._groups[op.op.name], self._module[op.op]
        assert isinstance(call, Call) and isinstance(function, Function)
        given = self._bind_parameters(function.params, call.args)
        args = rewrite(Tuple(tuple(group.inputs.values())), {TupleGetItem: _take_item}, replacing=given)
        values = given | dict(zip(group.inputs, args, strict=True))
        if not group.outputs:
            return substitute(group.result, values)
        callee, outputs = GlobalVar(op.op.name, group.kernel.ty), tuple(group.outputs)
        types = [with_sizes(ty, given) for ty in group.outputs.values()]
        positions: dict[Expr, int] = {var: position for position, var in enumerate(group.inputs)}
        reused = [positions.get(each, -1) for each in outputs]
        call = (
            call_tir(callee, args, types)
            if max(reused) < 0
            else call_tir_inplace(callee, args, reused, types)
        )
        if structural_equal(group.result, Tuple(outputs) if outputs[1:] else outputs[0]):
            return call
        whole = self.builder_.emit(call.replace(span=op.span))
        items = [TupleGetItem(whole, index) if outputs[1:] else whole for index in range(len(outputs))]
        return substitute(group.result, {**values, **dict(zip(outputs, items, strict=True))})

    def _bind_parameters(self, params: Sequence[Var], args: Sequence[Expr]) -> dict[Var, Expr]:
        """The caller's value for each of a function's parameters and sizes."""
        given = dict(zip(params, args, strict=True))
        sizes = match_sizes((param.ty, arg.ty) for param, arg in given.items())
        sizes |= {param: arg for param, arg in given.items() if isinstance(param.ty, PrimType)}
        for param, arg in given.items():
            # Where the caller knows less than the function, a cast finds the sizes, as the call did.
            if unknown := [var for var in definable_sizes(param.ty) if var not in sizes]:
                sizes |= {var: var.replace() for var in unknown}
                given[param] = self.builder_.match_cast(arg, with_sizes(param.ty, sizes))
        return sizes | given


def _take_item(item: TupleGetItem) -> Expr:
    return item.tuple_value[item.index] if isinstance(item.tuple_value, Tuple) else item
