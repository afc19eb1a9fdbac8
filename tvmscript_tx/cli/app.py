"""The table of commands, and what becomes of each kind of failure."""

from __future__ import annotations

import io
import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import TextIO

import click

from tvmscript_tx import __version__
from tvmscript_tx.cli.output import Status, complain, say
from tvmscript_tx.diagnostics import ScriptError, nearest
from tvmscript_tx.errors import InputError

COMMANDS = (
    "build",
    "check",
    "explain",
    "golden",
    "migrate",
    "show",
    "exec",
    "run",
    "bench",
    "export",
    "plugins",
    "lsp",
)
"""Each is the click command of that name in the module of that name, which loads only when it is needed.

A command returns a `Status`, or None for success, and leaves `ScriptError` and `InputError` to this module.
"""


class _App(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"{__package__}.{cmd_name}"), cmd_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        word = args[0]
        if word not in COMMANDS and not word.startswith("-") and not ctx.resilient_parsing:
            close = nearest(word, COMMANDS)
            advice = f"did you mean `{close}`?" if close else f"the commands are {', '.join(COMMANDS)}"
            ctx.fail(f"there is no command `{word}`; {advice}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> None:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        try:
            status = super().invoke(ctx) or Status.FINE
            sys.stdout.flush()
        except (click.ClickException, click.exceptions.Exit):
            raise
        except (Exception, KeyboardInterrupt) as error:
            status = report(error)
        ctx.exit(status)


def report(error: BaseException) -> Status:
    """Tell the user what ended the command, if standard error still takes text."""
    try:
        return _report(error)
    except OSError as failure:
        _abandon(sys.stdout, sys.stderr)
        return Status.CLOSED_PIPE if isinstance(failure, BrokenPipeError) else Status.WRONG_CALL


def _report(error: BaseException) -> Status:
    from tvmscript_tx.runtime.errors import UnknownFunction

    match error:
        case ScriptError():
            from tvmscript_tx.cli.diagnostics import show_diagnostics

            show_diagnostics(error.diagnostics)
            return Status.FINDINGS
        case InputError() | UnknownFunction():
            complain(str(error))
            return Status.WRONG_CALL
        case KeyboardInterrupt():
            return Status.INTERRUPTED
        case BrokenPipeError():
            _abandon(sys.stdout, sys.stderr)
            return Status.CLOSED_PIPE
        case OSError():
            complain(
                f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
            )
            _abandon(sys.stdout)
            return Status.WRONG_CALL
        case MemoryError():
            complain("there is not enough memory")
            return Status.WRONG_CALL
    from traceback import format_exception

    say("".join(format_exception(error)).rstrip(), err=True)
    complain(f"this is a bug in tvmscript-tx {__version__}; please report it with the text above")
    return Status.BUG


def _abandon(*streams: TextIO) -> None:
    """Keep Python from failing again when it flushes them at exit."""
    for stream in streams:
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@click.group(cls=_App, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, "-V", "--version", message="%(prog)s %(version)s")
def app() -> None:
    """Transpile, check, compile and run TVMScript, with no TVM installed.

    Options default from [tool.tvmscript-tx] in pyproject.toml. The exit status is 0 when all is well, 1 for
    findings, 2 for a wrong call or an unreadable file, and 3 for a bug in this program.
    """
