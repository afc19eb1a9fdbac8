"""Atomic changes of one element. Each gives the value that was there before."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx import ir
from tvmscript_tx.backend.arithmetic import binary
from tvmscript_tx.backend.conversions import convert, reinterpret
from tvmscript_tx.backend.frame import Frame
from tvmscript_tx.backend.values import is_narrow, memory_type
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import DType


def add(f: Frame, call: ir.Call, operands: Sequence[str]) -> str:
    dtype, pointer, (term,) = _convert_operands(f, call, operands)
    if is_narrow(dtype):
        old = _add_by_compare_and_swap(f, pointer, term, dtype)
    else:
        operation = "fadd" if dtype.is_float else "add"
        old = f.op(f"atomicrmw {operation} ptr {pointer}, {memory_type(dtype)} {term} seq_cst")
    return convert(f, old, dtype, call.dtype)


def compare_and_swap(f: Frame, call: ir.Call, operands: Sequence[str]) -> str:
    """Floats are compared by their bits."""
    dtype, pointer, values = _convert_operands(f, call, operands)
    bits = DType(f"uint{dtype.bits}")
    expected, new = (reinterpret(f, each, dtype, bits) for each in values)
    old, _ = _exchange(f, pointer, memory_type(bits), expected, new)
    return convert(f, reinterpret(f, old, bits, dtype), dtype, call.dtype)


def _convert_operands(f: Frame, call: ir.Call, operands: Sequence[str]) -> tuple[DType, str, list[str]]:
    """The dtype in memory, the pointer, and the other operands converted as a store would convert them.

    An untyped pointer is taken to point at the dtype of the first of those.
    """
    pointer, *values = call.args
    pointee = pointer.ty.element_type.dtype if isinstance(pointer.ty, ir.PointerType) else None
    dtype = values[0].dtype if pointee is None or pointee.kind == "void" else pointee
    for each in dtype, *(value.dtype for value in values):
        if each.is_vector or each.is_bool or each.kind == "handle":
            message = f"an atomic operation takes one integer or float, not `{each}`"
            raise Mistake("cannot-compile", message, "change one number at a time", call.span)
    pairs = zip(values, operands[1:], strict=True)
    return dtype, operands[0], [convert(f, operand, value.dtype, dtype) for value, operand in pairs]


def _exchange(f: Frame, pointer: str, type_: str, expected: str, new: str) -> tuple[str, str]:
    """What was in memory, and whether it was `expected`, and so has been replaced."""
    both = f.op(f"cmpxchg ptr {pointer}, {type_} {expected}, {type_} {new} seq_cst seq_cst")
    old, replaced = (f.op(f"extractvalue {{{type_}, i1}} {both}, {field}") for field in (0, 1))
    return old, replaced


def _add_by_compare_and_swap(f: Frame, pointer: str, term: str, dtype: DType) -> str:
    """For the floats that LLVM cannot add, as they are held as integers."""
    type_, again, done = memory_type(dtype), f.label(), f.label()
    f.jump(again)
    f.start(again)
    old = f.op(f"load atomic {type_}, ptr {pointer} monotonic, align {dtype.bytes}")
    _, replaced = _exchange(f, pointer, type_, old, binary(f, ir.Add, old, term, dtype))
    f.branch(replaced, done, again)
    f.start(done)
    return old
