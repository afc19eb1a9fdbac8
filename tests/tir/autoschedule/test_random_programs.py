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


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
@pytest.mark.parametrize("kind", ["layer", "contraction", "reduction", "pipeline"])
def test_work_on_weights_changes_no_result(kind, seed):
    program = getattr(programs, kind)(rng := random.Random(seed))
    inputs = [name for name, _, _ in program.params if name != "out"]
    names = [name for name in inputs if rng.random() < (0.9 if name.startswith("x") else 0.3)]
    programs.assert_same_with_weights(program, names or inputs[:1], checked=seed % 2 == 1)
