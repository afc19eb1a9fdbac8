"""What the commands that run a script share: opening it, their words, and calling native code."""

from __future__ import annotations

import math
import re
import signal
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from tvmscript_tx.cli.diagnostics import show_diagnostics
from tvmscript_tx.cli.output import Status, complain, say
from tvmscript_tx.loading.project.files import SourceFile

if TYPE_CHECKING:
    from tvmscript_tx.loading.project.documents import Document
    from tvmscript_tx.loading.scripts import EntryPoint, Script
    from tvmscript_tx.runtime.weights.weight import Weight
    from tvmscript_tx.tools.run.arguments import Arguments

words_argument = click.argument(
    "words", nargs=-1, metavar="[NAME] [INPUTS.npz] [PARAM=VALUE]...", type=click.Path(readable=False)
)
seed_option = click.option("--seed", type=click.IntRange(0), default=0, help="Seed of the random inputs.")
checked_option = click.option(
    "--checked/--unchecked", default=True, help="Check every index.  [default: checked]"
)
weights_option = click.option(
    "--weights",
    type=click.Path(exists=True, dir_okay=False),
    metavar="FILE",
    help="Bind parameters, by name, to the arrays in a .npz, .safetensors or TVM parameter file.",
)
threads_option = click.option(
    "--threads",
    type=click.IntRange(1),
    metavar="N",
    help="Use at most this many threads.  [default: TVM_NUM_THREADS, OMP_NUM_THREADS, or the usable cores]",
)


@contextmanager
def open_script(file: SourceFile) -> Iterator[Script]:
    """Run a script, and afterwards show the warnings of whatever was built."""
    from tvmscript_tx.loading.scripts import Script
    from tvmscript_tx.tools.suppression import drop_silenced

    with redirect_stdout(sys.stderr):  # What the script prints is not the command's output.
        script = Script(file)
        yield script
    show_diagnostics(
        drop_silenced(script.diagnostics, script.document, file.config.ignore), documents=[script.document]
    )


class Callee(NamedTuple):
    """The function that a command's words name. It has no parameter that a weight binds."""

    name: str
    """As the words have it."""

    target: EntryPoint
    settings: Sequence[str]
    weights: Mapping[str, Weight]
    document: Document

    @property
    def weight_bytes(self) -> int:
        return sum(each.size for each in self.weights.values())


def find_callee(file: SourceFile, words: Sequence[str], weights: str | None) -> Callee:
    from tvmscript_tx.tools.run.calls import drop_bound_parameters

    has_name = bool(words) and not re.match(r"[\w.]+=", words[0]) and not words[0].endswith(".npz")
    with open_script(file) as script:
        target = script.target(words[0] if has_name else None)
    target, bound = drop_bound_parameters(target, weights)
    return Callee(words[0] if has_name else target.symbol, target, words[has_name:], bound, script.document)


def note_default_sizes(arguments: Arguments) -> None:
    from tvmscript_tx.tools.run.arguments import DEFAULT_SIZE

    for name in arguments.defaulted:
        say(f"note: `{name}` is taken to be {DEFAULT_SIZE}; pass {name}=NUMBER for another", err=True)


class Amount(click.FloatRange):
    """A number from zero up. Click's own range lets NaN in."""

    def __init__(self, most: float | None = None) -> None:
        super().__init__(0, most)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value} is not a finite number.", param, ctx)


@contextmanager
def guard_call() -> Iterator[None]:
    """Let Ctrl-C end the process even in native code, and end the command if the function raises."""
    from tvmscript_tx.tools.run.calls import CallFailed

    can_choose = threading.current_thread() is threading.main_thread()
    interruptible = can_choose and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    try:
        if interruptible:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        yield
    except CallFailed as failure:
        complain(str(failure))
        raise click.exceptions.Exit(Status.FINDINGS) from failure
    finally:
        if interruptible:
            signal.signal(signal.SIGINT, signal.default_int_handler)
