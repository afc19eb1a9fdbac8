"""One version of an open file, and the conversions between its positions and the protocol's."""

from __future__ import annotations

import os
from pathlib import Path

from lsprotocol import types
from pygls.uris import from_fs_path, to_fs_path
from pygls.workspace import PositionCodec

from tvmscript_tx.diagnostics import Diagnostic, Note, Span

_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}


class Buffer:
    """Spans count characters from 1; the protocol counts the client's code units from 0."""

    def __init__(self, uri: str, text: str, version: int | None, codec: PositionCodec) -> None:
        self.uri, self.version = uri, version
        file = to_fs_path(uri)
        self.path = Path(file) if file else None
        self.name = file or uri
        self.text = text.replace("\r\n", "\n").replace("\r", "\n")
        self.lines = self.text.split("\n")
        self._codec = codec

    def apply_change(self, change: types.TextDocumentContentChangeEvent, version: int) -> Buffer:
        """The next version. We ask for whole texts, but some clients send parts regardless."""
        text = change.text
        if isinstance(change, types.TextDocumentContentChangePartial):
            start, end = (len(self.before(at, at.line)) for at in (change.range.start, change.range.end))
            text = self.text[:start] + text + self.text[end:]
        return Buffer(self.uri, text, version, self._codec)

    def line(self, index: int) -> str:
        return self.lines[index] if index < len(self.lines) else ""

    def column(self, position: types.Position) -> int:
        """How many characters of its line precede `position`."""
        units = 0
        for column, character in enumerate(self.line(position.line)):
            if units >= position.character:
                return column
            units += self._codec.client_num_units(character)
        return len(self.line(position.line))

    def before(self, position: types.Position, lines: int = 0) -> str:
        """The text up to `position`, from that many lines above."""
        above = self.lines[max(0, position.line - lines) : position.line]
        return "\n".join([*above, self.line(position.line)[: self.column(position)]])

    def range(self, span: Span) -> types.Range:
        def position(line: int, column: int) -> types.Position:
            units = (
                self._codec.client_num_units(self.line(line - 1)[: column - 1])
                if self._has(span)
                else column - 1
            )
            return types.Position(line - 1, units)

        return types.Range(position(span.line, span.column), position(span.end_line, span.end_column))

    def diagnostic(self, finding: Diagnostic) -> types.Diagnostic:
        """A finding in another file, such as in an imported macro, is shown where this file leads to it."""
        span, notes = finding.span, finding.notes
        if not self._has(span):
            notes = (Note("the mistake is here", span), *notes)
            span = next((note.span for note in notes if self._has(note.span)), Span(self.name, 1, 1, 1, 1))
        related = [
            types.DiagnosticRelatedInformation(self._location(note.span), note.message) for note in notes
        ]
        return types.Diagnostic(
            self.range(span),
            f"{finding.message}\nhelp: {finding.help}" if finding.help else finding.message,
            severity=_SEVERITIES[finding.severity],
            code=finding.code,
            source="tvmscript-tx",
            related_information=related or None,
        )

    def _has(self, span: Span) -> bool:
        return os.path.abspath(span.file) == os.path.abspath(self.name)

    def _location(self, span: Span) -> types.Location:
        uri = self.uri if self._has(span) else from_fs_path(os.path.abspath(span.file)) or self.uri
        return types.Location(uri, self.range(span))
