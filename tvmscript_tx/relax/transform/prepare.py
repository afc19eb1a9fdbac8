"""What is done to a Relax function before it is lowered."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build
from tvmscript_tx.ir.expr import Call, Expr, GlobalVar, IntImm, Var
from tvmscript_tx.ir.function import IRModule, PrimFunc
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.operators import Op
from tvmscript_tx.ir.relax import (
    Binding,
    BindingBlock,
    Constant,
    DTensorType,
    Function,
    MatchCast,
    SeqExpr,
    TensorType,
    Tuple,
    TupleGetItem,
    VarBinding,
    as_sequence,
)
from tvmscript_tx.ir.traversal import find, walk
from tvmscript_tx.relax.dead_code import remove_unused
from tvmscript_tx.relax.expr_mutator import PyExprMutator
from tvmscript_tx.relax.op.lowering import definition_of, how_it_runs
from tvmscript_tx.relax.relations import Fit, fit
from tvmscript_tx.relax.types import leaves, shape_values, used_variables
from tvmscript_tx.tir.transform.binder.effects import written_parameters

_SMALL_TENSOR = 4096  # Bytes. A larger result is folded only if its operands are as large.
_OVERWRITING = ("call_tir_inplace", "call_inplace_packed", "vm.call_tir_dyn")


def operator_name(call: Call) -> str | None:
    """The spelling of the operator that is called; None for a call of a function."""
    return call.op.definition.spelling if isinstance(call.op, Op) else None


def bindings_of(body: SeqExpr) -> list[Binding]:
    """The bindings in order. One whose annotation says more than its value's type becomes a cast."""
    return [_checked(binding) for block in body.blocks for binding in block.bindings]


def _checked(binding: Binding) -> Binding:
    value, var = binding.value, binding.var
    if isinstance(binding, MatchCast) or isinstance(value, Function) or fit(var.ty, value.ty) is Fit.ALWAYS:
        return binding
    return MatchCast(value=value, ty=var.ty, var=var, span=binding.span)


def uses(node: Node) -> Iterator[Var]:
    """The variables that `node` mentions, and those that their types do."""
    for var in find(node, Var):
        yield var
        yield from used_variables(var.ty)


def checked_body(function: Function) -> SeqExpr:
    """The function's body, with a cast of its result if the annotation says more than the types prove."""
    body = as_sequence(function.body)
    if fit(function.ret_ty, body.body.ty) is Fit.ALWAYS:
        return body
    result = Var("result", function.ret_ty)
    cast = MatchCast(value=body.body, ty=function.ret_ty, var=result, span=function.span)
    return SeqExpr((*body.blocks, BindingBlock((cast,))), result, span=body.span)


def refuse_what_cannot_run(function: Function) -> None:
    """Raise `Mistake` at the first thing that needs more than one process."""
    advice = "it needs several workers, so it can only be checked, printed and rewritten"
    for node in walk(function):
        if isinstance(node, Call) and (name := operator_name(node)):
            definition = definition_of(node)
            is_spread = name.startswith("dist.") and name != "dist.annotate_sharding"
            if is_spread or (definition and not how_it_runs(definition)):
                raise Mistake("cannot-compile", f"`R.{name}` cannot run", advice, node.span or function.span)
        elif isinstance(node, Var) and isinstance(node.ty, DTensorType):
            raise Mistake(
                "cannot-compile", f"`{node.name}` is distributed", advice, node.span or function.span
            )


def overwrites_tensors(module: IRModule) -> bool:
    """Whether a tensor may change once it is made. No result may then be a view of an operand."""
    for function in module.functions.values():
        for call in find(function, Call) if isinstance(function, Function) else ():
            callee = module.functions.get(call.op.name) if isinstance(call.op, GlobalVar) else None
            is_packed = getattr(call.op.ty, "params", ()) is None
            if is_packed or isinstance(callee, PrimFunc) or operator_name(call) in _OVERWRITING:
                return True
    return False


def find_written_arguments(module: IRModule, key: str) -> list[int]:
    """The positions of the arguments that the TensorIR function `key` may write, itself or by a callee."""
    reached: dict[str, PrimFunc] = {}
    pending = [key]
    while pending:
        if (name := pending.pop()) not in reached and isinstance(
            found := module.functions.get(name), PrimFunc
        ):
            reached[name] = found
            pending += [each.name for each in find(found, GlobalVar)]
    written = written_parameters(module.replace(functions=reached), key)
    return [position for position, param in enumerate(reached[key].params) if param in written]


def drop_dead_bindings(function: Function) -> Function:
    """Other calls stay even if they are pure, since an in-place call counts as that."""
    return remove_unused(
        function, lambda call: bool(definition_of(call)) or operator_name(call) == "call_tir"
    )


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


def fold_constants(function: Function, evaluate: Callable[[Function], Sequence[Constant]]) -> Function:
    """With each operator on constants replaced by its result.

    `evaluate` runs a function without parameters. It gives nothing if that fails, and the error is then left
    for the call that reaches it.
    """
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
    values = evaluate(Function((), body, result.ty, name=function.name, span=function.span))
    folded = _Rebinder(dict(zip(needed, values, strict=False))).visit_expr(function)
    assert isinstance(folded, Function)
    return folded


def _is_foldable(binding: VarBinding, known: Collection[Var]) -> bool:
    value = binding.value
    if (size := _bytes(binding.var)) is None or not all(var in known for var in find(value, Var)):
        return False
    if not isinstance(value, Call):
        return isinstance(value, Constant | Var | Tuple | TupleGetItem)
    # An operator without tensor operands, such as `zeros`, is cheaper to compute where it is used.
    operands = sum(_bytes(arg) or 0 for arg in value.args)
    return bool(definition_of(value)) and operands > 0 and size <= max(operands, _SMALL_TENSOR)


def _bytes(value: Expr) -> int | None:
    """The size of a tensor or of a tuple of them, if it is a constant."""
    total = 0
    for ty in leaves(value.ty):
        sizes = shape_values(ty) if isinstance(ty, TensorType) else None
        if sizes is None or ty.dtype is None or not isinstance(count := build.product(sizes), IntImm):
            return None
        total += count.value * ty.dtype.bytes
    return total
