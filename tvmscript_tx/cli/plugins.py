"""`tvmscript-tx plugins`."""

from __future__ import annotations

from pathlib import Path

import click

from tvmscript_tx.api.project.config import config_for
from tvmscript_tx.cli.options import plugin_option
from tvmscript_tx.cli.output import paint, printable, write


@click.command()
@plugin_option
@click.option(
    "-v", "--verbose", is_flag=True, help="List every name of each dialect, with what is registered of it."
)
def plugins(plugins: tuple[str, ...], verbose: bool) -> None:
    """List the plugins and what each has registered."""
    from tvmscript_tx.api.editing.names import dialect_names
    from tvmscript_tx.api.transpiling.plugins import load_plugins

    config = config_for(Path.cwd()).overridden(plugins=plugins)
    for plugin in load_plugins(config.plugins, config.root):
        lines = [paint(f"{plugin.module} ({plugin.origin})", bold=True)]
        for target in dict.fromkeys(entry.target for entry in plugin.namespaces):
            entries = [entry for entry in plugin.namespaces if entry.target == target]
            role = ", ".join(filter(None, [entries[0].letter, entries[0].generation]))
            lines.append(printable(f"  {target}" + (f" ({role})" if role else "")))
            lines += [printable(f"    imported as {entry.path}") for entry in entries if entry.path != target]
            is_listed = entries[0].letter is not None or plugin.origin != "built-in"
            names = (
                dialect_names(entries[0]) if is_listed and (verbose or plugin.origin != "built-in") else {}
            )
            lines += [
                printable(f"    {name}: {', '.join(facts)}".rstrip(": "))
                for name, facts in names.items()
                if facts or verbose
            ]
        write(lines)
