"""Checks that raise `RecursionError` where the thread's stack would otherwise overflow."""

from __future__ import annotations

from tvmscript_tx.backend import abi
from tvmscript_tx.backend.frame import Frame

UNCHECKED_BYTES = 4 << 10
"""A function with no more temporaries than this on the stack is not checked, as no function of C is."""
_RESERVE_BYTES = 16 << 10  # For spills, unchecked functions, the C library and signal handlers.


def stack_limit(f: Frame) -> str:
    """The lowest address of the running thread's stack, as an `i64`."""
    return f.stack_limit or f.op(abi.stack_limit(f.module))


def require_stack(f: Frame, size: int, message: str) -> None:
    """Fail unless the stack has `size` bytes left below the frame of `f`."""
    here = f.op(f"ptrtoint ptr {f.intrinsic('ptr', 'stacksave')} to i64")
    room = f.op(f"sub i64 {here}, {stack_limit(f)}")
    with f.when(f.op(f"icmp slt i64 {room}, {size + _RESERVE_BYTES}")):
        f.fail("RecursionError", message)


def check_before_call(caller: Frame, callee: Frame, what: str) -> None:
    """A function cannot check for its own large frame: that is taken before its first instruction."""
    if callee.stack_used > UNCHECKED_BYTES:
        message = (
            f"this thread's stack has no room for the {callee.stack_used >> 10} KB of temporaries of {what}"
        )
        require_stack(caller, callee.stack_used, message)
