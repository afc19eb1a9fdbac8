"""Calls of intrinsics and of the module's functions."""

from __future__ import annotations

import sys

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import intrinsics
from tvmscript_tx.ir.buffer import BufferType
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.expr import Call, Expr, GlobalVar
from tvmscript_tx.ir.function import PrimFunc
from tvmscript_tx.ir.operators import Intrinsic, Op
from tvmscript_tx.ir.traversal import Steps
from tvmscript_tx.ir.types import HANDLE_TYPE, FuncType, PointerType, PrimType
from tvmscript_tx.printer.code import Code, call, quote
from tvmscript_tx.printer.spellings import CLASSIC, CURRENT, TIRX
from tvmscript_tx.printer.vocabulary import name_in
from tvmscript_tx.printer.writer import Printer, expression


@expression(GlobalVar)
def _global(printer: Printer, node: GlobalVar) -> Code:
    if not _is_foreign(printer, node):
        return Code(f"{printer.module_name or 'Module'}.{node.name}")
    ty = node.ty
    if printer.dialect == "T" or not isinstance(ty, FuncType):
        return call("I.GlobalVar", quote(node.name))
    if any(isinstance(param, BufferType | PointerType) for param in ty.params or ()):
        ty = ty.replace(params=None)  # Relax has no words for a kernel's parameters.
    return call("I.GlobalVar", quote(node.name), printer.code(ty))


def _is_foreign(printer: Printer, callee: Expr) -> bool:
    """Whether it is a function that the script which must read back does not define."""
    return isinstance(callee, GlobalVar) and printer.exact and callee not in (printer.module or ())


@expression(Op)
def _operator(printer: Printer, node: Op) -> Code:
    return Code(f"{printer.dialect}.{node.definition.spelling}")


@expression(Call)
def _call(printer: Printer, node: Call) -> Steps[Code]:
    args = yield printer.codes_steps(node.args)
    op = node.op
    if _is_foreign(printer, op):
        return _call_with_type(printer, node, "T.call_intrin", [printer.code(op), *args])
    if isinstance(op, GlobalVar) and _is_lowered_call(printer, op, node):
        return call("T.tx.call", printer.code(op), *args)
    if not isinstance(op, Op) or not isinstance(op.definition, Intrinsic):
        return call(printer.code(op), *args)
    entry, is_ours = op.definition, op.name.startswith("tirx.")
    has_function = is_ours or _import_plugin(printer, op)
    if node.attrs or not has_function or not _is_inferred(entry, node):
        name = quote(printer.spelling.key(op.name))
        attrs = printer.attributes(node.attrs) if node.attrs else None
        return _call_with_type(printer, node, "T.call_intrin", [name, *args], attrs=attrs)
    callee = f"T.{_spelling(printer, op)}" if is_ours else op.name
    if entry.infer or op is intrinsics.ADDRESS_OF:
        return call(callee, *args)
    return _call_with_type(printer, node, callee, args)


def _is_lowered_call(printer: Printer, callee: GlobalVar, node: Call) -> bool:
    """Whether it passes the callee's sizes after its arguments."""
    function = printer.module.functions.get(callee.name) if printer.module else None
    return isinstance(function, PrimFunc) and len(node.args) > len(function.params)


def _import_plugin(printer: Printer, op: Op) -> bool:
    """Import the module of an operator named `module.function`. True if a script can call that function."""
    path, _, name = op.name.rpartition(".")
    if path == "__main__" or path not in sys.modules or not printer.names.reserve(path.partition(".")[0]):
        return False
    printer.imports[f"import {path}"] = None
    states_its_type = isinstance(op.definition, Intrinsic) and op.definition.infer is None
    return callable(getattr(sys.modules[path], name, None)) and not states_its_type


def _is_inferred(entry: Intrinsic, node: Call) -> bool:
    """False for a call that was given another type than its operator's rule would give it."""
    if node.op is intrinsics.ADD_BYTE_OFFSET and not structural_equal(node.args[0].ty, node.ty):
        return False  # By its name, a script's call keeps the type of its pointer.
    try:
        return entry.infer is None or structural_equal(entry.infer(node.args), node.ty)
    except Mistake:
        return False


def _spelling(printer: Printer, op: Op) -> str:
    spelling = op.definition.spelling
    if op is intrinsics.ROUND_AWAY:
        printer.refuse_in("rounding with ties away from zero", CURRENT, TIRX)
        return "round" if printer.spelling is CLASSIC else spelling
    if op is intrinsics.ROUND and printer.spelling is CLASSIC:
        printer.refuse_in("`T.round` with ties to even", CLASSIC, help="write `T.nearbyint`")
        return "nearbyint"
    return member(printer, spelling)


def member(printer: Printer, spelling: str) -> str:
    """What this generation calls `T.<spelling>`."""
    head, dot, rest = spelling.partition(".")
    name = name_in(printer.spelling.generation, head)
    if name is None:
        printer.refuse_in(f"`T.{spelling}`", printer.spelling)
    return (name or head) + dot + rest


def _call_with_type(
    printer: Printer, node: Call, callee: str, args: list[Code], attrs: str | None = None
) -> Code:
    """A call that states the type of its result."""
    has_name = isinstance(node.ty, PrimType) or structural_equal(node.ty, HANDLE_TYPE)
    ty = quote(node.dtype) if has_name else printer.code(node.ty)
    if printer.spelling is TIRX:
        return call(callee, *args, ty=ty, attrs=attrs)
    return call(callee, ty, *args, attrs=attrs)
