"""Finds Python state that changes in code which Python reads once, however often it runs.

A `Snapshot` records each object that the code can reach, and is compared once the code has been read. An
object that the code made is in no snapshot, so it may change. Of a library, only what the code names and
the public state of its objects count: the rest is caches.
"""

from __future__ import annotations

import gc
import os
import sys
import warnings
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property, lru_cache, partial
from io import IOBase
from itertools import chain
from operator import attrgetter, is_, methodcaller
from threading import local
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FrameType,
    FunctionType,
    GeneratorType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any, TypeVar

from tvmscript_tx import registry
from tvmscript_tx.builder.captures import mentioned_names
from tvmscript_tx.builder.positions import SOURCE
from tvmscript_tx.diagnostics import Mistake, Span

_V = TypeVar("_V")

_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range})
_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_ABSENT = object()
CO_GENERATOR = 0x20  # As in `inspect`, which is slow to import.

_READERS: dict[tuple[str, str], Callable[[Any], object]] = {
    ("numpy", "flatiter"): attrgetter("index"),
    # These two, the second behind `re.finditer`, tell nothing at all, so they count as changed.
    ("numpy", "nditer"): lambda _: object(),
    ("_sre", "SRE_Scanner"): lambda _: object(),
    ("_queue", "SimpleQueue"): methodcaller("qsize"),
    ("_hashlib", "HASH"): methodcaller("digest"),
}
"""For the native classes that tell neither `pickle` nor `vars` of their state."""

PLAIN_BUILDER: ContextVar[object] = ContextVar("plain_builder", default=None)
"""A builder that keeps its frames in Python objects of its own. What it can reach may change."""


class Snapshot:
    """The state of all that some code can reach."""

    def __init__(self) -> None:
        self.statements: dict[int, Span | None] = {}
        """By an object's id, a statement that is known to change it."""
        self._records: list[tuple[str, object, Callable[[], list[object]], list[object]]] = []
        self._seen: dict[int, object] = {}
        self._pending: deque[tuple[str, object]] = deque()
        self._names: dict[str, None] = {}
        """The attributes that the code found so far names."""
        self._modules: list[tuple[str, ModuleType, set[str]]] = []
        """Each with the names that have been looked up in it."""
        self._package: object = None
        if (builder := PLAIN_BUILDER.get()) is not None:
            self._follow("", [builder, *getattr(builder, "__dict__", {}).values()])
            self._explore()
            self._records, self._modules = [], []

    @classmethod
    def of_script(cls, frame: FrameType | None) -> Snapshot:
        """What the script that `frame` runs can reach; for a macro, its callers too."""
        snapshot = cls()
        while frame is not None:
            if SOURCE in frame.f_globals:
                snapshot._add_roots(frame.f_code, frame.f_globals, frame.f_locals)
                if frame.f_code.co_flags & CO_GENERATOR:  # A script function.
                    break
            frame = frame.f_back
        snapshot._explore()
        return snapshot

    @classmethod
    def of_thunk(cls, thunk: Callable[[], object]) -> Snapshot:
        """What an operand that waits in a `lambda` can reach."""
        snapshot = cls()
        if isinstance(thunk, FunctionType):
            cells = zip(thunk.__code__.co_freevars, thunk.__closure__ or (), strict=True)
            variables = {name: _cell_state(cell)[0] for name, cell in cells}
            snapshot._add_roots(thunk.__code__, thunk.__globals__, variables)
            snapshot._explore()
        return snapshot

    def check(self, span: Span | None = None) -> None:
        """Raise a `Mistake` if anything has changed, in the loop or the branch at `span`."""
        for name, owner, read, before in self._records:
            if not _is_same(before, read()):
                raise Mistake(
                    "host-mutation",
                    f"the Python state of `{name}` changes inside a loop or a branch, "
                    "which Python reads once, however often it runs",
                    "keep values that change at run time in a buffer, or make the change before the loop "
                    "or the branch; for a cache, use `functools.cache`",
                    self.statements.get(id(owner)) or span,
                )

    def _add_roots(
        self, code: CodeType, names: Mapping[str, object], variables: Mapping[str, object]
    ) -> None:
        self._package = self._package or names.get("__package__")
        self._pending += [each for each in variables.items() if not _is_inert(type(each[1]))]
        mentioned = _names_in(code)
        self._names.update(mentioned)
        if type(names) is dict:  # Most of these names are attributes, and exceptions are slow.
            self._pending += [(name, names[name]) for name in mentioned if name in names]
        else:
            self._pending += zip(mentioned, _look_up(names, mentioned), strict=True)

    def _explore(self) -> None:
        while self._pending:
            while self._pending:
                name, value = self._pending.popleft()
                if not _is_inert(type(value)) and id(value) not in self._seen:
                    self._seen[id(value)] = value
                    self._visit(name, value)
            for name, module, done in self._modules:
                self._visit_module(name, module, [each for each in self._names if each not in done])
                done.update(self._names)

    def _record(self, name: str, owner: object, read: Callable[[], list[object]]) -> None:
        state = read()
        self._records.append((name, owner, read, state))
        self._follow(name, state)

    def _follow(self, name: str, values: Iterable[object]) -> None:
        self._pending += [(name, each) for each in values if type(each) not in _ATOMS]

    def _visit(self, name: str, value: Any) -> None:
        kind = type(value)  # `isinstance` would run a proxy's `__class__`.
        if issubclass(kind, ModuleType):
            if not _is_dialect(vars(value).get("__name__")):
                self._modules.append((name, value, set()))
        elif kind is FunctionType:
            self._visit_function(name, value)
        elif issubclass(kind, MethodType | BuiltinMethodType | MethodWrapperType):
            self._follow(name, [value.__self__, getattr(value, "__func__", None)])
        elif kind in (tuple, frozenset, property, staticmethod, classmethod, partial):
            self._follow(name, gc.get_referents(value))
        elif kind is CellType:
            self._record(name, value, partial(_cell_state, value))
        elif kind is GeneratorType:
            self._record(name, value, partial(_generator_state, value))
            if (frame := value.gi_frame) is not None:
                self._visit_code(name, frame.f_code, frame.f_globals)
                self._follow(name, [it for it in gc.get_referents(value, frame) if isinstance(it, Iterator)])
        elif issubclass(kind, type):
            if not _is_inert(value) and not self._is_library(_file_of(value)):
                self._record(name, value, partial(_class_state, value))
                self._follow(name, value.__bases__)
        else:
            self._record(name, value, partial(_object_state, value, self._is_library(_file_of(kind))))
            self._follow(name, [kind])
            if issubclass(kind, Iterator | Iterable) and not hasattr(kind, "__getitem__"):
                self._follow(name, gc.get_referents(value))  # What an iterator or a view reads from.

    def _visit_function(self, name: str, function: FunctionType) -> None:
        cells = function.__closure__ or ()
        if _is_dialect(function.__globals__.get("__name__")) or self._is_library(
            function.__code__.co_filename
        ):
            # It may wrap one of the user's, as a macro does.
            self._follow(name, [each for cell in cells for each in _cell_state(cell) if callable(each)])
            return
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        self._follow(name, [*cells, *defaults, vars(function)])
        self._visit_code(name, function.__code__, function.__globals__)

    def _visit_code(self, name: str, code: CodeType, names: Mapping[str, object]) -> None:
        if not self._is_library(code.co_filename):
            self._names.update(_names_in(code))
            self._record(name, names, partial(_look_up, names, _names_in(code)))

    def _visit_module(self, name: str, module: ModuleType, attributes: list[str]) -> None:
        members = vars(module)
        if not self._is_library(members.get("__file__")):
            self._record(name, module, partial(_look_up, members, attributes))
            return
        # NumPy imports `numpy.random` when it is first used, which may be in this very loop.
        for each in attributes if "__getattr__" in members else ():
            if each not in members and each in members.get("__all__", ()):
                with suppress(Exception), warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    getattr(module, each)
        self._pending += [(f"{name}.{each}", members[each]) for each in attributes if each in members]

    def _is_library(self, file: str | None) -> bool:
        """Whether `file` is Python's or installed, and is not of the script's own package."""
        if file is None or file.startswith("<frozen"):
            return True
        _, is_installed, path = file.rpartition(f"-packages{os.sep}")
        if is_installed:
            return path.partition(os.sep)[0] != str(self._package).partition(".")[0]
        return file.startswith(_STANDARD_LIBRARY)


def read_once(thunk: Callable[[], _V]) -> _V:
    """The value of an operand that may be evaluated any number of times when its function runs."""
    snapshot = Snapshot.of_thunk(thunk)
    value = thunk()
    snapshot.check()
    return value


def _is_same(before: list[object], after: list[object]) -> bool:
    if len(before) != len(after):
        return False
    return all(map(is_, before, after)) or all(
        old is new or (type(old) is type(new) and type(old) in _ATOMS and repr(old) == repr(new))
        for old, new in zip(before, after, strict=True)
    )


_last_mentioned: tuple[CodeType | None, dict[str, None]] = (None, {})


def _names_in(code: CodeType) -> dict[str, None]:
    """The names in `code`. A long script function asks at each of its loops, so its answer is kept."""
    global _last_mentioned
    known, names = _last_mentioned
    if known is not code:
        names = dict.fromkeys(mentioned_names(code))
        if code.co_flags & CO_GENERATOR:
            _last_mentioned = code, names
    return names


def _is_dialect(module: object) -> bool:
    return str(module).partition(".")[0] == "tvmscript_tx" or module in registry.namespaces()


def _never_changes(kind: type) -> bool:
    """Whether the values of a class never change, or change only as the builder or a log does."""
    modules = [str(each.__module__) for each in kind.__mro__]
    return kind in _ATOMS or kind is object or any(_is_dialect(it) or it == "logging" for it in modules)


_is_inert: Callable[[type], bool] = lru_cache(maxsize=1024)(_never_changes)


def _file_of(kind: type) -> str | None:
    """None for a class of the interpreter's own. A loaded script need not be among the modules."""
    name = str(kind.__module__)
    file: str | None = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    return file or (None if name.partition(".")[0] in sys.stdlib_module_names else "")


# Each state is a flat list, whose numbers and strings are compared by value and the rest by identity.


def _look_up(names: Mapping[str, object], wanted: Iterable[str]) -> list[object]:
    values = []
    for name in wanted:
        try:
            values.append(names[name])  # `get` would pass over `Globals.__missing__`.
        except KeyError:
            values.append(_ABSENT)
    return values


def _cell_state(cell: CellType) -> list[object]:
    try:
        return [cell.cell_contents]
    except ValueError:
        return [_ABSENT]


def _generator_state(generator: GeneratorType[object, object, object]) -> list[object]:
    frame = generator.gi_frame
    return [] if frame is None or generator.gi_running else [frame.f_lasti, *frame.f_locals.values()]


def _class_state(kind: type) -> list[object]:
    # Python keeps caches of its own under names such as `__slotnames__` and `_value2member_map_`.
    members = [(name, each) for name, each in vars(kind).items() if callable(each) or name[-1:] != "_"]
    return list(chain.from_iterable(members))


def _object_state(value: Any, is_library: bool) -> list[object]:
    kind = type(value)
    if issubclass(kind, IOBase):  # Writing what cannot be read back is output, as `print` is.
        with suppress(OSError, ValueError):
            return [value.tell()] if value.readable() and value not in (sys.stdout, sys.stderr) else []
        return []
    state = _contents(value)
    if kind in (list, dict, set):
        return state
    with suppress(AttributeError):
        for name, each in object.__getattribute__(value, "__dict__").items():
            is_private = is_library and str(name).startswith("_") and name != "__wrapped__"
            if not is_private and not isinstance(getattr(kind, str(name), None), cached_property):
                state += name, each
    for base in () if is_library else kind.__mro__:
        for slot in vars(base).values() if "__slots__" in vars(base) else ():
            with suppress(AttributeError):
                state += [slot.__get__(value)] if isinstance(slot, MemberDescriptorType) else []
    return state


def _contents(value: Any) -> list[object]:
    """The state of an object that is not in its attributes."""
    kind = type(value)
    if issubclass(kind, dict):
        return [*value.keys(), *dict.values(value)]
    if issubclass(kind, list | tuple | set | deque):
        return list(value)
    if kind is ContextVar:
        return [value.get(_ABSENT)]
    if kind is type(os.environ) or issubclass(kind, local):
        return _contents(dict(value if kind is type(os.environ) else value.__dict__))
    if reader := _READERS.get((kind.__module__, kind.__name__)):
        return [reader(value)]
    if hasattr(kind, "__array_interface__") and hasattr(kind, "flags"):
        if value.dtype.hasobject:
            return list(value.flat)
        data = value if value.flags.c_contiguous or not value.flags.writeable else value.tobytes()
        return [*value.shape, zlib.crc32(data)] if value.flags.writeable else []
    with suppress(TypeError, ValueError, BufferError), memoryview(value) as memory:
        return [memory.tobytes()]
    # Iterators and random generators tell `pickle` where they are.
    owner = next(each for each in kind.__mro__ if "__reduce__" in vars(each))
    if owner is not object and (issubclass(kind, Iterator) or "random" in owner.__module__):
        with suppress(TypeError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _flatten(value.__reduce__()[1:])
    return [repr(value)] if kind.__module__ == "itertools" else []


def _flatten(value: object) -> list[object]:
    """What `__reduce__` gave, without the containers and the arrays that it made for the purpose."""
    state: list[object] = []
    pending, seen = [value], set()
    while pending:
        item = pending.pop()
        if type(item) not in (tuple, list, dict):
            state += _contents(item) if hasattr(type(item), "__array_interface__") else [item]
        elif id(item) not in seen:
            seen.add(id(item))
            pending += _contents(item)
    return state
