"""`tvmscript-tx export`."""

from __future__ import annotations

import os

import click

from tvmscript_tx.cli.calls import checked_option, open_script, threads_option, weights_option
from tvmscript_tx.cli.options import cpu_option, schedule_option, takes_file
from tvmscript_tx.cli.output import say
from tvmscript_tx.errors import InputError
from tvmscript_tx.loading.project.files import SCRIPTS_AND_NOTEBOOKS, SourceFile
from tvmscript_tx.tools.outputs import OBJECT_FILE, require_replaceable


@click.command()
@takes_file
@click.argument("name", required=False)
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="LIB.so",
    type=click.Path(),
    help="A shared library, or an object (.o).",
)
@weights_option
@checked_option
@schedule_option
@threads_option
@cpu_option
def export(
    file: SourceFile,
    name: str | None,
    output: str,
    weights: str | None,
    checked: bool,
    schedule: bool,
    threads: int | None,
    cpu: str | None,
) -> None:
    """Write a library that TVM-FFI loads.

    It has a `__tvm_ffi_NAME` entry for each public function of NAME, and needs nothing of this project.
    With --weights it carries them, and its functions take only the other parameters.
    """
    from tvmscript_tx.driver import compile as compiling

    if output.endswith(SCRIPTS_AND_NOTEBOOKS) or os.path.realpath(output) == os.path.realpath(file.path):
        raise InputError(f"{output} names a script; name the library, as in `-o {file.path.stem}.so`")
    require_replaceable(output, "a library or an object file", OBJECT_FILE)
    with open_script(file) as script:
        ir, function = script.select(name)
    compiling.export(
        ir,
        output,
        name=function,
        weights=weights,
        checked=checked,
        schedule=schedule,
        threads=threads,
        cpu=cpu,
    )
    say(f"wrote {output}", err=True)
