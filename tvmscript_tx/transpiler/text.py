"""A script as text: its encoding, its tokens and logical lines, and the positions of its pieces."""

from __future__ import annotations

import io
import re
import tokenize
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from importlib.util import decode_source
from itertools import accumulate, islice
from typing import NamedTuple

from tvmscript_tx.diagnostics import Diagnostic, ScriptError, Span
from tvmscript_tx.transpiler.format import MAX_FILE_SIZE

MAX_BRACKETS = 190
"""CPython refuses 200, and generated code adds a few."""

MAX_TOKENS = 2_000_000
"""In one file. Each costs about a kilobyte while the file is read."""

_SAVE_AS_UTF8 = "save it as UTF-8 (Python reads no UTF-16), or name its encoding in a `# coding:` comment"
_LONGEST_SEARCH = 500
_LAYOUT = frozenset({tokenize.NEWLINE, tokenize.NL, tokenize.INDENT, tokenize.DEDENT, tokenize.ENDMARKER})
_ORDINARY = frozenset({tokenize.NAME, tokenize.OP, tokenize.NUMBER, tokenize.STRING})
_STRING_STARTS = frozenset(kind for kind, name in tokenize.tok_name.items() if name.endswith("STRING_START"))
_STRING_ENDS = frozenset(kind for kind, name in tokenize.tok_name.items() if name.endswith("STRING_END"))
_OPENING, _CLOSING = frozenset("([{"), frozenset(")]}")
_LONE_BACKSLASHES = re.compile(r"^((?:[ \t\f]*\\\n)+)([ \t\f]*)", re.MULTILINE)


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
        message = "the text has a NUL or an invalid character, as a UTF-16 or a binary file does"
        raise _refusal("bad-encoding", message, _SAVE_AS_UTF8, filename, line)
    return without_lone_backslashes(text)


def without_lone_backslashes(text: str) -> str:
    """Blank each line before a statement that is only a backslash: Python allows it, and libcst does not."""
    if not _LONE_BACKSLASHES.search(text):
        return text
    # Such lines mislead the tokenizer about indentation, so it is given none.
    lines = text.split("\n")
    unindented = (line.lstrip(" \t\f") + "\n" for line in lines)
    first_lines = [0]
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(unindented.__next__):
            first_lines += [token.start[0]] * (token.type in (tokenize.NEWLINE, tokenize.NL))
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    pieces: list[str] = []
    done = 0
    for start in (starts[line] for line in first_lines if line < len(lines)):
        if start >= done and (found := _LONE_BACKSLASHES.match(text, start)):
            # The statement is indented as far as the first of these lines that is indented at all.
            indent = next(filter(None, found[1].split("\\\n")), found[2])
            pieces += text[done:start], "\n" * found[1].count("\n"), indent
            done = found.end()
    return "".join([*pieces, text[done:]])


def _decode(content: bytes, filename: str) -> str:
    try:
        return decode_source(content.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        message = f"the text is not {error.encoding.upper()}"
        raise _refusal("bad-encoding", message, _SAVE_AS_UTF8, filename, line) from error
    except (SyntaxError, LookupError, UnicodeError) as error:
        is_undecodable = isinstance(error.__context__, UnicodeDecodeError)
        message = (
            "the text is not UTF-8: it may be UTF-16, UTF-32, Latin-1 or binary"
            if is_undecodable
            else f"its `# coding:` comment disagrees with its BOM, or is not a text encoding: {error}"
        )
        raise _refusal("bad-encoding", message, _SAVE_AS_UTF8, filename) from error


def tokens_of(code: str) -> Iterator[tuple[str, int]]:
    """Each token and its offset, without comments. An f-string is one token, and a logical line ends in "".

    Raises `SyntaxError` or `tokenize.TokenError` where this Python cannot read on.
    """
    position = depth = opened = 0
    for kind, word, where, _, _ in tokenize.generate_tokens(io.StringIO(code).readline):
        if kind in _LAYOUT:
            if kind == tokenize.NEWLINE:
                yield "", position
            continue
        start = code.find(word, position)  # The tokenizer's columns are unreliable before Python 3.12.2.
        position = start + len(word)
        if kind in _ORDINARY and not depth:
            yield word, start
        elif kind in _STRING_STARTS:
            opened = opened if depth else start
            depth += 1
        elif kind in _STRING_ENDS:
            depth -= 1
            if not depth:
                yield code[opened:position], opened
        elif kind == tokenize.ERRORTOKEN and word[:1] in ("'", '"'):
            raise tokenize.TokenError("unterminated string literal", where)
        elif not depth and kind != tokenize.COMMENT and not word.isspace():
            yield word, start


def is_string(token: str) -> bool:
    return token[-1:] in ("'", '"')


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

    @cached_property
    def _tokens(self) -> tuple[list[str], list[int]]:
        """The tokens and their offsets. Raises as `tokens_of` does, and `ScriptError` beyond a limit."""
        words: list[str] = []
        offsets: list[int] = []
        depth = 0
        for word, offset in islice(tokens_of(self.content), MAX_TOKENS + 1):
            words.append(word)
            offsets.append(offset)
            if word in _CLOSING:
                depth -= depth > 0
            elif word in _OPENING and (depth := depth + 1) > MAX_BRACKETS:
                message, place = (
                    f"brackets are nested more than {MAX_BRACKETS} deep",
                    Place(offset, offset + 1),
                )
                raise self.refusal("limit-exceeded", message, "name some of the parts", place)
        if len(words) > MAX_TOKENS:
            message = f"the file has more than {MAX_TOKENS:,} names, numbers and signs"
            raise self.refusal("limit-exceeded", message, "split it into several files", Place(0, 0))
        return words, offsets

    def _indices(self, place: Place) -> range:
        offsets = self._tokens[1]
        return range(bisect_left(offsets, place.start), bisect_left(offsets, place.end))

    def tokens_with_offsets(self) -> tuple[list[str], list[int]]:
        return self._tokens

    def tokens(self, place: Place | None = None) -> list[str]:
        """The tokens that start in `place`, or all of them."""
        indices = self._indices(place or Place(0, len(self.content)))
        return self._tokens[0][indices.start : indices.stop]

    def code(self, place: Place | None = None) -> str:
        """The tokens but for strings, with blanks between them except around a dot."""
        return normalize_name(" ".join([each for each in self.tokens(place) if not is_string(each)])).replace(
            " . ", "."
        )

    def identifiers(self, place: Place | None = None) -> set[str]:
        """Every word outside the comments, as Python would normalise it."""
        return set(re.findall(r"\w+", normalize_name(" ".join(set(self.tokens(place))))))

    def logical_lines(self) -> Iterator[Place]:
        """Each line as Python counts them, without its indentation and its comment."""
        words, offsets = self._tokens
        first = 0
        for index in [index for index, word in enumerate(words) if not word]:
            if first < index:
                yield Place(offsets[first], offsets[index - 1] + len(words[index - 1]))
            first = index + 1

    def trim(self, start: int, end: int) -> Place:
        """A stretch from its first token to its last."""
        (words, offsets), indices = self._tokens, self._indices(Place(start, end))
        if not indices:
            return Place(end, end)
        return Place(offsets[indices[0]], offsets[indices[-1]] + len(words[indices[-1]]))

    def split(self, place: Place, separator: str) -> list[Place]:
        """The pieces between separators that are outside brackets and the parameters of lambdas.

        A closing bracket that was not opened in `place` ends the last piece.
        """
        pieces = []
        start, end = place
        depth = lambdas = 0
        words, offsets = self._tokens
        for index in self._indices(place):
            text = words[index]
            if text in _OPENING:
                depth += 1
            elif text in _CLOSING:
                depth -= 1
                if depth < 0:
                    end = offsets[index]
                    break
            elif depth:
                continue
            elif text == "lambda" or (lambdas and text == ":"):
                lambdas += 1 if text == "lambda" else -1
            elif text == separator and not lambdas:
                pieces.append(self.trim(start, offsets[index]))
                start = offsets[index] + len(text)
        return [*pieces, self.trim(start, end)]

    def find(self, place: Place, code: str) -> Place:
        """The first occurrence in `place` of the tokens of `code`, or else `place` itself."""
        return next(self.occurrences(place, code), place)

    def occurrences(self, place: Place, code: str) -> Iterator[Place]:
        """Where the tokens of `code` are, in any quotes; but not as an attribute's or a keyword's name."""
        wanted = [token.replace("'", '"') for token, _ in _fragment_tokens(code, 0)]
        if not wanted or len(wanted) > _LONGEST_SEARCH:
            return
        found = _fragment_tokens(self[place], place.start)
        texts = [token.replace("'", '"') for token, _ in found]
        for index, token in enumerate(texts):
            if token != wanted[0] or texts[index : index + len(wanted)] != wanted:
                continue
            after = index + len(wanted)
            is_attribute = index > 0 and texts[index - 1] == "."
            is_keyword = index > 0 and texts[index - 1] in "(," and texts[after : after + 1] == ["="]
            if not (is_attribute or is_keyword):
                yield Place(found[index][1], found[after - 1][1] + len(texts[after - 1]))


def _fragment_tokens(code: str, offset: int) -> list[tuple[str, int]]:
    """The tokens of a piece of a statement that is at `offset`, as far as they can be read."""
    found = []
    with suppress(tokenize.TokenError, SyntaxError):
        for word, start in tokens_of(f"({code}\n)"):  # In brackets, indentation means nothing.
            if word and 0 < start <= len(code):
                found.append((word, offset + start - 1))
    return found


def normalize_name(name: str) -> str:
    """An identifier as Python compares it."""
    if name.isascii():
        return name
    from unicodedata import normalize

    return normalize("NFKC", name)


def quote(text: str) -> str:
    """A string literal for `text`, on one line."""
    literal = repr(text)
    return f'"{literal[1:-1]}"' if literal[0] == "'" and '"' not in text else literal
