"""The stack and the garbage collector, set up for work on large trees."""

from __future__ import annotations

import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

_STACK_SIZE = 256 << 20
_STACK_LOCK = threading.Lock()
_R = TypeVar("_R")


@contextmanager
def collector_paused() -> Iterator[None]:
    """Collections trace every node made so far, which would make the work grow faster than its input."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def on_deep_stack(work: Callable[[], _R]) -> _R:
    """Run `work` on a thread whose stack holds any syntax tree within the limits."""
    results: list[_R] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=run, daemon=True)
    with collector_paused():
        with _STACK_LOCK:
            usual = threading.stack_size(_STACK_SIZE)
            try:
                thread.start()
            finally:
                threading.stack_size(usual)
        thread.join()
    if errors:
        raise errors.pop()
    return results[0]
