"""Migrates one Python source: a series of passes, each of which edits the text that the last one left."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tvmscript_tx.diagnostics import Diagnostic, Span
from tvmscript_tx.tools.migrate import (
    assignments,
    buffers,
    imports,
    meanings,
    relax,
    removed,
    sizes,
    spelling,
)
from tvmscript_tx.tools.migrate.script import CURRENT, Finding, Script

_PASSES: tuple[Callable[[Script], None], ...] = (
    # These read the text by the source's rules, so nothing may have been respelled before them.
    meanings.keep_meanings,
    assignments.keep_assignments,
    # From here on, the text means the same by the target's rules.
    removed.replace_removed,
    buffers.tidy_buffers,
    relax.pass_sizes_as_arguments,
    relax.name_scalar_parameters,
    sizes.move_sizes,
    buffers.respell_buffers,
    relax.respell_relax,
    # Late, since it refuses every name that the passes above have not replaced.
    spelling.respell,
    imports.respell_imports,
)


class Migrated(NamedTuple):
    """The new text, which is the old one if any of the diagnostics is an error."""

    text: str
    diagnostics: tuple[Diagnostic, ...] = ()

    @property
    def is_refused(self) -> bool:
        return any(each.severity == "error" for each in self.diagnostics)


def migrate_text(text: str, filename: str, target: str, source: str | None = None) -> Migrated:
    """`text` in the generation `target`. `source` overrides the generation that its imports select."""
    try:
        script = Script(text, source or CURRENT, target)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line, column = getattr(error, "lineno", None) or 1, getattr(error, "offset", None) or 1
        message = getattr(error, "msg", None) or f"Python cannot parse the file: {error}"
        return Migrated(
            text, (Diagnostic("syntax-error", message, Span(filename, line, column, line, column)),)
        )
    if source is None:
        _select_source(script)
    history = [script]
    diagnostics: dict[tuple[int, str], Diagnostic] = {}
    for apply in _PASSES:
        apply(script)
        for finding in script.findings:
            found = _locate(finding, history, filename)
            # One construct can be refused by several passes; the first says it best.
            diagnostics.setdefault((found.span.line, found.severity), found)
        script.findings.clear()
        if script.is_edited:
            script = Script(script.apply_edits(), script.source, target)
            history.append(script)
    result = Migrated(script.original, tuple(diagnostics[key] for key in sorted(diagnostics)))
    if result.is_refused:
        return Migrated(text, tuple(each for each in result.diagnostics if each.severity == "error"))
    return result


def _select_source(script: Script) -> None:
    selected = imports.generations_in(script)
    script.source = next(iter(selected), CURRENT)
    if len(selected) > 1:
        message = f"the file imports several generations: {' and '.join(sorted(selected))}"
        where = next(filter(None, selected.values()), script.tree.body[0])
        script.report(where, message, "say which one its scripts are in, with `--generation`", "error")


def _locate(finding: Finding, history: Sequence[Script], filename: str) -> Diagnostic:
    start, end = finding.start, finding.end
    for earlier in reversed(history[:-1]):
        start, end = earlier.origin(start), earlier.origin(end)
    span = Span(filename, *history[0].position(start), *history[0].position(max(start, end)))
    code = "not-in-generation" if finding.severity == "error" else "changed-signature"
    return Diagnostic(code, finding.message, span, finding.help, severity=finding.severity)
