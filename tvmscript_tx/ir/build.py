"""Constructors for IR that the compiler writes itself. A script's own promotion rules are its dialect's.

A Python number takes the dtype of the other operand, integers of different widths are widened, and
a scalar beside a vector is broadcast. Integer constants are folded.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import reduce

from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import Buffer, BufferLoad, BufferType
from tvmscript_tx.ir.dtype import BOOL, FLOAT32, INT32, INT64, DType
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.expr import Expr, FloatImm, IntImm, Var
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.operators import Intrinsic, Op
from tvmscript_tx.ir.stmt import BufferStore, For, ForKind, IfThenElse, Stmt, sequence
from tvmscript_tx.ir.types import Type, type_of_dtype

Operand = Expr | int | float

TRUE = IntImm(BOOL, 1)
FALSE = IntImm(BOOL, 0)


def const(value: float, dtype: DType) -> Expr:
    """`value` as a cast to `dtype` would give it, in every lane."""
    element = dtype.element
    scalar: Expr
    if element.is_float:
        scalar = FloatImm(element, value)
    else:
        scalar = IntImm(element, int(bool(value)) if element.is_bool else element.wrap(int(value)))
    return e.Broadcast(scalar, dtype.lanes, dtype.scalable) if dtype.is_vector else scalar


def constant(value: Operand | None) -> int | None:
    """The value of an integer constant; None for anything else."""
    if type(value) is IntImm:
        return value.value
    return value if isinstance(value, int) else None


def as_expr(value: Operand) -> Expr:
    """A Python number as int32, as int64 if it must be, or as float32."""
    if isinstance(value, Expr):
        return value
    if isinstance(value, bool):
        return TRUE if value else FALSE
    if isinstance(value, float):
        return const(value, FLOAT32)
    return IntImm(INT32 if INT32.wrap(value) == value else INT64, value)


def variable(name: str, dtype: DType = INT64) -> Var:
    return Var(name, type_of_dtype(dtype))


def new_buffer(name: str, shape: Iterable[Operand], dtype: DType, scope: str = "global") -> Buffer:
    return Buffer(name, BufferType(tuple(map(as_expr, shape)), dtype, scope=scope))


def cast(value: Operand, dtype: DType) -> Expr:
    if not isinstance(value, Expr):
        return const(value, dtype)
    if value.dtype == dtype:
        return value
    if type(value) is IntImm and (not dtype.is_float or abs(value.value) < 2**53):
        return const(value.value, dtype)
    if dtype.is_vector and not value.dtype.is_vector:
        return e.Broadcast(cast(value, dtype.element), dtype.lanes, dtype.scalable)
    return e.Cast(dtype, value)


def match_dtypes(a: Operand, b: Operand) -> tuple[Expr, Expr]:
    """Both operands in one dtype."""
    if not isinstance(a, Expr):
        second, first = match_dtypes(as_expr(b), a)
        return first, second
    dtype = a.dtype
    if not isinstance(b, Expr):
        if dtype.kind == "int" and dtype.wrap(int(b)) != b:
            dtype = INT64.shaped_like(dtype)
        return cast(a, dtype), const(b, dtype)
    other = b.dtype
    if dtype is other:
        return a, b
    if dtype.element != other.element and not (dtype.is_integer and other.is_integer):
        raise TypeError(f"operands of {dtype} and {other} need a cast")
    common = (dtype if dtype.bits >= other.bits else other).shaped_like(dtype if dtype.is_vector else other)
    return cast(a, common), cast(b, common)


def truncated_quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


INTEGER_MEANINGS: dict[type[e.Binary], Callable[[int, int], int]] = {
    e.Add: operator.add,
    e.Sub: operator.sub,
    e.Mul: operator.mul,
    e.Div: truncated_quotient,
    e.Mod: lambda a, b: a - b * truncated_quotient(a, b),
    e.FloorDiv: operator.floordiv,
    e.FloorMod: operator.mod,
    e.Min: min,
    e.Max: max,
    e.BitAnd: operator.and_,
    e.BitOr: operator.or_,
    e.BitXor: operator.xor,
    e.And: operator.and_,
    e.Or: operator.or_,
    e.EQ: operator.eq,
    e.NE: operator.ne,
    e.LT: operator.lt,
    e.LE: operator.le,
    e.GT: operator.gt,
    e.GE: operator.ge,
}
DIVISIONS = (e.Div, e.Mod, e.FloorDiv, e.FloorMod)
_RIGHT_IDENTITIES: dict[type[e.Binary], int] = {
    e.Add: 0,
    e.Sub: 0,
    e.Mul: 1,
    e.Div: 1,
    e.FloorDiv: 1,
    e.And: 1,
    e.Or: 0,
}


def binary(kind: type[e.Binary], a: Operand, b: Operand) -> Expr:
    a, b = match_dtypes(a, b)
    left, right = constant(a), constant(b)
    if left is None and right is None:
        return kind(a, b)
    if (
        left is not None
        and right is not None
        and kind in INTEGER_MEANINGS
        and (right or kind not in DIVISIONS)
    ):
        return const(INTEGER_MEANINGS[kind](left, right), BOOL if issubclass(kind, e.Comparison) else a.dtype)
    identity = _RIGHT_IDENTITIES.get(kind)
    if identity is not None and right == identity:
        return a
    if kind in (e.Add, e.Mul, e.And, e.Or) and left == identity:
        return b
    if kind in (e.And, e.Or) and left is not None:
        return a  # It decides, and `b` would not be evaluated.
    return kind(a, b)


def _operation(kind: type[e.Binary]) -> Callable[[Operand, Operand], Expr]:
    return lambda a, b: binary(kind, a, b)


add, sub, mul, div = _operation(e.Add), _operation(e.Sub), _operation(e.Mul), _operation(e.Div)
floordiv, floormod = _operation(e.FloorDiv), _operation(e.FloorMod)
minimum, maximum = _operation(e.Min), _operation(e.Max)
eq, ne, lt, le = _operation(e.EQ), _operation(e.NE), _operation(e.LT), _operation(e.LE)
gt, ge = _operation(e.GT), _operation(e.GE)


def ceildiv(a: Operand, b: Operand) -> Expr:
    """For a positive `b`, and sizes that are far from the end of their dtype."""
    return floordiv(add(a, sub(b, 1)), b)


def ceiling_quotient(a: Expr, b: Expr) -> Expr:
    """The ceiling of `a / b`, for either sign and up to the ends of the dtype. It evaluates both twice."""
    return add(floordiv(a, b), cast(ne(floormod(a, b), 0), a.dtype))


def ceiling_operands(value: Node) -> tuple[Expr, Expr] | None:
    """`a` and `b`, if `value` is what `ceiling_quotient` gives for them."""
    match value:
        case e.Add(a=e.FloorDiv() as quotient, b=e.Cast(value=e.NE(a=e.FloorMod() as remainder, b=zero))):
            pairs = (quotient.a, remainder.a), (quotient.b, remainder.b)
            if constant(zero) == 0 and all(x is y or structural_equal(x, y) for x, y in pairs):
                return quotient.a, quotient.b
    return None


def total(terms: Iterable[Operand]) -> Expr:
    return reduce(add, terms, as_expr(0))


def product(factors: Iterable[Operand]) -> Expr:
    """The product in int64, as a count of elements must be."""
    return reduce(mul, factors, const(1, INT64))


def stop_of(indices: e.Range) -> Expr:
    """The index after the last, also of a range that is one index alone."""
    return add(indices.start, 1) if indices.stop is None else indices.stop


def or_true(condition: Expr | None) -> Expr:
    """A predicate that may be absent, as a condition."""
    return TRUE if condition is None else condition


def all_of(conditions: Iterable[Expr]) -> Expr:
    result: Expr = TRUE
    for condition in conditions:
        result = binary(e.And, result, condition)
    return result


def any_of(conditions: Iterable[Expr]) -> Expr:
    result: Expr = FALSE
    for condition in conditions:
        result = binary(e.Or, result, condition)
    return result


def negation(condition: Expr) -> Expr:
    if type(condition) is IntImm:
        return FALSE if condition.value else TRUE
    return condition.a if type(condition) is e.Not else e.Not(condition)


def choose(kind: type[e.Choice], condition: Expr, true_value: Operand, false_value: Operand) -> Expr:
    true_value, false_value = match_dtypes(true_value, false_value)
    if type(condition) is IntImm:
        return true_value if condition.value else false_value
    if condition.dtype.is_vector:
        dtype = true_value.dtype.shaped_like(condition.dtype)
        true_value, false_value = cast(true_value, dtype), cast(false_value, dtype)
    return kind(condition, true_value, false_value)


def select(condition: Expr, true_value: Operand, false_value: Operand) -> Expr:
    return choose(e.Select, condition, true_value, false_value)


def conditional(condition: Expr, true_value: Operand, false_value: Operand) -> Expr:
    return choose(e.Conditional, condition, true_value, false_value)


def call(op: Op, *args: Expr, ty: Type | None = None) -> Expr:
    """A call of an intrinsic. `ty` is for one whose arguments do not give its type."""
    if ty is None:
        assert isinstance(op.definition, Intrinsic) and op.definition.infer, f"{op.name} needs `ty`"
        ty = op.definition.infer(args)
    return e.Call(op, args, ty=ty)


def load(buffer: Buffer, *indices: Operand) -> BufferLoad:
    return BufferLoad(buffer, tuple(map(as_expr, indices)))


def store(buffer: Buffer, indices: Sequence[Operand], value: Operand) -> BufferStore:
    target = load(buffer, *indices)
    return BufferStore(buffer, target.indices, cast(value, target.dtype))


def loop(
    var: Var, stop: Operand, *body: Stmt | None, start: Operand = 0, kind: ForKind = ForKind.SERIAL
) -> For:
    return For(cast(start, var.dtype), cast(stop, var.dtype), None, var, sequence(*body), kind)


def when(condition: Expr, then_case: Stmt, else_case: Stmt | None = None) -> Stmt:
    if type(condition) is IntImm:
        return sequence(then_case if condition.value else else_case)
    return IfThenElse(condition, then_case, else_case)


def strides_of(buffer: Buffer) -> tuple[Expr, ...]:
    """The stride of each axis, in elements and in int64."""
    if buffer.ty.strides:
        return tuple(cast(stride, INT64) for stride in buffer.ty.strides)
    return tuple(product(buffer.shape[axis + 1 :]) for axis in range(len(buffer.shape)))
