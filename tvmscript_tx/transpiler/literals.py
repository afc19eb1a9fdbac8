"""Takes the JSON of a printed model's constants out of its text, and puts it back.

It may be hundreds of megabytes, which no parser, tokenizer or cache should see. A short mark takes its place,
with as many line ends, so that every other line keeps its number.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, AnyStr, NamedTuple

CALL = "tvm.ir.load_json("
MARK = r"<tvmscript-tx took out JSON (\d+)>[\r\n]*"

_STATEMENT = r'(?:\xef\xbb\xbf|\ufeff)?\w+ *= *tvm\.ir\.load_json\(\s*"""(?=\s*\{)'
_QUOTES = '"""'
_CHUNK = 1 << 20


class Literal(NamedTuple):
    """What stands between the quotes of a string literal in a text."""

    text: Any  # `str` or `bytes`.
    start: int
    end: int

    def encode(self) -> bytes | memoryview:
        if isinstance(self.text, str):
            return self.text[self.start : self.end].encode(errors="replace")
        return memoryview(self.text)[self.start : self.end]


def _like(text: AnyStr, word: str) -> AnyStr:
    return word if isinstance(text, str) else word.encode()


def cut_literals(text: AnyStr) -> tuple[AnyStr, tuple[Literal, ...]]:
    """`text` with a mark for the literal in each top-level `NAME = tvm.ir.load_json(...)`; and those."""
    pieces: list[AnyStr] = []
    literals = tuple(_find_literals(text))
    done = 0
    for number, (_, start, end) in enumerate(literals):
        pieces += (
            text[done:start],
            _like(text, f"<tvmscript-tx took out JSON {number}>{_copy_line_ends(text, start, end)}"),
        )
        done = end
    pieces.append(text[done:])
    rest = text[:0].join(pieces)
    # A text that has such a mark of its own could not be put together again.
    is_clear = not literals or len(re.findall(_like(text, MARK), rest)) == len(literals)
    return (rest, literals) if is_clear else (text, ())


def _copy_line_ends(text: AnyStr, start: int, end: int) -> str:
    """As many as there are from `start` to `end`, in the style of the first."""
    first = text.find(_like(text, "\n"), start, end)
    if first < 0:
        return "\r" * text.count(_like(text, "\r"), start, end)
    ending = "\r\n" if text[first - 1 : first] == _like(text, "\r") else "\n"
    return ending * text.count(_like(text, "\n"), first, end)


def _find_literals(text: AnyStr) -> Iterator[Literal]:
    done = position = 0
    while (call := text.find(_like(text, CALL), position)) >= 0:
        position = call + len(CALL)
        line = max(text.rfind(_like(text, ending), done, call) for ending in "\r\n") + 1
        statement = _STATEMENT if isinstance(text, str) else _STATEMENT.replace(r"|\ufeff", "")
        found = re.compile(_like(text, statement)).match(text, line) if line >= done else None
        if found is None:
            continue
        if not _is_python(_like(text, f"_({_QUOTES}" * bool(done)) + text[done:line]):
            return  # The call is in a string, or the file has an error above it.
        end = text.find(_like(text, _QUOTES), found.end())
        if text[end - 1 : end] == _like(text, "\\"):
            return
        done = position = len(text) if end < 0 else end  # A file that is cut short keeps its syntax error.
        yield Literal(text, found.end(), done)


def _is_python(code: str | bytes) -> bool:
    if not code:
        return True
    import ast

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def restore_literals(text: bytes, literals: Sequence[Literal]) -> bytes:
    """What was made of a text with marks, with the JSON back in their places."""
    pieces: list[bytes | memoryview] = []
    done = 0
    for mark in re.finditer(MARK.encode(), text) if literals else ():
        pieces += text[done : mark.start()], literals[int(mark[1])].encode()
        done = mark.end()
    return b"".join([*pieces, text[done:]])


def digest_literals(text: str, literals: Sequence[Literal]) -> str:
    """The same with a digest in each place, which the style of line ends does not change."""
    from hashlib import sha256

    def write_digest(mark: re.Match[str]) -> str:
        data, digest = literals[int(mark[1])].encode(), sha256()
        for start in range(0, len(data), _CHUNK):
            digest.update(bytes(data[start : start + _CHUNK]).replace(b"\r", b""))
        return f"<JSON with SHA-256 {digest.hexdigest()}>"

    return re.sub(MARK, write_digest, text) if literals else text
