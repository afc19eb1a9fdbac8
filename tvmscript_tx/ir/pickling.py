"""Pickles IR of any depth.

`pickle` recurses into whatever it has not met yet. So a node is written as the list of its parts, leaves
first, in which each part refers only to earlier ones. Variables and operators are left to `pickle` itself,
which keeps each of them one object throughout a dump.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from operator import getitem

from tvmscript_tx.ir.expr import GlobalVar, Var
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.operators import Op
from tvmscript_tx.ir.relax import EXTERN_FUNC_TYPE
from tvmscript_tx.ir.traversal import fold, map_field, nodes_in
from tvmscript_tx.ir.types import MISSING_TYPE

Reduction = tuple[Callable[..., object], tuple[object, ...]]

_MARKERS: dict[str, Node] = {"missing": MISSING_TYPE, "extern": EXTERN_FUNC_TYPE}
"""The nodes that the compiler knows by identity."""
_MARKER_NAMES = {marker: name for name, marker in _MARKERS.items()}


class _Part:
    """Stands for a node while it is pickled, and is unpickled as that node."""

    __slots__ = ("reduction",)

    def __init__(self, make: Callable[..., Node], *arguments: object) -> None:
        self.reduction = make, arguments

    def __reduce__(self) -> Reduction:
        return self.reduction


def reduced(root: Node) -> Reduction:
    """The value of `root.__reduce__()`."""
    parts: dict[Node, object] = {}

    def is_left_to_pickle(node: Node) -> bool:
        return node is not root and isinstance(node, Var | GlobalVar | Op)

    def held_by(node: Node) -> list[Node]:
        values = () if is_left_to_pickle(node) else _fields(node).values()
        return [each for value in values for each in nodes_in(value)]

    def add(node: Node, _: object) -> None:
        if is_left_to_pickle(node):
            parts[node] = node
        elif node in _MARKER_NAMES:
            parts[node] = _Part(_marker, _MARKER_NAMES[node])
        else:
            fields = {name: map_field(value, parts.__getitem__) for name, value in _fields(node).items()}
            parts[node] = _Part(_constructed, type(node), fields)

    fold(root, add, held_by)
    return getitem, (list(parts.values()), -1)


def _fields(node: Node) -> dict[str, object]:
    return {field.name: getattr(node, field.name) for field in node.GIVEN}


def _marker(name: str) -> Node:
    return _MARKERS[name]


def _constructed(kind: Callable[..., Node], fields: Mapping[str, object]) -> Node:
    return kind(**fields)
