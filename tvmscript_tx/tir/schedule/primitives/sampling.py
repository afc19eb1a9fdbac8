"""Steps that choose numbers at random, or as a `decision` says."""

from __future__ import annotations

from collections.abc import Sequence
from operator import index
from random import Random
from typing import NamedTuple, SupportsFloat, SupportsIndex

from tvmscript_tx.tir.schedule.errors import ScheduleError
from tvmscript_tx.tir.schedule.instruction import instruction


class Sample(NamedTuple):
    """What a sampling primitive gives."""

    outputs: object
    decision: object
    """What makes the step give the same outputs again."""


@instruction("SampleCategorical", pure=True)
def sample_categorical(
    candidates: Sequence[SupportsIndex],
    probs: Sequence[SupportsFloat],
    decision: int | None = None,
    *,
    generator: Random,
) -> Sample:
    """One of `candidates`. The decision is its position."""
    if not candidates or len(candidates) != len(probs):
        raise ScheduleError(f"there are {len(candidates)} candidates, and {len(probs)} probabilities")
    if decision is None:
        [decision] = generator.choices(range(len(candidates)), [float(each) for each in probs])
    if not 0 <= decision < len(candidates):
        raise ScheduleError(f"the decision {decision} is not the position of a candidate")
    return Sample(index(candidates[decision]), decision)
