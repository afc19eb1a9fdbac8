"""Calls of the operator library on `te` tensors, with TVM's names for their kernels and blocks."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build
from tvmscript_tx.ir.elements import constant_elements
from tvmscript_tx.ir.expr import Call, Expr, Var
from tvmscript_tx.ir.relax import Constant, TensorType, Tuple
from tvmscript_tx.relax.convert import to_shape
from tvmscript_tx.relax.op import lowering
from tvmscript_tx.relax.op.registry import apply_operator
from tvmscript_tx.relax.topi.names import name_stage
from tvmscript_tx.relax.types import shape_values
from tvmscript_tx.tir.te import emitter
from tvmscript_tx.tir.te.kernel_emitter import KernelEmitter
from tvmscript_tx.tir.te.tensor import Tensor

Operand = Tensor | emitter.Tensor | Expr | Sequence["Operand"]
"""A tensor of the graph, a scalar that stands for a tensor, a scalar, a shape, or a tuple of those."""


def run_operator(
    spelling: str, /, *args: object, stages: Mapping[str, str] | None = None, **attributes: object
) -> Any:
    """`R.<spelling>` on `te` tensors. `stages` has other names for some of its blocks."""
    values: dict[Expr, Operand] = {}

    def declare(value: object) -> object:
        if isinstance(value, tuple | list):
            return [declare(each) for each in value]
        if not isinstance(value, Tensor | emitter.Tensor):
            return value
        shape = value.shape if isinstance(value, Tensor) else ()
        var = Var("operand", TensorType(to_shape(shape), value.dtype))
        values[var] = value
        return var

    def look_up(arg: Expr) -> Operand:
        return tuple(map(look_up, arg.fields)) if isinstance(arg, Tuple) else values.get(arg, arg)

    call = apply_operator(spelling, *map(declare, args), **attributes)
    assert isinstance(call, Call)
    return lower_to_tensors(call, list(map(look_up, call.args)), stages)


def lower_to_tensors(call: Call, operands: Sequence[Operand], stages: Mapping[str, str] | None = None) -> Any:
    """The result of `call`, or a list of its results, given a value for each of its arguments."""
    definition = lowering.definition_of(call)
    if definition is None or not definition.method("lower"):
        raise Mistake("cannot-compile", f"{call.op!r} has no tensor expression")
    inputs: list[Tensor] = []
    first = next((each.name for each in operands if isinstance(each, Tensor)), "A")
    emit = KernelEmitter(lambda stage: (stages or {}).get(stage) or name_stage(definition, stage, first))

    def convert(value: Operand) -> lowering.Value:
        if isinstance(value, Tensor):
            inputs.append(value)
            return emitter.Tensor(value.buffer)
        if isinstance(value, Constant):
            ty = value.tensor_ty
            assert ty.dtype is not None
            return (
                emit.constant(shape_values(ty) or (), ty.dtype, value.content) if ty.ndim else inline(value)
            )
        return value if isinstance(value, Expr | emitter.Tensor) else tuple(map(convert, value))

    result = lowering.lower_call(call, list(map(convert, operands)), emit)
    if isinstance(result, tuple):
        return list(emit.to_operation(inputs, result).outputs)
    return emit.to_operation(inputs, [result]).output(0)


def inline(scalar: Constant) -> emitter.Tensor:
    """A constant without axes, to be written into the kernel."""
    assert scalar.tensor_ty.dtype is not None
    return emitter.Tensor(build.const(constant_elements(scalar)[0], scalar.tensor_ty.dtype))


def name_function(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """`emit_te` names a kernel after its function."""
    function.__name__ = function.__qualname__ = name
    return function
