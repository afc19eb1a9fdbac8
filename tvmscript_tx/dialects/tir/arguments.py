"""Turns what scripts pass to `T`'s functions into IR, or says what is wrong with it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tvmscript_tx.builder.frames import GlobalFunction
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.tir import indexing
from tvmscript_tx.dialects.tir.values import DTypeName, Value, as_expr, describe, is_number, operand, unwrap
from tvmscript_tx.ir import build, operations
from tvmscript_tx.ir.attrs import canonical_key
from tvmscript_tx.ir.buffer import Buffer, BufferLoad, BufferRegion
from tvmscript_tx.ir.expr import Expr, Range, StringImm
from tvmscript_tx.ir.function import canonical_attrs
from tvmscript_tx.ir.node import Node


def as_text(value: object, what: str) -> str:
    node = unwrap(value)
    text = node.value if isinstance(node, StringImm) else node
    if not isinstance(text, str):
        raise Mistake("type-mismatch", f"{what} must be a string, not {describe(value)}")
    return str(text)


def as_int(value: object, what: str) -> int:
    """An integer that is known while the script is built."""
    number = build.constant(indexing.scalar_integer(operand(value), what))
    if number is None:
        raise Mistake("not-constant", f"{what} must be a constant")
    return number


def as_items(value: object) -> Sequence[object]:
    """The items of a tuple or a list; any other value is the only item."""
    return value if isinstance(value, tuple | list) else (value,)


def as_integers(value: object, what: str) -> tuple[Expr, ...]:
    return tuple([indexing.scalar_integer(operand(item), what) for item in as_items(value)])


def as_argument(value: object) -> Expr:
    """An argument of a call: an expression, a string, a buffer or a function of the module."""
    if isinstance(value, str):
        return StringImm(str(value))
    if isinstance(value, GlobalFunction):
        return value.var
    if isinstance(value, DTypeName):
        return StringImm(str(value.named_dtype))
    node = unwrap(value)
    return node if isinstance(node, Buffer) else as_expr(value)


class LaneMask(Value):
    """A vector of bools that an `if` or an `assert` applies to each lane by itself."""

    __slots__ = ()


def as_test(value: object, what: str) -> Expr:
    """The scalar condition of a statement. An integer is true unless it is zero."""
    expr = as_expr(value)
    if expr.dtype.is_vector:
        raise Mistake(
            "vector-lanes", f"{what} takes one bool, not {expr.dtype}", "choose by lane with `T.Select`"
        )
    return build.ne(expr, 0) if expr.dtype.is_integer else operations.condition(expr, what)


def as_buffer(value: object, what: str) -> Buffer:
    node = unwrap(value)
    if not isinstance(node, Buffer):
        raise Mistake("type-mismatch", f"{what} takes a buffer, not {describe(value)}")
    return node


def as_region(value: object, what: str) -> BufferRegion:
    """The box that a buffer, a slice of one or an element stands for."""
    node = unwrap(value)
    if isinstance(node, BufferLoad):
        return indexing.region(node.buffer, node.indices)
    if isinstance(node, Buffer):
        return indexing.region(node, ())
    if not isinstance(node, BufferRegion):
        message = f"{what} takes parts of buffers, not {describe(value)}"
        raise Mistake("type-mismatch", message, "write them as `A[i, 0:8]`")
    return node


def as_range(value: object, what: str) -> tuple[Expr, Expr]:
    """The start and the stop of an extent, of a pair, or of a `T.Range`."""
    node = unwrap(value)
    if isinstance(node, Range):
        return node.start, build.stop_of(node)
    if not isinstance(value, tuple | list):
        stop = indexing.scalar_integer(operand(value), what)
        return build.const(0, stop.dtype), stop
    if len(value) != 2:
        raise Mistake(
            "wrong-count", f"{what} is an extent or a pair `(start, stop)`, not {len(value)} values"
        )
    return indexing.interval(operand(value[0]), operand(value[1]), what)


def as_key(key: object) -> str:
    return canonical_key(as_text(key, "an attribute's key"))


def as_attributes(entries: object, what: str) -> dict[str, object]:
    """A dict of attributes; None is an empty one."""
    if entries is None:
        return {}
    if not isinstance(entries, Mapping):
        raise Mistake(
            "type-mismatch", f"{what} takes a dict, not {describe(entries)}", 'write `{"key": value}`'
        )
    return canonical_attrs({as_key(key): as_attribute(value) for key, value in entries.items()})


def as_attribute(value: object) -> object:
    """A value that IR can hold, compare and print."""
    if isinstance(value, str):
        return str(value)
    if value is None or isinstance(value, int | float | bytes | Node):
        return value
    if isinstance(value, tuple | list):
        return tuple(map(as_attribute, value))
    if isinstance(value, Mapping):
        return {as_text(key, "an attribute's key"): as_attribute(item) for key, item in value.items()}
    if isinstance(value, GlobalFunction):
        return value.var
    if isinstance(node := getattr(value, "node", None), Node):  # A value or a layout.
        return node
    if is_number(value):
        return operand(value)
    advice = "use numbers, strings, expressions, and lists and dicts of those"
    raise Mistake("type-mismatch", f"an attribute cannot be {describe(value)}", advice)
