"""`tvmscript-tx lsp`."""

from __future__ import annotations

from importlib.util import find_spec

import click

from tvmscript_tx.cli.options import plugin_option
from tvmscript_tx.errors import InputError


@click.command()
@plugin_option
@click.option(
    "--stdio", is_flag=True, expose_value=False, help="What some editors add. It is the only transport."
)
def lsp(plugins: tuple[str, ...]) -> None:
    """Serve an editor on standard input and output."""
    if find_spec("pygls") is None:
        raise InputError("the language server needs pygls: install the `lsp` extra, or `pygls>=2`")
    from tvmscript_tx.lsp.server import serve

    serve(plugins)
