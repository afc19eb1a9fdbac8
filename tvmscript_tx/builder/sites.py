"""The places in users' files that a failure passed through, down to the expression that was running."""

from __future__ import annotations

import ast
import linecache
import os
import re
import sys
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from itertools import islice
from types import FrameType, TracebackType

from tvmscript_tx.builder.base import MISSING
from tvmscript_tx.builder.positions import Source, shown_name, source_of
from tvmscript_tx.diagnostics import ScriptError, Span
from tvmscript_tx.registry import COMPARISON_HOOKS
from tvmscript_tx.transpiler.excerpts import Excerpt
from tvmscript_tx.transpiler.text import Text, decode

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_TRANSPARENT = frozenset({"unrewritten_", "target_", "require_defined", "hold_", "seeing_"})
"""The hooks that return their first argument."""
_STANDS_FOR: dict[str, type[ast.expr]] = {
    **dict.fromkeys((*COMPARISON_HOOKS.values(), "compare_"), ast.Compare),
    **dict.fromkeys(("all_", "any_"), ast.BoolOp),
    "negate_": ast.UnaryOp,
    "choose_": ast.IfExp,
    "method_": ast.Attribute,
}
"""The hooks for an expression of the script, whose first operand they take first."""


class Site:
    """A frame of a script or of the Python around it, at the instruction `offset` on `line`."""

    def __init__(self, frame: FrameType, offset: int, line: int, has_raised: bool = False) -> None:
        self.has_raised = has_raised
        """Whether the exception began here, and not in a Python function that it called."""
        self.frame, self._offset, self._line = frame, offset, line
        self.instruction = frame, offset, line
        self.source = source = source_of(frame)
        self.is_script = source is not None and line in source.spans
        self.is_generated = source is not None and bool(source.origins or self.is_script)

    @property
    def knows_columns(self) -> bool:
        """Python tells them from 3.11 on."""
        return self._position is not None

    @property
    def span(self) -> Span:
        """The expression that was running, or else its statement."""
        return self.statement if self.node is None else self.excerpt.span_of(self.node)

    @property
    def is_users(self) -> bool:
        """Whether its code is the user's own, and neither ours nor a library's."""
        if self.source is not None and self.is_generated:
            return self.is_script or 0 < self._line <= len(self.source.origins)
        file = self.frame.f_code.co_filename
        return not file.startswith(_library_folders()) and bool(linecache.getline(file, self._line))

    @property
    def is_in_header(self) -> bool:
        """Whether plain Python is at a decorator, or at the signature of a decorated definition."""
        return any(self._line in lines for lines in _headers(self._text.content))

    @cached_property
    def statement(self) -> Span:
        """The script's statement; in plain Python, the expression if Python tells it, or else the line."""
        if self.source is not None and self.is_script:
            return self.source.spans[self._line]
        text, line = self._text, self._line
        line = self.source.origins[line - 1] if self.source is not None and self.is_generated else line
        code = text.content[text.offset_of(line) : text.offset_of(line + 1)].rstrip()
        if (running := self._position) is None or code != self._running_line.rstrip():
            return Span(text.filename, line, len(code) - len(code.lstrip()) + 1, line, len(code) + 1)
        return Span(text.filename, line, running.column, line, running.end_column)

    @cached_property
    def excerpt(self) -> Excerpt:
        """The statement as the user wrote it."""
        return Excerpt(self._text, self.statement)

    @cached_property
    def node(self) -> ast.expr | None:
        """The expression of `excerpt` that was running; None if it was the statement as a whole."""
        return self._written(self._failing)

    @cached_property
    def operand(self) -> ast.expr | None:
        """Otherwise what the statement was given: its value, its condition, its iterable or its manager."""
        for each in self.excerpt.nodes[:2]:
            match each:
                case ast.With(items=[ast.withitem(context_expr=value)]) | ast.For(iter=value):
                    return value
                case ast.Assign(value=value) | ast.AnnAssign(value=value) | ast.Return(value=value):
                    return value
                case ast.Assert(test=value) | ast.While(test=value) | ast.Expr(value=value):
                    return value
                case ast.If(test=value, orelse=[]):
                    return value
        return None

    def evaluate(self, node: ast.expr) -> object:
        """The value of an expression of `excerpt` that calls nothing; otherwise `MISSING`."""
        running = next((each for each in self._running.expressions() if _matches(each, node)), None)
        running = running and _without_hooks(running)
        if running is not None and not any(isinstance(each, ast.Call) for each in ast.walk(running)):
            with suppress(Exception):
                return eval(compile(ast.Expression(running), "", "eval"), {}, self._names)
        return MISSING

    def is_defined_below(self, name: str) -> bool:
        """Whether the file's top level binds `name` after this statement."""
        rest = self._text.content[self._text.offset_of(self.statement.end_line + 1) :]
        return re.search(rf"(?m)^(?:(?:def|class) +{name}\b|{name} *(?::.*)?=(?!=))", rest) is not None

    def global_value(self, name: str) -> object:
        """What `name` means in the module, whatever hides it here; None if nothing."""
        return dict(self.visible()).get(name)

    def visible(self) -> Iterator[tuple[str, object]]:
        """The names that it can see. A macro or a live definition sees those of its module too."""
        yield from list(self.frame.f_locals.items())
        names: Mapping[str, object] = self.frame.f_globals
        while names:
            yield from list(names.items())
            names = getattr(names, "globals", {})

    @property
    def _names(self) -> Mapping[str, object]:
        return ChainMap(dict(self.frame.f_locals), self.frame.f_globals, self.frame.f_builtins)

    @cached_property
    def _text(self) -> Text:
        if self.source is not None and self.is_generated:
            return script_text(self.source)
        file = self.frame.f_code.co_filename
        return Text("".join(linecache.getlines(file)).removeprefix("\ufeff"), shown_name(file))

    @cached_property
    def _running_line(self) -> str:
        if self.source is None or self.source.generated is None:
            return linecache.getline(self.frame.f_code.co_filename, self._line).removeprefix("\ufeff")
        return self.source.generated.split("\n", self._line)[self._line - 1]

    @cached_property
    def _position(self) -> Span | None:
        """Where the instruction is in `_running_line`."""
        if sys.version_info < (3, 11):
            return None
        line, end_line, *offsets = next(islice(self.frame.f_code.co_positions(), self._offset // 2, None))
        if line is None or line != end_line or None in offsets:
            return None
        start, end = (len(self._running_line.encode()[:each].decode(errors="replace")) for each in offsets)
        return Span("", 1, start + 1, 1, end + 1)

    @cached_property
    def _running(self) -> Excerpt:
        """The code that Python ran for `excerpt`."""
        if not self.is_script:
            return self.excerpt
        line = self._running_line.rstrip()
        return Excerpt(Text(line, ""), Span("", 1, len(line) - len(line.lstrip()) + 1, 1, len(line) + 1))

    @cached_property
    def _failing(self) -> ast.expr | None:
        if self._position is None:
            return None
        wanted = self._position if self.is_script else self.statement
        return next(
            (each for each in self._running.expressions() if self._running.span_of(each) == wanted), None
        )

    def _written(self, running: ast.expr | None) -> ast.expr | None:
        if running is None:
            return None
        found = [each for each in self.excerpt.expressions() if _matches(running, each)]
        is_store = isinstance(getattr(running, "ctx", None), ast.Store)
        return min(
            found,
            key=lambda each: (
                isinstance(getattr(each, "ctx", None), ast.Store) != is_store,
                self.excerpt.span_of(each),
            ),
            default=None,
        )


def sites_of(traceback: TracebackType | None) -> Iterator[Site]:
    """Those of users' code, outermost first."""
    while traceback is not None:
        site = Site(
            traceback.tb_frame, traceback.tb_lasti, traceback.tb_lineno or 0, traceback.tb_next is None
        )
        following = traceback.tb_next
        # A deeply nested body is moved into a `def`, whose call is no place of the script's.
        if site.is_users and not (following and following.tb_frame.f_code.co_name.startswith("_nested_")):
            yield site
        traceback = following


def is_ours(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_PACKAGE)


@lru_cache(maxsize=1)
def script_text(source: Source) -> Text:
    if source.text is None:
        try:
            with open(source.file, "rb") as file:
                source.text = decode(file.read(), source.file)
        except (OSError, ScriptError):
            source.text = ""
    return Text(source.text, source.file)


@lru_cache(maxsize=1)
def _headers(content: str) -> list[range]:
    with suppress(SyntaxError, ValueError, RecursionError):
        return [
            range(node.decorator_list[0].lineno, node.body[0].lineno)
            for node in ast.walk(ast.parse(content))
            if isinstance(node, (ast.FunctionDef, ast.ClassDef)) and node.decorator_list
        ]
    return []


@cache
def _library_folders() -> tuple[str, ...]:
    import sysconfig

    return (_PACKAGE, *(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib")))


def _without_hooks(running: ast.expr) -> ast.expr:
    while True:
        match running:
            case ast.NamedExpr(value=inner):
                running = inner
            case ast.Call(func=ast.Attribute(attr=hook), args=[inner, *_]) if hook in _TRANSPARENT:
                running = inner
            case _:
                return running


def _matches(running: ast.expr, written: ast.expr) -> bool:
    """Whether the transpiler could have made `running` of `written`."""
    pending: list[tuple[object, object]] = [(running, written)]
    while pending:
        made, original = pending.pop()
        made = _without_hooks(made) if isinstance(made, ast.expr) else made
        match made, original:
            case ast.Name(id=variable), ast.Name(id=name):
                if not re.fullmatch(rf"{name}(_\d*)?", variable):
                    return False
            case ast.Call(func=ast.Attribute(attr="range_")), ast.Call(func=ast.Name()):
                pending.append((made.args, original.args))
            case ast.Call(func=ast.Attribute(attr=hook), args=[first, *rest]), ast.expr() if type(
                original
            ) is _STANDS_FOR.get(hook):
                operands = [each for each in ast.iter_child_nodes(original) if isinstance(each, ast.expr)]
                pending += zip([first, *rest], operands[: 1 if hook[-1] == "_" else 2], strict=False)
            case ast.expr(), ast.Constant(value=str()) | ast.JoinedStr() if (
                original is not written and not isinstance(made, ast.Constant)
            ):
                pass  # A string that holds a size, or is formatted.
            case ast.expr_context(), ast.expr_context():
                pass
            case ast.AST(), ast.AST() if type(made) is type(original):
                pending += [(getattr(made, name), getattr(original, name)) for name in made._fields]
            case list(), list() if len(made) == len(original):
                pending += zip(made, original, strict=True)
            case _:
                if made != original:
                    return False
    return True
