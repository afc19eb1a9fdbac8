"""`tvmscript-tx build`."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import NoReturn

import click

from tvmscript_tx.cli.diagnostics import show_diagnostics
from tvmscript_tx.cli.options import Inputs, plugin_option, takes_paths
from tvmscript_tx.cli.output import Status, complain, pluralize, say, show_code
from tvmscript_tx.errors import InputError
from tvmscript_tx.loading.project.documents import Document
from tvmscript_tx.loading.project.files import SourceFile
from tvmscript_tx.tools import build as building
from tvmscript_tx.tools.batches import map_by_project
from tvmscript_tx.tools.suppression import drop_silenced
from tvmscript_tx.transpiler.format import Translation
from tvmscript_tx.transpiler.literals import restore_literals

_POLL_SECONDS = 0.25


@click.command()
@takes_paths
@plugin_option
@click.option("-o", "--output", metavar="DIR", type=click.Path(), help="Write under DIR; `-` prints instead.")
@click.option("--spans/--no-spans", default=None, help="Keep source positions for errors.  [default: spans]")
@click.option("--check", is_flag=True, help="Write nothing; exit with status 1 if an output is stale.")
@click.option("--watch", is_flag=True, help="Go on, and build each script again when it changes.")
def build(inputs: Inputs, output: str | None, spans: bool | None, check: bool, watch: bool) -> Status:
    """Write NAME_tx.py, the builder Python, for each script.

    None of the files is run. A wrong script leaves its previous output as it is, and a file that was not
    generated is never overwritten. PATH is a file, a folder, or `-`, whose output is printed.
    """
    if output and output.endswith(".py") and not os.path.isdir(output):
        raise click.UsageError(f"-o takes a folder; to choose the file's name, use `-o - > {output}`")
    if check and output == "-":
        raise click.UsageError("--check compares files, so it cannot go with `-o -`")
    if watch and "-" in inputs.paths:
        raise click.UsageError("--watch cannot watch standard input")
    if "-" in inputs.paths and not inputs.stdin_filename and (check or output not in (None, "-")):
        raise click.UsageError("to name its output, standard input needs --stdin-filename")
    builder = _Builder(output, spans, check)
    if watch:
        _watch(inputs, builder)
    status = builder.build(inputs.files())
    if builder.current:
        say(f"{pluralize(builder.current, 'file')} up to date", err=True)
    elif not builder.scripts and not status:
        say("found no script to build", err=True)
    return status


class _Builder:
    """Builds files and reports on each. It counts the scripts, and those that were up to date."""

    def __init__(self, output: str | None, spans: bool | None, check: bool) -> None:
        self._output, self._spans, self._check = output, spans, check
        self._sources: dict[str, Path] = {}
        self.scripts = self.current = 0

    def build(self, files: Sequence[SourceFile]) -> Status:
        """One file's failure does not keep the others from being built."""
        status = Status.FINE
        for file, result in map_by_project(self._translate, files):
            try:
                if isinstance(result, InputError):
                    raise result
                status = max(status, self._build(file, *result))
            except InputError as error:
                complain(str(error))
                status = Status.WRONG_CALL
        return status

    def _translate(self, file: SourceFile) -> tuple[Document, Translation | None]:
        document = Document.of(file)
        spans = file.config.spans if self._spans is None else self._spans
        with redirect_stdout(sys.stderr):  # What a plugin prints is no part of `-o -`.
            return document, building.translate_script(file, document, spans)

    def _build(self, file: SourceFile, document: Document, translation: Translation | None) -> Status:
        if translation is None:
            return Status.FINE
        self.scripts += 1
        # An error cannot be silenced here, as it leaves nothing to write.
        shown = translation.errors or drop_silenced(translation.diagnostics, document, file.config.ignore)
        show_diagnostics(shown, documents=[document])
        if translation.errors:
            return Status.FINDINGS
        code = restore_literals(translation.code.encode("utf-8", "backslashreplace"), document.literals)
        if self._output == "-" or (file.content is not None and self._output is None and not self._check):
            show_code(code)
            return Status.FINE
        return self._store(file, code)

    def _store(self, file: SourceFile, code: bytes) -> Status:
        path = building.output_path(file, self._output)
        first = self._sources.setdefault(os.path.realpath(path), file.path)
        if first != file.path and first.exists():
            raise InputError(
                f"{first} and {file.path} would both be built as {path}; name their common folder"
            )
        state = building.compare(path, code) if self._check else building.update(path, code)
        if state is building.Output.CURRENT:
            self.current += 1
            return Status.FINE
        say(f"{path} is {state.value}; build {file.path}" if self._check else f"wrote {path}", err=True)
        return Status.FINDINGS if self._check else Status.FINE


def _watch(inputs: Inputs, builder: _Builder) -> NoReturn:
    from tvmscript_tx.tools.watch import Watcher

    watcher = Watcher()
    builder.build(watcher.find_changed(inputs.files()))
    say("watching for changes; Ctrl-C stops", err=True)
    complaint = None
    while True:
        time.sleep(_POLL_SECONDS)
        try:
            builder.build(watcher.find_changed(inputs.files()))
            complaint = None
        except InputError as error:  # An editor may be halfway through saving a file or the settings.
            if str(error) != complaint:
                complain(complaint := str(error))
