"""Reads what is being typed at a place in a text that need not parse."""

from __future__ import annotations

import re
from typing import NamedTuple

_STRING = (
    r'"""[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*"""|"[^"\\\n]*(?:\\.[^"\\\n]*)*"|'
    r"'''[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*'''|'[^'\\\n]*(?:\\.[^'\\\n]*)*'"
)
_TOKEN = re.compile(rf"{_STRING}|#[^\n]*|[()\[\]{{}},]", re.DOTALL)
_LONGEST_NAME = 200


class OpenCall(NamedTuple):
    """The call whose arguments are being typed."""

    callee: str
    position: int
    keyword: str | None


def name_before(text: str) -> str:
    """The dotted name, perhaps unfinished as in `T.axis.`, with which `text` ends; or ""."""
    backwards = re.match(r"[\w.]*", text[: -_LONGEST_NAME - 1 : -1])
    return backwards[0][::-1] if backwards else ""


def name_at(line: str, column: int) -> str:
    """The dotted name up to the end of the word at `column`, from 0."""
    rest = re.match(r"\w*", line[column:])
    return name_before(line[:column]) + (rest[0] if rest else "")


def open_calls(text: str) -> list[OpenCall]:
    """The calls that are still open at the end of `text`, innermost first."""
    brackets: list[tuple[int, list[int]]] = []  # Where each one opens, and where each of its items starts.
    for token in _TOKEN.finditer(text):
        if token[0] in ("(", "[", "{"):
            brackets.append((token.start(), [token.end()]))
        elif brackets and token[0] in (")", "]", "}"):
            brackets.pop()
        elif brackets and token[0] == ",":
            brackets[-1][1].append(token.end())
    calls = []
    for opening, items in reversed(brackets):
        if text[opening] == "(" and (callee := name_before(text[max(0, opening - _LONGEST_NAME) : opening])):
            keyword = re.match(r"\s*(\w+)\s*=(?!=)", text[items[-1] :])
            calls.append(OpenCall(callee, len(items) - 1, keyword[1] if keyword else None))
    return calls
