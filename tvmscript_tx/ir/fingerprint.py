"""A digest of IR for the keys of caches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum
from functools import cache
from operator import attrgetter
from typing import Any

from blake3 import blake3

from tvmscript_tx.diagnostics import Span
from tvmscript_tx.ir.attrs import FrozenMap
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.expr import Var
from tvmscript_tx.ir.function import BaseFunc, IRModule
from tvmscript_tx.ir.node import Node

_PLAIN = frozenset({str, int, type(None), DType})


def fingerprint(ir: object) -> str:
    """It also covers names and positions, as the messages in compiled code do.

    It is the same in every process, whichever equal parts are one object. A function's is computed once.
    """
    if isinstance(ir, IRModule):
        functions = {str(name): fingerprint(function) for name, function in ir.functions.items()}
        others = [getattr(ir, field.name) for field in ir.COMPARED if field.name != "functions"]
        return _digest([functions, others, ir.name, ir.span])
    if not isinstance(ir, BaseFunc):
        return _digest(ir)
    if (known := getattr(ir, "_fingerprint", None)) is None:
        remember_fingerprint(ir, known := _digest(ir))
    return known


def remember_fingerprint(function: BaseFunc, digest: str) -> None:
    object.__setattr__(function, "_fingerprint", digest)


def _digest(root: object) -> str:
    """Hashes a table with a row for each distinct value, in which a row refers to its parts by number."""
    rows: dict[tuple[object, ...], tuple[int]] = {}
    numbers: dict[int, tuple[int]] = {}  # By `id`. `root` keeps every value alive.
    pending = [root]
    while pending:
        value = pending[-1]
        if id(value) in numbers:
            pending.pop()
            continue
        kind: Any = type(value)
        tag, list_parts = _find_layout(kind)
        row: list[object] = [tag]
        depth = len(pending)
        for part in list_parts(value):
            if type(part) in _PLAIN:
                row.append(part)
            elif type(part) is Span:
                row += part
            elif (number := numbers.get(id(part))) is not None:
                row.append(number)
            else:
                pending.append(part)
        if len(pending) == depth:
            if isinstance(value, Var):
                row.append(len(rows))  # It equals no other.
            numbers[id(pending.pop())] = rows.setdefault(tuple(row), (len(rows),))
    return blake3(ascii([*rows]).encode()).hexdigest()


@cache
def _find_layout(kind: type) -> tuple[str, Callable[[Any], Sequence[object]]]:
    """What the row of such a value starts with, and what lists its parts."""
    if issubclass(kind, Node):
        names = ["digest", "ty"] if kind.HAS_DIGEST else [field.name for field in kind.COMPARED]
        names += ["name"] * any(field.name == "name" for field in kind.FIELDS)
        return kind.__name__, attrgetter(*names, "span") if names else lambda node: (node.span,)
    if issubclass(kind, tuple | list):
        return "items", lambda items: items
    if issubclass(kind, FrozenMap | dict):
        return "map", lambda map: [part for key in sorted(map, key=str) for part in (str(key), map[key])]
    if issubclass(kind, bytes):
        return "bytes", lambda content: (blake3(content).hexdigest(),)
    if issubclass(kind, float):
        return "float", lambda number: (number.hex(),)
    if issubclass(kind, str):
        return "str", lambda text: ("".join(text),)
    if issubclass(kind, int):
        return "bool" if kind is bool else "int", lambda number: (int(number),)
    if issubclass(kind, Enum):
        return kind.__name__, lambda member: (member.name,)
    return kind.__name__, lambda other: ()  # Its `repr` may hold an address, which differs between processes.
