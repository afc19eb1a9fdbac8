"""Turns each group of kernels into one kernel."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from tvmscript_tx.ir.expr import Call, Expr, GlobalVar, Var
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.relax import Function, TensorType, Tuple, TupleGetItem
from tvmscript_tx.ir.traversal import find, rewrite, substitute
from tvmscript_tx.ir.types import PrimType
from tvmscript_tx.passes import Pass, PassContext, module_pass
from tvmscript_tx.relax.expr_functor.expr_mutator import PyExprMutator
from tvmscript_tx.relax.fusion.merging import MergedKernel, merge_kernels
from tvmscript_tx.relax.op.language.calls import call_tir, call_tir_inplace
from tvmscript_tx.relax.relations import match_sizes
from tvmscript_tx.relax.transform.dead_code_elimination import DeadCodeElimination
from tvmscript_tx.relax.types import with_sizes


def FuseTIR() -> Pass:
    """Replaces each `Primitive` Relax function by a TensorIR function, and drops what is then unused."""

    def transform(module: IRModule, context: PassContext) -> IRModule:
        groups = {name: merge_kernels(function, module) for name, function in _find_groups(module).items()}
        mutator = _CallKernels(module, groups)
        for name, group in groups.items():
            if group.outputs:
                mutator.builder_.update_func(
                    GlobalVar(name, group.kernel.ty), group.kernel.replace(name=name)
                )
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
        given = dict(zip(function.params, call.args, strict=True))
        sizes = match_sizes((param.ty, arg.ty) for param, arg in given.items())
        sizes |= {param: arg for param, arg in given.items() if isinstance(param.ty, PrimType)}
        values: dict[Var, Expr] = {
            var: rewrite(arg, {TupleGetItem: _take_item}, replacing=sizes | given)
            for var, arg in group.inputs.items()
        }
        if group.outputs:
            callee, args = GlobalVar(op.op.name, group.kernel.ty), Tuple(tuple(values.values()))
            types = [with_sizes(TensorType(each.shape, each.dtype), sizes) for each in group.outputs]
            reused = [list(values).index(each) if each in values else -1 for each in group.outputs]
            call = (
                call_tir_inplace(callee, args, reused, types)
                if max(reused) >= 0
                else call_tir(callee, args, types)
            )
            if isinstance(group.result, Tuple) and list(group.result) == group.outputs and types[1:]:
                return call
            if group.result is group.outputs[0] and not types[1:]:
                return call
            whole = self.builder_.emit(call.replace(span=op.span))
            values |= {
                each: TupleGetItem(whole, index) if types[1:] else whole
                for index, each in enumerate(group.outputs)
            }
        return substitute(group.result, sizes | values)


def _take_item(item: TupleGetItem) -> Expr:
    return item.tuple_value[item.index] if isinstance(item.tuple_value, Tuple) else item
