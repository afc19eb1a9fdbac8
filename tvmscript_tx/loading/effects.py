"""What a statement could have changed had it run to its end, found from its bytecode and the live objects."""

from __future__ import annotations

import dis
import gc
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum
from functools import lru_cache, partial
from inspect import getattr_static
from numbers import Number
from pathlib import PurePath
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

from tvmscript_tx.builder.positions import SOURCE
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.node import Node
from tvmscript_tx.loading.imports import Project
from tvmscript_tx.loading.modules import Builtins, ScriptModule, builtins_of
from tvmscript_tx.loading.placeholders import Placeholder

_CONSTANTS = (str, bytes, Number, range, slice, type(None), Enum, PurePath, re.Pattern, CodeType, Placeholder)
_FROZEN = (tuple, frozenset, MappingProxyType, MethodType, partial, staticmethod, classmethod, property)
_CONTAINERS = (list, dict, set, CellType)
_WRITING_METHODS = {*dir(list), *dir(dict), *dir(set)} - {
    *dir(tuple),
    *dir(frozenset),
    *dir(MappingProxyType),
}
_REFLECTION = {"globals", "vars", "exec", "eval"}
_WRITING_NAMES = {*_WRITING_METHODS, *_REFLECTION, "setattr", "delattr", "getattr", "next", "__setattr__"}
_FILELESS_PACKAGES = ("builtins", "tvmscript_tx", "math", "typing")
_OPENING_NAMES = {*_REFLECTION, "open", "__import__"}
_READING_PACKAGES = ("builtins", "tvmscript_tx", "numpy", "math", "typing")
_ITEM_STORES = ("STORE_SUBSCR", "DELETE_SUBSCR", "STORE_SLICE")
_ATTRIBUTE_STORES = ("STORE_ATTR", "DELETE_ATTR")
_WRITES = (*_ITEM_STORES, *_ATTRIBUTE_STORES, "STORE_DEREF", "INPLACE_")
_METHODS = (MethodType, BuiltinMethodType)
_SETS_STATE = re.compile(r"(manual_)?seed|set_?state|set_default_\w+|putenv|chdir")
_STATEFUL = tuple(
    f"tvmscript_tx.{module}"
    for module in (
        *("analysis.analyzer", "driver.virtual_machine", "relax.block_builder", "nn"),
        *("runtime.tensor", "tir.schedule"),
    )
)
"""Where the objects of ours are from that a call can change."""
_UNKNOWN = object()


class Effects:
    """An upper bound on what `code` does when it is run with the globals `names`."""

    def __init__(
        self, project: Project, code: CodeType, names: dict[str, Any], earlier: Mapping[str, object]
    ) -> None:
        """`earlier` is what `names` held before a part of `code` ran."""
        self.rebound: list[tuple[Builtins, str]] = []
        """The globals that it, or a function that it reaches, may bind or delete."""
        self.libraries: set[ModuleType] = set()
        """The installed modules whose members it uses."""
        self.changed_libraries: set[ModuleType] = set()
        """Those with a state of their own that it may change, as `random.seed` and `random.random` do."""
        self.texts: set[str] = set()
        """The strings that it holds or reaches, of which some may name files."""
        self.may_open_files = False
        """Whether it has a means to, as most definitions have not."""
        self._project = project
        self._reached: dict[int, object] = {}
        self._written: set[int] = set()
        self._may_write = self._may_write_modules = False
        self._pending: list[object] = []
        self._scan(code, names, {**names, **earlier}, is_top=True)
        self._scan(code, names, names, is_top=True)
        while self._pending:
            if id(value := self._pending.pop()) not in self._reached:
                self._reached[id(value)] = value
                self._visit(value)
        self._changed = {key for key, value in self._reached.items() if self._may_change(value)}

    def stale_names(self, module: ScriptModule) -> list[str]:
        """The globals of `module` that hold something which may have been changed."""
        if not self._changed:
            return []
        is_changed = id(module) in self._changed
        return [
            name
            for name, value in vars(module).items()
            if not name.startswith("__")
            and ((is_changed and not isinstance(value, ModuleType)) or self._holds_changed(value))
        ]

    def _holds_changed(self, root: object) -> bool:
        if issubclass(type(root), ModuleType):  # A script's module answers for its own names.
            members = [] if type(root) is ScriptModule else [root, *vars(root).values()]
            return not self._changed.isdisjoint(map(id, members))
        seen, pending = set(), [root]
        while pending:
            if id(value := pending.pop()) in self._changed:
                return True
            if id(value) not in seen and not issubclass(type(value), ModuleType):
                seen.add(id(value))
                pending += _parts(value)
        return False

    def _visit(self, value: object) -> None:
        self._pending += _parts(value)
        if issubclass(type(value), (str, PurePath)):
            self.texts.add(str(value))
            self.may_open_files |= isinstance(value, PurePath)
        elif type(value) is FunctionType and SOURCE in value.__globals__:
            self._scan(value.__code__, value.__globals__, value.__globals__, is_top=False)
        elif not issubclass(type(value), _FROZEN + _CONSTANTS) and not _is_users(value):
            self.may_open_files |= _package(value) not in _FILELESS_PACKAGES
            is_code = callable(value) or isinstance(value, ModuleType)
            self._may_write |= is_code and _package(value) not in _READING_PACKAGES
            self._may_write |= getattr(value, "__name__", None) in _WRITING_NAMES if is_code else False

    def _scan(
        self, code: CodeType, names: dict[str, Any], values: Mapping[str, object], is_top: bool
    ) -> None:
        steps = instructions_of(code)
        scope = names.get("__builtins__")
        imported = dict(self._imports(steps, names, is_top))
        values = {**values, **imported} if imported else values
        for index, step in enumerate(steps):
            kind, word = step.opname, step.argval if isinstance(step.argval, str) else ""
            is_in_place = kind == "BINARY_OP" and step.argrepr.endswith("=")
            self._may_write |= kind.startswith(_WRITES) or is_in_place or word in _WRITING_NAMES
            self._may_write_modules |= not is_top and (kind in _ITEM_STORES or word.startswith("update"))
            self.may_open_files |= kind == "IMPORT_NAME" or word in _OPENING_NAMES
            if kind == "LOAD_CONST" and word:
                self.texts.add(word)
            elif isinstance(step.argval, CodeType):
                self._scan(step.argval, names, values, is_top=False)
            elif word in (values if kind in ("LOAD_NAME", "LOAD_GLOBAL") else imported) and "LOAD" in kind:
                self._follow(values[word], steps, index + 1)
            elif isinstance(scope, Builtins):
                if kind in ("STORE_GLOBAL", "DELETE_GLOBAL") or (
                    is_top and kind in ("STORE_NAME", "DELETE_NAME")
                ):
                    self.rebound.append((scope, word))
                elif kind in ("LOAD_NAME", "LOAD_GLOBAL") and word in _REFLECTION:
                    self.rebound += [(scope, name) for name in names if not name.startswith("__")]

    def _imports(
        self, steps: Sequence[dis.Instruction], names: Mapping[str, Any], is_top: bool
    ) -> Iterator[tuple[str, object]]:
        """The names that the code's imports would bind, of the modules that have been imported already."""
        module: object = None
        for index, step in enumerate(steps):
            if step.opname == "IMPORT_NAME":
                level, members = steps[index - 2].argval, steps[index - 1].argval
                package = str(names.get("__package__")).rsplit(".", level - 1)[0] if level else ""
                name = ".".join(filter(None, [package, step.argval]))
                module = value = sys.modules.get(name if members else name.partition(".")[0])
                self._may_write |= module is None
                if is_top and any(
                    map(self._project.has_unimported, [name, *(f"{name}.{m}" for m in members or ())])
                ):
                    self._may_write = True  # Its top level could change any other module of the project.
                    self._pending += self._project.scripts[1:]
            elif step.opname == "IMPORT_FROM":
                value = getattr(module, "__dict__", {}).get(step.argval)
            else:
                continue
            if steps[index + 1].opname.startswith("STORE_") and value is not None:
                yield steps[index + 1].argval, value

    def _follow(self, value: object, steps: Sequence[dis.Instruction], index: int) -> None:
        """Of `config.sizes["n"]`, the code gets hold of the item alone."""
        while True:
            step, following = steps[index], steps[min(index + 1, len(steps) - 1)]
            part, is_attribute = _UNKNOWN, step.opname in ("LOAD_ATTR", "LOAD_METHOD")
            if is_attribute:
                part = _plain_attribute(value, step.argval)
            elif step.opname == "LOAD_CONST" and following.opname == "BINARY_SUBSCR":
                part = _plain_item(value, step.argval)
            if part is _UNKNOWN:
                break
            if type(value) is ModuleType and _package(value) != "tvmscript_tx":
                self.libraries.add(value)
                holder = getattr(part, "__self__", value) if type(part) in _METHODS else value
                if _SETS_STATE.fullmatch(step.argval) or not isinstance(
                    holder, (ModuleType, type, type(None))
                ):
                    self.changed_libraries.add(value)
            value, index = part, index + (1 if is_attribute else 2)
        is_stored = step.opname in _ATTRIBUTE_STORES or following.opname in _ITEM_STORES
        if is_stored or (is_attribute and step.argval.startswith("update")):
            self._written.add(id(value))
        if type(value) is ScriptModule and step.opname in _ATTRIBUTE_STORES:
            self.rebound.append((builtins_of(value), step.argval))
        elif not (type(value) is ScriptModule and is_attribute):
            self._pending.append(value)

    def _may_change(self, value: object) -> bool:
        kind = type(value)
        if issubclass(kind, _CONSTANTS) or issubclass(kind, _FROZEN):
            return False
        if id(value) in self._written:
            return True
        if kind is IRModule:  # The one node that can be edited.
            return self._may_write_modules
        if issubclass(kind, Node):
            return False
        if any(str(base.__module__).startswith(_STATEFUL) for base in kind.__mro__):
            return True
        if kind in _CONTAINERS or kind is ScriptModule or (kind is not FunctionType and _is_users(value)):
            return self._may_write
        # Any use may change a library's object, such as an array or an iterator.
        is_dtype = kind.__module__ == "numpy.dtypes"
        return not (
            callable(value) or isinstance(value, ModuleType) or is_dtype or _package(value) == "tvmscript_tx"
        )


@lru_cache(maxsize=1024)
def instructions_of(code: CodeType) -> Sequence[dis.Instruction]:
    return [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]


def _package(value: object) -> str:
    owner = value if callable(value) else type(value)
    name = value.__name__ if isinstance(value, ModuleType) else getattr(owner, "__module__", None)
    return str(name or "builtins").partition(".")[0]


def _is_users(value: object) -> bool:
    """Whether `value` is a function, a class or an instance of a class that a loaded file defines."""
    if type(value) is FunctionType:
        return SOURCE in value.__globals__
    home = (value if isinstance(value, type) else type(value)).__module__
    return home == "__main__" or isinstance(sys.modules.get(home), ScriptModule)


def _parts(value: Any) -> Iterable[object]:
    """The objects that whoever holds `value` can get at, other than through globals."""
    kind = type(value)
    if issubclass(kind, _CONSTANTS):
        return ()
    if issubclass(kind, ModuleType):
        return _public(vars(value)) if kind is ScriptModule else ()
    if kind is FunctionType:
        held = (value.__closure__, value.__defaults__, value.__kwdefaults__, *vars(value).values())
        return held if _is_users(value) else [getattr(value, "__wrapped__", None)]
    if issubclass(kind, type):
        return [*value.__bases__, *_public(vars(value))] if _is_users(value) else ()
    if kind.__module__ == "tvmscript_tx.runtime.tensor":
        return gc.get_referents(value)  # Its array may be another variable's too.
    if issubclass(kind, Node) or str(kind.__module__).startswith("tvmscript_tx."):
        return ()
    base = [value.base] if kind.__module__ == "numpy" and hasattr(value, "base") else []  # Of a view.
    return [*gc.get_referents(value), *base]


def _public(members: Mapping[str, object]) -> Iterator[object]:
    """Methods and data, without what Python and `dataclasses` keep for themselves."""
    is_internal = re.compile(r"__\w+__|_abc_impl").fullmatch
    return (each for name, each in members.items() if not is_internal(name) or type(each) is FunctionType)


def _plain_attribute(owner: object, name: str) -> object:
    """`owner.name`, if reading it runs no code and binds no method."""
    if issubclass(type(owner), ModuleType):
        return vars(owner).get(name, _UNKNOWN)
    if type(owner) is SimpleNamespace and not name.startswith("__"):  # Such as `T.axis`.
        return vars(owner).get(name)
    value = getattr_static(owner, name, _UNKNOWN)
    return _UNKNOWN if hasattr(type(value), "__get__") else value


def _plain_item(container: Any, key: object) -> object:
    try:
        return container[key] if type(container) in (dict, list, tuple) else _UNKNOWN
    except (LookupError, TypeError):
        return _UNKNOWN
