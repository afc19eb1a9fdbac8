"""Operators as functions, and the constructors of expression nodes, which never fold."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial, reduce

from tvmscript_tx.analysis.arithmetic import has_effect
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.tir import declarations, indexing
from tvmscript_tx.dialects.tir.annotations import scalar_type
from tvmscript_tx.dialects.tir.arguments import as_buffer, as_int, as_items, as_text
from tvmscript_tx.dialects.tir.names import register_name, set_title
from tvmscript_tx.dialects.tir.names.statements import as_variable
from tvmscript_tx.dialects.tir.values import Value, as_dtype, as_expr, operand, subscript_of
from tvmscript_tx.ir import build, operations, promotion
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.build import Operand
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.intrinsics import FMOD
from tvmscript_tx.ir.operations import Operation


def _binary(operation: Operation, kind: type[e.Binary], doc: str, *names: str) -> Callable[..., Value]:
    def apply(a: object, b: object, *, dtype: object = None) -> Value:
        return Value(operation(kind, operand(a), operand(b)))

    return register_name(*names)(set_title(apply, names[0], doc))


def _any_division(kind: type[e.Binary], a: Operand, b: Operand) -> Expr:
    a, b = promotion.promote(a, b)
    if a.dtype.is_float and kind is e.Mod:
        return build.call(FMOD, a, b)
    return (operations.true_division if a.dtype.is_float else operations.integer_division)(kind, a, b)


def _ceiling_division(kind: type[e.Binary], a: Operand, b: Operand) -> Expr:
    a, b = promotion.promote(a, b)
    operations.integer_division(kind, a, b)  # It refuses what no division takes.
    if not has_effect(a) and not has_effect(b):
        return build.ceiling_quotient(a, b)
    dividend, divisor = build.variable("dividend", a.dtype), build.variable("divisor", b.dtype)
    return e.Let(a, dividend, e.Let(b, divisor, build.ceiling_quotient(dividend, divisor)))


def _extreme(kind: type[e.Binary], doc: str) -> None:
    def apply(a: object, b: object, *others: object, dtype: object = None) -> Value:
        pick = partial(operations.arithmetic, kind)
        return Value(reduce(pick, map(operand, others), pick(operand(a), operand(b))))

    register_name(kind.SYMBOL)(set_title(apply, kind.SYMBOL, doc))


_extreme(e.Min, "The least of the values; NaN if any is.")
_extreme(e.Max, "The greatest of the values; NaN if any is.")
_binary(operations.integer_division, e.FloorDiv, "`a // b`.", "floordiv", "indexdiv")
_binary(operations.integer_division, e.FloorMod, "`a % b`.", "floormod", "indexmod")
_binary(operations.integer_division, e.Div, "The quotient, rounded toward zero.", "truncdiv")
_binary(_any_division, e.Mod, "The remainder, with the sign of `a`.", "truncmod")
_binary(_any_division, e.Div, "`/` for floats, and `T.truncdiv` for integers.", "div")
_binary(_ceiling_division, e.FloorDiv, "The quotient, rounded up.", "ceildiv")
for _comparison in e.LT, e.LE, e.GT, e.GE, e.EQ, e.NE:
    _binary(operations.comparison, _comparison, f"`a {_comparison.SYMBOL} b`.", _comparison.__name__.lower())
_binary(operations.bitwise, e.BitAnd, "`a & b`.", "bitwise_and")
_binary(operations.bitwise, e.BitOr, "`a | b`.", "bitwise_or")
_binary(operations.bitwise, e.BitXor, "`a ^ b`.", "bitwise_xor")
_binary(operations.bitwise, e.ShiftLeft, "`a << b`.", "shift_left")
_binary(operations.bitwise, e.ShiftRight, "`a >> b`.", "shift_right")
_binary(operations.logical, e.And, "`a and b`.", "And")
_binary(operations.logical, e.Or, "`a or b`.", "Or")

_INTEGER_NODES = {
    "Mod": e.Mod,
    "BitwiseAnd": e.BitAnd,
    "BitwiseOr": e.BitOr,
    "BitwiseXor": e.BitXor,
    "LShift": e.ShiftLeft,
    "RShift": e.ShiftRight,
}
_NUMBER_NODES = (
    *(e.Add, e.Sub, e.Mul, e.Div, e.FloorDiv, e.FloorMod, e.Min, e.Max),
    *(e.EQ, e.NE, e.LT, e.LE, e.GT, e.GE),
)


def _build_unfolded(kind: type[e.Binary], a: Operand, b: Operand) -> Expr:
    a, b = promotion.promote(a, b)
    if a.dtype.is_float and kind is e.Mod:
        return build.call(FMOD, a, b)
    if a.dtype.is_float and kind not in _NUMBER_NODES:
        raise Mistake("type-mismatch", f"`{kind.SYMBOL}` takes integers, not {a.dtype}")
    return kind(a, b)


for _name, _kind in {**_INTEGER_NODES, **{kind.__name__: kind for kind in _NUMBER_NODES}}.items():
    _binary(_build_unfolded, _kind, f"The node for `{_kind.SYMBOL}`, even of constants.", _name)


@register_name("Not")
def logical_not(a: object) -> Value:
    """`not a`."""
    return Value(e.Not(operations.condition(operand(a), "`T.Not`")))


@register_name("bitwise_not", "BitwiseNot")
def bitwise_not(x: object, *, dtype: object = None) -> Value:
    """`~x`."""
    return Value(operations.invert(operand(x)))


def _connective(name: str, kind: type[e.Binary], empty: bool) -> None:
    def join(*conditions: object) -> Value:
        tests = [operations.condition(operand(each), f"`T.{name}`") for each in conditions or [empty]]
        return Value(reduce(lambda a, b: operations.logical(kind, a, b), tests))

    register_name(name)(set_title(join, name, f"The conditions joined by `{kind.SYMBOL}`."))


_connective("all", e.And, empty=True)
_connective("any", e.Or, empty=False)


@register_name("if_then_else")
def if_then_else(cond: object, t: object, f: object, *, dtype: object = None, ty: object = None) -> Value:
    """`t if cond else f`: only the chosen value is evaluated."""
    return Value(operations.choice(e.Conditional, operand(cond), operand(t), operand(f)))


@register_name("Select")
def select(condition: object, true_value: object, false_value: object) -> Value:
    """One of two values, both of which may be evaluated."""
    first, second = operand(true_value), operand(false_value)
    if isinstance(first, Expr) and isinstance(second, Expr) and first.dtype.element != second.dtype.element:
        message = f"`T.Select` takes two values of one dtype, not {first.dtype} and {second.dtype}"
        raise Mistake("type-mismatch", message, "convert one with `T.Cast(dtype, value)`")
    return Value(operations.choice(e.Select, operand(condition), first, second))


@register_name("cast")
def cast(value: object, dtype: object = None, *, ty: object = None) -> Value:
    """`value` converted to `dtype`."""
    return Value(promotion.cast(operand(value), as_dtype(ty if dtype is None else dtype)))


@register_name("Cast")
def cast_node(dtype: object, value: object) -> Value:
    """The node that converts `value` to `dtype`, even if it is a constant or has that dtype."""
    target, given = as_dtype(dtype), operand(value)
    if isinstance(given, float):
        return Value(promotion.cast(given, target))
    expr = promotion.to_expr(given)
    promotion.check_cast(expr.dtype, target)
    return Value(e.Cast(target, expr))


@register_name("const")
def const(value: object, dtype: object = None) -> Value:
    """A number as a constant, by default of its own dtype."""
    return Value(as_expr(value)) if dtype is None else scalar_type(as_dtype(dtype))(value)


def _immediate(name: str, *kinds: str) -> None:
    def make(dtype: object, value: object) -> Value:
        if as_dtype(dtype).kind not in kinds or not isinstance(
            (made := const(value, dtype)).node, e.IntImm | e.FloatImm
        ):
            raise Mistake("type-mismatch", f"`T.{name}` takes a scalar {kinds[0]} dtype and a number")
        return made

    register_name(name)(set_title(make, name, "A constant of `dtype`."))


_immediate("IntImm", "int", "uint", "bool")
_immediate("FloatImm", "float")


@register_name("StringImm")
def string(value: object) -> Value:
    """A string as an expression."""
    return Value(e.StringImm(as_text(value, "the value")))


@register_name("Let")
def let_expression(expr: object, where: object) -> Value:
    """`expr`, with the one variable in `where` bound to its value there."""
    if not isinstance(where, Mapping) or len(where) != 1:
        raise Mistake("wrong-arguments", "`T.Let` binds one variable", "write `where={x: value}`")
    [(key, value)] = where.items()
    var = as_variable(key, "the key of `where`")
    return Value(e.Let(declarations.bound_value(value, var.ty), var, as_expr(expr)))


@register_name("BufferLoad", "TensorLoad")
def buffer_load(buffer: object, indices: object, predicate: object = None) -> Value:
    """`buffer[indices]`, in the lanes where `predicate` holds."""
    mask = None if predicate is None else as_expr(predicate)
    return Value(indexing.load(as_buffer(buffer, "a load"), subscript_of(indices), mask))


@register_name("Ramp", "ramp")
def ramp(base: object, stride: object, lanes: object) -> Value:
    """The vector `base, base + stride, ...`."""
    first, step = indexing.interval(operand(base), operand(stride), "the base or the stride of a ramp")
    count, scalable = indexing.lane_count(operand(lanes))
    return Value(e.Ramp(first, step, count, scalable) if count > 1 or scalable else first)


@register_name("Broadcast", "broadcast")
def broadcast(value: object, lanes: object) -> Value:
    """A scalar in every lane."""
    scalar = as_expr(value)
    if scalar.dtype.is_vector:
        raise Mistake("vector-lanes", f"`T.Broadcast` takes a scalar, not {scalar.dtype}")
    count, scalable = indexing.lane_count(operand(lanes))
    return Value(e.Broadcast(scalar, count, scalable) if count > 1 or scalable else scalar)


@register_name("Shuffle")
def shuffle(vectors: object, indices: object) -> Value:
    """The lanes at `indices` of `vectors` joined end to end."""
    parts = tuple(map(as_expr, as_items(vectors)))
    if len({part.dtype.element for part in parts}) != 1:
        raise Mistake("type-mismatch", "`T.Shuffle` takes one or more vectors of one element type")
    total = sum(part.dtype.lanes for part in parts)
    picks = as_items(indices)
    promotion.check_lanes(len(picks))
    for pick in picks:
        if not 0 <= (lane := as_int(pick, "a lane of `T.Shuffle`")) < total:
            raise Mistake("out-of-bounds", f"there is no lane {lane} among these {total}")
    return Value(e.Shuffle(parts, tuple(map(as_expr, picks))))
