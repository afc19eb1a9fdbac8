"""Makes a size that overflows raise. What these checks establish is what later proofs start from."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.analysis import layouts
from tvmscript_tx.analysis.arithmetic import NO_FACTS, Facts, has_effect, is_index
from tvmscript_tx.analysis.queries import inner_statements, is_pure, is_statement, own_jumps, variables_in
from tvmscript_tx.analysis.scalars import promote_to_bindings
from tvmscript_tx.analysis.sizes import COUNT_FITS, MOST_ELEMENTS, STEP_FITS, is_size_check, steps_of
from tvmscript_tx.diagnostics import Span
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir.dtype import FLOAT64, INT32
from tvmscript_tx.ir.tir_extras import LayoutDigit
from tvmscript_tx.ir.traversal import Steps, children, trampoline
from tvmscript_tx.tir.transform.calls import size_variables

_MOST_EXTREMES = 8


class _Check(NamedTuple):
    condition: ir.Call
    problem: str
    span: Span | None
    error_kind: str = "OverflowError"


def insert_size_checks(function: ir.PrimFunc) -> ir.PrimFunc:
    """Check the extents and strides of each buffer, and the bounds of each loop that are made of sizes.

    A check moves up to the function's entry, but never past a branch that may be there to guard it.
    """
    if all(
        type(size) is ir.IntImm for stmt in (function, *inner_statements(function)) for size in _sizes(stmt)
    ):
        return function
    arrays = [param for param in function.params if isinstance(param, ir.Buffer)]
    placer = _Placer({*function.params, *size_variables(function)} - {*arrays})
    body, checks = trampoline(placer.place(promote_to_bindings(function.body)))
    checks[:0] = (check for array in arrays for check in placer.of_buffer(array, function))
    facts = NO_FACTS.with_sizes(size for each in arrays for size in each.shape if type(size) is ir.Var)
    return function.replace(body=ir.sequence(*_assertions(checks, facts), body))


def _buffers(stmt: ir.Node) -> Sequence[ir.Buffer]:
    if isinstance(stmt, ir.PrimFunc):
        return [param for param in stmt.params if isinstance(param, ir.Buffer)]
    if isinstance(stmt, ir.AllocBuffer | ir.DeclBuffer):
        return (stmt.buffer,)
    return stmt.alloc_buffers if isinstance(stmt, ir.Block) else ()


def _bounds(stmt: ir.Node) -> Sequence[ir.Expr]:
    if isinstance(stmt, ir.For):
        return (stmt.start, stmt.stop, stmt.step) if stmt.step is not None else (stmt.start, stmt.stop)
    return (stmt.extent,) if isinstance(stmt, ir.LaunchThread) else ()


def _sizes(stmt: ir.Node) -> Sequence[ir.Expr]:
    return [*_bounds(stmt), *(size for each in _buffers(stmt) for size in (*each.shape, *each.ty.strides))]


class _Placer:
    def __init__(self, parameters: set[ir.Var]) -> None:
        self._parameters = parameters
        self._named_sizes: dict[ir.Var, ir.Expr] = {}
        self._loops: tuple[ir.For, ...] = ()
        """The loops around the current statement that reach it in each iteration, innermost first."""

    def place(self, body: ir.Stmt) -> Steps[tuple[ir.Stmt, list[_Check]]]:
        """`body` with the checks that must stay in it, and those that may come before it."""
        early: list[_Check] = []
        runs: list[tuple[list[_Check], list[ir.Stmt]]] = [([], [])]
        for stmt in ir.statements(body):
            if isinstance(stmt, ir.Bind) and is_index(stmt.var):
                value = ir.substitute(stmt.value, self._named_sizes)
                if self._is_fixed(value):
                    self._named_sizes[stmt.var] = value
            checks = [check for buffer in _buffers(stmt) for check in self.of_buffer(buffer, stmt)]
            if isinstance(stmt, ir.Block):  # The checks stand before the block, where its axes do not exist.
                axes = {axis.var: axis.value for axis in stmt.axes if axis.value is not None}
                checks = [each._replace(condition=ir.substitute(each.condition, axes)) for each in checks]
            for bound in (extreme for each in _bounds(stmt) for extreme in self._extremes(each)):
                found = self._of_size(bound, "a bound of the loop", stmt.span)
                checks += (check for check in found if self._is_fixed(check.condition))
            for field in "body", "then_case", "else_case":
                if isinstance(inner := getattr(stmt, field, None), ir.Stmt):
                    around = self._loops
                    self._loops = (stmt, *around) if isinstance(stmt, ir.For) else ()
                    placed, first = yield self.place(inner)
                    self._loops = around
                    if isinstance(stmt, ir.IfThenElse | ir.While):
                        placed, first = ir.sequence(*_assertions(first), placed), []
                    checks += first
                    stmt = stmt if placed is inner else stmt.replace(**{field: placed})
            (early if len(runs) == 1 else runs[-1][0]).extend(
                c for c in checks if self._is_fixed(c.condition)
            )
            runs[-1][1].extend((*_assertions([c for c in checks if not self._is_fixed(c.condition)]), stmt))
            if own_jumps(stmt) or any(isinstance(each, ir.Return | ir.Assert) for each in _exits(stmt)):
                runs.append(([], []))
        stmts = tuple(each for checks, run in runs for each in (*_assertions(checks), *run))
        return body if stmts == ir.statements(body) else ir.sequence(*stmts), early

    def _extremes(self, bound: ir.Expr) -> list[ir.Expr]:
        """`bound`, and what it is in the first and last iterations of the loops around it."""
        extremes = [bound]
        for loop in self._loops:
            if len(extremes) > _MOST_EXTREMES or not any(loop.var in variables_in(each) for each in extremes):
                continue
            if (
                loop.step is not None
                or own_jumps(loop.body)
                or any(isinstance(each, ir.Return) for each in _exits(loop))
            ):
                break
            ends = loop.start, build.maximum(loop.start, build.sub(loop.stop, 1))
            extremes = [ir.substitute(each, {loop.var: end}) for each in extremes for end in ends]
        return list(dict.fromkeys([bound, *extremes]))

    def _is_fixed(self, value: ir.Expr) -> bool:
        """Whether the arguments' sizes and scalars alone decide it."""
        return variables_in(value) <= self._parameters and is_pure(value)

    def of_buffer(self, buffer: ir.Buffer, owner: ir.Node) -> Iterator[_Check]:
        ty, span = buffer.ty, buffer.span or owner.span
        sizes = [*ty.shape, *ty.strides]
        if ty.layout is not None:
            digits = ir.find(ty.layout, LayoutDigit)
            sizes += [
                layouts.count(ty.shape),
                *(size for each in digits for size in (each.extent, each.stride)),
            ]
        for size in sizes:
            yield from self._of_size(size, f"a size of `{buffer.name}`", span)
        extents = [ir.substitute(size, self._named_sizes) for size in ty.shape if is_index(size)]
        if any(type(each) is not ir.IntImm for each in extents) and not any(map(has_effect, extents)):
            condition = ir.Call(COUNT_FITS, (build.as_expr(MOST_ELEMENTS), *extents), ty=build.TRUE.ty)
            kind = "MemoryError" if isinstance(owner, ir.AllocBuffer | ir.Block) else "OverflowError"
            yield _Check(
                condition, f"the extents of `{buffer.name}` multiply to more than 2 ** 48", span, kind
            )

    def _of_size(self, size: ir.Expr, subject: str, span: Span | None) -> Iterator[_Check]:
        if type(size) is ir.IntImm or has_effect(size):
            return
        for step in steps_of(ir.substitute(size, self._named_sizes)):
            problem = f"{subject} overflows {step.dtype}" + "; declare the sizes as int64" * (
                step.dtype is INT32
            )
            yield _Check(ir.Call(STEP_FITS, (step,), ty=build.TRUE.ty), problem, span)
            # The body of a fused loop multiplies some of its factors again, in any order.
            if step.dtype is INT32 and len(factors := _factors(step)) > 1:
                limit = build.as_expr(INT32.limits[1])
                yield _Check(ir.Call(COUNT_FITS, (limit, *factors), ty=build.TRUE.ty), problem, span)


def _exits(stmt: ir.Stmt) -> Iterator[ir.Stmt]:
    """The statements under `stmt`, but for the checks of sizes."""
    return (each for each in inner_statements(stmt) if not is_size_check(each))


def _factors(product: ir.Expr) -> list[ir.Expr]:
    parts = ir.walk(product, lambda each: isinstance(each, ir.Mul))
    return [each for each in parts if isinstance(each, ir.Expr) and not isinstance(each, ir.Mul)]


def _assertions(checks: Sequence[_Check], facts: Facts = NO_FACTS) -> Iterator[ir.Stmt]:
    """One for each check that those before it do not settle."""
    counted: set[tuple[object, ...]] = set()
    for condition, problem, span, error_kind in checks:
        if condition.op is STEP_FITS:
            if facts.step_fits(condition.args[0]):
                continue
        elif (extents := tuple(map(facts.polynomial, condition.args))) in counted:
            continue
        else:
            counted.add(extents)
        facts = facts.assuming(condition)
        message = ir.StringImm(problem + (f" at {span.file_and_line}" if span else ""))
        yield ir.Assert(condition, error_kind, (message,), span=span)


def lower_size_checks(function: ir.PrimFunc) -> ir.PrimFunc:
    """Write the checks out as arithmetic, once no proof needs them."""

    def expand(stmt: ir.Assert) -> ir.Stmt:
        if not is_size_check(stmt):
            return stmt
        check = ir.rewrite(stmt.condition, dict.fromkeys(build.DIVISIONS, _guard_divisor))
        assert isinstance(check, ir.Call)
        return stmt.replace(
            condition=_step_fits(*check.args) if check.op is STEP_FITS else _count_fits(*check.args)
        )

    return ir.rewrite(function, {ir.Assert: expand}, enter=is_statement)


def _guard_divisor(division: ir.Binary) -> ir.Expr:
    """A check may have moved out of a loop that never runs. It leaves such an error to the size itself."""
    if division.dtype.is_float or build.constant(division.b):
        return division
    return division.replace(b=build.select(build.eq(division.b, 0), 1, division.b))


def _magnitude(value: ir.Expr) -> ir.Expr:
    return build.call(intrinsics.FABS, build.cast(value, FLOAT64))


def _step_fits(step: ir.Expr) -> ir.Expr:
    """Wrapping moves a value by at least 2 ** bits, which no rounding of a float does."""
    operands = [build.cast(each, FLOAT64) for each in children(step) if isinstance(each, ir.Expr)]
    estimate = type(step)(*operands) if isinstance(step, ir.Binary) else operands[0]
    return build.lt(_magnitude(build.sub(estimate, build.cast(step, FLOAT64))), 2.0 ** (step.dtype.bits - 1))


def _count_fits(limit: ir.Expr, *extents: ir.Expr) -> ir.Expr:
    known = math.prod(float(max(abs(each.value), 1)) for each in extents if type(each) is ir.IntImm)
    others = (build.maximum(_magnitude(each), 1.0) for each in extents if type(each) is not ir.IntImm)
    count = reduce(build.mul, others, build.const(known, FLOAT64))
    return build.le(count, build.cast(limit, FLOAT64))
