"""What the scheduler knows of the CPU."""

from __future__ import annotations

from typing import NamedTuple

LINE_BYTES = 64


class Machine(NamedTuple):
    vector_bits: int
    registers: int  # Vector registers.
    fma: bool
    l1: int  # Bytes of data cache for one core.
    l2: int
    cores: int = 8  # Decides only how work is shared out, never the order of a sum.
    streams_from: int | None = None  # Bytes of the last cache, if it is known and stores can pass it by.
