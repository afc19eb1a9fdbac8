"""The lines of generated definitions, which can be filled in until they are rendered."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple
from zlib import crc32

from tvmscript_tx.diagnostics import Span

INDENT = "    "
_MEAN_ROW, _LONGEST_ROW = 5, 8
"""In entries of the position table."""


def join_items(items: Sequence[str]) -> str:
    """The items of a tuple, without its parentheses."""
    return ", ".join(items) + "," * (len(items) == 1)


class Line:
    """A line of generated code. While `text` is None, it is left out."""

    __slots__ = ("depth", "span", "text")

    def __init__(self, depth: int, text: str | None, span: Span | None) -> None:
        self.depth = depth
        self.text = text
        self.span = span


class Output(NamedTuple):
    """A physical line of generated code."""

    text: str
    origin: int
    """The line of the script that it came from."""

    span: Span | None = None
    """The piece of a script definition that it builds."""


class Block:
    """One generated definition, at `span` of the script. Its items may be lists that are filled in later."""

    def __init__(self, depth: int, span: Span) -> None:
        self.depth = depth
        self.span = span
        self.items: list[Line | Block | list[Line]] = []

    def render(self, indent: str) -> list[Output]:
        lines: list[Output] = []
        origin = self.span.line
        for item in (each for part in self.items for each in (part if isinstance(part, list) else [part])):
            if isinstance(item, Block):
                lines += item.render(indent)
            elif item.text is not None:
                origin = item.span.line if item.span else origin
                text = indent + INDENT * item.depth + item.text if item.text else ""
                lines += [
                    Output(part, origin + index, item.span) for index, part in enumerate(text.split("\n"))
                ]
        return lines


def encode_positions(lines: Sequence[Output]) -> list[str]:
    """The rows of the table that `builder.positions` reads.

    An entry is relative to the one before it, and a row starts where the code's own text says, so an edit
    changes only the row that it falls in.
    """
    rows: list[list[str]] = []
    line = 0
    end = max((index + 1 for index, each in enumerate(lines) if each.span), default=0)
    for span, group in groupby(lines[:end], key=lambda each: each.span):
        run = list(group)
        if (
            not rows
            or len(rows[-1]) >= _LONGEST_ROW
            or (span and crc32(run[0].text.encode()) % _MEAN_ROW == 0)
        ):
            rows.append([])
        if span is None:
            rows[-1].append(f"+{len(run)}")
            continue
        height = f"{span.end_line - span.line}:" if span.end_line != span.line else ""
        rows[-1].append(f"{span.line - line}:{span.column}-{height}{span.end_column}" + " =" * (len(run) - 1))
        line = span.line
    return [" ".join(row) for row in rows]
