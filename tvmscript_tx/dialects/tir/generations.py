"""What differs between TVMScript's three generations once a script is being built."""

from __future__ import annotations

from contextvars import ContextVar
from typing import NamedTuple


class Generation(NamedTuple):
    name: str
    assignment_is_mutable: bool = False
    """`x = e` makes a mutable scalar, not a constant binding."""
    annotation_is_mutable: bool = True
    """So does `x: T.int32 = e`."""
    allocates_at_block: bool = False
    """`T.alloc_buffer` belongs to the nearest block, not to its own statement."""
    literals_adapt: bool = True
    """A bare number keeps all its digits until it meets a dtype, and must then fit that dtype."""
    promotes_comparisons: bool = False
    """Values of different dtypes can be compared."""
    rounds_ties_away: bool = False
    """`T.round` takes a tie away from zero."""


CLASSIC = Generation("classic", annotation_is_mutable=False, allocates_at_block=True, rounds_ties_away=True)
V0_27 = Generation("0.27", assignment_is_mutable=True)
TIRX = Generation("tirx", literals_adapt=False, promotes_comparisons=True)
GENERATIONS = {generation.name: generation for generation in (CLASSIC, V0_27, TIRX)}

ACTIVE: ContextVar[Generation] = ContextVar("generation", default=V0_27)
"""The rules of the function that is being built."""
