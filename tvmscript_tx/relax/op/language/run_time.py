"""Operators that look at values as the function runs: printing, assertions, and shapes as values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.build import constant
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.expr import Call, Expr, StringImm
from tvmscript_tx.ir.operators import Effect
from tvmscript_tx.ir.relax import ANY_TYPE, ShapeType, TensorType
from tvmscript_tx.ir.relax_operator import Arguments, Trait
from tvmscript_tx.ir.types import UNIT_TYPE, Type
from tvmscript_tx.relax.convert import to_expr, to_shape
from tvmscript_tx.relax.inference import check_condition, strip_distribution
from tvmscript_tx.relax.interpreter import CallSite, ShapeValue
from tvmscript_tx.relax.op.language.table import Parts, composite, operator, require, wrong
from tvmscript_tx.relax.types import shape_values


def format_values(text: str, values: Sequence[object]) -> str:
    """What `R.print` and `R.assert_op` make of a format and its values; without one, the values in a row."""
    try:
        return text.format(*map(str, values)) if text else " ".join(map(str, values))
    except (LookupError, ValueError, AttributeError):
        problem = f"the format {text!r} cannot be filled in with {len(values)} value(s)"
        raise Mistake("wrong-arguments", problem, "write `{}` for each value, and `{{` for a brace") from None


def write_values(text: str, *values: object) -> tuple[()]:
    print(format_values(text, values))
    return ()


def _format(text: Expr) -> dict[str, object]:
    if isinstance(text, StringImm):
        return {"format": text.value} if text.value else {}
    return {"format": text}


@operator(
    "print",
    lambda call: UNIT_TYPE,
    lambda call: Arguments(call.args[1:], _format(call.args[0])),
    effect=Effect.OPAQUE,
    traits=Trait.INTERPRETED,
    run=lambda site, *args: write_values(*args),
)
def print_values(*values: object, format: object = "") -> Parts:
    """Prints the values, in the place of each `{}` of `format` if that is given."""
    return Parts([to_expr(format), *map(to_expr, values)])


def _assertion_type(call: Call) -> Type:
    check_condition(call.args[0])
    return UNIT_TYPE


def _assertion_arguments(call: Call) -> Arguments:
    condition, text, *values = call.args
    return Arguments([condition, values] if values else [condition], _format(text))


def _run_assertion(site: CallSite, condition: object, text: object, *values: object) -> tuple[()]:
    site.interpreter.require(condition, text, values)
    return ()


@operator("assert_op", _assertion_type, _assertion_arguments, effect=Effect.OPAQUE, run=_run_assertion)
def assert_op(condition: object, format_args: object = None, format: object = "") -> Parts:
    """Raises `AssertionError`, with `format` filled in from `format_args`, unless the condition holds."""
    values = format_args if isinstance(format_args, tuple | list) else [format_args]
    return Parts(
        [to_expr(condition), to_expr(format), *(to_expr(each) for each in values if each is not None)]
    )


@operator("null_value", lambda call: ANY_TYPE, traits=Trait.INTERPRETED, run=lambda site: None)
def null_value() -> Parts:
    """The value that stands for none."""
    return Parts()


def _shape_of_type(call: Call) -> Type:
    ty = strip_distribution(call.args[0].ty)
    if isinstance(ty, TensorType):
        return ShapeType(shape_values(ty), ty.ndim)
    require(call, 0, TensorType, "a tensor")
    return ShapeType()


@operator(
    "shape_of",
    _shape_of_type,
    run=lambda site, x: site.interpreter.shape_of(site.interpreter.expect_tensor(x)),
)
def shape_of(expr: object) -> Parts:
    """The shape of a tensor."""
    return Parts([to_expr(expr)])


def _shape_to_tensor_type(call: Call) -> Type:
    require(call, 0, ShapeType, "a shape")
    ty = call.args[0].ty
    ndim = ty.ndim if isinstance(ty, ShapeType) else -1
    return TensorType(to_shape([ndim]) if ndim >= 0 else None, INT64, ndim=1)


@operator(
    "shape_to_tensor",
    _shape_to_tensor_type,
    run=lambda site, x: site.interpreter.shape_to_tensor(site.interpreter.expect_shape(x)),
)
def shape_to_tensor(expr: object) -> Parts:
    """The sizes of a shape, as a vector of int64."""
    return Parts([to_shape(expr)])


def read_shape(vector: Any) -> ShapeValue:
    if vector.ndim != 1 or vector.dtype.kind not in "iu":
        raise TypeError(
            f"a shape is made from a vector of integers, not from {vector.dtype} of shape {vector.shape}"
        )
    return ShapeValue(vector.tolist())


def _tensor_to_shape_type(call: Call) -> Type:
    require(call, 0, TensorType, "a tensor")
    ty = call.args[0].ty
    if isinstance(ty, TensorType) and (ty.ndim not in (-1, 1) or (ty.dtype and not ty.dtype.is_integer)):
        raise wrong(call, f"expects a vector of integers, but is given {ty!r}")
    sizes = shape_values(ty)
    length = constant(sizes[0]) if sizes else None
    return ShapeType(None, -1 if length is None else length)


@operator(
    "tensor_to_shape",
    _tensor_to_shape_type,
    traits=Trait.DATA_DEPENDENT | Trait.INTERPRETED,
    run=lambda site, x: read_shape(site.interpreter.expect_tensor(x)),
)
def tensor_to_shape(expr: object) -> Parts:
    """The shape whose sizes a vector of integers holds."""
    return Parts([to_expr(expr)])


@composite("stop_lift_params")
@operator("builtin.stop_lift_params", lambda call: call.args[0].ty, traits=Trait.IDENTITY | Trait.VIEW)
def stop_lift_params(x: object) -> Parts:
    """Its operand, marked for a pass that lifts the work on weights out of a function to stop at."""
    return Parts([to_expr(x)])
