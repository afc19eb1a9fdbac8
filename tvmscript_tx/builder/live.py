"""The live decorators: they read their definition's source, and hand it to the same transpiler."""

from __future__ import annotations

import linecache
import re
from bisect import bisect_left
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from tokenize import TokenError
from types import CodeType, FrameType, FunctionType
from typing import TYPE_CHECKING, NamedTuple

from tvmscript_tx import registry
from tvmscript_tx.builder.base import report
from tvmscript_tx.builder.captures import Globals, is_class_body
from tvmscript_tx.builder.edits import refuse_edited
from tvmscript_tx.builder.failures import diagnose
from tvmscript_tx.builder.positions import SOURCE, Source, shown_name
from tvmscript_tx.diagnostics import Diagnostic, Mistake, ScriptError, Span
from tvmscript_tx.threads import on_fit_thread
from tvmscript_tx.transpiler import files
from tvmscript_tx.transpiler.format import HOOKS
from tvmscript_tx.transpiler.literals import cut_literals
from tvmscript_tx.transpiler.paths import attribute_of
from tvmscript_tx.transpiler.text import Place, Text, normalize_name, without_lone_backslashes

if TYPE_CHECKING:
    from tvmscript_tx.builder.decorators import Decorator


class _Located(NamedTuple):
    """A definition in its file."""

    text: Text
    lines: list[Place]
    header: int
    """Which of `lines` is its header."""


class _Visible(Globals):
    """The globals of a live definition: its own few, then whatever its source can see, as that is now."""

    def __init__(self, function: object, caller: FrameType) -> None:
        super().__init__()
        code = function.__code__ if isinstance(function, FunctionType) else None
        closure = function.__closure__ if isinstance(function, FunctionType) else None
        self._cells = dict(zip(code.co_freevars, closure, strict=True)) if code and closure else {}
        self.closure = self._cells
        self.globals = function.__globals__ if isinstance(function, FunctionType) else caller.f_globals
        self._scopes = [*_enclosing_locals(code, caller), self.globals]

    def __missing__(self, name: str) -> object:
        with suppress(KeyError, ValueError):
            return self._cells[name].cell_contents
        for scope in self._scopes:
            if name in scope:
                return scope[name]
        raise KeyError(name)


def _enclosing_locals(code: CodeType | None, caller: FrameType) -> Iterator[Mapping[str, object]]:
    """The variables of the running functions around the definition, which its annotations may name."""
    frame: FrameType | None = caller
    while frame is not None:
        if code is None or any(each is code for each in frame.f_code.co_consts):
            if frame.f_locals is not frame.f_globals and not is_class_body(frame):
                yield dict(frame.f_locals)
            code = frame.f_code
        frame = frame.f_back


@on_fit_thread
def apply_decorator(decorator: Decorator[object], definition: object, caller: FrameType) -> object:
    """What `definition` becomes under `decorator`, which `caller` is applying."""
    if is_class_body(caller) and _is_module(caller):
        return definition  # The module's decorator reads it, with its siblings.
    visible = _Visible(definition, caller)
    name = getattr(definition, "__name__", "")
    code = definition.__code__ if isinstance(definition, FunctionType) else caller.f_code
    line = caller.f_lineno if code is caller.f_code else code.co_firstlineno
    if getattr(visible.globals.get(SOURCE), "generated", None) is None:
        refuse_edited(definition, caller, visible.globals, _file_text(code, visible.globals), line)
    located = None if hasattr(definition, "__wrapped__") else _locate(code, visible.globals, line, name)
    if located is None:
        raise ScriptError([_unreadable(definition, code.co_filename, line, visible.globals.get(SOURCE))])
    text, source = _cut(located, visible.globals.get(SOURCE))
    is_hygienic = decorator.options.get("hygienic", True) is True
    members = dict(caller.f_locals) if is_class_body(caller) else {}
    translation = files.translate_live(text, decorator, visible, members, is_hygienic=is_hygienic)
    if not translation.code:
        raise ScriptError(translation.errors)
    for warning in () if translation.errors else translation.diagnostics:
        report(warning)
    try:
        generated = compile(translation.code, f"<generated from {text.filename}>", "exec", dont_inherit=True)
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ScriptError(translation.errors or [translation.refusal(error, text.filename)]) from error
    visible.update(zip(files.LIVE_NAMES, (__import__(HOOKS, fromlist=["_"]), decorator), strict=True))
    visible[SOURCE] = positions = Source(text.filename, source, translation.code, translation.origins)
    positions.add_table(1, translation.positions)
    visible["__name__"] = visible.globals.get("__name__")
    positions.note_errors(translation.errors, [text.span(Place(0, len(text.content)))])
    errors = list(translation.errors)
    try:
        exec(generated, visible, ChainMap(members, visible))
    except Exception as error:
        if not errors and not isinstance(error, Mistake):
            raise
        errors += diagnose(error, None)
    if errors:
        raise ScriptError(sorted(errors, key=lambda each: each.span))
    return members[name]


def _unreadable(definition: object, file: str, line: int, source: object) -> Diagnostic:
    """Why `definition`, at a line of a script or of the code generated from `source`, is no script."""
    if isinstance(source, Source) and 0 < line <= len(source.origins):
        file, line = source.file, source.origins[line - 1]
    if name := getattr(definition, "__name__", ""):
        message = f"the source of `{name}` cannot be read, so it cannot be a script"
        help = "decorate a `def` or a `class` in a file or a notebook directly, or pass its text to `parse`"
    else:
        message = (
            f"this decorator takes a `def` or a `class`, not a value of type {type(definition).__name__}"
        )
        help = "give a definition one script decorator, and give its options by keyword"
    return Diagnostic("misplaced", message, Span(file, line, 1, line, 1), help)


@lru_cache(maxsize=4)
def _scan(content: str, filename: str) -> tuple[Text, list[Place]]:
    text = Text(without_lone_backslashes(cut_literals(content)[0]), filename)
    try:
        return text, list(text.logical_lines())
    except (TokenError, SyntaxError):  # It is not what Python ran.
        return text, []


def _file_text(code: CodeType, names: dict[str, object]) -> str:
    linecache.checkcache(code.co_filename)
    return "".join(linecache.getlines(code.co_filename, names)).removeprefix("\ufeff")


def _locate(code: CodeType, names: dict[str, object], line: int, name: str) -> _Located | None:
    """The definition of `name` that starts at `line`, or else the last one before it."""
    source = names.get(SOURCE)
    if isinstance(source, Source) and source.generated is not None:
        content = source.generated
    else:
        content = _file_text(code, names)
    text, lines = _scan(content, code.co_filename)
    index = max(bisect_left(lines, (text.offset_of(line + 1),)) - 1, 0)
    while index < len(lines) - 1 and text[lines[index]].startswith("@"):
        index += 1
    for earlier in range(min(index, len(lines) - 1), -1, -1):
        header = re.match(r"(?:async\s+)?(?:def|class)\s+(\w+)", text[lines[earlier]])
        if header and normalize_name(header[1]) == name:
            return _Located(text, lines, earlier)
    return None


def _cut(located: _Located, source: object) -> tuple[Text, str | None]:
    """A definition without its decorators, at the position that it has in the script; and all the script."""
    text, lines, index = located
    indent = text.indent_at(lines[index].start)
    end = index
    while end + 1 < len(lines) and len(text.indent_at(lines[end + 1].start)) > len(indent):
        end += 1
    content = "if True:\n" * bool(indent) + indent + text[Place(lines[index].start, lines[end].end)] + "\n"
    line = text.line_of(lines[index].start)
    if isinstance(source, Source) and source.origins:  # A loaded file has kept this definition as it was.
        return Text(content, source.file, source.origins[line - 1] - bool(indent)), source.text
    return Text(content, shown_name(text.filename), line - bool(indent)), text.content


def _is_module(body: FrameType) -> bool:
    """Whether the class whose body is running has a module's decorator."""
    code = body.f_code
    located = _locate(code, body.f_globals, code.co_firstlineno, code.co_name)
    if located is None or body.f_back is None:
        return False
    visible = _Visible(None, body.f_back)
    for place in reversed(located.lines[: located.header]):
        if (decorator := re.match(r"@\s*([\w.]+)", located.text[place])) is None:
            return False
        first, *rest = normalize_name(decorator[1]).split(".")
        with suppress(KeyError):
            value = visible[first]
            for part in rest:
                value = attribute_of(value, part)
            if registry.is_module_decorator(value):
                return True
    return False
