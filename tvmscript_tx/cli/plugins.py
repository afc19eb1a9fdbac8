"""`tvmscript-tx plugins`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tvmscript_tx.cli.options import plugin_option
from tvmscript_tx.cli.output import paint, printable, write
from tvmscript_tx.loading.project.config import config_for

if TYPE_CHECKING:
    from tvmscript_tx.loading.transpiling.plugins import Plugin


@click.command()
@plugin_option
@click.option(
    "-v", "--verbose", is_flag=True, help="List every name of each dialect, with what is registered of it."
)
def plugins(plugins: tuple[str, ...], verbose: bool) -> None:
    """List the plugins and what each has registered."""
    from tvmscript_tx.loading.transpiling.plugins import load_plugins

    config = config_for(Path.cwd()).overridden(plugins=plugins)
    for plugin in load_plugins(config):
        heading = paint(f"{plugin.module} ({plugin.origin})", bold=True)
        write([heading, *map(printable, _describe_plugin(plugin, verbose))])


def _describe_plugin(plugin: Plugin, verbose: bool) -> Iterator[str]:
    """Each of its namespaces, with the paths that import it and the names that it holds."""
    from tvmscript_tx.tools.editor.names import dialect_names

    for target in dict.fromkeys(entry.target for entry in plugin.namespaces):
        entries = [entry for entry in plugin.namespaces if entry.target == target]
        first = entries[0]
        role = ", ".join(filter(None, [first.letter, first.generation]))
        yield f"  {target} ({role})" if role else f"  {target}"
        yield from (f"    imported as {entry.path}" for entry in entries if entry.path != target)
        # Ours have hundreds of names, and those without a letter are only TVM's helpers.
        if plugin.origin != "built-in" or (verbose and first.letter):
            for name, facts in dialect_names(first).items():
                if facts or verbose:
                    yield f"    {name}: {', '.join(facts)}" if facts else f"    {name}"
