"""`tvmscript-tx check`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import click

from tvmscript_tx.cli.diagnostics import show_diagnostics
from tvmscript_tx.cli.options import Inputs, plugin_option, takes_paths
from tvmscript_tx.cli.output import Status, complain, pluralize, say, show_diff, with_progress
from tvmscript_tx.errors import InputError
from tvmscript_tx.loading.project.config import OUTPUT_FORMATS, Config, require_codes
from tvmscript_tx.loading.project.files import SCRIPTS_AND_NOTEBOOKS, SourceFile

if TYPE_CHECKING:
    from tvmscript_tx.tools.check import Report
    from tvmscript_tx.tools.fix import Fixed


@click.command()
@takes_paths
@plugin_option
@click.option("--static/--no-static", default=None, help="Run none of the project's files, nor its plugins.")
@click.option("--strict/--no-strict", default=None, help="Exit with status 1 on warnings too.")
@click.option("--ignore", multiple=True, metavar="CODE,...", help="Leave out findings with these codes.")
@click.option("--fix", is_flag=True, help="Apply the safe fixes in place, and list what is left.")
@click.option("--diff", is_flag=True, help="Write nothing; show what --fix would change.")
@click.option("--unsafe-fixes", is_flag=True, help="With --fix or --diff: also the fixes that are guesses.")
@click.option("--format", type=click.Choice(OUTPUT_FORMATS), help="How to print findings.  [default: human]")
@click.option(
    "-j", "--jobs", type=click.IntRange(1), metavar="N", help="Files at a time.  [default: all cores]"
)
def check(
    inputs: Inputs,
    static: bool | None,
    strict: bool | None,
    ignore: tuple[str, ...],
    fix: bool,
    diff: bool,
    unsafe_fixes: bool,
    format: str | None,
    jobs: int | None,
) -> Status:
    """List every error and warning in scripts and notebooks.

    A file that holds a script is run, as an import runs it, unless --static is given. A comment
    `# tx: ignore[CODE]` silences one line, and `tvmscript-tx explain CODE` explains a finding.
    """
    from tvmscript_tx.tools.check import Report, check_files
    from tvmscript_tx.tools.fix import fix_files, save

    if unsafe_fixes and not (fix or diff):
        raise InputError("--unsafe-fixes goes with --fix or --diff")
    codes = [code for listed in ignore for code in listed.replace(",", " ").split()]
    require_codes(codes, "--ignore")

    def apply_flags(config: Config) -> Config:
        is_static = config.static if static is None else static
        return config._replace(static=is_static, trusted=not is_static, ignore=(*config.ignore, *codes))

    files = [file._replace(config=apply_flags(file.config)) for file in inputs.files(SCRIPTS_AND_NOTEBOOKS)]
    _report_untrusted_plugins({file.config: None for file in files if not file.config.trusted})
    config = inputs.config()
    is_strict = config.strict if strict is None else strict
    if not (fix or diff):
        finished = dict(with_progress(check_files(files, jobs), len(files), "Checking"))
        reports = [finished[index] for index in range(len(files))]
        return _show_reports(reports, format or config.format, is_strict)
    outcomes = dict(with_progress(fix_files(files, jobs, unsafe=unsafe_fixes), len(files), "Fixing"))
    pairs = [(file, outcomes[index]) for index, file in enumerate(files)]
    if diff:
        return _show_diffs(pairs, is_strict)
    reports, count = [], 0
    for file, fixed in pairs:
        try:
            if file.content is not None:
                click.echo(fixed.new, nl=False)  # Even unchanged: an editor takes this for the file.
            elif fixed.new != fixed.old:
                save(file, fixed)
            reports.append(fixed.report)
            count += fixed.fixes
        except InputError as error:
            reports.append(Report(failure=str(error)))
    is_piped = any(file.content is not None for file in files)
    status = _show_reports(reports, format or config.format, is_strict, err=is_piped)
    say(f"fixed {pluralize(count, 'finding')}", err=True)
    return status


def _show_reports(reports: Sequence[Report], format: str, is_strict: bool, err: bool = False) -> Status:
    # A script that another imports is reported by both.
    diagnostics = list(dict.fromkeys(each for report in reports for each in report.diagnostics))
    show_diagnostics(diagnostics, format, [report.document for report in reports if report.document], err=err)
    status = _conclude(reports, is_strict)
    fixes = Counter(each.fix.is_safe for each in diagnostics if each.fix and format == "human")
    options = {True: "--fix", False: "--fix --unsafe-fixes"}
    if offers := [f"{fixes[is_safe]} with `{options[is_safe]}`" for is_safe in options if fixes[is_safe]]:
        say(f"can fix {', and '.join(offers)}; `--diff` shows how", err=True)
    errors = sum(each.severity == "error" for each in diagnostics)
    if scripts := sum(report.is_script and not report.failure for report in reports):
        found = f"{pluralize(errors, 'error')}, {pluralize(len(diagnostics) - errors, 'warning')}"
        say(f"checked {pluralize(scripts, 'script')}: {found if diagnostics else 'nothing found'}", err=True)
    elif status is not Status.WRONG_CALL:
        say("found no script to check", err=True)
    return status


def _show_diffs(pairs: Sequence[tuple[SourceFile, Fixed]], is_strict: bool) -> Status:
    from tvmscript_tx.tools.edits import decode_exactly

    for file, fixed in pairs:
        if fixed.new != fixed.old:
            old, new = (decode_exactly(data, str(file.path))[0] for data in (fixed.old, fixed.new))
            show_diff(old, new, str(file.path), str(file.path))
    status = _conclude([fixed.report for _, fixed in pairs], is_strict)
    count = sum(fixed.fixes for _, fixed in pairs)
    left = len({each for _, fixed in pairs for each in fixed.report.diagnostics})
    say(f"would fix {pluralize(count, 'finding')}, and leave {left}", err=True)
    return max(status, Status.FINDINGS if count else Status.FINE)


def _conclude(reports: Sequence[Report], is_strict: bool) -> Status:
    """Say which files could not be checked, and return the exit status."""
    failures = dict.fromkeys(report.failure for report in reports if report.failure)
    for failure in failures:
        complain(failure)
    if failures:
        return Status.WRONG_CALL
    counts = any(is_strict or each.severity == "error" for report in reports for each in report.diagnostics)
    return Status.FINDINGS if counts else Status.FINE


def _report_untrusted_plugins(configs: Iterable[Config]) -> None:
    for config in configs:
        from tvmscript_tx.loading.transpiling.plugins import untrusted_plugins

        for name in untrusted_plugins(config):
            say(
                f"note: left out the plugin `{name}`, as a static check runs no code in {config.root}; "
                f"to check its syntax too, pass `--plugin {name}`",
                err=True,
            )
