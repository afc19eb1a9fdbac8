"""`topi`'s functions of each element, of one tensor or of several that broadcast."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from tvmscript_tx.ir import promotion
from tvmscript_tx.ir.dtype import BOOL, DType
from tvmscript_tx.ir.operands import as_dtype, as_expr, operand
from tvmscript_tx.relax.topi.library import name_function, run_operator
from tvmscript_tx.tir.te import emitter
from tvmscript_tx.tir.te.operations import compute
from tvmscript_tx.tir.te.tensor import Tensor

_OF_FLOATS = "acos acosh asin asinh atan atanh cos cosh erf exp log rsqrt sigmoid sin sinh sqrt tan tanh"
_OF_ANY = "abs bitwise_not ceil floor isfinite isinf isnan logical_not negative round sign trunc"
_OF_TWO = (
    "add atan2 bitwise_and bitwise_or bitwise_xor divide equal floor_divide floor_mod greater greater_equal "
    "left_shift less less_equal log_add_exp logical_and logical_or logical_xor maximum minimum mod multiply "
    "not_equal power right_shift subtract"
)


def as_tensors(*values: object) -> list[Tensor | emitter.Tensor]:
    """The values in their common dtype, with each scalar as a tensor without axes."""
    given = [each if isinstance(each, Tensor) else operand(each) for each in values]
    dtypes = [each.dtype if isinstance(each, Tensor) else promotion.dtype_of(each) for each in given]
    # A bare number takes the dtype of the tensor beside it, unless that would drop its fraction.
    typed = [dtype for dtype, each in zip(dtypes, given, strict=True) if not isinstance(each, int | float)]
    known = reduce(promotion.common_dtype, typed or dtypes)
    numbers = [each for each in given if isinstance(each, int | float)]
    adapts = known.is_float or all(type(each) is int and known.wrap(each) == each for each in numbers)
    dtype = known if adapts else reduce(promotion.common_dtype, dtypes)
    return [_convert(each, dtype) for each in given]


def _convert(value: Any, dtype: DType) -> Any:
    if isinstance(value, Tensor):
        return value if value.dtype == dtype else cast(value, dtype)
    return emitter.Tensor(promotion.cast(value, dtype))


def _define_unary(name: str) -> Callable[..., Any]:
    def apply(x: Tensor) -> Any:
        if name in _OF_FLOATS.split() and not x.dtype.is_float:
            raise TypeError(f"topi.{name} only supports floating-point inputs, but got {x.dtype}")
        return run_operator(name, x)

    return name_function(name, apply)


def _define_binary(name: str) -> Callable[..., Any]:
    def apply(lhs: object, rhs: object) -> Any:
        result = run_operator(name, *as_tensors(lhs, rhs))
        return result if isinstance(lhs, Tensor) or isinstance(rhs, Tensor) else result()

    return name_function(name, apply)


FUNCTIONS = {
    **{name: _define_unary(name) for name in f"{_OF_FLOATS} {_OF_ANY}".split()},
    **{name: _define_binary(name) for name in _OF_TWO.split()},
}


def identity(x: Tensor) -> Any:
    return compute(x.shape, x.__call__)


def cast(x: object, dtype: object) -> Any:
    if not isinstance(x, Tensor):
        return as_expr(x).astype(dtype)
    return run_operator("astype", x, as_dtype(dtype))


def clip(x: Tensor, a_min: object, a_max: object) -> Any:
    return run_operator("clip", x, a_min, a_max)


def where(condition: Tensor, x: object, y: object) -> Any:
    return run_operator("where", _convert(condition, BOOL), *as_tensors(x, y))


def elemwise_sum(xs: Sequence[Tensor]) -> Any:
    return reduce(FUNCTIONS["add"], xs)


def full(shape: object, dtype: object, fill_value: object) -> Any:
    return run_operator("full", shape, _convert(operand(fill_value), as_dtype(dtype)))


def full_like(x: Tensor, fill_value: object) -> Any:
    return full(x.shape, x.dtype, fill_value)
