"""Memory for temporaries: the stack for small ones of constant size, and the heap for the rest."""

from __future__ import annotations

from tvmscript_tx import ir
from tvmscript_tx.backend import abi
from tvmscript_tx.backend.arithmetic import binary
from tvmscript_tx.backend.expressions import evaluate_index
from tvmscript_tx.backend.frame import Frame
from tvmscript_tx.backend.values import known_integer, memory_type
from tvmscript_tx.ir.dtype import INT64

_LARGEST_ON_STACK = 32 << 10
# Some systems give a thread only 128 KB of stack. What may become registers comes first.
_STACK_BUDGET = 64 << 10
_TILE_BYTES, _TILE_BUDGET = 2 << 10, 128 << 10
_REGISTER_BYTES = 64
_TOO_MUCH = INT64.limits[1]


def allocate(f: Frame, buffer: ir.Buffer) -> str:
    """A pointer to memory for `buffer`, which lasts until this code runs again or the function ends."""
    element = memory_type(buffer.dtype.element)
    size = _size(f, buffer)
    known = known_integer(size)
    if known is None:
        pointer = _grow(f, buffer, size) if f.loops else _allocate_on_heap(f, buffer, size, f.heap_slot())
    elif _fits_on_stack(f, known):
        lane = buffer.dtype.element.bytes
        pointer = f.slot(f"[{known // lane} x {element}]", abi.HEAP_ALIGNMENT if known >= 32 else lane)
        f.stack_bytes[pointer] = known
        f.stack_used += known
    elif f.loops:
        with f.in_prologue():
            pointer = _allocate_on_heap(f, buffer, size, f.heap_slot())
    else:
        pointer = _allocate_on_heap(f, buffer, size, f.heap_slot())
    return f.add_origin(pointer, exclusive=True)


def constant_data(f: Frame, data: bytes) -> str:
    """A pointer to read-only memory that holds `data`."""
    escaped = "\\" + data.hex("\\") if data else ""
    definition = (
        f' = private unnamed_addr constant [{len(data)} x i8] c"{escaped}", align {abi.HEAP_ALIGNMENT}'
    )
    return f.add_origin(f.unit.define_once("table", "", definition), exclusive=True)


def _fits_on_stack(f: Frame, size: int) -> bool:
    budget = _TILE_BUDGET if size <= _TILE_BYTES else _STACK_BUDGET
    return size <= _REGISTER_BYTES or size <= min(_LARGEST_ON_STACK, budget - f.stack_used)


def _size(f: Frame, buffer: ir.Buffer) -> str:
    """In bytes. A negative extent counts as zero, and a product that overflows cannot be allocated."""
    extents = [binary(f, ir.Max, evaluate_index(f, each), "0", INT64) for each in buffer.shape]
    size = str(buffer.dtype.bytes)
    for extent in extents:
        left, right = known_integer(size), known_integer(extent)
        if left is not None and right is not None:
            size = str(min(left * right, _TOO_MUCH))
        else:
            product = f.intrinsic("{i64, i1}", "smul.with.overflow", f"i64 {size}", f"i64 {extent}")
            value, overflows = (f.op(f"extractvalue {{i64, i1}} {product}, {field}") for field in (0, 1))
            size = f.op(f"select i1 {overflows}, i64 {_TOO_MUCH}, i64 {value}")
    return size


def _allocate_on_heap(f: Frame, buffer: ir.Buffer, size: str, slot: str) -> str:
    pointer = f.op(abi.allocate(f.module, size))
    f.do(f"store ptr {pointer}, ptr {slot}")
    with f.when(f.op(f"icmp eq ptr {pointer}, null")):
        # Tasks that differ only in names and positions must keep the same text, to be compiled once.
        what = "a temporary of a loop" if f.outlined else f"`{buffer.name}`{f.position()}"
        f.fail("MemoryError", "cannot allocate ", abi.Number(size), f" bytes for {what}")
    return pointer


def _grow(f: Frame, buffer: ir.Buffer, size: str) -> str:
    """Keep the memory of the last iteration unless it is too small."""
    slot, capacity = f.heap_slot(), f.slot("i64", initial="-1")
    with f.when(f.op(f"icmp sgt i64 {size}, {f.op(f'load i64, ptr {capacity}')}")):
        f.do(abi.release(f.module, f.op(f"load ptr, ptr {slot}")))
        _allocate_on_heap(f, buffer, size, slot)
        f.do(f"store i64 {size}, ptr {capacity}")
    return f.op(f"load ptr, ptr {slot}")
