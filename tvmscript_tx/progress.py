"""A progress bar for a compilation that keeps somebody waiting at a terminal."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from typing import ParamSpec, TextIO, TypeVar

DELAY_SECONDS = 2.0
_FRAME_SECONDS = 0.2  # Drawing takes the GIL from the compiler.

_P = ParamSpec("_P")
_R = TypeVar("_R")

_TERMINAL = threading.Lock()  # Never waited for: a compilation within or beside another shares its bar.
_activity, _count = "", (0, 0)


def report_activity(activity: str) -> None:
    """Say what the compiler is doing. It costs nothing to say so when no bar shows."""
    global _activity
    _activity = activity


def report_kernels(done: int, total: int) -> None:
    """Until this is called, the bar only pulses."""
    global _count
    _count = done, total


def shows_progress(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Decorates a function that may compile. It goes outside `on_fit_thread`, where Ctrl-C arrives."""

    @wraps(function)
    def run(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        report_kernels(0, 0)
        if not _is_terminal(sys.stderr) or not _TERMINAL.acquire(blocking=False):
            return function(*args, **kwargs)
        try:
            with _draw_in_background():
                return function(*args, **kwargs)
        finally:
            _TERMINAL.release()

    return run


def _is_terminal(stream: TextIO) -> bool:
    try:
        return os.isatty(stream.fileno()) and os.environ.get("TERM") != "dumb"
    except (AttributeError, OSError, ValueError):  # It is None, no file, or closed.
        return False


@contextmanager
def _draw_in_background() -> Iterator[None]:
    import signal

    report_activity("")
    finished = threading.Event()
    painter = threading.Thread(target=_draw, args=(finished, time.monotonic()), daemon=True)

    def erase() -> None:
        finished.set()
        if painter.is_alive():
            painter.join()

    def erase_and_die(number: int, _: object) -> None:
        erase()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    # Where Ctrl-C ends the process at once, no `finally` would run.
    is_fatal = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.SIG_DFL
    )
    try:
        if is_fatal:
            signal.signal(signal.SIGINT, erase_and_die)
        with suppress(RuntimeError):  # No thread can start, as when Python is exiting.
            painter.start()
        yield
    finally:
        erase()
        if is_fatal:
            signal.signal(signal.SIGINT, signal.SIG_DFL)


def _draw(finished: threading.Event, start: float) -> None:
    if finished.wait(DELAY_SECONDS):
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    class Terminal(Console):
        def show_cursor(self, show: bool = True) -> bool:
            """It is never hidden, as a process that is killed or suspended could not show it again."""
            return False

    bar = Progress(
        TextColumn("compiling"),
        BarColumn(24),
        TextColumn("{task.description}", markup=False),
        console=Terminal(file=sys.stderr),
        transient=True,
        auto_refresh=False,
        redirect_stdout=_is_terminal(sys.stdout),
    )
    if finished.is_set():
        return
    with suppress(OSError), bar:  # The terminal may have gone.
        task = bar.add_task("", total=None)
        while not finished.is_set():
            done, total = _count
            words = f"{time.monotonic() - start:.0f} s", f"{done}/{total} kernels" * bool(total), _activity
            text = "  ".join(filter(None, words))
            bar.update(task, description=text, completed=done, total=total or None, refresh=True)
            finished.wait(_FRAME_SECONDS)
