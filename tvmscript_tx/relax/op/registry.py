"""Relax's operators by their spelling after `R.`, imported as they are asked for.

A folder here is a namespace: any module in `nn/` may define `nn.*`, and any in `tensor/` a name directly
under `R`. They are imported in turn until one defines the name. `language/` is always imported whole.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from functools import cache, wraps
from importlib import import_module
from types import ModuleType

from tvmscript_tx.ir.expr import Expr

Adapter = Callable[[Callable[..., Expr]], Callable[..., object]]

CALLABLES: dict[str, Callable[..., Expr]] = {}
"""What the modules imported so far have defined."""

ADAPTERS: dict[type, Adapter] = {}
"""For each class that a front end puts in the place of nodes, how an operator is called on it."""

_PACKAGE, _ROOT = __name__.rpartition(".")[0], os.path.dirname(__file__)


@cache
def _list_folders() -> dict[str, list[str]]:
    """The modules of each folder."""
    folders = (each for each in os.scandir(_ROOT) if os.path.exists(os.path.join(each, "__init__.py")))
    return {
        each.name: sorted(name[:-3] for name in os.listdir(each) if name.endswith(".py") and name[0] != "_")
        for each in folders
    }


def _import_folder(folder: str, until: str | None = None) -> None:
    for stem in _list_folders().get(folder, ()):
        if until in CALLABLES:
            break
        import_module(f"{_PACKAGE}.{folder}.{stem}")
        if f"{folder}.{stem}" in CALLABLES:  # A module must not hide the operator that it is named after.
            vars(sys.modules[f"{_PACKAGE}.{folder}"]).pop(stem, None)


@cache
def _list_namespaces() -> set[str]:
    _import_folder("language")
    prefixes = {spelling.rpartition(".")[0] for spelling in CALLABLES}
    return {*_list_folders(), *prefixes} - {"", "tensor", "language"}


def lookup(spelling: str) -> Callable[..., Expr] | None:
    """The function of nodes that a script calls as `R.<spelling>`."""
    if spelling not in CALLABLES:
        _list_namespaces()
        _import_folder(spelling.rpartition(".")[0] or "tensor", until=spelling)
    return CALLABLES.get(spelling)


def list_spellings() -> list[str]:
    """Every name, sorted. This imports all the modules."""
    for folder in _list_folders():
        _import_folder(folder)
    return sorted(CALLABLES)


def apply_operator(spelling: str, /, *args: object, **keywords: object) -> Expr:
    function = lookup(spelling)
    assert function is not None, spelling
    return function(*args, **keywords)


class Namespace(ModuleType):
    """The operators whose spellings start with `prefix`, each as `adapt` offers it."""

    def __init__(
        self, name: str, prefix: str, adapt: Adapter, others: Mapping[str, object] | None = None
    ) -> None:
        super().__init__(name)
        vars(self).update(others or {})
        self._prefix, self._adapt = prefix, adapt

    def __getattr__(self, name: str) -> object:
        found: object
        is_public = not name.startswith("_")
        if is_public and not self._prefix and name in _list_namespaces():
            found = Namespace(f"{self.__name__}.{name}", name, self._adapt)
        elif is_public and (function := lookup(f"{self._prefix}.{name}".lstrip("."))):
            found = self._adapt(function)
        else:
            raise AttributeError(f"`{self.__name__}` has no `{name}`")
        setattr(self, name, found)
        return found

    def __dir__(self) -> list[str]:
        parts = (spelling.rpartition(".") for spelling in list_spellings())
        names = {name for prefix, _, name in parts if prefix == self._prefix}
        known = [name for name in vars(self) if not name.startswith("_")]
        return sorted({*known, *names, *(() if self._prefix else _list_namespaces())})


def _find_adapter(value: object) -> Adapter | None:
    if isinstance(value, tuple | list):
        return next(filter(None, map(_find_adapter, value)), None)
    return next((adapt for kind, adapt in ADAPTERS.items() if isinstance(value, kind)), None)


def _adapt_to_arguments(function: Callable[..., Expr]) -> Callable[..., object]:
    @wraps(function, updated=())
    def call(*args: object, **keywords: object) -> object:
        adapt = _find_adapter([*args, *keywords.values()])
        return (adapt(function) if adapt else function)(*args, **keywords)

    return call


def export_operators(package: str) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of one of these packages, which offers its operators to passes."""
    operators = Namespace(package, package.removeprefix(_PACKAGE).lstrip("."), _adapt_to_arguments)
    modules = {name.removesuffix(".py") for name in os.listdir(_ROOT)} if package == _PACKAGE else set()

    def get_attribute(name: str) -> object:
        if name in modules:
            return import_module(f"{package}.{name}")
        if package == _PACKAGE and name in ("dense", "relu"):  # Where the Relax of 2022 had them too.
            return getattr(operators.nn, name)
        return getattr(operators, name)

    return get_attribute, operators.__dir__
