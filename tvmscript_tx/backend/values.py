"""How each dtype is held in registers and in memory, and operations that only move lanes.

A bool is an `i1` in registers and a byte in memory. A float narrower than 32 bits is held as its bits.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from tvmscript_tx.backend.formulas import narrow
from tvmscript_tx.backend.frame import Frame
from tvmscript_tx.backend.module import float_literal, vector_type
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import DType

MOST_LANES = 1024
_WIDE_FLOATS = {"float32": "float", "float64": "double"}


@cache
def register_type(dtype: DType) -> str:
    if dtype.scalable:
        message = f"`{dtype}` is a scalable vector, which cannot be compiled"
        raise Mistake("cannot-compile", message, "use a fixed number of lanes")
    if dtype.lanes > MOST_LANES:
        message = f"a vector of {dtype.lanes} lanes is wider than the limit of {MOST_LANES}"
        raise Mistake("limit-exceeded", message, "write a `T.vectorized` loop, which may have any extent")
    return vector_type(_element_type(dtype.element), dtype.lanes)


def _element_type(element: DType) -> str:
    if element.kind == "handle":
        return "ptr"
    if element.is_bool:
        return "i1"
    if element.is_integer or element in narrow.FORMATS:
        return f"i{element.bits}"
    if element in _WIDE_FLOATS:
        return _WIDE_FLOATS[element]
    raise Mistake("cannot-compile", f"a CPU cannot compute with values of dtype `{element}`")


@cache
def memory_type(dtype: DType) -> str:
    if dtype.is_bool:
        return vector_type("i8", dtype.lanes)
    if dtype.bits < 8:
        message = f"elements of `{dtype}` are smaller than a byte, and cannot be addressed"
        raise Mistake("cannot-compile", message, "keep them in a `uint8` buffer, and unpack them with shifts")
    return register_type(dtype)


def is_narrow(dtype: DType) -> bool:
    return dtype.is_float and dtype.bits < 32


def literal(value: float, dtype: DType) -> str:
    """A constant, in every lane."""
    element = dtype.element
    type_ = register_type(element)
    if is_narrow(element):
        text = str(narrow.bits(element, value))
    elif element.is_float:
        text = float_literal(value, type_)
    else:
        text = "null" if type_ == "ptr" else str(int(value))
    return f"splat ({type_} {text})" if dtype.is_vector else text


def known_integer(operand: str) -> int | None:
    """The value of an integer operand that is the same constant in every lane."""
    if operand[0] == "%":
        return None
    text = operand[:-1].rpartition(" ")[2] if operand.startswith("splat") else operand
    return int(text) if text.lstrip("-").isdigit() else None


def is_literal(operand: str) -> bool:
    return operand[0] not in "%@"


def integers(values: Iterable[int], element: str = "i32") -> str:
    """A constant vector."""
    return f"<{', '.join(f'{element} {value}' for value in values)}>"


def broadcast(f: Frame, value: str, element: str, lanes: int) -> str:
    if lanes == 1:
        return value
    if is_literal(value):
        return f"splat ({element} {value})"
    type_ = vector_type(element, lanes)
    first = f.op(f"insertelement {type_} poison, {element} {value}, i32 0")
    return f.op(f"shufflevector {type_} {first}, {type_} poison, <{lanes} x i32> zeroinitializer")


def permute(f: Frame, type_: str, value: str, lanes: Iterable[int], second: str = "poison") -> str:
    """The given lanes of `value` followed by `second`."""
    chosen = list(lanes)
    return f.op(f"shufflevector {type_} {value}, {type_} {second}, <{len(chosen)} x i32> {integers(chosen)}")


def select(f: Frame, condition: str, dtype: DType, if_true: str, if_false: str) -> str:
    """Choose lane by lane."""
    type_ = register_type(dtype)
    return f.op(f"select {vector_type('i1', dtype.lanes)} {condition}, {type_} {if_true}, {type_} {if_false}")


def any_lane(f: Frame, condition: str, lanes: int) -> str:
    return condition if lanes == 1 else f.intrinsic("i1", "vector.reduce.or", f"<{lanes} x i1> {condition}")


def invert(f: Frame, value: str, dtype: DType) -> str:
    return f.op(f"xor {register_type(dtype)} {value}, {literal(-1, dtype)}")


def active(f: Frame, condition: str, lanes: int) -> str:
    """`condition`, but false in the lanes that the current mask turns off."""
    if f.mask is None:
        return condition
    if f.mask.lanes == lanes:
        # Not `and`: what was computed for a lane that is off may be poison.
        type_ = vector_type("i1", lanes)
        return f.op(f"select {type_} {f.mask.operand}, {type_} {condition}, {type_} zeroinitializer")
    some = broadcast(f, any_lane(f, f.mask.operand, f.mask.lanes), "i1", lanes)
    return f.op(f"and {vector_type('i1', lanes)} {some}, {condition}")
