"""The stack and the garbage collector, set up for work on large trees."""

from __future__ import annotations

import gc
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

_STACK_SIZE = 256 << 20
_MAX_STACKS = 4  # Each counts in full against a cap on the address space.
_STACK_LOCK = threading.Lock()
_R = TypeVar("_R")

_stacks = threading.Semaphore(_MAX_STACKS)
_pauses: list[int] = []
"""The threads that will turn the collector on again."""


def _forget_other_threads() -> None:
    """The child of a fork has none of them, so it must undo what they would have."""
    global _stacks
    _stacks = threading.Semaphore(_MAX_STACKS)
    _STACK_LOCK.release()
    if _pauses:
        gc.enable()
    _pauses[:] = [thread for thread in _pauses if thread == threading.get_ident()]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_STACK_LOCK.acquire, after_in_parent=_STACK_LOCK.release, after_in_child=_forget_other_threads
    )


@contextmanager
def collector_paused() -> Iterator[None]:
    """Collections trace every node made so far, which would make the work grow faster than its input."""
    if not gc.isenabled():
        yield
        return
    _pauses.append(thread := threading.get_ident())
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        _pauses.remove(thread)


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
    with _stacks, collector_paused():
        with _STACK_LOCK:
            usual = threading.stack_size(_STACK_SIZE)
            try:
                thread.start()
            except RuntimeError as error:
                raise MemoryError(
                    f"no thread with a stack of {_STACK_SIZE >> 20} MB can be started"
                ) from error
            finally:
                threading.stack_size(usual)
        thread.join()
    if errors:
        raise errors.pop()
    return results[0]
