"""What Python's own operators mean on Relax's expressions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvmscript_tx.diagnostics import Fix, Mistake
from tvmscript_tx.ir.expr import Call, Expr
from tvmscript_tx.ir.relax import ShapeType, Tuple
from tvmscript_tx.ir.types import TupleType
from tvmscript_tx.relax.convert import describe_value, to_expr
from tvmscript_tx.relax.inference import attach_type, tuple_item
from tvmscript_tx.relax.op.registry import apply_operator


def apply_overload(name: str, *operands: Any) -> Expr:
    """What one of Python's operators builds, unless all its operands are scalars."""
    if name == "call":
        return call_value(*operands)
    if name == "getitem":
        return tuple_item(*operands)
    own, other = operands[0], operands[-1]
    if not isinstance(own, Expr):
        own, other = other, own
    if isinstance(other, int | float):
        constant = f'R.const({other!r}, "{own.ty.dtype or "float32"}")'
        raise Mistake(
            "type-mismatch",
            f"one operand is {own.ty!r}, and the other is the Python number {other!r}",
            f"write `{constant}`",
            fix=Fix.replace(repr(other), constant),
        )
    return apply_operator(name, *operands)


def call_value(callee: Expr, *args: object) -> Call:
    return attach_type(Call(callee, tuple(map(to_expr, args))))


def known_items(whole: Expr) -> Sequence[Expr] | None:
    """The fields of a literal tuple, or the sizes of a shape whose type has them."""
    if isinstance(whole, Tuple):
        return whole.fields
    return whole.ty.values if isinstance(whole.ty, ShapeType) else None


def items_of(whole: Expr) -> Sequence[Expr]:
    """What unpacking a tuple or a shape gives."""
    if (known := known_items(whole)) is not None:
        return known
    if not isinstance(whole.ty, TupleType):
        raise Mistake("wrong-count", f"only a tuple can be unpacked, and this is {describe_value(whole)}")
    return [tuple_item(whole, index) for index in range(len(whole.ty.fields))]
