"""How a module of this package says which of our things each of TVM's names stands for."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from importlib import import_module
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

from tvmscript_tx.diagnostics import nearest
from tvmscript_tx.tvm._absent import Absent, reason_for

PACKAGE = "tvmscript_tx.tvm"


class Names:
    """A module's `__getattr__`, which imports each name's home when the name is first used.

        __getattr__ = Names(globals(), {"ir.expr": "Var PrimExpr=Expr", "relax.op": "op=."})

    A key of `homes` is a module of `tvmscript_tx`, or `builtins`. Each word of its value is a name that both
    have, or `theirs=ours`, or `theirs=.` for the module itself, or `*` for every public name that no other
    word gives. Files beside the module are its submodules. `merged` lists TVM's submodules whose
    names are all here too. The names of the home `unlisted` work, but `import *` does not bring them.
    """

    def __init__(
        self, members: dict[str, Any], homes: Mapping[str, str], merged: str = "", unlisted: str = ""
    ) -> None:
        self._members, self._merged, self._unlisted = members, merged.split(), unlisted.split()
        self.path = members["__name__"].removeprefix("tvmscript_tx.")
        self._spellings: dict[str, tuple[str, str]] = {}
        self._wildcards: list[str] = []
        for home, words in homes.items():
            for theirs, _, ours in (word.partition("=") for word in words.split()):
                if theirs == "*":
                    self._wildcards.append(home)
                else:
                    self._spellings[theirs] = home, ours or theirs
        members.setdefault("__path__", [])  # Python looks for submodules only in a package.
        members["__dir__"] = self.list_names
        members.pop("Names", None)

    def __call__(self, name: str) -> Any:
        if name == "__all__":
            return self.list_names()
        if name.startswith("__") and name not in self._spellings:
            raise AttributeError(name)
        self._members[name] = value = self._find(name)
        return value

    def list_names(self) -> list[str]:
        """Those that work, without the merged submodules."""
        from pkgutil import iter_modules

        files = [each.name for each in iter_modules(self._members["__path__"])]
        inherited = [name for home in self._wildcards for name in _public_names(_import_home(home))]
        return sorted({name for name in (*self._spellings, *files, *inherited) if not name.startswith("_")})

    def _find(self, name: str) -> object:
        if name in self._spellings:
            home, ours = self._spellings[name]
            value: object = _import_home(home)
            for attribute in filter(None, ours.split(".")):
                value = getattr(value, attribute)
            return value
        path = f"{self.path}.{name}"
        if PathFinder.find_spec(name, self._members["__path__"]):
            return import_module(f"tvmscript_tx.{path}")
        if name in self._merged:
            return sys.modules[self._members["__name__"]]
        if reason := reason_for(path):
            return Absent(path, reason)
        for home in (*self._wildcards, *self._unlisted) if not name.startswith("_") else ():
            found = getattr(_import_home(home), name, self)
            # A module that the home has imported for itself is none of TVM's names.
            if found is not self and (
                not isinstance(found, ModuleType) or name in _public_names(_import_home(home))
            ):
                return found
        raise MissingName(self, name)


class MissingName(AttributeError):
    """Its message is worked out only when read, as `hasattr` should not import every home."""

    def __init__(self, names: Names, name: str) -> None:
        super().__init__(name)
        self._names = names

    def advice(self) -> str:
        guess = nearest(self.args[0], self._names.list_names())
        return (
            f"the nearest that it has is `{self._names.path}.{guess}`"
            if guess
            else "run this part with TVM itself"
        )

    def __str__(self) -> str:
        return f"tvmscript-tx has no `{self._names.path}.{self.args[0]}`; {self.advice()}"


def _import_home(home: str) -> ModuleType:
    return import_module(home if home == "builtins" else f"tvmscript_tx.{home}")


def _public_names(module: ModuleType) -> list[str]:
    return list(getattr(module, "__all__", None) or dir(module))
