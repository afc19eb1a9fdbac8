"""Offers the passes of a folder by name, so that a new one needs only its own file."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from importlib import import_module
from pkgutil import iter_modules
from typing import Any


def export_passes(package: str, usual: str = "") -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of `package`.

    A pass is a capitalised function or class that one of its modules defines. The modules
    are imported in turn: first the one named after the pass, as `fold_constant` is, and then `usual`.
    """

    def find_definitions(wanted: str = "") -> Iterator[tuple[str, object]]:
        stems = [each.name for each in iter_modules(import_module(package).__path__)]
        for stem in sorted(stems, key=lambda stem: (stem.replace("_", "") != wanted.lower(), stem != usual)):
            module = import_module(f"{package}.{stem}")
            for name, value in list(vars(module).items()):
                if name[0].isupper() and getattr(value, "__module__", None) == module.__name__:
                    yield name, value

    def get_pass(wanted: str) -> Any:
        # `from package import submodule` asks here first, and must not load every pass.
        for name, value in find_definitions(wanted) if wanted[:1].isupper() else ():
            if name == wanted:
                setattr(import_module(package), name, value)
                return value
        raise AttributeError(f"`{package}` has no `{wanted}`", name=wanted, obj=import_module(package))

    return get_pass, lambda: sorted({name for name, _ in find_definitions()})
