"""Immutable maps, for attributes and annotations."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

V = TypeVar("V", covariant=True)


class FrozenMap(Mapping[str, V]):
    """Values by name, in the order given. Lists and dicts among them are frozen too."""

    __slots__ = ("_entries",)

    def __init__(self, entries: Mapping[str, V] | Iterable[tuple[str, V]] | None = None) -> None:
        self._entries: dict[str, V] = {key: _freeze(value) for key, value in dict(entries or ()).items()}

    def __getitem__(self, key: str) -> V:
        return self._entries[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __getattr__(self, key: str) -> V:
        if key.startswith("_") or key not in self._entries:
            raise AttributeError(f"there is no attribute {key!r}")
        return self._entries[key]

    def __reduce__(self) -> tuple[type[FrozenMap[V]], tuple[dict[str, V]]]:
        return FrozenMap, (self._entries,)

    def __repr__(self) -> str:
        return repr(self._entries)


def _freeze(value: Any) -> Any:
    if type(value) in (list, tuple):
        return tuple(map(_freeze, value))
    return FrozenMap(value) if isinstance(value, dict) else value


Attrs = FrozenMap[Any]
"""Values are None, numbers, strings, bytes, nodes, and tuples and maps of those."""

NO_ATTRS: Attrs = FrozenMap()


def canonical_key(key: str) -> str:
    """A TensorIR attribute's key as the IR holds it: `tirx.noalias`, also for classic's `tir.noalias`."""
    return "tirx." + key.removeprefix("tir.") if key.startswith("tir.") else key
