"""`tvmscript-tx golden`."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from tvmscript_tx.cli.diagnostics import annotation, show_diagnostics
from tvmscript_tx.cli.options import Inputs, plugin_option, takes_paths
from tvmscript_tx.cli.output import Status, complain, pluralize, say, show_diff, write
from tvmscript_tx.errors import InputError
from tvmscript_tx.loading.project.config import GOLDEN_STAGES, config_for
from tvmscript_tx.loading.project.documents import Document
from tvmscript_tx.loading.project.files import SCRIPTS_AND_NOTEBOOKS, SourceFile
from tvmscript_tx.tools import golden as stored
from tvmscript_tx.tools.golden import Comparison, Mirror, Rendering, Verdict

_PROBLEMS = {
    Verdict.CHANGED: "differs from what its script gives now",
    Verdict.MISSING: "is missing",
    Verdict.OUTDATED: "is in an older format, and was not compared",
    Verdict.ORPHANED: "has no script any more",
}


@click.command()
@takes_paths
@plugin_option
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
    "--format",
    type=click.Choice(["human", "github"]),
    help="How to print findings.  [default: github under GitHub Actions]",
)
def golden(inputs: Inputs, folder: str | None, stage: str | None, update: bool, format: str | None) -> Status:
    """Compare what each script gives with a stored file.

    That is its builder Python or, by running it, its IR. Nothing is written without --update.
    """
    if "-" in inputs.paths and inputs.stdin_filename is None:
        raise InputError("standard input needs `--stdin-filename`, which says where its golden file is")
    on_github = os.environ.get("GITHUB_ACTIONS") == "true" or inputs.config().format == "github"
    run = _Run(
        folder, stage or inputs.config().golden_stage, update, format or ("github" if on_github else "human")
    )
    for file, rendering in stored.render_files(inputs.files(SCRIPTS_AND_NOTEBOOKS), run.stage):
        with run.attempt():
            run.check(file, rendering)
    for path in map(Path, filter(os.path.isdir, inputs.paths)):
        for orphan in Mirror.of(path, config_for(path), folder).orphans(path, run.stage):
            with run.attempt():
                run.settle(Comparison(orphan, Verdict.ORPHANED), orphan)
    return run.finish()


class _Run:
    """Reports on each golden file, or updates it, and keeps the totals."""

    def __init__(self, folder: str | None, stage: str, update: bool, format: str) -> None:
        self.folder, self.stage, self.update, self.format = folder, stage, update, format
        self.status = Status.FINE
        self.outcomes: Counter[str] = Counter()
        self.broken = 0

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """One file's failure does not keep the others from being compared."""
        try:
            yield
        except InputError as error:
            complain(str(error))
            self.status = Status.WRONG_CALL

    def check(self, file: SourceFile, rendering: Rendering | InputError | None) -> None:
        if isinstance(rendering, InputError):
            raise rendering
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
        if verdict.passes:
            return
        self.status = max(self.status, Status.FINDINGS)
        changed = verdict is Verdict.CHANGED
        self._report(f"{name} {_PROBLEMS[verdict]}", blamed, stored.diff(comparison) if changed else "")
        if changed:
            show_diff(*comparison.sides, name, name)

    def finish(self) -> Status:
        totals = [f"{count} {outcome}" for outcome, count in self.outcomes.most_common()]
        if not totals and self.status is Status.FINE:
            raise InputError("there is no script among these files, so nothing was compared")
        summary = pluralize(self.outcomes.total(), "golden file") + (
            f": {', '.join(totals)}" if totals else ""
        )
        if self.broken:
            summary += f"; {pluralize(self.broken, 'script')} not compared"
        if not self.update and self.outcomes.keys() - {each.value for each in Verdict if each.passes}:
            summary += "; if that is intended, run again with --update"
        say(summary, err=True)
        return self.status

    def _report(self, message: str, blamed: Path, details: str = "") -> None:
        if self.format == "github":
            write([annotation("error", f"{message}\n{details}".rstrip(), "golden", str(blamed))])
        else:
            say(message)
