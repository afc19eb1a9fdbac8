"""What the protocol lets callers pass to a dialect's hooks, and that no override need know of.

Each hook that builds something takes `span=`, which is `current_span()` while it runs. Those that give a name
also take `name_span=`, the position of the variable, and may be given no `name`. `and_` and `or_` take any
number of operands.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce, update_wrapper, wraps
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from tvmscript_tx.builder.base import Location, with_at_group_
from tvmscript_tx.diagnostics import Span

if TYPE_CHECKING:
    from inspect import Signature

_HOOKS = (
    "function", "arg_", "func_ret_type_", "return_", "resolve_type_var_",
    "set_mutable_var_", "emit_", "assert_", "for_", "while_", "break_", "continue_", "if_", "then_", "else_",
    "eq", "ne", "lt", "le", "gt", "ge",
)  # fmt: skip
_DEFAULT_NAMES = {"bind_": "v", "decl_mutable_var_": "v", "scope_var_query_or_decl_": ""}
"""The hooks that give a name. A variable that exists already stays nameless, to be named later."""
_CO_VARARGS = 0x04


def complete_hooks(dialect: type) -> None:
    """Wrap the hooks that the class `dialect` defines, except any that deals with all that by itself."""
    for name, hook in list(vars(dialect).items()):
        if not isinstance(hook, FunctionType):
            continue
        code = hook.__code__
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        if name in ("and_", "or_") and not code.co_flags & _CO_VARARGS:
            setattr(dialect, name, _fold_operands(hook, empty=name == "and_"))
        elif name in (*_HOOKS, *_DEFAULT_NAMES) and "span" not in parameters:
            setattr(dialect, name, _Hook(hook, _DEFAULT_NAMES.get(name)))


def _fold_operands(pair: Callable[..., object], empty: bool) -> Callable[..., object]:
    @wraps(pair)
    def hook(self: object, *operands: object, span: Location = None) -> object:
        return with_at_group_(span, lambda: reduce(MethodType(pair, self), operands) if operands else empty)

    del hook.__wrapped__  # `inspect` would show the signature of `pair`.
    return hook


class _Hook:
    """A method that also takes positions, as its signature shows."""

    def __init__(self, method: Callable[..., object], default_name: str | None) -> None:
        update_wrapper(self, method)
        self._method, self._default_name = method, default_name

    def __get__(self, dialect: object, owner: type | None = None) -> object:
        return self if dialect is None else MethodType(self, dialect)

    def __call__(self, /, *args: object, span: Location = None, **keywords: Any) -> object:
        name_span = None
        if self._default_name is not None:
            name_span = keywords.pop("name_span", None)
            keywords["name"] = keywords.get("name") or self._default_name
        if span is None and name_span is None:
            return self._method(*args, **keywords)
        result = with_at_group_(span or name_span, lambda: self._method(*args, **keywords))
        if name_span is not None and (locate := getattr(type(result), "locate_name_", None)):
            locate(result, keywords["name"], Span(*name_span))
        return result

    @property
    def __signature__(self) -> Signature:
        from inspect import Parameter, signature

        own = signature(self._method)
        parameters = dict(own.parameters)
        for name in ("span",) if self._default_name is None else ("name", "span", "name_span"):
            annotation = "str | None" if name == "name" else "Location"
            parameters[name] = Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        return own.replace(parameters=sorted(parameters.values(), key=lambda each: each.kind))
