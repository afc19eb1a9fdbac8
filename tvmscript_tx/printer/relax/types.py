"""Relax's types, and the sizes and places in them."""

from __future__ import annotations

from collections.abc import Iterable

from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.expr import Expr, IntImm, Var
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.relax import (
    AnyType,
    DeviceMesh,
    DTensorType,
    PackedFuncType,
    ShapeExpr,
    ShapeType,
    TensorType,
    ValuedPrimType,
    VDevice,
)
from tvmscript_tx.ir.traversal import find
from tvmscript_tx.ir.types import FuncType, PrimType, StringType, TupleType
from tvmscript_tx.printer.code import Code, call, list_of, number, quote, tuple_of
from tvmscript_tx.printer.spellings import CLASSIC
from tvmscript_tx.printer.writer import Printer, expression


def size(printer: Printer, node: Expr) -> Code:
    """A size. In a signature it is a string, since the body is where its variables are declared."""
    if type(node) is IntImm:
        return number(node.value)
    with printer.use_dialect("T"), printer.allow_hoisting(False):
        code = printer.code(node)
    is_quoted = printer.quoted_sizes and any(var in printer.quoted_sizes for var in find(node, Var))
    return quote(code) if is_quoted else code


def sizes(printer: Printer, nodes: Iterable[Expr]) -> list[Code]:
    return [size(printer, each) for each in nodes]


@expression(AnyType)
def _any(printer: Printer, node: AnyType) -> Code:
    return Code("R.Object" if printer.spelling is CLASSIC else "R.Any")


@expression(PrimType, dialect="R")
def _scalar(printer: Printer, node: PrimType) -> Code:
    return call("R.Prim", quote(node.dtype))


@expression(StringType, dialect="R")
def _string(printer: Printer, node: StringType) -> Code:
    return Code("R.String")


@expression(ValuedPrimType)
def _valued_scalar(printer: Printer, node: ValuedPrimType) -> Code:
    return call("R.Prim", quote(node.dtype), value=size(printer, node.value))


@expression(ShapeType)
def _shape(printer: Printer, node: ShapeType) -> Code:
    if node.values is not None:
        return call("R.Shape", list_of(sizes(printer, node.values)))
    return call("R.Shape", ndim=str(node.ndim)) if node.ndim >= 0 else Code("R.Shape")


def _tensor_call(printer: Printer, callee: str, node: TensorType, **place: str | None) -> Code:
    shape = []
    if isinstance(node.shape, ShapeExpr):
        shape = [tuple_of(sizes(printer, node.shape.values))]
    elif node.shape is not None:
        shape = [printer.code(node.shape)]
    is_implied = node.ndim < 0 or (node.shape is not None and getattr(node.shape.ty, "ndim", -1) == node.ndim)
    dtype = None if node.dtype is None else quote(node.dtype)
    code = call(callee, *shape, dtype=dtype, ndim=None if is_implied else str(node.ndim), **place)
    return Code(callee) if code.endswith("()") else code


@expression(TensorType)
def _tensor(printer: Printer, node: TensorType) -> Code:
    vdevice = None if node.vdevice is None else place(printer, node.vdevice)
    return _tensor_call(printer, "R.Tensor", node, vdevice=vdevice)


@expression(DTensorType)
def _distributed_tensor(printer: Printer, node: DTensorType) -> Code:
    mesh = place(printer, node.device_mesh)
    return _tensor_call(
        printer, "R.DTensor", node.tensor_ty, device_mesh=mesh, placement=quote(node.placement)
    )


@expression(TupleType, dialect="R")
def _tuple(printer: Printer, node: TupleType) -> Code:
    return call("R.Tuple", *printer.codes(node.fields)) if node.fields else Code("R.Tuple")


@expression(FuncType, dialect="R")
def _function(printer: Printer, node: FuncType) -> Code:
    if node.params is not None:
        params = tuple_of(printer.codes(node.params))
        return call("R.Callable", params, printer.code(node.ret), str(node.purity))
    ret = None if isinstance(node.ret, AnyType) else printer.code(node.ret)
    derive_func = node.derive_func and quote(node.derive_func)
    code = call("R.Callable", ret=ret, purity="True" if node.purity else None, derive_func=derive_func)
    return Code("R.Callable") if code.endswith("Callable()") else code


@expression(PackedFuncType)
def _packed_function(printer: Printer, node: PackedFuncType) -> Code:
    printer.refuse("the type of a packed function")
    return call("R.Callable")


def place(printer: Printer, node: VDevice | DeviceMesh) -> Code:
    """The string that selects a device or a mesh from the module, or else its definition."""
    infos = printer.module.global_infos if printer.module else {}
    for same in (Node.same_as, structural_equal):
        for key, entries in infos.items():
            if isinstance(node, VDevice):
                entries = [
                    each for each in entries if key == "vdevice" and getattr(each, "kind", "") == node.kind
                ]
            for position, entry in enumerate(entries):
                if same(node, entry):
                    return quote(
                        f"{node.kind}:{position}" if isinstance(node, VDevice) else f"{key}[{position}]"
                    )
    return printer.code(node)


@expression(VDevice)
def _vdevice(printer: Printer, node: VDevice) -> Code:
    return call("I.vdevice", printer.value(node.target), str(node.vdevice_id), quote(node.memory_scope))


@expression(DeviceMesh)
def _mesh(printer: Printer, node: DeviceMesh) -> Code:
    return call("R.device_mesh", tuple_of([str(each) for each in node.shape]), printer.value(node.device_ids))
