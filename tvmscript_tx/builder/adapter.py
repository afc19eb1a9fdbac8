"""Stands in for a constructor with expression fields, and deals with sizes that nobody has resolved."""

from __future__ import annotations

from collections.abc import Callable
from functools import update_wrapper
from typing import TYPE_CHECKING, TypeVar

from tvmscript_tx.builder.active import enclosing_function
from tvmscript_tx.diagnostics import ScriptError
from tvmscript_tx.ir.types import MissingType

if TYPE_CHECKING:
    from tvmscript_tx.builder.dialect import Dialect
    from tvmscript_tx.registry import ArgsPolicy


def adapt(constructor: Callable[..., object], policy: ArgsPolicy, *, as_type: bool) -> object:
    """A function, or with `as_type` a class, that calls `constructor` with resolved sizes.

    Outside a function, a call with a string or a `TypeVar` for a size gives `MissingType`.
    """
    fields, dtype, scalar_strings = policy.expression

    def call(*args: object, **keywords: object) -> object:
        positions = [index for index in range(len(args)) if policy.field_at(index) in fields]
        names = [name for name in fields if name in keywords]
        values = [args[index] for index in positions] + [keywords[name] for name in names]
        if not any(_is_unresolved(value, scalar_strings) for value in values):
            return constructor(*args, **keywords)
        if (function := enclosing_function()) is None:
            return MissingType()
        resolved = [
            _resolve(function.dialect, value, dtype, scalar_strings) if index in positions else value
            for index, value in enumerate(args)
        ]
        keywords |= {
            name: _resolve(function.dialect, keywords[name], dtype, scalar_strings) for name in names
        }
        return constructor(*resolved, **keywords)

    def construct(cls: type, /, *args: object, **keywords: object) -> object:
        try:
            return call(*args, **keywords)
        except ScriptError as error:  # In the annotation of a live definition.
            error.__traceback__ = None  # Python then prints only the frames of the user.
            raise

    if not as_type:
        return update_wrapper(call, constructor)
    members = {
        **{name: fact for name, fact in getattr(constructor, "__dict__", {}).items() if "__tvm_" in name},
        "__new__": construct,
        "__class_getitem__": lambda cls, key: call(*key) if isinstance(key, tuple) else call(key),
        "__doc__": constructor.__doc__,
        "__module__": constructor.__module__,
        "__wrapped__": staticmethod(constructor),
        "__signature__": _SignatureOf(constructor),
    }
    return type(getattr(constructor, "__name__", "annotation"), (), members)


class _SignatureOf:
    """A class's `__signature__`, worked out when asked for. From Python 3.13, `inspect` unwraps no class."""

    def __init__(self, constructor: Callable[..., object]) -> None:
        self._constructor = constructor

    def __get__(self, instance: object, owner: type) -> object:
        from inspect import signature

        return signature(self._constructor)


def _is_unresolved(value: object, strings: bool) -> bool:
    if isinstance(value, (tuple, list)):
        return any(type(item) is not int and _is_unresolved(item, True) for item in value)
    return isinstance(value, TypeVar) or (strings and isinstance(value, str))


def _resolve(dialect: Dialect, value: object, dtype: object, strings: bool) -> object:
    if isinstance(value, (tuple, list)):
        items = [_resolve(dialect, item, dtype, True) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, TypeVar):
        return dialect.resolve_type_var_(value.__name__, "int64")
    if not (strings and isinstance(value, str)):
        return value
    if not dialect.scoping.captured_strings:
        raise TypeError(
            f"the string {value!r} was not rewritten as an expression: it must be a literal in the call, "
            "and the callee's argument policy must come from a plugin or a literal decorator in this file"
        )
    code = compile(value.strip(), "<size>", "eval")
    sizes = {name: dialect.resolve_type_var_(name, dtype) for name in code.co_names}
    return eval(code, {"__builtins__": {}}, sizes)
