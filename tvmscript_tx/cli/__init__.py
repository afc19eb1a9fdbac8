"""Private. The command line: input, output and rendering. Its commands and flags are public."""

import gc


def main() -> None:
    """Run the command that `sys.argv` gives, and exit with its status."""
    # Imports and parsing make many objects and almost no garbage; the usual 700 costs a third of a run.
    gc.set_threshold(200_000)
    from tvmscript_tx.cli.app import app

    try:
        app.main(prog_name="tvmscript-tx")
    finally:
        gc.freeze()  # Spares the exit a last pass over all of them.
