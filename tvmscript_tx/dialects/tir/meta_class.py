"""`T.meta_class`: a Python class that bundles buffers and scalars for a script."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import wraps
from typing import TypeVar

from tvmscript_tx import registry
from tvmscript_tx.builder.base import IRBuilder
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.tir.frames import Collector
from tvmscript_tx.dialects.tir.values import Value, name_variables
from tvmscript_tx.ir.stmt import AllocBuffer, Stmt

_T = TypeVar("_T", bound=type)


def meta_class(cls: _T) -> _T:
    """Let scripts hold instances of `cls`, whose fields name the buffers that its constructor allocates.

    A buffer that the constructor allocates but keeps in no field is a mistake.
    """
    construct = getattr(cls, "__init__")  # noqa: B009

    @wraps(construct)
    def construct_and_name(self: object, *args: object, **keywords: object) -> None:
        builder = IRBuilder.active()
        frame = builder.frames[-1] if builder and builder.frames else None
        stmts: list[Stmt] = frame.stmts if isinstance(frame, Collector) else []
        before = len(stmts)
        construct(self, *args, **keywords)
        for name, value in _fields(self):
            name_variables(value, name)
        for stmt in stmts[before:]:
            if isinstance(stmt, AllocBuffer) and not stmt.buffer.name:
                message = f"`{cls.__name__}` allocates a buffer that none of its fields holds"
                raise Mistake("misplaced", message, "assign it to `self.<field>`", stmt.span)

    setattr(cls, "__init__", construct_and_name)  # noqa: B010
    return registry.direct_call(cls)


def _fields(instance: object) -> Iterator[tuple[str, Value]]:
    """The values that an instance holds, also in lists and dicts, each with a name that says where."""
    pending: list[tuple[str, object]] = list(getattr(instance, "__dict__", {}).items())[::-1]
    seen = set()
    while pending:
        name, value = pending.pop()
        if isinstance(value, Value):
            yield name, value
        elif isinstance(value, Mapping | list | tuple) and id(value) not in seen:
            seen.add(id(value))
            items = value.items() if isinstance(value, Mapping) else enumerate(value)
            pending += [(f"{name}_{key}", item) for key, item in items][::-1]
