"""Moves work off a thread that is unfit for it.

A small stack overflows before Python's recursion limit is reached. A thread that flushes subnormals, or
does not round to the nearest, would get a script's constants wrong, and the caches would keep them.
"""

from __future__ import annotations

import ctypes
import sys
import threading
from collections.abc import Callable
from contextvars import copy_context
from functools import wraps
from typing import ParamSpec, TypeVar

from tvmscript_tx import forks

USUAL_STACK_BYTES = 2 << 20
"""Enough for Python up to its recursion limit."""

_P = ParamSpec("_P")
_R = TypeVar("_R")

_STACK_SIZE_LOCK = forks.new_lock()  # The size of a new thread's stack is a setting of the whole process.
_this_thread = threading.local()


def on_fit_thread(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Decorates a function that reads or compiles, as `run_on_fit_thread` does."""

    @wraps(function)
    def run(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        return run_on_fit_thread(lambda: function(*args, **kwargs), USUAL_STACK_BYTES)

    return run


def run_on_fit_thread(work: Callable[[], _R], stack_bytes: int) -> _R:
    """Run `work` with such a stack and standard floating point: on this thread, if it has both."""
    if not hasattr(_this_thread, "stack_bytes"):
        _this_thread.stack_bytes = _measure_stack()
    if _this_thread.stack_bytes >= stack_bytes and _has_standard_floats():
        return work()
    return run_on_new_thread(work, ((stack_bytes >> 20) + 8) << 20)


def run_on_new_thread(work: Callable[[], _R], stack_bytes: int) -> _R:
    """Run `work` with such a stack and standard floating point, and wait for it."""
    results: list[_R] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            _this_thread.stack_bytes = stack_bytes
            if not _has_standard_floats():  # A new thread inherits the modes.
                _reset_floats()
            results.append(work())
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=copy_context().run, args=(run,), daemon=True)
    with _STACK_SIZE_LOCK:
        usual = threading.stack_size(stack_bytes)
        try:
            thread.start()
        except RuntimeError as error:
            raise MemoryError(f"no thread with a stack of {stack_bytes >> 20} MB can be started") from error
        finally:
            threading.stack_size(usual)
    thread.join()
    if errors:
        raise errors.pop()
    return results[0]


def _measure_stack() -> int:
    """The size of this thread's stack. Where the system does not tell, the usual one."""
    if sys.platform not in ("linux", "darwin"):
        return USUAL_STACK_BYTES
    libc = ctypes.CDLL(None)
    libc.pthread_self.restype = ctypes.c_void_p
    thread = ctypes.c_void_p(libc.pthread_self())
    if hasattr(libc, "pthread_get_stacksize_np"):
        libc.pthread_get_stacksize_np.restype = ctypes.c_size_t
        return int(libc.pthread_get_stacksize_np(thread))
    attributes, size = (ctypes.c_int64 * 16)(), ctypes.c_size_t(USUAL_STACK_BYTES)
    if libc.pthread_getattr_np(thread, attributes) == 0:
        libc.pthread_attr_getstacksize(attributes, ctypes.byref(size))
        libc.pthread_attr_destroy(attributes)
    return size.value


def _has_standard_floats() -> bool:
    least, speck = sys.float_info.min, sys.float_info.epsilon / 8
    return least / 2 * 2 == least and 1 + speck == 1 - speck


def _reset_floats() -> None:
    """`fesetenv(FE_DFL_ENV)`."""
    if sys.platform == "linux":
        ctypes.CDLL(None).fesetenv(ctypes.c_void_p(-1))
    elif sys.platform == "darwin":
        libc = ctypes.CDLL(None)
        libc.fesetenv(ctypes.byref(ctypes.c_char.in_dll(libc, "_FE_DFL_ENV")))
