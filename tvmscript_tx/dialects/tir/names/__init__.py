"""The names of `T`, by topic. A topic is imported only when those before it lack a name."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from importlib import import_module
from types import SimpleNamespace
from typing import TypeVar

from tvmscript_tx.dialects.tir.annotations import type_named
from tvmscript_tx.ir.operators import define_on_demand

_V = TypeVar("_V")
_F = TypeVar("_F", bound=Callable[..., object])

_TOPICS = (
    *("types", "buffers", "loops", "blocks", "statements", "expressions", "maths", "pointers"),
    *("vectors", "llvm", "objects", "packed", "threads", "tiles", "devices", "cuda", "ptx", "newest"),
    "compiler",
)
_NAMES: dict[str, object] = {}


def register_name(*names: str) -> Callable[[_V], _V]:
    """A decorator that offers something as `T.<name>`, under each of `names`, which may have dots."""

    def offer(value: _V) -> _V:
        for name in names:
            *path, last = name.split(".")
            members = _NAMES
            for part in path:
                members = vars(members.setdefault(part, SimpleNamespace()))
            if members.setdefault(last, value) is not value:
                raise ValueError(f"`T.{name}` is already defined")
        return value

    return offer


def set_title(function: _F, name: str, doc: str) -> _F:
    """`function`, one of several that a factory makes, with the name and the doc that `help` shows."""
    function.__name__, function.__qualname__, function.__doc__ = name.rpartition(".")[2], name, doc
    return function


def _import_topics() -> Iterator[object]:
    return (import_module(f"{__name__}.{topic}") for topic in _TOPICS)


def lookup(name: str) -> object:
    """`T.<name>`, or an `AttributeError`."""
    if name in _NAMES:
        return _NAMES[name]
    if not name.startswith("_"):
        if (scalar := type_named(name)) is not None:
            return scalar
        if any(name in _NAMES for _ in _import_topics()):
            return _NAMES[name]
    raise AttributeError(f"there is no `T.{name}`", name=name)


def all_names() -> list[str]:
    """Every name, apart from the vector types."""
    list(_import_topics())
    return sorted(_NAMES)


define_on_demand("tirx", all_names)
