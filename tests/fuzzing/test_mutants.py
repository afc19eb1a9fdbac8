"""A slice of the front-end fuzzer. `python -m tests.fuzzing.mutants` runs it at length."""

import os
import signal

import pytest

from tests.fuzzing import batches, mutants
from tvmscript_tx.diagnostics import NOWHERE
from tvmscript_tx.ir import promotion
from tvmscript_tx.loading import loader

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def faults(case, seeds):
    return (fault for _, _, fault in batches.run(case, seeds) if fault)


def test_each_mutant_builds_or_is_refused_at_a_position():
    outcomes = list(batches.run(mutants.case, range(50)))
    assert [fault for _, _, fault in outcomes if fault] == []
    assert {"built", "refused", "compiled"} <= {name for _, counts, _ in outcomes for name in counts}


def test_the_fuzzer_finds_a_planted_traceback(monkeypatch):
    monkeypatch.setattr(loader, "diagnose", lambda error, span: [][0])
    assert next(faults(mutants.case, range(50))).startswith("IndexError in")


def test_the_fuzzer_finds_a_planted_diagnostic_without_a_position(monkeypatch):
    right = loader.diagnose
    monkeypatch.setattr(loader, "diagnose", lambda *args: [d._replace(span=NOWHERE) for d in right(*args)])
    assert next(faults(mutants.case, range(50))).startswith("a diagnostic has no position")


def test_the_fuzzer_finds_a_planted_slip_that_is_blamed_on_the_script(monkeypatch):
    monkeypatch.setattr(promotion, "_rank", {}.__getitem__)
    assert next(faults(mutants.case, range(200))).startswith("a diagnostic only repeats KeyError")


def test_a_dead_process_or_a_hang_costs_one_case(monkeypatch):
    def case(seed, counts):
        if seed == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        while seed == 3:
            pass

    monkeypatch.setattr(batches, "_CPU_SECONDS", 0.3)
    found = [fault for _, _, fault in batches.run(case, range(5))]
    assert found == [None, "the process dies: SIGKILL", None, "it hangs", None]
