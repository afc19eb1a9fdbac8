"""`tvmscript-tx check`."""

from __future__ import annotations

from collections.abc import Iterable

import click

from tvmscript_tx.cli.diagnostics import show_diagnostics
from tvmscript_tx.cli.options import Inputs, plugin_option, takes_paths
from tvmscript_tx.cli.output import Status, complain, pluralize, say, with_progress
from tvmscript_tx.loading.project.config import OUTPUT_FORMATS, Config, require_codes
from tvmscript_tx.loading.project.files import SCRIPTS_AND_NOTEBOOKS


@click.command()
@takes_paths
@plugin_option
@click.option("--static/--no-static", default=None, help="Run none of the project's files, nor its plugins.")
@click.option("--strict/--no-strict", default=None, help="Exit with status 1 on warnings too.")
@click.option("--ignore", multiple=True, metavar="CODE,...", help="Leave out findings with these codes.")
@click.option("--format", type=click.Choice(OUTPUT_FORMATS), help="How to print findings.  [default: human]")
@click.option(
    "-j", "--jobs", type=click.IntRange(1), metavar="N", help="Files at a time.  [default: all cores]"
)
def check(
    inputs: Inputs,
    static: bool | None,
    strict: bool | None,
    ignore: tuple[str, ...],
    format: str | None,
    jobs: int | None,
) -> Status:
    """List every error and warning in scripts and notebooks.

    A file that holds a script is run, as an import runs it, unless --static is given. A comment
    `# tx: ignore[CODE]` silences one line.
    """
    from tvmscript_tx.tools.check import check_files

    codes = [code for listed in ignore for code in listed.replace(",", " ").split()]
    require_codes(codes, "--ignore")

    def apply_flags(config: Config) -> Config:
        is_static = config.static if static is None else static
        return config._replace(static=is_static, trusted=not is_static, ignore=(*config.ignore, *codes))

    files = [file._replace(config=apply_flags(file.config)) for file in inputs.files(SCRIPTS_AND_NOTEBOOKS)]
    _report_untrusted_plugins({file.config: None for file in files if not file.config.trusted})
    config = inputs.config()
    finished = dict(with_progress(check_files(files, jobs), len(files), "Checking"))
    reports = [finished[index] for index in range(len(files))]
    # A script that another imports is reported by both.
    diagnostics = list(dict.fromkeys(each for report in reports for each in report.diagnostics))
    documents = [report.document for report in reports if report.document]
    show_diagnostics(diagnostics, format or config.format, documents, err=False)
    failures = dict.fromkeys(report.failure for report in reports if report.failure)
    for failure in failures:
        complain(failure)
    errors = sum(each.severity == "error" for each in diagnostics)
    if scripts := sum(report.is_script and not report.failure for report in reports):
        found = f"{pluralize(errors, 'error')}, {pluralize(len(diagnostics) - errors, 'warning')}"
        say(f"checked {pluralize(scripts, 'script')}: {found if diagnostics else 'nothing found'}", err=True)
    elif not failures:
        say("found no script to check", err=True)
    if failures:
        return Status.WRONG_CALL
    is_strict = config.strict if strict is None else strict
    return Status.FINDINGS if errors or (is_strict and diagnostics) else Status.FINE


def _report_untrusted_plugins(configs: Iterable[Config]) -> None:
    for config in configs:
        from tvmscript_tx.loading.transpiling.plugins import untrusted_plugins

        for name in untrusted_plugins(config):
            say(
                f"note: left out the plugin `{name}`, as a static check runs no code in {config.root}; "
                f"to check its syntax too, pass `--plugin {name}`",
                err=True,
            )
