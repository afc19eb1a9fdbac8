"""Computes at compile time what depends on no argument."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping

from tvmscript_tx.analysis.arithmetic import has_effect
from tvmscript_tx.ir import build
from tvmscript_tx.ir.elements import constant_elements
from tvmscript_tx.ir.expr import Call, Expr, GlobalVar, IntImm, Var
from tvmscript_tx.ir.function import IRModule, PrimFunc
from tvmscript_tx.ir.operators import Op
from tvmscript_tx.ir.relax import (
    BindingBlock,
    Constant,
    DataflowBlock,
    Function,
    SeqExpr,
    ShapeExpr,
    TensorType,
    Tuple,
    TupleGetItem,
    VarBinding,
)
from tvmscript_tx.ir.relax_operator import Trait, has_trait
from tvmscript_tx.ir.traversal import find, walk
from tvmscript_tx.passes import Pass, PassContext
from tvmscript_tx.relax.analysis.dead_code import remove_unused
from tvmscript_tx.relax.analysis.effects import make_effect_test, overwrites_tensors
from tvmscript_tx.relax.convert import const, to_shape
from tvmscript_tx.relax.expr_functor.expr_mutator import PyExprMutator
from tvmscript_tx.relax.lowering.segments import LARGEST_EMBEDDED
from tvmscript_tx.relax.transform import function_pass
from tvmscript_tx.relax.types import leaves, shape_values

_SMALL_TENSOR = 4096  # Bytes.
_ENTRY = "folded_constants"

Evaluate = Callable[[IRModule, str], object]
"""Gives the result of one of a module's functions, which has no parameters. The driver supplies it."""

Choose = Callable[[Function, IRModule], Callable[[VarBinding], bool]]
"""Gives the test of whether a call on constants is worth its result."""


def fold_constants(evaluate: Evaluate) -> Pass:
    """Replaces calls on constants by their results, and puts each constant where its variable was used.

    As in TVM, that is kernels anywhere, and operators in dataflow blocks.
    """
    return _make_pass(evaluate, _choose_all, inlines=True)


def fold_where_faster(evaluate: Evaluate) -> Pass:
    """The compiler's own `FoldConstant`, which leaves what is as cheap to compute in a kernel."""
    return _make_pass(evaluate, lambda function, module: _saves_time, inlines=False)


def _make_pass(evaluate: Evaluate, choose: Choose, *, inlines: bool) -> Pass:
    def transform(function: Function, module: IRModule, context: PassContext) -> Function:
        if function.attrs.get("SkipOptimization"):
            return function
        with PassContext():  # The caller's instruments watch its own module, and not this compilation.
            values = _compute_values(function, module, choose(function, module), evaluate)
        if not values and not inlines:
            return function
        # A constant cannot take the place of a variable that is changed in place.
        rebinder = _Inliner if inlines and not overwrites_tensors(module) else _Rebinder
        folded = rebinder(values).visit_expr(function)
        assert isinstance(folded, Function)
        return function if folded is function else remove_unused(folded, make_effect_test(module))

    return function_pass(transform, name="FoldConstant")


def _saves_time(binding: VarBinding) -> bool:
    """An operator without tensor operands, such as `zeros`, is cheaper to compute where it is used.

    A large constant is a weight, and `LiftWeightWork` does the work on those without a copy in the module.
    """
    call = binding.value
    assert isinstance(call, Call)
    operands, size = sum(_count_bytes(arg) or 0 for arg in call.args), _count_bytes(binding.var) or 0
    return _is_operator(call) and 0 < operands <= LARGEST_EMBEDDED and size <= max(operands, _SMALL_TENSOR)


def _choose_all(function: Function, module: IRModule) -> Callable[[VarBinding], bool]:
    in_dataflow = {binding for block in find(function, DataflowBlock) for binding in block.bindings}

    def is_chosen(binding: VarBinding) -> bool:
        call = binding.value
        assert isinstance(call, Call)
        if _is_named(call, "relax.call_tir"):
            name = call.args[0]
            kernel = module.functions.get(name.name) if isinstance(name, GlobalVar) else None
            if not isinstance(kernel, PrimFunc) or has_effect(kernel):
                return False
        elif binding not in in_dataflow or not (
            _is_operator(call) or _is_named(call, "relax.shape_to_tensor")
        ):
            return False
        reads_tensor = any(isinstance(ty, TensorType) for arg in call.args for ty in leaves(arg.ty))
        return reads_tensor or (_count_bytes(binding.var) or 0) <= _SMALL_TENSOR

    return is_chosen


def _is_operator(call: Call) -> bool:
    return has_trait(call, Trait.COMPUTES) and not has_trait(call, Trait.DISTRIBUTED)


def _is_named(call: Call, name: str) -> bool:
    return isinstance(call.op, Op) and call.op.name == name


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


class _Inliner(_Rebinder):
    """Also puts constant tensors and shapes in the place of their variables."""

    def visit_var_(self, op: Var) -> Expr:
        var = super().visit_var_(op)
        value = self.builder_.lookup_binding(var) if isinstance(var, Var) else None
        is_shape = isinstance(value, ShapeExpr) and all(isinstance(each, IntImm) for each in value.values)
        return value if value is not None and (is_shape or isinstance(value, Constant)) else var

    def visit_dataflow_var_(self, op: Var) -> Expr:
        return self.visit_var_(op)

    def visit_call_(self, op: Call) -> Expr:
        call = self.visit_expr_post_order(op)
        if isinstance(call, Call) and _is_named(call, "relax.tensor_to_shape"):
            (vector,) = call.args
            if isinstance(vector, Constant) and vector.tensor_ty.ndim == 1:
                sizes = constant_elements(vector)
                if all(type(size) is int and size >= 0 for size in sizes):
                    return to_shape(list(sizes))
        return call


def _compute_values(
    function: Function, module: IRModule, is_chosen: Callable[[VarBinding], bool], evaluate: Evaluate
) -> dict[Var, Expr]:
    """The values that come from constants alone, and are used by something that does not."""
    known: dict[Var, VarBinding] = {}
    for binding in find(function, VarBinding):
        if _is_constant(binding, known) and (not isinstance(binding.value, Call) or is_chosen(binding)):
            known[binding.var] = binding
    if not any(isinstance(binding.value, Call) for binding in known.values()):
        return {}
    outside = walk(function, lambda node: not (isinstance(node, VarBinding) and node.var in known))
    used = [node for node in dict.fromkeys(outside) if isinstance(node, Var) and node in known]
    needed = [var for var in used if not isinstance(known[var].value, Constant)]
    result = Tuple(tuple(needed))
    body = SeqExpr((BindingBlock(tuple(known.values())),), result)
    constants = Function((), body, result.ty, name=function.name, span=function.span)
    functions = {var.name: module[var].without_attr("global_symbol") for var in find(body, GlobalVar)}
    functions[_ENTRY] = constants.with_attrs({"SkipOptimization": True, "global_symbol": _ENTRY})
    try:
        arrays = evaluate(IRModule().with_functions(functions), _ENTRY)
    except (ArithmeticError, AssertionError, IndexError, ValueError):
        return {}  # The error is left for the call that reaches it.
    assert isinstance(arrays, tuple)
    return dict(zip(needed, map(_to_constant, arrays), strict=True))


def _to_constant(value: object) -> Expr:
    if isinstance(value, tuple):
        return Tuple(tuple(map(_to_constant, value)))
    return const(value, getattr(value, "dtype", None))


def _is_constant(binding: VarBinding, known: Collection[Var]) -> bool:
    return (
        isinstance(binding.value, Call | Constant | Var | Tuple | TupleGetItem)
        and _count_bytes(binding.var) is not None
        and all(var in known for var in find(binding.value, Var))
    )


def _count_bytes(value: Expr) -> int | None:
    """The size of a tensor or of a tuple of them, if it is a constant."""
    size = 0
    for ty in leaves(value.ty):
        sizes = shape_values(ty) if isinstance(ty, TensorType) else None
        if sizes is None or ty.dtype is None or not isinstance(count := build.product(sizes), IntImm):
            return None
        size += count.value * ty.dtype.bytes
    return size
