"""The functions of a lowered module, as LLVM text."""

from __future__ import annotations

from tvmscript_tx import ir
from tvmscript_tx.backend.abi import symbol_of
from tvmscript_tx.backend.calls import variable_type
from tvmscript_tx.backend.frame import CONTEXT, Frame, ModuleState
from tvmscript_tx.backend.module import ModuleText, global_name
from tvmscript_tx.backend.stack import UNCHECKED_BYTES, check_before_call, require_stack
from tvmscript_tx.backend.statements import RESULT, emit
from tvmscript_tx.diagnostics import Mistake, Span
from tvmscript_tx.ir.function import DECLARED, KERNEL
from tvmscript_tx.tir.transform.binder import PACKED, UNOPTIMIZED
from tvmscript_tx.tir.transform.calls import recursive_functions, size_variables


def emit_functions(text: ModuleText, module: ir.IRModule) -> dict[str, Span | None]:
    """Add every function to `text`. Gives the C functions that they call, each with its first call.

    A function is `i32 (ptr context, parameters..., size variables..., [ptr result])`, and is internal
    unless it has the attribute `PACKED` or `KERNEL`.
    """
    unit = ModuleState(text)
    unit.recursive = recursive_functions(module)
    for name, function in module.functions.items():
        if not isinstance(function, ir.PrimFunc):
            raise Mistake("cannot-compile", f"`{name}` is not a TensorIR function", span=function.span)
        try:
            _emit_function(unit, name, function)
        except Mistake as mistake:
            mistake.span = mistake.span or function.span
            raise
    return unit.externals


def _emit_function(unit: ModuleState, name: str, function: ir.PrimFunc) -> None:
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
        f.stack_limit = "%stack_limit"
        parameters.append(f"i64 {f.stack_limit}")
    has_result = not isinstance(function.ret_type, ir.TupleType) and function.ret_type.dtype != "void"
    if has_result:
        parameters.append(f"ptr {RESULT}")
    if DECLARED in function.attrs:
        unit.module.declare("i32", global_name(symbol_of(name)), ", ".join(["ptr", *parameters]), "nounwind")
        return
    ir.trampoline(emit(f, function.body))
    if has_result:
        f.fail("RuntimeError", f"`{function.name}` ended without returning a value")
    linkage = "" if PACKED in function.attrs or KERNEL in function.attrs else "internal "
    attributes = "noinline optnone " if function.attrs.get(UNOPTIMIZED) else ""
    if name in unit.recursive:
        attributes += '"disable-tail-calls"="true" '  # As a loop, endless recursion would never raise.
        with f.in_prologue():
            require_stack(f, 0, f"calls of `{function.name}` nest too deeply")
    stands_alone = f.stack_used > UNCHECKED_BYTES or KERNEL in function.attrs
    definition = f.finish(parameters, attributes + "noinline " * stands_alone)
    if f.stack_used > UNCHECKED_BYTES:
        body = unit.define_once("body", "define internal i32 ", definition)
        definition = _guard_stack(f, body, parameters, function.name)
    unit.module.add(f"define {linkage}i32 {global_name(symbol_of(name))}{definition}")


def _guard_stack(callee: Frame, symbol: str, parameters: list[str], name: str) -> str:
    """A function that passes its arguments on to `symbol`, if the stack has room for that."""
    guard = Frame(callee.unit)
    own = [f"{parameter.rpartition(' ')[0]} {guard.name()}" for parameter in parameters]
    check_before_call(guard, callee, f"`{name}`")
    guard.pass_on_failure(guard.op(f"call i32 {symbol}({', '.join([f'ptr {CONTEXT}', *own])})"))
    return guard.finish(own)
