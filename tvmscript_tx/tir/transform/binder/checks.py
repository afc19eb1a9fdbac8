"""The body of a packed function, or of a routine that it calls, as it is being written."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tvmscript_tx.ir import build as b
from tvmscript_tx.ir.dtype import INT32, INT64, DType
from tvmscript_tx.ir.expr import BitAnd, Expr, IntImm, StringImm, Var
from tvmscript_tx.ir.packed import FIELD_GET
from tvmscript_tx.ir.stmt import Assert, Bind, Stmt, sequence
from tvmscript_tx.ir.types import type_of_dtype

Position = int | Expr
"""Of an argument, counted from zero."""
Words = str | tuple[str | Expr, ...]
"""A part of a message: fixed text, or text with strings and integers that the call supplies."""


def field(pointer: Expr, name: str, dtype: DType, index: int | Expr = 0) -> Expr:
    """A field of the structure at `pointer[index]`."""
    return b.call(FIELD_GET, pointer, b.as_expr(index), StringImm(name), ty=type_of_dtype(dtype))


class Checks:
    """Collects statements, and words each failure in the same way."""

    def __init__(self, args: Var, signature: str) -> None:
        self.statements: list[Stmt] = []
        self.args, self.signature = args, signature
        self._calling = StringImm(f" when calling:\n  `{signature}`")

    def add(self, *statements: Stmt) -> None:
        self.statements += statements

    def let(self, name: str, value: Expr) -> Expr:
        """`value`, computed once."""
        if isinstance(value, IntImm | Var):
            return value
        var = Var(name, value.ty)
        self.add(Bind(value, var))
        return var

    def argument(self, position: Position, name: str, dtype: DType = INT64) -> Expr:
        return field(self.args, name, dtype, position)

    def has_flag(self, position: Position, flag: int) -> Expr:
        return b.ne(b.binary(BitAnd, self.argument(position, "flags", INT32), flag), 0)

    def lacks_flag(self, position: Position, flag: int) -> Expr:
        return b.eq(b.binary(BitAnd, self.argument(position, "flags", INT32), flag), 0)

    @contextmanager
    def only_if(self, condition: Expr) -> Iterator[None]:
        """Guard the statements that are added within the `with`."""
        start = len(self.statements)
        yield
        self.statements[start:] = [b.when(condition, sequence(*self.statements[start:]))]

    def require_count(self, count: Var, expected: int) -> None:
        message = _message(f"Expected {expected} arguments", self._calling)
        self.add(Assert(b.eq(count, expected), "TypeError", message))

    def require(
        self, condition: Expr, head: Words, position: Position, tail: Words, kind: str = "ValueError"
    ) -> None:
        if not b.constant(condition):
            number = str(position) if isinstance(position, int) else position
            message = _message(head, " on argument #", number, self._calling, ",\n  expected ", tail)
            self.add(Assert(condition, kind, message))

    def require_type(self, condition: Expr, position: Position, expected: str) -> None:
        self.require(condition, "Mismatched type", position, expected, "TypeError")


def _message(*words: Words | Expr) -> tuple[Expr, ...]:
    """The parts of an assertion's message, with neighbouring `str`s joined."""
    parts: list[Expr] = []
    text = ""
    for each in words:
        for piece in each if isinstance(each, tuple) else (each,):
            if isinstance(piece, str):
                text += piece
            else:
                parts += [StringImm(text), piece] if text else [piece]
                text = ""
    return (*parts, StringImm(text)) if text else tuple(parts)


def is_one_of(value: Expr, *choices: int) -> Expr:
    return b.any_of(b.eq(value, choice) for choice in choices)
