"""Finds the exact place of each fix in its file, and makes the edits in a script's or a notebook's bytes."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, chain
from tokenize import detect_encoding

from tvmscript_tx.diagnostics import Diagnostic, Edit, Fix, Span, nearest
from tvmscript_tx.errors import InputError
from tvmscript_tx.loading.project.documents import Document
from tvmscript_tx.loading.project.notebooks import is_notebook
from tvmscript_tx.transpiler.text import Text

_SUGGESTION = re.compile(r"did you mean [`'\"]([\w.]+)[`'\"]\?")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


def locate_fix(diagnostic: Diagnostic, lines_of: Callable[[str], Sequence[str]]) -> Diagnostic:
    """`diagnostic` with each edit at exactly the text that it replaces; or with no fix, if that is in doubt.

    A bare "did you mean" becomes a fix too. `lines_of` gives a file's lines.
    """
    fix = diagnostic.fix or _find_respelling(diagnostic, lines_of)
    if fix is None:
        return diagnostic
    found = [_locate(edit, lines_of) for edit in fix.within(diagnostic.span).edits]
    return diagnostic._replace(fix=fix._replace(edits=tuple(chain(*found))) if all(found) else None)


def _locate(edit: Edit, lines_of: Callable[[str], Sequence[str]]) -> list[Edit]:
    span = edit.span
    if span is None or not 0 < span.line <= span.end_line <= len(lines := lines_of(span.file)):
        return []
    spans = [span]
    if edit.old is not None:
        text = Text("\n".join(lines[span.line - 1 : span.end_line]), span.file, span.line)
        spans = [text.span(place) for place in text.occurrences(text.place(span), edit.old)]
    line = lines[span.line - 1]
    new = edit.new.replace("\n", "\n" + line[: len(line) - len(line.lstrip())])
    return [Edit(None, new, each) for each in spans] if edit.every or len(spans) == 1 else []


def _find_respelling(diagnostic: Diagnostic, lines_of: Callable[[str], Sequence[str]]) -> Fix | None:
    suggestion = _SUGGESTION.search(f"{diagnostic.message} {diagnostic.help}")
    if suggestion is None:
        return None
    right, span = suggestion[1], diagnostic.span
    named = {word for word, _ in _words(diagnostic.message, right.count("."))} - {right}
    candidates: dict[str, Span] = {}
    for number, line in enumerate(lines_of(span.file)[span.line - 1 : span.end_line], span.line):
        for word, start in _words(line, right.count(".")):
            is_inside = (span.line, span.column) <= (number, start + 1) < (span.end_line, span.end_column)
            if is_inside and word in named:
                candidates.setdefault(word, Span(span.file, number, start + 1, number, start + 1 + len(word)))
    wrong = nearest(right, candidates)
    return Fix(f"Change to `{right}`", (Edit(None, right, candidates[wrong]),)) if wrong else None


def _words(text: str, dots: int) -> Iterator[tuple[str, int]]:
    """Each name of `dots + 1` parts, with its offset."""
    return ((found[1], found.start()) for found in re.finditer(rf"\b(?=(\w+(?:\.\w+){{{dots}}}))", text))


def choose_edits(fixes: Iterable[Fix], file: str) -> tuple[dict[Span, str], int]:
    """The edits of those located fixes that lie in `file` and touch no earlier one; and how many fixes."""
    chosen: dict[Span, str] = {}
    count = 0
    for fix in fixes:
        edits = {edit.span: edit.new for edit in fix.edits if edit.span}
        new = {span: text for span, text in edits.items() if chosen.get(span) != text}
        is_here = all(os.path.abspath(span.file) == os.path.abspath(file) for span in edits)
        if is_here and not any(_touch(span, other) for span in new for other in chosen):
            chosen |= new
            count += 1
    return chosen, count


def _touch(first: Span, second: Span) -> bool:
    return first[1:3] <= second[3:5] and second[1:3] <= first[3:5]


def decode_exactly(data: bytes, name: str) -> tuple[str, str]:
    """A file's text with its own line ends, and the encoding that gives the same bytes back."""
    encoding: str
    try:
        if is_notebook(name):
            encoding = json.detect_encoding(data)
        else:
            encoding, _ = detect_encoding(iter(data.splitlines(keepends=True)).__next__)
        text = data.decode(encoding)
        if text.encode(encoding) == data:
            return text, encoding
    except (SyntaxError, LookupError, UnicodeError):
        pass
    raise InputError(f"{name} was not fixed, as its encoding would not keep the rest; save it as UTF-8")


def apply_edits(data: bytes, document: Document, edits: dict[Span, str]) -> bytes:
    """The file `data`, which was read as `document`, with nothing changed but for these edits."""
    text, encoding = decode_exactly(data, document.name)
    if not document.cells:
        return _edit_text(text, edits).encode(encoding)
    from tvmscript_tx.tools.migrate.notebook import replace_sources

    cells, changes = json.loads(text)["cells"], {}
    for cell in document.cells:
        if own := {span: new for span, new in edits.items() if span.line in cell.lines}:
            changes[cell.number] = _edit_text(
                "".join(cells[cell.number - 1]["source"]), own, cell.lines.start
            )
    return replace_sources(text, changes).encode(encoding)


def is_verbatim(fix: Fix, data: bytes, document: Document) -> bool:
    """Whether a fix's lines are in the file as they were checked. One with an IPython magic is not."""
    if not document.cells:
        return True
    cells, checked = json.loads(data)["cells"], document.lines()
    for span in (edit.span for edit in fix.edits if edit.span):
        if (cell := document.cell_at(span.line)) is None or span.end_line not in cell.lines:
            return False
        written = re.split(r"\r\n|\r|\n", "".join(cells[cell.number - 1]["source"]))
        above = cell.lines.start
        if written[span.line - above : span.end_line - above + 1] != checked[span.line - 1 : span.end_line]:
            return False
    return True


def _edit_text(text: str, edits: dict[Span, str], first_line: int = 1) -> str:
    lines = _LINE.findall(text)
    starts = [0, *accumulate(map(len, lines))]
    usual = re.search(r"\r\n|\r|\n|$", text)[0] or "\n"  # type: ignore[index]
    for span, new in sorted(edits.items(), reverse=True):
        start, end = (starts[line - first_line] + column - 1 for line, column in (span[1:3], span[3:5]))
        text = text[:start] + new.replace("\n", usual) + text[end:]
    return text
