"""Replaces each block by the statements that it stands for."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx import ir
from tvmscript_tx.analysis.pointers import address_of
from tvmscript_tx.analysis.queries import is_pure, is_statement, variables_in
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.tir.transform.bound_checks import check_indices
from tvmscript_tx.tir.transform.flatten import flat_index

MOVABLE = "tx.movable"
"""Annotates an allocation of a block, which may move into the loops that use it."""
REDUCTION = "tx.reduction"
"""The key of an attribute around one step of a reduction.

Its subject says whether the block has an `init`, and its value uses what the reduce axes use.
"""


def lower_blocks(function: ir.PrimFunc, checked: bool) -> ir.PrimFunc:
    return ir.rewrite(function, {ir.Block: lambda block: _lower_block(block, checked)}, enter=is_statement)


def _lower_block(block: ir.Block, checked: bool) -> ir.Stmt:
    reduced = [axis for axis in block.axes if axis.kind is ir.AxisKind.REDUCE]
    body = block.body
    if block.init is not None:
        at_start = build.all_of(build.eq(axis.var, axis.domain.start) for axis in reduced)
        body = ir.sequence(build.when(at_start, block.init), body)
    for match in reversed(block.match_buffers):
        body = _lower_match(match, body, checked)
    if reduced:
        body = ir.AttrStmt(
            block.init is not None,
            REDUCTION,
            build.total(build.cast(axis.var, INT64) for axis in reduced),
            body,
        )
    allocations = (
        ir.AllocBuffer(each, ir.FrozenMap({MOVABLE: True}), span=each.span or block.span)
        for each in block.alloc_buffers
    )
    values: dict[ir.Var, ir.Expr] = {}
    for axis in block.axes:
        if axis.value is None:
            raise Mistake("cannot-compile", "a block whose axes have no values cannot run", span=block.span)
        values[axis.var] = ir.substitute(build.cast(axis.value, axis.var.dtype), values)
    body = _bind_axes(values, ir.sequence(*allocations, body))
    return body if block.predicate is None else ir.IfThenElse(block.predicate, body, span=block.span)


def _bind_axes(values: dict[ir.Var, ir.Expr], body: ir.Stmt) -> ir.Stmt:
    """A value that reads memory is bound, not substituted: the body may write there."""
    pure = {var: value for var, value in values.items() if is_pure(value)}
    bindings = (ir.Bind(value, var) for var, value in values.items() if var not in pure)
    return ir.sequence(*bindings, ir.substitute(body, pure))


def _lower_match(match: ir.MatchBuffer, body: ir.Stmt, checked: bool) -> ir.Stmt:
    """Turn accesses of the view into accesses of its source, so that later passes see what is touched."""
    view, source, region = match.buffer, match.source.buffer, match.source.region
    starts = [build.variable("start", each.start.dtype) for each in region]
    values: dict[ir.Var, ir.Expr] = {var: each.start for var, each in zip(starts, region, strict=True)}
    dropped = len(region) - len(view.shape)
    if dropped < 0 or view.dtype is not source.dtype:
        message = (
            f"`{view.name}` has another dtype or more axes than the part of `{source.name}` that it names"
        )
        raise Mistake("cannot-compile", message, span=match.span or view.span)

    def redirect(access: ir.BufferLoad | ir.BufferStore) -> ir.Node:
        if access.buffer is not view:
            return access
        moved = (
            _shift_index(start, index) for start, index in zip(starts[dropped:], access.indices, strict=True)
        )
        return access.replace(buffer=source, indices=(*starts[:dropped], *moved))

    if checked:
        body = check_indices(body, only=view)
    body = ir.rewrite(body, {ir.BufferLoad: redirect, ir.BufferStore: redirect})
    strides, offset = build.strides_of(source)[dropped:], flat_index(source, starts)
    if view in variables_in(body):
        body = _declare_view(match, starts, strides, offset, body)
    extents = [build.as_expr(1) if each.stop is None else build.sub(each.stop, each.start) for each in region]
    declared = (*view.shape, *view.ty.strides, view.ty.elem_offset)
    found = (*extents[dropped:], *(strides if view.ty.strides else ()), offset)
    defined = {
        var: build.cast(value, var.dtype)
        for var, value in zip(declared, found, strict=True)
        if isinstance(var, ir.Var) and var not in variables_in(value)
    }
    return _bind_axes(values, _bind_axes(defined, body))


def _declare_view(
    match: ir.MatchBuffer,
    starts: Sequence[ir.Expr],
    strides: Sequence[ir.Expr],
    offset: ir.Expr,
    body: ir.Stmt,
) -> ir.Stmt:
    """Declare a view whose pointer is used. With no offset of its own, that is at its first element."""
    view, source = match.buffer, match.source.buffer
    if source.ty.layout is not None:
        message = (
            f"`{source.name}` has a layout that strides cannot describe, so `{view.name}` has no pointer"
        )
        raise Mistake("cannot-compile", message, span=match.span or view.span)
    data = address_of(source, *starts) if view.ty.elem_offset is None else ir.BufferData(source)
    placed = view.replace(
        ty=view.ty.replace(strides=strides, elem_offset=None if view.ty.elem_offset is None else offset)
    )
    return ir.sequence(ir.DeclBuffer(data, placed), ir.substitute(body, {view: placed}))


def _shift_index(start: ir.Expr, index: ir.Expr) -> ir.Expr:
    if not isinstance(index, ir.Ramp):
        return build.add(start, index)
    base = build.add(start, index.base)
    return index.replace(base=base, stride=build.cast(index.stride, base.dtype))
