"""Makes `os.fork` wait for a moment that its child can go on from.

The child has only the thread that forked. A lock that another thread held would stay locked, and a module
that it was importing would stay half made. Importing the package loads this, so it must stay light.
"""

from __future__ import annotations

import _imp
import _thread
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType

# These lock around code of ours: an import, and until Python 3.12 a `cached_property`.
_LOCKING_MODULES = ("importlib", "_frozen_importlib", "functools")
_PATIENCE_SECONDS = 30  # An import may be a plugin's, and be waiting for the thread that forks.

_locks: list[_thread.RLock] = []
_releases: dict[int, list[Callable[[], None]]] = {}
"""For each thread that is forking, how to let go of what it has taken."""


def new_lock() -> _thread.RLock:
    """A reentrant lock that no other thread holds when the process forks."""
    _locks.append(lock := _thread.RLock())
    return lock


def _wait_for_other_threads() -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (_take_locks() and (time.monotonic() > deadline or not _others_are_busy())):
        _release_locks()
        time.sleep(0.001)


def _take_locks() -> bool:
    releases = _releases[_thread.get_ident()] = []
    for lock in _locks:
        if not lock.acquire(timeout=0.1):  # Its holder may need one that we have.
            return False
        releases.append(lock.release)
    taken = len(releases)
    _imp.acquire_lock()  # From here on no import can begin.
    releases.append(_imp.release_lock)
    return taken == len(_locks)


def _release_locks() -> None:
    for release in reversed(_releases.pop(_thread.get_ident(), [])):
        release()


def _others_are_busy() -> bool:
    return any(
        _is_busy(frame) for thread, frame in sys._current_frames().items() if thread != _thread.get_ident()
    )


def _is_busy(frame: FrameType) -> bool:
    while (caller := frame.f_back) is not None:
        if _package_of(frame) in _LOCKING_MODULES and _package_of(caller) == __package__:
            return True
        frame = caller
    return False


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_wait_for_other_threads, after_in_parent=_release_locks, after_in_child=_release_locks
    )
