"""Freezes the host's names in a definition that is built later, as a macro or a template is."""

from __future__ import annotations

import time
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from types import CellType, CodeType, FrameType, FunctionType
from typing import cast

from tvmscript_tx.builder.positions import SOURCE

IMPORTED_AT = time.time()
"""A file that has changed since may no longer be what Python read."""

_CO_OPTIMIZED = 0x1
"""The flag of a function's code, as in `inspect`, which is slow to import."""


class Globals(dict[str, object]):
    """Globals that find, in `__missing__`, names that they do not hold."""

    closure: Container[str] = ()
    """Those among them that are variables of the Python functions around the definition."""


class _Frozen(Globals):
    """A name that had no value yet, as a macro further down the file has none, is read when it is used."""

    def __init__(self, current: dict[str, object]) -> None:
        super().__init__()
        self.globals = current

    def __missing__(self, name: str) -> object:
        return self.globals[name]


def freeze(definition: Callable[..., object], *, with_closure: bool = True) -> FunctionType:
    """A copy of a generated function, in which each name of the host's keeps the value that it has now."""
    function = cast(FunctionType, definition)
    code, current = function.__code__, function.__globals__
    late = current.closure if isinstance(current, Globals) and not with_closure else ()
    names = _Frozen(current)
    for name in (SOURCE, "__name__", "__builtins__", *mentioned_names(code)):
        with suppress(KeyError):
            if name != code.co_name and name not in late:
                names[name] = current[name]
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    for name, cell in cells.items() if with_closure else ():
        with suppress(ValueError):
            cells[name] = cell if name == code.co_name else CellType(cell.cell_contents)
    copy = FunctionType(code, names, function.__name__, function.__defaults__, tuple(cells.values()))
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def mentioned_names(code: CodeType) -> Iterator[str]:
    """The globals and the attributes that `code` names, or any function inside it."""
    pending = [code]
    while pending:
        yield from (code := pending.pop()).co_names
        pending += [each for each in code.co_consts if isinstance(each, CodeType)]


def is_class_body(frame: FrameType) -> bool:
    """Whether Python is running the body of a class. A live module's body is run again, as a script."""
    return not frame.f_code.co_flags & _CO_OPTIMIZED and "__qualname__" in frame.f_locals
