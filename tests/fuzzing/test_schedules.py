"""A slice of the fuzzer of schedules. `python -m tests.fuzzing.schedules` runs it at length."""

from collections import Counter

import pytest

from tests.fuzzing import schedules
from tests.fuzzing.batches import Fault
from tvmscript_tx.tir.schedule.primitives import reordering

pytestmark = pytest.mark.filterwarnings("ignore::tvmscript_tx.ScriptWarning")


def test_random_steps_keep_the_result():
    counts = Counter()
    for seed in range(6):
        schedules.check_seed(seed, counts, sequences=8, compiles=seed < 2)
    assert counts["refused"] and counts["compiled"] and counts["unchanged"] < counts["sequences"] / 2


def test_a_reordering_that_ignores_dependences_is_found(monkeypatch):
    monkeypatch.setattr(reordering, "_check_dependences", lambda chain, order: None)
    monkeypatch.setattr(schedules, "_OFFERED", {"reorder": 1})
    with pytest.raises(Fault, match="after `reorder` the result changes"):
        for seed in range(1, 200, 2):
            schedules.check_seed(seed, Counter(), sequences=1, compiles=False)
