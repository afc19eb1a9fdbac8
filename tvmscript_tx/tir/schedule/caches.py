"""A cache of a buffer: its memory, the stages that copy to and from it, and the accesses that use it."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import ESCAPE, collect_accesses, whole_axis
from tvmscript_tx.analysis.arithmetic import Facts
from tvmscript_tx.analysis.layouts import is_compact
from tvmscript_tx.analysis.polynomial import Polynomial
from tvmscript_tx.analysis.queries import defined_in, variables_in
from tvmscript_tx.ir import build
from tvmscript_tx.ir.traversal import Rules
from tvmscript_tx.tir.schedule.boxes import Box, Interval, enclose_in_loops, shape_box
from tvmscript_tx.tir.schedule.cursor import BlockCursor
from tvmscript_tx.tir.schedule.errors import ScheduleError
from tvmscript_tx.tir.schedule.indexing import point_of
from tvmscript_tx.tir.schedule.scopes import BlockScope

_STORAGE_SCOPE = re.compile(r"(global|shared|warp|local|texture)(\.\S+)?|(wmma|amx|m16n8k8|metal)\.\S+")


def check_storage_scope(name: str, at: ir.Node) -> None:
    if not _STORAGE_SCOPE.fullmatch(name):
        raise ScheduleError(f'"{name}" is not a storage scope, as "global", "shared" and "local" are', at)


def copy_block(name: str, origin: ir.BufferLoad, target: ir.BufferLoad, at: ir.Node) -> ir.Block:
    """A block, as yet without axes, that copies one element."""
    reads, writes = ((point_of(each.buffer, each.indices),) for each in (origin, target))
    store = ir.BufferStore(target.buffer, target.indices, origin, span=at.span)
    return ir.Block(name, None, (), (), (), reads, writes, None, store, span=at.span)


class Cache:
    def __init__(
        self,
        scope: BlockScope,
        source: ir.Buffer,
        storage_scope: str,
        facts: Facts,
        window: Box | None,
        users: Sequence[BlockCursor],
    ) -> None:
        """It holds just `window` of `source`, or has its whole shape if that is None."""
        check_storage_scope(storage_scope, users[0].stmt)
        if source in scope.hidden or defined_in(scope.body) & variables_in(source.ty):
            raise ScheduleError(f"`{source.name}` is not defined throughout the scope of its cache", source)
        self.source, self._facts, self._users = source, facts, users
        whole = shape_box(source, facts)
        if any(
            each.kind is ESCAPE and each.buffer is source for u in users for each in collect_accesses(u.stmt)
        ):
            window = None  # Offsets from a pointer have to mean the same elements.
            if not is_compact(source):
                raise ScheduleError(
                    f"a pointer to `{source.name}` is used, and its cache has no strides", source
                )
        counters = {each.var for each in scope.root.ancestors if isinstance(each, ir.For)}
        unusable = counters | defined_in(scope.body)  # In the shape, or within a block that has axes.
        if window is None or any(unusable.intersection(end.variables) for span in window for end in span[:2]):
            window = whole
        self._origin = [span.first for span in window]
        shape = [
            size if span[:2] == full[:2] else span.extent.to_expr(size.dtype)
            for size, span, full in zip(source.shape, window, whole, strict=True)
        ]
        ty = ir.BufferType(tuple(shape), source.dtype, scope=storage_scope, hints=source.ty.hints)
        self.buffer = ir.Buffer(f"{source.name}_{storage_scope}", ty, span=source.span)

    def fill(self, box: Box, name: str | None = None) -> ir.Stmt:
        """A stage that copies `box` of the source into the cache."""
        return self._copy(box, name or self.buffer.name, is_inward=True)

    def flush(self, box: Box) -> ir.Stmt:
        """A stage that copies `box` of the source back from the cache."""
        return self._copy(box, self.buffer.name, is_inward=False)

    def _copy(self, box: Box, name: str, is_inward: bool) -> ir.Stmt:
        axes = [
            ir.BlockAxis(ir.AxisKind.SPATIAL, whole_axis(size), None, build.variable(f"v{at}", size.dtype))
            for at, size in enumerate(self.buffer.shape)
        ]
        inner = [axis.var for axis in axes]
        outer = [
            build.add(start.to_expr(var.dtype), var) for start, var in zip(self._origin, inner, strict=True)
        ]
        ends = build.load(self.source, *outer), build.load(self.buffer, *inner)
        origin, target = ends if is_inward else ends[::-1]
        block = copy_block(name, origin, target, self._users[0].stmt).replace(axes=axes)
        shifted = [_shift(span, start) for span, start in zip(box, self._origin, strict=True)]
        return enclose_in_loops(block, shifted, self._facts)

    def redirect_users(self) -> dict[ir.Stmt, ir.Stmt]:
        """Each of its users, with the cache in the place of the source."""
        return {each.stmt: self._redirect(each.stmt) for each in self._users}

    def _redirect(self, block: ir.Block) -> ir.Block:
        def move_element(access: ir.BufferLoad | ir.BufferStore) -> ir.Node:
            if access.buffer is not self.source:
                return access
            return access.replace(
                buffer=self.buffer, indices=list(map(self._index, access.indices, self._origin))
            )

        def move_region(region: ir.BufferRegion) -> ir.Node:
            if region.buffer is not self.source:
                return region
            ranges = (
                ir.Range(
                    self._index(axis.start, start),
                    None if axis.stop is None else self._index(axis.stop, start),
                )
                for axis, start in zip(region.region, self._origin, strict=True)
            )
            return region.replace(buffer=self.buffer, region=tuple(ranges))

        rules: Rules = {
            ir.BufferLoad: move_element,
            ir.BufferStore: move_element,
            ir.BufferRegion: move_region,
        }
        return ir.substitute(ir.rewrite(block, rules), {self.source: self.buffer})

    def _index(self, index: ir.Expr, origin: Polynomial) -> ir.Expr:
        if origin == 0:
            return index
        if isinstance(index, ir.Ramp):
            return index.replace(base=self._index(index.base, origin))
        return self._facts.simplify(build.sub(index, origin.to_expr(index.dtype.element)))


def _shift(span: Interval, origin: Polynomial) -> Interval:
    floors, ceilings = (tuple(each - origin for each in side) for side in (span.floors, span.ceilings))
    return Interval(span.first - origin, span.last - origin, floors, ceilings)
