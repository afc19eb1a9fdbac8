"""Steps that regroup the iterations of loops, and keep their order."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from operator import index
from typing import SupportsIndex

from tvmscript_tx import ir
from tvmscript_tx.analysis.queries import is_pure, variables_in
from tvmscript_tx.ir import build
from tvmscript_tx.ir.dtype import INT32, INT64, DType
from tvmscript_tx.tir.schedule.bindings import simplify_bindings
from tvmscript_tx.tir.schedule.cursor import BlockCursor, Edit, LoopCursor
from tvmscript_tx.tir.schedule.errors import ScheduleError
from tvmscript_tx.tir.schedule.instruction import instruction
from tvmscript_tx.tir.schedule.nests import check_only_child, check_plain_loop

Factor = ir.Expr | SupportsIndex | None


@instruction("Split", "loop", "*factors", gives_list=True)
def split(
    loop: LoopCursor,
    factors: Sequence[Factor],
    preserve_unit_iters: bool = True,
    disable_predication: bool = False,
) -> Edit:
    """Make a loop for each factor, outermost first. One factor may be None, and is then inferred.

    Iterations past the end are skipped. `disable_predication` is the caller's word that there are none.
    """
    check_plain_loop(loop)
    wide = _widen_if_data_dependent(loop)
    old = wide.stmt
    extents = _infer_factors(wide, read_factors(wide, factors))
    variables = [ir.Var(f"{old.var.name}_{n}", old.var.ty, span=old.var.span) for n in range(len(extents))]
    value: ir.Expr = variables[0]
    for var, extent in zip(variables[1:], extents[1:], strict=True):
        value = build.add(build.mul(value, extent), var)
    body = ir.substitute(old.body, {old.var: value})
    count = reduce(build.mul, extents)
    if not loop.facts.proves(build.le(count, old.stop)):
        if not disable_predication:
            body = _guard(body, build.lt(value, old.stop))
        elif loop.facts.proves(build.gt(count, old.stop)):
            raise ScheduleError(f"the factors run past the end of {loop}, so it needs its predicate", old)
    loops: list[ir.For] = []
    for var, extent in zip(variables[::-1], extents[::-1], strict=True):
        loops.insert(0, body := build.loop(var, extent, body).replace(span=old.span))
    return Edit(simplify_bindings(loop.replace(body), loops[0], preserve_unit_iters), loops)


def _widen_if_data_dependent(loop: LoopCursor) -> LoopCursor:
    """No check of sizes covers an extent that data decides, and whole tiles of it may overflow."""
    old = loop.stmt
    reads_data = any(ir.find(old.stop, ir.BufferLoad)) or not all(map(loop.can_use, variables_in(old.stop)))
    if old.var.dtype.bits == 64 or not reads_data:
        return loop
    var = build.variable(old.var.name, INT64)
    body = ir.substitute(old.body, {old.var: build.cast(var, old.var.dtype)})
    wide = build.loop(var, build.cast(old.stop, INT64), body).replace(span=old.span)
    return LoopCursor(loop.function, loop.ancestors, wide)


def read_factors(loop: LoopCursor, factors: Sequence[Factor]) -> list[ir.Expr | None]:
    """The factors in the loop's dtype."""
    if not factors or sum(each is None for each in factors) > 1:
        raise ScheduleError(f"give {loop} one or more factors, with at most one None", loop.stmt)
    dtype, result = loop.stmt.var.dtype, list[ir.Expr | None]()
    for factor in factors:
        if isinstance(factor, ir.Expr) and not isinstance(factor, ir.IntImm):
            unknown = (var for var in ir.free_vars(factor) if not loop.can_use(var))
            if not factor.dtype.is_integer or not is_pure(factor) or next(unknown, None) is not None:
                raise ScheduleError(f"the factor {factor!r} is not an index that {loop} can use", loop.stmt)
            result.append(build.cast(factor, dtype))
        elif factor is None or 0 < index(factor) <= dtype.limits[1]:
            result.append(None if factor is None else build.const(index(factor), dtype))
        else:
            raise ScheduleError(f"a factor of {loop} must be a positive {dtype}, not {factor}", loop.stmt)
    return result


def _infer_factors(loop: LoopCursor, factors: list[ir.Expr | None]) -> list[ir.Expr]:
    facts, extent = loop.facts, loop.stmt.stop
    given = [each for each in factors if each is not None]
    count = build.product(given)
    if len(given) == len(factors):
        if not facts.proves(build.ge(count, extent)) or len(_doubtful(loop, given)) > 1:
            raise ScheduleError(
                f"the product of the factors may be less than the extent of {loop}", loop.stmt
            )
        extents = given
    else:
        if doubtful := [each for each in given if not facts.proves(build.gt(each, 0))]:
            raise ScheduleError(f"the factor {doubtful[0]!r} may not be positive", loop.stmt)
        count = reduce(build.mul, given, build.const(1, extent.dtype))
        inferred = facts.simplify(build.ceildiv(build.cast(extent, INT64), build.product(given)))
        if build.constant(inferred) is None:
            inferred = facts.simplify(build.ceildiv(extent, count))
        extents = [build.cast(inferred, extent.dtype) if each is None else each for each in factors]
    if (build.constant(build.product(extents)) or 0) > extent.dtype.limits[1]:
        raise ScheduleError(f"the product of the factors overflows the {extent.dtype} of {loop}", loop.stmt)
    return extents


def _may_wrap(loop: LoopCursor, extents: Sequence[ir.Expr], dtype: DType) -> bool:
    """Whether the product of `extents` may overflow `dtype` with no check of sizes to report it."""
    count = build.product(extents)
    if (number := build.constant(count)) is not None:
        return number > dtype.limits[1]
    sizes = {var for param in loop.function.params for var in (param, *ir.find(param.ty, ir.Var))}
    return not (variables_in(count) <= sizes or loop.facts.proves(build.le(count, dtype.limits[1])))


def _doubtful(loop: LoopCursor, extents: Sequence[ir.Expr]) -> list[ir.Expr]:
    """The extents that may be negative. The product of two such says nothing of how often loops run."""
    return [each for each in extents if not loop.facts.proves(build.ge(each, 0))]


def _guard(body: ir.Stmt, condition: ir.Expr) -> ir.Stmt:
    """`body` only where `condition` holds: as the predicate of its blocks, if they are all that it has."""
    if isinstance(body, ir.Block) and body.realized:
        parts = [condition] if body.predicate is None else [body.predicate, condition]
        return body.replace(predicate=build.all_of(parts if is_pure(parts[0]) else parts[::-1]))
    if isinstance(body, ir.For) and all(map(is_pure, (body.start, body.stop))) and body.step is None:
        return body.replace(body=_guard(body.body, condition))
    if isinstance(body, ir.Seq) and all(isinstance(each, ir.Block | ir.For) for each in body.stmts):
        return ir.sequence(*(_guard(each, condition) for each in body.stmts))
    return ir.IfThenElse(condition, body, span=body.span)


@instruction("Fuse", "*loops")
def fuse(*loops: LoopCursor, preserve_unit_iters: bool = True) -> Edit:
    """Make one loop of several that stand directly inside each other."""
    if not loops:
        raise ScheduleError("`fuse` needs at least one loop")
    for loop in loops:
        check_plain_loop(loop)
    variables, outer = [each.stmt.var for each in loops], loops[0]
    for around, loop in pairwise(loops):
        check_only_child(around, loop)
        if not variables_in(loop.stmt.stop).isdisjoint(variables) or not is_pure(loop.stmt.stop):
            raise ScheduleError(f"the extent of {loop} may change from one iteration to the next", loop.stmt)
    extents = [each.stmt.stop for each in loops]
    dtype = max((var.dtype for var in variables), key=lambda each: each.bits)
    if len(loops) > 1 and _may_wrap(outer, extents, dtype):
        dtype = INT64
    if len(doubtful := _doubtful(outer, extents)) > 1:
        extents = [build.maximum(each, 0) if any(each is d for d in doubtful) else each for each in extents]
    fused = build.variable("_".join([*(var.name for var in variables), "fused"]), dtype)
    values, lower = {}, build.const(1, dtype)
    for var, extent in zip(variables[::-1], extents[::-1], strict=True):
        upper = outer.facts.simplify(build.mul(extent, lower))
        digit = build.floordiv(fused if var is variables[0] else build.floormod(fused, upper), lower)
        values[var], lower = build.cast(0 if build.constant(extent) == 1 else digit, var.dtype), upper
    body = ir.substitute(loops[-1].stmt.body, values)
    new = build.loop(fused, lower, body).replace(span=outer.stmt.span)
    return Edit(simplify_bindings(outer.replace(new), new, preserve_unit_iters), new)


@instruction("AddUnitLoop", "block_or_loop")
def add_unit_loop(block_or_loop: BlockCursor | LoopCursor) -> Edit:
    """Put a loop of one iteration around a block or a loop."""
    stmt = block_or_loop.stmt
    if block_or_loop.parent is None and isinstance(stmt, ir.Block):
        raise ScheduleError("no loop can stand around the root block", stmt)
    new = build.loop(build.variable("u", INT32), 1, stmt).replace(span=stmt.span)
    return Edit(block_or_loop.replace(new), new)
