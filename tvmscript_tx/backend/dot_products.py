"""Dot products of the narrow integers in a word: one instruction where there is one, or else shifts."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx import ir
from tvmscript_tx.backend.conversions import convert
from tvmscript_tx.backend.frame import Frame
from tvmscript_tx.backend.module import vector_type
from tvmscript_tx.backend.values import literal, register_type
from tvmscript_tx.ir import DType
from tvmscript_tx.ir.intrinsics import DOT_I16, DOT_PRODUCTS, DOT_U8_I8_SATURATING
from tvmscript_tx.target.dot_products import dot_instructions

_INT16 = DType("int16")


def emit_dot_product(f: Frame, call: ir.Call, operands: Sequence[str]) -> str:
    assert isinstance(call.op, ir.Op)
    (total, *words), fields = operands, DOT_PRODUCTS[call.op]
    type_, lanes, count = register_type(call.dtype), call.dtype.lanes, 32 // fields[0].bits
    instruction = dot_instructions(f.module.target, call.op).get(lanes)
    if instruction is None:
        terms = []
        for position in range(count):
            a, b = (_field(f, *each, position, call.dtype) for each in zip(words, fields, strict=True))
            terms.append(f.op(f"mul {type_} {a}, {b}"))
        if call.op is DOT_U8_I8_SATURATING:
            terms = [
                _saturate(f, f.op(f"add {type_} {terms[at]}, {terms[at + 1]}"), call.dtype) for at in (0, 2)
            ]
        for term in terms:
            total = f.op(f"add {type_} {total}, {term}")
        return total
    narrow = vector_type(register_type(fields[0]), lanes * count)
    factors = [f"{narrow} {f.op(f'bitcast {type_} {word} to {narrow}')}" for word in words]
    if call.op is DOT_U8_I8_SATURATING:
        pairs = _INT16.with_lanes(2 * lanes)
        sums = f.intrinsic(register_type(pairs), instruction, *factors)
        factors = [f"{register_type(pairs)} {each}" for each in (sums, literal(1, pairs))]
        instruction = dot_instructions(f.module.target, DOT_I16)[lanes]
    if call.op in (DOT_I16, DOT_U8_I8_SATURATING):  # With VNNI, LLVM fuses the addition.
        return f.op(f"add {type_} {total}, {f.intrinsic(type_, instruction, *factors)}")
    return f.intrinsic(type_, instruction, f"{type_} {total}", *factors)


def emit_widening_multiply(f: Frame, call: ir.Call, operands: Sequence[str]) -> str:
    """LLVM finds the instruction, such as NEON's `smlal`."""
    a, b = (convert(f, each, call.args[0].dtype, call.dtype) for each in operands)
    return f.op(f"mul nsw {register_type(call.dtype)} {a}, {b}")


def _saturate(f: Frame, value: str, dtype: DType) -> str:
    type_ = register_type(dtype)
    for name, limit in zip(("smax", "smin"), _INT16.limits, strict=True):
        value = f.intrinsic(type_, name, f"{type_} {value}", f"{type_} {literal(limit, dtype)}")
    return value


def _field(f: Frame, word: str, field: DType, position: int, dtype: DType) -> str:
    type_, spare = register_type(dtype), 32 - field.bits
    top = f.op(f"shl {type_} {word}, {literal(spare - position * field.bits, dtype)}")
    return f.op(f"{'ashr' if field.kind == 'int' else 'lshr'} {type_} {top}, {literal(spare, dtype)}")
