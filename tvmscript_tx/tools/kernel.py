"""Runs a notebook's cells in IPython's own shell, with their output on the standard streams."""

from __future__ import annotations

import sys
import tempfile
import traceback
from collections.abc import Sequence
from typing import Any

from IPython.core.compilerop import CachingCompiler
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config


class _Compiler(CachingCompiler):
    cell_name = ""
    _count = 0

    def get_code_name(self, raw_code: str, transformed_code: str, number: int) -> str:
        """Code that a magic such as `%%capture` runs needs another name than its cell."""
        self._count += 1
        return self.cell_name if self._count == 1 else f"{self.cell_name}, part {self._count}"

    def format_code_name(self, name: str) -> None:
        return None

    def begin_cell(self, name: str) -> None:
        self.cell_name, self._count = name, 0


class _Shell(InteractiveShell):
    def enable_gui(self, gui: object = None) -> None:
        """There is no window, so `%matplotlib` needs no event loop."""

    def ask_exit(self) -> None:
        sys.exit()

    def showtraceback(self, *args: Any, **options: Any) -> None:
        if (error := sys.exc_info()[1]) is not None and not isinstance(error, SystemExit):
            frames = error.__traceback__
            while frames and frames.tb_frame.f_globals.get("__name__", "").startswith("IPython."):
                frames = frames.tb_next
            sys.stdout.flush()
            traceback.print_exception(type(error), error, frames)

    showsyntaxerror = showindentationerror = showtraceback


def run_cells(cells: Sequence[tuple[int, str]], path: str, keep_going: bool) -> int:
    """The exit status: 1 if a cell failed."""
    failed: list[str] = []
    with tempfile.TemporaryDirectory() as profile:  # The user's own settings and history stay out of it.
        config = Config({"HistoryManager": {"enabled": False}})
        config.DisplayFormatter.active_types = ["text/plain"]  # Nothing shows the others, which can be slow.
        shell: Any = _Shell.instance(config=config, ipython_dir=profile, compiler_class=_Compiler)
        for number, text in cells:
            shell.compile.begin_cell(f"{path}:cell {number}")
            result = shell.run_cell(text, store_history=True)
            if isinstance(result.error_in_exec, SystemExit):
                raise result.error_in_exec
            if isinstance(result.error_in_exec, KeyboardInterrupt):
                return 130
            if not result.success:
                failed.append(str(number))
                if not keep_going:
                    print(f"{path}: stopped at cell {number}; --keep-going runs the rest", file=sys.stderr)
                    return 1
    if failed:
        print(
            f"{path}: {len(failed)} of {len(cells)} code cells failed: {', '.join(failed)}", file=sys.stderr
        )
    return 1 if failed else 0
