"""Casts and reinterpretations. Every input has a defined result."""

from __future__ import annotations

from tvmscript_tx.backend.formulas import narrow
from tvmscript_tx.backend.frame import Frame
from tvmscript_tx.backend.values import is_narrow, known_integer, literal, register_type, select
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import DType
from tvmscript_tx.ir.dtype import FLOAT32, FLOAT64, INT32, INT64


def convert(f: Frame, value: str, source: DType, target: DType) -> str:
    """`value` as a `Cast` gives it."""
    if source is target:
        return value
    if source.kind == "handle":
        return convert(f, _change(f, "ptrtoint", value, source, INT64), INT64, target)
    if target.kind == "handle":
        return _change(f, "inttoptr", convert(f, value, source, INT64), INT64, target)
    if is_narrow(source):
        wide = FLOAT32.shaped_like(source)
        argument = f"{register_type(source)} {value}"
        routine = narrow.widen(f.module, source.element, source.lanes)
        return convert(f, f.op(f"call {register_type(wide)} {routine}({argument})"), wide, target)
    if is_narrow(target):
        exact_in_float32 = source.element is FLOAT32 or source.bits <= 16
        wide = (FLOAT32 if exact_in_float32 else FLOAT64).shaped_like(source)
        argument = f"{register_type(wide)} {convert(f, value, source, wide)}"
        routine = narrow.narrow(f.module, target.element, register_type(wide.element), target.lanes)
        return f.op(f"call {register_type(target)} {routine}({argument})")
    if target.is_bool:
        test = "fcmp une" if source.is_float else "icmp ne"
        return f.op(f"{test} {register_type(source)} {value}, {literal(0, source)}")
    if source.is_float and target.is_float:
        return _change(f, "fpext" if target.bits > source.bits else "fptrunc", value, source, target)
    if source.is_float:
        return _convert_saturating(f, value, source, target)
    if target.is_float:
        return _change(f, "sitofp" if source.kind == "int" else "uitofp", value, source, target)
    return _resize(f, value, source, target)


def reinterpret(f: Frame, value: str, source: DType, target: DType) -> str:
    if source.bits * source.lanes != target.bits * target.lanes:
        raise Mistake(
            "type-mismatch", f"`{source}` and `{target}` differ in size, so neither has the other's bits"
        )
    if source.is_bool or source.kind == "handle":
        bits = DType(f"uint{source.bits}").shaped_like(source)
        return reinterpret(f, convert(f, value, source, bits), bits, target)
    if target.is_bool or target.kind == "handle":
        bits = DType(f"uint{target.bits}").shaped_like(target)
        return convert(f, reinterpret(f, value, source, bits), bits, target)
    return _change(f, "bitcast", value, source, target)


def _change(f: Frame, instruction: str, value: str, source: DType, target: DType) -> str:
    return f.op(f"{instruction} {register_type(source)} {value} to {register_type(target)}")


def _resize(f: Frame, value: str, source: DType, target: DType) -> str:
    if (known := known_integer(value)) is not None:
        return literal(target.wrap(known), target)
    bits = 1 if source.is_bool else source.bits
    if bits == target.bits:
        return value
    instruction = "trunc" if bits > target.bits else "sext" if source.kind == "int" else "zext"
    return _change(f, instruction, value, source, target)


def _convert_saturating(f: Frame, value: str, source: DType, target: DType) -> str:
    """Toward zero; the nearest limit if out of range, and zero for NaN.

    This is `llvm.fptosi.sat`, which x86 would compute one lane at a time.
    """
    type_, (low, high) = register_type(source), target.limits
    if target.bits <= 16:  # Its limits are floats too, and clamping them needs no masks of another width.
        if low:
            value = select(f, f.op(f"fcmp ord {type_} {value}, {value}"), source, value, literal(0, source))
        for test, limit in ("ogt", literal(low, source)), ("olt", literal(high, source)):
            value = select(f, f.op(f"fcmp {test} {type_} {value}, {limit}"), source, value, limit)
        wide = INT32.shaped_like(source)
        return _resize(f, _change(f, "fptosi", value, source, wide), wide, target)
    result = _change(f, "fptosi" if target.kind == "int" else "fptoui", value, source, target)
    for test, bound, instead in ("ole", low, low), ("oge", high + 1, high), ("uno", 0, 0):
        outside = f.op(f"fcmp {test} {type_} {value}, {literal(bound, source)}")
        result = select(f, outside, target, literal(instead, target), result)
    return result
