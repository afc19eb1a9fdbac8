"""`tvmscript-tx run`."""

from __future__ import annotations

from typing import TYPE_CHECKING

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
from tvmscript_tx.errors import InputError
from tvmscript_tx.loading.project.files import SourceFile
from tvmscript_tx.tools.outputs import ZIP_ARCHIVE, require_replaceable

if TYPE_CHECKING:
    from tvmscript_tx.tools.run.arguments import Value

_VALUES_SHOWN = 4


@click.command()
@takes_file
@words_argument
@click.option("--save", metavar="OUT.npz", type=click.Path(), help="Store every argument and result by name.")
@weights_option
@checked_option
@seed_option
@schedule_option
@threads_option
@cpu_option
def run(
    file: SourceFile,
    words: tuple[str, ...],
    save: str | None,
    weights: str | None,
    checked: bool,
    seed: int,
    schedule: bool,
    threads: int | None,
    cpu: str | None,
) -> None:
    """Call a function and summarise its results.

    NAME is a definition, Module.function, or a factory's call such as 'make(128)'. A PARAM is a parameter or
    a symbolic size, and a VALUE is a number or a .npy file. A .npz file gives several inputs, by name or in
    order. An input that is not given is seeded random.
    """
    from tvmscript_tx.driver.compile import compile
    from tvmscript_tx.tools.run import calls

    if save is not None and not save.endswith(".npz"):
        raise InputError(f"--save writes a NumPy archive, so name a file that ends in .npz, not {save}")
    if save is not None:
        require_replaceable(save, "a NumPy archive", ZIP_ARCHIVE)
    target, arguments = prepare(file, words, seed, weights)
    function = compile(target.ir, weights, checked=checked, schedule=schedule, threads=threads, cpu=cpu)[
        target.symbol
    ]
    with guard_call():
        values = calls.call(target, function, arguments)
    if save:
        calls.save(save, values)
    rows = [["name", "role", "dtype", "shape", "min", "mean", "max", "values"]]
    for name, value in values.items():
        is_input = name.partition(".")[0] in arguments.values and name not in arguments.written
        rows.append([name, "in" if is_input else "out", *_summary(value)])
    show_table(rows)


def _summary(value: Value) -> list[str]:
    import numpy as np

    if not isinstance(value, np.ndarray):
        return ["shape" if isinstance(value, tuple) else type(value).__name__, "", "", "", "", str(value)]
    numbers = value if value.dtype.type.__module__ == "numpy" else value.astype(np.float32)
    with np.errstate(all="ignore"):
        figures = [numbers.min(), numbers.mean(dtype=np.float64), numbers.max()] if numbers.size else []
    first = [_figure(each) for each in numbers.flat[:_VALUES_SHOWN]]
    if numbers.size > _VALUES_SHOWN:
        first.append("...")
    return [
        value.dtype.name,
        str(value.shape),
        *(map(_figure, figures) if figures else [""] * 3),
        " ".join(first),
    ]


def _figure(number: object) -> str:
    import numpy as np

    return f"{float(number):.6g}" if isinstance(number, np.floating) else str(number)
