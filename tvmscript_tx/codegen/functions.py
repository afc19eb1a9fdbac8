"""The functions of a lowered module, as LLVM text."""

from __future__ import annotations

from tvmscript_tx import ir
from tvmscript_tx.codegen.abi import symbol_of
from tvmscript_tx.codegen.calls import variable_type
from tvmscript_tx.codegen.frame import Frame, Unit
from tvmscript_tx.codegen.module import ModuleText, global_name
from tvmscript_tx.codegen.statements import RESULT, emit
from tvmscript_tx.diagnostics import Mistake, Span
from tvmscript_tx.lower.binder import PACKED, UNOPTIMIZED
from tvmscript_tx.lower.calls import recursive_functions, size_variables

RECURSION_BYTES = 256 << 10
"""The stack that recursive calls may use, by an estimate of their frames, before `RecursionError`."""
_FRAME_OVERHEAD = 128


def emit_functions(text: ModuleText, module: ir.IRModule) -> dict[str, Span | None]:
    """Add every function to `text`. Gives the C functions that they call, each with its first call.

    A function is `i32 (ptr context, parameters..., size variables..., [ptr result])`, and is internal
    unless it has the attribute `PACKED`.
    """
    unit = Unit(text)
    unit.recursive = recursive_functions(module)
    for name, function in module.functions.items():
        assert isinstance(function, ir.PrimFunc)
        try:
            _emit_function(unit, name, function)
        except Mistake as mistake:
            mistake.span = mistake.span or function.span
            raise
    return unit.externals


def _emit_function(unit: Unit, name: str, function: ir.PrimFunc) -> None:
    f, parameters = Frame(unit), []
    f.span = function.span
    for var in (*function.params, *size_variables(function)):
        type_, attribute = variable_type(var), ""
        f.values[var] = f.name()
        if type_ == "ptr":
            f.add_origin(f.values[var], function.noalias)
            attribute = "noalias " * function.noalias
        parameters.append(f"{type_} {attribute}{f.values[var]}")
    if name in unit.recursive:
        parameters.append("i64 %callers_stack")
        f.call_depth = "%stack"
    has_result = not isinstance(function.ret_type, ir.TupleType) and function.ret_type.dtype != "void"
    if has_result:
        parameters.append(f"ptr {RESULT}")
    ir.trampoline(emit(f, function.body))
    if has_result:
        f.fail("RuntimeError", f"`{function.name}` ended without returning a value")
    if name in unit.recursive:
        _limit_recursion(f, function.name)
    linkage = "" if function.attrs.get(PACKED) else "internal "
    attributes = "noinline optnone " if function.attrs.get(UNOPTIMIZED) else ""
    unit.module.add(f"define {linkage}i32 {global_name(symbol_of(name))}{f.finish(parameters, attributes)}")


def _limit_recursion(f: Frame, name: str) -> None:
    with f.in_prologue():
        f.do(f"%stack = add i64 %callers_stack, {f.stack_used + _FRAME_OVERHEAD}")
        with f.when(f.op(f"icmp sgt i64 %stack, {RECURSION_BYTES}")):
            f.fail("RecursionError", f"calls of `{name}` nest too deeply")
