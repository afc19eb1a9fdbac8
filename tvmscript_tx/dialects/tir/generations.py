"""What differs between TVMScript's three generations."""

from __future__ import annotations

from contextvars import ContextVar
from typing import NamedTuple

from tvmscript_tx.registry import Scoping


class Generation(NamedTuple):
    name: str
    scoping: Scoping
    """The rules for names and branches, which the transpiler shares."""
    allocates_at_block: bool = False
    """`T.alloc_buffer` belongs to the nearest block, not to its own statement."""
    literals_adapt: bool = True
    """A bare number keeps all its digits until it meets a dtype, and must then fit that dtype."""
    promotes_comparisons: bool = False
    """Values of different dtypes can be compared."""
    slices_are_vectors: bool = False
    """`x = A[i : i + 4]` loads a vector, and does not name a region; and no axis may be left out."""
    isolated_blocks: bool = True
    """A block that has axes may not use the variables of the loops around it."""
    regions_in_branches: bool = False
    """`T.reads` and `T.writes` may be inside a branch or a loop of their block."""
    keeps_absent_parameters: bool = False
    """A `T.Optional` parameter that is specialised to None stays in the signature."""
    rounds_ties_away: bool = False
    """`T.round` takes a tie away from zero."""
    inlines_bind_late: bool = False
    """A `T.inline` reads the variables of the Python functions around it when it is called."""


CLASSIC = Generation(
    "classic",
    Scoping(
        mutable_annotations=False,
        rebinding=False,
        host_conditions=True,
        fresh_symbols=True,
        captured_strings=True,
    ),
    allocates_at_block=True,
    slices_are_vectors=True,
    isolated_blocks=False,
    regions_in_branches=True,
    rounds_ties_away=True,
)
V0_27 = Generation(
    "0.27",
    Scoping(
        mutable_bindings=True,
        mutable_macro_parameters=True,
        rebinding=False,
        host_conditions=True,
        host_branches_keep_names=True,
        fresh_symbols=True,
        captured_strings=True,
    ),
)
TIRX = Generation(
    "tirx",
    Scoping(
        loops_end_names=True,
        python_functions=True,
        lost_assignment_help="declare it first as `{name}: T.int32 = ...`, with its own dtype",
    ),
    literals_adapt=False,
    promotes_comparisons=True,
    keeps_absent_parameters=True,
    inlines_bind_late=True,
)
GENERATIONS = {generation.name: generation for generation in (CLASSIC, V0_27, TIRX)}

ACTIVE: ContextVar[Generation] = ContextVar("generation", default=V0_27)
"""The rules of the function that is being built."""
