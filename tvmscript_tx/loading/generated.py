"""What a generated module calls to say where it came from."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar, overload

from tvmscript_tx.builder import base, definitions, macros
from tvmscript_tx.builder.positions import SOURCE, Source, source_of
from tvmscript_tx.loading import imports
from tvmscript_tx.loading.modules import ScriptModule
from tvmscript_tx.loading.placeholders import raise_caught_use
from tvmscript_tx.transpiler.format import FORMAT

_V = TypeVar("_V")
_P = ParamSpec("_P")


def begin_(*, format: int, source: str | None = None) -> None:
    """Check the calling module's format, and let it import the scripts beside it."""
    names = sys._getframe(1).f_globals
    file = names.get("__file__")
    if format > FORMAT:
        message = f"{file or 'this module'} has format {format}, and this release runs up to {FORMAT}"
        raise ImportError(f"{message}; upgrade tvmscript-tx, or build the script again")
    if SOURCE not in names or names[SOURCE].generated is None:
        beside = os.path.join(os.path.dirname(file), source) if file and source else None
        literals = names[SOURCE].literals if SOURCE in names else ()
        names[SOURCE] = Source(beside if beside and os.path.isfile(beside) else source or "<unknown>")
        names[SOURCE].literals = literals
    imports.install(_import_into)


def positions_(table: str) -> None:
    """Say where in the script each line after this call came from."""
    caller = sys._getframe(1)
    caller.f_globals[SOURCE].add_table(caller.f_lineno + table.count("\n") + 1, table)


@overload
def at_(location: base.Location, value: _V, /) -> _V: ...
@overload
def at_(*, line: int, table: str) -> Callable[[_V], _V]: ...
def at_(location: base.Location = None, value: object = None, /, *, line: int = 0, table: str = "") -> object:
    """Give a value its position, and return it.

    In a module of format 1 it is a decorator, with a definition's `line` in the script and its own table.
    """
    if not table:
        return base.at_(location, value)
    caller = sys._getframe(1)
    if (source := source_of(caller)) is not None:
        source.add_table(source.line_of(caller), table, line)
    return lambda definition: definition


def _refuse_caught_use(hook: Callable[_P, _V]) -> Callable[_P, _V]:
    """`hook`, which starts no definition that could depend on a missing part of TVM."""

    @wraps(hook)
    def checked(*args: _P.args, **keywords: _P.kwargs) -> _V:
        raise_caught_use()
        return hook(*args, **keywords)

    return checked


function_ = _refuse_caught_use(definitions.function_)
module_ = _refuse_caught_use(definitions.module_)
template_ = _refuse_caught_use(definitions.template_)
macro_ = _refuse_caught_use(macros.macro_)


class _Key:
    def __getitem__(self, key: _V) -> _V:
        return key


key_ = _Key()
"""`key_[a:b]` is that slice."""


def _import_into(module: ScriptModule, project: imports.Project) -> None:
    from tvmscript_tx.loading.loader import import_into  # Most generated modules never need the loader.

    import_into(module, project)
