"""Runs a program, a module or a notebook as `__main__`, with `import tvm` giving ours."""

from __future__ import annotations

import builtins
import os
import runpy
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import SourceFileLoader
from types import ModuleType

from tvmscript_tx.errors import InputError
from tvmscript_tx.tvm._importing import install


def execute_file(path: str, arguments: Sequence[str]) -> int:
    """As `python PATH`, which may be a folder or `-`. Returns the exit status, or raises `SystemExit`."""
    if os.path.isdir(path):
        return _execute(lambda: runpy.run_path(path, run_name="__main__"), [path, *arguments], path)
    main = ModuleType("__main__")
    if path == "-":
        source, filename, folder = sys.stdin.buffer.read(), "<stdin>", ""
        _remember_source(source, filename)
    else:
        with open(path, "rb") as file:
            source, filename = file.read(), os.path.abspath(path)
        folder = os.path.dirname(os.path.realpath(path))
        main.__loader__ = SourceFileLoader("__main__", filename)
    vars(main).update(__file__=filename, __builtins__=builtins, __cached__=None)
    sys.modules["__main__"] = main
    return _execute(
        lambda: exec(compile(source, filename, "exec", dont_inherit=True), vars(main)),
        [path, *arguments],
        folder,
    )


def execute_module(name: str, arguments: Sequence[str]) -> int:
    """As `python -m NAME`."""

    def run() -> None:
        try:
            runpy.run_module(name, run_name="__main__", alter_sys=True)
        except ImportError as error:
            if _without_our_frames(error).__traceback__ is None:  # No code of the module has run.
                raise SystemExit(f"tvmscript-tx: {error}") from None
            raise

    return _execute(run, ["-m", *arguments], os.getcwd())


def execute_notebook(path: str, arguments: Sequence[str], keep_going: bool) -> int:
    """Run the code cells in order, as Jupyter would, up to the first that fails unless `keep_going`."""
    from tvmscript_tx.loading.project.notebooks import code_cells
    from tvmscript_tx.tools.kernel import run_cells

    with open(path, "rb") as file:
        cells = code_cells(file.read(), path)
    if not cells:
        raise InputError(f"{path} has no cell of Python")
    folder = os.path.dirname(os.path.realpath(path))
    return _execute(lambda: sys.exit(run_cells(cells, path, keep_going)), [path, *arguments], folder)


def _execute(run: Callable[[], object], argv: list[str], folder: str) -> int:
    install()
    sys.argv = argv
    sys.path.insert(0, folder)
    try:
        run()
    except (Exception, KeyboardInterrupt) as error:
        sys.excepthook(type(error), _without_our_frames(error), error.__traceback__)
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _without_our_frames(error: BaseException) -> BaseException:
    traceback = error.__traceback__
    while traceback and traceback.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
        traceback = traceback.tb_next
    return error.with_traceback(traceback)


def _remember_source(source: bytes, filename: str) -> None:
    """The script decorators read their definitions from here."""
    import linecache

    lines = source.decode("utf-8-sig", "replace").splitlines(keepends=True)
    linecache.cache[filename] = (len(source), None, lines, filename)
