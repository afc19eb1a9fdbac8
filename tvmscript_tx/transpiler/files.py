"""Translates a whole file, or the one definition that a live decorator was given."""

from __future__ import annotations

import os
import re
import warnings
from ast import PyCF_ALLOW_TOP_LEVEL_AWAIT
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from tokenize import TokenError
from typing import NamedTuple

import libcst as cst

from tvmscript_tx.diagnostics import Diagnostic, ScriptError
from tvmscript_tx.transpiler.definitions import Decoration, translate_definition
from tvmscript_tx.transpiler.format import FORMAT, HEADER, HOOKS, Definition, Translation
from tvmscript_tx.transpiler.host import Imported, LiveScope, Resolver
from tvmscript_tx.transpiler.imports import import_as, rewrite_import
from tvmscript_tx.transpiler.nodes import dotted_name, string_value
from tvmscript_tx.transpiler.paths import split_path
from tvmscript_tx.transpiler.prescan import Prescan, is_hygienic, kind_of
from tvmscript_tx.transpiler.resources import on_deep_stack
from tvmscript_tx.transpiler.scopes import Unit, unused
from tvmscript_tx.transpiler.syntax import Syntax, body_of, statements_of
from tvmscript_tx.transpiler.text import Place, Text, is_string, normalize_name, quote, tokens_of
from tvmscript_tx.transpiler.writer import Output, encode_positions

LIVE_NAMES = _HOOKS, _DECORATOR = ("__tx_hooks__", "__tx_decorator__")
"""The globals from which a live definition takes `I` and its decorator."""

_FORMATTING_ON = re.compile(r"#(?=\s*(?:fmt:\s*on|yapf:\s*enable)\b)")


class _Edit(NamedTuple):
    place: Place
    lines: list[Output]
    """The text that replaces it."""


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
        lines = translate_definition(unit, node, decoration).render("")
        translation = Translation(
            "".join(line.text + "\n" for line in lines),
            origins=tuple(line.origin for line in lines),
            positions=" ".join(encode_positions(lines)),
        )
        return _check(translation, unit.diagnostics)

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
    """`translation` with these findings in order. It keeps its code if that can find further errors."""
    translation = translation._replace(diagnostics=tuple(sorted(diagnostics, key=lambda each: each.span)))
    is_fatal = any(each.code in ("syntax-error", "limit-exceeded") for each in translation.errors)
    return translation._replace(code="", origins=(), statements=()) if is_fatal else translation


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
            if self._hooks in unit.fixed_names:
                self._hooks = self._spare_name_of_hooks()
                return self.translate()
            indent = text.indent_at(place.start).rpartition("\f")[2]
            edits.append(_Edit(Place(place.start - len(indent), place.end), block.render(indent)))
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

    def _import_edit(self, place: Place, code: str, preamble: list[Output]) -> _Edit:
        text = self._text
        is_whole_line = not text.indent_at(place.start) and text.content.startswith("\n", place.end)
        if is_whole_line and any(code == line.text for line in preamble):
            return _Edit(Place(place.start, place.end + 1), [])
        return _Edit(place, [Output(code, text.line_of(place.start))])

    def _name_of_hooks(self) -> str:
        """`I`, if the Python around the scripts means the same by that or nothing at all."""
        prescan = self._prescan
        values = [binding.value for scope in prescan.scopes for binding in scope.bindings.get("I", ())]
        imported = [split_path(value.path, None) for value in values if isinstance(value, Imported)]
        is_ours = all(each is not None and each[0].target == HOOKS and not each[1] for each in imported)
        is_given = self._given is not None and "I" not in prescan.implied
        mentions = sum(len(re.findall(r"(?<![\w.])I\b(?!\s*\.)", code)) for code in self._code_near_hooks())
        return "I" if is_ours and not is_given and mentions == len(imported) else self._spare_name_of_hooks()

    def _spare_name_of_hooks(self) -> str:
        return unused("I", {"I", *self._text.identifiers()})

    def _code_near_hooks(self) -> Iterator[str]:
        """The code outside the bodies of scripts, and of the functions in which nothing is generated."""
        syntax, text = self._syntax, self._text
        apart = [found.node for found in self._prescan.definitions]
        owners = {found.owner for found in self._prescan.definitions}
        for node in syntax.tree.body:
            if isinstance(node, cst.FunctionDef) and node.name.value not in owners and not node.decorators:
                words = text.tokens(Place(syntax.start(node), syntax.end(node)))
                apart += [node] * {"import", "global"}.isdisjoint(words)
        position = 0
        for start, end, name in sorted((syntax.place(n).start, syntax.end(n), n.name.value) for n in apart):
            yield f"{text.code(Place(position, start))} {normalize_name(name)}"
            position = end
        yield text.code(Place(position, len(text.content)))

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
        return _Edit(Place(end, end), [Output(line, text.line_of(end)) for line in (*before, *lines, "")])

    def _is_implied(self, name: str) -> bool:
        """Whether host code uses a namespace or a function without having imported it."""
        is_bound = any(name in scope.bindings for scope in self._prescan.scopes)
        return not is_bound and re.search(rf"(?<![\w.]){re.escape(name)}\s*[.(]", self._code) is not None

    def _assemble(self, edits: list[_Edit]) -> Translation:
        text = self._text
        lines = [Output(line, 1) for line in (*HEADER, "")]
        starts: list[tuple[int, tuple[str, ...]]] = []
        statements = iter(self._prescan.statements)
        following = next(statements, None)
        position = begin = 0
        end = Place(len(text.content), len(text.content))
        for place, replacement in [*sorted(edits, key=lambda edit: edit.place), _Edit(end, [])]:
            first = text.line_of(position)
            # A statement that starts where the preamble is inserted comes after it.
            limit = place.start + (place.start < place.end)
            while following is not None and following[0] < limit:
                starts.append((len(lines) + text.line_of(following[0]) - first, tuple(following[1])))
                following = next(statements, None)
            kept = text.content[position : place.start].split("\n")
            _continue(lines, [Output(line, first + index) for index, line in enumerate(kept)])
            _continue(lines, replacement)
            if replacement is edits[0].lines:
                begin = len(lines) - 1
            position = place.end
        if self._spans and (rows := encode_positions(lines[begin:])):
            call = [f'{self._hooks}.positions_("""', *rows, '""")']
            lines[begin:begin] = [Output(line, lines[begin - 1].origin) for line in call]
            starts = [(start + len(call) * (start > begin), names) for start, names in starts]
        code = _keep_formatting_off("\n".join(line.text for line in lines).rstrip("\n") + "\n")
        return Translation(code, origins=tuple(line.origin for line in lines), statements=((1, ()), *starts))


def _continue(lines: list[Output], more: list[Output]) -> None:
    """Add `more`, whose first line continues the last of `lines`."""
    if more:
        last, first = lines[-1], more[0]
        origin = last.origin if last.text.strip() else first.origin
        lines[-1:] = [Output(last.text + first.text, origin, last.span or first.span), *more[1:]]


def _keep_formatting_off(code: str) -> str:
    """Disarm each `# fmt: on` of the script, which would end the header's `# fmt: off`."""
    found = [each.start() for each in _FORMATTING_ON.finditer(code)]
    if not found:
        return code
    with suppress(TokenError, SyntaxError):  # The code for a wrong script need not be Python.
        strings = [Place(start, start + len(token)) for token, start in tokens_of(code) if is_string(token)]
        for offset in reversed(found):
            if not any(start <= offset < end for start, end in strings):
                code = f"{code[:offset]}# in the script:{code[offset + 1 :]}"
    return code
