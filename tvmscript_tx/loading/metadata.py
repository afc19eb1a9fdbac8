"""`tvm.ir.load_json`, with which a printed script begins, and `save_json`."""

from __future__ import annotations

import re
import sys
import warnings
from types import FrameType
from typing import Any, NoReturn

from tvmscript_tx.builder.positions import source_of
from tvmscript_tx.diagnostics import Diagnostic, Mistake, ScriptError, Span
from tvmscript_tx.ir.metadata.reader import DamagedGraph, Excerpt, Unreadable, read_graph
from tvmscript_tx.transpiler.literals import MARK

_PRINT_AGAIN = "print the module again with `script(show_meta=True)`, and save all of that text"


class _Entries(list[object]):
    """The objects of one type, as in `metadata[NAME]`."""

    def __getitem__(self, index: Any) -> Any:
        if type(index) is int and index >= len(self):
            raise _NoEntry(f"`metadata` has {len(self)} of this type, so there is no entry {index}")
        if isinstance(entry := super().__getitem__(index), Unreadable):
            raise entry.refuse()
        return entry


class _Metadata(dict[object, object]):
    def __missing__(self, name: object) -> NoReturn:
        raise _NoEntry(f"`metadata` has no {name!r}; it has {', '.join(map(repr, self)) or 'nothing'}")


class _NoEntry(Mistake, KeyError, IndexError):
    def __init__(self, message: str) -> None:
        super().__init__("damaged-data", message, _PRINT_AGAIN)


def load_json(json_str: str) -> object:
    """The object in TVM's JSON, with a constant for each tensor. Raises `ScriptError` if it is damaged."""
    if not isinstance(json_str, str):
        raise TypeError(f"`load_json` takes JSON as a string, not a {type(json_str).__name__}")
    caller = sys._getframe(1)
    source, mark = source_of(caller), re.fullmatch(MARK, json_str)
    try:
        if source is not None and mark is not None and source.literals:
            root = read_graph(Excerpt(*source.literals[int(mark[1])]), _unescape)
        else:
            root = read_graph(Excerpt(json_str, 0, len(json_str)))
    except DamagedGraph as damage:
        is_literal = any(each is json_str for each in caller.f_code.co_consts)
        span = _locate(caller, damage.line if is_literal else 0)
        raise ScriptError([Diagnostic("damaged-data", str(damage), span, _PRINT_AGAIN)]) from None
    if isinstance(root, dict) and all(type(each) is list for each in root.values()):
        return _Metadata({name: _Entries(entries) for name, entries in root.items()})
    _require_readable(root)
    return root


def save_json(node: object) -> str:
    """Constants, tensors, strings, numbers, and lists and maps of them, as JSON that TVM 0.27 reads too."""
    from tvmscript_tx.ir.metadata.writer import write_graph

    return "".join(write_graph(node))


def _unescape(literal: bytes) -> str:
    """The value of a string literal with this between its quotes."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # An escape that means nothing stays as it is.
        return literal.decode().encode("latin-1", "backslashreplace").decode("unicode_escape")


def _require_readable(value: object) -> None:
    if isinstance(value, Unreadable):
        raise value.refuse()
    for item in (
        [*value, *value.values()] if isinstance(value, dict) else value if type(value) is list else ()
    ):
        _require_readable(item)


def _locate(caller: FrameType, lines_down: int) -> Span:
    """The place that is so many lines below the start of the call that `caller` is making."""
    file, line = caller.f_code.co_filename, caller.f_lineno
    if (source := source_of(caller)) is not None and source.origins:
        file, line = source.file, source.origins[min(line, len(source.origins)) - 1]
    return Span(file, line + lines_down, 1, line + lines_down, 1)
