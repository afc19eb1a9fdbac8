"""How a call of a tensor operator runs: as TensorIR, or as a NumPy function if its data decides its shape."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tvmscript_tx.analysis.arithmetic import SIZE_FACTS
from tvmscript_tx.ir.expr import Call, Expr, Var
from tvmscript_tx.ir.operators import Op
from tvmscript_tx.ir.relax import ShapeExpr, TensorType, Tuple
from tvmscript_tx.relax.convert import to_dtype, to_expr, to_shape
from tvmscript_tx.relax.op.table import Definition
from tvmscript_tx.tir.te.emitter import Emitter, Tensor

Value = Tensor | Expr | Sequence["Value"]
"""A tensor; a scalar expression or a `ShapeExpr`, in the function's own variables; or a tuple of values."""


def definition_of(call: Call) -> Definition | None:
    """The table's entry for the operator that is called, if it has one."""
    definition = call.op.definition if isinstance(call.op, Op) else None
    return definition if isinstance(definition, Definition) else None


def lower_call(call: Call, operands: Sequence[Value], emit: Emitter) -> Tensor | tuple[Tensor, ...]:
    """Append the stages of `call`, given a value for each of its arguments.

    The operands decide the result's shape, however little the call's types say. What the type rule cannot
    prove of their sizes is checked when the function runs. A result may be an operand, or a view of one.
    """
    definition = definition_of(call)
    assert definition is not None
    entry = definition.entry(call.attrs, lowering=True)
    entry.written = call.args
    args = [_stand_in(operand) for operand in operands]
    definition.apply_rule(entry, args)
    facts = SIZE_FACTS.with_sizes([extent.expr for tensor in tensors_in(operands) for extent in tensor.shape])
    for condition, message in entry.requirements:
        if not facts.proves(condition.expr):
            emit.require(condition, f"R.{definition.spelling}: ", *message)
    lower: Callable[..., Tensor | tuple[Tensor, ...]] = getattr(entry, "lower")  # noqa: B009
    views = definition.views(args)
    return lower(
        emit, *(value if tensors_in(value) else view for value, view in zip(operands, views, strict=True))
    )


def numpy_function(call: Call) -> Callable[..., object]:
    """What computes `call` from NumPy arrays and Python numbers. It gives new arrays, or a tuple of them."""
    definition = definition_of(call)
    assert definition is not None
    entry = definition.entry(call.attrs)
    evaluate: Callable[..., object] = getattr(entry, "evaluate")  # noqa: B009

    def check_and_evaluate(*operands: object) -> object:
        # The call's types may have said too little for its rule to check.
        definition.apply_rule(entry, [_declare_like(each) for each in operands])
        return evaluate(*operands)

    return check_and_evaluate


def _declare_like(operand: object) -> Expr:
    """An argument with the shape and the dtype of an array; a number stays one."""
    shape, dtype = getattr(operand, "shape", None), getattr(operand, "dtype", None)
    return to_expr(operand) if shape is None else Var("operand", TensorType(to_shape(shape), to_dtype(dtype)))


def _stand_in(value: Value) -> Expr:
    """An argument whose type says all that is known of `value`."""
    if isinstance(value, Tensor):
        return Var(
            "operand", TensorType(ShapeExpr(tuple(extent.expr for extent in value.shape)), value.dtype)
        )
    return value if isinstance(value, Expr) else Tuple(tuple(map(_stand_in, value)))


def tensors_in(value: Value) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    return [] if isinstance(value, Expr) else [tensor for field in value for tensor in tensors_in(field)]
