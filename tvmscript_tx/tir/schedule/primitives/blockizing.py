"""The step that makes a block of a tile: each axis parts into the tile's number and a place in it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import whole_axis
from tvmscript_tx.analysis.arithmetic import Facts, conjuncts
from tvmscript_tx.analysis.iterators import IteratorMap, exact_quotient
from tvmscript_tx.analysis.polynomial import Polynomial
from tvmscript_tx.analysis.queries import is_pure, own_jumps, variables_in
from tvmscript_tx.analysis.regions import infer_regions
from tvmscript_tx.ir import build
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.traversal import with_fresh_definitions
from tvmscript_tx.tir.schedule.blocks import axes_of, footprint
from tvmscript_tx.tir.schedule.boxes import nest
from tvmscript_tx.tir.schedule.cursor import BlockCursor, Edit, LoopCursor
from tvmscript_tx.tir.schedule.errors import ScheduleError
from tvmscript_tx.tir.schedule.indexing import check_own_nest, simplify_accesses
from tvmscript_tx.tir.schedule.instruction import instruction
from tvmscript_tx.tir.schedule.inverses import axis_loops
from tvmscript_tx.tir.schedule.scopes import BlockScope, check_independent, edit, shared_loops


@instruction("Blockize", "target")
def blockize(target: LoopCursor | Sequence[BlockCursor], preserve_unit_iters: bool = True) -> Edit:
    """Make one block of a loop that holds a single block, or of several blocks that follow each other."""
    if isinstance(target, LoopCursor):
        outer = blockize_loop(target, preserve_unit_iters)
        return Edit(target.replace(outer), outer)
    if isinstance(target, BlockCursor) or not target or not all(isinstance(b, BlockCursor) for b in target):
        raise TypeError("`blockize` takes a loop, or a list of blocks")
    return _blockize_blocks(target, preserve_unit_iters)


def blockize_loop(loop: LoopCursor, preserve_unit_iters: bool) -> ir.Block:
    """The block to put in the place of `loop`."""
    if len(blocks := loop.child_blocks) != 1:
        raise ScheduleError(f"{loop} holds {len(blocks)} blocks, not one", loop.stmt)
    [block] = blocks
    tile = _Tile(block, len(loop.loops), preserve_unit_iters)
    outer = tile.enclose(f"{block.stmt.name}_o", tile.outer_axes, nest(tile.loops, tile.make_inner()))
    return infer_regions(outer.replace(init=block.stmt.init and tile.make_init()))


def _blockize_blocks(blocks: Sequence[BlockCursor], preserve_unit_iters: bool) -> Edit:
    scope, first = BlockScope(blocks[0]), blocks[0]
    depth = min(len(shared_loops(first, each)) for each in blocks)
    tops = [[*(loop.stmt for loop in each.loops), each.stmt][depth] for each in blocks]
    siblings = ir.statements(first.loops[depth - 1].stmt.body if depth else scope.body)
    start = siblings.index(tops[0]) if tops[0] in siblings else len(siblings)
    if list(siblings[start : start + len(tops)]) != tops:
        raise ScheduleError("the blocks must follow each other directly, in the order given", first.stmt)
    tiles = [_Tile(each, depth, preserve_unit_iters) for each in blocks]
    axes: list[ir.BlockAxis] = []
    parts = []
    for block, tile in zip(blocks, tiles, strict=True):
        if block.stmt.init is not None:
            raise ScheduleError(f"{block} has a `T.init()`; use `decompose_reduction` first", block.stmt)
        if not structural_equal(tile.outer_predicate, tiles[0].outer_predicate):
            raise ScheduleError(f"{block} and {first} do not run under the same condition", block.stmt)
        shared = {}
        for at, axis in enumerate(tile.outer_axes):
            if at < len(axes) and structural_equal(axes[at], axis):
                shared[axis.var] = axes[at].var
            else:
                axes.append(axis)
        parts.append(ir.substitute(nest(tile.loops, tile.make_inner()), shared))
    name = "".join(f"{each}_" for each in ("outer", *(block.stmt.name for block in blocks)))
    outer = infer_regions(tiles[0].enclose(name, axes, ir.sequence(*parts)))
    return Edit(scope.rebuild(edit(scope.body, dict.fromkeys(tops, ir.sequence()) | {tops[0]: outer})), outer)


class _Tile:
    """A block, with the loops around it after the first `depth`."""

    def __init__(self, block: BlockCursor, depth: int, preserve_unit_iters: bool) -> None:
        check_own_nest(block, block.loops[depth:])
        self._block, self._preserve_unit_iters = block, preserve_unit_iters
        self._around = [each.stmt for each in block.loops[:depth]]
        self.loops = [each.stmt for each in block.loops[depth:]]
        self._inside = {each.var for each in self.loops}
        self._outside = {each.var for each in block.ancestors if isinstance(each, ir.For)} - self._inside
        for loop in self.loops:
            header = loop.replace(body=ir.sequence())
            if self._outside & variables_in(header) or not is_pure(header) or own_jumps(loop.body):
                raise ScheduleError(f"the loop `{loop.var.name}` does not run alike in every tile", loop)
        self.outer_predicate, self._inner_predicate = self._part_predicate()
        self.outer_axes: list[ir.BlockAxis] = []
        self._inner_axes: list[ir.BlockAxis] = []
        self._values = {axis.var: self._part_axis(axis) for axis in block.stmt.axes}

    def _part_predicate(self) -> tuple[ir.Expr | None, ir.Expr | None]:
        outer, inner, predicate = list[ir.Expr](), list[ir.Expr](), self._block.stmt.predicate
        for part in conjuncts(predicate) if predicate is not None else ():
            used = variables_in(part)
            if not is_pure(part) or (used & self._inside and used & self._outside):
                raise ScheduleError(
                    f"the condition {part!r} of {self._block} differs between tiles; "
                    "split by a divisor of the extent, or use `pad_einsum` first",
                    self._block.stmt,
                )
            (inner if used & self._inside else outer).append(part)
        return build.all_of(outer) if outer else None, build.all_of(inner) if inner else None

    def _part_axis(self, axis: ir.BlockAxis) -> ir.Expr:
        """Add its outer axis, and an inner one unless that has one value. Gives it in their terms."""
        facts, dtype, name = self._block.facts, axis.var.dtype, axis.var.name
        assert axis.value is not None
        whole = facts.polynomial(axis.value)
        inner, outer = whole.partition(
            lambda monomial, _: not self._inside.isdisjoint(Polynomial(0, {monomial: 1}).variables)
        )
        found = self._read(inner, dtype, self.loops, self._inner_predicate)
        number = found and exact_quotient(outer, found[1])
        has_other_axes = variables_in(axis.value) & {each.var for each in self._block.stmt.axes}
        if (
            not found
            or not number
            or not whole.is_transparent
            or has_other_axes
            or self._outside & {*inner.variables}
        ):
            raise ScheduleError(
                f"the axis `{name}` of {self._block} does not go through whole tiles that lie apart",
                self._block.stmt,
            )
        place, size = found
        if counted := self._read(number, dtype, self._around, self.outer_predicate):
            value, domain = counted[0], whole_axis(counted[1].to_expr(dtype))
        else:
            value = number.to_expr(dtype) if inner.terms else axis.value
            domain = axis.domain if size == 1 else self._tiles_of(axis, size)
        is_unit = build.constant(domain.start) == 0 and build.constant(domain.stop) == 1
        self.outer_axes.append(ir.BlockAxis(axis.kind, domain, value, build.variable(f"{name}_o", dtype)))
        outer_var = self.outer_axes[-1].var
        if size == 1:
            return build.const(0, dtype) if is_unit and not self._preserve_unit_iters else outer_var
        var, extent = build.variable(f"{name}_i", dtype), size.to_expr(dtype)
        self._inner_axes.append(ir.BlockAxis(axis.kind, whole_axis(extent), place, var))
        return var if is_unit else build.add(build.mul(outer_var, extent), var)

    def _tiles_of(self, axis: ir.BlockAxis, size: Polynomial) -> ir.Range:
        domain, extent = axis.domain, size.to_expr(axis.var.dtype)
        ends = (
            build.floordiv(domain.start, extent),
            build.ceildiv(build.stop_of(domain), extent),
        )
        return ir.Range(*map(self._block.facts.simplify, ends))

    def _read(
        self, part: Polynomial, dtype: ir.DType, loops: Sequence[ir.For], predicate: ir.Expr | None
    ) -> tuple[ir.Expr, Polynomial] | None:
        """TVM's form of `part` and its extent, if it counts up from zero while `loops` run."""
        facts, value = self._block.facts, part.to_expr(dtype)
        iterators = IteratorMap(loops, facts, predicate)
        digits = iterators.parse(value)
        if not digits or digits.base != 0 or not all(facts.known.is_non_negative(s) for _, s in digits.terms):
            return None
        return iterators.simplify([value], self._preserve_unit_iters)[0], digits.span + 1

    def _rewrite(self, block: ir.Block) -> ir.Block:
        """The old block in terms of the new axes."""
        block = ir.substitute(block.replace(axes=(), predicate=None), self._values)
        outer = self.enclose("", self.outer_axes, block)
        facts = reduce(Facts.with_loop, axis_loops(outer), self._block.facts)
        return simplify_accesses(block.replace(axes=self._inner_axes, predicate=self._inner_predicate), facts)

    def enclose(self, name: str, axes: Sequence[ir.BlockAxis], body: ir.Stmt) -> ir.Block:
        span = self._block.stmt.span
        return ir.Block(name, self.outer_predicate, tuple(axes), (), (), (), (), None, body, span=span)

    def make_inner(self) -> ir.Block:
        stmt = self._block.stmt
        read = {each.buffer for each in stmt.reads}
        accumulators = [each for each in stmt.writes if stmt.init and each.buffer not in read]
        return self._rewrite(stmt.replace(init=None, reads=(*accumulators, *stmt.reads)))

    def make_init(self) -> ir.Stmt:
        """A nest that starts every result of the tile."""
        self._check_init()
        stmt = self._block.stmt
        block = self._rewrite(
            stmt.replace(init=None, body=stmt.init, reads=(), annotations={}, identity=None)
        )
        axes = axes_of(block, ir.AxisKind.SPATIAL)
        used = {var for axis in axes for var in variables_in(axis)}
        loops = [each for each in self.loops if each.var in used]
        parts = conjuncts(block.predicate) if block.predicate is not None else ()
        kept = [each for each in parts if variables_in(each) & self._inside <= used]
        block = block.replace(
            name=f"{stmt.name}_init", axes=axes, predicate=build.all_of(kept) if kept else None
        )
        names = {axis.var: axis.var.replace(name=f"{axis.var.name}_init") for axis in axes}
        return with_fresh_definitions(nest(loops, infer_regions(block)), names)

    def _check_init(self) -> None:
        """The tile's results may all be started before its first step."""
        block, stmt = self._block, self._block.stmt
        assert stmt.init is not None
        reduced = axes_of(stmt, ir.AxisKind.REDUCE)
        own = {*stmt.alloc_buffers, *(each.buffer for each in stmt.match_buffers), *self._inside}
        if used := variables_in(stmt.init) & (own | {axis.var for axis in reduced}):
            raise ScheduleError(f"the `T.init()` of {block} uses `{min(each.name for each in used)}`", stmt)
        values = [axis.value for axis in self._inner_axes if axis.value is not None]
        is_once = IteratorMap(self.loops, block.facts, self._inner_predicate).box(values) is not None
        if (
            not is_once
            or len(reduced) + len(axes_of(stmt, ir.AxisKind.SPATIAL)) < len(stmt.axes)
            or not all(
                build.constant(axis.domain.start) == 0
                for axis in (*reduced, *axes_of(self.enclose("", self.outer_axes, stmt), ir.AxisKind.REDUCE))
            )
            or footprint(stmt.init).reads.keys() & footprint(stmt).writes
        ):
            raise ScheduleError(f"the `T.init()` of {block} cannot run once for a whole tile", stmt)
        check_independent(block)
