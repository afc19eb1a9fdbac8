"""The assignments whose meaning depends on a value, so that the transpiler leaves it to the builder."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from itertools import islice
from types import ModuleType, SimpleNamespace
from typing import TypeVar

from tvmscript_tx import registry
from tvmscript_tx.builder.base import MISSING, Frame
from tvmscript_tx.builder.containers import note_change
from tvmscript_tx.diagnostics import Mistake

_V = TypeVar("_V")

_SHOWN_EXCESS = 100
"""How far an iterable, which may be endless, is read past the names that there are for it."""


class Assignments(ABC):
    """The hooks that choose among a dialect's own. The abstract ones are described in `Dialect`."""

    scoping: registry.Scoping
    supports_mutable_declarations: bool

    @abstractmethod
    def bind_(self, value: object = MISSING, *, name: str, ty: object = None) -> object: ...
    @abstractmethod
    def scope_var_query_or_decl_(self, value: object, *, name: str) -> object: ...
    @abstractmethod
    def decl_mutable_var_(self, value: object = MISSING, *, name: str, ty: object = None) -> object: ...
    @abstractmethod
    def set_mutable_var_(self, target: object, value: object) -> object: ...
    @abstractmethod
    def is_mutable_(self, value: object) -> bool: ...
    @abstractmethod
    def resolve_type_var_(self, name: str, dtype: object = None) -> object: ...
    @abstractmethod
    def emit_(self, value: object) -> None: ...

    def assign_(
        self,
        value: object,
        *,
        name: str,
        previous: object = MISSING,
        callee: object = None,
        bare: bool = False,
    ) -> object:
        """`name = value`, where `name` stood for `previous`, and `value` came from calling `callee`.

        What the registry says of `callee` comes first; `bare` says that it was given no arguments.
        """
        if callee is not None:
            if bare and (declaration := registry.get_type_var_decl(callee)) is not None:
                return self.resolve_type_var_(name, declaration.dtype)
            if registry.is_direct_call(callee):
                return value
            if registry.is_scope_var_query_or_decl(callee):
                return self.scope_var_query_or_decl_(value, name=name)
            if self.supports_mutable_declarations and registry.is_mutable_var_decl(callee, syntax="call"):
                return self.decl_mutable_var_(value, name=name)
            if registry.is_binding_decl(callee):
                return self.bind_(value, name=name)
        if self.is_mutable_(previous):
            self.set_mutable_var_(previous, value)
            return previous
        return self.bind_(value, name=name)

    def expect_store_(self, previous: object, *, name: str) -> None:
        """Follows an inner block's assignment of `name`, where the outer value is read again."""
        if previous is not MISSING and not self.is_mutable_(previous):
            message = f"this makes a new `{name}` that ends with its block; the outer one keeps its value"
            raise Mistake("lost-assignment", message, self.scoping.lost_assignment_help.format(name=name))

    def declare_(self, value: object = MISSING, *, name: str, ty: object) -> object:
        """`name: ty = value`, where only the registry can tell whether `ty` declares a mutable variable."""
        may_be_mutable = self.supports_mutable_declarations and self.scoping.mutable_annotations
        if may_be_mutable and registry.is_mutable_var_decl(ty, syntax="annotation"):
            return self.decl_mutable_var_(value, name=name, ty=ty)
        return self.bind_(value, name=name, ty=ty)

    def emit_call_(self, value: object, callee: object) -> None:
        """A call of `callee` as a statement."""
        if not registry.is_direct_call(callee):
            self.emit_(value)

    def unpack_(self, value: object, count: int, starred: bool = False) -> tuple[object, ...]:
        """The items of `value` for `count` targets, besides a starred one."""
        if not isinstance(value, Iterable):
            raise Mistake("wrong-count", f"one value is unpacked into {count + starred} names")
        items = tuple(value if starred else islice(value, count + _SHOWN_EXCESS))
        if len(items) < count or (len(items) > count and not starred):
            found = f"more than {count}" if len(items) == count + _SHOWN_EXCESS else len(items)
            raise Mistake("wrong-count", f"{found} values are unpacked into {count} names", "give one each")
        return items

    def each_(self, hook: Callable[..., object], value: object, *names: str) -> tuple[object, ...]:
        """`a, b = value`, with each item passed through `hook`."""
        items = self.unpack_(value, len(names))
        return tuple([hook(item, name=name) for item, name in zip(items, names, strict=True)])

    def as_(self, frame: _V, *names: str) -> _V:
        """`with frame as names`."""
        if isinstance(frame, Frame):
            frame.name_targets(names)
        return frame

    def target_(self, container: _V) -> _V:
        """Return `container`, an item of which is about to be assigned."""
        note_change(container)
        return container

    def setattr_(self, target: object, name: str, value: object) -> None:
        """`target.name = value`, which stores if the attribute is a mutable variable."""
        previous = getattr(target, name, MISSING)
        if self.is_mutable_(previous):
            self.set_mutable_var_(previous, value)
        elif _is_shared(target):
            message = f"`{name}` belongs to a module or to the language, so a script cannot assign it"
            raise Mistake("host-mutation", message, "assign to a name of your own, or to a buffer's element")
        else:
            note_change(target)
            setattr(target, name, value)


def _is_shared(value: object) -> bool:
    """Whether changing `value` would change it for the scripts that this process builds later."""
    modules = [sys.modules.get(each.target.partition(":")[0]) for each in registry.namespaces().values()]
    pending: list[object] = [*dict.fromkeys(filter(None, modules))]
    seen = set()
    while pending:
        for member in vars(pending.pop()).values():
            if member is value and (callable(value) or isinstance(value, SimpleNamespace)):
                return True
            if type(member) is SimpleNamespace and id(member) not in seen:
                seen.add(id(member))
                pending.append(member)
    return isinstance(value, ModuleType)
