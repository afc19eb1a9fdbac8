"""Makes each local function a function of the module."""

from __future__ import annotations

from collections import Counter
from itertools import count

from tvmscript_tx.ir.expr import Call, Expr, GlobalVar, Var
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.relax import BindingBlock, Function, Tuple, VarBinding, as_sequence
from tvmscript_tx.ir.traversal import find, substitute
from tvmscript_tx.passes import Pass, PassContext, module_pass
from tvmscript_tx.relax.analysis.variables import free_symbolic_vars, free_vars
from tvmscript_tx.relax.inference import is_pure, result_type
from tvmscript_tx.relax.op.language.calls import invoke_closure, invoke_pure_closure, make_closure
from tvmscript_tx.relax.rewriting import rewrite_functions, rewrite_with
from tvmscript_tx.relax.substitution import Substitution, copy_with_new_vars


def LambdaLift() -> Pass:
    """Moves `inner` out of `main` as `main_inner`. What it captures becomes its last parameters."""

    def transform(module: IRModule, context: PassContext) -> IRModule:
        for name, function in module.functions.items():
            if isinstance(function, Function):
                lifter = _Lifter(module, str(name), function)
                lifted = rewrite_with(lifter, function)
                module = module.with_functions({**lifter.lifted, name: lifted})
        return rewrite_functions(module, lambda each: each)

    return module_pass(transform, opt_level=1, name="LambdaLift")


class _Lifter(Substitution):
    def __init__(self, module: IRModule, name: str, function: Function) -> None:
        super().__init__({})
        self.lifted: dict[str, Function] = {}
        self._module, self._name = module, name
        self._closures: set[Expr] = set()
        # Beside its one binding, each occurrence of a variable that is not a callee hands its value on.
        self._occurrences = Counter(find(function, Var))
        self._occurrences.subtract(call.op for call in find(function, Call) if isinstance(call.op, Var))

    def visit_var_binding_(self, binding: VarBinding) -> None:
        if not isinstance(binding.value, Function):
            return super().visit_var_binding_(binding)
        var, function = binding.var, rewrite_with(self, binding.value)
        captured = [each for each in free_vars(function) if each is not var]
        function = function.replace(params=(*function.params, *captured))
        sizes = free_symbolic_vars(function)
        params, captured = (*function.params, *sizes), captured + sizes
        name = self._choose_name(var)
        ret_ty = result_type(params, function.body.ty, function.ret_ty)
        function = function.replace(params=params, ret_ty=ret_ty, name=name)
        callee = GlobalVar(name, function.ty)
        if not captured:
            self.values[var] = callee
            self.lifted[name] = copy_with_new_vars(substitute(function, {var: callee}))
            return None
        closure = binding.replace(value=make_closure(callee, captured))
        if var in free_vars(function):
            own, body = Var(var.name, var.ty), as_sequence(function.body)
            blocks = (BindingBlock((closure.replace(var=own),)), *body.blocks)
            function = substitute(function.replace(body=body.replace(blocks=blocks)), {var: own})
        self.lifted[name] = copy_with_new_vars(function)
        if self._occurrences[var] == 1:  # One that is handed on keeps its signature, for whoever calls it.
            self._closures.add(var)
            closure = closure.replace(var=self._redefine(var, var.replace(ty=closure.value.ty)))
        return self.builder_.emit_normalized(closure)

    def visit_call_(self, op: Call) -> Expr:
        if op.op not in self._closures:
            return super().visit_call_(op)
        invoke = invoke_pure_closure if is_pure(op) else invoke_closure
        return invoke(self.visit_expr(op.op), self.visit_expr(Tuple(op.args)), self._visit_type(op.ty))

    def _choose_name(self, var: Var) -> str:
        stem = f"{self._name}_{var.name}"
        names = (f"{stem}_{number}" if number >= 0 else stem for number in count(-1))
        return next(name for name in names if name not in self._module and name not in self.lifted)
