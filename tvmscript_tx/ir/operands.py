"""From the Python values that scripts and passes write to operands and dtypes."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import promotion
from tvmscript_tx.ir.buffer import Buffer, BufferRegion
from tvmscript_tx.ir.build import Operand
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.expr import Expr, as_number
from tvmscript_tx.ir.overloading import Operators
from tvmscript_tx.ir.types import PrimType


class DTypeName:
    """Something that stands for a dtype, as `T.float32` does."""

    named_dtype: DType


def operand(value: object) -> Operand:
    """An expression, or a bare number that has no dtype yet."""
    if isinstance(value, Operators):
        return value.as_operand()
    plain = as_number(value)
    if plain is None:
        message = f"expected a number or an expression, not {describe(value)}"
        raise Mistake("type-mismatch", message, _advise_on_operand(value))
    return plain


def _advise_on_operand(value: object) -> str | None:
    if isinstance(value, tuple | list):
        return "take one of its items, as in `A.shape[0]`, or give each its own name"
    if value is None:
        return "if that is the result of a macro, make it a `@T.inline` that returns its value"
    if value is ...:
        return "give one index for each axis, in a loop"
    return "call it with its arguments" if callable(value) else None


def as_expr(value: object) -> Expr:
    """An expression; a bare number takes its own dtype."""
    return promotion.to_expr(operand(value))


def as_dtype(value: object) -> DType:
    """A dtype from its name, from `T.float32`, from a scalar type, or from NumPy."""
    if isinstance(value, PrimType):
        return value.dtype
    name = value.named_dtype if isinstance(value, DTypeName) else value
    numpy = sys.modules.get("numpy")
    if numpy and issubclass(value if isinstance(value, type) else type(value), numpy.dtype | numpy.generic):
        name = numpy.dtype(value).name
    if not isinstance(name, str):
        what = f"Python's `{value.__name__}`" if isinstance(value, type) else describe(value)
        advice = f'write a name such as "{"int32" if value is int else "float32"}"'
        raise Mistake("unknown-dtype", f"expected a dtype, not {what}", advice)
    dtype = DType(name)
    promotion.check_lanes(dtype.lanes)
    return dtype


def describe(value: object) -> str:
    """A value in words, for a message."""
    node = getattr(value, "node", value) if isinstance(value, Operators) else value
    if isinstance(node, Buffer):
        return f"the buffer `{node.name}`"
    if isinstance(node, BufferRegion):
        return f"a slice of `{node.buffer.name}`"
    if isinstance(node, Expr):
        return f"a value of dtype {node.dtype}"
    if value is None or (isinstance(value, str | int | float) and len(str(value)) < 40):
        return repr(value)
    name = type(value).__name__
    return f"{'an' if name[0] in 'aeioAEIO' or name == 'ndarray' else 'a'} {name}"


def as_sequence(value: object) -> Sequence[Any]:
    """The items of an argument that may be one item, a tuple or a list."""
    return value if isinstance(value, tuple | list) else [value]
