"""`tvmscript-tx exec`."""

from __future__ import annotations

import gc
import sys
from typing import NoReturn

import click


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("-m", "is_module", is_flag=True, help="FILE is the name of a module, as for `python -m`.")
@click.option("--keep-going", is_flag=True, help="In a notebook, run the cells after one that fails.")
@click.argument("file", type=click.Path())
@click.argument("arguments", metavar="[ARG]...", nargs=-1, type=click.UNPROCESSED)
def exec(is_module: bool, keep_going: bool, file: str, arguments: tuple[str, ...]) -> NoReturn:
    """Run a TVM program or notebook, with no TVM.

    It runs as under `python`, and `import tvm` gives this package's. The exit status is the program's.
    """
    from tvmscript_tx.loading.project.notebooks import is_notebook
    from tvmscript_tx.tools import execute

    if keep_going and (is_module or not is_notebook(file)):
        raise click.UsageError("--keep-going is for notebooks")
    gc.set_threshold(20_000)  # A program may make garbage that holds large arrays, as our commands do not.
    if is_module:
        sys.exit(execute.execute_module(file, arguments))
    if is_notebook(file):
        sys.exit(execute.execute_notebook(file, arguments, keep_going))
    sys.exit(execute.execute_file(file, arguments))
