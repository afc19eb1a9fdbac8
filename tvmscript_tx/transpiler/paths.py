"""Resolves a dotted import path, such as `tvm.script.tirx.axis`, through the registered namespaces."""

from __future__ import annotations

from importlib import import_module
from typing import Final

from tvmscript_tx import registry
from tvmscript_tx.registry import Namespace

TVM_PACKAGES = ("tvm", "tvm_tirx")
UNKNOWN: Final = object()
"""A value that cannot be told without running the script."""


def is_tvm(path: str) -> bool:
    return path.partition(".")[0] in (*TVM_PACKAGES, "tvm_ffi")


def split_path(path: str, generation: str | None) -> tuple[Namespace, list[str]] | None:
    """The namespace with the longest path that `path` is in, and the attributes that follow.

    `generation` replaces the namespace by its sibling of that generation.
    """
    known = registry.namespaces()
    parts = path.split(".")
    for length in range(len(parts), 0, -1):
        if (entry := known.get(".".join(parts[:length]))) is not None:
            if entry.letter and entry.generation and generation not in (None, entry.generation):
                entry = by_letter(entry.letter, generation) or entry
            return entry, parts[length:]
    return None


def by_letter(letter: str, generation: str | None) -> Namespace | None:
    """The namespace that `letter` stands for without an import: of `generation`, or the first registered."""
    entries = [entry for entry in registry.namespaces().values() if entry.letter == letter]
    return next((entry for entry in entries if entry.generation == generation), next(iter(entries), None))


def load_namespace(entry: Namespace) -> object:
    module, _, attribute = entry.target.partition(":")
    loaded = import_module(module)
    return getattr(loaded, attribute) if attribute else loaded


def resolve_path(path: str, generation: str | None) -> object:
    """The object that `path` stands for, or `UNKNOWN`."""
    if (found := split_path(path, generation)) is None:
        return UNKNOWN
    value = load_namespace(found[0])
    for attribute in found[1]:
        if (value := attribute_of(value, attribute)) is UNKNOWN:
            break
    return value


def attribute_of(namespace: object, name: str) -> object:
    try:
        return getattr(namespace, name)
    except (AttributeError, ValueError):
        return UNKNOWN
