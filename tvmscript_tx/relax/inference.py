"""The types of calls, of items of tuples and of functions' results."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.expr import Call, Expr, GlobalVar, IntImm, Var
from tvmscript_tx.ir.operators import Effect, Op
from tvmscript_tx.ir.relax import (
    ANY_TYPE,
    AnyType,
    DTensorType,
    ExternFunc,
    PackedFuncType,
    TensorType,
    TupleGetItem,
    ValuedPrimType,
)
from tvmscript_tx.ir.relax_operator import LanguageOperator, RelaxOperator, relax_operator
from tvmscript_tx.ir.types import FuncType, PrimType, TupleType, Type
from tvmscript_tx.relax.keys import NoKey, make_key
from tvmscript_tx.relax.relations import Fit, fit, match_sizes
from tvmscript_tx.relax.types import (
    as_relax_type,
    common_vdevice,
    definable_sizes,
    erase_variables,
    is_missing,
    leaves,
    map_leaves,
    one_or_tuple,
    shape_values,
    with_sizes,
)

_INFERRED: dict[object, tuple[Type, object]] = {}
"""A model's layers repeat their calls. Each type is kept with the operands, which keep its key true."""
_MOST_REMEMBERED = 4096


def attach_type(call: Call) -> Call:
    """`call` with its type. Where an operand has none yet, it is left for the normaliser."""
    if any(is_missing(arg.ty) for arg in call.args) or (type(call.op) is not Op and is_missing(call.op.ty)):
        return call
    return Call(call.op, call.args, call.attrs, call.ty_args, infer(call), span=call.span)


def infer(call: Call) -> Type:
    """The type of a call whose operands have theirs."""
    operator = relax_operator(call.op)
    if operator is None:
        return call_type(call.op, call.args, call.ty_args)
    if isinstance(operator, LanguageOperator):
        return operator.infer_call(call)
    try:
        key = id(operator), *call.attrs, make_key((call.args, tuple(call.attrs.values())))
    except NoKey:
        return _tensor_operator_type(operator, call)
    if (known := _INFERRED.get(key)) is None:
        if len(_INFERRED) >= _MOST_REMEMBERED:
            _INFERRED.clear()
        known = _INFERRED[key] = _tensor_operator_type(operator, call), call.args
    return known[0]


def _tensor_operator_type(operator: RelaxOperator, call: Call) -> Type:
    """Tensor operators know nothing of devices and meshes: a result is where the operands are."""
    operands = [leaf for arg in call.args for leaf in leaves(arg.ty)]
    spread = [each for each in operands if isinstance(each, DTensorType)]
    if spread:
        whole = operator.infer_call(call.replace(args=map(as_whole, call.args)))
        return map_leaves(whole, lambda ty: _distribute(ty, spread))
    vdevice = common_vdevice(operands)
    result = operator.infer_call(call)
    if vdevice is None:
        return result
    return map_leaves(result, lambda ty: ty.replace(vdevice=vdevice) if isinstance(ty, TensorType) else ty)


def strip_distribution(ty: Type) -> Type:
    return map_leaves(ty, lambda leaf: leaf.tensor_ty if isinstance(leaf, DTensorType) else leaf)


def as_whole(operand: Expr) -> Expr:
    """For a rule that reads only types: a stand-in for `operand` whose tensors are not distributed."""
    ty = operand.ty
    return operand if (whole := strip_distribution(ty)) is ty else Var("whole", whole)


def _distribute(result: Type, operands: Sequence[DTensorType]) -> Type:
    first = operands[0]
    for other in operands:
        if not structural_equal(first.device_mesh, other.device_mesh):
            raise Mistake(
                "type-mismatch",
                f"the operands are on different meshes: {first.device_mesh!r} and {other.device_mesh!r}",
                "move one with `R.dist.redistribute`",
            )
    replicated = all(each.placement and "S" not in each.placement for each in operands)
    placement = first.placement if replicated else ""
    return DTensorType(first.device_mesh, placement, result) if isinstance(result, TensorType) else result


def call_type(callee: Expr, args: Sequence[Expr], ty_args: tuple[Type, ...] = ()) -> Type:
    """The type of the result of calling a function value."""
    signature = callee.ty
    if isinstance(signature, AnyType | PackedFuncType):
        return one_or_tuple(ty_args) if ty_args else ANY_TYPE
    if not isinstance(signature, FuncType):
        raise Mistake("type-mismatch", f"{callee_name(callee)} is not a function: its type is {signature!r}")
    if signature.params is None:
        return one_or_tuple(ty_args) if ty_args and signature.derive_func else signature.ret
    if len(args) != len(signature.params):
        raise Mistake(
            "wrong-arguments",
            f"{callee_name(callee)} takes {_list_arguments(signature.params)}, "
            f"but is given {_list_arguments([arg.ty for arg in args])}",
        )
    params = [as_relax_type(param) for param in signature.params]
    actual = [ValuedPrimType(arg.dtype, arg) if isinstance(arg.ty, PrimType) else arg.ty for arg in args]
    sizes = match_sizes(zip(params, actual, strict=True))
    own = set(definable_sizes(TupleType(tuple(params))))

    def instantiate(ty: Type) -> Type:
        # A local function's other sizes are those of the function around it, and stay.
        is_global = isinstance(callee, GlobalVar)
        return with_sizes(
            erase_variables(ty, lambda var: var not in sizes and (is_global or var in own)), sizes
        )

    for position, (param, arg) in enumerate(zip(params, args, strict=True)):
        if fit(wanted := instantiate(param), arg.ty) is Fit.NEVER:
            raise Mistake(
                "type-mismatch",
                f"parameter {position} of {callee_name(callee)} is {wanted!r}, but it is given {arg.ty!r}",
            )
    return instantiate(as_relax_type(signature.ret))


def _list_arguments(types: Sequence[Type]) -> str:
    shown = ", ".join(repr(as_relax_type(ty)) for ty in types)
    return f"{len(types)} argument{'s' * (len(types) != 1)}" + (f" ({shown})" if shown else "")


def callee_name(callee: Expr) -> str:
    """How a message refers to what is called."""
    if operator := relax_operator(callee):
        return f"`R.{operator.spelling}`"
    if isinstance(callee, ExternFunc):
        return f"the packed function `{callee.global_symbol}`"
    return f"`{callee.name}`" if isinstance(callee, Var | GlobalVar | Op) else "the callee"


def is_pure(call: Call) -> bool:
    """Whether the call does nothing but give its value."""
    if isinstance(call.op, Op):
        return call.op.definition.effect is not Effect.OPAQUE
    return isinstance(call.op.ty, FuncType) and call.op.ty.purity


def tuple_item(whole: Expr, index: int) -> TupleGetItem:
    """An item of a tuple, checked against its type. A negative index counts from the end."""
    ty = whole.ty
    if isinstance(ty, TupleType):
        count = len(ty.fields)
        if not -count <= index < count:
            raise Mistake("out-of-bounds", f"there is no item {index} in a tuple of {count}: {ty!r}")
        index %= count
    elif index < 0 or not (isinstance(ty, AnyType) or is_missing(ty)):
        raise Mistake(
            "type-mismatch",
            f"only a tuple has an item {index}, and this is {ty!r}",
            "take part of a tensor with `R.take` or `R.strided_slice`"
            if isinstance(ty, TensorType)
            else None,
        )
    return TupleGetItem(whole, index)


def check_condition(condition: Expr) -> None:
    """A condition is a scalar, or a tensor that may have just one element. It holds unless it is zero."""
    ty = condition.ty
    is_single = not any(type(size) is IntImm and size.value != 1 for size in shape_values(ty) or ())
    if isinstance(ty, AnyType | PrimType | TensorType) and is_single:
        return
    raise Mistake(
        "type-mismatch",
        f"a condition is a single bool, but this is {ty!r}",
        "compare it or reduce it first; `R.where` chooses element by element",
    )


def check_annotation(annotation: Type, inferred: Type, subject: str, least: Fit = Fit.UNKNOWN) -> None:
    """An annotation may say less than was inferred, or fill in what is unknown, but may not differ."""
    if fit(annotation, inferred) < least:
        raise Mistake(
            "type-mismatch",
            f"{subject} is annotated as {annotation!r}, but its value is {inferred!r}",
            "correct the annotation or remove it; `R.match_cast` checks a type at run time",
        )


def result_type(params: Sequence[Var], body: Type, annotation: Type | None) -> Type:
    """What a function's callers know of its result: the annotation, or the body's type if that says more."""
    # A function's type may hold this function's own, which would grow each time that it is inferred.
    holds_function = any(isinstance(leaf, FuncType) for leaf in leaves(body))
    if annotation is None or (fit(annotation, body) is Fit.ALWAYS and not holds_function):
        annotation = body
    shapes = {param for param in params if not isinstance(param.ty, PrimType)}
    return erase_variables(annotation, shapes.__contains__)
