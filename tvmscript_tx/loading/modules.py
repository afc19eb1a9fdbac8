"""The module that a file runs in. A name that has no right value is unbound in it, and says why when read."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Iterable
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import cast

from tvmscript_tx.loading.placeholders import Placeholder, is_missing, use


class Builtins(dict[str, object]):
    """One module's built-in names. Python looks here for every name that the module does not bind.

    So even `name is None` and `type(name)`, which no object can notice, raise for a missing name.
    """

    def __init__(self, names: dict[str, object]) -> None:
        super().__init__(vars(builtins))
        self.missing: dict[str, Placeholder] = {}
        self._names = names

    def __missing__(self, name: str) -> object:
        if name in self.missing:
            use(self.missing[name])
        return vars(builtins)[name]

    def unbind(self, name: str, placeholder: Placeholder) -> None:
        """Make reading `name` fail as `placeholder` does, until the module binds it again."""
        self._names.pop(name, None)
        self.pop(name, None)
        self.missing[name] = placeholder

    def refuse_listing(self, placeholder: Placeholder) -> None:
        """Make `globals()` and its like fail, for they would pass over a missing name in silence."""

        def list_names(function: str, *objects: object) -> object:
            if objects:
                return getattr(builtins, function)(*objects)
            names = sys._getframe(1).f_locals
            if function == "globals" or names is self._names:
                use(placeholder)
            return sorted(names) if function == "dir" else names

        self.update({each: partial(list_names, each) for each in ("globals", "locals", "vars", "dir")})

    def unbind_placeholders(self) -> None:
        """Bring `missing` up to date with what a statement has bound."""
        for name in self.missing.keys() & self._names.keys():
            del self.missing[name]
        for name, value in list(self._names.items()):
            if is_missing(value):
                self.unbind(name, cast(Placeholder, value))


class ScriptModule(ModuleType):
    """A module whose missing names raise for other modules too."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        vars(self)["__builtins__"] = Builtins(vars(self))

    def __getattr__(self, name: str) -> object:
        if name in (missing := builtins_of(self).missing):
            use(missing[name])
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}", name=name, obj=self)


def builtins_of(module: ScriptModule) -> Builtins:
    return cast(Builtins, vars(module)["__builtins__"])


def missing_among(module: object, names: Iterable[str]) -> dict[str, Placeholder]:
    """The placeholders for those of an import's `names`, which may be `*`, that `module` is missing."""
    missing = builtins_of(module).missing if isinstance(module, ScriptModule) else {}
    return {name: each for name, each in missing.items() if name in names or "*" in names}


def overlay(module: ModuleType, values: dict[str, object]) -> SimpleNamespace:
    """What `from module import ...` reads instead of `module`, to get `values` for some names."""
    return SimpleNamespace(**{**vars(module), **values})
