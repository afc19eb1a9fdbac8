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
_R = TypeVar("_R")

_stacks = threading.Semaphore(_MAX_STACKS)
_pauses: list[int] = []
"""The threads that will turn the collector on again."""


def _forget_other_threads() -> None:
    """The child of a fork has none of them, so it must undo what they would have."""
    global _stacks
    _stacks = threading.Semaphore(_MAX_STACKS)
    if _pauses:
        gc.enable()
    _pauses[:] = [thread for thread in _pauses if thread == threading.get_ident()]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)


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
    from tvmscript_tx.threads import run_on_new_thread

    with _stacks, collector_paused():
        return run_on_new_thread(work, _STACK_SIZE)
