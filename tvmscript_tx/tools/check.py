"""Finds every error and warning in scripts and notebooks."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from tvmscript_tx.diagnostics import Diagnostic, Span
from tvmscript_tx.errors import InputError
from tvmscript_tx.loading.project.documents import Document, Sources
from tvmscript_tx.loading.project.files import SourceFile
from tvmscript_tx.tools.build import translate_script
from tvmscript_tx.tools.edits import locate_fix
from tvmscript_tx.tools.processes import Died, import_what_scripts_need, run_isolated
from tvmscript_tx.tools.suppression import drop_silenced
from tvmscript_tx.transpiler.format import Translation


class Report(NamedTuple):
    """What checking one file found."""

    diagnostics: Sequence[Diagnostic] = ()
    document: Document | None = None
    """Given where the diagnostics need it to be shown."""

    is_script: bool = True
    failure: str | None = None
    """Why the file could not be checked."""


def check_files(files: Sequence[SourceFile], workers: int | None = None) -> Iterator[tuple[int, Report]]:
    """Each file's index and report, as it is done. Each script runs in a process of its own."""
    if len(files) > 1:
        import_what_scripts_need()
    for index, report in run_isolated(_check_quietly, files, workers):
        if isinstance(report, Died):
            message = f"the process that was running this file {report}"
            advice = 'move what runs at the top level under `if __name__ == "__main__":`, or use --static'
            span = Span(str(files[index].path), 1, 1, 1, 1)
            report = Report([Diagnostic("python-error", message, span, advice)])
        yield index, report


def _check(file: SourceFile) -> Report:
    """Check one file in this process. It is run if it holds a script, unless its settings say `static`."""
    document, translation, found = _parsable(file, whole := Document.of(file))
    has_instances = bool(file.config.instances_of(file.path))
    if translation is None and not found and not has_instances:
        return Report(is_script=False)
    if translation is not None:
        found += translation.diagnostics
    unchecked = None
    if not file.config.static and (has_instances if translation is None else bool(translation.code)):
        from tvmscript_tx.loading.scripts import Script

        script = Script(file, document)
        script.instances()
        found += script.diagnostics
        if all(each.severity != "error" for each in found):
            found += script.unbuilt()
            unchecked = script.unchecked()
    diagnostics = _once_each(drop_silenced(found, document, file.config.ignore, unchecked))
    if not diagnostics:
        return Report()
    sources = Sources([document])
    return Report([locate_fix(each, sources.lines) for each in diagnostics], whole._replace(literals=()))


def _once_each(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """A mistake in a macro or a factory is reported for its first use only."""
    first: dict[object, Diagnostic] = {}
    for each in diagnostics:
        first.setdefault((each.code, each.message, each.span) if each.severity == "error" else each, each)
    return list(first.values())


def _parsable(file: SourceFile, document: Document) -> tuple[Document, Translation | None, list[Diagnostic]]:
    """The document without the notebook cells that do not parse, its translation, and those cells' errors."""
    errors: list[Diagnostic] = []
    while True:
        translation = translate_script(file, document)
        if translation is None or translation.definitions:
            return document, translation, errors
        cell = document.cell_at(translation.errors[0].span.line)
        if cell is None or (emptied := document.without(cell)) == document:
            return document, translation, errors
        errors += translation.errors
        document = emptied


def _check_quietly(file: SourceFile) -> Report:
    """What a script prints would corrupt the report, and what it asks for nobody would answer."""
    with open(os.devnull, "r+", encoding="utf-8", errors="replace") as nowhere:
        for descriptor in (0, 1, 2):
            os.dup2(nowhere.fileno(), descriptor)
        with redirect_stdout(nowhere), redirect_stderr(nowhere):
            try:
                return _check(file)
            except InputError as error:
                return Report(failure=str(error))
