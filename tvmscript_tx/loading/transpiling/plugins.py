"""Loads plugins: the built-in ones, those that installed packages declare, and those that are named."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from tvmscript_tx import registry
from tvmscript_tx.errors import InputError
from tvmscript_tx.loading.project.config import Config
from tvmscript_tx.loading.transpiling import origins
from tvmscript_tx.loading.transpiling.cache import ENVIRONMENT, fingerprint_environment, fingerprint_file

GROUP = "tvmscript_tx.plugins"
BUILT_IN = "tvmscript_tx.dialects.paths"


class Plugin(NamedTuple):
    """A plugin that has been loaded."""

    module: str
    origin: str
    """`built-in`, `entry point of DISTRIBUTION` or `named`."""

    namespaces: tuple[registry.Namespace, ...]
    """The import paths that it registered."""

    is_local: bool = False
    """Whether it was found only by looking in a project's folder."""


_LOADED: dict[str, Plugin] = {}
_INSTALLED: list[tuple[str, str]] = []
_scanned_path: list[str] | None = None

_PROJECT_MODULES: dict[str, str] = {}
"""The file of each module that a plugin brought in, unless it is an installed one."""

_DEPENDENCIES: dict[str, str | None] = {}
"""The fingerprint that each of the plugins' files had when they read it, which an edit does not change."""


def load_plugins(config: Config) -> list[Plugin]:
    """The built-in plugins, the installed ones and those of `config`, but for its `untrusted_plugins`.

    A plugin stays registered for the life of the process. Raises `InputError` for one that fails, and where
    another project's module would stand in for this one's.
    """
    left_out = untrusted_plugins(config)
    plugins = [_load(BUILT_IN, "built-in")]
    plugins += [_load(name, origin) for name, origin in _scan_entry_points() if name not in left_out]
    for name in config.plugins:
        if name not in left_out:
            folders = [os.path.realpath(config.root), *([os.getcwd()] if name in config.requested else [])]
            _require_reachable(name, folders)
            if not config.trusted and origins.locate_package(name):
                folders = []  # An import that an installed plugin only tries must not find a project file.
            require_own_modules(_PROJECT_MODULES, config.root)
            plugins.append(_load(name, "named", folders))
            require_own_modules(_PROJECT_MODULES, config.root)
    return list({plugin.module: plugin for plugin in plugins}.values())


def untrusted_plugins(config: Config) -> list[str]:
    """Those that lie in the folder of a project that is not trusted, unless the caller named them."""
    if config.trusted:
        return []
    root = os.path.realpath(config.root)

    def is_in_project(name: str) -> bool:
        if places := origins.locate_package(name):
            return any(Path(each).is_relative_to(root) and not origins.is_installed(each) for each in places)
        with _search_also([root]):
            return bool(origins.locate_package(name))

    names = dict.fromkeys([*(name for name, _ in _scan_entry_points()), *config.plugins])
    return [name for name in names if name not in config.requested and is_in_project(name)]


def require_own_modules(names: Iterable[str], folder: Path) -> None:
    """Raises `InputError` if `folder` has a module of one of these names, and a plugin brought in another."""
    for name in _PROJECT_MODULES.keys() & set(names):
        if (own := origins.find_module(folder, name)) not in (None, _PROJECT_MODULES[name]):
            raise _stand_in_error(name, f"stand in for {own}")


def plugin_dependencies() -> dict[str, str | None]:
    """The files that the loaded plugins were made from, with their fingerprints."""
    if _DEPENDENCIES:
        _depend_on(_editable_files())  # A plugin may import more as it is used.
    return dict(_DEPENDENCIES)


def require_current_plugins() -> None:
    """Raises `InputError` if a file has changed since a plugin in this process read it."""
    for file, fingerprint in _DEPENDENCIES.items():
        if file != ENVIRONMENT and fingerprint_file(file) != fingerprint:
            raise InputError(f"{file} has changed since a plugin read it; nothing is built until a restart")


def unexpected_namespaces(names: Iterable[str]) -> list[registry.Namespace]:
    """The import paths that no built-in or installed plugin has registered, nor any of `names`."""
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


def _require_reachable(name: str, folders: Sequence[str]) -> None:
    """A plugin that another project has loaded is no substitute for one that this project lacks."""
    if name in _LOADED and _LOADED[name].is_local and name in _PROJECT_MODULES:
        places = (origins.find_module(folder, name) for folder in (*folders, *sys.path))
        if _PROJECT_MODULES[name] not in places:
            raise _stand_in_error(name, "be used by a project that does not have it")


def _stand_in_error(name: str, use: str) -> InputError:
    return InputError(
        f"a plugin has loaded `{name}` from {_PROJECT_MODULES[name]}, which must not {use}; "
        "give each project a process of its own, or rename one of the modules"
    )


def _load(name: str, origin: str, folders: Sequence[str] = ()) -> Plugin:
    if name in _LOADED:
        return _LOADED[name]
    if name == BUILT_IN:
        _LOADED[name] = Plugin(name, origin, import_module(name).REGISTERED)
        return _LOADED[name]
    before = set(registry.namespaces())
    is_local = not origins.locate_package(name)
    try:
        _import_plugin(name, folders)
        if name not in registry.namespaces():
            registry.register_namespace(name)
    except Exception as error:
        named = f"the plugin `{name}`" + (f" ({origin})" if origin != "named" else "")
        raise InputError(f"{named} failed to load: {type(error).__name__}: {error}") from error
    package = name.partition(".")[0]
    # What it registered earlier, if somebody else imported it first, shows by where it points.
    added = [
        entry
        for path, entry in registry.namespaces().items()
        if path not in before or entry.target.replace(":", ".").partition(".")[0] == package
    ]
    _LOADED[name] = Plugin(name, origin, tuple(added), is_local)
    return _LOADED[name]


def _import_plugin(name: str, folders: Sequence[str]) -> None:
    """Import a module, and note what it was made from."""
    package, earlier = name.partition(".")[0], set(sys.modules)
    _DEPENDENCIES.setdefault(ENVIRONMENT, fingerprint_environment())
    try:
        with _search_also(folders), origins.observe_reads() as (opened, sought):
            import_module(name)
    finally:
        files = origins.imported_files()
        own = {each for each in files if each.partition(".")[0] == package}
        for each in own | (files.keys() - earlier):
            if not origins.is_installed(files[each]):
                _PROJECT_MODULES.setdefault(each, os.path.realpath(files[each]))
    missing = sought - sys.modules.keys()
    _depend_on(files[each] for each in own)
    _depend_on(_editable_files())
    _depend_on(path for each in missing for folder in folders for path in origins.module_paths(folder, each))
    _depend_on(path for path in opened if not (origins.is_installed(path) or path.endswith(".pyc")))


def _editable_files() -> list[str]:
    """All of them, for nothing tells which of the modules that were there already a plugin has imported."""
    files = origins.imported_files()
    return [file for name, file in files.items() if name != "__main__" and not origins.is_installed(file)]


def _depend_on(files: Iterable[str]) -> None:
    for file in set(map(os.path.abspath, files)) - _DEPENDENCIES.keys():
        _DEPENDENCIES[file] = fingerprint_file(file)


@contextmanager
def _search_also(folders: Sequence[str]) -> Iterator[None]:
    sys.path += folders
    try:
        yield
    finally:
        for folder in folders:
            del sys.path[len(sys.path) - 1 - sys.path[::-1].index(folder)]


def _scan_entry_points() -> list[tuple[str, str]]:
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
