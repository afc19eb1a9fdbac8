"""A script as text: its encoding, its logical lines, and the positions of its pieces."""

from __future__ import annotations

import codecs
import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, islice
from typing import NamedTuple

from tvmscript_tx.diagnostics import Diagnostic, ScriptError, Span
from tvmscript_tx.transpiler.format import MAX_FILE_SIZE

MAX_BRACKETS = 190
"""CPython refuses 200, and generated code adds a few."""

STRING = (
    r'"""[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*"""|"[^"\\\n]*(?:\\.[^"\\\n]*)*"|'
    r"'''[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*'''|'[^'\\\n]*(?:\\.[^'\\\n]*)*'"
)
_OPAQUE = rf"{STRING}|#[^\n]*"
_LAYOUT = re.compile(rf"[()\[\]{{}}\n]|{_OPAQUE}|\\\n", re.DOTALL)
_COOKIE = re.compile(rb"(?:[ \t\f]*(?:#[^\r\n]*)?(?:\r\n?|\n))??[ \t\f]*#[^\r\n]*?coding[:=][ \t]*([-\w.]+)")
_LONE_BACKSLASHES = re.compile(r"^((?:[ \t\f]*\\\n)+)([ \t\f]*)", re.MULTILINE)
_BLANKS = re.compile(r"(?:[ \t\f\n]+|#[^\n]*|\\\n)*")


class Place(NamedTuple):
    """A stretch of the text, by offsets."""

    start: int
    end: int


def decode(content: bytes | str, filename: str) -> str:
    """The text that Python would read, with `\\n` for every line ending."""
    if len(content) > MAX_FILE_SIZE:
        message = f"the file is larger than {MAX_FILE_SIZE // 1_000_000} MB"
        raise _refusal("limit-exceeded", message, "split it into several files", filename)
    text = _decode(content, filename) if isinstance(content, bytes) else content.removeprefix("\ufeff")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if bad := re.search("[\0\ud800-\udfff]", text) if not text.isascii() or "\0" in text else None:
        line = text.count("\n", 0, bad.start()) + 1
        message = "the text has a NUL or an invalid character"
        raise _refusal("bad-encoding", message, "remove it", filename, line)
    return without_lone_backslashes(text)


def without_lone_backslashes(text: str) -> str:
    """Blank each line before a statement that is only a backslash: Python allows it, and libcst does not."""
    if not _LONE_BACKSLASHES.search(text):
        return text
    pieces: list[str] = []
    done = depth = 0
    for token in _LAYOUT.finditer("\n" + text):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        start = token.end() - 1
        if token[0] == "\n" and depth <= 0 and (found := _LONE_BACKSLASHES.match(text, start)):
            # The statement is indented as far as the first of these lines that is indented at all.
            indent = next(filter(None, found[1].split("\\\n")), found[2])
            pieces += text[done:start], "\n" * found[1].count("\n"), indent
            done = found.end()
    return "".join([*pieces, text[done:]])


def encoding_of(content: bytes) -> str:
    """What a BOM or else a `# coding:` comment says, which need not be an encoding at all."""
    if content.startswith(codecs.BOM_UTF8):
        return "UTF-8-sig"
    if not (cookie := _COOKIE.match(content)):
        return "UTF-8"
    name = cookie[1].decode()
    # Python ignores what follows these, such as the line ending in Emacs's `utf-8-unix`.
    known = re.match(r"(utf-8|iso-8859-1)(?:-|$)|(?:iso-)?latin-1(?:-|$)", name.lower().replace("_", "-"))
    return (known[1] or "latin-1") if known else name


def _decode(content: bytes, filename: str) -> str:
    advice = "save it as UTF-8"
    if content.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        raise _refusal("bad-encoding", "the file is UTF-32", advice, filename)
    fewer, more = sorted((content[:4096:2].count(0), content[1:4096:2].count(0)))
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or more > 4 + 10 * fewer:
        raise _refusal("bad-encoding", "the file is UTF-16", advice, filename)
    if b"\0" in content:
        line = content.count(b"\n", 0, content.index(0)) + 1
        raise _refusal("bad-encoding", "the file is binary: it has a NUL byte", None, filename, line)
    encoding = encoding_of(content)
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        line = len(error.object[: error.start + 1].splitlines())
        advice = f"{advice}, or name its encoding in a `# coding:` comment"
        raise _refusal("bad-encoding", f"the text is not {encoding}", advice, filename, line) from error
    except (LookupError, UnicodeError) as error:
        raise _refusal("bad-encoding", f"`{encoding}` is not a text encoding", advice, filename) from error


def _refusal(code: str, message: str, help: str | None, filename: str, line: int = 1) -> ScriptError:
    return ScriptError([Diagnostic(code, message, Span(filename, line, 1, line, 1), help)])


class Text:
    """A decoded script, whose first line is line `first_line` of the file `filename`."""

    def __init__(self, content: str, filename: str, first_line: int = 1) -> None:
        self.content = content
        self.filename = filename
        self._before = first_line - 1
        self._starts = [0, *accumulate(len(line) + 1 for line in content.split("\n"))]

    def __getitem__(self, place: Place) -> str:
        return self.content[place.start : place.end]

    def line_of(self, offset: int) -> int:
        return bisect_right(self._starts, offset) + self._before

    def offset_of(self, line: int, column: int = 1) -> int:
        index = min(max(line - self._before, 1), len(self._starts)) - 1
        return min(self._starts[index] + column - 1, len(self.content))

    def span(self, place: Place) -> Span:
        line, end_line = self.line_of(place.start), self.line_of(place.end)
        column, end_column = place.start - self.offset_of(line), place.end - self.offset_of(end_line)
        return Span(self.filename, line, column + 1, end_line, end_column + 1)

    def place(self, span: Span) -> Place:
        return Place(self.offset_of(span.line, span.column), self.offset_of(span.end_line, span.end_column))

    def indent_at(self, offset: int) -> str:
        """What precedes `offset` on its line."""
        return self.content[self.offset_of(self.line_of(offset)) : offset]

    def refusal(self, code: str, message: str, help: str | None, place: Place) -> ScriptError:
        return ScriptError([Diagnostic(code, message, self.span(place), help)])

    def has_more_tokens(self, count: int) -> bool:
        return next(islice(_TOKEN.finditer(self.content), count, None), None) is not None

    def logical_lines(self) -> Iterator[Place]:
        """Each line as Python counts them, without its indentation and its comment."""
        content = self.content
        start = depth = 0
        comment = None
        for token in _LAYOUT.finditer(content + "\n"):
            first = token[0][0]
            if first in "([{":
                depth += 1
                if depth > MAX_BRACKETS:
                    message = f"brackets are nested more than {MAX_BRACKETS} deep"
                    raise self.refusal(
                        "limit-exceeded", message, "name some of the parts", Place(*token.span())
                    )
            elif first in ")]}":
                depth = max(depth - 1, 0)
            elif depth:
                continue
            elif first == "#":
                comment = token.start()
            elif first == "\n":
                place = self.trimmed(start, token.start() if comment is None else comment)
                if place.start < place.end:
                    yield place
                start, comment = token.end(), None
        if depth:
            yield self.trimmed(start, len(content))

    def trimmed(self, start: int, end: int) -> Place:
        """A stretch without the blanks and comments before it and the blanks after it."""
        blanks = _BLANKS.match(self.content, start, end)
        start = blanks.end() if blanks else start
        return Place(start, start + len(self.content[start:end].rstrip()))

    def split(self, place: Place, separator: str) -> list[Place]:
        """The pieces between separators that are outside brackets and the parameters of lambdas.

        A closing bracket that was not opened in `place` ends the last piece.
        """
        pieces = []
        start, end = place
        depth = lambdas = 0
        for token in _SEPARATORS.finditer(self.content, start, end):
            text = token[0]
            if text in "([{":
                depth += 1
            elif text in ")]}":
                depth -= 1
                if depth < 0:
                    end = token.start()
                    break
            elif depth:
                continue
            elif text == "lambda" or (lambdas and text == ":"):
                lambdas += 1 if text == "lambda" else -1
            elif text == separator and not lambdas:
                pieces.append(self.trimmed(start, token.start()))
                start = token.end()
        return [*pieces, self.trimmed(start, end)]

    def find(self, place: Place, code: str) -> Place:
        """The first occurrence in `place` of the tokens of `code`, or else `place` itself."""
        wanted = [token for token, _ in _tokens(code, 0, len(code))]
        if not wanted or len(wanted) > _LONGEST_SEARCH:
            return place
        found = list(_tokens(self.content, *place))
        texts = [token for token, _ in found]
        for index, token in enumerate(texts):
            if token != wanted[0] or texts[index : index + len(wanted)] != wanted:
                continue
            after = index + len(wanted)
            is_attribute = index > 0 and texts[index - 1] == "."
            is_keyword = index > 0 and texts[index - 1] in "(," and texts[after : after + 1] == ["="]
            if not (is_attribute or is_keyword):
                return Place(found[index][1], found[after - 1][1] + len(texts[after - 1]))
        return place


_SEPARATORS = re.compile(rf"[()\[\]{{}};,]|:=?|{_OPAQUE}|\blambda\b", re.DOTALL)
_TOKEN = re.compile(rf"{_OPAQUE}|\w+|[<>=!]=|[^\s\\]", re.DOTALL)
_LONGEST_SEARCH = 500


def _tokens(content: str, start: int, end: int) -> Iterator[tuple[str, int]]:
    for token in _TOKEN.finditer(content, start, end):
        if token[0][0] != "#":
            yield token[0], token.start()


def without_comments(code: str, strings: bool = True) -> str:
    """`code` with its comments taken out, and unless `strings`, its strings too."""
    return re.sub(_OPAQUE, lambda it: it[0] if strings and it[0][0] != "#" else " ", code, flags=re.DOTALL)


def identifiers(code: str) -> set[str]:
    """Every word of `code` outside its comments, as Python would normalise it."""
    return set(re.findall(r"\w+", normalized(without_comments(code))))


def normalized(name: str) -> str:
    """An identifier as Python compares it."""
    if name.isascii():
        return name
    from unicodedata import normalize

    return normalize("NFKC", name)


def quoted(text: str) -> str:
    """A string literal for `text`, on one line."""
    literal = repr(text)
    return f'"{literal[1:-1]}"' if literal[0] == "'" and '"' not in text else literal
