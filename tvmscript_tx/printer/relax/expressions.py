"""Relax's leaves and calls."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import isfinite

from tvmscript_tx.ir.dtype import BOOL, FLOAT64, INT64
from tvmscript_tx.ir.elements import can_unpack, constant_elements
from tvmscript_tx.ir.expr import Call, Expr, FloatImm, IntImm, StringImm, Var
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.relax import (
    EXTERN_FUNC_TYPE,
    Constant,
    DataTypeImm,
    DeviceMesh,
    DTensorType,
    ExternFunc,
    ShapeExpr,
    Tuple,
    TupleGetItem,
    VDevice,
)
from tvmscript_tx.ir.relax_operator import Arguments, is_computation, relax_operator
from tvmscript_tx.ir.tir_extras import IndexMap
from tvmscript_tx.ir.traversal import Steps
from tvmscript_tx.ir.types import PrimType
from tvmscript_tx.printer.code import Code, call, lambda_of, list_of, number, quote, subscript, tuple_of
from tvmscript_tx.printer.constants import MOST_ELEMENTS_SHOWN, Elements, count_elements
from tvmscript_tx.printer.expressions import shortest_float
from tvmscript_tx.printer.relax.types import place, sizes
from tvmscript_tx.printer.spellings import CLASSIC
from tvmscript_tx.printer.writer import Printer, expression

_CLASSIC_KEYWORDS = {"out_ty": "out_sinfo", "ty_args": "sinfo_args"}


def operand(printer: Printer, node: Expr) -> Steps[Code]:
    """Any expression as a Relax value."""
    if isinstance(node, Var) or is_computation(node) or not isinstance(node.ty, PrimType):
        code: Code = yield printer.code_steps(node)
        return code
    if isinstance(node, IntImm | FloatImm) and node.dtype in (BOOL, INT64, FLOAT64) and isfinite(node.value):
        return call("R.prim_value", number(bool(node.value) if node.dtype is BOOL else node.value))
    with printer.use_dialect("T"):
        code = printer.value(node) if isinstance(node, IntImm) else (yield printer.code_steps(node))
    return call("R.prim_value", code)


def _argument(printer: Printer, value: object) -> Steps[Code]:
    if isinstance(value, tuple | list):
        items = []
        for each in value:
            items.append((yield _argument(printer, each)))
        are_values = isinstance(value, tuple) and value and all(isinstance(each, Node) for each in value)
        return tuple_of(items) if are_values else list_of(items)
    if isinstance(value, VDevice | DeviceMesh):
        return place(printer, value)
    if isinstance(value, Expr):
        code: Code = yield operand(printer, value)
        return code
    with printer.use_dialect("T" if isinstance(value, Mapping) else "R"):
        return printer.value(value)


def _callee_and_arguments(printer: Printer, node: Call) -> tuple[str, Arguments]:
    if operator := relax_operator(node.op):
        return f"R.{operator.spelling}", operator.arguments(node)
    stated = {"ty_args": node.ty_args} if node.ty_args else {}
    if isinstance(node.op, ExternFunc) and node.op.ty is EXTERN_FUNC_TYPE:
        return "R.call_packed", Arguments([node.op.global_symbol, *node.args], {**node.attrs, **stated})
    if stated or node.attrs:
        return "R.call_packed", Arguments([node.op, *node.args], {**node.attrs, **stated})
    return printer.code(node.op), Arguments(node.args, {})


@expression(Call, dialect="R")
def _call(printer: Printer, node: Call) -> Steps[Code]:
    if not is_computation(node):
        code: Code = yield operand(printer, node)
        return code
    callee, (positional, keywords) = _callee_and_arguments(printer, node)
    spellings = _CLASSIC_KEYWORDS if printer.spelling is CLASSIC else {}
    args, named = [], {}
    for value in positional:
        args.append((yield _argument(printer, value)))
    for key, value in keywords.items():
        named[spellings.get(key, key)] = yield _argument(printer, value)
    return call(callee, *args, **named)


@expression(Tuple)
def _tuple(printer: Printer, node: Tuple) -> Steps[Code]:
    fields = []
    for field in node.fields:
        fields.append((yield operand(printer, field)))
    return tuple_of(fields) if fields else call("R.tuple")


@expression(TupleGetItem)
def _item(printer: Printer, node: TupleGetItem) -> Steps[Code]:
    whole = yield printer.code_steps(node.tuple_value)
    if isinstance(node.tuple_value, Tuple):  # Python would take the item itself.
        return call("R.TupleGetItem", whole, str(node.index))
    return subscript(whole, [str(node.index)])


@expression(ShapeExpr)
def _shape(printer: Printer, node: ShapeExpr) -> Code:
    return call("R.shape", list_of(sizes(printer, node.values)))


@expression(StringImm, dialect="R")
def _string(printer: Printer, node: StringImm) -> Code:
    return call("R.str", quote(node.value))


@expression(DataTypeImm)
def _dtype(printer: Printer, node: DataTypeImm) -> Code:
    return call("R.dtype", quote(node.value))


@expression(ExternFunc)
def _extern(printer: Printer, node: ExternFunc) -> Code:
    ty = [] if node.ty is EXTERN_FUNC_TYPE else [printer.code(node.ty)]
    return call("R.ExternFunc", quote(node.global_symbol), *ty)


@expression(IndexMap, dialect="R")
def _index_map(printer: Printer, node: IndexMap) -> Code:
    with printer.names.scope():
        params = [printer.names.define(param) for param in node.initial]
        return lambda_of(params, [tuple_of(sizes(printer, node.final))])


@expression(Constant)
def _constant(printer: Printer, node: Constant) -> Code:
    (_, shape, dtype), constants, count = node.data, printer.constants, count_elements(node)
    is_distributed = isinstance(node.ty, DTensorType)  # The JSON does not have such a type.
    if constants.elements is Elements.IN_METADATA and not is_distributed and not _is_plain_scalar(node):
        return Code(constants.refer(node), depth=1)
    is_abridged = constants.elements is Elements.OMITTED or (
        constants.elements is Elements.DIGESTED and not is_distributed
    )
    is_left_out = (is_abridged and count > MOST_ELEMENTS_SHOWN) or not can_unpack(dtype)
    digest = quote(node.digest) if is_left_out and constants.elements is Elements.DIGESTED else None
    if is_left_out:
        constants.left_out.append(node)
        value = "..."
    elif count:
        elements = constant_elements(node)
        value = _nest([number(shortest_float(x, dtype) if dtype.is_float else x) for x in elements], shape)
    else:
        value = "[]"
    if is_distributed:
        return call("R.dist.const", value, printer.code(node.ty))
    stated = tuple_of([str(each) for each in shape]) if is_left_out or not count else None
    return call("R.const", value, quote(dtype), shape=stated, sha256=digest)


def _is_plain_scalar(constant: Constant) -> bool:
    """Whether TVM, too, writes it as `R.const` and reads that back."""
    _, shape, dtype = constant.data
    return (
        not shape and can_unpack(dtype) and dtype != "bfloat16" and isfinite(constant_elements(constant)[0])
    )


def _nest(items: list[Code], shape: Sequence[int]) -> Code:
    for length in reversed(shape):
        items = [list_of(items[start : start + length]) for start in range(0, len(items), length)]
    return items[0]
