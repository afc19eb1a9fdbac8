"""Offers the operators of one namespace as attributes of the package that defines them."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec


def export_operators(package: str, prefix: str) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of `package`, whose operators' spellings start with `prefix`."""

    @cache
    def operators() -> object:
        from tvmscript_tx.relax.op.namespace import Operators

        return Operators(package, prefix, lambda function: function)

    def attribute(name: str) -> object:
        if name.isidentifier() and find_spec(f"{package}.{name}"):
            return import_module(f"{package}.{name}")
        return getattr(operators(), name)

    return attribute, lambda: dir(operators())
