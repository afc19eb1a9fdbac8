"""The public walk and map. Unlike the compiler's own, they call back at every occurrence of a node."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import Any, Literal

from tvmscript_tx.ir.expr import Var
from tvmscript_tx.ir.node import Node, Role, map_field, nodes_in
from tvmscript_tx.ir.traversal import Steps, trampoline, with_children
from tvmscript_tx.ir.types import PrimType


class WalkResult(Enum):
    """What a walk does after a callback. Returning None is `ADVANCE`."""

    ADVANCE = "advance"
    SKIP = "skip"
    """Leave out this node's children. It has no effect once they have been visited."""
    STOP = "stop"
    """End the walk at this node."""


class DefRegion(Enum):
    """Whether a variable is being used or defined."""

    NONE = "none"
    SIMPLE = "simple"
    """The variable is defined here; those in its type are uses."""
    PATTERN = "pattern"
    """The variable is defined here, and so are the new sizes in its type."""


Callback = Callable[..., Any]
Callbacks = Callback | Mapping[Any, Callback] | tuple[Any, Callback] | Sequence[tuple[Any, Callback]]
"""One function for all nodes, or pairs of a class (or tuple of classes) and a function."""
Order = Literal["pre", "post"]

_REGIONS = {Role.BINDER: DefRegion.SIMPLE, Role.PATTERN: DefRegion.PATTERN}


def structural_walk(
    ir: Any, visit: Callbacks, *, order: Order = "pre", with_def_region: bool = False
) -> Node | None:
    """Call `visit` on each node of `ir`, and give the node at which it returned `WalkResult.STOP`, if any.

    Fields are visited in their declared order, so parameters come before the types that use them.
    Names and attributes are not visited; operators and global variables are leaves. With
    `with_def_region`, `visit` also gets each node's `DefRegion`.
    """
    call = _dispatcher(visit, order, with_def_region, otherwise=lambda node: None)
    stack = [(each, DefRegion.NONE, False) for each in reversed(_roots(ir))]
    while stack:
        current, region, leaving = stack.pop()
        if leaving or order == "pre":
            result = call(current, region)
            if result is WalkResult.STOP:
                return current
            if leaving or result is WalkResult.SKIP:
                continue
        else:
            stack.append((current, region, True))
        stack += [(child, inner, False) for child, inner in reversed(_children(current, region))]
    return None


def structural_map(
    ir: Any, rewrite: Callbacks, *, order: Order = "post", with_def_region: bool = False
) -> Any:
    """`ir` with each node replaced by what `rewrite` returns for it; None keeps the node.

    An untouched node comes back as the same object. A variable that is replaced where it is
    defined, or whose type changes there, is replaced in all its uses without another call.
    """
    call = _dispatcher(rewrite, order, with_def_region, otherwise=lambda node: node)
    remapped: dict[Node, Node] = {}

    def apply(current: Node, region: DefRegion) -> Node:
        result = call(current, region)
        if result is not None and not isinstance(result, Node):
            raise TypeError(f"`rewrite` must return a node or None, not {type(result).__name__}")
        return current if result is None else result

    def map_node(original: Node, region: DefRegion) -> Steps[Node]:
        if original in remapped:
            return remapped[original]
        current = apply(original, region) if order == "pre" else original
        if region is not DefRegion.NONE or not isinstance(current, Var):
            results = []
            for child, inner in _children(current, region):
                results.append((yield map_node(child, inner)))
            current = _rebuilt(current, results)
        if order == "post":
            current = apply(current, region)
        if isinstance(original, Var) and region is not DefRegion.NONE and current is not original:
            remapped[original] = current
        return current

    roots = iter([trampoline(map_node(each, DefRegion.NONE)) for each in _roots(ir)])
    return map_field(tuple(ir) if isinstance(ir, list) else ir, lambda _: next(roots))


def _roots(ir: object) -> Sequence[Node]:
    if not isinstance(ir, Node | tuple | list):
        raise TypeError(f"expected IR or a sequence of IR, not {type(ir).__name__}")
    return nodes_in(tuple(ir) if isinstance(ir, list) else ir)


def _children(parent: Node, region: DefRegion) -> list[tuple[Node, DefRegion]]:
    if isinstance(parent, Var) and type(parent.ty) is PrimType:
        return []
    inherited = DefRegion.PATTERN if region is DefRegion.PATTERN else DefRegion.NONE
    return [
        (child, _REGIONS.get(role, inherited))
        for name, role in parent.TRAVERSED
        for child in nodes_in(getattr(parent, name))
    ]


def _rebuilt(parent: Node, new_children: list[Node]) -> Node:
    if not new_children:
        return parent
    remaining = iter(new_children)
    return with_children(parent, lambda _: next(remaining))


def _dispatcher(
    callbacks: Any, order: Order, with_def_region: bool, otherwise: Callable[[Node], Node | None]
) -> Callable[[Node, DefRegion], object]:
    if order not in ("pre", "post"):
        raise ValueError(f'`order` is "pre" or "post", not {order!r}')
    if callable(callbacks):
        entries = [(Node, callbacks)]
    elif isinstance(callbacks, Mapping):
        entries = list(callbacks.items())
    else:
        entries = [callbacks] if len(callbacks) == 2 and callable(callbacks[1]) else list(callbacks)

    def call(current: Node, region: DefRegion) -> object:
        for kind, callback in entries:
            if isinstance(current, kind):
                return callback(current, region) if with_def_region else callback(current)
        return otherwise(current)

    return call
