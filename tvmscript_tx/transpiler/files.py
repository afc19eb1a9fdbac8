"""Translates a whole file, or the one definition that a live decorator was given."""

from __future__ import annotations

import os
import re
import warnings
from ast import PyCF_ALLOW_TOP_LEVEL_AWAIT
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

import libcst as cst

from tvmscript_tx.diagnostics import Diagnostic, ScriptError
from tvmscript_tx.transpiler.definitions import Decoration, translate_definition
from tvmscript_tx.transpiler.format import FORMAT, HEADER, HOOKS, Definition, Translation
from tvmscript_tx.transpiler.host import HostScope, Imported, LiveScope, Resolver
from tvmscript_tx.transpiler.imports import import_as, rewrite_import
from tvmscript_tx.transpiler.nodes import dotted_name, string_value
from tvmscript_tx.transpiler.paths import split_path
from tvmscript_tx.transpiler.prescan import Prescan, is_hygienic, kind_of
from tvmscript_tx.transpiler.resources import on_deep_stack
from tvmscript_tx.transpiler.scopes import Unit, unused
from tvmscript_tx.transpiler.syntax import Syntax, body_of, statements_of
from tvmscript_tx.transpiler.text import Place, Text, normalize_name, quote

LIVE_NAMES = _HOOKS, _DECORATOR = ("__tx_hooks__", "__tx_decorator__")
"""The globals from which a live definition takes `I` and its decorator."""


class _Edit(NamedTuple):
    place: Place
    lines: list[tuple[str, int]]
    """The text that replaces it, line by line, each with its line in the script."""


def translate(
    text: Text,
    *,
    generation: str | None = None,
    spans: bool = True,
    given: Mapping[str, object] | None = None,
    will_compile: bool = False,
) -> Translation:
    """Transpile a file, which may use the names in `given` without binding them.

    A caller that `will_compile` the code learns by itself whether Python refuses it.
    """

    def work() -> Translation:
        syntax = Syntax(text)
        try:
            translation = _File(syntax, generation, spans, given).translate()
        finally:
            del syntax.tree  # Scopes are cyclic, so the collector would otherwise have to trace it first.
        refusals = (
            [] if will_compile and not translation.errors else _python_errors(translation, text.filename)
        )
        return _check(translation, [*translation.diagnostics, *refusals])

    return _run_guarded(text, work)


def translate_live(
    text: Text,
    decorator: object,
    values: Mapping[str, object],
    members: Mapping[str, object],
    *,
    is_hygienic: bool = True,
) -> Translation:
    """Transpile one definition, given without its decorators; if it is indented, after `if True:`.

    `members` are the variables of the plain class that it is in.
    """

    def work() -> Translation:
        syntax = Syntax(text)
        node: cst.CSTNode = syntax.tree.body[0]
        node = body_of(node)[0] if isinstance(node, cst.If) else node
        if not isinstance(node, (cst.FunctionDef, cst.ClassDef)):
            raise text.refusal(
                "misplaced", "only a `def` or a `class` can be a script", None, syntax.lines[0]
            )
        host = LiveScope(members, LiveScope(values), is_class=True) if members else LiveScope(values)
        unit = Unit(syntax, Resolver(None), host, 0, text.identifiers(), _HOOKS)
        decoration = Decoration(decorator, None, _DECORATOR, is_hygienic)
        lines = translate_definition(unit, node, decoration).render("", _HOOKS)
        code = "".join(line + "\n" for line, _ in lines)
        return _check(Translation(code, origins=tuple(origin for _, origin in lines)), unit.diagnostics)

    return _run_guarded(text, work)


def _run_guarded(text: Text, work: Callable[[], Translation]) -> Translation:
    try:
        return on_deep_stack(work)
    except ScriptError as error:
        return Translation("", error.diagnostics)
    except RecursionError:
        refusal = text.refusal("limit-exceeded", "the file is nested too deeply", "flatten it", Place(0, 0))
        return Translation("", refusal.diagnostics)


def _python_errors(translation: Translation, filename: str) -> list[Diagnostic]:
    """What Python refuses and libcst does not, such as an assignment of `__debug__`."""
    if not translation.definitions or (error := _compile_error(translation.code, filename)) is None:
        return []
    start = 1 if isinstance(error, SyntaxError) else _start_of_deep_statement(translation)
    refusal = translation.refusal(error, filename, start)
    for lines in (range(each.span.line, each.span.end_line + 1) for each in translation.definitions):
        if refusal.span.line in lines and any(each.span.line in lines for each in translation.errors):
            return []  # The code for a wrong definition need not be Python.
    return [refusal]


def _compile_error(code: str, filename: str = "") -> Exception | None:
    flags = PyCF_ALLOW_TOP_LEVEL_AWAIT if filename.lower().endswith(".ipynb") else 0
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(code, "<generated>", "exec", flags, dont_inherit=True)
    except (SyntaxError, RecursionError, MemoryError) as error:
        return error
    return None


def _start_of_deep_statement(translation: Translation) -> int:
    """The first line of the top-level statement that is too deep for Python, which does not say where."""
    lines = translation.code.split("\n")
    starts = [start for start, _ in translation.statements]
    for start, end in pairwise(starts):
        if _compile_error("\n".join(lines[start - 1 : end - 1])) is not None:
            return start
    return starts[-1]


def _check(translation: Translation, diagnostics: Iterable[Diagnostic]) -> Translation:
    """`translation` with these findings in order, and without its code if one is an error."""
    translation = translation._replace(diagnostics=tuple(sorted(diagnostics, key=lambda each: each.span)))
    return translation._replace(code="", origins=(), statements=()) if translation.errors else translation


class _File:
    """Replaces a file's script definitions and its imports of TVM. Every other line stays."""

    def __init__(
        self, syntax: Syntax, generation: str | None, spans: bool, given: Mapping[str, object] | None
    ) -> None:
        self._syntax = syntax
        self._text = syntax.text
        self._generation = generation
        self._spans = spans
        self._resolve = Resolver(generation)
        self._given = LiveScope(given) if given else None
        self._prescan = Prescan(syntax, self._resolve, self._given)
        self._code = self._text.code()
        self._hooks = self._name_of_hooks()

    def translate(self) -> Translation:
        """The code, even if it is wrong, with what was found."""
        syntax, text, prescan = self._syntax, self._text, self._prescan
        diagnostics = list(prescan.diagnostics) if prescan.definitions else []
        edits, definitions = [], []
        implied: set[str] = set()
        for node, decorator, value, scope, owner in prescan.definitions:
            place = Place(syntax.place(decorator).start, syntax.end(node))
            unit = Unit(syntax, self._resolve, scope, place.start, text.identifiers(place), self._hooks)
            block = translate_definition(unit, node, Decoration(value, decorator, "", is_hygienic(decorator)))
            indent = text.indent_at(place.start).rpartition("\f")[2]
            lines = block.render(indent, self._hooks if self._spans else None)
            edits.append(_Edit(Place(place.start - len(indent), place.end), lines))
            diagnostics += unit.diagnostics
            implied.update(name for name in unit.host_names if prescan.is_implied(name, scope))
            definitions.append(
                Definition(normalize_name(node.name.value), str(kind_of(value)), text.span(place), owner)
            )
        preamble = self._preamble(implied)
        for statement in prescan.imports:
            if (code := rewrite_import(statement, self._generation, self._hooks)) is not None:
                edits.append(self._import_edit(syntax.place(statement), code, preamble.lines))
        translation = self._assemble([preamble, *edits])
        return translation._replace(definitions=tuple(definitions), diagnostics=tuple(diagnostics))

    def _import_edit(self, place: Place, code: str, preamble: list[tuple[str, int]]) -> _Edit:
        text = self._text
        is_whole_line = not text.indent_at(place.start) and text.content.startswith("\n", place.end)
        if is_whole_line and any(code == line for line, _ in preamble):
            return _Edit(Place(place.start, place.end + 1), [])
        return _Edit(place, [(code, text.line_of(place.start))])

    def _name_of_hooks(self) -> str:
        """`I`, if the file means the same by that or nothing at all."""
        scopes: list[HostScope] = self._prescan.scopes
        values = [binding.value for scope in scopes for binding in scope.bindings.get("I", ())]
        found = [split_path(value.path, None) if isinstance(value, Imported) else None for value in values]
        is_ours = all(each is not None and each[0].target == HOOKS and not each[1] for each in found)
        is_given = self._given is not None and "I" not in self._prescan.implied
        mentions = len(re.findall(r"(?<![\w.])I\b(?!\s*\.)", self._code))
        if is_ours and not is_given and mentions == len(values):
            return "I"
        return unused("I", {"I", *re.findall(r"\w*I\b", self._code)})

    def _preamble(self, implied: set[str]) -> _Edit:
        """The imports that generated code needs, after the docstring and the `__future__` imports."""
        syntax, text = self._syntax, self._text
        source = f", source={quote(os.path.basename(text.filename))}" if self._spans else ""
        package, _, module = HOOKS.rpartition(".")
        lines = [f"from {package} import {module} as {self._hooks}"]
        for name, path in self._prescan.implied.items():
            if name != self._hooks and (name in implied or self._is_implied(name)):
                lines.append(import_as(name, path, self._generation, self._hooks))
        lines.append(f"{self._hooks}.begin_(format={FORMAT}{source})")
        end = 0
        for index, statement in enumerate(syntax.tree.body):
            first = next(statements_of([statement]))
            is_docstring = (
                index == 0 and isinstance(first, cst.Expr) and string_value(first.value) is not None
            )
            if is_docstring or (
                isinstance(first, cst.ImportFrom) and dotted_name(first.module or first) == ["__future__"]
            ):
                end = text.offset_of(text.line_of(syntax.place(statement).end) + 1)
            else:
                break
        before = [""] * bool(end)
        return _Edit(Place(end, end), [(line, text.line_of(end)) for line in (*before, *lines, "")])

    def _is_implied(self, name: str) -> bool:
        """Whether host code uses a namespace or a function without having imported it."""
        is_bound = any(name in scope.bindings for scope in self._prescan.scopes)
        return not is_bound and re.search(rf"(?<![\w.]){re.escape(name)}\s*[.(]", self._code) is not None

    def _assemble(self, edits: list[_Edit]) -> Translation:
        text = self._text
        lines, origins = [*HEADER, ""], [1] * (len(HEADER) + 1)
        starts: list[tuple[int, tuple[str, ...]]] = [(1, ())]
        statements = iter(self._prescan.statements)
        following = next(statements, None)
        position = 0
        end = Place(len(text.content), len(text.content))
        for place, replacement in [*sorted(edits, key=lambda edit: edit.place), _Edit(end, [("", 0)])]:
            first = text.line_of(position)
            # A statement that starts where the preamble is inserted comes after it.
            limit = place.start + (place.start < place.end)
            while following is not None and following[0] < limit:
                starts.append((len(lines) + text.line_of(following[0]) - first, tuple(following[1])))
                following = next(statements, None)
            kept = text.content[position : place.start].split("\n")
            for pieces in (
                [(line, first + index) for index, line in enumerate(kept)],
                replacement or [("", 0)],
            ):
                origins[-1] = origins[-1] if lines[-1].strip() else pieces[0][1] or origins[-1]
                lines[-1] += pieces[0][0]
                lines += [line for line, _ in pieces[1:]]
                origins += [origin for _, origin in pieces[1:]]
            position = place.end
        code = "\n".join(lines).rstrip("\n") + "\n"
        return Translation(code, origins=tuple(origins), statements=tuple(starts))
