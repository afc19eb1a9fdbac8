"""Runs generated macros, whose statements go into the frames that are open where they are called."""

from __future__ import annotations

import sys
from collections import ChainMap
from collections.abc import Callable, Mapping
from contextvars import ContextVar

from tvmscript_tx import registry
from tvmscript_tx.builder.base import IRBuilder, current_span, require_defined
from tvmscript_tx.builder.captures import freeze
from tvmscript_tx.builder.definitions import all_options, keyword_only, note_built, static_errors
from tvmscript_tx.builder.dialect import Dialect
from tvmscript_tx.builder.frames import Abandoned
from tvmscript_tx.builder.plain import as_dialect
from tvmscript_tx.builder.positions import running_statements
from tvmscript_tx.diagnostics import Mistake

MAX_EXPANSIONS = 25_000

_CALLER: ContextVar[Mapping[str, object]] = ContextVar("caller")
"""The names of the caller of the innermost macro that is being expanded."""
_VISIBLE: ContextVar[Mapping[str, object] | None] = ContextVar("visible", default=None)
"""The caller's names as `seeing_` gave them, for the call that it is making."""


def macro_(
    decorator: object, name: str | None = None, /, **options: object
) -> Callable[[Callable[..., object]], Callable[..., object]]:
    """Makes a macro: a plain function, so that it can be a method too."""
    return _macro(decorator, name, options, local=False)


def local_macro_(
    decorator: object, name: str | None = None, /, **options: object
) -> Callable[[Callable[..., object]], Callable[..., object]]:
    """Makes a macro inside a script, whose names it follows as they are bound anew."""
    return _macro(decorator, name, options, local=True)


def _macro(
    decorator: object, name: str | None, options: Mapping[str, object], *, local: bool
) -> Callable[[Callable[..., object]], Callable[..., object]]:
    info = registry.macro_info(decorator)
    if info is None:
        raise TypeError(f"{decorator!r} is not registered as a macro decorator")

    def define(code: Callable[..., object]) -> Callable[..., object]:
        span = current_span()
        is_wrong = bool(static_errors(code, span))
        is_hygienic = all_options(decorator, options, {"hygienic": None}).get("hygienic", True)
        if is_hygienic:
            code = freeze(code, with_closure=not (local or info.late_closure))
        code.__name__ = code.__qualname__ = name or code.__name__
        _give_builder(code, as_dialect(info.builder))

        def macro(*args: object, **keywords: object) -> object:
            builder = IRBuilder.active()
            if builder is None:
                message = f"`{code.__name__}` is a macro, so only a script can call it"
                raise Mistake("misplaced", message, "call it inside a script function")
            if is_wrong:
                raise Abandoned
            builder.expansions += 1
            if builder.expansions > MAX_EXPANSIONS:
                message = f"this definition calls macros more than {MAX_EXPANSIONS:,} times"
                raise Mistake("limit-exceeded", message, "write a loop, or check that the recursion ends")
            note_built(code, span)
            open_before = len(builder.conditionals)
            tokens = _CALLER.set({} if is_hygienic else _names_of_caller()), _VISIBLE.set(None)
            try:
                result = code(*args, **keywords)
            finally:
                _CALLER.reset(tokens[0])
                _VISIBLE.reset(tokens[1])
            _leave_conditionals(builder, open_before)
            return result

        macro.__name__, macro.__qualname__, macro.__doc__ = code.__name__, code.__name__, code.__doc__
        return macro

    return define


def _give_builder(function: Callable[..., object], builder: object) -> None:
    """Fix a generated macro's last keyword-only parameter, under a name that no keyword of a call can be."""
    code, parameter, hidden = function.__code__, keyword_only(function)[-1], "<builder>"

    def rename(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(hidden if name == parameter else name for name in names)

    function.__code__ = code.replace(
        co_varnames=rename(code.co_varnames), co_cellvars=rename(code.co_cellvars)
    )
    function.__kwdefaults__ = {**(function.__kwdefaults__ or {}), hidden: builder}


def _leave_conditionals(builder: IRBuilder, count: int) -> None:
    """End the `if` statements that a `return` has jumped out of."""
    while len(builder.conditionals) > count:
        conditional = builder.conditionals.pop()
        if conditional.frames:
            message = "a macro cannot return from a branch that is chosen at run time"
            help = "write `a if condition else b`, or store the result and return after the `if`"
            raise Mistake("misplaced", message, help, conditional.span)


def _names_of_caller() -> Mapping[str, object]:
    frame = next((frame for frame, _ in running_statements(sys._getframe(2))), sys._getframe(2))
    visible = _VISIBLE.get()
    outer = dict(_CALLER.get({}))
    names = dict(frame.f_locals if visible is None else visible)
    for name in "XI" if visible is None else ():  # The transpiler respells a variable that would hide these.
        if f"{name}_" in names and (name not in names or isinstance(names[name], Dialect)):
            names[name] = names[f"{name}_"]
    return ChainMap(names, outer, frame.f_globals)


def seeing_(macro: Callable[..., object], names: Mapping[str, object]) -> Callable[..., object]:
    """`macro`, which is not hygienic, with `names` as those of its caller."""

    def call(*args: object, **keywords: object) -> object:
        token = _VISIBLE.set(names)
        try:
            return macro(*args, **keywords)
        finally:
            _VISIBLE.reset(token)

    return call


def from_caller_(name: str, own: Callable[[], object]) -> object:
    """What `name` means to the caller of a macro that is not hygienic; otherwise, to the macro."""
    names = _CALLER.get()
    return require_defined(names[name], name) if name in names else own()
