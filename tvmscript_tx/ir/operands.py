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
        raise Mistake("type-mismatch", f"expected a number or an expression, not {describe(value)}")
    return plain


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
        raise Mistake(
            "unknown-dtype", f"expected a dtype, not {describe(value)}", 'write a name such as "float32"'
        )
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
    return f"{'an' if name[0] in 'aeioAEIO' else 'a'} {name}"


def as_sequence(value: object) -> Sequence[Any]:
    """The items of an argument that may be one item, a tuple or a list."""
    return value if isinstance(value, tuple | list) else [value]
