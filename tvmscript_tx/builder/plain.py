"""Runs generated code on a builder that is any object with the protocol's hooks, and no `Dialect`.

Its frames are plain context managers. What generated code needs beyond the protocol is `Dialect`'s own.
"""

from __future__ import annotations

from collections.abc import Callable
from types import TracebackType
from typing import Any

from tvmscript_tx import registry
from tvmscript_tx.builder.base import MISSING, Frame, IRBuilder
from tvmscript_tx.builder.dialect import Dialect
from tvmscript_tx.builder.frames import FunctionFrame, current_function
from tvmscript_tx.builder.host_state import PLAIN_BUILDER
from tvmscript_tx.ir.types import MISSING_TYPE, Type

_VALUE_HOOKS = (
    "arg_", "func_ret_type_", "return_", "bind_", "scope_var_query_or_decl_",
    "set_mutable_var_", "emit_", "assert_", "range_", "break_", "continue_", "setattr_", "call_global_",
    "is_runtime_", "and_", "or_", "not_", "if_then_else_", "eq", "ne", "lt", "le", "gt", "ge",
)  # fmt: skip
_FRAME_HOOKS = ("for_", "while_", "if_", "then_", "else_")


def as_dialect(builder: object) -> Dialect:
    """What generated code calls `X`, for the builder that a decorator was registered with."""
    return builder if isinstance(builder, Dialect) else _PlainDialect(builder)


class _PlainDialect(Dialect):
    def __init__(self, builder: Any) -> None:
        self.builder = builder
        self.scoping = registry.scoping_of(builder)
        self.supports_mutable_declarations = registry.supports_mutable_declarations(builder)
        for name in _VALUE_HOOKS:
            if hook := self._hook(name):
                setattr(self, name, hook)
        for name in _FRAME_HOOKS:
            if hook := self._hook(name):
                setattr(self, name, lambda *args, make=hook, **options: _Block(make(*args, **options)))

    def _hook(self, name: str) -> Callable[..., Any] | None:
        """The builder's hook, with or without a final underscore."""
        stem = name.rstrip("_")
        return getattr(self.builder, f"{stem}_", None) or getattr(self.builder, stem, None)

    def _call(self, hook: str, what: str, /, *args: object, **keywords: object) -> Any:
        if (found := self._hook(hook)) is None:
            raise self.refusal(what)
        return found(*args, **keywords)

    def function(self, *, decl: bool = False, local: bool = False, **options: object) -> FunctionFrame:
        frame = _Function(self, decl=decl, local=local)
        frame.manager = self._call("function", "a function", decl=decl, **options)
        return frame

    def func_name_(self, name: str) -> None:
        super().func_name_(name)
        if hook := self._hook("func_name_"):
            hook(name)

    def resolve_type_var_(self, name: str, dtype: object = None) -> object:
        options = {} if dtype is None else {"dtype": dtype}
        return self._call("resolve_type_var_", "a symbolic size", name, **options)

    def decl_mutable_var_(self, value: object = MISSING, *, name: str, ty: object = None) -> object:
        given, options = () if value is MISSING else (value,), {} if ty is None else {"ty": ty}
        variable = self._call("decl_mutable_var_", "a mutable variable", *given, name=name, **options)
        _mutable_variables().append(variable)
        return variable

    def is_mutable_(self, value: object) -> bool:
        return any(value is each for each in _mutable_variables())

    def check_well_formed_(self, function: object, module: object = None) -> None:
        if hook := self._hook("check_well_formed_"):
            hook(function)


def _mutable_variables() -> list[object]:
    function = current_function()
    return function.mutable_variables if isinstance(function, _Function) else []


class _Managed(Frame):
    """A frame that enters and leaves one of the builder's context managers."""

    manager: Any

    def enter(self) -> object:
        return self.manager.__enter__()

    def __exit__(
        self,
        kind: type[BaseException] | None = None,
        error: BaseException | None = None,
        traceback: TracebackType | None = None,
    ) -> None:
        frames = IRBuilder.current().frames
        for frame in reversed(frames[frames.index(self) :]) if kind else ():
            if isinstance(frame, _Managed):  # They hear of a failure too, so that they can clean up.
                frame.manager.__exit__(kind, error, traceback)
        super().__exit__(kind, error, traceback)


class _Block(_Managed):
    def __init__(self, manager: object) -> None:
        super().__init__()
        self.manager = manager

    def exit(self) -> None:
        self.manager.__exit__(None, None, None)
        self.result = getattr(self.manager, "result", None)


class _Function(_Managed, FunctionFrame):
    def __init__(self, dialect: _PlainDialect, *, decl: bool, local: bool) -> None:
        super().__init__(dialect, decl=decl, local=local)
        self.builder = dialect.builder
        self.mutable_variables: list[object] = []

    def enter(self) -> object:
        entered = super().enter()
        self._token = PLAIN_BUILDER.set(self.builder)
        return entered

    def __exit__(self, *exception: Any) -> None:
        try:
            super().__exit__(*exception)
        finally:
            PLAIN_BUILDER.reset(self._token)

    def signature(self) -> Type:
        return MISSING_TYPE

    def exit(self) -> None:
        self.manager.__exit__(None, None, None)
        super().exit()

    def finish(self) -> object:
        """What the frame gave the `IRBuilder`, or else its `function`, its `result` or the frame itself."""
        builder = IRBuilder.current()
        given, builder.result = builder.result, MISSING
        found = (given, getattr(self.manager, "function", None), getattr(self.manager, "result", None))
        return next((each for each in found if each is not MISSING and each is not None), self.manager)
