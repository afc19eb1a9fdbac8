"""Pauses Python's garbage collector during work on large trees."""

from __future__ import annotations

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_pauses: list[int] = []
"""The threads that will turn the collector on again."""


def _forget_other_threads() -> None:
    """The child of a fork has none of them, so it must undo what they would have."""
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
