"""Migrates a notebook's cells as one source, and changes nothing else in its JSON."""

from __future__ import annotations

import json
import re

from tvmscript_tx.diagnostics import Diagnostic, Span
from tvmscript_tx.loading.project.notebooks import code_cells, to_python
from tvmscript_tx.tools.migrate.pipeline import Migrated, migrate_text

_PROMPT = re.compile(r"(\s*(>>>|\.+:?|In \[\d+\]:))?\s*")
_SOURCE_KEY = re.compile(r'(?<!\\)"source"\s*:\s*')


def migrate_notebook(text: str, filename: str, target: str, source: str | None) -> Migrated:
    """Positions count the lines of the joined code cells, as `Document` does."""
    cells = dict(code_cells(text.encode("utf-8", "surrogatepass"), filename))
    marker = _unused_marker(text)
    hidden: list[str] = []
    joined = "\n".join(_add_markers(cell, marker, hidden) for cell in cells.values())
    migrated = migrate_text(joined + "\n", filename, target, source)
    diagnostics = tuple(_skip_marker_lines(each, joined, marker) for each in migrated.diagnostics)
    kept = set(map(str.strip, migrated.text.split("\n")))
    for number, line in enumerate(joined.split("\n"), 1):
        if f"#{marker}:" in line and line.strip() not in kept:
            message = "this line must change, and is written in IPython's own syntax"
            span = Span(filename, number, 1, number, 1)
            refusal = Diagnostic("not-in-generation", message, span, "write it as plain Python")
            return Migrated(text, (_skip_marker_lines(refusal, joined, marker),))
    restored = re.sub(rf"(?m)^.*#{marker}:(\d+)$", lambda found: hidden[int(found[1])], migrated.text)
    new_cells = (cell.removesuffix("\n") for cell in re.split(rf"(?m)^#{marker}\n", restored)[:-1])
    changes = {number: new for number, new in zip(cells, new_cells, strict=True) if new != cells[number]}
    return Migrated(replace_sources(text, changes), diagnostics)


def _add_markers(cell: str, marker: str, hidden: list[str]) -> str:
    """The cell as Python: each line of IPython's own is hidden, and a last line marks its end."""
    lines = []
    for line, python in zip(cell.split("\n"), to_python(cell).split("\n"), strict=True):
        if python.strip() and _PROMPT.fullmatch(line.removesuffix(python)):
            python = line  # Hiding Python would lose what migrating makes of it.
        elif line != python:
            python += f"#{marker}:{len(hidden)}"
            hidden.append(line)
        lines.append(python)
    return "\n".join([*lines, f"#{marker}"])


def _skip_marker_lines(diagnostic: Diagnostic, joined: str, marker: str) -> Diagnostic:
    span = diagnostic.span
    markers = joined.split("\n")[: span.line].count(f"#{marker}")
    return diagnostic._replace(span=span._replace(line=span.line - markers, end_line=span.end_line - markers))


def _unused_marker(text: str) -> str:
    marker = "tx-cell"
    while marker in text:
        marker += "-"
    return marker


def replace_sources(text: str, changes: dict[int, str]) -> str:
    """`text` with the sources of the cells of these numbers replaced, in the layout that they had."""
    # `json` gives no positions, so each object that has a source is first told where that starts.
    marker = _unused_marker(text)
    located = json.loads(_SOURCE_KEY.sub(lambda key: f'"{marker}": {key.end()}, {key[0]}', text))
    for number, source in sorted(changes.items(), reverse=True):
        start = located["cells"][number - 1][marker]
        _, end = json.JSONDecoder().raw_decode(text, start)
        text = text[:start] + _dump_source(source, text[start:end]) + text[end:]
    return text


def _dump_source(source: str, old: str) -> str:
    layout = re.fullmatch(r"\[(\s*).*?(\s*)\]", old, re.DOTALL)
    if layout is None:
        return json.dumps(source, ensure_ascii=old.isascii())
    lines = (json.dumps(line, ensure_ascii=old.isascii()) for line in re.findall(r"[^\n]*\n|[^\n]+", source))
    return f"[{layout[1]}{(',' + (layout[1] or ' ')).join(lines)}{layout[2]}]"
