"""Calls of intrinsics and of the module's functions."""

from __future__ import annotations

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import intrinsics
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.expr import Call, GlobalVar
from tvmscript_tx.ir.operators import Intrinsic, Op
from tvmscript_tx.ir.traversal import Steps
from tvmscript_tx.ir.types import HANDLE_TYPE, PrimType
from tvmscript_tx.printer.code import Code, call, quoted
from tvmscript_tx.printer.spellings import CLASSIC, CURRENT, TIRX
from tvmscript_tx.printer.vocabulary import name_in
from tvmscript_tx.printer.writer import Printer, expression


@expression(GlobalVar)
def _global(printer: Printer, node: GlobalVar) -> Code:
    return Code(f"{printer.module_name or 'Module'}.{node.name}")


@expression(Op)
def _operator(printer: Printer, node: Op) -> Code:
    return Code(f"{printer.dialect}.{node.definition.spelling}")


@expression(Call)
def _call(printer: Printer, node: Call) -> Steps[Code]:
    args = yield printer.codes_steps(node.args)
    op = node.op
    if not isinstance(op, Op) or not isinstance(op.definition, Intrinsic):
        return call(printer.code(op), *args)
    entry = op.definition
    if node.attrs or not _is_inferred(entry, node):
        name = quoted(printer.spelling.key(op.name))
        attrs = printer.attributes(node.attrs) if node.attrs else None
        return _typed(printer, node, "T.call_intrin", [name, *args], attrs=attrs)
    callee = f"T.{_spelling(printer, op)}" if op.name.startswith("tirx.") else _plugin_function(printer, op)
    return (
        call(callee, *args)
        if entry.infer or op is intrinsics.ADDRESS_OF
        else _typed(printer, node, callee, args)
    )


def _plugin_function(printer: Printer, op: Op) -> str:
    """A plugin names each operator `MODULE.function`, after the function that scripts call."""
    printer.imports[f"import {op.name.rpartition('.')[0]}"] = None
    return op.name


def _is_inferred(entry: Intrinsic, node: Call) -> bool:
    """False for a call that was given another type than its operator's rule would give it."""
    try:
        return entry.infer is None or structural_equal(entry.infer(node.args), node.ty)
    except Mistake:
        return False


def _spelling(printer: Printer, op: Op) -> str:
    spelling = op.definition.spelling
    if op is intrinsics.ROUND_AWAY:
        printer.lacks("rounding with ties away from zero", CURRENT, TIRX)
        return "round" if printer.spelling is CLASSIC else spelling
    if op is intrinsics.ROUND and printer.spelling is CLASSIC:
        printer.lacks("`T.round` with ties to even", CLASSIC, help="write `T.nearbyint`")
        return "nearbyint"
    return member(printer, spelling)


def member(printer: Printer, spelling: str) -> str:
    """What this generation calls `T.<spelling>`."""
    head, dot, rest = spelling.partition(".")
    name = name_in(printer.spelling.generation, head)
    if name is None:
        printer.lacks(f"`T.{spelling}`", printer.spelling)
    return (name or head) + dot + rest


def _typed(printer: Printer, node: Call, callee: str, args: list[Code], attrs: str | None = None) -> Code:
    """A call that states the type of its result."""
    has_name = isinstance(node.ty, PrimType) or structural_equal(node.ty, HANDLE_TYPE)
    ty = quoted(node.dtype) if has_name else printer.code(node.ty)
    if printer.spelling is TIRX:
        return call(callee, *args, ty=ty, attrs=attrs)
    return call(callee, ty, *args, attrs=attrs)
