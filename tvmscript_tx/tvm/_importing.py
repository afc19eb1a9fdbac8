"""Answers `import` for this package's submodules and, once installed, for TVM's packages."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, cast

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.tvm._absent import Absent
from tvmscript_tx.tvm._names import PACKAGE, MissingName

if TYPE_CHECKING:
    from importlib.abc import Loader

ROOTS = {"tvm": PACKAGE, "tvm_ffi": f"{PACKAGE}.ffi", "tvm_tirx": f"{PACKAGE}._tirx"}


class _Aliases:
    """Imports `a.b` as the attribute `b` of `a`, so that a module exists once whatever it is called."""

    def __init__(self, *packages: str) -> None:
        self._packages = packages

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not any(f"{name}.".startswith(f"{package}.") for package in self._packages):
            return None
        return ModuleSpec(name, cast("Loader", self), loader_state=_find_module(name))

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        sys.modules[module.__name__] = module.__spec__.loader_state


def _find_module(name: str) -> ModuleType:
    if name in ROOTS:
        return import_module(ROOTS[name])
    package, _, last = name.rpartition(".")
    parent = sys.modules[package]
    if isinstance(parent, Absent):
        return parent.member_(last)
    try:
        found = getattr(parent, last)
    except MissingName as missing:
        # It has no `name`, or else `from ... import` would put its own message in the place of this one.
        raise ModuleNotFoundError(str(missing)) from None
    except AttributeError:
        found = None
    if not isinstance(found, ModuleType):
        raise ModuleNotFoundError(f"tvmscript-tx has no module `{name}`", name=name)
    return found


def find_name(path: str) -> object:
    """What a dotted name such as `tvm.relax.build` stands for. Raises `Mistake` if we lack it."""
    root, *names = path.split(".")
    value: object = import_module(ROOTS[root])
    for name in names:
        try:
            value = getattr(value, name)
        except AttributeError as error:
            advice = error.advice() if isinstance(error, MissingName) else "run this part with TVM itself"
            raise Mistake("needs-tvm", f"`{path}` is a part of TVM that tvmscript-tx lacks", advice) from None
        if isinstance(value, Absent):
            raise value.failure_()
    return value


_INSTALLED = _Aliases(*ROOTS)
sys.meta_path.append(_Aliases(PACKAGE))  # After Python's own, which find the files.


def install() -> None:
    """Make `import tvm` give this package, in this process. Nothing is written to disk."""
    if _INSTALLED in sys.meta_path:
        return
    if theirs := [root for root in ROOTS if root in sys.modules]:
        raise ImportError(
            f"TVM's own `{theirs[0]}` has been imported already, and a process can have only one; "
            "restart, and load tvmscript_tx first"
        )
    sys.meta_path.insert(0, _INSTALLED)
    import_module("tvm")  # Before a finder that is added later, such as pytest's, can find TVM itself.


def uninstall() -> None:
    if _INSTALLED in sys.meta_path:
        sys.meta_path.remove(_INSTALLED)
        for name in [name for name in sys.modules if name.partition(".")[0] in ROOTS]:
            del sys.modules[name]
