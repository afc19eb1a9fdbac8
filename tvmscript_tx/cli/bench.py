"""`tvmscript-tx bench`."""

from __future__ import annotations

import click

from tvmscript_tx.cli.calls import (
    checked_option,
    guard_call,
    prepare,
    seed_option,
    threads_option,
    weights_option,
    words_argument,
)
from tvmscript_tx.cli.options import cpu_option, schedule_option, takes_file
from tvmscript_tx.cli.output import show_table
from tvmscript_tx.loading.project.files import SourceFile


@click.command()
@takes_file
@words_argument
@click.option(
    "--seconds",
    type=click.FloatRange(0, 3600),
    default=1.0,
    show_default=True,
    help="Measure for about this long.",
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
    weights: str | None,
    checked: bool,
    seed: int,
    schedule: bool,
    threads: int | None,
    cpu: str | None,
) -> None:
    """Time a function, and give its GFLOP/s and GB/s.

    NAME, PARAM=VALUE and INPUTS.npz are as for `run`. The first call is checked even with --unchecked, so
    that made-up inputs cannot lead the timed calls outside an array.
    """
    from tvmscript_tx.driver.compile import compile
    from tvmscript_tx.tools.run import calls

    target, arguments = prepare(file, words, seed, weights)
    functions = {
        mode: compile(target.ir, weights, checked=mode, schedule=schedule, threads=threads, cpu=cpu)[
            target.symbol
        ]
        for mode in dict.fromkeys((True, checked))
    }
    with guard_call():
        moved = calls.bytes_moved(calls.call(target, functions[True], arguments)) + arguments.weight_bytes
        timing = calls.measure(functions[checked], arguments, seconds)
    operations = calls.operations(target, arguments)
    rates = [
        "-" if amount is None else f"{amount / timing.median / 1e9:.4g}" for amount in (operations, moved)
    ]
    show_table(
        [
            ["function", "median", "least", "calls", "GFLOP/s", "GB/s"],
            [target.symbol, _duration(timing.median), _duration(timing.least), str(timing.calls), *rates],
        ]
    )


def _duration(seconds: float) -> str:
    for unit, scale in ("s", 1.0), ("ms", 1e3), ("us", 1e6):
        if seconds * scale >= 1:
            return f"{seconds * scale:.4g} {unit}"
    return f"{seconds * 1e9:.4g} ns"
