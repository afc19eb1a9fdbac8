"""Calls: of the module's functions, of C functions, and of the intrinsics that are native to the back end."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from tvmscript_tx import ir
from tvmscript_tx.backend import abi, atomics
from tvmscript_tx.backend.conversions import convert, reinterpret
from tvmscript_tx.backend.dot_products import emit_dot_product, emit_widening_multiply
from tvmscript_tx.backend.formulas import maths, narrow
from tvmscript_tx.backend.frame import CONTEXT, Frame
from tvmscript_tx.backend.module import global_name
from tvmscript_tx.backend.stack import stack_limit
from tvmscript_tx.backend.values import active, invert, is_narrow, literal, register_type
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import DType, intrinsics, packed
from tvmscript_tx.ir.dtype import BOOL, FLOAT32, FLOAT64, INT32, INT64
from tvmscript_tx.tir.transform.intrinsics import FAIL

Operands = Sequence[str]

# Variadic functions are called differently. These are the C library's, with their fixed arguments.
_VARIADIC = {"printf": 1, "fprintf": 2, "dprintf": 2, "sprintf": 2, "snprintf": 3}


def takes_text(call: ir.Call, position: int) -> bool:
    """Whether a string at this position is for the compiler to read, and not a run-time value."""
    return isinstance(call.op, ir.Op) and (position == 0 or _NATIVE.get(call.op) is not _external)


def emit_call(f: Frame, call: ir.Call, operands: Operands) -> str:
    """The value of `call`, given those of its arguments; empty if it has none."""
    if isinstance(call.op, ir.GlobalVar):
        return _function(f, call.op.name, call, operands)
    if call.op in _NATIVE:
        return _NATIVE[call.op](f, call, operands)
    name = call.op.definition.spelling if isinstance(call.op, ir.Op) else "this callee"
    if name in maths.ARITY:
        return _mathematical(f, name, call.dtype, operands)
    raise Mistake("cannot-compile", f"`{name}` cannot run on a CPU", span=call.span)


def message_parts(f: Frame, parts: Sequence[ir.Expr], operands: Operands) -> list[abi.MessagePart]:
    def convert_part(part: ir.Expr, operand: str) -> abi.MessagePart:
        if isinstance(part, ir.StringImm):
            return part.value
        if part.dtype.kind == "handle":
            return abi.Text(operand)
        return abi.Number(convert(f, operand, part.dtype, INT64), part.dtype.kind != "uint")

    return [convert_part(part, operand) for part, operand in zip(parts, operands, strict=True)]


def _function(f: Frame, name: str, call: ir.Call, operands: Operands) -> str:
    arguments = [f"ptr {CONTEXT}"]
    for argument, operand in zip(call.args, operands, strict=True):
        arguments.append(f"{variable_type(argument)} {operand}")
    if name in f.unit.recursive:
        arguments.append(f"i64 {stack_limit(f)}")
    result = None if call.dtype.kind == "void" else f.slot(register_type(call.dtype), abi.HEAP_ALIGNMENT)
    if result:
        arguments.append(f"ptr {result}")
    f.pass_on_failure(f.op(f"call i32 {global_name(abi.symbol_of(name))}({', '.join(arguments)})"))
    return f.op(f"load {register_type(call.dtype)}, ptr {result}") if result else ""


def variable_type(value: ir.Expr) -> str:
    """The type of the operand that stands for `value`: for a buffer, a pointer."""
    return "ptr" if isinstance(value, ir.Buffer) else register_type(value.dtype)


def _mathematical(f: Frame, name: str, dtype: DType, operands: Operands) -> str:
    if name == "nextafter" and is_narrow(dtype):  # A step of float32 would round away.
        type_, routine = register_type(dtype), narrow.next_after(f.module, dtype.element, dtype.lanes)
        return f.op(f"call {type_} {routine}({type_} {operands[0]}, {type_} {operands[1]})")
    wide = FLOAT32.shaped_like(dtype) if is_narrow(dtype) else dtype
    type_ = register_type(wide)
    routine = maths.function(f.module, name, register_type(wide.element), wide.lanes)
    arguments = ", ".join(f"{type_} {convert(f, operand, dtype, wide)}" for operand in operands)
    return convert(f, f.op(f"call {type_} {routine}({arguments})"), wide, dtype)


def _external(f: Frame, call: ir.Call, operands: Operands) -> str:
    name = _text(call.args[0])
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise Mistake("unknown-symbol", f"{name!r} is not the name of a C function", span=call.span)
    f.unit.externals.setdefault(name, call.span or f.span)
    fixed = _VARIADIC.get(name, len(operands))
    types, arguments = [], []
    for position, (argument, operand) in enumerate(zip(call.args[1:], operands[1:], strict=True)):
        dtype = DType("handle") if isinstance(argument, ir.Buffer) else argument.dtype
        passed = _promote(dtype, variadic=position >= fixed)
        types.append(register_type(passed))
        arguments.append(f"{types[-1]} {convert(f, operand, dtype, passed)}")
    parameters = ", ".join([*types[:fixed], "..."] if name in _VARIADIC else types)
    result = "void" if call.dtype.kind == "void" else register_type(call.dtype)
    f.module.declare(result, f"@{name}", parameters)
    instruction = f"call {result} ({parameters}) @{name}({', '.join(arguments)}) nounwind"
    if isinstance(call.op, ir.Op) and call.op.definition.effect is ir.Effect.PURE:
        instruction += f" willreturn memory({'read' if 'ptr' in types else 'none'})"
    if result != "void":
        return f.op(instruction)
    f.do(instruction)
    return ""


def _promote(dtype: DType, variadic: bool) -> DType:
    """The dtype in which C passes an argument."""
    if dtype.is_vector:
        return dtype
    if dtype.is_float:
        return FLOAT64 if variadic else dtype
    return INT32 if dtype.bits < 32 else dtype


def _text(expr: ir.Expr) -> str:
    if not isinstance(expr, ir.StringImm):
        raise Mistake("wrong-arguments", "this argument must be a string literal", span=expr.span)
    return expr.value


def _is_nan(f: Frame, call: ir.Call, operands: Operands) -> str:
    dtype = call.args[0].dtype
    wide = FLOAT32.shaped_like(dtype) if is_narrow(dtype) else dtype
    value = convert(f, operands[0], dtype, wide)
    return f.op(f"fcmp uno {register_type(wide)} {value}, {value}")


def _count_bits(name: str, *options: str) -> Callable[[Frame, ir.Call, Operands], str]:
    def emit(f: Frame, call: ir.Call, operands: Operands) -> str:
        dtype = call.args[0].dtype
        type_ = register_type(dtype)
        return convert(f, f.intrinsic(type_, name, f"{type_} {operands[0]}", *options), dtype, call.dtype)

    return emit


def _prefetch(f: Frame, call: ir.Call, operands: Operands) -> str:
    return f.intrinsic("void", "prefetch", f"ptr {operands[0]}", "i32 0", "i32 3", "i32 1")


def _fail(f: Frame, call: ir.Call, operands: Operands) -> str:
    with f.when(active(f, "1", 1)):
        raise_failure(f, call, operands)
    return "zeroinitializer"


def raise_failure(f: Frame, call: ir.Call, operands: Operands) -> None:
    """Raise what a call of `FAIL` says. Of a vector, the message shows the first lane that is on."""
    parts, shown = list(call.args), list(operands)
    for position, part in enumerate(call.args):
        if not isinstance(part, ir.StringImm) and (lanes := part.dtype.lanes) > 1:
            bits = f.op(
                f"bitcast <{lanes} x i1> {active(f, literal(1, BOOL.with_lanes(lanes)), lanes)} to i{lanes}"
            )
            lane = f.intrinsic(f"i{lanes}", "cttz", f"i{lanes} {bits}", "i1 false")
            shown[position] = f.op(
                f"extractelement {register_type(part.dtype)} {shown[position]}, i{lanes} {lane}"
            )
            parts[position] = ir.Shuffle((part,), (ir.IntImm(INT32, 0),))  # For its dtype.
    f.fail(_text(call.args[0]), *message_parts(f, parts[1:], shown[1:]), f.position(call.span))


def _field(f: Frame, call: ir.Call, operands: Operands) -> str:
    return f.op(abi.field_address(operands[0], operands[1], _text(call.args[2])))


def _get_field(f: Frame, call: ir.Call, operands: Operands) -> str:
    return f.op(f"load {register_type(call.dtype)}, ptr {_field(f, call, operands)}")


def _set_field(f: Frame, call: ir.Call, operands: Operands) -> str:
    f.do(f"store {register_type(call.args[3].dtype)} {operands[3]}, ptr {_field(f, call, operands)}")
    return ""


def _long_call(f: Frame, call: ir.Call, operands: Operands) -> str:
    f.do(abi.long_call(f.module, CONTEXT))
    return ""


def _linked_data(f: Frame, call: ir.Call, operands: Operands) -> str:
    symbol = global_name(_text(call.args[0]))
    return f.module.define(symbol, lambda: f"{symbol} = external global [0 x i8], align 64")


_NATIVE: dict[ir.Expr, Callable[[Frame, ir.Call, Operands], str]] = {
    intrinsics.CALL_EXTERN: _external,
    intrinsics.CALL_PURE_EXTERN: _external,
    intrinsics.ISNAN: _is_nan,
    intrinsics.BITWISE_NOT: lambda f, call, operands: invert(f, operands[0], call.dtype),
    intrinsics.POPCOUNT: _count_bits("ctpop"),
    intrinsics.CLZ: _count_bits("ctlz", "i1 false"),
    intrinsics.REINTERPRET: lambda f, call, operands: reinterpret(
        f, operands[0], call.args[0].dtype, call.dtype
    ),
    intrinsics.ISNULLPTR: lambda f, call, operands: f.op(f"icmp eq ptr {operands[0]}, null"),
    intrinsics.ADD_BYTE_OFFSET: lambda f, call, operands: f.offset(
        operands[0], "i8", convert(f, operands[1], call.args[1].dtype, INT64)
    ),
    intrinsics.PREFETCH: _prefetch,
    intrinsics.STREAMED: lambda f, call, operands: operands[0],
    **dict.fromkeys(intrinsics.DOT_PRODUCTS, emit_dot_product),
    intrinsics.WIDENING_MULTIPLY: emit_widening_multiply,
    intrinsics.ATOMIC_ADD: atomics.add,
    intrinsics.ATOMIC_CAS: atomics.compare_and_swap,
    FAIL: _fail,
    packed.FIELD_GET: _get_field,
    packed.FIELD_SET: _set_field,
    packed.LONG_CALL: _long_call,
    packed.LINKED_DATA: _linked_data,
}
