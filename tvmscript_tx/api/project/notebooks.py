"""Reads the Python out of a Jupyter notebook."""

from __future__ import annotations

import json
import re

from tvmscript_tx.api.errors import InputError
from tvmscript_tx.transpiler.text import STRING

# The cell magics whose body is Python that runs in the notebook's own namespace.
_PYTHON_CELL_MAGICS = ("capture", "debug", "prun", "time", "timeit")

_CELL_MAGIC = re.compile(r"\s*%%(\w+).*")
_LINE_MAGIC = re.compile(
    r"(?P<indent>[ \t]*)(?:(?P<target>[\w., \t]+=[ \t]*)[%!]|[%!?]|[\w.]+\?\??[ \t]*$|(?:pip|conda) +\w)"
    r"(?:\\\n|.)*",
    re.MULTILINE,
)
_TOKEN = re.compile(rf"{STRING}|#[^\n]*|\\\n|[()\[\]{{}}\n]", re.DOTALL)


def code_cells(data: bytes, name: str) -> list[tuple[int, str]]:
    """Each Python cell's number, from 1, and its text with `\\n` for line ends."""
    try:
        notebook = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}: not a notebook: {error}") from error
    match notebook:
        case {"metadata": {"kernelspec": {"language": str(language)}}} if "python" not in language.lower():
            return []
        case {"cells": list(cells)}:
            texts = [_code(cell, f"{name}: cell {number}") for number, cell in enumerate(cells, 1)]
            return [(number, text) for number, text in enumerate(texts, 1) if text is not None]
    raise InputError(f"{name}: not a notebook of format 4: it has no list of cells")


def _code(cell: object, where: str) -> str | None:
    match cell:
        case {"cell_type": "code", "source": str(source) | list(source)}:
            if all(isinstance(part, str) for part in source):
                return "".join(source).replace("\r\n", "\n").replace("\r", "\n")
        case {"cell_type": str(kind)} if kind != "code":
            return None
    raise InputError(f"{where} is malformed: it needs a `cell_type` and a `source`")


def without_magics(cell: str) -> str:
    """The cell with IPython's own syntax made harmless. Each line of Python stays exactly where it is."""
    if magic := _CELL_MAGIC.match(cell):
        if magic[1] not in _PYTHON_CELL_MAGICS:
            return "\n" * cell.count("\n")
        cell = "\n" * magic[0].count("\n") + cell[magic.end() :]
    parts = []
    start = 0
    while start < len(cell):
        if magic := _LINE_MAGIC.match(cell, start):
            stand_in = f"{magic['target']}None" if magic["target"] else "pass"
            parts.append(magic["indent"] + stand_in + "\n" * magic[0].count("\n"))
            start = magic.end()
        end = _end_of_logical_line(cell, start)
        parts.append(cell[start:end])
        start = end
    return "".join(parts)


def _end_of_logical_line(text: str, start: int) -> int:
    """A `%` that starts a line inside brackets or a string is Python's, so those are passed over."""
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        if token[0] == "\n" and depth <= 0:
            return token.end()
    return len(text)
