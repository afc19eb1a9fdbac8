"""Rewrites the indices of a buffer's accesses, and makes the stages that go through a whole shape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import TypeVar

from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import ESCAPE, VIEW, collect_accesses, loads_and_stores, whole_axis
from tvmscript_tx.analysis.arithmetic import Facts, is_index
from tvmscript_tx.analysis.queries import variables_in
from tvmscript_tx.analysis.regions import infer_regions
from tvmscript_tx.ir import build
from tvmscript_tx.ir.traversal import with_children
from tvmscript_tx.tir.schedule.bindings import covers_domain_once
from tvmscript_tx.tir.schedule.blocks import axes_of, footprint
from tvmscript_tx.tir.schedule.boxes import nest
from tvmscript_tx.tir.schedule.cursor import BlockCursor, LoopCursor
from tvmscript_tx.tir.schedule.errors import ScheduleError
from tvmscript_tx.tir.schedule.inverses import axis_loops

S = TypeVar("S", bound=ir.Stmt)
Element = ir.BufferLoad | ir.BufferStore


def simplify_index(index: ir.Expr, facts: Facts) -> ir.Expr:
    """In TVM's form. A variable that has one value goes, unless it is the whole index."""
    if isinstance(index, ir.Var) or not is_index(index):
        return index
    ranges = {var: facts.interval(var) for var in ir.free_vars(index) if is_index(var)}
    units = {var: build.const(low, var.dtype) for var, (low, high) in ranges.items() if low == high}

    def rank(each: ir.Expr) -> int:
        return max(
            (facts.known.limits[v].rank for v in ir.free_vars(each) if v in facts.known.limits), default=0
        )

    def put_counter_first(product: ir.Mul) -> ir.Expr:
        return ir.Mul(product.b, product.a) if rank(product.a) == 0 < rank(product.b) else product

    simple = facts.simplify(ir.substitute(index, units))
    return ir.rewrite(simple, {ir.Mul: put_counter_first, ir.FloorMod: _divide_last})


def place_element(access: Element, buffer: ir.Buffer, indices: Sequence[ir.Expr], facts: Facts) -> Element:
    """`access` of another element. An index that a condition keeps from use is not folded out of bounds."""

    def simplify(index: ir.Expr, size: ir.Expr) -> ir.Expr:
        number, limit = build.constant(simple := simplify_index(index, facts)), build.constant(size)
        return index if number is not None and (number < 0 or number >= (limit or number + 1)) else simple

    return access.replace(buffer=buffer, indices=list(map(simplify, indices, buffer.shape)))


def _divide_last(digit: ir.FloorMod) -> ir.Expr:
    """`x % 12 // 4` for `x // 4 % 3`."""
    quotient, count = digit.a, build.constant(digit.b) or 0
    if not isinstance(quotient, ir.FloorDiv) or (step := build.constant(quotient.b) or 0) <= 0:
        return digit
    fits = 0 < step * count <= digit.dtype.limits[1]
    return build.floordiv(build.floormod(quotient.a, step * count), step) if fits else digit


def rewrite_accesses(
    stmt: S, facts: Facts, change: Callable[[Element | ir.BufferRegion, Facts], ir.Node]
) -> S:
    """`change` gets each load, store and region, with the ranges of the loops and axes around it."""

    def visit(node: ir.Node, facts: Facts) -> ir.Node:
        if not isinstance(node, ir.Stmt):
            return ir.rewrite(
                node, dict.fromkeys((ir.BufferLoad, ir.BufferRegion), lambda n: change(n, facts))
            )
        loops = [node] if isinstance(node, ir.For) else axis_loops(node) if isinstance(node, ir.Block) else []
        inside = reduce(Facts.with_loop, loops, facts)
        header = (node.start, node.stop, node.step) if isinstance(node, ir.For) else ()
        outside = {*header, getattr(node, "predicate", None)}
        rebuilt = with_children(node, lambda each: visit(each, facts if each in outside else inside))
        return change(rebuilt, facts) if isinstance(rebuilt, ir.BufferStore) else rebuilt

    result = visit(stmt, facts)
    assert isinstance(result, type(stmt))
    return result


def simplify_accesses(stmt: S, facts: Facts) -> S:
    def simplify(access: Element | ir.BufferRegion, facts: Facts) -> ir.Node:
        if not isinstance(access, ir.BufferRegion):
            return place_element(access, access.buffer, access.indices, facts)
        ranges = (with_children(axis, lambda end: _simplify_end(end, facts)) for axis in access.region)
        return access.replace(region=tuple(ranges))

    return rewrite_accesses(stmt, facts, simplify)


def _simplify_end(end: ir.Node, facts: Facts) -> ir.Expr:
    assert isinstance(end, ir.Expr)
    return simplify_index(end, facts)


def elements_of(stmt: ir.Stmt, buffer: ir.Buffer) -> list[Element]:
    """The loads and stores of `buffer`, which must be all its uses, and each of one element."""
    found: list[Element] = []
    for node in ir.walk(stmt):
        if isinstance(node, ir.BufferLoad | ir.BufferStore) and node.buffer is buffer:
            if any(index.dtype.is_vector for index in node.indices):
                raise ScheduleError(
                    f"`{buffer.name}` is accessed in vectors, which this step would part", node
                )
            found.append(node)
    for access in collect_accesses(stmt):
        if access.buffer is buffer and access.kind in (ESCAPE, VIEW):
            raise ScheduleError(
                f"`{buffer.name}` is {access.kind.value}, and that use depends on where its elements lie",
                access,
            )
    return found


def always_accesses(stmt: ir.Stmt, buffer: ir.Buffer) -> bool:
    """Whether `stmt` has an access of `buffer` that is under no condition and in no loop."""
    return any(
        each.buffer is buffer and each.element.predicate is None and not each.path.steps()
        for each in loads_and_stores(stmt)
    )


def overwrites(block: BlockCursor, buffer: ir.Buffer) -> bool:
    """Whether, all over its domain, it stores to its one element of `buffer` before it reads that."""
    stmt = block.stmt
    first = stmt.body if stmt.init is None else stmt.init
    indices = {
        var for each in elements_of(stmt, buffer) for var in variables_in(ir.BufferLoad(buffer, each.indices))
    }
    skipped = axes_of(stmt, ir.AxisKind.REDUCE) if stmt.init else ()
    return (
        covers_domain_once(block)
        and indices.isdisjoint(axis.var for axis in skipped)
        and always_accesses(first, buffer)
        and buffer not in footprint(first).reads
    )


def point_of(buffer: ir.Buffer, indices: Sequence[ir.Expr]) -> ir.BufferRegion:
    return ir.BufferRegion(buffer, tuple(map(ir.Range, indices)))


def spatial_stage(
    name: str,
    shape: Sequence[ir.Expr],
    make_body: Callable[[list[ir.Var]], ir.Stmt],
    at: ir.Node,
    loop_name: str = "ax",
    axis_name: str = "v",
) -> ir.Stmt:
    """A nest of loops over `shape`, around a block whose body is made from its axes."""
    loops = [build.loop(build.variable(f"{loop_name}{n}", size.dtype), size) for n, size in enumerate(shape)]
    axes = spatial_axes(loops, axis_name)
    body = make_body([axis.var for axis in axes]).replace(span=at.span)
    return nest(loops, infer_regions(ir.Block(name, None, axes, (), (), (), (), None, body, span=at.span)))


def spatial_axes(loops: Sequence[ir.For], name: str) -> tuple[ir.BlockAxis, ...]:
    """An axis for each of `loops`, which start at zero."""
    return tuple(
        ir.BlockAxis(
            ir.AxisKind.SPATIAL, whole_axis(each.stop), each.var, each.var.replace(name=f"{name}{n}")
        )
        for n, each in enumerate(loops)
    )


def check_own_nest(block: BlockCursor, loops: Sequence[LoopCursor]) -> None:
    """Each of `loops`, the innermost around `block`, holds just the next one, and the last just the block."""
    inside: list[LoopCursor | BlockCursor] = [*loops[1:], block]
    for outer, inner in zip(loops, inside, strict=False):
        if outer.stmt.body is not inner.stmt:
            raise ScheduleError(f"{outer} holds more than {inner}", outer.stmt)


def domain_extents(block: BlockCursor) -> list[ir.Expr]:
    """Those of its axes, which must start at zero and not depend on the loops of its scope."""
    loops = axis_loops(block.stmt)
    varying = {each.var for each in (*loops, *(loop.stmt for loop in block.loops))}
    for each in loops:
        if build.constant(each.start) != 0 or varying & variables_in(each.stop):
            raise ScheduleError(
                f"`{each.var.name}` of {block} does not go from zero to a fixed end", block.stmt
            )
    return [each.stop for each in loops]
