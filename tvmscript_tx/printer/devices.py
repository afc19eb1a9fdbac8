"""Targets, index maps, layouts and tile primitives."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx.ir import tir_extras as ir
from tvmscript_tx.ir.dtype import INT32, INT64
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.printer.calls import member
from tvmscript_tx.printer.code import Code, Precedence, call, infix, lambda_of, list_of, quote, tuple_of
from tvmscript_tx.printer.spellings import CURRENT, TIRX
from tvmscript_tx.printer.writer import Printer, expression, statement


@expression(ir.Target)
def _target(printer: Printer, node: ir.Target) -> Code:
    return call("T.target", printer.value(node.config))


@expression(ir.IterVar)
def _iteration(printer: Printer, node: ir.IterVar) -> Code:
    parts = printer.code(node.var), printer.value(node.domain), quote(node.kind), quote(node.thread)
    return call(f"T.{member(printer, 'iter_var')}", *parts)


@expression(ir.IndexMap)
def _index_map(printer: Printer, node: ir.IndexMap) -> Code:
    dtype = node.initial[0].dtype if node.initial else INT64
    inverse = _mapping(printer, node.inverse_index_map) if node.inverse_index_map else None
    index_dtype = None if dtype is INT64 else quote(dtype)
    return call("T.index_map", _mapping(printer, node), inverse_index_map=inverse, index_dtype=index_dtype)


def _mapping(printer: Printer, node: ir.IndexMap) -> Code:
    with printer.names.scope(), printer.allow_hoisting(False), printer.use_dialect("T"):
        parameters = [printer.names.define(var) for var in node.initial]
        results = printer.codes(node.final)
    for position in reversed(node.separators):
        printer.refuse_in("an axis separator", CURRENT, TIRX)
        results.insert(position, quote("axis_separator"))
    is_predicate = len(node.final) == 1 and node.final[0].dtype.is_bool
    return lambda_of(parameters, results if is_predicate else [tuple_of(results)])


def _along(printer: Printer, distance: Expr, axis: str) -> Code:
    code = printer.code(distance)
    if axis == ir.MEMORY_AXIS:
        return code
    if printer.spelling is TIRX:
        return infix(code, "@", f"T.Axis.{axis}", Precedence.PRODUCT)
    printer.imports["from tvm.tirx.layout import Axis"] = None
    return infix(code, "@", f"Axis.{axis}", Precedence.PRODUCT)


def _digits(printer: Printer, maker: str, digits: Sequence[ir.LayoutDigit]) -> Code:
    extents = tuple_of([printer.code(each.extent) for each in digits])
    strides = tuple_of([_along(printer, each.stride, each.axis) for each in digits])
    return Code(f"{maker}[{extents} : {strides}]")


@expression(ir.TileLayout)
def _tile_layout(printer: Printer, node: ir.TileLayout) -> Code:
    code = _digits(printer, "T.S", node.shard)
    replicas = [_digits(printer, "T.R", node.replica)] if node.replica else []
    for term in [*replicas, *(_along(printer, offset, axis) for axis, offset in node.offsets.items())]:
        code = infix(code, "+", term, Precedence.SUM)
    return call("T.TileLayout", code)


@expression(ir.ComposeLayout)
def _swizzled_layout(printer: Printer, node: ir.ComposeLayout) -> Code:
    bits = map(str, (node.per_element, node.swizzle_len, node.atom_len))
    inner = None if node.swizzle_inner else "False"
    return call("T.ComposeLayout", *bits, printer.code(node.tile_layout), swizzle_inner=inner)


@statement(ir.ScopeIds)
def _scope_ids(printer: Printer, node: ir.ScopeIds) -> None:
    extents = [list_of(printer.codes(node.extents))] if node.extents else []
    preferred = list_of(printer.codes(node.preferred)) if node.preferred else None
    dtype = None if node.vars[0].dtype is INT32 else quote(node.vars[0].dtype)
    code = call(f"T.{member(printer, node.query)}", *extents, preferred=preferred, dtype=dtype)
    printer.line(f"{', '.join(map(printer.names.define, node.vars))} = {code}")


@statement(ir.TilePrimitiveCall)
def _tile_primitive(printer: Printer, node: ir.TilePrimitiveCall) -> None:
    keywords = {
        "workspace": printer.value(node.workspace) if node.workspace else None,
        "dispatch": node.dispatch and quote(node.dispatch),
        **{key: printer.value(value) for key, value in node.config.items()},
    }
    scope = "" if node.scope == "thread" else f"{node.scope}."
    callee = f"T.{member(printer, 'tile')}.{scope}{node.op}"
    fused = [each for each in node.args if isinstance(each, ir.TilePrimitiveCall)]
    if node.op != "compose_op":
        args = [
            _mapping(printer, each) if isinstance(each, ir.IndexMap) else printer.value(each)
            for each in node.args
        ]
        printer.line(call(callee, *args, **keywords))
        return
    printer.line(f"with {call(callee, **keywords)}:")
    with printer.indent():
        for each in fused:
            printer.write(each)
        if not fused:
            printer.line("pass")
