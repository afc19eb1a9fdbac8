"""The lines of generated definitions, which can be filled in until they are rendered."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from tvmscript_tx.diagnostics import Span
from tvmscript_tx.transpiler.text import quote

INDENT = "    "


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


class Block:
    """One generated definition, at `span` of the script. Its items may be lists that are filled in later."""

    def __init__(self, depth: int, span: Span) -> None:
        self.depth = depth
        self.span = span
        self.items: list[Line | Block | list[Line]] = []

    def render(self, indent: str, hooks: str | None) -> list[tuple[str, int]]:
        """Each physical line with its line in the script. `hooks` names `I`, or is None for no spans."""
        lines: list[tuple[str, int]] = []
        spans: list[Span | None] = [self.span]
        origin = self.span.line
        for item in (each for part in self.items for each in (part if isinstance(part, list) else [part])):
            if isinstance(item, Block):
                lines += (inner := item.render(indent, hooks))
                spans += [None] * len(inner)
            elif item.text is not None:
                origin = item.span.line if item.span else origin
                text = indent + INDENT * item.depth + item.text if item.text else ""
                for offset, physical in enumerate(text.split("\n")):
                    lines.append((physical, origin + offset))
                    spans.append(item.span)
        if hooks is None:
            return lines
        position = f"@{hooks}.at_(line={self.span.line}, table={quote(self._table(spans))})"
        return [(indent + INDENT * self.depth + position, self.span.line), *lines]

    def _table(self, spans: list[Span | None]) -> str:
        """See `builder.positions`. Lines are relative, so moving a definition changes only its `line`."""
        entries = []
        for span, run in groupby(spans):
            if span is None:
                entries.append(f"+{len(list(run))}")
            else:
                last = f"{span.end_line - self.span.line}:" if span.end_line != span.line else ""
                entries.append(f"{span.line - self.span.line}:{span.column}-{last}{span.end_column}")
                entries += ["="] * (len(list(run)) - 1)
        return " ".join(entries)
