import pytest

import tvmscript_tx as tx

SCRIPT = """
from types import SimpleNamespace
state = SimpleNamespace(size=1)

@T.prim_func
def f(A: T.Buffer((4,), "int32")):
    {}
    for i in range(state.size):
        with T.sblock("b"):
            v = T.axis.spatial(4, i)
            A[v] = 0
"""


@pytest.mark.parametrize("target", ["T.Buffer", "T.new", "T.axis.spatial", "T.prim_func.options"])
def test_a_script_cannot_change_the_language_for_later_ones(target):
    with pytest.raises(tx.ScriptError) as caught:
        tx.parse(SCRIPT.format(f"{target} = 0"))
    assert [(each.code, each.span.line) for each in caught.value.diagnostics] == [("host-mutation", 7)]
    assert "range(3)" in tx.parse(SCRIPT.format("state.size = 3")).script()


COUNTER = """
from types import SimpleNamespace
state, items = SimpleNamespace(count=0), [0]

@T.prim_func
def f(A: T.Buffer((4,), "int32")):
    {}:
        {} += 1
    A[0] = state.count + items[0]
"""


@pytest.mark.parametrize("header", ["for i in range(4)", "while A[1] > 0", "if A[1] > 0"])
def test_python_objects_that_change_in_a_loop_or_a_branch_are_reported(header):
    for name, target in [("state", "state.count"), ("items", "items[0]")]:
        with pytest.raises(
            tx.ScriptError, match=rf":8:9: error\[host-mutation\]: the Python state of `{name}`"
        ):
            tx.parse(COUNTER.format(header, target))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("header", ['with T.sblock("once")', "if True"])
@pytest.mark.parametrize("target", ["state.count", "items[0]"])
def test_python_objects_may_change_in_a_block_that_runs_once(header, target):
    assert "A[0] = 1" in tx.parse(COUNTER.format(header, target)).script()
