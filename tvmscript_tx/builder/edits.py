"""Tells whether a file still holds the text that Python compiled, which a live decorator reads again."""

from __future__ import annotations

import os
import struct
import sys
import warnings
from collections.abc import Mapping
from functools import lru_cache
from importlib.machinery import SourceFileLoader
from types import CodeType, FrameType, FunctionType

from tvmscript_tx.builder.captures import IMPORTED_AT
from tvmscript_tx.diagnostics import Diagnostic, ScriptError, Span

_CLOCK_TICK = 0.02
"""How far a file's time may lag behind the clock, in seconds."""


def refuse_edited(
    definition: object, caller: FrameType, names: Mapping[str, object], content: str, line: int
) -> None:
    """Raise `ScriptError` unless `content`, the present text of a definition's module, is what is running."""
    file = names.get("__file__")
    members = vars(definition).values() if isinstance(definition, type) else [definition]
    running = [caller.f_code, *(each.__code__ for each in members if isinstance(each, FunctionType))]
    running = [code for code in running if code.co_filename == file]
    if not running or not isinstance(file, str) or not os.path.exists(file):
        return
    changed_at = os.stat(file).st_ctime
    is_recent = changed_at > IMPORTED_AT - _CLOCK_TICK
    is_plain = type(names.get("__loader__")) is SourceFileLoader
    if is_plain:
        is_edited = not _code_objects(content, file).issuperset(running)
        # Python compiles no trace of a local variable's annotation, but it wrote bytecode as it imported.
        bytecode = names.get("__cached__")
        if is_recent and isinstance(bytecode, str) and not sys.dont_write_bytecode:
            is_edited |= os.access(bytecode, os.W_OK) and _is_stale(bytecode, file)
    else:  # Its loader may rewrite code, as pytest's does each `assert`, so a difference proves little.
        comparable = [code for code in running if _is_as_written(code)]
        is_edited = is_recent and not _code_objects(content, file).issuperset(comparable)
    if is_edited:
        message = "this file was edited after its import, so the script that Python read is no longer there"
        help = "reload the module with `importlib.reload`, or start Python again"
        raise ScriptError([Diagnostic("misplaced", message, Span(file, line, 1, line, 1), help)])


def _is_as_written(code: CodeType) -> bool:
    """Whether `code` is free of what pytest adds, which it names so that no source can."""
    inner = [each for each in code.co_consts if isinstance(each, CodeType)]
    return not any("@" in name for name in code.co_names) and all(map(_is_as_written, inner))


def _is_stale(bytecode: str, file: str) -> bool:
    """Whether a `.pyc` file records another time or size than its source has (PEP 552)."""
    with open(bytecode, "rb") as stream:
        _, flags, *recorded = struct.unpack("<4I", stream.read(16).ljust(16, b"\0"))
    status = os.stat(file)
    return not flags and recorded != [int(status.st_mtime) & 0xFFFFFFFF, status.st_size]


@lru_cache(maxsize=4)
def _code_objects(content: str, file: str) -> frozenset[CodeType]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            found = [compile(content, file, "exec", dont_inherit=True)]
    except (SyntaxError, ValueError):
        return frozenset()
    for code in found:
        found += [each for each in code.co_consts if isinstance(each, CodeType)]
    return frozenset(found)
