"""Element-wise operators: functions of one tensor, and of several that broadcast."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Literal

from tvmscript_tx.ir import build, expr, intrinsics
from tvmscript_tx.ir.dtype import BOOL, FLOAT32, FLOAT64, INT32, INT64, DType
from tvmscript_tx.ir.expr import Expr, FloatImm
from tvmscript_tx.ir.operators import Op
from tvmscript_tx.ir.relax_operator import OpPattern, Trait
from tvmscript_tx.ir.types import PrimType
from tvmscript_tx.relax.op.entry import Entry
from tvmscript_tx.relax.op.operands import Result, TensorInfo
from tvmscript_tx.relax.op.registry import apply_operator
from tvmscript_tx.relax.op.table import define, operator, shorthand
from tvmscript_tx.tir.te.emitter import PRODUCT, SUM, Emitter, Tensor, as_tensor
from tvmscript_tx.tir.te.term import (
    Term,
    apply,
    constant,
    exp,
    if_then_else,
    product_of,
    select,
    working_dtype,
)

_UINT64 = DType("uint64")


class Unary(Entry):
    op_pattern = OpPattern.ELEMWISE

    function: Callable[[Term], Term]
    takes: Literal["floats", "bits", "any"] = "any"
    gives: DType | None = None

    def infer(self, x: TensorInfo) -> Result:
        _check_kind(self, x, self.takes, "x")
        return x.of(self.gives or x.dtype)

    def lower(self, emit: Emitter, x: Tensor) -> Tensor:
        return emit.map(self.name, lambda value: self.function(value).astype(self.out_type), x)


def _check_kind(entry: Entry, x: TensorInfo, takes: str, what: str) -> None:
    if takes == "floats":
        entry.floats(x, what)
    elif takes == "bits" and x.dtype != BOOL:
        entry.integers(x, what)


def _unary(
    name: str, doc: str, function: Callable[[Term], Term], takes: str = "any", gives: DType | None = None
) -> None:
    define(name, Unary, doc, function=function, takes=takes, gives=gives)


def _wrap_intrinsic(intrinsic: Op) -> Callable[..., Term]:
    return lambda *args: apply(intrinsic, *args)


def _wrap_rounding(intrinsic: Op) -> Callable[[Term], Term]:
    return lambda x: apply(intrinsic, x) if x.dtype.is_float else x


def _number(x: Term) -> Term:
    """`x`, with a bool as 0 or 1."""
    return x.astype(INT32) if x.dtype.is_bool else x


def _truth(x: Term) -> Term:
    return x.astype(BOOL)


def _sign(x: Term) -> Term:
    x = _number(x)
    return select(x > 0, constant(1, x.dtype), select(x < 0, constant(-1, x.dtype), x))


def is_nan(x: Term) -> Term:
    return apply(intrinsics.ISNAN, x) if x.dtype.is_float else constant(False, BOOL)


def _is_infinite(x: Term) -> Term:
    return abs(x.widen()).eq(math.inf) if x.dtype.is_float else constant(False, BOOL)


def _is_finite(x: Term) -> Term:
    return abs(x.widen()) < math.inf if x.dtype.is_float else constant(True, BOOL)


for _op in (
    *(intrinsics.EXP, intrinsics.LOG, intrinsics.SQRT, intrinsics.RSQRT, intrinsics.SIGMOID, intrinsics.ERF),
    *(intrinsics.SIN, intrinsics.COS, intrinsics.TAN, intrinsics.ASIN, intrinsics.ACOS, intrinsics.ATAN),
    *(
        intrinsics.SINH,
        intrinsics.COSH,
        intrinsics.TANH,
        intrinsics.ASINH,
        intrinsics.ACOSH,
        intrinsics.ATANH,
    ),
):
    _unary(_op.definition.spelling, _op.definition.doc, _wrap_intrinsic(_op), "floats")
for _op in intrinsics.FLOOR, intrinsics.CEIL, intrinsics.TRUNC, intrinsics.ROUND:
    _unary(_op.definition.spelling, _op.definition.doc, _wrap_rounding(_op))

_unary("abs", "The magnitude.", abs)
_unary("negative", "-x.", lambda x: -_number(x))
_unary("square", "x * x.", lambda x: _number(x) * _number(x))
_unary("sign", "-1, 0 or 1.", _sign)
_unary("logical_not", "Whether x is zero, in the dtype of x.", lambda x: ~_truth(x))
_unary(
    "bitwise_not",
    "Flips every bit.",
    lambda x: ~x if x.dtype.is_bool else apply(intrinsics.BITWISE_NOT, x),
    "bits",
)
_unary("isnan", "Whether x is NaN.", is_nan, gives=BOOL)
_unary("isinf", "Whether x is infinite.", _is_infinite, gives=BOOL)
_unary("isfinite", "Whether x is neither infinite nor NaN.", _is_finite, gives=BOOL)


class Binary(Entry):
    """Either operand may be a scalar, which counts as a tensor of one element. Two scalars give a scalar."""

    op_pattern = OpPattern.BROADCAST

    function: Callable[[Term, Term], Term]
    takes: Literal["floats", "bits", "any"] = "any"
    compares: bool = False

    def complete(self, operands: dict[str, object]) -> None:
        """A Python number takes the other operand's dtype, if both are floats or both integers."""
        for name, other in ("x1", operands["x2"]), ("x2", operands["x1"]):
            number, dtype = operands[name], other.ty.dtype if isinstance(other, Expr) else None
            if type(number) is float and dtype and dtype.is_float:
                operands[name] = build.const(number, dtype)
            elif type(number) is int and dtype and dtype.is_integer and dtype.wrap(number) == number:
                # A comparison takes integers of any dtypes, so there a bare number stays an int64.
                operands[name] = number if self.compares else build.const(number, dtype)

    def infer(self, x1: TensorInfo | Term, x2: TensorInfo | Term) -> Result:
        a, b = (TensorInfo((1,), x.dtype) if isinstance(x, Term) else x for x in (x1, x2))
        _check_kind(self, a, self.takes, "x1")
        _check_kind(self, b, self.takes, "x2")
        numbers = [x for x in (a, b) if x.dtype != BOOL]
        dtype = BOOL if self.compares or not numbers else self.common_dtype(*numbers)
        if isinstance(x1, Term) and isinstance(x2, Term) and dtype is not None:
            return PrimType(dtype)
        return self.broadcast(a, b).of(dtype)

    def lower(self, emit: Emitter, x1: Tensor | Term, x2: Tensor | Term) -> Tensor:
        if isinstance(x1, Term) and isinstance(x2, Term):
            return Tensor(self.element(x1, x2).expr)
        a, b = as_tensor(x1), as_tensor(x2)
        shape = self.out_shape
        return emit.compute(
            self.name, shape, lambda at: self.element(a.broadcast_at(at, shape), b.broadcast_at(at, shape))
        )

    def element(self, a: Term, b: Term) -> Term:
        if (
            self.compares
            and {a.dtype.kind, b.dtype.kind} == {"int", "uint"}
            and _UINT64 in (a.dtype, b.dtype)
        ):
            # No integer holds both. A negative one is the lesser, and any other fits in uint64.
            signs = (constant(-1 if x.dtype.kind == "int" else 0, INT32) for x in (a, b))
            is_negative = (a if a.dtype.kind == "int" else b) < 0
            return select(
                is_negative, self.function(*signs), self.element(a.astype(_UINT64), b.astype(_UINT64))
            )
        dtype = promote(a.dtype, b.dtype)
        value = self.function(_number(a.astype(dtype)), _number(b.astype(dtype)))
        return value.astype(BOOL if self.compares else dtype)


def promote(a: DType, b: DType) -> DType:
    """A dtype in which values of both can be compared."""
    if a == b or BOOL in (a, b):
        return b if a == BOOL else a
    if a.is_float != b.is_float:
        real, whole = (a, b) if a.is_float else (b, a)
        return FLOAT64 if whole.bits > 16 else working_dtype(real)
    if a.is_float:
        return FLOAT64 if FLOAT64 in (a, b) else FLOAT32
    return max(a, b, key=lambda dtype: dtype.bits) if a.kind == b.kind else INT64


class Commutative(Binary):
    traits = Trait.COMMUTATIVE


def _binary(name: str, doc: str, function: Callable[[Term, Term], Term], takes: str = "any") -> None:
    define(name, Binary, doc, function=function, takes=takes, compares=False)


def _comparison(name: str, doc: str, function: Callable[[Term, Term], Term]) -> None:
    define(name, Binary, doc, function=function, takes="any", compares=True)


def _node(kind: type[expr.Binary]) -> Callable[[Term, Term], Term]:
    return lambda a, b: Term(build.binary(kind, a.expr, b.expr))


def _mod(a: Term, b: Term) -> Term:
    return apply(intrinsics.FMOD, a, b) if a.dtype.is_float else _node(expr.Mod)(a, b)


def _log_add_exp(a: Term, b: Term) -> Term:
    a, b = a.widen(), b.widen()
    # Equal infinities have no difference.
    return select(a.eq(b), a + math.log(2), a.max(b) + apply(intrinsics.LOG1P, exp(-abs(a - b))))


define("add", Commutative, "x1 + x2.", function=Term.__add__, takes="any", compares=False)
_binary("subtract", "x1 - x2.", Term.__sub__)
define("multiply", Commutative, "x1 * x2.", function=Term.__mul__, takes="any", compares=False)
_binary("divide", "x1 / x2; integers divide toward zero.", Term.__truediv__)
_binary("floor_divide", "x1 / x2, rounded down.", Term.__floordiv__)
_binary("mod", "The remainder of `divide`, with the sign of x1.", _mod)
_binary("floor_mod", "The remainder of `floor_divide`, with the sign of x2.", Term.__mod__)
_binary("maximum", "The greater of the two, or NaN if either is.", Term.max)
_binary("minimum", "The lesser of the two, or NaN if either is.", Term.min)
_binary("atan2", "The angle of the point (x2, x1).", _wrap_intrinsic(intrinsics.ATAN2), "floats")
_binary("log_add_exp", "log(exp(x1) + exp(x2)), without overflow.", _log_add_exp, "floats")
_binary("logical_and", "Whether both are true.", lambda a, b: _truth(a) & _truth(b))
_binary("logical_or", "Whether either is true.", lambda a, b: _truth(a) | _truth(b))
_binary("logical_xor", "Whether exactly one is true.", lambda a, b: _truth(a).ne(_truth(b)))
_binary("bitwise_and", "x1 & x2.", _node(expr.BitAnd), "bits")
_binary("bitwise_or", "The bits that are set in either.", _node(expr.BitOr), "bits")
_binary("bitwise_xor", "x1 ^ x2.", _node(expr.BitXor), "bits")
_binary("left_shift", "x1 << x2.", _node(expr.ShiftLeft), "bits")
_binary("right_shift", "x1 >> x2, keeping the sign of a signed x1.", _node(expr.ShiftRight), "bits")
_comparison("equal", "x1 == x2.", Term.eq)
_comparison("not_equal", "x1 != x2.", Term.ne)
_comparison("less", "x1 < x2.", Term.__lt__)
_comparison("less_equal", "x1 <= x2.", Term.__le__)
_comparison("greater", "x1 > x2.", Term.__gt__)
_comparison("greater_equal", "x1 >= x2.", Term.__ge__)


class Power(Binary):
    def lower(self, emit: Emitter, x1: Tensor | Term, x2: Tensor | Term) -> Tensor:
        dtype = promote(x1.dtype, x2.dtype)
        if not dtype.is_integer:
            return super().lower(emit, x1, x2)
        if isinstance(x1, Term) and isinstance(x2, Term):
            return Tensor(_scalar_power(x1.astype(dtype), x2.astype(dtype)).expr)
        # By repeated squaring, because a float cannot hold every int64.
        shape = self.out_shape
        result = emit.temporary(self.name, shape, dtype)
        with emit.grid(shape) as at:
            base, exponent = (as_tensor(x).broadcast_at(at, shape).astype(dtype) for x in (x1, x2))
            # Only 1 and -1 have a negative power that is not zero, and its parity decides it.
            square = emit.variable("square", base)
            left = emit.variable("left", select(exponent < 0, exponent % 2, exponent))
            emit.assign(result[at], (exponent >= 0) | abs(base).eq(1))
            with emit.repeat_while(left > 0):
                emit.assign(result[at], select((left % 2).eq(1), result[at] * square, result[at]))
                emit.assign(square, square * square)
                emit.assign(left, left // 2)
        return result


def _scalar_power(base: Term, exponent: Term) -> Term:
    """An integer power as one expression, since it may be a size."""
    exact, square = constant(1, base.dtype), base
    for bit in range(6):
        exact, square = exact * select((exponent // 2**bit % 2).eq(1), square, 1), square * square
    # Beyond those exponents, only -1, 0 or 1 can come out without an overflow.
    return if_then_else(exponent.within(64), exact, _power(base, exponent).astype(base.dtype))


def _power(base: Term, exponent: Term) -> Term:
    if not base.dtype.is_float:
        return apply(intrinsics.POW, base.astype(FLOAT64), exponent.astype(FLOAT64))
    if isinstance(exponent.expr, FloatImm) and exponent.expr.value in (2, 3):
        return product_of([base.widen()] * int(exponent.expr.value))
    return apply(intrinsics.POW, base, exponent)


define("power", Power, "x1 to the power of x2.", function=_power, takes="any", compares=False)


@operator("astype")
class AsType(Entry):
    """Converts each element; a float becomes an integer toward zero."""

    op_pattern = OpPattern.ELEMWISE

    dtype: DType

    def infer(self, x: TensorInfo) -> Result:
        return x.of(self.dtype)

    def lower(self, emit: Emitter, x: Tensor) -> Tensor:
        return emit.convert(x, self.dtype)


@operator("wrap_param")
class WrapParam(Entry):
    """Converts a parameter to the dtype that the model computes in."""

    op_pattern = OpPattern.ELEMWISE

    dtype: DType = FLOAT32

    def infer(self, data: TensorInfo) -> Result:
        return data.of(self.dtype)

    def lower(self, emit: Emitter, data: Tensor) -> Tensor:
        return emit.convert(data, self.dtype)


@operator("clip")
class Clip(Entry):
    """Limits each element to the range from `min` to `max`; if those cross, it is `max`."""

    op_pattern = OpPattern.ELEMWISE

    def infer(self, x: TensorInfo, min: Term, max: Term) -> Result:
        return x

    def lower(self, emit: Emitter, x: Tensor, min: Term, max: Term) -> Tensor:
        least, greatest = saturate(min, x.dtype), saturate(max, x.dtype)
        return emit.map(self.name, lambda value: value.max(least).min(greatest), x)


def saturate(value: Term, dtype: DType) -> Term:
    """`value` in `dtype`, or the nearest integer of that dtype if it has no such value."""
    if dtype.is_float or value.dtype == dtype:
        return value.astype(dtype)
    least, greatest = dtype.limits
    if not value.dtype.is_float:
        own_least, own_greatest = value.dtype.limits
        return value.clamp(max(least, own_least), min(greatest, own_greatest)).astype(dtype)
    value = value.widen()
    if dtype.bits <= 16:
        return value.clamp(float(least), float(greatest)).astype(dtype)
    # The greatest integer may round upward as a float, so it is chosen and not converted.
    return if_then_else(
        value >= float(greatest), constant(greatest, dtype), value.max(float(least)).astype(dtype)
    )


@operator("where")
class Where(Entry):
    """x1 where the condition holds, and x2 elsewhere."""

    op_pattern = OpPattern.BROADCAST

    def infer(self, condition: TensorInfo, x1: TensorInfo, x2: TensorInfo) -> Result:
        if condition.dtype not in (BOOL, None):
            problem = f"`condition` must hold bool, and holds {condition.dtype}"
            raise self.wrong(problem, 'convert it with `R.astype(condition, "bool")`', "type-mismatch")
        return self.broadcast(x1, x2, condition).of(self.common_dtype(x1, x2))

    def lower(self, emit: Emitter, condition: Tensor, x1: Tensor, x2: Tensor) -> Tensor:
        shape = self.out_shape
        return emit.compute(
            self.name, shape, lambda at: select(*(x.broadcast_at(at, shape) for x in (condition, x1, x2)))
        )


@shorthand("masked_fill")
def masked_fill(x: Expr, mask: Expr, value: Expr) -> Expr:
    """`value` where the mask holds, and x elsewhere."""
    return apply_operator("where", mask, apply_operator("full_like", x, value), x)


@operator("ewise_fma")
class MultiplyAdd(Entry):
    """x1 * x2 + x3, for tensors of one shape."""

    op_pattern = OpPattern.ELEMWISE

    def infer(self, x1: TensorInfo, x2: TensorInfo, x3: TensorInfo) -> Result:
        known = next((x for x in (x1, x2, x3) if x.ndim >= 0), x1)
        if known.ndim >= 0:
            self.require_shape(x2, known.shape, "x2")
            self.require_shape(x3, known.shape, "x3")
        return known.of(self.common_dtype(x1, x2, x3))

    def lower(self, emit: Emitter, x1: Tensor, x2: Tensor, x3: Tensor) -> Tensor:
        return emit.compute(
            self.name, x1.shape, lambda at: SUM.combine(PRODUCT.combine(x1[at], x2[at]), x3[at])
        )
