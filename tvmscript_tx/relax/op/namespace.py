"""Namespaces of operators, which import a family of the table only when one of its names is asked for."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import ModuleType

from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.relax.op import overloading

Adapter = Callable[[Callable[..., Expr]], Callable[..., object]]


class Operators(ModuleType):
    """The operators whose spellings start with `prefix`, each as `adapt` offers it."""

    def __init__(
        self, name: str, prefix: str, adapt: Adapter, others: Mapping[str, object] | None = None
    ) -> None:
        super().__init__(name)
        vars(self).update(others or {})
        self._prefix, self._adapt = prefix, adapt

    def __getattr__(self, name: str) -> object:
        found: object
        if not self._prefix and name in overloading.NAMESPACES:
            found = Operators(f"{self.__name__}.{name}", name, self._adapt)
        elif not name.startswith("_") and (
            function := overloading.lookup(f"{self._prefix}.{name}".lstrip("."))
        ):
            found = self._adapt(function)
        else:
            raise AttributeError(f"`{self.__name__}` has no `{name}`")
        setattr(self, name, found)
        return found

    def __dir__(self) -> list[str]:
        known = [name for name in vars(self) if not name.startswith("_")]
        return sorted(
            {*known, *overloading.names_in(self._prefix), *(() if self._prefix else overloading.NAMESPACES)}
        )
