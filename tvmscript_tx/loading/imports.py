"""Lets a script import the modules of its own project, apart from the caller's and every other project's."""

from __future__ import annotations

import builtins
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from importlib import import_module
from importlib.machinery import FrozenImporter, ModuleSpec, PathFinder
from pathlib import Path
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any, cast

from tvmscript_tx.builder.positions import SOURCE
from tvmscript_tx.loading.modules import ScriptModule, builtins_of, missing_among, overlay

if TYPE_CHECKING:
    from importlib.abc import Loader

    from tvmscript_tx.loading.placeholders import Placeholder
    from tvmscript_tx.loading.project.config import Config

_PROJECT = "__tx_project__"
_SHADOW = "_script_own_"
"""Prefixes a project's module that is named like one of Python's, which libraries must still get."""

_ACTIVE: ContextVar[Project | None] = ContextVar("project", default=None)
_turn = threading.RLock()


class Project:
    """The modules that one script imports from around itself, which are in `sys.modules` while it runs."""

    def __init__(
        self,
        run: Callable[[ScriptModule, Project], None],
        file: str | None,
        config: Config | None,
        content: bytes = b"",
    ) -> None:
        self._run_module = run
        self.config = config
        self.file = Path(os.path.abspath(file)) if file else None
        self.scripts: list[ScriptModule] = []
        """Every module that has been run for it."""
        self.written: dict[str, bytes] = {}
        """Files that a notebook writes, which stand in for those on disk."""
        self.unsettled: dict[str | ModuleType, Placeholder] = {}
        """The names of files, and the libraries, that something which was not run may have changed."""
        self.is_importing_parents = False
        self.undo = ExitStack()
        """What is put back when the script stops running."""
        self.package, self.folders, self._fallbacks = _locate(self.file, config, content)
        self._modules: dict[str, ModuleType] = {}
        self._hidden: dict[str, ModuleType] | None = None
        self._callers_path = list(sys.path)
        self._main: tuple[ScriptModule, Callable[[], None]] | None = None

    def adopt(self, module: ScriptModule) -> ScriptModule:
        """Make `module` import through this project."""
        self.scripts.append(module)
        vars(module)[_PROJECT] = self
        builtins_of(module)["__import__"] = self._import
        return module

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Run the project's code inside. Afterwards `sys.path` and the modules of its names are as before."""
        if (outer := _ACTIVE.get()) is self:
            yield
            return
        install(self._run_module)
        token = _ACTIVE.set(self)
        self._callers_path = list(sys.path)
        try:
            with self.undo:
                if outer is not None and outer._hidden is not None:
                    self._take_turn()
                yield
        finally:
            _ACTIVE.reset(token)
            if sys.path != self._callers_path:
                self.folders, self._fallbacks = self._search_path()
                sys.path[:] = self._callers_path

    def is_imported_from(self, content: bytes) -> bool:
        """Whether the script is in a package, and `content` may import from that."""
        top = re.escape(self.package.partition(".")[0]).encode()
        pattern = rb"\bfrom[ \t]+\.|\b(from|import)\b.*\b" + top + rb"\b|import_module|__package__"
        return bool(self.package) and re.search(pattern, content) is not None

    def has_unimported(self, name: str) -> bool:
        """Whether `name` is a module of the project that has not been run."""
        top, *below = name.split(".")
        found = None if name in sys.modules else self._find_top(top, None)
        if found is None or not below:
            return found is not None
        folder = found.removesuffix("__init__.py")
        return self._find_in([os.path.join(folder, *below[:-1])], below[-1]) is not None

    def import_as_member(self, module: ScriptModule, run: Callable[[], None]) -> None:
        """Import the script's packages, and `run` it where Python would: they may import it themselves."""
        assert self.file is not None
        stem = self.file.stem.replace(".", "_")
        name = self.package if stem == "__init__" else f"{self.package}.{stem}"
        module.__name__ = name
        self._claim(name.partition(".")[0])
        self._hide(name)
        self._main, self.is_importing_parents = (module, run), True
        try:
            import_module(name)
        finally:
            self._main, self.is_importing_parents = None, False

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> object:
        names = globals or {}
        top = (str(names.get("__package__") or "") if level else name).partition(".")[0]
        is_own = bool(top) and self._find_top(top, names.get("__file__")) is not None
        if not (is_own or top == "importlib" or _owner(sys.modules.get(top))):
            module = builtins.__import__(name, globals, locals, fromlist or (), level)
            shell = names.get("__builtins__", {}).get("get_ipython")
            if top == "IPython" and shell and "get_ipython" in (fromlist or ()):
                return overlay(module, {"get_ipython": shell})
            return module
        with self.activate():
            if top == "importlib":  # Its imports do not come through here.
                for each in [each for each in sys.modules if "." not in each]:
                    if each not in sys.stdlib_module_names and self._find_top(each, None):
                        self._claim(each)
            elif is_own and top in sys.stdlib_module_names and not level:
                self._claim(_SHADOW + top)
                name = _SHADOW + name
            else:
                self._claim(top, names.get("__file__"))
            module = builtins.__import__(name, globals, locals, ("__name__",) if fromlist else (), level)
            missing = missing_among(module, fromlist or ())
            if present := [each for each in fromlist or () if each not in missing]:
                builtins.__import__(name, globals, locals, present, level)
            return overlay(module, dict(missing)) if missing else module

    def _take_turn(self) -> None:
        """`sys.modules` holds one module of each name, so another thread's project is waited for."""
        if self._hidden is not None:
            return
        self.undo.enter_context(_turn)
        self._hidden = {}
        self.undo.callback(self._restore_modules)
        for name, module in list(sys.modules.items()):
            if _owner(module) or name in self._modules:
                self._hide(name)
        sys.modules.update(self._modules)

    def _claim(self, top: str, importer: str | None = None) -> None:
        """Hide the caller's module `top`, unless it is this very file, such as a plugin."""
        self._take_turn()
        theirs, found = sys.modules.get(top), self._find_top(top, importer)
        if theirs is not None and found is not None and _owner(theirs) is not self:
            places = [getattr(theirs, "__file__", None), *getattr(theirs, "__path__", ())]
            if os.path.realpath(found) not in map(os.path.realpath, filter(None, places)):
                self._hide(top)

    def _hide(self, package: str) -> None:
        assert self._hidden is not None
        for name in [name for name in sys.modules if f"{name}.".startswith(f"{package}.")]:
            self._hidden.setdefault(name, sys.modules.pop(name))

    def _restore_modules(self) -> None:
        hidden, self._hidden = self._hidden or {}, None
        own = [name for name, module in list(sys.modules.items()) if _owner(module) is self]
        self._modules = {name: sys.modules.pop(name) for name in own}
        sys.modules.update(hidden)
        for name, module in self._modules.items():
            package, _, last = name.rpartition(".")
            if (members := getattr(sys.modules.get(package), "__dict__", {})).get(last) is module:
                del members[last]  # Of a package that the caller has imported too.
                members.update({last: hidden[name]} if name in hidden else {})

    def _search_path(self) -> tuple[list[str], list[str]]:
        """The folders that come before installed packages and after them, with those added to `sys.path`."""
        is_active = _ACTIVE.get() in (self, None)
        added = [each for each in sys.path if is_active and each not in self._callers_path]
        first = [each for each in added if sys.path.index(each) < len(added)]
        return [*map(os.path.abspath, first), *self.folders], [*self._fallbacks, *map(os.path.abspath, added)]

    def _find_top(self, name: str, importer: str | None) -> str | None:
        """The file or folder of the project's top-level module `name`."""
        name = name.removeprefix(_SHADOW)
        if name == "tvmscript_tx" or name in sys.builtin_module_names or FrozenImporter.find_spec(name):
            return None
        if self.file and name == self.package.partition(".")[0]:
            return self._find_in([str(self.file.parents[self.package.count(".") + 1])], name)
        folders, fallbacks = self._search_path()
        found = self._find_in(folders, name)
        if found and found != importer and not os.path.isdir(found):
            return found
        found = self._find_in(
            [*folders, *fallbacks, *([os.path.dirname(importer)] if importer else [])], name
        )
        if found is None or found == importer or name in sys.stdlib_module_names:
            return None
        # A folder without `__init__.py` gives way to any module; another fallback, to an installed one.
        rivals = [each for each in sys.path if os.path.isdir(found) or _holds_installed_packages(each)]
        rival = PathFinder.find_spec(name, rivals)
        return None if rival and rival.loader else found

    def _find_in(self, folders: Sequence[str], stem: str) -> str | None:
        bases = [os.path.join(folder, stem) for folder in folders]
        files = (base + ending for base in bases for ending in (f"{os.sep}__init__.py", ".py", "_tx.py"))
        found = next((file for file in files if file in self.written or os.path.isfile(file)), None)
        return found or next(filter(os.path.isdir, bases), None)

    def find_spec(self, name: str, path: Sequence[str] | None, importer: str | None) -> ModuleSpec | None:
        top, stem = name.partition(".")[0], name.rpartition(".")[2]
        found = self._find_top(top, importer)
        if path is not None:
            is_beside = importer is not None and os.path.dirname(importer) in path
            found = self._find_in(path, stem) if found or is_beside else None
        if self._main and name == self._main[0].__name__:
            found = str(self.file)
        if found is None:
            return None
        if _ACTIVE.get() is self:
            self._take_turn()
        spec = ModuleSpec(name, cast("Loader", self), origin=found)
        spec.has_location = not os.path.isdir(found)
        if not spec.has_location:
            spec.submodule_search_locations = [found]
        elif os.path.basename(found) == "__init__.py":
            spec.submodule_search_locations = [os.path.dirname(found)]
        return spec

    def create_module(self, spec: ModuleSpec) -> ScriptModule:
        if self._main and spec.name == self._main[0].__name__:
            return self._main[0]
        return self.adopt(ScriptModule(spec.name))

    def exec_module(self, module: ScriptModule) -> None:
        if self._main and module is self._main[0]:
            was_importing, self.is_importing_parents = self.is_importing_parents, False
            self._main[1]()
            self.is_importing_parents = was_importing
        elif "__file__" in vars(module):
            self._run_module(module, self)


def _owner(module: object) -> Project | None:
    """The project that imported `module`."""
    loader = vars(module).get("__loader__") if type(module) is ScriptModule else None
    return loader if isinstance(loader, Project) else None


def _holds_installed_packages(folder: str) -> bool:
    return os.path.basename(folder) in ("site-packages", "dist-packages")


def _locate(file: Path | None, config: Config | None, content: bytes) -> tuple[str, list[str], list[str]]:
    """A script's package, and the folders that it imports from: before installed packages, and after."""
    if file is None:
        return "", [], []
    dots = max(map(len, re.findall(rb"(?m)^[ \t]*from[ \t]+(\.+)", content)), default=0)
    root = file.parent
    parts: list[str] = []
    while file.suffix == ".py" and root.name and "." not in root.name:
        is_package = any((each / "__init__.py").is_file() for each in (root, root.parent))
        if not (is_package or len(parts) < dots):
            break
        parts.insert(0, root.name)
        root = root.parent
    fallbacks = [file.parent, root]
    if config and file.is_relative_to(config.root):
        fallbacks += [config.root, config.root / "src"]
    usable = [str(each) for each in dict.fromkeys(fallbacks) if not _holds_installed_packages(str(each))]
    return ".".join(parts), [] if parts else [str(root)], usable


def _is_import_machinery(frame: FrameType) -> bool:
    return "importlib" in str(frame.f_globals.get("__name__")) or frame.f_globals is globals()


class _Finder:
    """Answers only to an `import` that a script makes, so no other code sees it."""

    run: Callable[[ScriptModule, Project], None]

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and _is_import_machinery(frame):
            frame = frame.f_back
        names = frame.f_globals if frame is not None else {}
        active = _ACTIVE.get()
        if SOURCE not in names:
            if active is None or name.partition(".")[0] != active.package.partition(".")[0]:
                return None
            return active.find_spec(name, path, None)
        file = names.get("__file__")
        # A generated module that Python itself has imported has no project yet.
        project: Project = names.get(_PROJECT) or _Unmanaged(self.run, file, None)
        return project.find_spec(name, path, file and os.path.abspath(file))


class _Unmanaged(Project):
    """Imports for a generated module outside any load. Its modules stay, as Python's do."""

    def adopt(self, module: ScriptModule) -> ScriptModule:
        self.scripts.append(module)
        return module


_FINDER = _Finder()


def install(run: Callable[[ScriptModule, Project], None]) -> None:
    """Make sure that scripts can import the modules of their projects, which `run` runs."""
    _FINDER.run = run
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def _forget_other_threads() -> None:
    global _turn
    _turn = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
