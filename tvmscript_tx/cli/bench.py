"""`tvmscript-tx bench`."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tvmscript_tx import __version__
from tvmscript_tx.cli.calls import (
    Amount,
    checked_option,
    find_callee,
    guard_call,
    note_default_sizes,
    seed_option,
    threads_option,
    weights_option,
    words_argument,
)
from tvmscript_tx.cli.options import cpu_option, schedule_option, takes_file
from tvmscript_tx.cli.output import Status, complain, pluralize, say, show_table, write
from tvmscript_tx.diagnostics import Span
from tvmscript_tx.errors import InputError
from tvmscript_tx.loading.project.files import SourceFile

if TYPE_CHECKING:
    from tvmscript_tx.runtime.jit import NativeFunction
    from tvmscript_tx.tools.run.arguments import Arguments
    from tvmscript_tx.tools.run.records import Case, Profile, Record, SiteProfile


@click.command()
@takes_file
@words_argument
@click.option(
    "--seconds",
    type=Amount(3600),
    default=1.0,
    show_default=True,
    help="Measure each case for about this long.",
)
@click.option("--profile", is_flag=True, help="Also time each kernel, and give its lines in the script.")
@click.option("--format", type=click.Choice(["human", "json"]), default="human", help="How to print the run.")
@click.option("--save", metavar="RUN.json", type=click.Path(), help="Store the run as JSON.")
@click.option(
    "--compare",
    metavar="RUN.json",
    type=click.Path(exists=True, dir_okay=False),
    help="Show each time beside that of a stored run.",
)
@click.option(
    "--max-slowdown",
    type=Amount(),
    metavar="PERCENT",
    help="Exit with 1 if a median is this much above the stored one.",
)
@weights_option
@checked_option
@seed_option
@schedule_option
@threads_option
@cpu_option
def bench(
    file: SourceFile,
    words: tuple[str, ...],
    seconds: float,
    profile: bool,
    format: str,
    save: str | None,
    compare: str | None,
    max_slowdown: float | None,
    weights: str | None,
    checked: bool,
    seed: int,
    schedule: bool,
    threads: int | None,
    cpu: str | None,
) -> Status:
    """Time a function, and give its GFLOP/s and GB/s.

    NAME, PARAM=VALUE and INPUTS.npz are as for `run`, but a size may have several values, as in n=64,128.
    The first call is checked even with --unchecked, so that made-up inputs cannot lead the timed calls
    outside an array.
    """
    from tvmscript_tx.driver.compile import compile
    from tvmscript_tx.storage import require_writable, write_atomically
    from tvmscript_tx.target.host import host, usable_cores
    from tvmscript_tx.tools.run import calls
    from tvmscript_tx.tools.run.arguments import expand_sizes, make_arguments
    from tvmscript_tx.tools.run.records import Case, Record, read_record

    if max_slowdown is not None and compare is None:
        raise InputError("--max-slowdown needs a stored run: add --compare RUN.json")
    stored = None if compare is None else read_record(compare)
    if compare is not None and stored is None:
        raise InputError(f"{compare} is empty; store a run in it with --save")
    if save is not None and read_record(save):  # It refuses a file of any other kind.
        require_writable(Path(save))
    callee = find_callee(file, words, weights)
    target = callee.target
    cases: list[Case] = []
    profiles: list[Profile] = []
    functions: dict[bool, NativeFunction] = {}

    def load(is_checked: bool) -> NativeFunction:
        return compile(target.ir, weights, is_checked, schedule, threads, cpu)[target.symbol]

    measure_kernels = _start_profiler(lambda: load(checked), seconds) if profile else None
    for settings in expand_sizes(target.function, callee.settings):
        arguments = make_arguments(target.function, settings, seed)
        if not cases:
            note_default_sizes(arguments)
            functions = {mode: load(mode) for mode in dict.fromkeys((True, checked))}
        with guard_call():
            moved = calls.bytes_moved(calls.call(target, functions[True], arguments)) + callee.weight_bytes
            timing = calls.measure(functions[checked], arguments, seconds)
        if measure_kernels is not None:
            profiles.append(measure_kernels(arguments))
        sizes = dict(sorted((var.name, size) for var, size in arguments.sizes.items()))
        cases.append(Case(sizes, *timing, calls.operations(target, arguments), moved))
    options = {"checked": checked, "schedule": schedule, "weights": weights is not None}
    machine = {"cpu": cpu or host().cpu, "cores": usable_cores(), "threads": threads}
    record = Record({"function": callee.name, **options, **machine}, cases, profiles)
    if format == "json":
        text = record.to_json(__version__, stored).rstrip()
        write([text.replace("##[", "##\\u005b")])  # No command to a CI runner.
    else:
        _show_record(target.symbol, record, stored)
        for case, each in zip(cases, profiles, strict=False):
            say(f"\nwith {_sizes(case)}:" if len(cases) > 1 else "")
            _show_profile(each, file)
    if save is not None:
        write_atomically(save, record.to_json(__version__).encode())
    return Status.FINE if stored is None else _judge(record, stored, max_slowdown)


def _start_profiler(load: Callable[[], NativeFunction], seconds: float) -> Callable[[Arguments], Profile]:
    """Timers go in a second version of the function, so that a case's own times stay comparable."""
    from tvmscript_tx.passes import PassContext
    from tvmscript_tx.tools.run.profile import Profiler

    profiler, load_once = Profiler(), cache(load)

    def measure(arguments: Arguments) -> Profile:
        with PassContext(instruments=[profiler]):
            timed = load_once()
            with guard_call():
                return profiler.measure(timed, arguments, seconds)

    return measure


def _show_profile(profile: Profile, file: SourceFile) -> None:
    rows = [["kernel", "calls", "time", "share", "GFLOP/s", "lines"]]
    for name, calls, seconds, share, flops, sites in profile.kernels:
        rate = f"{flops / seconds / 1e9:.4g}" if flops and seconds > 0 else "-"
        places = list(dict.fromkeys(_format_lines(site, file) for site in sites))
        more = f" and {pluralize(len(places) - 1, 'more place')}" if places[1:] else ""
        rows.append([name, f"{calls:g}", _duration(seconds), f"{share:.1%}", rate, places[0] + more])
    outside = profile.outside_seconds
    rows.append(
        ["(outside kernels)", "", _duration(outside), f"{outside / profile.mean_seconds:.1%}", "", ""]
    )
    show_table(rows)


def _format_lines(site: SiteProfile, script: SourceFile) -> str:
    """As in `3-5,9`, with the cell of a notebook, and with the file if it is another."""
    if (file := site.file) is None:
        return "-"

    def locate(line: int) -> str:
        return Span(file, line, 1, line, 1).file_and_line.removeprefix(f"{file}:")

    lines = set(site.lines)
    firsts, lasts = ([line for line in site.lines if line + step not in lines] for step in (-1, 1))
    runs = (
        locate(first) + f"-{locate(last).rpartition(':')[2]}" * (last > first)
        for first, last in zip(firsts, lasts, strict=True)
    )
    return f"{file}:" * (Path(file).resolve() != script.path.resolve()) + ",".join(runs)


def _show_record(function: str, record: Record, stored: Record | None) -> None:
    sizes = list(record.cases[0].sizes) if len(record.cases) > 1 else []
    rows = [["function", *sizes, "median", "least", "calls", "GFLOP/s", "GB/s"]]
    for case in record.cases:
        times = map(_duration, (case.median_seconds, case.least_seconds))
        rates = [
            "-" if it is None else f"{it / case.median_seconds / 1e9:.4g}" for it in (case.flops, case.bytes)
        ]
        rows.append([function, *(str(case.sizes[each]) for each in sizes), *times, str(case.calls), *rates])
        if stored and (old := stored.find(case.sizes)):
            rows[-1] += _duration(old.median_seconds), f"{_slowdown(case, old):+.1f}%"
        elif stored:
            rows[-1] += "-", "-"
    rows[0] += ["stored", "change"] if stored else []
    show_table(rows)


def _slowdown(case: Case, old: Case) -> float:
    return 100 * (case.median_seconds / old.median_seconds - 1)


def _judge(record: Record, stored: Record, limit: float | None) -> Status:
    for difference in stored.differences(record.setting):
        say(f"note: {difference}", err=True)
    pairs = [(case, old) for case in record.cases if (old := stored.find(case.sizes))]
    if not pairs:
        theirs = "; ".join(_sizes(case) for case in stored.cases)
        raise InputError(f"nothing was compared, as the stored run has other sizes: {theirs}")
    slower = [(case, old) for case, old in pairs if limit is not None and _slowdown(case, old) > limit]
    for case, old in slower:
        where = f" with {_sizes(case)}" if case.sizes else ""
        complain(f"a call{where} takes {_slowdown(case, old):.1f}% longer than in the stored run")
    return Status.FINDINGS if slower else Status.FINE


def _sizes(case: Case) -> str:
    return " ".join(f"{name}={size}" for name, size in case.sizes.items()) or "none"


def _duration(seconds: float) -> str:
    for unit, scale in ("s", 1.0), ("ms", 1e3), ("us", 1e6):
        if seconds * scale >= 1:
            return f"{seconds * scale:.4g} {unit}"
    return f"{seconds * 1e9:.4g} ns"
