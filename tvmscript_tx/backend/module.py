"""Accumulates the text of one LLVM module."""

from __future__ import annotations

import struct
from collections.abc import Callable

from tvmscript_tx.target.record import Target


class ModuleText:
    """The functions, declarations and constants of a module, each added once, in a fixed order."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._parts: list[str] = []
        self._symbols: set[str] = set()
        self._strings: dict[str, str] = {}

    def add(self, text: str) -> None:
        """Append top-level text: a function, a global, metadata."""
        self._parts.append(text)

    def define(self, symbol: str, make: Callable[[], str]) -> str:
        """Append `make()`, the text that defines `symbol`, unless it is there. Returns `symbol`."""
        if symbol not in self._symbols:
            self._symbols.add(symbol)
            self._parts.append(make())
        return symbol

    def declare(self, result: str, symbol: str, parameters: str, attributes: str = "") -> str:
        """Declare an external function or an LLVM intrinsic, once. Returns `symbol`."""
        return self.define(symbol, lambda: f"declare {result} {symbol}({parameters}) {attributes}".rstrip())

    def string(self, text: str) -> str:
        """The symbol of a constant that holds `text` as NUL-terminated UTF-8."""
        if text not in self._strings:
            symbol = self._strings[text] = f"@.text.{len(self._strings)}"
            data = _encode(text) + b"\0"
            self.add(f'{symbol} = private unnamed_addr constant [{len(data)} x i8] c"{_escape(data)}"')
        return self._strings[text]

    def text(self) -> str:
        return "\n".join([f'target triple = "{self.target.triple}"', *self._parts, ""])


def global_name(name: str) -> str:
    """`@name`, for any text at all."""
    return f'@"{_escape(_encode(name))}"'


def vector_type(element: str, lanes: int) -> str:
    """`element` itself for one lane, and otherwise a vector of it."""
    return element if lanes == 1 else f"<{lanes} x {element}>"


def float_literal(value: float, element: str = "float") -> str:
    """`value` rounded to `float` or `double`, in the only spelling that LLVM always accepts."""
    if element == "float":
        try:
            (value,) = struct.unpack("f", struct.pack("f", value))
        except OverflowError:
            value *= float("inf")
    return "0x" + struct.pack(">d", value).hex().upper()


def _encode(text: str) -> bytes:
    return text.replace("\0", "\\0").encode("utf-8", "backslashreplace")


def _escape(data: bytes) -> str:
    return "".join(chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:02X}" for byte in data)
