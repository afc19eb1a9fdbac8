"""Turns every access into one 64-bit index of a flat buffer."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx import ir
from tvmscript_tx.analysis.layouts import element_offset, is_compact, storage_size
from tvmscript_tx.analysis.queries import inner_statements, is_pure, is_statement
from tvmscript_tx.ir import build
from tvmscript_tx.ir.dtype import INT32, INT64

Definition = ir.AllocBuffer | ir.AllocConst | ir.DeclBuffer


def bind_shapes(function: ir.PrimFunc) -> ir.PrimFunc:
    """Bind each size, stride or offset that reads memory, as every access would otherwise read it anew."""
    while True:
        definitions = (each for each in inner_statements(function) if isinstance(each, Definition))
        stmt = next((each for each in definitions if not is_pure(each.buffer.ty)), None)
        if stmt is None:
            return function
        ty = stmt.buffer.ty
        loose = [
            each
            for each in (*ty.shape, *ty.strides, ty.elem_offset)
            if each is not None and not is_pure(each)
        ]
        names = {each: build.variable("size", each.dtype) for each in loose}
        fixed = stmt.buffer.replace(ty=ir.substitute(ty, names))
        bindings = (ir.Bind(value, var, span=stmt.span) for value, var in names.items())
        definition = ir.sequence(*bindings, stmt.replace(buffer=fixed))
        function = ir.rewrite(function, replacing={stmt: definition, stmt.buffer: fixed})


def widen_index(index: ir.Expr) -> ir.Expr:
    """An index in int64. It wraps in its own dtype first, as it is written."""
    if isinstance(index, ir.Ramp) and index.base.dtype in (INT32, INT64):
        return index.replace(base=widen_index(index.base), stride=widen_index(index.stride))
    return build.cast(index, INT64.shaped_like(index.dtype))


def _wide_offset(offset: ir.Expr | None) -> ir.Expr:
    """A place in memory, with the sums and products at its top computed in int64."""

    def parts(value: ir.Expr) -> Sequence[ir.Expr]:
        return (
            (value.a, value.b) if isinstance(value, ir.Add | ir.Sub | ir.Mul) and value.dtype is INT32 else ()
        )

    def combine(value: ir.Expr, below: list[ir.Expr]) -> ir.Expr:
        if below and isinstance(value, ir.Binary):
            return type(value)(*below)
        return build.cast(value, INT64.shaped_like(value.dtype))

    return ir.fold(ir.IntImm(INT64, 0) if offset is None else offset, combine, parts)


def flat_index(buffer: ir.Buffer, indices: Sequence[ir.Expr]) -> ir.Expr:
    """How many elements past the buffer's data the element at `indices` is."""
    offset = _wide_offset(buffer.ty.elem_offset)
    if buffer.ty.layout is not None:
        return build.add(offset, element_offset(buffer.ty, [widen_index(index) for index in indices]))
    for index, stride in zip(map(widen_index, indices), build.strides_of(buffer), strict=True):
        if isinstance(index, ir.Ramp):
            base = build.add(offset, build.mul(index.base, stride))
            offset = index.replace(base=base, stride=build.mul(index.stride, stride))
        else:
            offset = build.add(offset, build.mul(index, stride))
    return offset


def span_of(buffer: ir.Buffer) -> ir.Expr:
    """The number of elements from the buffer's data to its end."""
    offset = _wide_offset(buffer.ty.elem_offset)
    if buffer.ty.layout is not None:
        return build.add(_wide_offset(storage_size(buffer.ty)), offset)
    if not buffer.ty.strides:
        return build.add(build.product(buffer.shape), offset)
    return build.add(flat_index(buffer, [build.sub(size, 1) for size in buffer.shape]), 1)


def flatten_buffers(function: ir.PrimFunc) -> ir.PrimFunc:
    flat: dict[ir.Buffer, ir.Buffer] = {}

    def flat_of(buffer: ir.Buffer) -> ir.Buffer:
        ty = buffer.ty
        if len(ty.shape) <= 1 and is_compact(buffer):
            return buffer
        if buffer not in flat:
            flat[buffer] = build.new_buffer(buffer.name, [span_of(buffer)], ty.dtype, ty.scope)
        return flat[buffer]

    def access(access: ir.BufferLoad | ir.BufferStore) -> ir.Node:
        buffer = flat_of(access.buffer)
        if not buffer.shape:
            return access
        return access.replace(buffer=buffer, indices=[flat_index(access.buffer, access.indices)])

    def view_of(buffer: ir.Buffer) -> ir.Stmt:
        return ir.DeclBuffer(ir.BufferData(buffer), flat_of(buffer))

    def definition(stmt: Definition) -> ir.Stmt:
        buffer = stmt.buffer
        if flat_of(buffer) is buffer:
            return stmt
        if isinstance(stmt, ir.AllocBuffer) and _needs_checked_size(buffer):
            return ir.sequence(stmt, view_of(buffer))
        return stmt.replace(buffer=flat_of(buffer))

    rules = {
        ir.BufferLoad: access,
        ir.BufferStore: access,
        ir.BufferData: lambda data: data.replace(buffer=flat_of(data.buffer)),
    }
    body = ir.rewrite(function.body, rules)
    body = ir.rewrite(
        body, dict.fromkeys((ir.AllocBuffer, ir.AllocConst, ir.DeclBuffer), definition), enter=is_statement
    )
    views = (view_of(each) for each in function.params if isinstance(each, ir.Buffer) and each in flat)
    return function.replace(body=ir.sequence(*views, body))


def _needs_checked_size(buffer: ir.Buffer) -> bool:
    """Whether the product of its extents may be negative or overflow, which the allocation must notice."""
    if not is_compact(buffer):
        return False
    size = 1
    for extent in map(build.constant, buffer.shape):
        if extent is None or extent < 0:
            return True
        size *= extent
    return size > INT64.limits[1]
