"""Reduces the vocabulary of a function to what the later passes know, and refuses the rest."""

from __future__ import annotations

from tvmscript_tx import ir
from tvmscript_tx.analysis.layouts import is_in_memory, layout_of
from tvmscript_tx.analysis.queries import is_statement
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir.operators import NativeIntrinsic, runs_on_cpu

FAIL = ir.define_operator(
    "tirx.tx.fail",
    NativeIntrinsic(
        "tx.fail",
        "Raises the exception that its first argument names. The others begin the message.",
        effect=ir.Effect.OPAQUE,
    ),
    __name__,
)

_RUNNABLE = (
    (ir.Seq | ir.Block | ir.AttrStmt | ir.For | ir.LaunchThread | ir.While | ir.IfThenElse)
    | (ir.Bind | ir.AllocBuffer | ir.AllocConst | ir.DeclBuffer | ir.BufferStore | ir.Evaluate)
    | (ir.Assert | ir.Break | ir.Continue | ir.Return)
)
_ELSEWHERE = "it needs a device or TVM's runtime; the script can still be built, checked and printed"


def lower_intrinsics(function: ir.PrimFunc) -> ir.PrimFunc:
    """Replace each intrinsic that is defined in terms of others."""
    span, expands = function.span, False
    for each in ir.walk(function):
        if isinstance(each, ir.Stmt):
            span = each.span or span
        if (what := _device_only(each)) is not None:
            raise Mistake(
                "cannot-compile", f"{what} cannot be compiled for a CPU", _ELSEWHERE, each.span or span
            )
        expands = expands or (isinstance(each, ir.Call) and _is_replaced(each))
    return ir.rewrite(function, {ir.Call: lower_intrinsic}) if expands else function


def _device_only(node: ir.Node) -> str | None:
    if isinstance(node, ir.Call) and isinstance(node.op, ir.Op):
        definition = node.op.definition
        return None if runs_on_cpu(definition) else f"`{definition.spelling}`"
    if isinstance(node, ir.Stmt) and not isinstance(node, _RUNNABLE):
        return f"this {type(node).__name__} statement"
    if isinstance(node, ir.BufferType) and node.layout is not None and not is_in_memory(layout_of(node)):
        return "a buffer that is laid out across threads"
    return None


def _is_replaced(call: ir.Call) -> bool:
    if not isinstance(call.op, ir.Op) or not isinstance(call.op.definition, ir.Intrinsic):
        return False
    return call.op.definition.lower is not None or call.op in (intrinsics.LIKELY, intrinsics.ASSUME)


def lower_intrinsic(call: ir.Call) -> ir.Expr:
    """`call` in native intrinsics, given that its arguments are."""
    if not _is_replaced(call):
        return call
    if call.op is intrinsics.LIKELY:
        return call.args[0]
    if call.op is intrinsics.ASSUME:
        return build.TRUE
    assert isinstance(call.op, ir.Op)
    definition = call.op.definition
    assert isinstance(definition, ir.Intrinsic) and definition.lower
    try:
        value = definition.lower(call)
    except Mistake as mistake:
        mistake.span = mistake.span or call.span
        raise
    if isinstance(value, ir.Call) and isinstance(call.ty, ir.PointerType):
        value = value.replace(ty=call.ty)  # An atomic operation needs to know what it points at.
    return ir.rewrite(value, {ir.Call: lower_intrinsic}, replacing={each: each for each in call.args})


def remove_attributes(function: ir.PrimFunc) -> ir.PrimFunc:
    """Remove the attribute statements, which by now say nothing that changes a result."""
    return ir.rewrite(function, {ir.AttrStmt: lambda stmt: stmt.body}, enter=is_statement)


def is_check(choice: ir.Choice) -> bool:
    """Whether it is what `guard_value` gives."""
    return isinstance(choice.false_value, ir.Call) and choice.false_value.op is FAIL


def guard_value(condition: ir.Expr, value: ir.Expr, kind: str, *message: str | ir.Expr) -> ir.Expr:
    """`value` if `condition` holds; otherwise it is not evaluated, and the exception `kind` is raised."""
    parts = (ir.StringImm(part) if isinstance(part, str) else part for part in (kind, *message))
    return ir.Conditional(condition, value, ir.Call(FAIL, tuple(parts), ty=value.ty, span=value.span))
