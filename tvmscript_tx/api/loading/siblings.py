"""Lets a script import the files beside it, transpiling those that are scripts."""

from __future__ import annotations

import os
import re
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.machinery import ModuleSpec, PathFinder
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, cast

from tvmscript_tx.builder.positions import SOURCE

if TYPE_CHECKING:
    from importlib.abc import Loader

    from tvmscript_tx.api.project.config import Config

CONFIG = "__tx_config__"
"""The global in which a loaded script has its settings, for its siblings to share."""

_IMPORTED: ContextVar[list[str] | None] = ContextVar("imported", default=None)
_turn = threading.RLock()


class _Finder:
    """Answers only to an `import` that a script makes, so no other code sees it."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        importer = _importer(sys._getframe(1))
        file = importer.f_globals.get("__file__") if importer and SOURCE in importer.f_globals else None
        package, _, stem = name.rpartition(".")
        if importer is None or not file or name.partition(".")[0] == "tvmscript_tx":
            return None
        home = os.path.dirname(os.path.abspath(file))
        is_ours = isinstance(getattr(sys.modules.get(package), "__loader__", None), _Loader)
        folders = (
            [home] if path is None else [each for each in path if is_ours or os.path.abspath(each) == home]
        )
        for folder in folders:
            base = os.path.join(folder, stem)
            for candidate in _candidates(base):
                if os.path.isfile(candidate) if candidate != base else _is_namespace_package(base, name):
                    return _spec(name, candidate, base, importer.f_globals.get(CONFIG))
        return None


def _candidates(base: str) -> tuple[str, ...]:
    return os.path.join(base, "__init__.py"), f"{base}.py", f"{base}_tx.py", base


def _importer(frame: FrameType | None) -> FrameType | None:
    while frame is not None and "importlib" in str(frame.f_globals.get("__name__")):
        frame = frame.f_back
    return frame


def _is_namespace_package(folder: str, name: str) -> bool:
    """A folder without `__init__.py` counts only if no real package has its name."""
    if not os.path.isdir(folder) or name in sys.stdlib_module_names:
        return False
    installed = None if "." in name else PathFinder.find_spec(name)
    return installed is None or installed.loader is None


def _spec(name: str, file: str, base: str, config: Config | None) -> ModuleSpec:
    spec = ModuleSpec(name, cast("Loader", _Loader(config)), origin=file)
    spec.has_location = file != base
    if os.path.dirname(file) == base or file == base:
        spec.submodule_search_locations = [base]
    return spec


class _Loader:
    def __init__(self, config: Config | None) -> None:
        self._config = config

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        from tvmscript_tx.api.loading.loader import import_into

        if (imported := _IMPORTED.get()) is not None:
            imported.append(module.__name__)
        if getattr(module, "__file__", None):
            import_into(module, self._config)


_FINDER = _Finder()


def install() -> None:
    """Make sure that scripts can import their siblings from now on."""
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


@contextmanager
def forgotten_afterwards() -> Iterator[None]:
    """Hide the siblings that are imported inside from later loads, which may have others of those names."""
    imported: list[str] = []
    token = _IMPORTED.set(imported)
    try:
        yield
    finally:
        _IMPORTED.reset(token)
        for name in imported:
            sys.modules.pop(name, None)


@contextmanager
def kept_apart(filename: str, content: bytes) -> Iterator[None]:
    """Run a script without the siblings of other loads, for `sys.modules` holds one module of each name.

    Those of an enclosing load are hidden, and another thread's load is waited for.
    """
    if not _may_import_siblings(filename, content):
        yield
        return
    with _turn:
        hidden = {name: sys.modules.pop(name) for name in _IMPORTED.get() or () if name in sys.modules}
        try:
            yield
        finally:
            sys.modules.update(hidden)


def _may_import_siblings(filename: str, content: bytes) -> bool:
    """Whether a word on a line with `import` names something beside the file."""
    lines = (line for line in content.replace(b"\\\n", b" ").splitlines() if b"import" in line)
    words = {word for line in lines for word in re.findall(r"\w+", line.decode(errors="replace"))}
    home = os.path.dirname(os.path.abspath(filename))
    return any(os.path.exists(path) for word in words for path in _candidates(os.path.join(home, word)))


def _forget_other_threads() -> None:
    global _turn
    _turn = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
