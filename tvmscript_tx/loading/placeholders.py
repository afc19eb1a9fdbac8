"""Stand-ins for what a file cannot have without TVM. Each use of one is recorded, so no `except` hides it."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache, partial
from opcode import opname
from types import FrameType, ModuleType
from typing import NoReturn

import tvmscript_tx.dialects.paths  # noqa: F401 - Registers the paths that are ours.
from tvmscript_tx import registry
from tvmscript_tx.builder.positions import SOURCE, source_of
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.transpiler.paths import UNKNOWN, resolve_path, split_path

NEEDS_TVM = "needs-tvm"
ADVICE = "run this part with TVM itself"

_USES = (
    "call getitem setitem delitem setattr delattr iter next len contains bool int float complex index round "
    "enter exit await mro_entries instancecheck subclasscheck fspath neg pos invert abs lt le gt ge format"
)
_OPERATORS = "add sub mul truediv floordiv mod divmod pow matmul lshift rshift and xor"
# `typing`, pytest and debuggers ask these of any object, so only a script's own question counts.
_QUESTIONS = "eq ne hash repr str dir"

_USES_IN_THREADS = "__tx_uses__"  # A thread that a script starts does not inherit its context.
_RECORDED: ContextVar[list[Exception] | None] = ContextVar("uses", default=None)
_LAST_USE: ContextVar[tuple[Exception, FrameType] | None] = ContextVar("last_use", default=None)


def lack(what: str) -> Mistake:
    return Mistake(NEEDS_TVM, f"{what} is a part of TVM that tvmscript-tx lacks", ADVICE)


class Placeholder:
    """A value that raises `failure()` when it is used. Only annotations may be made of it."""

    def __init__(self, failure: Callable[[], Exception]) -> None:
        vars(self)["_tx_failure"] = failure

    def __getattr__(self, name: str) -> object:
        if name.startswith("__") and not _is_script(sys._getframe(1)):
            raise AttributeError(name)
        use(self)

    def __or__(self, other: object) -> Placeholder:
        return self

    __ror__ = __or__


def use(value: Placeholder, *operands: object, **keywords: object) -> NoReturn:
    """Raise the error that `value` stands for."""
    raise record(vars(value)["_tx_failure"]())


def _question(answer: Callable[..., object]) -> Callable[..., object]:
    def ask(self: Placeholder, *operands: object) -> object:
        return use(self) if _is_script(sys._getframe(1)) else answer(self, *operands)

    return ask


for _name in (*_USES.split(), *_OPERATORS.split(), *(f"r{each}" for each in _OPERATORS.split())):
    setattr(Placeholder, f"__{_name}__", use)
for _name in _QUESTIONS.split():
    setattr(Placeholder, f"__{_name}__", _question(getattr(object, f"__{_name}__")))


class _TVMName(Placeholder):
    """A dotted name of TVM's. Its attributes are ours where we have them."""

    __class__ = property(_question(type))  # `isinstance` asks for it.

    def __init__(self, path: str, generation: str | None, why: Mistake) -> None:
        super().__init__(partial(Mistake, why.code, why.message, why.help))
        vars(self).update(_tx_path=path, _tx_generation=generation)

    def __getattr__(self, name: str) -> object:
        caller = sys._getframe(1)
        if name.startswith("__") and not _is_script(caller):
            raise AttributeError(name)
        value = _resolve(f"{vars(self)['_tx_path']}.{name}", vars(self)["_tx_generation"])
        if is_missing(value) and not _may_be_annotation(caller):
            use(value)  # type: ignore[arg-type]
        return value


class _TVMPackage(_TVMName):
    """A package of TVM's of which we have some names, so it is sure to exist."""


def is_missing(value: object) -> bool:
    """Whether `value` is a placeholder that has nothing of ours in it."""
    return type(value) in (Placeholder, _TVMName)


def import_(path: str, *, generation: str | None = None) -> object:
    """What the dotted name `path` of TVM's stands for: something of ours, or a placeholder.

    A path that ends in `.*` binds the module's names among the caller's globals.
    """
    caller = sys._getframe(1)
    if path.endswith(".*"):
        package = path.removesuffix(".*")
        with suppress(Mistake):  # Of a module that we lack, no name is known.
            names = getattr(_find_name(package), "__all__", ())
            caller.f_globals.update({name: _resolve(f"{package}.{name}", generation) for name in names})
        return None
    value = _resolve(path, generation)
    if is_missing(value) and is_in_try(caller):
        record(vars(value)["_tx_failure"]())  # The file asks whether TVM has it, which we cannot tell.
    return value


def _resolve(path: str, generation: str | None) -> object:
    """The same names as `import tvm` gives under `exec`, but `generation` can choose another `T`."""
    found = split_path(path, generation)
    if found is not None and (found[0].letter or not found[0].target.startswith("tvmscript_tx")):
        value = resolve_path(path, generation)
        return _TVMName(path, generation, lack(f"`{path}`")) if value is UNKNOWN else value
    try:
        value = _find_name(path)
    except Mistake as mistake:
        is_extended = any(each.startswith(f"{path}.") for each in registry.namespaces())  # By a plugin.
        return (_TVMPackage if is_extended else _TVMName)(path, generation, mistake)
    return (
        _TVMPackage(path, generation, lack(f"this use of `{path}`"))
        if isinstance(value, ModuleType)
        else value
    )


def _find_name(path: str) -> object:
    from tvmscript_tx.tvm._importing import find_name

    return find_name(path)


def _is_script(frame: FrameType) -> bool:
    return SOURCE in frame.f_globals


def _may_be_annotation(frame: FrameType) -> bool:
    """`load` postpones annotations, but Python evaluates those of a generated module that it imports."""
    is_loaded = type(frame.f_builtins) is not dict
    is_dot = opname[frame.f_code.co_code[frame.f_lasti]].startswith("LOAD_")
    return is_dot and not is_loaded and not is_in_try(frame)


def is_in_try(frame: FrameType) -> bool:
    """Whether a script's frame is running the body of a `try` that has handlers."""
    import linecache

    if (source := source_of(frame)) is None:
        return False
    code = source.generated or "".join(linecache.getlines(frame.f_code.co_filename))
    return any(frame.f_lineno in lines for lines in _try_bodies(code))


@lru_cache(maxsize=8)
def _try_bodies(code: str) -> list[range]:
    import ast

    nodes = ast.walk(ast.parse(code)) if re.search(r"\b(except|suppress)\b", code) else ()
    return [
        range(node.lineno, (node.body[-1].end_lineno or 0) + 1)
        for node in nodes
        if (isinstance(node, ast.Try) and node.handlers)
        or (isinstance(node, ast.With) and "suppress(" in ast.unparse(node.items[0]))
    ]


def script_frames() -> list[FrameType]:
    """The frames of scripts on the stack, from the innermost."""
    frames = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        frames += [frame] * _is_script(frame)
        frame = frame.f_back
    return frames


def record(error: Exception) -> Exception:
    """Note that the running code needs what is missing, whatever it goes on to do with `error`."""
    if (uses := _RECORDED.get()) is not None:
        uses.append(error)
    elif frames := script_frames():
        _LAST_USE.set((error, frames[-1]))
        frames[-1].f_globals.get(_USES_IN_THREADS, []).append(error)
    return error


@contextmanager
def record_uses(names: dict[str, object]) -> Iterator[list[Exception]]:
    """Gather the errors of the placeholders that code with the globals `names` uses inside, caught or not."""
    uses: list[Exception] = []
    names[_USES_IN_THREADS] = uses
    token = _RECORDED.set(uses)
    try:
        yield uses
    finally:
        _RECORDED.reset(token)
        names.pop(_USES_IN_THREADS, None)


def raise_caught_use() -> None:
    """Outside a load, stop a call that has caught a placeholder's error from building a definition."""
    if (last := _LAST_USE.get()) is not None:
        if last[1] in script_frames():
            raise last[0]
        _LAST_USE.set(None)


def _is_member(name: str | None, module: object) -> bool:
    return isinstance(module, IRModule) and name is not None and name in module


def foreign_use(error: Exception) -> str | None:
    """What was asked of an object of ours that only TVM's might offer, if that is why `error` was raised."""
    if isinstance(error, AttributeError) and type(error.obj).__module__.startswith("tvmscript_tx."):
        is_scripts_own = isinstance(error.obj, ModuleType) or _is_member(error.name, error.obj)
        return None if is_scripts_own else f"`{type(error.obj).__name__}.{error.name}`"
    if isinstance(error, TypeError) and re.match(r"Node\.script\(\) got an unexpected keyword", str(error)):
        return "this option of `script`"
    return None
