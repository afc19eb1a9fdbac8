"""Binary operations on scalars and vectors. None of them gives poison or a signal."""

from __future__ import annotations

from tvmscript_tx import ir
from tvmscript_tx.backend.conversions import convert
from tvmscript_tx.backend.formulas import maths
from tvmscript_tx.backend.frame import Frame
from tvmscript_tx.backend.module import vector_type
from tvmscript_tx.backend.values import (
    active,
    any_lane,
    is_literal,
    is_narrow,
    known_integer,
    literal,
    register_type,
    select,
)
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import DType
from tvmscript_tx.ir.build import DIVISIONS, INTEGER_MEANINGS
from tvmscript_tx.ir.dtype import BOOL, FLOAT32

Kind = type[ir.Binary]

_INTEGER: dict[Kind, str] = {
    ir.Add: "add",
    ir.Sub: "sub",
    ir.Mul: "mul",
    ir.BitAnd: "and",
    ir.BitOr: "or",
    ir.BitXor: "xor",
}
_FLOAT: dict[Kind, str] = {ir.Add: "fadd", ir.Sub: "fsub", ir.Mul: "fmul", ir.Div: "fdiv", ir.Mod: "frem"}
_TESTS: dict[Kind, str] = {ir.EQ: "eq", ir.NE: "ne", ir.LT: "lt", ir.LE: "le", ir.GT: "gt", ir.GE: "ge"}
# With every bit set, choosing this NaN is a bitwise or.
_NAN = {"float": "0xFFFFFFFFE0000000", "double": "0xFFFFFFFFFFFFFFFF"}


def binary(f: Frame, kind: Kind, a: str, b: str, dtype: DType, flags: str = "") -> str:
    """`a` and `b`, both of `dtype`, combined. `flags` are for an integer sum or product."""
    if is_narrow(dtype):
        wide = FLOAT32.shaped_like(dtype)
        result = _emit_float_binary(f, kind, convert(f, a, dtype, wide), convert(f, b, dtype, wide), wide, "")
        return result if kind in _TESTS else convert(f, result, wide, dtype)
    if dtype.is_float:
        return _emit_float_binary(f, kind, a, b, dtype, "contract ")
    left, right = known_integer(a), known_integer(b)
    if (
        left is not None
        and right is not None
        and kind in INTEGER_MEANINGS
        and (right or kind not in DIVISIONS)
    ):
        result_type = BOOL.shaped_like(dtype) if kind in _TESTS else dtype
        return literal(result_type.wrap(int(INTEGER_MEANINGS[kind](left, right))), result_type)
    type_, sign = register_type(dtype), "s" if dtype.kind == "int" else "u"
    if kind in _INTEGER:
        return f.op(f"{_INTEGER[kind]} {flags}{type_} {a}, {b}")
    if kind in _TESTS:
        return f.op(f"icmp {'' if kind in (ir.EQ, ir.NE) else sign}{_TESTS[kind]} {type_} {a}, {b}")
    if kind in (ir.Min, ir.Max):
        return f.intrinsic(type_, sign + kind.SYMBOL, f"{type_} {a}", f"{type_} {b}")
    if kind in DIVISIONS:
        return _emit_division(f, kind, a, b, dtype)
    return _emit_shift(f, kind, a, b, dtype)


def _emit_float_binary(f: Frame, kind: Kind, a: str, b: str, dtype: DType, flags: str) -> str:
    type_ = register_type(dtype)
    if kind in _FLOAT:
        return f.op(f"{_FLOAT[kind]} {flags}{type_} {a}, {b}")
    if kind in _TESTS:
        return f.op(f"fcmp {'u' if kind is ir.NE else 'o'}{_TESTS[kind]} {type_} {a}, {b}")
    if kind in (ir.Min, ir.Max):
        return _emit_min_max(f, kind, a, b, dtype)
    if kind in (ir.FloorDiv, ir.FloorMod):
        element = register_type(dtype.element)
        routine = maths.define_floor_division(f.module, element, dtype.lanes, remainder=kind is ir.FloorMod)
        return f.op(f"call {type_} {routine}({type_} {a}, {type_} {b})")
    raise Mistake("type-mismatch", f"`{kind.SYMBOL}` takes integers, not {dtype}")


def _emit_min_max(f: Frame, kind: Kind, a: str, b: str, dtype: DType) -> str:
    type_ = register_type(dtype)
    if f.module.target.architecture == "aarch64":
        return f.intrinsic(type_, f"{kind.SYMBOL}imum", f"{type_} {a}", f"{type_} {b}")
    # x86's instruction passes on a NaN in `b` only. The test of `a` folds away if `a` is a constant.
    if is_literal(b):
        a, b = b, a
    chosen = select(f, f.op(f"fcmp {'olt' if kind is ir.Min else 'ogt'} {type_} {a}, {b}"), dtype, a, b)
    element = register_type(dtype.element)
    nan = f"splat ({element} {_NAN[element]})" if dtype.is_vector else _NAN[element]
    return select(f, f.op(f"fcmp uno {type_} {a}, {a}"), dtype, nan, chosen)


def _emit_shift(f: Frame, kind: Kind, a: str, b: str, dtype: DType) -> str:
    """A count that is negative, or at least the width, shifts every bit out."""
    type_, last = register_type(dtype), 0 if dtype.is_bool else dtype.bits - 1
    instruction = "shl" if kind is ir.ShiftLeft else "ashr" if dtype.kind == "int" else "lshr"
    count = known_integer(b)
    if count is not None and 0 <= count <= last:
        return f.op(f"{instruction} {type_} {a}, {b}")
    if instruction == "ashr":
        limited = f.intrinsic(type_, "umin", f"{type_} {b}", f"{type_} {literal(last, dtype)}")
        return f.op(f"ashr {type_} {a}, {limited}")
    fits = f.op(f"icmp ule {type_} {b}, {literal(last, dtype)}")
    return select(f, fits, dtype, f.op(f"{instruction} {type_} {a}, {b}"), literal(0, dtype))


def _emit_division(f: Frame, kind: Kind, a: str, b: str, dtype: DType) -> str:
    type_, divisor = register_type(dtype), known_integer(b)
    wants_quotient, floors = kind in (ir.Div, ir.FloorDiv), kind in (ir.FloorDiv, ir.FloorMod)
    if not divisor:
        b = _check_divisor(f, b, dtype)
    if dtype.kind != "int":
        return f.op(f"{'udiv' if wants_quotient else 'urem'} {type_} {a}, {b}")
    if divisor is not None and divisor > 0:
        if floors:
            return _divide_by_constant(f, a, divisor, dtype, wants_quotient)
        return f.op(f"{'sdiv' if wants_quotient else 'srem'} {type_} {a}, {b}")
    # The least integer divided by -1 would trap. It wraps, as its negation does.
    negates = f.op(f"icmp eq {type_} {b}, {literal(-1, dtype)}")
    a = select(f, negates, dtype, f.op(f"sub {type_} {literal(0, dtype)}, {a}"), a)
    b = select(f, negates, dtype, literal(1, dtype), b)
    quotient, remainder = f.op(f"sdiv {type_} {a}, {b}"), f.op(f"srem {type_} {a}, {b}")
    if not floors:
        return quotient if wants_quotient else remainder
    inexact = f.op(f"icmp ne {type_} {remainder}, {literal(0, dtype)}")
    opposite = f.op(f"icmp slt {type_} {f.op(f'xor {type_} {remainder}, {b}')}, {literal(0, dtype)}")
    rounded_up = f.op(f"and {vector_type('i1', dtype.lanes)} {inexact}, {opposite}")
    truncated, correction = (quotient, literal(-1, dtype)) if wants_quotient else (remainder, b)
    return select(f, rounded_up, dtype, f.op(f"add {type_} {truncated}, {correction}"), truncated)


def _check_divisor(f: Frame, divisor: str, dtype: DType) -> str:
    """Raise if an active lane is zero. Gives a divisor that is safe in the other lanes too."""
    type_ = register_type(dtype)
    if f.mask is not None:
        divisor = f.op(f"freeze {type_} {divisor}")
    zero = f.op(f"icmp eq {type_} {divisor}, {literal(0, dtype)}")
    with f.when(any_lane(f, active(f, zero, dtype.lanes), dtype.lanes)):
        f.fail("ZeroDivisionError", f"integer division or modulo by zero{f.position()}")
    return divisor if f.mask is None else select(f, zero, dtype, literal(1, dtype), divisor)


def _divide_by_constant(f: Frame, a: str, divisor: int, dtype: DType, wants_quotient: bool) -> str:
    type_ = register_type(dtype)
    if divisor & divisor - 1 == 0:
        instruction, operand = ("ashr", divisor.bit_length() - 1) if wants_quotient else ("and", divisor - 1)
        return f.op(f"{instruction} {type_} {a}, {literal(operand, dtype)}")
    # For a negative a, a // b is ~(~a // b). The flips fold away where LLVM knows the sign.
    sign, b = f.op(f"ashr {type_} {a}, {literal(dtype.bits - 1, dtype)}"), literal(divisor, dtype)
    magnitude = f.op(f"udiv {type_} {f.op(f'xor {type_} {a}, {sign}')}, {b}")
    quotient = f.op(f"xor {type_} {magnitude}, {sign}")
    return quotient if wants_quotient else f.op(f"sub {type_} {a}, {f.op(f'mul {type_} {quotient}, {b}')}")
