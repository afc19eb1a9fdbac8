"""Threads whose stacks hold large syntax trees."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import TypeVar

from tvmscript_tx.collector import collector_paused

_STACK_SIZE = 256 << 20
_MAX_STACKS = 4  # Each counts in full against a cap on the address space.
_R = TypeVar("_R")

_stacks = threading.Semaphore(_MAX_STACKS)


def _forget_other_threads() -> None:
    """The child of a fork has none of them, so the stacks that they held are free."""
    global _stacks
    _stacks = threading.Semaphore(_MAX_STACKS)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)


def on_deep_stack(work: Callable[[], _R]) -> _R:
    """Run `work` on a thread whose stack holds any syntax tree within the limits."""
    from tvmscript_tx.threads import run_on_new_thread

    with _stacks, collector_paused():
        return run_on_new_thread(work, _STACK_SIZE)
