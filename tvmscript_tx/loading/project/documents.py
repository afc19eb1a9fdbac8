"""A script or a notebook as one Python source, and the way back from a span to what the user sees."""

from __future__ import annotations

import os
from bisect import bisect_right
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from tvmscript_tx.diagnostics import NOTEBOOK_CELLS, Span
from tvmscript_tx.loading.project.config import DEFAULTS
from tvmscript_tx.loading.project.files import SourceFile
from tvmscript_tx.loading.project.notebooks import code_cells, is_notebook, to_python
from tvmscript_tx.transpiler.literals import Literal, cut_literals


class Cell(NamedTuple):
    """Where a notebook's code cell lies in the joined source."""

    number: int
    """Counts all of the notebook's cells, from 1."""

    lines: range


class Document(NamedTuple):
    """Python source under the name that its spans carry. A notebook's is its code cells, joined."""

    name: str
    source: bytes
    cells: tuple[Cell, ...] = ()
    literals: tuple[Literal, ...] = ()
    """The constants of a printed model, which have been cut out of `source`."""

    @staticmethod
    def of(file: SourceFile) -> Document:
        """Read a script or a notebook. Raises `InputError` if that cannot be done."""
        if not is_notebook(file.path):
            source, literals = cut_literals(file.read())
            return Document(str(file.path), source, (), literals)
        lines: list[str] = []
        cells = []
        for number, text in code_cells(file.read(), str(file.path)):
            first = len(lines) + 1
            lines += to_python(text).split("\n")
            cells.append(Cell(number, range(first, len(lines) + 1)))
        NOTEBOOK_CELLS[os.path.abspath(file.path)] = [(cell.lines.start, cell.number) for cell in cells]
        source, literals = cut_literals("\n".join([*lines, ""]).encode("utf-8", "replace"))
        return Document(str(file.path), source, tuple(cells), literals)

    def cell_at(self, line: int) -> Cell | None:
        """The cell that holds a line of the source; None in a plain script."""
        index = bisect_right(self.cells, line, key=lambda cell: cell.lines.start)
        return self.cells[index - 1] if index else None

    def without(self, cell: Cell) -> Document:
        """The notebook with blank lines in place of one cell."""
        lines = enumerate(self.source.split(b"\n"), 1)
        return self._replace(
            source=b"\n".join(b"" if number in cell.lines else line for number, line in lines)
        )

    def lines(self) -> list[str]:
        """The source's lines as Python counts them, with a stand-in for any byte that cannot be decoded."""
        from tokenize import detect_encoding

        source = self.source.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        try:
            text = source.decode(detect_encoding(BytesIO(source).readline)[0], "replace")
        except (SyntaxError, LookupError, UnicodeError):
            text = source.decode("utf-8-sig", "replace")
        return text.split("\n")


class Place(NamedTuple):
    """A span as the user finds it: in a notebook, lines count from the top of the cell."""

    file: str
    cell: int | None
    line: int
    column: int
    end_line: int
    end_column: int

    def __str__(self) -> str:
        cell = "" if self.cell is None else f":cell {self.cell}"
        return f"{self.file}{cell}:{self.line}:{self.column}"


class Sources:
    """Answers questions about spans: from the given documents, and otherwise from the files on disk."""

    def __init__(self, documents: Iterable[Document] = ()) -> None:
        self._documents = {os.path.abspath(document.name): document for document in documents}
        self._lines: dict[str, list[str]] = {}

    def place(self, span: Span) -> Place:
        is_at_hand = is_notebook(span.file) or os.path.abspath(span.file) in self._documents
        document = self._document(span.file) if is_at_hand else None
        cell = document.cell_at(span.line) if document else None
        above = cell.lines.start - 1 if cell else 0
        return Place(
            document.name if document else _shortest(span.file),
            cell.number if cell else None,
            span.line - above,
            span.column,
            span.end_line - above,
            span.end_column,
        )

    def lines(self, file: str) -> list[str]:
        """A file's lines; none if they cannot be had."""
        if file not in self._lines:
            document = self._document(file)
            self._lines[file] = [] if b"\0" in document.source else document.lines()
        return self._lines[file]

    def line(self, span: Span) -> str:
        """The line on which `span` starts, or "" if it cannot be had."""
        lines = self.lines(span.file)
        return lines[span.line - 1] if 0 < span.line <= len(lines) else ""

    def _document(self, file: str) -> Document:
        if (document := self._documents.get(os.path.abspath(file))) is None:
            try:
                document = Document.of(SourceFile(Path(_shortest(file)), DEFAULTS))
            except (OSError, ValueError):
                document = Document(_shortest(file), b"")
            self._documents[os.path.abspath(file)] = document
        return document


def _shortest(file: str) -> str:
    path, here = Path(file), Path.cwd()
    return str(path.relative_to(here)) if path.is_relative_to(here) else file
