"""What the scheduler did with each block, as records."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

from tvmscript_tx.diagnostics import Span


class Strategy(Enum):
    ELEMENTWISE = "elementwise"
    REDUCTION = "reduction"
    CONTRACTION = "contraction"
    ATTENTION = "attention"
    INLINED = "inlined"
    """Computed inside its consumers."""
    INITIALIZER = "initializer"
    """Gives the first values of a reduction."""
    EPILOGUE = "epilogue"
    """Applied to a reduction's accumulators before they are stored."""
    PRECOMPUTED = "precomputed"
    """Reads only weights, and so runs ahead of the rest of its function."""
    PARALLEL = "parallel"
    """Only its outer loops were changed, to run on threads."""
    UNSCHEDULED = "unscheduled"


class Remark(NamedTuple):
    block: str | None
    """A block's name, or else those of the buffers that a nest writes. None for the function as a whole."""
    strategy: Strategy
    details: tuple[str, ...]
    """In words: what was done, or why not."""
    span: Span | None

    def __str__(self) -> str:
        return ("" if self.block is None else f"{self.block}: ") + "; ".join(self.details)
