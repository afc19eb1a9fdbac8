"""What code that builds by hand may pass to a dialect's hooks, beyond what generated code does.

Each hook that builds something takes `span=`, which is `current_span()` while it runs. Those that give a name
also take `name_span=`, which is used if there is no `span`, and may be given no `name`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from types import FunctionType

from tvmscript_tx.builder.base import Location, with_at_group_

_HOOKS = (
    "function", "arg_", "func_ret_type_", "return_", "resolve_type_var_",
    "set_mutable_var_", "emit_", "assert_", "for_", "while_", "break_", "continue_", "if_", "then_", "else_",
    "eq", "ne", "lt", "le", "gt", "ge",
)  # fmt: skip
_DEFAULT_NAMES = {"bind_": "v", "decl_mutable_var_": "v", "scope_var_query_or_decl_": ""}
"""The hooks that give a name. A variable that exists already stays nameless, to be named later."""


def accept_positions(dialect: type) -> None:
    """Wrap the hooks that the class `dialect` defines, except any that has a parameter `span` of its own."""
    for name in (*_HOOKS, *_DEFAULT_NAMES):
        hook = vars(dialect).get(name)
        if isinstance(hook, FunctionType) and not _takes_span(hook):
            setattr(
                dialect,
                name,
                _naming(hook, _DEFAULT_NAMES[name]) if name in _DEFAULT_NAMES else _placed(hook),
            )


def _takes_span(hook: FunctionType) -> bool:
    code = hook.__code__
    return "span" in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def _placed(hook: Callable[..., object]) -> Callable[..., object]:
    @wraps(hook)
    def placed(*args: object, span: Location = None, **keywords: object) -> object:
        if span is None:
            return hook(*args, **keywords)
        return with_at_group_(span, lambda: hook(*args, **keywords))

    return placed


def _naming(hook: Callable[..., object], default: str) -> Callable[..., object]:
    @wraps(hook)
    def naming(
        *args: object,
        name: str | None = None,
        span: Location = None,
        name_span: Location = None,
        **keywords: object,
    ) -> object:
        return with_at_group_(span or name_span, lambda: hook(*args, name=name or default, **keywords))

    return naming
