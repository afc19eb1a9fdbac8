"""Parses a script with libcst, within limits that it survives, and places each statement in the text."""

from __future__ import annotations

import ast
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from tokenize import TokenError
from typing import TypeAlias

import libcst as cst

from tvmscript_tx.diagnostics import Diagnostic, ScriptError
from tvmscript_tx.transpiler.foreign_syntax import with_advice
from tvmscript_tx.transpiler.literals import MARK
from tvmscript_tx.transpiler.repeats import parse_with_shared_calls
from tvmscript_tx.transpiler.text import Place, Text, is_string

MAX_LINES = 300_000
"""In one file, where a `;` counts as a line. The shortest statement costs four kilobytes."""
MAX_OPERATORS = 20_000
"""In one statement. The parser recurses on each, and dies when its stack ends."""
MAX_BRANCHES = 2_500
"""In one `if` statement, or operators in one chain: CPython's compiler gives up near 3,000."""

_SIGN = re.compile(r"[-+*/%@&|^~<>.,()\[\]{}]|[=!]=|\b(?:and|or|not|in|is|if|lambda|await|for)\b")
_FORMATTED = re.compile(r"(?:[ft]r?|r[ft])['\"]", re.IGNORECASE)

Clause: TypeAlias = (
    "cst.BaseCompoundStatement | cst.Else | cst.ExceptHandler | cst.ExceptStarHandler | cst.Finally"
    " | cst.MatchCase"
)


class Syntax:
    """A parsed script. Raises `ScriptError` if the text is not Python or is beyond the limits."""

    def __init__(self, text: Text) -> None:
        self.text = text
        _check_size(text)
        try:
            self.lines = list(text.logical_lines())
        except (TokenError, SyntaxError) as error:
            raise _syntax_error(text, error) from None
        _check_limits(text, self.lines)
        _check_strings(text, self.lines)
        self.tree = _parse(text)
        self._places: dict[int, Place] = {}
        self._ends: dict[int, int] = {}
        self._remaining = iter(self.lines)
        self._last = Place(0, 0)
        self._place_all(self.tree.body)

    def place(self, node: cst.CSTNode) -> Place:
        """Where a small statement, a line of them or a decorator is; for a clause, its header."""
        return self._places[id(node)]

    def start(self, statement: cst.CSTNode) -> int:
        """The offset at which a statement starts, with its decorators."""
        decorators: Sequence[cst.Decorator] = getattr(statement, "decorators", ())
        return self.place(decorators[0] if decorators else statement).start

    def end(self, statement: cst.BaseCompoundStatement) -> int:
        """The offset at which the last statement of a body ends."""
        return self._ends[id(statement)]

    def _take(self) -> Place:
        self._last = next(self._remaining, self._last)
        return self._last

    def _place_all(self, statements: Sequence[cst.CSTNode]) -> None:
        for statement in statements:
            if isinstance(statement, cst.SimpleStatementLine):
                self._places[id(statement)] = line = self._take()
                self._place_small(statement.body, line)
            elif isinstance(statement, cst.BaseCompoundStatement):
                if isinstance(statement, (cst.FunctionDef, cst.ClassDef)):
                    for decorator in statement.decorators:
                        self._places[id(decorator)] = self._take()
                for clause in clauses(statement):
                    self._place_clause(clause)
                self._ends[id(statement)] = self._last.end

    def _place_clause(self, clause: Clause) -> None:
        line = self._take()
        if isinstance(clause, cst.Match) or not isinstance(clause.body, cst.SimpleStatementSuite):
            self._places[id(clause)] = self.text.trim(line.start, line.end - 1)
            self._place_all(body_of(clause))
            return
        header, *rest = self.text.split(line, ":")
        self._places[id(clause)] = header
        self._place_small(clause.body.body, Place(rest[0].start, line.end) if rest else line)

    def _place_small(self, statements: Sequence[cst.BaseSmallStatement], line: Place) -> None:
        is_alone = isinstance(statements[0].semicolon, cst.MaybeSentinel)
        pieces = [line] if is_alone else self.text.split(line, ";")
        for index, statement in enumerate(statements):
            self._places[id(statement)] = pieces[min(index, len(pieces) - 1)]


def clauses(statement: cst.BaseCompoundStatement) -> Iterator[Clause]:
    """A compound statement, then each of its `elif`, `else`, `except`, `finally` and `case` clauses."""
    yield statement
    if isinstance(statement, cst.If):
        following = statement.orelse
        while following is not None:
            yield following
            following = following.orelse if isinstance(following, cst.If) else None
    elif isinstance(statement, (cst.Try, cst.TryStar)):
        yield from statement.handlers
        yield from filter(None, (statement.orelse, statement.finalbody))
    elif isinstance(statement, (cst.For, cst.While)) and statement.orelse is not None:
        yield statement.orelse
    elif isinstance(statement, cst.Match):
        yield from statement.cases


def body_of(clause: Clause) -> Sequence[cst.CSTNode]:
    """The lines and compound statements of a clause; the small statements, if it is all on one line."""
    return () if isinstance(clause, cst.Match) else clause.body.body


def statements_of(body: Sequence[cst.CSTNode]) -> Iterator[cst.CSTNode]:
    """The small and the compound statements of a body."""
    for statement in body:
        if isinstance(statement, cst.SimpleStatementLine):
            yield from statement.body
        else:
            yield statement


def _check_size(text: Text) -> None:
    code = re.sub(MARK, "", text.content)
    if code.count("\n") + code.count(";") > MAX_LINES:
        message = f"the file has more than {MAX_LINES:,} lines or statements"
        raise text.refusal("limit-exceeded", message, "split it into several files", Place(0, 0))


def _check_strings(text: Text, lines: Sequence[Place]) -> None:
    """Before Python 3.12 an f-string ends at its own quote, even inside braces. For libcst it never does."""
    for line in lines if sys.version_info < (3, 12) else ():
        for token in text.tokens(line) if "{" in text[line] else ():
            if _FORMATTED.match(token) and "{" in token and (error := _python_error(token)):
                message = f"this is not valid Python: {error.msg}"
                help = "an f-string that reuses its own quotes inside the braces needs Python 3.12"
                raise text.refusal("syntax-error", message, help, line)


def _check_limits(text: Text, lines: Sequence[Place]) -> None:
    branches: dict[int, int] = {}
    for line in lines:
        if text.content.startswith(("if", "elif"), line.start):
            column = len(text.indent_at(line.start))
            branches[column] = branches.get(column, 0) + 1 if text.content[line.start] == "e" else 1
            if branches[column] > MAX_BRANCHES:
                message = f"this `if` has more than {MAX_BRANCHES:,} branches"
                raise text.refusal("limit-exceeded", message, "look the value up in a buffer", line)
        if line.end - line.start > MAX_OPERATORS and _longest_run(text.tokens(line)) > MAX_OPERATORS:
            message = f"this expression has more than {MAX_OPERATORS:,} operators"
            raise text.refusal("limit-exceeded", message, "split it into several statements", line)


def _longest_run(tokens: list[str]) -> int:
    """A bound on the depth of an expression: its operators, not counting those of other items of a list."""
    counts = [0]
    longest = total = 0
    for token in _operators(tokens):
        if token == ",":
            total -= counts[-1]
            counts[-1] = 0
        elif token in (")", "]", "}"):
            total -= counts.pop() if len(counts) > 1 else 0
        else:
            counts[-1] += 1
            total += 1
            longest = max(longest, total)
            if token in ("(", "[", "{"):
                counts.append(0)
    return longest


def _operators(tokens: list[str]) -> Iterator[str]:
    """The brackets, commas, operators and strings among `tokens`; of an f-string, its operators."""
    for token in tokens:
        if _FORMATTED.match(token):
            yield from _SIGN.findall(token)
        elif is_string(token) or _SIGN.match(token):
            yield token


def _python_error(code: str) -> SyntaxError | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ast.parse(code)
    except SyntaxError as error:
        return error
    except (RecursionError, MemoryError, ValueError):
        pass
    return None


def _parse(text: Text) -> cst.Module:
    try:
        return parse_with_shared_calls(text) or cst.parse_module(text.content)
    except (cst.ParserSyntaxError, cst.CSTValidationError, SyntaxError) as error:
        raise _syntax_error(text, error) from None


def _syntax_error(text: Text, error: Exception) -> ScriptError:
    """CPython's account is the clearer, where it finds the same fault and not just newer syntax."""
    line, column, message = 1, 1, str(error)
    if isinstance(error, cst.ParserSyntaxError):
        line, column = error.raw_line, error.raw_column + 1
        message = re.sub(
            r"^\w+ error: (error at \d+:\d+: )?| at byte range .*", "", error.message, flags=re.S
        )
    elif isinstance(error, TokenError):
        message, (line, column) = error.args
        column += 1
    elif isinstance(error, SyntaxError):
        line, message = error.lineno or 1, error.msg
    if python := _python_error(text.content):
        is_newer = re.match(r"\s*(def|class)\s+\w+\s*\[", python.text or "") and (line, column) != (1, 1)
        if python.lineno and not is_newer:
            line, column, message = python.lineno, max(python.offset or 1, 1), python.msg
    start = text.offset_of(line + text.line_of(0) - 1, column)
    end = start + (text.content[start : start + 1] not in ("", "\n"))
    found = Diagnostic("syntax-error", f"this is not valid Python: {message}", text.span(Place(start, end)))
    code = text.indent_at(start) + text.content[start : start + 1000].partition("\n")[0]
    return ScriptError([with_advice(found, code)])
