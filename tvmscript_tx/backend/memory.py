"""Loads and stores of flat buffers: whole, masked, strided and gathered."""

from __future__ import annotations

from typing import NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.backend.arithmetic import binary
from tvmscript_tx.backend.frame import Frame
from tvmscript_tx.backend.module import vector_type
from tvmscript_tx.backend.values import (
    broadcast,
    integers,
    known_integer,
    memory_type,
    permute,
    register_type,
    select,
)
from tvmscript_tx.ir import DType
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.intrinsics import STREAM_ALIGNMENT

# Up to this stride, loading every element on the way and dropping some beats a gather.
_WIDEST_SHUFFLED_STRIDE = 4


class Place(NamedTuple):
    """The memory that holds a value of `dtype`, counted in lanes from `data`."""

    data: str
    dtype: DType
    offset: str
    """Of the first lane; of each lane if `stride` is None."""
    stride: int | None = 1

    @property
    def alignment(self) -> int:
        return self.dtype.element.bytes


def locate_lanes(f: Frame, data: str, dtype: DType, indices: str, count: int) -> Place:
    """The place of the `count` elements at `indices`, each of which may have several lanes."""
    width, wide = dtype.lanes // count, INT64.with_lanes(dtype.lanes)
    if width > 1:
        lanes = range(dtype.lanes)
        repeated = permute(f, vector_type("i64", count), indices, (lane // width for lane in lanes))
        first = binary(f, ir.Mul, repeated, f"splat (i64 {width})", wide)
        indices = binary(f, ir.Add, first, integers((lane % width for lane in lanes), "i64"), wide)
    return Place(data, dtype, indices, None)


def load(f: Frame, place: Place, mask: str | None) -> str:
    """Read the lanes that `mask` turns on; the others are zero."""
    dtype, type_ = place.dtype, memory_type(place.dtype)
    if mask is None and place.stride is not None and abs(place.stride) <= _WIDEST_SHUFFLED_STRIDE:
        value = _load_span(f, place, place.stride)
    elif mask is not None and _is_own_stack(f, place):
        return select(f, mask, dtype, load(f, place, None), "zeroinitializer")
    elif mask is not None and dtype.lanes == 1:
        before = f.block
        with f.when(mask):
            value, inside = load(f, place, None), f.block
        return f.op(f"phi {register_type(dtype)} [{value}, %{inside}], [zeroinitializer, %{before}]")
    else:
        name = "masked.load" if place.stride == 1 else "masked.gather"
        value = f.intrinsic(
            type_, name, _addresses(f, place), _mask_operand(mask, dtype), f"{type_} zeroinitializer"
        )
    return f.op(f"icmp ne {type_} {value}, zeroinitializer") if dtype.is_bool else value


def store(f: Frame, place: Place, value: str, mask: str | None) -> None:
    dtype, type_ = place.dtype, memory_type(place.dtype)
    if mask is not None and _is_own_stack(f, place):
        value, mask = (
            select(f, mask, dtype, value, f.op(f"freeze {register_type(dtype)} {load(f, place, None)}")),
            None,
        )
    if dtype.is_bool:
        value = f.op(f"zext {register_type(dtype)} {value} to {type_}")
    if mask is None and place.stride == 1:
        f.do(f"store {type_} {value}, ptr {_address(f, place, place.offset)}, align {place.alignment}")
    elif mask is not None and dtype.lanes == 1:
        with f.when(mask):
            f.do(f"store {type_} {value}, ptr {_address(f, place, place.offset)}, align {place.alignment}")
    else:
        name = "masked.store" if place.stride == 1 else "masked.scatter"
        f.intrinsic("void", name, f"{type_} {value}", _addresses(f, place), _mask_operand(mask, dtype))


def stream(f: Frame, place: Place, value: str) -> None:
    """Store past the caches where the address allows it."""
    dtype, element = place.dtype, memory_type(place.dtype.element)
    if place.stride != 1 or dtype.is_bool or (dtype.is_vector and dtype.bytes % STREAM_ALIGNMENT):
        store(f, place, value, None)
        return
    f.has_streamed = True
    address, hint = _address(f, place, place.offset), f.module.define("!910", lambda: "!910 = !{i32 1}")
    if not dtype.is_vector:
        f.do(f"store {element} {value}, ptr {address}, align {place.alignment}, !nontemporal {hint}")
        return
    excess = f.op(f"and i64 {f.op(f'ptrtoint ptr {address} to i64')}, {STREAM_ALIGNMENT - 1}")
    aligned, unaligned, after = f.label(), f.label(), f.label()
    f.branch(f.op(f"icmp eq i64 {excess}, 0"), aligned, unaligned)
    f.start(aligned)
    lanes = STREAM_ALIGNMENT // place.alignment
    for first in range(0, dtype.lanes, lanes):
        # In volatile pieces, or LLVM would merge the stores and drop the hint.
        piece = f"<{lanes} x {element}> {permute(f, memory_type(dtype), value, range(first, first + lanes))}"
        at = f.offset(address, element, str(first))
        f.do(f"store volatile {piece}, ptr {at}, align {STREAM_ALIGNMENT}, !nontemporal {hint}")
    f.jump(after)
    f.start(unaligned)
    store(f, place, value, None)
    f.jump(after)
    f.start(after)


def _is_own_stack(f: Frame, place: Place) -> bool:
    """Whether every lane is on this function's stack. Unmasked accesses let LLVM keep it in registers."""
    size, first = f.stack_bytes.get(place.data), known_integer(place.offset)
    if size is None or first is None or place.stride != 1:
        return False
    return first >= 0 and (first + place.dtype.lanes) * place.alignment <= size


def _load_span(f: Frame, place: Place, stride: int) -> str:
    """Load everything from the lowest lane to the highest, and pick the lanes."""
    lanes, element = place.dtype.lanes, memory_type(place.dtype.element)
    reach = (lanes - 1) * stride
    lowest = place.offset if stride >= 0 else binary(f, ir.Add, place.offset, str(reach), INT64)
    if stride == 2 and lanes > 1:  # Two whole vectors that share a lane: LLVM takes an odd one to pieces.
        halves = (place._replace(offset=binary(f, ir.Add, lowest, str(at), INT64)) for at in (0, lanes - 1))
        low, high = (f"{vector_type(element, lanes)} {_load_span(f, half, 1)}" for half in halves)
        picked = integers((lane * 2 + (lane * 2 >= lanes) for lane in range(lanes)), "i32")
        return f.op(f"shufflevector {low}, {high}, {vector_type('i32', lanes)} {picked}")
    type_ = vector_type(element, abs(reach) + 1)
    span = f.op(f"load {type_}, ptr {_address(f, place, lowest)}, align {place.alignment}")
    if stride == 0:
        return broadcast(f, span, element, lanes)
    if stride == 1:
        return span
    return permute(f, type_, span, (lane * stride - min(reach, 0) for lane in range(lanes)))


def _address(f: Frame, place: Place, offset: str) -> str:
    """The address of an element that is sure to be accessed."""
    if offset == "0":
        return place.data
    return f.op(f"getelementptr inbounds {memory_type(place.dtype.element)}, ptr {place.data}, i64 {offset}")


def _addresses(f: Frame, place: Place) -> str:
    """The pointer argument of a masked intrinsic."""
    lanes, element = place.dtype.lanes, memory_type(place.dtype.element)
    if place.stride is None:
        first, offsets = place.data, place.offset
    else:
        first = f.offset(place.data, element, place.offset)
        if place.stride == 1:
            return f"ptr align {place.alignment} {first}"
        offsets = integers((lane * place.stride for lane in range(lanes)), "i64")
    pointers = f.op(f"getelementptr {element}, ptr {first}, <{lanes} x i64> {offsets}")
    return f"<{lanes} x ptr> align {place.alignment} {pointers}"


def _mask_operand(mask: str | None, dtype: DType) -> str:
    return f"<{dtype.lanes} x i1> {mask or 'splat (i1 1)'}"
