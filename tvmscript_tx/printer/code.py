"""Python expressions as text that knows when it needs parentheses."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum


class Precedence(IntEnum):
    """How tightly Python binds an expression, loosest first."""

    LAMBDA = 0
    OR = 1
    AND = 2
    NOT = 3
    COMPARISON = 4
    BIT_OR = 5
    BIT_XOR = 6
    BIT_AND = 7
    SHIFT = 8
    SUM = 9
    PRODUCT = 10
    SIGN = 11
    ATOM = 12


class Code(str):
    """An expression's text. The functions here take a plain string as a name or a literal."""

    __slots__ = ("depth", "precedence")

    precedence: Precedence
    depth: int  # Of its nested brackets, which Python limits.

    def __new__(cls, text: str, precedence: Precedence = Precedence.ATOM, depth: int = 0) -> Code:
        self = str.__new__(cls, text)
        self.precedence, self.depth = precedence, depth
        return self


def _depth(parts: Iterable[str]) -> int:
    return max((part.depth for part in parts if isinstance(part, Code)), default=0)


def _enclose(opening: str, items: Sequence[str], closing: str) -> Code:
    return Code(f"{opening}{', '.join(items)}{closing}", depth=_depth(items) + 1)


def operand(code: str, least: int = Precedence.ATOM) -> str:
    """`code`, in parentheses if it binds less tightly than `least`."""
    return _enclose("(", [code], ")") if isinstance(code, Code) and code.precedence < least else code


def infix(left: str, symbol: str, right: str, precedence: Precedence) -> Code:
    """An operator that groups to the left. Comparisons do not group: Python would chain them."""
    left = operand(left, precedence + (precedence is Precedence.COMPARISON))
    right = operand(right, precedence + 1)
    return Code(f"{left} {symbol} {right}", precedence, _depth((left, right)))


def prefix(symbol: str, value: str, precedence: Precedence) -> Code:
    value = operand(value, precedence)
    return Code(symbol + value, precedence, _depth([value]))


def call(callee: str, /, *args: str, **keywords: str | None) -> Code:
    """A call, without the keywords that are None."""
    named = [prefix(f"{key}=", code, Precedence.LAMBDA) for key, code in keywords.items() if code is not None]
    return _enclose(f"{operand(callee)}(", [*args, *named], ")")


def subscript(value: str, indices: Sequence[str]) -> Code:
    return _enclose(f"{operand(value)}[", indices or ["()"], "]")


def tuple_of(items: Sequence[str]) -> Code:
    return _enclose("(", items, ",)" if len(items) == 1 else ")")


def list_of(items: Sequence[str]) -> Code:
    return _enclose("[", items, "]")


def dict_of(entries: Mapping[str, str]) -> Code:
    """A dict, from the code of its keys and values."""
    return _enclose("{", [prefix(f"{key}: ", code, Precedence.LAMBDA) for key, code in entries.items()], "}")


def lambda_of(parameters: Sequence[str], results: Sequence[str]) -> Code:
    """A lambda that gives its one result, or a tuple of several."""
    body = results[0] if len(results) == 1 else tuple_of(results)
    return prefix(f"lambda {', '.join(parameters)}: ", body, Precedence.LAMBDA)


def quote(text: str) -> Code:
    """A string literal, in double quotes unless those would need escapes."""
    literal = repr(str(text))
    return Code(literal if '"' in text else f'"{literal[1:-1]}"')


def number(value: float) -> Code:
    """A Python number, exactly."""
    # A subclass, such as NumPy's float64 or an enum, has a `repr` of its own.
    text = repr(value if isinstance(value, bool) else int(value) if isinstance(value, int) else float(value))
    if text in ("inf", "-inf", "nan"):
        return call("float", quote(text))
    return Code(text, Precedence.SIGN if text[0] == "-" else Precedence.ATOM)
