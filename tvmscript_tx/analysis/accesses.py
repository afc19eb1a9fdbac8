"""Lists what a statement does to buffers, in order, each access with the path that leads to it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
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
    statement: ir.Stmt | None
    """The innermost one that it is part of."""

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
    collector = _Collector(owners, enter_blocks)
    found: list[Access] = []
    statement = None
    seen: set[object] = set()  # In that statement.
    stack: list[tuple[_Part, Path, Span | None]] = [(root, Path.start(facts), None)]
    while stack:
        part, path, span = stack.pop()
        if isinstance(part, _Use):
            storage = collector.owners.get(part.buffer, part.buffer)
            span = span if isinstance(part.node, ir.Var) else part.node.span or span
            found.append(Access(*part, storage, path, span, collector.matches, statement))
        elif isinstance(part, ir.Var):
            if isinstance(
                buffer := part if isinstance(part, ir.Buffer) else collector.owners.get(part), ir.Buffer
            ):
                stack.append((_Use(ESCAPE, part, buffer), path, span))
        elif part is not None and not isinstance(part, LEAVES):
            if isinstance(part, ir.Stmt):
                statement = part
                seen.clear()
                record_owners(part, collector.owners)
            if (key := part if once else (part, path)) not in seen:
                seen.add(key)
                stack += [
                    (each, inner, part.span or span) for each, inner in collector.parts(part, path)[::-1]
                ]
    return found


class _Use(NamedTuple):
    kind: AccessKind
    node: ir.Node
    buffer: ir.Buffer


_Part = ir.Node | _Use | None


class _Collector:
    def __init__(self, owners: Owners | None, enter_blocks: bool) -> None:
        self.owners: dict[ir.Var, ir.Var] = dict(owners.items() if owners else ())
        self.matches: dict[ir.Buffer, ir.BufferRegion] = {}
        self._enter_blocks = enter_blocks

    def parts(self, node: ir.Node, path: Path) -> Sequence[tuple[_Part, Path]]:
        """What `node` evaluates and what it does, in order."""
        if isinstance(node, ir.Block):
            return list(self._block_parts(node, path))
        plain = _plain_parts(node)
        return parts_of(node, path) if plain is None else [(each, path) for each in plain]

    def _block_parts(self, block: ir.Block, path: Path) -> Iterator[tuple[_Part, Path]]:
        inner = block_paths(block, path)
        yield from ((axis.value, inner["axes"]) for axis in block.axes)
        yield block.predicate, path
        parts: list[_Part] = [_Use(ALLOCATE, block, each) for each in block.alloc_buffers]
        if self._enter_blocks:
            for match in block.match_buffers:
                self.matches[match.buffer] = match.source
                parts += [*match.source.region, _Use(VIEW, match.source, match.source.buffer)]
        else:
            parts += [_Use(READ, each, each.buffer) for each in block.reads]
            parts += [_Use(WRITE, each, each.buffer) for each in block.writes]
        yield from ((each, inner["body"]) for each in parts)
        if self._enter_blocks:
            yield from ((block.init, inner.get("init", path)), (block.body, inner["body"]))


def _plain_parts(node: ir.Node) -> Sequence[_Part] | None:
    """The parts of a node that adds no step to their path. None where its fields say it all."""
    match node:
        case ir.Binary() if not isinstance(node, ir.And | ir.Or):
            return node.a, node.b
        case ir.BufferLoad():
            return _Use(READ, node, node.buffer), *node.indices, node.predicate
        case ir.BufferStore():
            return node.value, *node.indices, node.predicate, _Use(WRITE, node, node.buffer)
        case ir.Call() | ir.BufferData() if (buffer := exposed_buffer(node)) is not None:
            return _Use(ESCAPE, node, buffer), *_address_operands(node)
        case ir.Call():
            is_procedure = node.dtype.kind in ("void", "handle")
            return [
                part for each in node.args for part in (_argument_parts(each) if is_procedure else [each])
            ]
        case ir.AllocBuffer():
            return *node.buffer.shape, _Use(ALLOCATE, node, node.buffer)
        case ir.AllocConst():
            return _Use(ALLOCATE, node, node.buffer), _Use(WRITE, node, node.buffer)
        case ir.DeclBuffer() if (buffer := exposed_buffer(node.data)) is not None:
            return _Use(VIEW, node, buffer), *_address_operands(node.data), *children(node.buffer.ty)
        case ir.DeclBuffer():
            return node.data, *children(node.buffer.ty)
        case ir.Bind():
            return (node.value,)
    return None


def _address_operands(pointer: ir.Expr) -> list[ir.Node]:
    return children(pointer.args[0])[1:] if isinstance(pointer, ir.Call) else []


def _argument_parts(argument: ir.Expr) -> list[_Part]:
    if isinstance(argument, ir.BufferLoad):
        return [_Use(ARGUMENT, argument, argument.buffer), *children(argument)[1:]]
    return [argument]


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
