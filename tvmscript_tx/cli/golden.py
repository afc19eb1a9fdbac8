"""`tvmscript-tx golden`."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import click

from tvmscript_tx.api import golden as stored
from tvmscript_tx.api.errors import InputError
from tvmscript_tx.api.golden import Comparison, Mirror, Rendering, Verdict
from tvmscript_tx.api.project.config import GOLDEN_STAGES, config_for
from tvmscript_tx.api.project.documents import Document
from tvmscript_tx.api.project.files import SCRIPTS_AND_NOTEBOOKS, SourceFile
from tvmscript_tx.cli.diagnostics import annotation, show_diagnostics
from tvmscript_tx.cli.options import Inputs, takes_paths
from tvmscript_tx.cli.output import Status, complain, counted, say, show_diff, write

_PROBLEMS = {
    Verdict.CHANGED: "differs from what its script gives now",
    Verdict.MISSING: "is missing",
    Verdict.OUTDATED: "is in an older format, and was not compared",
    Verdict.ORPHANED: "has no script any more",
}


@click.command()
@takes_paths
@click.option(
    "--dir",
    "folder",
    metavar="DIR",
    type=click.Path(file_okay=False),
    help="Where the stored files are.  [default: golden]",
)
@click.option("--stage", type=click.Choice(GOLDEN_STAGES), help="What to compare.  [default: builder]")
@click.option("--update", is_flag=True, help="Write the stored files, and remove those without a script.")
@click.option(
    "--format", type=click.Choice(["human", "github"]), help="[default: github under GitHub Actions]"
)
def golden(inputs: Inputs, folder: str | None, stage: str | None, update: bool, format: str | None) -> Status:
    """Compare each script's builder Python, or its IR, with a stored file.

    The `ir` stage runs the scripts. Nothing is written without --update.
    """
    if "-" in inputs.paths and inputs.stdin_filename is None:
        raise InputError("standard input needs `--stdin-filename`, which says where its golden file is")
    on_github = os.environ.get("GITHUB_ACTIONS") == "true" or inputs.config().format == "github"
    run = _Run(
        folder, stage or inputs.config().golden_stage, update, format or ("github" if on_github else "human")
    )
    for file, rendering in _renderings(inputs.files(SCRIPTS_AND_NOTEBOOKS), run.stage):
        try:
            run.check(file, rendering)
        except InputError as error:
            complain(str(error))
            run.status = Status.WRONG_CALL
    for path in map(Path, filter(os.path.isdir, inputs.paths)):
        for orphan in Mirror.of(path, config_for(path), folder).orphans(path, run.stage):
            run.settle(Comparison(orphan, Verdict.ORPHANED), orphan)
    return run.finish()


def _renderings(files: list[SourceFile], stage: str) -> Iterator[tuple[SourceFile, Rendering | str | None]]:
    """What each file gives, or why that cannot be had. A script that is run gets a process of its own."""
    if stage == "builder":
        return ((file, _render(file, stage)) for file in files)
    from tvmscript_tx.api.checking import import_what_all_need
    from tvmscript_tx.api.processes import Died, isolated

    import_what_all_need()
    results = {
        index: f"{files[index].path}: the process that was running it {result}"
        if isinstance(result, Died)
        else result
        for index, result in isolated(partial(_render, stage=stage), files)
    }
    return ((file, results[index]) for index, file in enumerate(files))


def _render(file: SourceFile, stage: str) -> Rendering | str | None:
    try:
        with redirect_stdout(sys.stderr):
            return stored.render(file, stage)
    except InputError as error:
        return str(error)


class _Run:
    """Reports on each golden file, or updates it, and keeps the totals."""

    def __init__(self, folder: str | None, stage: str, update: bool, format: str) -> None:
        self.folder, self.stage, self.update, self.format = folder, stage, update, format
        self.status = Status.FINE
        self.outcomes: Counter[str] = Counter()
        self.broken = 0

    def check(self, file: SourceFile, rendering: Rendering | str | None) -> None:
        if isinstance(rendering, str):
            raise InputError(rendering)
        path = Mirror.of(file.path, file.config, self.folder).path(file.path, self.stage)
        if rendering is None:
            if stored.is_golden(path):
                self.settle(Comparison(path, Verdict.ORPHANED), path)
            return
        if rendering.diagnostics:
            show_diagnostics(rendering.diagnostics, self.format, [Document.of(file)], err=False)
        if rendering.text is not None:
            self.settle(stored.compare(path, rendering.text), file.path)
            return
        if all(each.severity == "warning" for each in rendering.diagnostics):
            self._report(f"{file.path} builds nothing, so there is no IR to compare", file.path)
        self.broken += 1
        self.status = max(self.status, Status.FINDINGS)

    def settle(self, comparison: Comparison, blamed: Path) -> None:
        name, verdict = os.path.relpath(comparison.path), comparison.verdict
        if self.update:
            stored.accept(comparison)
        if self.update and verdict is not Verdict.SAME:
            is_gone = verdict is Verdict.ORPHANED
            self.outcomes["removed" if is_gone else "written"] += 1
            say(f"{'removed' if is_gone else 'wrote'} {name}")
            return
        self.outcomes[verdict.value] += 1
        if verdict is Verdict.SAME:
            return
        self.status = max(self.status, Status.FINDINGS)
        changed = verdict is Verdict.CHANGED
        self._report(f"{name} {_PROBLEMS[verdict]}", blamed, stored.diff(comparison) if changed else "")
        if changed:
            show_diff(comparison.stored, comparison.current, name, name)

    def finish(self) -> Status:
        totals = [f"{count} {outcome}" for outcome, count in self.outcomes.most_common()]
        if not totals and self.status is Status.FINE:
            raise InputError("there is no script among these files, so nothing was compared")
        summary = counted(self.outcomes.total(), "golden file") + (f": {', '.join(totals)}" if totals else "")
        if self.broken:
            summary += f"; {counted(self.broken, 'script')} not compared"
        if not self.update and self.outcomes.keys() - {Verdict.SAME.value}:
            summary += "; if that is intended, run again with --update"
        say(summary, err=True)
        return self.status

    def _report(self, message: str, blamed: Path, details: str = "") -> None:
        if self.format != "github":
            say(message)
            return
        file = os.path.relpath(blamed, os.environ.get("GITHUB_WORKSPACE") or None).replace(os.sep, "/")
        write([annotation("error", f"{message}\n{details}".rstrip(), title="golden", file=file)])
