"""Renders diagnostics in each of the output formats."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Iterable, Iterator

from tvmscript_tx.cli.output import paint, printable, write
from tvmscript_tx.diagnostics import Diagnostic, Fix, Span
from tvmscript_tx.loading.project.documents import Document, Place, Sources

_COLOURS = {"error": "red", "warning": "yellow"}
_EXCERPT_WIDTH = 110


def show_diagnostics(
    diagnostics: Iterable[Diagnostic],
    format: str = "human",
    documents: Iterable[Document] = (),
    err: bool = True,
) -> None:
    """Print diagnostics. `documents` supply the text of standard input and of notebooks."""
    sources = Sources(documents)
    if format == "json":
        import json

        text = json.dumps([_as_json(diagnostic, sources) for diagnostic in diagnostics], indent=2)
        write([text.replace("##[", "##\\u005b")], err)  # The same JSON, and no command to a CI runner.
        return
    render = {"human": _human, "concise": _concise, "github": _github}[format]
    write((line for diagnostic in diagnostics for line in render(diagnostic, sources)), err)


def annotation(severity: str, message: str, title: str, file: str, **position: int) -> str:
    """A line that makes GitHub Actions annotate a run; `position` has its `line`, `col` and the like."""

    def escape_annotation(text: str) -> str:
        return "%0A".join(printable(line.replace("%", "%25")) for line in text.split("\n"))

    file = os.path.relpath(file, os.environ.get("GITHUB_WORKSPACE") or None).replace(os.sep, "/")
    properties = {"title": title, "file": file, **position}
    values = {key: escape_annotation(str(value)) for key, value in properties.items()}
    listed = ",".join(f"{key}={text.replace(':', '%3A').replace(',', '%2C')}" for key, text in values.items())
    return f"::{severity} {listed}::{escape_annotation(message)}"


def _concise(diagnostic: Diagnostic, sources: Sources) -> Iterator[str]:
    where = paint(str(sources.place(diagnostic.span)), bold=True)
    kind = paint(f"{diagnostic.severity}[{diagnostic.code}]", _COLOURS[diagnostic.severity], bold=True)
    yield f"{where}: {kind}: {printable(' '.join(diagnostic.message.splitlines()))}"


def _human(diagnostic: Diagnostic, sources: Sources) -> Iterator[str]:
    first, *rest = diagnostic.message.split("\n")
    yield from _concise(diagnostic._replace(message=first), sources)
    yield from (printable(f"    {line}") for line in rest)
    yield from _excerpt(diagnostic.span, sources, "^", _COLOURS[diagnostic.severity])
    for note in diagnostic.notes:
        yield printable(f"  {sources.place(note.span)}: note: {note.message}")
        yield from _excerpt(note.span, sources, "-", "blue")
    if diagnostic.help:
        first, *rest = diagnostic.help.split("\n")
        yield f"  {paint('help', 'cyan', bold=True)}: {printable(first)}"
        yield from (printable(f"        {line}") for line in rest)
    yield ""


def _excerpt(span: Span, sources: Sources, mark: str, colour: str) -> Iterator[str]:
    """The span's first line with the span marked, cut down to the part around it if the line is long."""
    text = sources.line(span)
    if not text.strip():
        return
    start = min(span.column - 1, len(text))
    end = max(start, span.end_column - 1 if span.end_line == span.line else len(text.rstrip()))
    left = max(0, start - _EXCERPT_WIDTH // 3) if min(end, len(text)) > _EXCERPT_WIDTH else 0
    right = left + _EXCERPT_WIDTH
    before, marked, after = (
        printable(part.replace("\t", "    "))
        for part in (text[left:start], text[start : min(end, right)], text[end:right])
    )
    before = "..." + before if left else before
    after = after + "..." if right < len(text) else after
    number = str(sources.place(span).line)
    yield paint(f"  {number} | ", "blue") + printable(before + marked + after)
    underline = paint(mark * max(1, _width(marked)), colour, bold=True)
    yield paint(f"  {' ' * len(number)} | ", "blue") + " " * _width(before) + underline


def _width(text: str) -> int:
    """How many columns of a terminal `text` takes."""
    wide = sum(unicodedata.east_asian_width(char) in ("W", "F") for char in text)
    return len(text) + wide - sum(bool(unicodedata.combining(char)) for char in text)


def _github(diagnostic: Diagnostic, sources: Sources) -> Iterator[str]:
    place = sources.place(diagnostic.span)
    lines = [f"{place}: {diagnostic.message}"]
    lines += [f"{sources.place(note.span)}: note: {note.message}" for note in diagnostic.notes]
    lines += [f"help: {diagnostic.help}"] if diagnostic.help else []
    position = {}
    if place.cell is None:  # GitHub counts the lines of a notebook's JSON.
        position = {"line": place.line, "endLine": place.end_line}
        if place.line == place.end_line:  # It refuses columns otherwise.
            position |= {"col": place.column, "endColumn": place.end_column}
    yield annotation(diagnostic.severity, "\n".join(lines), diagnostic.code, place.file, **position)


def _as_json(diagnostic: Diagnostic, sources: Sources) -> dict[str, object]:
    def position(place: Place) -> dict[str, object]:
        return {key: value for key, value in place._asdict().items() if value is not None}

    def fix(fix: Fix) -> dict[str, object]:
        edits = [{"text": edit.new, **position(sources.place(edit.span))} for edit in fix.edits if edit.span]
        return {"title": fix.title, "safe": fix.is_safe, "edits": edits}

    return {
        "code": diagnostic.code,
        "severity": diagnostic.severity,
        "message": diagnostic.message,
        **position(sources.place(diagnostic.span)),
        "help": diagnostic.help,
        "notes": [
            {"message": note.message, **position(sources.place(note.span))} for note in diagnostic.notes
        ],
        "fix": diagnostic.fix and fix(diagnostic.fix),
    }
