"""A slice of the differential fuzzer. `python -m tests.fuzzing.differential` runs it at length."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fuzzing import differential, graphs, kernels, planted, programs, reduce, sizes
from tests.fuzzing.functions import Script

pytestmark = pytest.mark.filterwarnings("ignore::tvmscript_tx.ScriptWarning")
CHOICES = st.randoms(use_true_random=False)


def script_of(head, bodies, array):
    return Script("0.27", "int32", [], head, bodies, [{"A": array}], {})


@settings(max_examples=4)
@given(CHOICES)
def test_small_programs_compute_what_the_reference_does(choices):
    differential.check_script(programs.small_programs(choices, 3))


@settings(max_examples=4)
@given(CHOICES)
def test_a_large_program_computes_what_the_reference_does(choices):
    differential.check_script(programs.large_program(choices))


@settings(max_examples=4)
@given(CHOICES)
def test_a_kernel_computes_what_the_reference_does(choices):
    differential.check_script(kernels.kernel(choices))


@settings(max_examples=2)
@given(CHOICES)
def test_a_narrow_product_computes_what_the_reference_does(choices):
    differential.check_script(kernels.narrow_product(choices))


@pytest.mark.parametrize(
    "write", [kernels.marked_kernel, kernels.symmetric_product, kernels.byte_product, kernels.extremes]
)
def test_a_special_kernel_computes_what_the_reference_does(write):
    differential.check_script(write(random.Random(1)), ["scheduled"])


@settings(max_examples=4)
@given(CHOICES)
def test_a_graph_computes_what_numpy_does(choices):
    differential.check_graph(graphs.graph(choices))


@pytest.mark.parametrize("seed", range(2))
def test_values_wrap_and_sizes_that_overflow_raise(seed):
    counts = differential.check_sizes(sizes.sizes(random.Random(seed)), ["scheduled"])
    assert counts["calls"] and counts["calls that raise OverflowError"]


def test_the_counts_are_of_programs_that_were_compared_and_scheduled():
    head = ["def main(A: T.Buffer((4096,), 'int32')):"]
    bodies = [["A[0] = 1"], ["for i in range(4096):", "    A[i] += i"], ["A[A[0] - 1] = 0"]]
    counts = differential.check_script(script_of(head, bodies, np.zeros(4096, "int32")))
    assert counts == {
        "programs": 2,
        "programs changed by the scheduler": 1,
        "programs not compared": 1,
        "calls": 2,
        "calls that raise IndexError": 1,
    }


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("description", planted.BUGS)
def test_the_fuzzer_finds_a_planted_bug(description):
    bug = planted.BUGS[description]
    assert planted.first_finding(bug, bug.found_at) is not None


def test_a_failing_script_is_cut_down_to_its_fault():
    wrong = ["A[0] = 3", "for i in range(4):", "    A[i] = A[2] + -(A[3] / 2)"]
    head = ['def main(A: T.Buffer((4,), "int32")):']
    fault = reduce.reduced(script_of(head, [["A[0] = 1"], wrong], np.zeros(4, "float32")), [])
    assert fault.kind == "refused: type-mismatch"
    assert fault.detail.endswith("    for i in range(4):\n        A[i] = A[3] / 2\n")
