"""`tvmscript-tx migrate`."""

from __future__ import annotations

from collections import Counter

import click

from tvmscript_tx.cli.diagnostics import show_diagnostics
from tvmscript_tx.cli.options import Inputs, takes_paths
from tvmscript_tx.cli.output import Status, complain, pluralize, say, show_diff
from tvmscript_tx.errors import InputError
from tvmscript_tx.loading.project.config import GENERATIONS
from tvmscript_tx.loading.project.documents import Document
from tvmscript_tx.loading.project.files import SCRIPTS_AND_NOTEBOOKS, SourceFile
from tvmscript_tx.storage import write_atomically


@click.command()
@click.option(
    "--to",
    "target",
    required=True,
    type=click.Choice(GENERATIONS),
    help="The generation to write; classic is TVM 0.23 and before.",
)
@click.option("--check", is_flag=True, help="Write nothing; exit with 1 if a file would change.")
@click.option("--diff", is_flag=True, help="Write nothing; show what would change.")
@takes_paths
def migrate(inputs: Inputs, target: str, check: bool, diff: bool) -> Status:
    """Respell scripts and notebooks for another generation, in place.

    Comments and layout stay, and nothing is run. A file that the target cannot express is left alone.
    """
    outcomes: Counter[str] = Counter()
    for file in inputs.files(SCRIPTS_AND_NOTEBOOKS):
        try:
            outcomes[_migrate_file(file, target, write=not (check or diff), diff=diff)] += 1
        except InputError as error:
            complain(str(error))
            outcomes["failed"] += 1
    summary = ", ".join(
        f"{pluralize(count, 'file')} {outcome}" for outcome, count in sorted(outcomes.items())
    )
    say(summary or "no files", err=True)
    if outcomes["failed"]:
        return Status.WRONG_CALL
    return Status.FINDINGS if outcomes["refused"] or (check and outcomes["would change"]) else Status.FINE


def _migrate_file(file: SourceFile, target: str, write: bool, diff: bool) -> str:
    """Migrate one file, and say in a word or two what became of it."""
    from tvmscript_tx.tools.migrate import migrate

    migration = migrate(file, target)
    if migration.new.diagnostics:
        format = "github" if file.config.format == "github" else "human"
        show_diagnostics(migration.new.diagnostics, format, [Document.of(file)])
    if write and file.content is not None:
        click.echo(migration.data, nl=False)  # Even unchanged: an editor takes this for the file.
    if migration.new.is_refused:
        return "refused"
    if not migration.changes:
        return "unchanged"
    if diff:
        show_diff(migration.old, migration.new.text, str(file.path), str(file.path))
    if write and file.content is None:
        try:
            write_atomically(file.path, migration.data)
        except OSError as error:
            raise InputError(f"{file.path}: {error.strerror}") from error
    say(f"{'migrated' if write else 'would migrate'} {file.path}", err=True)
    return "migrated" if write else "would change"
