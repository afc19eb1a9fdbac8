"""Lists what a statement does to buffers, in order, each access with the path that leads to it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from enum import Enum
from typing import NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import NO_FACTS, Facts, is_index
from tvmscript_tx.analysis.paths import LEAVES, Path, block_paths, parts_of
from tvmscript_tx.analysis.pointers import exposed_buffer, record_owners
from tvmscript_tx.diagnostics import Span
from tvmscript_tx.ir import build
from tvmscript_tx.ir.traversal import children

Box = tuple[ir.Range, ...]
Owners = Mapping[ir.Var, ir.Var] | Mapping[ir.Buffer, ir.Buffer]


class AccessKind(Enum):
    READ = "read"
    WRITE = "written"
    ARGUMENT = "passed to a call"
    """An element is read for a call that gives no number. A device's intrinsic may write to it."""
    ESCAPE = "handed on"
    """The buffer, or a pointer into it, is used as a value, so any element may be read or written."""
    VIEW = "viewed"
    """A view of it is declared or matched. That touches nothing, and the view's accesses are listed."""
    ALLOCATE = "allocated"


READ, WRITE, ARGUMENT, ESCAPE, VIEW, ALLOCATE = AccessKind


class Access(NamedTuple):
    kind: AccessKind
    node: ir.Node
    """The load or the store; otherwise the region, the expression or the statement that is the cause."""
    buffer: ir.Buffer
    """As the script names it."""
    storage: ir.Var
    """The parameter, allocation or pointer whose memory `buffer` is."""
    path: Path
    span: Span | None
    matches: Mapping[ir.Buffer, ir.BufferRegion]

    @property
    def may_read(self) -> bool:
        return self.kind in (READ, ARGUMENT, ESCAPE)

    @property
    def may_write(self) -> bool:
        return self.kind in (WRITE, ARGUMENT, ESCAPE)

    @property
    def element(self) -> ir.BufferLoad | ir.BufferStore:
        """`node`, for an access that is known to be a load or a store."""
        assert isinstance(self.node, ir.BufferLoad | ir.BufferStore)
        return self.node

    @property
    def box(self) -> Box:
        """Scalar ranges that cover what it touches of `buffer`."""
        if isinstance(self.node, ir.BufferLoad | ir.BufferStore):
            return tuple(map(_lane_range, self.node.indices, self.buffer.shape))
        return self.node.region if isinstance(self.node, ir.BufferRegion) else whole_box(self.buffer)

    @property
    def region(self) -> ir.BufferRegion:
        """What it touches, in the coordinates of the buffer that a matched one is a part of."""
        buffer, box = self.buffer, self.box
        while (source := self.matches.get(buffer)) is not None:
            kept = len(source.region) - len(box)
            buffer, box = source.buffer, (*source.region[:kept], *map(_shift, box, source.region[kept:]))
        return ir.BufferRegion(buffer, box)


def collect_accesses(
    root: ir.Stmt | ir.Expr,
    facts: Facts = NO_FACTS,
    owners: Owners | None = None,
    *,
    enter_blocks: bool = True,
    once: bool = False,
) -> list[Access]:
    """The accesses in `root`, where `facts` hold. A store follows the loads of its operands.

    `owners` gives the storage of views that are declared outside `root`: see `storage_owners`.
    Without `enter_blocks`, a block counts as the regions that it declares. With `once`, an expression that
    one statement uses under several conditions is listed only under the first, so that the work stays linear.
    """
    found: list[Access] = []
    storages: dict[ir.Var, ir.Var] = dict(owners.items() if owners else ())
    matches: dict[ir.Buffer, ir.BufferRegion] = {}
    seen: set[object] = set()
    stack: list[tuple[ir.Node | Access, Path, Span | None]] = [(root, Path.start(facts), None)]

    def access(kind: AccessKind, cause: ir.Node, buffer: ir.Buffer, where: Path) -> Access:
        return Access(kind, cause, buffer, storages.get(buffer, buffer), where, cause.span or span, matches)

    while stack:
        node, path, span = stack.pop()
        if isinstance(node, Access):
            found.append(node)
            continue
        if isinstance(node, LEAVES):
            if isinstance(node, ir.Buffer):
                found.append(access(ESCAPE, node, node, path)._replace(span=span))
            elif isinstance(node, ir.Var) and isinstance(owner := storages.get(node), ir.Buffer):
                found.append(access(ESCAPE, node, owner, path)._replace(span=span))
            continue
        if isinstance(node, ir.Stmt):
            seen.clear()
            record_owners(node, storages)
        elif (key := node if once else (node, path)) in seen:
            continue
        else:
            seen.add(key)
        span = node.span or span
        below: Iterable[ir.Node | Access | None] = ()
        parts: list[tuple[ir.Node | Access, Path]] = []
        match node:
            case ir.Binary() if not isinstance(node, ir.And | ir.Or):
                stack += (node.b, path, span), (node.a, path, span)
                continue
            case ir.BufferLoad():
                found.append(access(READ, node, node.buffer, path))
                below = *node.indices, node.predicate
            case ir.BufferStore():
                below = node.value, *node.indices, node.predicate, access(WRITE, node, node.buffer, path)
            case ir.Call() | ir.BufferData() if (exposed := exposed_buffer(node)) is not None:
                found.append(access(ESCAPE, node, exposed, path))
                below = children(node.args[0])[1:] if isinstance(node, ir.Call) else ()
            case ir.Call():
                is_procedure = node.dtype.kind in ("void", "handle")
                for each in node.args:
                    if is_procedure and isinstance(each, ir.BufferLoad):
                        below = *below, access(ARGUMENT, each, each.buffer, path), *children(each)[1:]
                    else:
                        below = *below, each
            case ir.AllocBuffer() | ir.AllocConst():
                below = *node.buffer.shape, access(ALLOCATE, node, node.buffer, path)
                if isinstance(node, ir.AllocConst):
                    below = *below, access(WRITE, node, node.buffer, path)
            case ir.DeclBuffer():
                viewed = exposed_buffer(node.data)
                below = *children(node.buffer.ty), node.data if viewed is None else None
                if viewed is not None:
                    found.append(access(VIEW, node, viewed, path))
                    if isinstance(node.data, ir.Call):
                        below = *below, *children(node.data.args[0])[1:]
            case ir.Bind():
                below = (node.value,)
            case ir.Block():
                inner = block_paths(node, path)
                body = inner["body"]
                parts = [(axis.value, inner["axes"]) for axis in node.axes if axis.value is not None]
                parts += [] if node.predicate is None else [(node.predicate, path)]
                parts += [(access(ALLOCATE, node, each, body), body) for each in node.alloc_buffers]
                if enter_blocks:
                    for match in node.match_buffers:
                        matches[match.buffer], viewed = match.source, match.source.buffer
                        parts += [(each, body) for each in match.source.region]
                        parts.append((access(VIEW, match.source, viewed, body), body))
                    parts += [] if node.init is None else [(node.init, inner["init"])]
                    parts.append((node.body, body))
                else:
                    for kind, regions in (READ, node.reads), (WRITE, node.writes):
                        parts += [(access(kind, each, each.buffer, body), body) for each in regions]
            case _:
                parts += parts_of(node, path)
        parts += [(each, path) for each in below if each is not None]
        stack += [(each, where, span) for each, where in reversed(parts)]
    return found


def loads_and_stores(root: ir.Stmt | ir.Expr, facts: Facts = NO_FACTS) -> list[Access]:
    """The accesses that have an `element`."""
    accesses = collect_accesses(root, facts)
    return [each for each in accesses if isinstance(each.node, ir.BufferLoad | ir.BufferStore)]


def is_in_bounds(element: ir.BufferLoad | ir.BufferStore, facts: Facts) -> bool:
    """Whether every index is proved to be within its axis."""
    for index, size in zip(element.indices, element.buffer.shape, strict=True):
        position = facts.polynomial(index)
        if not position.is_transparent:
            return False
        if not all(map(facts.known.is_non_negative, (position, facts.polynomial(size) - position - 1))):
            return False
    return True


def whole_box(buffer: ir.Buffer) -> Box:
    """Every element of `buffer`."""
    return tuple(map(whole_axis, buffer.shape))


def whole_axis(extent: ir.Expr) -> ir.Range:
    return ir.Range(build.const(0, extent.dtype), extent)


def last_of(axis: ir.Range) -> ir.Expr:
    return axis.start if axis.stop is None else build.sub(axis.stop, 1)


def _lane_range(index: ir.Expr, extent: ir.Expr) -> ir.Range:
    if not index.dtype.is_vector:
        return ir.Range(index)
    if isinstance(index, ir.Broadcast):
        return _lane_range(index.value, extent)
    stride = build.constant(index.stride) if isinstance(index, ir.Ramp) and not index.scalable else None
    if not isinstance(index, ir.Ramp) or stride is None or not is_index(index.base):
        return whole_axis(extent)
    reach = stride * (index.lanes - 1)
    return ir.Range(
        *build.match_dtypes(build.add(index.base, min(reach, 0)), build.add(index.base, max(reach, 0) + 1))
    )


def _shift(axis: ir.Range, within: ir.Range) -> ir.Range:
    start = build.add(within.start, axis.start)
    return (
        ir.Range(start)
        if axis.stop is None
        else ir.Range(*build.match_dtypes(start, build.add(within.start, axis.stop)))
    )
