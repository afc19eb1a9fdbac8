"""The Python functions that scripts call by name. Importing this loads neither NumPy nor the compiler."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import FunctionType, MethodType, SimpleNamespace
from typing import TypeVar, overload

F = TypeVar("F", bound=Callable[..., object])

REGISTERED: dict[str, Callable[..., object]] = {}


@overload
def register_func(name: str, function: F, *, override: bool = False) -> F: ...
@overload
def register_func(name: str, *, override: bool = False) -> Callable[[F], F]: ...
def register_func(name: str, function: F | None = None, *, override: bool = False) -> F | Callable[[F], F]:
    """Let `R.call_packed(name, ...)` and its kin reach `function`; without one, this is a decorator.

    It is given NumPy arrays, numbers, strings, tuples and callables. A name is looked up at each call, and
    can be registered again only with `override`.
    """
    if not isinstance(name, str):
        raise TypeError(
            f'`register_func` takes a name first, as in `@register_func("my.function")`, not {name!r}'
        )

    def register(function: F) -> F:
        if not callable(function):
            raise TypeError(f"only a function can be registered as {name!r}, not {function!r}")
        if not override and REGISTERED.get(name, function) is not function:
            raise ValueError(f"{name!r} is already registered; pass `override=True` to replace it")
        REGISTERED[name] = function
        return function

    return register if function is None else register(function)


def python_members(pyfuncs: Mapping[str, Callable[..., object]]) -> dict[str, Callable[..., object]]:
    """A module's Python functions, ready to call. One that takes `self` finds the others there."""
    owner = SimpleNamespace()
    for name, function in pyfuncs.items():
        code = function.__code__ if isinstance(function, FunctionType) else None
        is_method = code is not None and code.co_varnames[: code.co_argcount][:1] == ("self",)
        setattr(owner, name, MethodType(function, owner) if is_method else function)
    return vars(owner)
