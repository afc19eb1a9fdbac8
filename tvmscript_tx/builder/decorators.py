"""Makes the decorators of a dialect. Generated code only names them; plain Python runs them, live."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import Generic, TypeVar, overload

from tvmscript_tx import registry
from tvmscript_tx.builder.failures import drop_our_frames
from tvmscript_tx.diagnostics import ScriptError

_R = TypeVar("_R")
_R_co = TypeVar("_R_co", covariant=True)


class Decorator(Generic[_R_co]):
    """Turns a definition into IR or a macro, as `@decorator` or as `@decorator(option=...)`."""

    markers: tuple[str, ...] = ()
    """Options that scripts give to describe themselves, and that change nothing."""

    def __init__(self, name: str, doc: str | None = None) -> None:
        self.__name__ = name
        self.__doc__ = doc
        self.options: Mapping[str, object] = {}

    @overload
    def __call__(self, definition: Callable[..., object], /, **options: object) -> _R_co: ...
    @overload
    def __call__(self, /, **options: object) -> Decorator[_R_co]: ...
    def __call__(self, definition: Callable[..., object] | None = None, /, **options: object) -> object:
        configured = object.__new__(type(self))
        vars(configured).update(vars(self), options={**self.options, **options})
        if definition is None:
            return configured
        from tvmscript_tx.builder.live import apply_decorator

        try:
            return apply_decorator(configured, definition, sys._getframe(1))
        except ScriptError as error:
            drop_our_frames(error)
            if sys.version_info < (3, 11):  # Its bare `raise` would bring them back.
                raise error
            raise

    def __repr__(self) -> str:
        return f"<decorator {self.__name__}>"


def function_decorator(
    name: str,
    builder: object,
    *,
    option_map: Mapping[str, str] | None = None,
    defaults: Mapping[str, object] | None = None,
    template: bool = False,
    doc: str | None = None,
) -> Decorator[_R]:
    """A decorator for functions that `builder` builds; with `template`, only once they are specialised.

    It takes the keywords of `option_map`, and `check_well_formed`.
    """
    decorator = Decorator[_R](name, doc)
    registry.register_function(decorator, builder, option_map=option_map, defaults=defaults)
    return registry.register_template(decorator) if template else decorator


def macro_decorator(
    name: str,
    builder: object,
    *,
    returns_value: bool = True,
    late_closure: bool = False,
    doc: str | None = None,
) -> Decorator[Callable[..., object]]:
    """A decorator for macros whose statements `builder` builds. It takes the keyword `hygienic`."""
    decorator = Decorator[Callable[..., object]](name, doc)
    return registry.register_macro(decorator, builder, returns_value=returns_value, late_closure=late_closure)
