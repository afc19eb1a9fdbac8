"""Static findings for a text that keeps changing. None of the text is run."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tvmscript_tx.diagnostics import Diagnostic, Span
from tvmscript_tx.loading.project.config import Config
from tvmscript_tx.loading.project.documents import Document
from tvmscript_tx.loading.transpiling.translator import translate
from tvmscript_tx.tools.build import looks_like_a_script
from tvmscript_tx.tools.edits import locate_fix
from tvmscript_tx.tools.suppression import drop_silenced
from tvmscript_tx.transpiler.focus import focus_on
from tvmscript_tx.transpiler.format import Translation, is_generated
from tvmscript_tx.transpiler.literals import cut_literals


class _Checked(NamedTuple):
    """The last version of the text that parsed."""

    lines: list[str]
    outline: list[str]
    config: Config
    diagnostics: Sequence[Diagnostic]


class _Edit(NamedTuple):
    """The lines, from 1, that were replaced, and those that replaced them."""

    old: range
    new: range

    def move(self, line: int) -> int:
        return line + self.new.stop - self.old.stop if line >= self.old.stop else line


class LiveCheck:
    """Checks one file's successive versions. An edit inside a function costs about that function."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._last: _Checked | None = None

    @property
    def is_script(self) -> bool:
        """Whether some version has held a script definition."""
        return self._last is not None

    def findings(self, text: str, config: Config) -> list[Diagnostic]:
        """What `check --static` would list for `text`, whose lines end in `\\n`."""
        text, _ = cut_literals(text)
        source = text.encode("utf-8", "replace")
        if is_generated(text) or "@" not in text:
            return []
        lines, outline = text.split("\n"), _outline(text)
        last = self._last
        if last is not None and (last.outline, last.config) == (outline, config):
            translation = self._translate_edit(text, lines, last)
        else:
            translation = translate(text, self._name, config)
        if translation.definitions:
            self._last = _Checked(lines, outline, config, translation.diagnostics)
        elif not looks_like_a_script(source):
            return []
        found = drop_silenced(translation.diagnostics, Document(self._name, source), config.ignore)
        return [locate_fix(each, lambda _: lines) for each in found]

    def _translate_edit(self, text: str, lines: list[str], last: _Checked) -> Translation:
        edit = _difference(last.lines, lines)
        # The line above too: deleting the end of a function changes no line that is left in it.
        left = focus_on(text, range(edit.new.start - 1, max(edit.new.stop, edit.new.start + 1))).split("\n")
        # Parsing the thousands of blank lines that this leaves would cost ten times the function.
        numbers = [number for number, line in enumerate(left, 1) if line or left[number - 2]]
        translation = translate("\n".join(left[number - 1] for number in numbers), self._name, last.config)
        found = [
            _renumber(each, lambda line: numbers[min(line, len(numbers)) - 1])
            for each in translation.diagnostics
        ]
        if not translation.definitions:
            # A syntax error beyond the edit may be reported at one of the lines that were left out.
            if found and found[0].span.line in edit.new:
                return translation._replace(diagnostics=tuple(found))
            return translate(text, self._name, last.config)
        earlier = [_renumber(each, edit.move) for each in last.diagnostics if each.span.line not in edit.old]
        kept = [each for each in earlier if left[each.span.line - 1] != lines[each.span.line - 1]]
        return translation._replace(diagnostics=(*found, *kept))


def _renumber(diagnostic: Diagnostic, number: Callable[[int], int]) -> Diagnostic:
    def move(span: Span) -> Span:
        return span._replace(line=number(span.line), end_line=number(span.end_line))

    notes = tuple(note._replace(span=move(note.span)) for note in diagnostic.notes)
    message = re.sub(r"(?<=\bon line )\d+", lambda line: str(number(int(line[0]))), diagnostic.message)
    if (fix := diagnostic.fix) is not None:
        fix = fix._replace(
            edits=tuple(edit._replace(span=edit.span and move(edit.span)) for edit in fix.edits)
        )
    return diagnostic._replace(message=message, span=move(diagnostic.span), notes=notes, fix=fix)


def _outline(text: str) -> list[str]:
    """All that one function's findings can depend on besides the function itself."""
    return [line for line in focus_on(text, range(0)).split("\n") if line]


def _difference(old: list[str], new: list[str]) -> _Edit:
    most = min(len(old), len(new))
    head = next((count for count in range(most) if old[count] != new[count]), most)
    tail = next((count for count in range(most - head) if old[-1 - count] != new[-1 - count]), most - head)
    return _Edit(range(head + 1, len(old) - tail + 1), range(head + 1, len(new) - tail + 1))
