"""The builder that is at work. The annotation adapter reads it, and so this imports no other part."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from tvmscript_tx.builder.base import IRBuilder
    from tvmscript_tx.builder.frames import FunctionFrame

BUILDER: ContextVar[IRBuilder | None] = ContextVar("builder", default=None)


def enclosing_function() -> FunctionFrame | None:
    """The innermost function that is being built, if any is."""
    builder = BUILDER.get()
    for frame in reversed(builder.frames if builder else ()):
        if frame.is_function:
            return cast("FunctionFrame", frame)
    return None
