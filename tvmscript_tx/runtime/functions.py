"""Functions as TVM programs call and register them: on tensors, where the executor has NumPy arrays."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from tvmscript_tx.diagnostics import nearest
from tvmscript_tx.relax.packed import REGISTERED, register_func
from tvmscript_tx.runtime.tensor import unwrap_arrays, wrap_arrays


class ArgumentError(ValueError, TypeError, RuntimeError):
    """Which of these TVM raises for a wrong argument depends on its version and on the kind of function."""


class PackedFunc:
    """A compiled function, or a registered one, that takes and gives tensors."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.function = function

    def __call__(self, *args: object) -> Any:
        try:
            return wrap_arrays(self.function(*map(unwrap_arrays, args)))
        except (ValueError, TypeError) as error:
            if type(error) not in (ValueError, TypeError):
                raise
            raise ArgumentError(*error.args).with_traceback(error.__traceback__) from error.__cause__

    def bind(self, *args: object) -> Callable[[], object]:
        """The call with its arguments converted once, as it is timed."""
        return partial(self.function, *map(unwrap_arrays, args))

    def __repr__(self) -> str:
        return f"<PackedFunc {getattr(self.function, '__name__', '')}>"


class _Callback:
    """A program's function, as the executor calls it."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.function = function

    def __call__(self, *args: object) -> object:
        return unwrap_arrays(self.function(*map(wrap_arrays, args)))

    def is_orphan(self) -> bool:
        """Whether its file has finished loading. A later file, or that one again, may then take its name."""
        names = getattr(self.function, "__globals__", None)
        return (
            names is not None
            and getattr(sys.modules.get(names.get("__name__")), "__dict__", None) is not names
        )


def register_global_func(
    func_name: str | Callable[..., object], f: Callable[..., object] | None = None, override: bool = False
) -> Any:
    """Let scripts and `get_global_func` reach `f` by name. Without `f`, this is a decorator."""
    if callable(func_name):
        return register_global_func(func_name.__name__, func_name, override)
    if f is None:
        return partial(register_global_func, func_name, override=override)
    if not callable(f):
        raise TypeError(f"only a function can be registered as {func_name!r}, not {f!r}")
    earlier = REGISTERED.get(func_name)
    is_free = isinstance(earlier, _Callback) and earlier.is_orphan()
    register_func(
        func_name, f.function if isinstance(f, PackedFunc) else _Callback(f), override=override or is_free
    )
    return f


def get_global_func(name: str, allow_missing: bool = False) -> Callable[..., Any] | None:
    from tvmscript_tx.runtime.relax.builtins import BUILTINS

    if (found := REGISTERED.get(name) or BUILTINS.get(name)) is not None:
        return PackedFunc(found)
    if allow_missing:
        return None
    guess = nearest(name, [*REGISTERED, *BUILTINS])
    advice = f'did you mean "{guess}"?' if guess else f'define it with `@tvm.register_global_func("{name}")`'
    raise ValueError(f'no global function "{name}" is registered; {advice}')


def remove_global_func(name: str) -> None:
    del REGISTERED[name]


def list_global_func_names() -> list[str]:
    return list(REGISTERED)
