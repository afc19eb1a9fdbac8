"""Makes buffers and variables, and adds the statements that define them."""

from __future__ import annotations

import sys
from collections.abc import Mapping

from tvmscript_tx.builder.base import IRBuilder, current_span
from tvmscript_tx.builder.positions import running_statements
from tvmscript_tx.diagnostics import Mistake, nearest
from tvmscript_tx.dialects.tir import indexing
from tvmscript_tx.dialects.tir.arguments import as_attribute, as_int, as_integers, as_items, as_text
from tvmscript_tx.dialects.tir.frames import add
from tvmscript_tx.dialects.tir.function_frame import PrimFuncFrame
from tvmscript_tx.dialects.tir.values import Cell, as_dtype, as_expr, describe, operand
from tvmscript_tx.ir import build, promotion
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.attrs import NO_ATTRS, Attrs, FrozenMap
from tvmscript_tx.ir.buffer import Buffer, BufferLoad, BufferType
from tvmscript_tx.ir.dtype import INT32, DType
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.promotion import an
from tvmscript_tx.ir.traversal import free_vars
from tvmscript_tx.ir.types import PointerType, PrimType, Type

IMPLIED_OFFSET = "elem_offset"
"""The name of the variable that an `offset_factor` implies."""
_DEFAULT_ALIGNMENT = 64
_OPTIONS = (
    *("scope", "align", "offset_factor", "byte_offset", "layout", "allocated_addr"),
    *("axis_separators", "buffer_type", "buffer_name"),
)
_ALIASES = {"storage_scope": "scope", "data_alignment": "align"}


def buffer_type(
    shape: object,
    dtype: object,
    strides: object,
    elem_offset: object,
    options: Mapping[str, object],
    *,
    is_matched: bool = False,
) -> BufferType:
    """The type that a buffer's declaration describes.

    One that `is_matched` to an argument or a region takes any offset if it has an `offset_factor`.
    """
    options = _known_options(options)
    extents = as_integers(shape, "an extent")
    for extent in extents:
        if (build.constant(extent) or 0) < 0:
            raise Mistake("shape-mismatch", f"a buffer cannot have the extent {build.constant(extent)}")
    element = as_dtype("float32" if dtype is None else dtype)
    index_dtype = extents[0].dtype if extents else INT32
    if options.get("buffer_type") in ("auto", "auto_broadcast") and is_matched and not strides:
        strides = ["stride"] * len(extents)
    steps = tuple(
        _size(each, index_dtype, "a stride") for each in as_items(() if strides is None else strides)
    )
    if steps and len(steps) != len(extents):
        message = f"a buffer with {len(extents)} axes is given {len(steps)} strides"
        raise Mistake("wrong-count", message, "give one for each axis, or none")
    if "byte_offset" in options:
        if elem_offset is not None:
            raise Mistake("wrong-arguments", "a buffer takes `elem_offset` or `byte_offset`, but not both")
        in_bits = build.mul(_size(options["byte_offset"], index_dtype, "an offset"), 8)
        elem_offset = build.floordiv(in_bits, element.bits * element.lanes)
    if elem_offset is None and is_matched and options.get("offset_factor"):
        elem_offset = IMPLIED_OFFSET
    offset = None if elem_offset is None else _size(elem_offset, index_dtype, "an offset")
    scope = as_text(options.get("scope", ""), "a scope") or "global"
    ty = BufferType(
        extents, element, steps, None if build.constant(offset) == 0 else offset, scope, None, _hints(options)
    )
    if options.get("layout", "default") != "default":
        from tvmscript_tx.dialects.tir.layouts import with_layout

        return with_layout(ty, options["layout"])
    return ty


def _known_options(options: Mapping[str, object]) -> dict[str, object]:
    known = {_ALIASES.get(key, key): value for key, value in options.items()}
    for key in known:
        if key not in _OPTIONS:
            guess = nearest(key, (*_OPTIONS, "shape", "dtype", "data", "strides", "elem_offset"))
            raise Mistake(
                "wrong-arguments", f"a buffer has no option `{key}`", guess and f"did you mean `{guess}`?"
            )
    return {key: value for key, value in known.items() if value is not None}


def _size(value: object, dtype: DType, what: str) -> Expr:
    """A stride or an offset. A string names a new variable."""
    return (
        build.variable(value, dtype)
        if isinstance(value, str)
        else indexing.scalar_integer(operand(value), what)
    )


def _hints(options: Mapping[str, object]) -> Attrs:
    hints: dict[str, object] = {}
    if "align" in options and 0 < (align := as_int(options["align"], "`align`")) != _DEFAULT_ALIGNMENT:
        hints["align"] = align
    if "offset_factor" in options and (factor := as_int(options["offset_factor"], "`offset_factor`")) > 1:
        hints["offset_factor"] = factor
    for key in "axis_separators", "allocated_addr":
        if key in options and (items := as_items(options[key])):
            hints[key] = as_attribute(items)
    return FrozenMap(hints) if hints else NO_ATTRS


def as_pointer(value: object, what: str) -> Expr:
    pointer = as_expr(value)
    if pointer.dtype.kind != "handle":
        raise Mistake("type-mismatch", f"{what} must be a pointer, not {describe(value)}", "write `A.data`")
    return pointer


def allocate(ty: BufferType, annotations: Attrs = NO_ATTRS, name: str = "") -> Buffer:
    span = current_span()
    buffer = Buffer(name, ty, span=span)
    add(s.AllocBuffer(buffer, annotations, span=span))
    return buffer


def declare(ty: BufferType, data: Expr) -> Buffer:
    """A view of the memory at `data`, which lies in that pointer's scope."""
    if isinstance(data.ty, PointerType) and data.ty.storage_scope != "global":
        ty = ty.replace(scope=data.ty.storage_scope)
    span = current_span()
    buffer = Buffer("", ty, span=span)
    add(s.DeclBuffer(data, buffer, span=span))
    return buffer


def mutable_scalar(dtype: DType, name: str = "", scope: str = "local", annotations: Attrs = NO_ATTRS) -> Cell:
    if dtype.kind in ("handle", "void"):
        raise Mistake("type-mismatch", f"a mutable scalar cannot be {an(dtype)}", "bind it with `T.let`")
    buffer = allocate(BufferType((), dtype, scope=scope), annotations, name)
    _note_callers(buffer)
    return Cell(BufferLoad(buffer, ()))


def bound_value(value: object, ty: Type | None) -> Expr:
    """`value`, for a constant binding of type `ty`. Only a bare number is converted."""
    given = operand(value)
    if (
        not isinstance(given, Expr)
        and isinstance(ty, PrimType)
        and (ty.dtype.is_float or isinstance(given, int))
    ):
        return promotion.convert(given, ty.dtype)
    expr = promotion.to_expr(given)
    wanted = expr.dtype if ty is None else Var("", ty).dtype
    if expr.dtype is not wanted:
        advice = f'convert it with `T.Cast("{wanted}", value)`, or change the annotation'
        raise Mistake("type-mismatch", f"{an(expr.dtype)} value is bound to {an(wanted)} name", advice)
    return expr


def bind(var: Var, value: Expr) -> Var:
    add(s.Bind(value, var, span=current_span()))
    _note_callers(var)
    return var


def _note_callers(var: Var) -> None:
    callers = [span for _, span in running_statements(sys._getframe())][1:]
    if callers and (function := IRBuilder.current().find(PrimFuncFrame)) is not None:
        function.macro_locals[var] = callers


def check_repeatable(condition: Expr) -> None:
    """Refuse a loop's condition that calls a macro whose statements would run only once, before the loop."""
    function = IRBuilder.current().find(PrimFuncFrame)
    if function is None:
        return
    for var in free_vars(condition):
        if current_span() in function.macro_locals.get(var, ()):
            message = f"this condition calls a macro that assigns `{var.name}`, which would happen only once"
            raise Mistake(
                "misplaced", message, "write `while True:`, and test with `if` and `break` inside it"
            )
