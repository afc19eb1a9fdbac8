"""The arguments and options that several commands share."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import NamedTuple

import click

from tvmscript_tx.cli.diagnostics import show_diagnostics
from tvmscript_tx.cli.output import Status
from tvmscript_tx.diagnostics import ScriptError
from tvmscript_tx.errors import InputError
from tvmscript_tx.loading.project.config import GENERATIONS, Config, config_for
from tvmscript_tx.loading.project.documents import Document
from tvmscript_tx.loading.project.files import SCRIPTS, SourceFile, discover

Callback = Callable[..., Status | None]

plugin_option = click.option(
    "--plugin", "plugins", multiple=True, metavar="MODULE", help="Load this plugin too. May be repeated."
)
generation_option = click.option(
    "--generation", type=click.Choice(GENERATIONS), help="Use these rules, whatever the imports say."
)
stdin_filename_option = click.option(
    "--stdin-filename", metavar="PATH", type=click.Path(), help="The name of the file that `-` stands for."
)
cpu_option = click.option("--cpu", metavar="NAME", help="Compile for this CPU.  [default: the host's]")
schedule_option = click.option(
    "--schedule/--no-schedule", default=True, help="Let the scheduler reorder loops.  [default: schedule]"
)


class Inputs(NamedTuple):
    """What the user said about which files to take and how to read them."""

    paths: tuple[str, ...]
    stdin_filename: str | None
    force_exclude: bool
    generation: str | None
    plugins: tuple[str, ...]

    def files(self, suffixes: tuple[str, ...] = SCRIPTS) -> list[SourceFile]:
        """The files, each with its project's settings as the options override them."""
        found = discover(
            self.paths, suffixes, stdin_filename=self.stdin_filename, force_exclude=self.force_exclude
        )
        return [file._replace(config=file.config.overridden(self.generation, self.plugins)) for file in found]

    def config(self) -> Config:
        """The settings for what holds for the whole run, such as the format: those of the first path."""
        first = self.paths[0]
        return config_for(self.stdin_filename or Path.cwd() if first == "-" else first)


def takes_paths(command: Callback) -> Callback:
    """Give a command `PATH...` and the options that go with it, as its parameter `inputs: Inputs`.

    That takes in `plugin_option` too, if the command has it.
    """

    @wraps(command)
    def gather(
        paths: tuple[str, ...],
        stdin_filename: str | None,
        force_exclude: bool,
        generation: str | None,
        plugins: tuple[str, ...] = (),
        **others: object,
    ) -> Status | None:
        inputs = Inputs(paths or (".",), stdin_filename, force_exclude, generation, plugins)
        return command(inputs=inputs, **others)

    paths = click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path(readable=False))
    force = click.option(
        "--force-exclude", is_flag=True, help="Apply `exclude` also to files that are named."
    )
    return _apply_decorators(gather, [paths, stdin_filename_option, force, generation_option])


def takes_file(command: Callback) -> Callback:
    """Give a command `FILE` and the options that go with it, as its parameter `file: SourceFile`."""

    @wraps(command)
    def gather(
        path: str,
        stdin_filename: str | None,
        generation: str | None,
        plugins: tuple[str, ...],
        **others: object,
    ) -> Status | None:
        if os.path.isdir(path):
            raise InputError(f"{path} is a folder; name one file")
        [file] = Inputs((path,), stdin_filename, False, generation, plugins).files()
        try:
            return command(file=file, **others)
        except ScriptError as error:
            show_diagnostics(error.diagnostics, documents=[Document.of(file)])
            return Status.FINDINGS

    path = click.argument("path", metavar="FILE", type=click.Path(readable=False))
    return _apply_decorators(gather, [path, stdin_filename_option, generation_option, plugin_option])


def _apply_decorators(command: Callback, decorators: Sequence[Callable[[Callback], Callback]]) -> Callback:
    for decorate in reversed(decorators):
        command = decorate(command)
    return command
