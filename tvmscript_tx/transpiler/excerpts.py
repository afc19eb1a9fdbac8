"""One statement or expression of a file, parsed by itself once something in it has gone wrong."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress

from tvmscript_tx.diagnostics import Edit, Fix, Span
from tvmscript_tx.transpiler.text import Place, Text

_SURROUNDINGS = (
    ("", ""),
    ("", ": pass"),
    ("", " pass"),
    ("if 0: pass\n", ": pass"),
    ("", "\ndef _(): pass"),
    ("def _(", "): pass"),
    ("(", ")"),
)
"""What makes a module of a statement, a header, an `elif`, a decorator, a parameter or an expression."""

_LONGEST = 20_000
_ATOMS = (ast.Name, ast.Constant, ast.Call, ast.Subscript, ast.Attribute, ast.Tuple, ast.List)
_RENAMING = re.compile(r"(?P<callee>[\w.]+)(?:\((?P<operands>\{0\}(?:, \{\d\})*)\))?")


class Excerpt:
    """The code at `span`. It has no nodes if it does not parse."""

    def __init__(self, text: Text, span: Span) -> None:
        self.span = span
        self.nodes: list[ast.AST] = []
        """Outermost first."""
        self._text, self._place = text, text.place(span)
        code = text[self._place]
        for before, after in _SURROUNDINGS if len(code) <= _LONGEST else ():
            with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self.nodes = list(ast.walk(ast.parse(before + code + after)))[1:]
                self._lines = (before + code + after).split("\n")
                self._start = self._place.start - len(before)
                break

    def expressions(self) -> Iterator[ast.expr]:
        return (node for node in self.nodes if isinstance(node, ast.expr))

    def find(self, code: str) -> ast.expr | None:
        """The first expression that reads as `code`."""
        found = [node for node in self.expressions() if self.code_of(node) == code]
        return min(found, key=self._place_of, default=None)

    def is_decorator(self, code: str) -> bool:
        """Whether the excerpt is `@code`, perhaps with options. In a live definition it has no `@`."""
        before = self._text.indent_at(self._place.start)
        return re.match(rf"\s*@\s*{re.escape(code)}(?![\w.])", before + self._text[self._place]) is not None

    def uses_of(self, name: str) -> list[ast.expr]:
        """Each mention of `name` in order, with its indices if it has any."""
        subscripts = {node.value: node for node in self.nodes if isinstance(node, ast.Subscript)}
        uses = (node for node in self.nodes if isinstance(node, ast.Name) and node.id == name)
        return sorted((subscripts.get(node, node) for node in uses), key=self._place_of)

    def parent_of(self, node: ast.AST) -> ast.AST | None:
        return next((each for each in self.nodes if node in ast.iter_child_nodes(each)), None)

    def call_of(self, callee: ast.AST) -> ast.Call | None:
        """The call whose callee this is."""
        parent = self.parent_of(callee)
        return parent if isinstance(parent, ast.Call) and parent.func is callee else None

    def span_of(self, node: ast.expr) -> Span:
        return self._text.span(self._place_of(node))

    def code_of(self, node: ast.expr) -> str:
        return self._text[self._place_of(node)]

    def _place_of(self, node: ast.expr) -> Place:
        def offset(line: int, column: int) -> int:  # `ast` counts bytes.
            before = self._lines[line - 1].encode()[:column].decode()
            return self._start + sum(len(each) + 1 for each in self._lines[: line - 1]) + len(before)

        start = offset(node.lineno, node.col_offset)
        return Place(start, offset(node.end_lineno or node.lineno, node.end_col_offset or 0))

    def rewrite(
        self, node: ast.expr, template: str, operands: Sequence[ast.expr] = (), *, is_safe: bool = False
    ) -> tuple[str, Fix]:
        """The code that `template` makes of `operands`, as in `T.max({0}, 0)`, and its fix for `node`."""
        renaming = _RENAMING.fullmatch(template)
        if renaming and isinstance(node, ast.Call) and list(operands) == node.args:
            # Only the callee changes, so the arguments keep their layout and their comments.
            callee, place = renaming["callee"], self._place_of(node)
            code = callee + self._text[Place(self._place_of(node.func).end, place.end)]
            edit = Edit(None, callee, self.span_of(node.func))
            return code, Fix(f"Change to `{callee}`", (edit,), is_safe)

        def fill(field: re.Match[str]) -> str:
            operand = operands[int(field[2])]
            is_enclosed = field[1] and field[3] is not None
            code = self.code_of(operand)
            return (field[1] or "") + (code if is_enclosed or isinstance(operand, _ATOMS) else f"({code})")

        code = re.sub(r"(\(|\[|, )?\{(\d)\}(?=([),\]])?)", fill, template)
        is_operand = isinstance(self.parent_of(node), (ast.BinOp, ast.UnaryOp, ast.Attribute, ast.Compare))
        if is_operand and not isinstance(ast.parse(template, mode="eval").body, _ATOMS):
            code = f"({code})"
        is_safe &= "\n" not in self.code_of(node)  # A comment inside would be lost.
        return code, Fix(f"Change to `{shorten(code)}`", (Edit(None, code, self.span_of(node)),), is_safe)


def shorten(code: str, width: int = 70) -> str:
    """Code on one line, for a message."""
    line = " ".join(code.split())
    return line if len(line) <= width else f"{line[: width - 3]}..."
