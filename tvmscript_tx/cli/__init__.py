"""The command line: input, output and rendering. Its commands and flags are public."""

import gc
import os
import sys


def main() -> None:
    """Run the command that `sys.argv` gives, and exit with its status."""
    # Imports and parsing make many objects and almost no garbage; the usual 700 costs a third of a run.
    gc.set_threshold(200_000)
    _replace_closed_streams()
    try:
        from tvmscript_tx.cli.app import app, report
    except KeyboardInterrupt:
        sys.exit(130)  # `Status.INTERRUPTED`, which has not been imported.
    try:
        app.main(prog_name="tvmscript-tx")
    except OSError as error:  # Click could not print the help, or what is wrong with the call.
        sys.exit(report(error))
    finally:
        gc.freeze()  # Spares the exit a last pass over all of them.


def _replace_closed_streams() -> None:
    """Stand in for each with the null device, where writing to standard output still fails."""
    for name, access, mode in (
        ("stdin", os.O_RDONLY, "r"),
        ("stdout", os.O_RDONLY, "w"),
        ("stderr", os.O_WRONLY, "w"),
    ):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, access), mode, encoding="utf-8"))
