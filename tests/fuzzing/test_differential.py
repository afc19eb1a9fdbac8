"""A slice of the differential fuzzer. `python -m tests.fuzzing.differential` runs it at length."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fuzzing import differential, graphs, planted, programs, reduce

pytestmark = pytest.mark.filterwarnings("ignore::tvmscript_tx.ScriptWarning")
CHOICES = st.randoms(use_true_random=False)


@settings(max_examples=10)
@given(CHOICES, st.sampled_from(list(differential.MODES)))
def test_small_programs_compute_what_the_reference_does(choices, mode):
    differential.check_script(programs.small_programs(choices, 4), [mode])


@settings(max_examples=6)
@given(CHOICES)
def test_a_large_program_computes_what_the_reference_does_in_every_mode(choices):
    differential.check_script(programs.large_program(choices))


@settings(max_examples=5)
@given(CHOICES)
def test_a_graph_computes_what_numpy_does_in_every_mode(choices):
    differential.check_graph(graphs.graph(choices))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("description", planted.BUGS)
def test_the_fuzzer_finds_a_planted_bug(description):
    bug = planted.BUGS[description]
    assert planted.first_finding(bug, bug.seeds[bug.seeds.index(bug.found_at) :][:50]) is not None


def test_a_failing_script_is_cut_down_to_its_fault():
    wrong = ["A[0] = 3", "for i in range(4):", "    A[i] = A[2] + -(A[3] / 2)"]
    call = programs.Call({"A": np.zeros(4, "float32")}, {})
    script = programs.Script(
        "0.27", [], ['def main(A: T.Buffer((4,), "int32")):'], [["A[0] = 1"], wrong], [call]
    )
    fault = reduce.reduced(script, [])
    assert fault.kind == "refused: type-mismatch"
    assert fault.detail.endswith("    for i in range(4):\n        A[i] = A[3] / 2\n")
