"""Finds the source position that a running line of generated code came from.

A generated module carries a table with one entry for each of its lines, so a statement pays nothing for its
position until somebody asks. An entry is `STEP:COLUMN-END`, or `STEP:COLUMN-LINES:END` if it ends further
down. STEP counts the lines since the entry before. `=` repeats an entry; `+N` passes over N generated lines.

In format 1 each definition has a table of its own, in which every line is counted from its header.
"""

from __future__ import annotations

import sys
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from types import CodeType, FrameType
from typing import TYPE_CHECKING

from tvmscript_tx.diagnostics import NOWHERE, Diagnostic, Span

if TYPE_CHECKING:
    from tvmscript_tx.transpiler.literals import Literal

SOURCE = "__tx_source__"
"""The global by which a generated module holds its `Source`."""


class Source:
    """The script file that one generated module came from."""

    def __init__(
        self, file: str, text: str | None = None, generated: str | None = None, origins: Sequence[int] = ()
    ) -> None:
        self.file = file
        self.text = text
        """The script, where it is at hand; otherwise it is read from `file`, and only after a failure."""
        self.generated = generated
        """The generated code, if it is in no file."""
        self.origins = origins
        """The line of the script that each of its lines came from, if that is known."""
        self.literals: Sequence[Literal] = ()
        """What has been cut out of the script, for as long as it is being run."""
        self.built: set[int] = set()
        """The lines of the definitions that have been built or expanded."""
        self.spans: dict[int, Span] = {}
        """By generated line."""
        self.warnings: dict[Diagnostic, Diagnostic] = {}
        """Those of its finished functions, each as it was first reported."""
        self._errors: list[Span] = []
        self._definitions: Sequence[Span] = ()
        self._defined: set[int] = set()
        self._offsets: dict[int, tuple[CodeType, list[int], list[int | None]]] = {}

    def add_table(self, generated_line: int, table: str, header: int | None = None) -> None:
        """Record a table that starts at `generated_line`. One of format 1 comes with its `header`."""
        if generated_line in self._defined:
            return
        self._defined.add(generated_line)
        span, line = NOWHERE, 0
        for entry in table.split():
            if entry[0] == "+":
                generated_line += int(entry)
                continue
            if entry != "=":
                first, _, columns = entry.partition(":")
                column, _, end = columns.partition("-")
                last, _, end_column = end.rpartition(":")
                line = (line if header is None else header) + int(first)
                end_line = (line if header is None else header) + int(last) if last else line
                span = Span(self.file, line, int(column), end_line, int(end_column))
            self.spans[generated_line] = span
            generated_line += 1

    def note_errors(self, errors: Iterable[Diagnostic], definitions: Sequence[Span]) -> None:
        """Record what the transpiler has found, and where the outermost definitions are."""
        self._errors, self._definitions = [each.span for each in errors], definitions

    def errors_around(self, span: Span) -> list[Span]:
        """Those errors that are in the same outermost definition as `span`."""
        around = [each for each in self._definitions if _holds(each, span)] if self._errors else ()
        return [error for definition in around for error in self._errors if _holds(definition, error)]

    def has_error_in(self, statement: Span) -> bool:
        return any(_holds(statement, error) for error in self._errors)

    def span_of(self, frame: FrameType) -> Span | None:
        """The statement that `frame` is running; None in host code."""
        return self.spans.get(self.line_of(frame))

    def line_of(self, frame: FrameType) -> int:
        """The generated line that `frame` is running."""
        # `f_lineno` scans the function from its start, which would make building quadratic.
        code = frame.f_code
        known = self._offsets.get(id(code))
        if known is None:
            ranges = list(code.co_lines())
            known = code, [start for start, _, _ in ranges], [line for _, _, line in ranges]
            self._offsets[id(code)] = known
        return known[2][bisect_right(known[1], frame.f_lasti) - 1] or 0


def shown_name(file: str) -> str:
    """The name of a code object's file, or of the cell that IPython has stored in it."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    describe = getattr(getattr(shell, "compile", None), "format_code_name", None)
    return " ".join((describe and describe(file)) or [file])


def _holds(outer: Span, inner: Span) -> bool:
    return outer[1:3] <= inner[1:3] < outer[3:5]


def source_of(frame: FrameType) -> Source | None:
    """The script that `frame`'s code came from, if it is generated."""
    source = frame.f_globals.get(SOURCE)
    return source if isinstance(source, Source) else None


def running_statements(frame: FrameType | None) -> Iterator[tuple[FrameType, Span]]:
    """The script statements on the stack, from `frame` outward."""
    while frame is not None:
        source = frame.f_globals.get(SOURCE)
        if source is not None and (span := source.span_of(frame)) is not None:
            yield frame, span
        frame = frame.f_back
