"""Migrates a notebook's cells as one source, and changes nothing else in its JSON."""

from __future__ import annotations

import json
import re

from tvmscript_tx.api.migrate.pipeline import Migrated, migrate_text
from tvmscript_tx.api.project.notebooks import code_cells, to_python
from tvmscript_tx.diagnostics import Diagnostic

_PROMPT = re.compile(r"(\s*(>>>|\.+:?|In \[\d+\]:))?\s*")
_SOURCE_KEY = re.compile(r'(?<!\\)"source"\s*:\s*')


def migrate_notebook(text: str, filename: str, target: str, source: str | None) -> Migrated:
    """Positions count the lines of the joined code cells, as `Document` does."""
    cells = [cell for _, cell in code_cells(text.encode("utf-8", "surrogatepass"), filename)]
    marker = "tx-cell"
    while marker in text:
        marker += "-"
    hidden: list[str] = []
    joined = "\n".join(_with_markers(cell, marker, hidden) for cell in cells)
    migrated = migrate_text(joined + "\n", filename, target, source)
    diagnostics = tuple(_without_marker_lines(each, joined, marker) for each in migrated.diagnostics)
    restored = re.sub(rf"(?m)^.*#{marker}:(\d+)$", lambda found: hidden[int(found[1])], migrated.text)
    new_cells = re.split(rf"(?m)^#{marker}\n", restored)[:-1]
    changes = [(old, new.removesuffix("\n")) for old, new in zip(cells, new_cells, strict=True)]
    return Migrated(_with_cells(text, changes), diagnostics)


def _with_markers(cell: str, marker: str, hidden: list[str]) -> str:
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


def _without_marker_lines(diagnostic: Diagnostic, joined: str, marker: str) -> Diagnostic:
    span = diagnostic.span
    markers = joined.split("\n")[: span.line].count(f"#{marker}")
    return diagnostic._replace(span=span._replace(line=span.line - markers, end_line=span.end_line - markers))


def _with_cells(text: str, changes: list[tuple[str, str]]) -> str:
    """`text` with each cell's source replaced, in the layout that it had."""
    pending = [change for change in reversed(changes) if change[0] != change[1]]
    parts, done = [], 0
    for key in _SOURCE_KEY.finditer(text):
        if not pending:
            break
        value, end = json.JSONDecoder().raw_decode(text, key.end())
        if _joined(value) == pending[-1][0]:
            parts += [text[done : key.end()], _dumped(pending.pop()[1], text[key.end() : end])]
            done = end
    return "".join([*parts, text[done:]])


def _joined(value: object) -> str | None:
    if isinstance(value, str | list) and all(isinstance(part, str) for part in value):
        return "".join(value).replace("\r\n", "\n").replace("\r", "\n")
    return None


def _dumped(source: str, old: str) -> str:
    layout = re.fullmatch(r"\[(\s*).*?(\s*)\]", old, re.DOTALL)
    if layout is None:
        return json.dumps(source, ensure_ascii=old.isascii())
    lines = (json.dumps(line, ensure_ascii=old.isascii()) for line in re.findall(r"[^\n]*\n|[^\n]+", source))
    return f"[{layout[1]}{(',' + (layout[1] or ' ')).join(lines)}{layout[2]}]"
