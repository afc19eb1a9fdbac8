"""Python source with exact edits: whatever no edit touches stays as it is, byte for byte."""

from __future__ import annotations

import ast
import re
import tokenize
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from io import StringIO
from typing import NamedTuple

Located = ast.expr | ast.stmt | ast.arg | ast.keyword | ast.alias

_TYPE_PARAMETERS = re.compile(r"\bdef +\w+ *(\[[\w, ]+\]) *\(")
_LOOSE = (ast.BinOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Lambda, ast.UnaryOp, ast.NamedExpr)


class Edit(NamedTuple):
    start: int
    end: int
    order: int  # Keeps insertions at one place in the order that they were made.
    text: str


class Source:
    """A parsed text. Offsets count its characters; an edit supersedes the earlier ones inside it."""

    def __init__(self, text: str) -> None:
        self.original = text
        self._line_starts = [0, *(found.end() for found in re.finditer(r"\r\n?|\n", text))]
        self._newline = found[0] if (found := re.search(r"\r\n?|\n", text)) else "\n"
        self._edits: list[Edit] = []
        self._made = 0
        self.comments: list[tuple[int, int]] = []
        bare = list(text)
        for start, end in self._find_strings_and_comments():
            if text[start] == "#":
                self.comments.append((start, end))
            bare[start:end] = (" " if text[start] == "#" else '"') * (end - start)
        self._bare = "".join(bare)  # Finding punctuation is safe in this copy.
        self.type_parameters = [found.span(1) for found in _TYPE_PARAMETERS.finditer(self._bare)]
        for start, end in self.type_parameters:  # Python before 3.12 cannot parse `def f[n](...)`.
            text = text[:start] + " " * len(text[start:end].encode()) + text[end:]
        self.tree = ast.parse(text)

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def statement_of(self, node: ast.AST) -> ast.stmt:
        return next(each for each in (node, *self.ancestors(node)) if isinstance(each, ast.stmt))

    def suite_of(self, statement: ast.stmt) -> list[ast.stmt]:
        fields = (value for _, value in ast.iter_fields(self.parents[statement]))
        return next(value for value in fields if isinstance(value, list) and statement in value)

    def start(self, node: Located) -> int:
        return self._offset(node.lineno, node.col_offset)

    def end(self, node: Located) -> int:
        return self._offset(node.end_lineno or node.lineno, node.end_col_offset or 0)

    def position(self, offset: int) -> tuple[int, int]:
        """The line and the column, from 1."""
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    def find(self, punctuation: str, offset: int) -> int:
        return self._bare.index(punctuation, offset)

    def text(self, node: Located) -> str:
        """A node's text with the edits made so far."""
        return self._render(self.start(node), self.end(node))

    def operand(self, node: ast.expr) -> str:
        """`text`, in parentheses unless it is safe beside any operator."""
        return (
            f"({self.text(node)})"
            if isinstance(node, _LOOSE) and number_of(node) is None
            else self.text(node)
        )

    def standalone(self, node: ast.expr) -> str:
        """`text`, in parentheses if it breaks a line outside its own brackets."""
        bare = self._bare[self.start(node) : self.end(node)]
        depth = 0
        for mark in re.findall(r"[()\[\]{}\r\n]", bare):
            depth += (mark in "([{") - (mark in ")]}")
            if depth == 0 and mark in "\r\n":
                return f"({self.text(node)})"
        return self.text(node)

    def edit(self, start: int, end: int, text: str) -> None:
        if start < end:
            inside = self._within(start, end)
            self._edits[inside] = []
        self._made += 1
        insort(self._edits, Edit(start, end, self._made, re.sub(r"\r\n?|\n", self._newline, text)))

    def replace(self, node: Located, text: str) -> None:
        self.edit(self.start(node), self.end(node), text)

    def separator(self, statement: ast.stmt) -> str:
        """What goes between two statements that take the place of `statement`."""
        before = self._before(statement)
        return "; " if before.strip() else f"\n{before}"

    def replace_statement(self, statement: ast.stmt, lines: Sequence[str]) -> None:
        if lines:
            self.replace(statement, self.separator(statement).join(lines))
        else:
            self.remove_statement(statement)

    def insert_before(self, statement: ast.stmt, line: str, blank_lines: int = 0) -> None:
        """Put a statement above another, and above its decorators and the comments attached to those."""
        indentation = self._before(statement)
        if indentation.strip():
            self.edit(self.start(statement), self.start(statement), f"{line}; ")
            return
        first = min(each.lineno for each in [statement, *getattr(statement, "decorator_list", ())])
        while first > 1 and self._line(first - 1).startswith(f"{indentation}# "):
            first -= 1
        offset = self._line_starts[first - 1]
        self.edit(offset, offset, f"{indentation}{line}\n" + "\n" * blank_lines)

    def remove_statement(self, statement: ast.stmt) -> None:
        """Remove a statement with its line, or leave `pass` where Python needs something."""
        start, end = self.start(statement), self.end(statement)
        rest = re.compile(r"[ \t]*(\r\n?|\n|\Z)").match(self._bare, end)
        if rest is None or self._before(statement).strip() or self.suite_of(statement) == [statement]:
            self.replace(statement, "pass")
        elif "#" in self.original[end : rest.end()]:
            self.edit(start, self.original.index("#", end), "")
        else:
            self.edit(self._line_starts[statement.lineno - 1], rest.end(), "")

    def dissolve(self, statement: ast.With, lines: Sequence[str]) -> None:
        """Replace a `with` header by statements, and bring its body out to their level."""
        item = statement.items[-1]
        colon = self.find(":", self.end(item.optional_vars or item.context_expr))
        outer, inner = self._before(statement), self._before(statement.body[0])
        header = f"\n{outer}".join(lines)
        self.edit(self.start(statement), colon + 1, header + (";" if inner.strip() else ""))
        if not inner.strip():
            for offset in self._line_starts[self.position(colon)[0] : statement.end_lineno]:
                if self._bare[offset - 1] != '"' and self.original.startswith(inner, offset):
                    self.edit(offset + len(outer), offset + len(inner), "")

    def replace_arguments(self, call: ast.Call, arguments: Sequence[str]) -> None:
        self.edit(self.find("(", self.end(call.func)) + 1, self.end(call) - 1, ", ".join(arguments))

    def add_argument(self, call: ast.Call, text: str) -> None:
        """Add a last argument. After another, it must be a keyword."""
        at = len(self._bare[: self.end(call) - 1].rstrip().removesuffix(","))
        self.edit(at, at, f", {text}" if arguments_of(call) else text)

    def remove_keyword(self, keyword: ast.keyword) -> None:
        start, end = self.start(keyword), self.end(keyword)
        before = len(self._bare[:start].rstrip())
        own_line = re.compile(r",[ \t]*(\r\n?|\n)").match(self.original, end)
        if own_line and not self._before(keyword).strip():
            self.edit(self._line_starts[keyword.lineno - 1], own_line.end(), "")
        elif self._bare[before - 1] == ",":
            self.edit(before - 1, end, "")
        else:
            following = re.compile(r"\s*,?\s*").match(self._bare, end)
            self.edit(start, following.end() if following else end, "")

    def rename_keyword(self, keyword: ast.keyword, name: str) -> None:
        self.edit(self.start(keyword), self.start(keyword) + len(keyword.arg or ""), name)

    @property
    def is_edited(self) -> bool:
        return bool(self._edits)

    def apply_edits(self) -> str:
        """The edited text. A comment that an edit swallowed moves to a line above its statement."""
        statements = [node for node in ast.walk(self.tree) if isinstance(node, ast.stmt)]
        for edit in list(self._edits):
            first, last = (bisect_left(self.comments, (each, 0)) for each in (edit.start, edit.end))
            for start, end in self.comments[first:last]:
                comment = self.original[start:end]
                if not any(comment in each.text for each in (edit, *self._edits)):
                    above = (each for each in statements if self.start(each) <= start)
                    owner = max((each for each in above if not self._before(each).strip()), key=self.start)
                    self.edit(self.start(owner), self.start(owner), comment + self.separator(owner))
        return self._render(0, len(self.original), whole=True)

    def origin(self, offset: int) -> int:
        """Where a character of the edited text came from."""
        shift = 0
        for edit in self._edits:
            if offset < edit.start + shift + len(edit.text):
                return min(offset - shift, edit.start)
            shift += len(edit.text) - (edit.end - edit.start)
        return offset - shift

    def _find_strings_and_comments(self) -> Iterator[tuple[int, int]]:
        """An f-string counts as one string, although Python 3.12 and later give its parts."""
        opened: list[int] = []
        lines = StringIO(re.sub(r"\r(?!\n)", "\n", self.original))
        with suppress(tokenize.TokenError, SyntaxError):  # The parser says what is wrong.
            for token in tokenize.generate_tokens(lines.readline):
                kind = tokenize.tok_name[token.type]
                if kind not in ("STRING", "COMMENT") and not kind.endswith(("STRING_START", "STRING_END")):
                    continue
                start = self._line_starts[token.start[0] - 1] + token.start[1]
                end = start + len(token.string)
                if kind.endswith("START"):
                    opened.append(start)
                    continue
                start = opened.pop() if kind.endswith("END") else start
                if not opened:
                    yield start, end

    def _within(self, start: int, end: int) -> slice:
        """The edits inside a stretch. An insertion at either end of it is outside."""
        return slice(bisect_left(self._edits, (start, start + 1)), bisect_left(self._edits, (end, end)))

    def _render(self, start: int, end: int, whole: bool = False) -> str:
        parts = []
        for edit in self._edits if whole else self._edits[self._within(start, end)]:
            if start <= edit.start and edit.end <= end:
                parts += [self.original[start : edit.start], edit.text]
                start = edit.end
        return "".join([*parts, self.original[start:end]])

    def _line(self, number: int) -> str:
        ending = self._line_starts[number] if number < len(self._line_starts) else None
        return self.original[self._line_starts[number - 1] : ending]

    def _before(self, node: Located) -> str:
        return self.original[self._line_starts[node.lineno - 1] : self.start(node)]

    def _offset(self, line: int, utf8_column: int) -> int:
        start = self._line_starts[line - 1]
        if self.original.isascii():
            return start + utf8_column
        return start + len(self.original[start : start + utf8_column].encode()[:utf8_column].decode())


def inside_out(root: ast.AST) -> list[ast.AST]:
    """Every node, each after all of those within it."""
    return list(ast.walk(root))[::-1]


def arguments_of(call: ast.Call) -> list[ast.expr | ast.keyword]:
    return [*call.args, *call.keywords]


def keyword_of(call: ast.Call, name: str) -> ast.keyword | None:
    return next((each for each in call.keywords if each.arg == name), None)


def string_of(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def number_of(node: ast.AST | None) -> float | None:
    """The value of a number that is written out, with its sign."""
    match node:
        case ast.Constant(int(value) | float(value)):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int(value) | float(value))):
            return -value
    return None


def items_of(node: ast.AST | None) -> list[ast.expr] | None:
    """The items of a tuple or a list that is written out in full."""
    if isinstance(node, ast.Tuple | ast.List) and not any(
        isinstance(each, ast.Starred) for each in node.elts
    ):
        return node.elts
    return None
