"""Loads plugins: the built-in ones, those that installed packages declare, and those that are named."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import NamedTuple

from tvmscript_tx import registry
from tvmscript_tx.api.errors import InputError

GROUP = "tvmscript_tx.plugins"
BUILT_IN = "tvmscript_tx.dialects.paths"


class Plugin(NamedTuple):
    """A plugin that has been loaded."""

    module: str
    origin: str
    """`built-in`, `entry point of DISTRIBUTION` or `named`."""

    namespaces: tuple[registry.Namespace, ...]
    """The import paths that it registered."""

    files: tuple[str, ...] = ()
    """Its source files."""


_LOADED: dict[str, Plugin] = {}
_INSTALLED: list[tuple[str, str]] = []
_scanned_path: list[str] | None = None


def load_plugins(names: Iterable[str] = (), root: str | os.PathLike[str] | None = None) -> list[Plugin]:
    """The built-in and the installed plugins, then the modules `names`, which may be in `root` or here.

    A plugin stays registered for the life of the process. Raises `InputError` for one that fails.
    """
    plugins = [_load(BUILT_IN, "built-in"), *(_load(*each) for each in _installed())]
    with _searching(root):
        plugins += [_load(name, "named") for name in names]
    return list({plugin.module: plugin for plugin in plugins}.values())


def unexpected_namespaces(names: Iterable[str]) -> list[registry.Namespace]:
    """The registered import paths that `load_plugins(names)` would not have registered."""
    wanted = set(names)
    expected = {
        entry.path
        for plugin in _LOADED.values()
        if plugin.origin != "named" or plugin.module in wanted
        for entry in plugin.namespaces
    }
    if BUILT_IN in sys.modules:
        expected.update(entry.path for entry in _load(BUILT_IN, "built-in").namespaces)
    return [entry for path, entry in registry.namespaces().items() if path not in expected]


def _load(name: str, origin: str) -> Plugin:
    if name in _LOADED:
        return _LOADED[name]
    before = set(registry.namespaces())
    try:
        module = import_module(name)
        if name != BUILT_IN and name not in registry.namespaces():
            registry.register_namespace(name)
    except Exception as error:
        named = f"the plugin `{name}`" + (f" ({origin})" if origin != "named" else "")
        raise InputError(f"{named} failed to load: {type(error).__name__}: {error}") from error
    if name == BUILT_IN:
        _LOADED[name] = Plugin(name, origin, module.REGISTERED)
        return _LOADED[name]
    package = name.partition(".")[0]
    # What it registered earlier, if somebody else imported it first, shows by where it points.
    added = [
        entry
        for path, entry in registry.namespaces().items()
        if path not in before or entry.target.replace(":", ".").partition(".")[0] == package
    ]
    modules = [each for key, each in list(sys.modules.items()) if key.partition(".")[0] == package]
    files = sorted(filter(None, (getattr(each, "__file__", None) for each in modules)))
    _LOADED[name] = Plugin(name, origin, tuple(added), tuple(files))
    return _LOADED[name]


@contextmanager
def _searching(root: str | os.PathLike[str] | None) -> Iterator[None]:
    added = [os.fspath(folder) for folder in (root, "") if folder is not None]  # "" is the working folder.
    sys.path += added
    try:
        yield
    finally:
        for folder in added:
            del sys.path[len(sys.path) - 1 - sys.path[::-1].index(folder)]


def _installed() -> list[tuple[str, str]]:
    """The module and the origin of each entry point, sorted."""
    global _scanned_path
    if _scanned_path != sys.path:
        _INSTALLED.clear()
        if any(map(_declares_plugins, sys.path)):
            from importlib.metadata import entry_points

            found = entry_points(group=GROUP)
            _INSTALLED.extend(
                sorted((e.module, f"entry point of {e.dist.name if e.dist else e.name}") for e in found)
            )
        _scanned_path = list(sys.path)
    return _INSTALLED


def _declares_plugins(folder: str) -> bool:
    """A look that costs a tenth of importing `importlib.metadata`."""
    if os.path.isfile(folder):
        return True  # An archive, which only that module can look into.
    with suppress(OSError):
        for name in os.listdir(folder or "."):
            if name.endswith((".dist-info", ".egg-info")):
                with suppress(OSError), open(os.path.join(folder, name, "entry_points.txt"), "rb") as file:
                    if GROUP.encode() in file.read():
                        return True
    return False
