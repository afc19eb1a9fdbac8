"""Everything that the commands write goes through here, so that a user's text always stays text."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from typing import TypeVar

import click

Item = TypeVar("Item")


class Status(IntEnum):
    """The exit statuses. Of several that apply, the greatest wins."""

    FINE = 0
    FINDINGS = 1
    WRONG_CALL = 2
    BUG = 3
    INTERRUPTED = 130
    CLOSED_PIPE = 141


# GitHub Actions obeys a line that starts with `::`, and any line that holds `##[`.
_CI_COMMAND = re.compile(r"^(\s*):(?=:)|(##)(?=\[)")


def printable(text: str) -> str:
    """`text` as one line that neither a terminal nor a CI runner takes for a command."""
    if not text.isprintable():
        text = "".join(char if char.isprintable() or char == "\t" else ascii(char)[1:-1] for char in text)
    return _CI_COMMAND.sub(lambda found: "##\\" if found[2] else f"{found[1]}\\:", text)


def paint(text: str, colour: str | None = None, bold: bool = False) -> str:
    """One printable line in colour, for `write`."""
    return click.style(printable(text), fg=colour, bold=bold or None)


def wants_colour(err: bool = False) -> bool:
    """Whether the stream is a terminal, unless `NO_COLOR` or `FORCE_COLOR` decides."""
    if os.environ.get("NO_COLOR"):
        return False
    on_terminal = (sys.stderr if err else sys.stdout).isatty() and os.environ.get("TERM") != "dumb"
    return on_terminal or bool(os.environ.get("FORCE_COLOR"))


def write(lines: Iterable[str], err: bool = False) -> None:
    """Print lines made by `paint` or `printable`, in colour where that is wanted."""
    click.echo("".join(f"{line}\n" for line in lines), nl=False, err=err, color=wants_colour(err))


def say(text: str, err: bool = False) -> None:
    """Print any text."""
    write(map(printable, text.split("\n")), err)


def complain(message: str) -> None:
    """Print an error that has no place in a script."""
    first, *rest = message.split("\n")
    write([f"{paint('error', 'red', bold=True)}: {printable(first)}", *map(printable, rest)], err=True)


def pluralize(count: int, noun: str) -> str:
    """`1 file`, `2 files`."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def show_table(rows: Sequence[Sequence[str]]) -> None:
    """Print rows in aligned columns; the first row is the heading."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    heading, *body = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    write([paint(heading, bold=True), *map(printable, body)])


def show_code(code: str | bytes, language: str = "python") -> None:
    """Print a program: highlighted on a terminal, and byte for byte anywhere else."""
    if not wants_colour():
        data = code.encode("utf-8", "backslashreplace") if isinstance(code, str) else code
        click.echo(data, nl=not data.endswith(b"\n"))
        return
    from rich.console import Console
    from rich.syntax import Syntax

    text = code.decode("utf-8", "replace") if isinstance(code, bytes) else code
    text = "\n".join(map(printable, text.replace("\r\n", "\n").rstrip("\n").split("\n")))
    highlighted = Syntax(text, language, theme="ansi_dark", background_color="default").highlight(text)
    Console(force_terminal=True).print(highlighted, soft_wrap=True, end="")


def show_diff(old: str, new: str, old_name: str, new_name: str) -> None:
    """Print a coloured unified diff, which `patch` accepts."""
    from difflib import unified_diff

    def split(text: str) -> list[str]:
        return re.findall(r"[^\n]*\n|[^\n]+", text.replace("\r\n", "\n"))

    lines = []
    for number, line in enumerate(unified_diff(split(old), split(new), old_name, new_name)):
        colour = {"+": "green", "-": "red", "@": "cyan"}.get(line[0]) if number > 1 else None
        lines.append(paint(line.removesuffix("\n"), colour, bold=number < 2))
        if not line.endswith("\n"):
            lines.append("\\ No newline at end of file")
    write(lines)


def with_progress(items: Iterable[Item], total: int, verb: str) -> Iterator[Item]:
    """Yield the items, under a progress bar if there are several and somebody is watching."""
    if total < 2 or not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import Progress

    # No refreshing thread and no redirection: the work forks.
    with Progress(
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task(verb, total=total)
        for item in items:
            bar.update(task, advance=1, refresh=True)
            yield item
