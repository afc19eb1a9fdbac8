"""Scheduled code against the loops as written. SCHEDULE_SEEDS=500 makes a longer run."""

import os
import random

import pytest

from tests.tir.autoschedule import programs

SEEDS = range(int(os.environ.get("SCHEDULE_SEEDS", "8")))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["contraction", "convolution", "reduction", "pipeline"])
def test_scheduling_changes_no_result_and_leaves_no_buffer(kind, seed):
    program = getattr(programs, kind)(random.Random(seed))
    programs.assert_same_as_written(program.text(), program.arguments(), checked=seed % 2 == 1)
