"""The import paths that stand for a dialect's namespace. `registry` offers these names to plugins."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple


class Namespace(NamedTuple):
    """What an import path in a script stands for."""

    path: str
    target: str
    """`module` or `module:attribute`. It is imported only when a script imports `path`."""

    letter: str | None = None
    """The name that a script may use without an import, such as `T`. Its generations share it."""

    generation: str | None = None


_NAMESPACES: dict[str, Namespace] = {}


def register_namespace(
    path: str, target: str | None = None, *, letter: str | None = None, generation: str | None = None
) -> None:
    """Let scripts import `target`, by default the module `path` itself, as `path`."""
    entry = Namespace(path, target or path, letter, generation)
    if _NAMESPACES.setdefault(path, entry) != entry:
        raise ValueError(f"the import path `{path}` already stands for `{_NAMESPACES[path].target}`")


def namespaces() -> Mapping[str, Namespace]:
    """Every registered import path, in the order of registration."""
    return MappingProxyType(_NAMESPACES)
