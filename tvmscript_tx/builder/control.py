"""Conditions, which Python decides where it can and the dialect builds where it cannot."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, KeysView, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import SupportsIndex, TypeAlias, cast

from tvmscript_tx.builder.base import MISSING, Conditional, Frame, IRBuilder
from tvmscript_tx.builder.containers import watch_method
from tvmscript_tx.builder.host_state import read_once
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.registry import COMPARISON_HOOKS, Scoping

Thunk: TypeAlias = Callable[[], object]

MAX_MEMBERS = 2_500


class ControlFlow(ABC):
    """The hooks for what Python cannot overload. The abstract ones are described in `Dialect`.

    An `if` statement is flat in generated code, so that an `elif` costs no level of nesting:

        if X.begin_if_(a): ...
        if X.begin_else_() and X.begin_elif_(b): ...
        if X.begin_else_(): ...
        X.end_if_()
    """

    scoping: Scoping

    @abstractmethod
    def is_runtime_(self, value: object) -> bool: ...
    @abstractmethod
    def if_(self, condition: object) -> Frame: ...
    @abstractmethod
    def then_(self) -> Frame: ...
    @abstractmethod
    def else_(self) -> Frame: ...
    @abstractmethod
    def and_(self, left: object, right: object) -> object: ...
    @abstractmethod
    def or_(self, left: object, right: object) -> object: ...
    @abstractmethod
    def not_(self, value: object) -> object: ...
    @abstractmethod
    def if_then_else_(self, condition: object, then: object, otherwise: object) -> object: ...

    def begin_if_(self, condition: object, *, constexpr: bool = False) -> bool:
        """Start an `if` statement; returns whether its first branch is to be read."""
        IRBuilder.current().conditionals.append(Conditional())
        return self.begin_elif_(condition, constexpr=constexpr)

    def begin_elif_(self, condition: object, *, constexpr: bool = False) -> bool:
        """Start a branch that has a condition; returns whether it is to be read."""
        conditional = IRBuilder.current().conditionals[-1]
        if constexpr or (self.scoping.host_conditions and not self.is_runtime_(condition)):
            conditional.decided = bool(self.constexpr_(condition))
            return conditional.decided
        conditional.frames.append(self.if_(condition))
        conditional.frames[-1].__enter__()
        conditional.branch = self.then_()
        conditional.branch.__enter__()
        conditional.branch.watch_host_state()
        return True

    def begin_else_(self) -> bool:
        """End the branch before; returns whether what follows is to be read."""
        conditional = IRBuilder.current().conditionals[-1]
        if conditional.branch is not None:
            conditional.branch.__exit__()
            conditional.branch = None
            otherwise = self.else_()
            otherwise.__enter__()
            otherwise.watch_host_state()
        return not conditional.decided

    def end_if_(self) -> object:
        """End the statement; returns the `result` of its frame."""
        builder = IRBuilder.current()
        builder.last_conditional = conditional = builder.conditionals.pop()
        if not conditional.frames:
            return MISSING
        conditional.frames[0].__exit__()
        return conditional.frames[0].result

    def after_if_(self, inner: object, outer: object = MISSING, *, name: str) -> object:
        """What `name` stands for after the last `if`: its binding in a branch lasts if Python chose that."""
        conditional = IRBuilder.current().last_conditional
        if conditional is None or not conditional.frames:
            return inner
        if inner is not outer and outer is not MISSING:
            raise Mistake(
                "lost-assignment",
                f"this `if` assigns `{name}`, but that makes a new `{name}` that ends with its branch",
                self.scoping.lost_assignment_help.format(name=name),
                conditional.span,
            )
        return outer

    def constexpr_(self, condition: object) -> object:
        """Return `condition`, which must be a Python value."""
        if self.is_runtime_(condition):
            raise Mistake(
                "not-constant", "`constexpr` is given a value that is only known at run time", "remove it"
            )
        return condition

    def all_(self, first: object, *rest: Thunk) -> object:
        """`first and ...`. An operand is not read if Python values before it have decided the result."""
        return self._connect(first, rest, self.and_, decisive=False)

    def any_(self, first: object, *rest: Thunk) -> object:
        """`first or ...`. An operand is not read if Python values before it have decided the result."""
        return self._connect(first, rest, self.or_, decisive=True)

    def _connect(
        self, value: object, rest: tuple[Thunk, ...], join: Callable[..., object], decisive: bool
    ) -> object:
        operands = [value]
        for thunk in rest:
            if not self.is_runtime_(operands[-1]) and bool(operands[-1]) is decisive:
                break
            if self.is_runtime_(operands[0]):
                operands.append(read_once(thunk))
            else:
                operands = [thunk()]
        return join(*operands) if len(operands) > 1 else operands[0]

    def negate_(self, value: object) -> object:
        """`not value`."""
        return self.not_(value) if self.is_runtime_(value) else not value

    def compare_(self, left: object, *chain: str | Thunk) -> object:
        """`left < a <= b`, given as `left, "<", lambda: a, "<=", lambda: b`."""
        result: object = True
        for symbol, thunk in zip(chain[::2], cast(tuple[Thunk, ...], chain[1::2]), strict=True):
            is_open = self.is_runtime_(result)
            if not is_open and not result:
                break
            right = read_once(thunk) if is_open else thunk()
            link, left = self._link(left, str(symbol), right), right
            result = self.and_(result, link) if is_open else link
            if is_open and not self.is_runtime_(link) and not link:
                break
        return result

    def _link(self, left: object, symbol: str, right: object) -> object:
        if symbol in COMPARISON_HOOKS:
            return getattr(self, COMPARISON_HOOKS[symbol])(left, right)
        if symbol in ("is", "is not"):
            return (left is right) == (symbol == "is")
        is_member = self._contains(left, right)
        return is_member if symbol == "in" else self.negate_(is_member)

    def _contains(self, item: object, items: object) -> object:
        """`item in items`. Python would take a run-time `==` for a bool, so it becomes a chain of `or`."""
        if self.is_runtime_(item):
            with suppress(Mistake, TypeError):
                item = operator.index(cast(SupportsIndex, item))  # A constant, such as an extent.
        if not self._needs_comparing(item, items):
            return item in cast(Container[object], items)
        members = list(islice(cast(Iterable[object], items), MAX_MEMBERS + 1))
        if len(members) > MAX_MEMBERS:
            message = f"`in` compares a run-time value with more than {MAX_MEMBERS:,} others"
            raise Mistake("limit-exceeded", message, "compare it with two bounds, or look it up in a buffer")
        if isinstance(items, (set, frozenset)):
            members.sort(key=repr)
        return self.any_(False, *(partial(self._link, item, "==", each) for each in members))

    def _needs_comparing(self, item: object, items: object) -> bool:
        """Whether only the running function can tell if `item` is among `items`."""
        if isinstance(items, (tuple, list, set, frozenset)):
            return self.is_runtime_(item) or any(map(self.is_runtime_, items))
        if isinstance(items, (Mapping, KeysView)) and any(map(self.is_runtime_, items)):
            return False  # A table of the script's own variables finds them by identity.
        return self.is_runtime_(item) and isinstance(items, Iterable) and not self.is_runtime_(items)

    def method_(self, owner: object, name: str, *, local: bool = False) -> Callable[..., object]:
        """`owner.name`, where `owner` may be a Python container. Stored modules may pass `local`."""
        return watch_method(owner, name, self.is_runtime_)

    def choose_(self, condition: object, *rest: Thunk) -> object:
        """`a if condition else b if other else c`, given as `condition` and thunks for `a, other, b, c`.

        A lone thunk is the condition of a `while` that calls Python code, which may change no state either.
        """
        if len(rest) == 1:
            return read_once(rest[0])
        open_choices: list[tuple[object, object]] = []

        def read(thunk: Thunk) -> object:
            return read_once(thunk) if open_choices else thunk()

        for index in range(0, len(rest) - 1, 2):
            if index:
                condition = read(rest[index - 1])
            if self.is_runtime_(condition):
                open_choices.append((condition, read_once(rest[index])))
            elif condition:
                value = read(rest[index])
                break
        else:
            value = read(rest[-1])
        for test, then in reversed(open_choices):
            value = self.if_then_else_(test, then, value)
        return value
