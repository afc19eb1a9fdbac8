"""`tvmscript-tx run`."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from tvmscript_tx.cli.calls import (
    Amount,
    Callee,
    checked_option,
    find_callee,
    guard_call,
    note_default_sizes,
    seed_option,
    threads_option,
    weights_option,
    words_argument,
)
from tvmscript_tx.cli.diagnostics import show_diagnostics
from tvmscript_tx.cli.options import cpu_option, schedule_option, takes_file
from tvmscript_tx.cli.output import Status, pluralize, say, show_table
from tvmscript_tx.errors import InputError
from tvmscript_tx.loading.project.files import SourceFile
from tvmscript_tx.tools.outputs import ZIP_ARCHIVE, require_replaceable

if TYPE_CHECKING:
    from tvmscript_tx.tools.run.arguments import Arguments, Value
    from tvmscript_tx.tools.run.comparison import Comparison

_VALUES_SHOWN = 4


@click.command()
@takes_file
@words_argument
@click.option("--save", metavar="OUT.npz", type=click.Path(), help="Store every argument and result by name.")
@click.option(
    "--expect",
    metavar="FILE.npz",
    type=click.Path(exists=True, dir_okay=False),
    help="Compare the results with the arrays of their names. Inputs in it are used, unless you give others.",
)
@click.option("--reference", metavar="MODULE:FUNCTION", help="Compare the results with a Python function's.")
@click.option("--rtol", type=Amount(), metavar="X", help="Relative tolerance.  [default: by dtype]")
@click.option(
    "--atol", type=Amount(), metavar="X", help="Absolute tolerance.  [default: rtol of the median size]"
)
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
    expect: str | None,
    reference: str | None,
    rtol: float | None,
    atol: float | None,
    weights: str | None,
    checked: bool,
    seed: int,
    schedule: bool,
    threads: int | None,
    cpu: str | None,
) -> Status:
    """Call a function, and summarise or compare its results.

    NAME is a definition, Module.function, or a factory's call such as 'make(128)'. A PARAM is a parameter or
    a symbolic size, and a VALUE is a number or a .npy file. A .npz file gives several inputs, by name or in
    order. An input that is not given is seeded random.
    """
    from tvmscript_tx.driver.compile import compile
    from tvmscript_tx.tools.run import calls, comparison
    from tvmscript_tx.tools.run.arguments import make_arguments, read_archive
    from tvmscript_tx.tools.run.references import find_reference

    if save is not None and not save.endswith(".npz"):
        raise InputError(f"--save writes a NumPy archive, so name a file that ends in .npz, not {save}")
    if save is not None:
        require_replaceable(save, "a NumPy archive", ZIP_ARCHIVE)
    if expect is not None and reference is not None:
        raise InputError("compare with either --expect or --reference, not both")
    if expect is None and reference is None and (rtol, atol) != (None, None):
        raise InputError("a tolerance needs something to compare with: add --expect or --reference")
    if save and expect and _is_same_file(save, expect):
        raise InputError(f"--save would replace what is expected; to renew {save}, leave out --expect")
    callee = find_callee(file, words, weights)
    target = callee.target
    with redirect_stdout(sys.stderr):
        model = None if reference is None else find_reference(reference, file.path)
    stored = {} if expect is None else read_archive(expect)
    # Outputs that started as they should end would pass even if nothing wrote them.
    settings = [each for each in callee.settings if not (expect and _is_same_file(each, expect))]
    is_seeded = click.get_current_context().get_parameter_source("seed") is not ParameterSource.DEFAULT

    def make_inputs() -> Arguments:
        return make_arguments(target.function, settings, seed, None if is_seeded else stored)

    arguments = make_inputs()
    note_default_sizes(arguments)
    library = compile(target.ir, weights, checked=checked, schedule=schedule, threads=threads, cpu=cpu)
    function = library[target.symbol]
    with guard_call():
        values = calls.call(target, function, arguments)
    results = calls.results_among(values, arguments)
    rows = [[name, "out" if name in results else "in", *_summary(value)] for name, value in values.items()]
    # Before `--save`, which may replace the file that the inputs come from.
    before = make_inputs() if calls.has_nan(results.values()) else None
    models_inputs = make_inputs() if model else None
    if save:
        calls.save(save, values)
    show_table([["name", "role", "dtype", "shape", "min", "mean", "max", "values"], *rows])
    if before is not None:
        _explain_nan(callee, weights, before)
    if model and models_inputs:
        with redirect_stdout(sys.stderr):
            expected = model.expect(models_inputs, list(results))
    elif expect is not None:
        outputs = {name: value for name, value in stored.items() if name in results or name not in values}
        expected = comparison.name_results(outputs, list(results), expect)
    else:
        return Status.FINE
    comparisons = list(comparison.compare_results(results, expected, rtol, atol))
    _show_comparisons(comparisons, [name for name in results if name not in expected])
    return Status.FINE if all(each.agrees for each in comparisons) else Status.FINDINGS


def _is_same_file(path: str, existing: str) -> bool:
    return os.path.exists(path) and os.path.samefile(path, existing)


def _explain_nan(callee: Callee, weights: str | None, arguments: Arguments) -> None:
    from tvmscript_tx.tools.run.calls import has_nan
    from tvmscript_tx.tools.run.first_nan import find_first_nan

    only_written = arguments.written - arguments.read
    if has_nan(value for name, value in arguments.values.items() if name not in only_written):
        return
    if name := next((name for name, each in callee.weights.items() if has_nan([each.read()])), None):
        say(f"note: a result has NaN, and so has the weight `{name}` in {weights}", err=True)
        return
    with guard_call(), redirect_stdout(sys.stderr):
        found = find_first_nan(callee.target, weights, arguments)
    if found is not None:
        show_diagnostics([found], documents=[callee.document])
    else:
        say(
            "note: a result has NaN, though no line makes one while the loops run as written. It may come "
            "from memory that nothing wrote, from external code, or from a sum in another order.",
            err=True,
        )


def _show_comparisons(comparisons: Sequence[Comparison], left_out: Sequence[str]) -> None:
    say("")
    for each in comparisons:
        actual, expected = each.shapes
        if actual != expected:
            say(f"`{each.name}` differs: its shape is {actual}, and {expected} was expected")
            continue
        figures = (
            f"the largest error is {each.largest_error:.3g} (rtol {each.rtol:.3g}, atol {each.atol:.3g})"
        )
        if each.agrees:
            say(f"`{each.name}` agrees: {figures}")
            continue
        say(f"`{each.name}` differs in {each.wrong} of {pluralize(math.prod(actual), 'element')}: {figures}")
        rows = [
            [f"  {each.name}{list(position) or ''}", *map(_exact_figure, (got, wanted, got - wanted))]
            for position, got, wanted in each.worst
        ]
        show_table([["  where", "actual", "expected", "error"], *rows])
    if left_out:
        say(f"not compared: {', '.join(left_out)}")


def _exact_figure(number: float) -> str:
    return f"{number:.9g}" if isinstance(number, float) else str(number)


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
