"""Where a plugin's modules come from, and which files it was made from."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from tvmscript_tx import errors

_OBSERVED: ContextVar[tuple[set[str], set[str]] | None] = ContextVar("observed", default=None)


def module_paths(folder: str | Path, name: str) -> list[str]:
    """The files that could hold the module `name` in `folder`."""
    base = os.path.join(folder, *name.split("."))
    return [os.path.join(base, "__init__.py"), f"{base}.py"]


def find_module(folder: str | Path, name: str) -> str | None:
    return next((os.path.realpath(each) for each in module_paths(folder, name) if os.path.isfile(each)), None)


def locate_package(name: str) -> list[str]:
    """Where importing `name` would start: a file, or the folders of a package. Nothing is imported."""
    from importlib.util import find_spec

    try:
        spec = find_spec(name.partition(".")[0])
    except ValueError:
        return []
    if spec is None:
        return []
    places = spec.submodule_search_locations or ([spec.origin] if spec.has_location and spec.origin else [])
    return [os.path.realpath(each) for each in places]


def imported_files() -> dict[str, str]:
    """The file of each imported module, by its name."""
    # A module's own `__getattr__` may answer to any name, or raise anything.
    attributes = {name: getattr(module, "__dict__", {}) for name, module in list(sys.modules.items())}
    return {name: file for name, each in attributes.items() if isinstance(file := each.get("__file__"), str)}


def is_installed(path: str) -> bool:
    """Whether a file is Python's, ours, or a copy that an installer made, and so is no project's."""
    return os.path.abspath(path).startswith(_installation_folders())


@cache
def _installation_folders() -> tuple[str, ...]:
    import site

    packages = [*site.getsitepackages(), site.getusersitepackages(), os.path.dirname(errors.__file__)]
    folders = [os.path.dirname(os.__file__), *filter(os.path.isdir, packages)]
    folders = [folder for folder in folders if folder != sys.prefix]  # Windows lists it.
    return tuple(os.path.join(spell(each), "") for each in folders for spell in (str, os.path.realpath))


@contextmanager
def observe_reads() -> Iterator[tuple[set[str], set[str]]]:
    """Collect the files that are opened and the modules that are looked for, whether or not they exist."""
    _install_audit_hook()
    observed: tuple[set[str], set[str]] = set(), set()
    token = _OBSERVED.set(observed)
    try:
        yield observed
    finally:
        _OBSERVED.reset(token)


@cache
def _install_audit_hook() -> None:
    def record(event: str, arguments: tuple[object, ...]) -> None:
        if event in ("open", "import") and (observed := _OBSERVED.get()):
            files, modules = observed
            match event, arguments:
                case "open", (str() | bytes() | Path() as path, _, int(flags)):
                    if not flags & (os.O_WRONLY | os.O_RDWR):
                        files.add(os.path.abspath(os.fsdecode(path)))
                case "import", (str(name), *_):
                    modules.add(name)

    sys.addaudithook(record)
