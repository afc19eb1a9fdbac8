"""Watches the methods of Python's containers, which know nothing of run-time values or of loops."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from itertools import compress
from numbers import Number
from typing import SupportsIndex, cast

from tvmscript_tx.builder.base import IRBuilder, current_span
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.transpiler.format import CHANGING_METHODS, SEARCHING_METHODS


def note_change(owner: object) -> None:
    """The current statement changes `owner`, so it is the place to point at if a snapshot objects."""
    builder = IRBuilder.active()
    for frame in reversed(builder.frames if builder else ()):
        if frame.snapshot is not None:
            frame.snapshot.statements.setdefault(id(owner), current_span())
            return


def watch_method(owner: object, name: str, is_runtime: Callable[[object], bool]) -> Callable[..., object]:
    """`owner.name`. If `owner` is a container, a call that cannot do what it seems to is reported."""
    method: Callable[..., object] = getattr(owner, name)
    if not isinstance(owner, Sequence | Mapping | Set):
        return method
    kind = f"a Python {type(owner).__name__}"

    def call(*args: object, **keywords: object) -> object:
        if name in SEARCHING_METHODS and args and _depends_on_value(args[0], owner, is_runtime):
            message = f"`{name}` of {kind} cannot look for a value that is known only at run time"
            raise Mistake("not-constant", message, "write `a if x == key else b`, or look it up in a buffer")
        if name in CHANGING_METHODS:
            note_change(owner)
        return method(*args, **keywords)

    return call


def _depends_on_value(key: object, members: Iterable[object], is_runtime: Callable[[object], bool]) -> bool:
    """Whether `key` may equal one of `members` when the function runs, although it is none of them now."""
    unknown = [is_runtime(part) and not _is_constant(part) for part in _parts(key)]
    if not any(unknown) or any(all(map(operator.is_, _parts(key), _parts(each))) for each in members):
        return False
    return any(isinstance(part, Number) for each in members for part in compress(_parts(each), unknown))


def _is_constant(value: object) -> bool:
    try:
        operator.index(cast(SupportsIndex, value))
    except (Mistake, TypeError):
        return False
    return True


def _parts(key: object) -> Iterable[object]:
    return key if isinstance(key, tuple) else (key,)
