"""Which mutable scalars become bindings."""

import pytest

import tvmscript_tx as tx
from tvmscript_tx.analysis.scalars import promote_to_bindings


def function(body):
    lines = "".join(f"    {line}\n" for line in body.splitlines())
    return tx.parse(f'@T.prim_func\ndef f(A: T.Buffer((4,), "int32")):\n{lines}')


def test_each_assignment_becomes_a_binding_that_later_reads_see():
    before = function("x = A[0]\nA[1] = x\nx = x + 1\nfor i in range(4):\n    A[i] = x")
    after = function("x: T.let = A[0]\nA[1] = x\ny: T.let = x + 1\nfor i in range(4):\n    A[i] = y")
    tx.assert_structural_equal(before.replace(body=promote_to_bindings(before.body)), after)


@pytest.mark.parametrize(
    "change", ["if A[0] > 0:\n    x[0] = 2", 'T.call_extern("void", "fill", T.address_of(x[0]))']
)
def test_a_scalar_that_a_branch_or_a_pointer_may_change_stays_in_memory(change):
    body = function(f'x = T.alloc_local((1,), "int32")\nx[0] = 1\n{change}\nA[0] = x[0]').body
    assert promote_to_bindings(body) is body
