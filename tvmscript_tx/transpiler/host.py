"""What can be known, without running it, of the names that the Python around a script binds."""

from __future__ import annotations

import builtins
from collections.abc import Mapping
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Final, NamedTuple, TypeVar

from tvmscript_tx.registry import ArgsPolicy, get_args_policy
from tvmscript_tx.transpiler.paths import UNKNOWN, attribute_of, resolve_path, split_path

UNBOUND: Final = object()
"""The value of a name that nothing binds."""
PLAIN: Final = object()
"""A value of which the registry is sure to know nothing, nor of its attributes."""

_MODULE_NAMES = ("__file__", "__name__", "__doc__", "__package__", "__spec__", "__builtins__")


class Imported(NamedTuple):
    """A module or one of its attributes, by its dotted path."""

    path: str


class SizeVariable(NamedTuple):
    """A `TypeVar`."""

    name: str


class CallerScoped(NamedTuple):
    """A macro that is not hygienic, with the names that it may take from its caller."""

    names: frozenset[str]


class Policed(NamedTuple):
    """A function of the file whose decorator is a literal `args_policy`."""

    policy: ArgsPolicy
    is_bound: bool = False


class HostClass(NamedTuple):
    """A class of the file, or an instance of one."""

    scope: HostScope
    is_instance: bool = False


class _Binding(NamedTuple):
    offset: int
    value: object
    is_certain: bool


class HostScope:
    """The names of one Python module, function or class."""

    def __init__(self, parent: HostScope | None = None, *, is_class: bool = False) -> None:
        self.parent = parent
        self.is_class = is_class
        self.bindings: dict[str, list[_Binding]] = {}
        self.is_open = False
        """Whether it may have names that were not seen, as after `import *`."""

    def bind(self, name: str, value: object = UNKNOWN, offset: int = 0, is_certain: bool = False) -> None:
        """Record a binding; a certain one is always executed, and once."""
        self.bindings.setdefault(name, []).append(_Binding(offset, value, is_certain))

    def has(self, name: str, offset: int) -> bool:
        """Whether this scope has bound `name` before `offset`."""
        return any(each.offset < offset for each in self.bindings.get(name, ()))

    def own(self, name: str, offset: int | None) -> object:
        """The value of `name` in this scope at `offset`, or at any time if that is None."""
        bindings = self.bindings.get(name)
        if not bindings:
            return UNBOUND
        first = bindings[0].value
        if all(_is_same(each.value, first) for each in bindings):
            return first
        earlier = [each for each in bindings if offset is not None and each.offset < offset]
        return earlier[-1].value if earlier and earlier[-1].is_certain else UNKNOWN

    def lookup(self, name: str, offset: int | None, *, in_body: bool = False) -> object:
        """The value of `name` at `offset`: `UNKNOWN` if only running tells, `UNBOUND` if nothing binds it.

        The body of a function does not see the variables of its class.
        """
        scope: HostScope | None = self
        is_open = False
        while scope is not None:
            is_visible = not scope.is_class or (scope is self and not in_body)
            if is_visible and (value := scope.own(name, offset)) is not UNBOUND:
                return value
            is_open |= scope.is_open
            offset = offset if scope.is_class else None
            scope = scope.parent
        if hasattr(builtins, name) or name in _MODULE_NAMES:
            return Imported(f"builtins.{name}")
        return UNKNOWN if is_open else UNBOUND


class LiveScope(HostScope):
    """Names whose values are at hand, because Python is running the file."""

    def __init__(
        self, values: Mapping[str, object], parent: HostScope | None = None, *, is_class: bool = False
    ) -> None:
        super().__init__(parent, is_class=is_class)
        self._values = values

    def has(self, name: str, offset: int) -> bool:
        return name in self._values

    def own(self, name: str, offset: int | None) -> object:
        try:
            value = self._values[name]
        except KeyError:
            return UNBOUND
        return SizeVariable(value.__name__) if isinstance(value, TypeVar) else value


def _is_same(first: object, second: object) -> bool:
    return first is second or (isinstance(first, (Imported, SizeVariable)) and first == second)


def is_namespace(value: object) -> bool:
    """Whether all the attributes of `value` can be listed, and reading one runs nothing of the script's."""
    return isinstance(value, (ModuleType, SimpleNamespace, type))


def is_dialect(value: object, resolve: Resolver) -> bool:
    """Whether a name's value is the namespace of a dialect, so that whatever that lacks is a mistake."""
    if not isinstance(value, Imported):  # Under a live decorator it is the module itself.
        return type(value) is ModuleType and is_dialect(Imported(value.__name__), resolve)
    if (found := split_path(value.path, None)) is None:
        return False
    is_listed = found[0].letter is not None or found[0].target == found[0].path
    return is_listed and is_namespace(resolve(value))


def attribute(owner: object, name: str) -> object:
    """What is known of `owner.name`."""
    if owner is UNKNOWN or owner is UNBOUND:
        return UNKNOWN
    if owner is PLAIN:
        return PLAIN
    if isinstance(owner, Imported):
        return Imported(f"{owner.path}.{name}")
    if isinstance(owner, HostClass):
        member = owner.scope.own(name, None)
        if isinstance(member, Policed):
            return member._replace(is_bound=owner.is_instance)
        return UNKNOWN if member is UNBOUND else member
    if is_namespace(owner):
        return attribute_of(owner, name)
    if name in getattr(owner, "__dict__", ()):
        return vars(owner)[name]
    return method(type(owner), name)


def method(members: object, name: str) -> object:
    """The method or property `name` of a value whose members are those of `members`."""
    member = attribute_of(members, name)
    if isinstance(member, FunctionType):
        return MethodType(member, members)
    return member if isinstance(member, (property, MethodType)) else UNKNOWN


class Resolver:
    """Turns what is known of a name into the object that the registry can be asked about."""

    def __init__(self, generation: str | None) -> None:
        self.generation = generation
        self._resolved: dict[str, object] = {}

    def __call__(self, value: object) -> object:
        if not isinstance(value, Imported):
            return value
        if value.path not in self._resolved:
            is_builtin = value.path.startswith("builtins.")
            self._resolved[value.path] = PLAIN if is_builtin else resolve_path(value.path, self.generation)
        return self._resolved[value.path]


def policy_of(callee: object) -> Policed | None:
    """The argument policy of a resolved callee, if it has one."""
    if isinstance(callee, Policed):
        return callee
    policy = None if isinstance(callee, tuple) else get_args_policy(callee)
    return None if policy is None else Policed(policy, isinstance(callee, MethodType))


def is_opaque(callee: object) -> bool:
    """Whether the registry must be asked about a resolved callee as the script is built."""
    return callee is UNKNOWN or callee is UNBOUND or isinstance(callee, (Policed, HostClass, property))
