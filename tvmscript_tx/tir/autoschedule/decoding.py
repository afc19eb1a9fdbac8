"""Makes the decoding of quantised weights cheap in vectors. No value changes by a bit."""

from __future__ import annotations

from tvmscript_tx.analysis.arithmetic import Facts, is_index
from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.dtype import FLOAT32, INT32
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.traversal import find, rewrite, substitute, walk
from tvmscript_tx.tir.autoschedule.ranges import value_range

_EXACT_INTEGERS = {"float16": 2048, "bfloat16": 256}  # Each holds every integer up to this.


def is_position(part: Node) -> bool:
    """Whether it is arithmetic on loop variables and sizes, and not on data."""
    return is_index(part) and not any(find(part, BufferLoad))


def simplify_positions(value: Expr, facts: Facts) -> Expr:
    """`value` with all arithmetic on positions in normal form: indices, and also the counts of shifts."""
    parts = walk(value, lambda part: not is_position(part) and not isinstance(part, e.Let))
    found = {each: facts.simplify(each) for each in parts if isinstance(each, Expr) and is_position(each)}
    return substitute(value, found)


def skip_exact_roundings(value: Expr) -> Expr:
    """`value` with small integers kept out of 16-bit floats, in which each step costs two conversions."""

    def widen(part: Expr) -> Expr:
        integer = _as_integer(part)
        return build.cast(part if integer is None else integer, FLOAT32)

    def multiply(product: e.Mul) -> Node:
        if _as_integer(product.a) is None and _as_integer(product.b) is None:
            return product
        return e.Cast(product.dtype, e.Mul(widen(product.a), widen(product.b)))

    def convert(cast: e.Cast) -> Node:
        return widen(cast.value) if cast.dtype is FLOAT32 and _as_integer(cast.value) is not None else cast

    return rewrite(value, {e.Mul: multiply, e.Cast: convert})


def _as_integer(value: Expr) -> Expr | None:
    """The int32 that a 16-bit float is sure to equal."""
    most, integer = _EXACT_INTEGERS.get(value.dtype), None
    if most is None:
        return None
    if isinstance(value, e.Cast) and value.value.dtype.is_integer:
        integer = value.value
    elif isinstance(value, e.FloatImm) and 0 < abs(value.value) <= most and value.value % 1 == 0:
        integer = build.const(value.value, INT32)
    elif isinstance(value, e.Add | e.Sub):
        a, b = _as_integer(value.a), _as_integer(value.b)
        integer = None if a is None or b is None else type(value)(a, b)
    if integer is None or max(map(abs, value_range(integer))) > most:
        return None
    return build.cast(integer, INT32)
