"""A tensor as TVM saves it, in a printed script or a parameter file: a header, then the elements."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.dtype import BOOL, FLOAT_FORMATS, DType

MAGIC = 0xDD5E40F096B4A13F
MAGIC_IN_BASE64 = "P6G0lvBAXt0"

_FIXED = struct.Struct("<QQiiiBBH")  # Magic, 0, device type, device, rank, type code, bits, lanes.
_CPU = 1
_HIGHEST_RANK = 64


class DamagedTensor(ValueError):
    """Its text is a clause about the tensor, such as "its header is cut short"."""


class TensorHeader(NamedTuple):
    """What a saved tensor is, and where its elements lie: row-major and little-endian."""

    shape: tuple[int, ...]
    dtype: DType
    start: int
    end: int


def read_header(data: bytes | memoryview, offset: int = 0) -> TensorHeader:
    """The header at `offset`. Whether `data` reaches to its `end` is for the caller to check."""
    try:
        magic, _, _, _, rank, code, bits, lanes = _FIXED.unpack_from(data, offset)
        if magic != MAGIC:
            raise DamagedTensor("it does not begin as a tensor does")
        if not 0 <= rank <= _HIGHEST_RANK:
            raise DamagedTensor(f"it claims {rank} dimensions")
        *shape, size = struct.unpack_from(f"<{rank + 1}q", data, offset + _FIXED.size)
    except struct.error:
        raise DamagedTensor("its header is cut short") from None
    dtype = _find_dtype(code, bits, lanes)
    count = prod(shape)
    # Elements of under a byte are packed in some releases, and take a byte each in others.
    if min(shape, default=0) < 0 or size not in (count * dtype.bytes, (count * dtype.bits * lanes + 7) // 8):
        raise DamagedTensor(f"it claims {size:,} bytes for {dtype} of shape {tuple(shape)}")
    start = offset + _FIXED.size + 8 * (rank + 1)
    return TensorHeader(tuple(shape), dtype, start, start + size)


def read_tensor(data: bytes | memoryview, offset: int = 0) -> tuple[TensorHeader, memoryview]:
    """The tensor at `offset`, with a view of its elements. The next one starts at the header's `end`."""
    header = read_header(data, offset)
    if header.end > len(data):
        raise DamagedTensor(describe_length(header, len(data) - header.start))
    return header, memoryview(data)[header.start : header.end]


def describe_length(header: TensorHeader, length: int) -> str:
    wanted = header.end - header.start
    return f"it has {length:,} bytes, where {header.dtype} of shape {header.shape} takes {wanted:,}"


def write_header(shape: Sequence[int], dtype: DType, size: int) -> bytes:
    """What goes before `size` bytes of elements."""
    fixed = _FIXED.pack(MAGIC, 0, _CPU, 0, len(shape), dtype.type_code, dtype.bits, dtype.lanes)
    return fixed + struct.pack(f"<{len(shape) + 1}q", *shape, size)


def _find_dtype(code: int, bits: int, lanes: int) -> DType:
    # Up to TVM 0.22 a bool is `uint1`, which is an alias here too.
    for name in (f"int{bits}", f"uint{bits}", BOOL, *FLOAT_FORMATS):
        try:
            dtype = DType(name)
        except Mistake:
            continue
        stated = (1, 1) if name == "uint1" else (dtype.type_code, dtype.bits)
        if stated == (code, bits) and lanes:
            return dtype.with_lanes(lanes)
    raise DamagedTensor(f"no dtype has the code {code}, {bits} bits and {lanes} lanes")
