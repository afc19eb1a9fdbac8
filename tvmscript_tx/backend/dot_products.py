"""Dot products of the narrow integers in a word: one instruction where there is one, or else shifts."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx import ir
from tvmscript_tx.backend.frame import Frame
from tvmscript_tx.backend.module import vector_type
from tvmscript_tx.backend.values import literal, register_type
from tvmscript_tx.ir import DType
from tvmscript_tx.ir.intrinsics import DOT_I16, DOT_PRODUCTS
from tvmscript_tx.target.dot_products import dot_instructions


def emit_dot_product(f: Frame, call: ir.Call, operands: Sequence[str]) -> str:
    assert isinstance(call.op, ir.Op)
    (total, *words), fields = operands, DOT_PRODUCTS[call.op]
    type_, lanes, count = register_type(call.dtype), call.dtype.lanes, 32 // fields[0].bits
    instruction = dot_instructions(f.module.target, call.op).get(lanes)
    if instruction is None:
        for position in range(count):
            a, b = (_field(f, *each, position, call.dtype) for each in zip(words, fields, strict=True))
            total = f.op(f"add {type_} {total}, {f.op(f'mul {type_} {a}, {b}')}")
        return total
    narrow = vector_type(register_type(fields[0]), lanes * count)
    factors = [f"{narrow} {f.op(f'bitcast {type_} {word} to {narrow}')}" for word in words]
    if call.op is DOT_I16:  # With VNNI, LLVM fuses the addition.
        return f.op(f"add {type_} {total}, {f.intrinsic(type_, instruction, *factors)}")
    return f.intrinsic(type_, instruction, f"{type_} {total}", *factors)


def _field(f: Frame, word: str, field: DType, position: int, dtype: DType) -> str:
    type_, spare = register_type(dtype), 32 - field.bits
    top = f.op(f"shl {type_} {word}, {literal(spare - position * field.bits, dtype)}")
    return f.op(f"{'ashr' if field.kind == 'int' else 'lshr'} {type_} {top}, {literal(spare, dtype)}")
